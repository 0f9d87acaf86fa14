use std::fs;

use marline_manifest::{Document, Json, NESTING_LIMIT, SIZE_LIMIT, parse, read};
use serde_json::json;

use crate::{documents, fault};

fn values(text: &str) -> Json {
    documents(text).into_iter().map(|document| document.value).collect()
}

#[test]
fn scalars_are_those_of_yaml_1_1() {
    assert_eq!(
        values(
            "a: [yes, Off, 'no', ~, 0644, 0x1F, 1_000, 089, 1.0, 1e3, .5, 1:30, 2001-01-01, -inf, ._5, !!str 1]\non:"
        ),
        json!([{
            "a": [true, false, "no", null, 420, 31, 1000, 89, 1, 1000, 0.5, "1:30", "2001-01-01", "-inf", "._5", "1"],
            "true": null,
        }])
    );
}

#[test]
fn a_stream_gives_its_objects() {
    let (a, b) = (json!({"a": 1}), json!({"b": 2}));
    for text in [
        "---\n# nothing\n---\na: 1\n--- # next\n\n---\n- no object\n---\nb: 2\n...\n",
        "a: 1\r\n---\r\nb: 2\r\n",
        "{\"a\": 1.0}{\n\t\"b\": 2\n}\n",
        "{\"a\": 1}\n---\nb: 2",
        "{a: 1}\n---\n{b: 2}",
        "kind: List\nitems:\n- {a: 1, kind: A}\n- {kind: List, items: [{b: 2, kind: B}]}",
    ] {
        let mut found = values(text);
        found
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|it| drop(it.as_object_mut().unwrap().remove("kind")));
        assert_eq!(found, json!([a, b]), "{text}");
    }
    assert_eq!(
        values("{apiVersion: v1, kind: SecretList, items: [{}]}"),
        json!([{"apiVersion": "v1", "kind": "Secret"}])
    );
}

#[test]
fn merges_apply_in_the_order_written() {
    let text = "a: &a {p: 1, q: 1}\nb: &b {p: 2, r: 2}\nc: {q: 0, <<: [*a, *b], r: 3}";
    assert_eq!(values(text)[0]["c"], json!({"p": 1, "q": 1, "r": 3}));
    assert_eq!(documents(text)[0].repeated_keys().count(), 0);
    assert_eq!(documents("a: 1\nb: 2\na: 3")[0].repeated_keys().next().unwrap().line, 3);
}

#[test]
fn a_bad_document_hides_no_other() {
    let read = parse("f", "a: [\n---\nb: 1\n---\nc: 1\nd: e: f\n--- g\n");
    assert_eq!(read.documents.len(), 1);
    assert_eq!(read.faults.iter().map(|fault| fault.place.line).collect::<Vec<_>>(), [1, 6, 7]);
}

#[test]
fn what_is_past_a_limit_or_has_no_json_is_refused() {
    let bomb: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let tower: String = (1..200).map(|n| format!("a{n}: &a{n} [*a{}] #{:99}\n", n - 1, "")).collect();
    let nested = |n: usize| format!("{{\"a\": {}{}}}", "[".repeat(n - 1), "]".repeat(n - 1));
    for (text, cause) in [
        (format!("a0: &a0 x\n{bomb}"), "limit of 100 times its size"),
        (format!("a0: &a0 x\n{tower}"), "limit of 128 levels"),
        (nested(NESTING_LIMIT + 1), "limit of 128 levels"),
        (nested(1_000_000), "limit of 128 levels"),
        ("- ".repeat(1_000_000), "limit of 128 levels"),
        ("a: &a [*a]".to_owned(), "its own anchor"),
        ("a:\u{a0}1\nb: 2".to_owned(), "no-break space"),
        ("a: .inf".to_owned(), "quote the value"),
        ("a: 1\n...\nb: 2".to_owned(), "kubectl would ignore"),
        ("a: {{ .Values.a }}".to_owned(), "helm template"),
    ] {
        let found = fault(&text).cause;
        assert!(found.contains(cause), "{found}");
    }
    assert_eq!(documents(&nested(NESTING_LIMIT)).len(), 1);
}

#[test]
fn folders_are_read_in_order_whatever_the_encoding() {
    let dir = tempfile::tempdir().unwrap();
    let text = "\u{feff}kind: é\r\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    fs::create_dir(dir.path().join("b")).unwrap();
    for (name, bytes) in [
        ("a.yaml", text.into()),
        ("b/c.yml", utf16(u16::to_le_bytes)),
        ("d.json", utf16(u16::to_be_bytes)),
        ("e.md", "[".into()),
        ("latin.yaml", b"a: 1\nkind: \xe9".to_vec()),
    ] {
        fs::write(dir.path().join(name), bytes).unwrap();
    }
    fs::File::create(dir.path().join("large.yaml")).unwrap().set_len(SIZE_LIMIT + 1).unwrap();

    let read = read(&[dir.path().into(), dir.path().join("a.yaml"), dir.path().join("missing")]);
    assert_eq!(read.documents.iter().map(Document::kind).collect::<Vec<_>>(), ["é"; 3]);
    assert!(read.documents[1].file().ends_with("b/c.yml"));
    let expected =
        ["larger than the limit of 256 MiB", "latin.yaml:2: this is not UTF-8", "missing: cannot be"];
    assert_eq!(read.faults.len(), expected.len());
    for (fault, expected) in read.faults.iter().zip(expected) {
        assert!(fault.to_string().contains(expected), "{fault}");
    }
}
