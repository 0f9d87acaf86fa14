use marline_manifest::{Mark, Place};

use crate::{documents, fault};

/// The position and the snippet, with its underlined part in angle brackets.
fn shown(place: Place) -> String {
    let mut snippet = place.snippet.clone().unwrap();
    snippet.text.insert(snippet.underline.end, '>');
    snippet.text.insert(snippet.underline.start, '<');
    format!("{place} {}", snippet.text)
}

#[test]
fn a_path_leads_to_its_line_and_column() {
    let text = "a: 1\n---\nspec:\n  refs:\n  - {name: db, key: é, more: x} # hunter2\n  data:\n    tls.crt: |\n      \
                hunter2\n      user $(a > b) hunter2\n";
    for text in [text.to_owned(), text.replace('\n', "\r\n")] {
        let document = &documents(&text)[1];
        for (path, mark, expected) in [
            ("", Mark::Key, "f:3:1 <spec>:"),
            ("spec.refs[0].name", Mark::Name, "f:5:12   - {name: <db>, key: ***, more: ***}"),
            ("spec.refs[0].more", Mark::Value, "f:5:30   - {name: ***, key: ***, more: <***>}"),
            ("spec.refs[0].key.missing", Mark::Name, "f:5:16   - {name: ***, <key>: ***, more: ***}"),
            ("spec.refs", Mark::Text("db"), "f:5:12   - {name: <db>, key: ***, more: ***}"),
            ("spec.data.tls.crt", Mark::Key, "f:7:5     <tls.crt>: ***"),
            ("spec.data[tls.crt]", Mark::Text("$(a > b)"), "f:9:12       ***<$(a > b)>***"),
            ("spec.data[tls.crt]", Mark::Line(2), "f:9:7       <***>"),
        ] {
            assert_eq!(shown(document.place(path, mark)), expected);
        }
    }
}

#[test]
fn an_item_of_a_list_on_one_line_is_found() {
    let items = vec![r#"{"kind":"Secret","stringData":{"a":"hunter2"}}"#; 100].join(",");
    let place =
        documents(&format!("{{}}\n{{\"kind\":\"List\",\"items\":[{items}]}}"))[51].place("kind", Mark::Name);
    let shown = shown(place);
    assert!(
        shown.starts_with("f:2:2383 …") && shown.contains(r#"{"kind":<"Secret">,"stringData":{"a":***}}"#),
        "{shown}"
    );
}

#[test]
fn a_syntax_error_shows_no_value() {
    for value in
        ["hunter: two", "\"hunter", "'hunter'two", "*hunter", "@hunter", "[hunter, two", "\"hunter\\q\""]
    {
        let fault = fault(&format!("stringData:\n  password: {value}\n"));
        let all = format!("{fault:?}");
        assert!(fault.place.line == 2 && !["hunter", "two", "@"].iter().any(|it| all.contains(it)), "{all}");
    }
}

#[test]
fn a_value_that_became_a_key_stays_hidden() {
    let document = &documents("data: {a: hunter,two, b:hunter2, c: !hunter2 x, d: &hunter2 x}")[0];
    assert_eq!(
        shown(document.place("data", Mark::Key)),
        "f:1:1 <data>: {a: ***,***, ***, c: *** ***, d: *** ***}"
    );
    let paths = ["data.a", "data.two", "data[b:hunter2].x"].map(|path| document.spell(path));
    assert_eq!(paths, ["data.a", "data[***]", "data[***]"]);
}
