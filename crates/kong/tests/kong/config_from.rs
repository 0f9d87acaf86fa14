use serde_json::json;

use crate::from;

const KEY: &str = "configFrom.secretKeyRef: key 'k' of Secret 'shop/s'";

#[test]
fn values_are_typed_as_kongs_controller_types_them() {
    for (value, config) in [
        (r#"{"a": "yes", "b": 1.0, "c": 1, "c": 2}"#, json!({"a": "yes", "b": 1, "c": 2})),
        ("{}", json!({})),
        ("a: [yes, off, 0123, 0x1F, 1_000, 1e3]", json!({"a": [true, false, 83, 31, 1000, 1000]})),
        ("a: [089, -0b11, 0o17, .5, 1e999, +, '5']", json!({"a": [89, -3, 15, 0.5, "1e999", "+", "5"]})),
        (
            "a: 2020-01-01\nb: 12:30\nc:\nd: yEs",
            json!({"a": "2020-01-01", "b": "12:30", "c": null, "d": "yEs"}),
        ),
        ("on: 1\n5: 2", json!({"true": 1, "5": 2})),
        ("y: 1", json!({"true": 1})),
        ("a: 1\na: 2", json!({"a": 2})),
        ("a: 1\n---\nb: [", json!({"a": 1})),
        ("a: &m {b: 1, c: 1}\nb: 2\n<<: *m\nc: 2", json!({"a": {"b": 1, "c": 1}, "b": 1, "c": 2})),
        ("<<: [{a: 1}, {a: 2, b: 2}]", json!({"a": 1, "b": 2})),
        ("a: 9007199254740993", json!({"a": 9007199254740992_i64})),
        (r#"{"a": 9007199254740993}"#, json!({"a": 9007199254740992_i64})),
        ("a: !!str 5\nb: !!int '5'\nc: !!binary aGk=", json!({"a": "5", "b": 5, "c": "hi"})),
        ("a: [.1_1]\nb: |\n  x\n  \ty\n", json!({"a": [0.11], "b": "x\n\ty\n"})),
        ("{\n\t\"a\": 1,\n}", json!({"a": 1})),
        ("a: |\n  text", json!({"a": "text"})),
        ("\u{feff}a: 1\r\nb: |\r\n  x\r\n", json!({"a": 1, "b": "x\n"})),
        ("\u{feff}{\"a\": 1}", json!({"a": 1})),
    ] {
        assert_eq!(from(value), (Some(config), vec![]), "{value}");
    }
    let utf16: Vec<u8> = "\u{feff}a: é".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(from(utf16).0, Some(json!({"a": "é"})));
}

#[test]
fn a_value_that_holds_nothing_resolves_and_is_reported() {
    for value in ["", " \n", "null", "# later\n", "---\n"] {
        let problem = format!("{KEY} is empty, so Kong runs the plugin with its defaults alone");
        assert_eq!(from(value), (Some(json!({})), vec![problem]), "{value:?}");
    }
}

#[test]
fn a_bad_value_is_reported_without_a_word_of_it() {
    let no_object = "must hold a JSON object or a YAML mapping, not a list or a single value";
    for (value, cause) in [
        (&b"[hunter2]"[..], no_object),
        (b"hunter2", no_object),
        (b"a: 1\nb: hunter2: c", "is neither JSON nor YAML (line 2)"),
        (b"a: *hunter2", "is neither JSON nor YAML (line 1)"),
        (b"\ta: hunter2", "is indented with a tab, which YAML does not allow (line 1)"),
        (b"a: .inf", "has a number that is not finite (line 1)"),
        (b"a: !!int hunter2", "has a value that does not suit its tag (line 1)"),
        (b"~: hunter2", "has a key that is null, a list or a mapping (line 1)"),
        (b"<<: hunter2", "merges what is not a mapping (line 1)"),
        (b"a: &a [*a]", "has an alias that contains itself (line 1)"),
        (b"a: \xff", "is not text"),
    ] {
        assert_eq!(from(value), (None, vec![format!("{KEY} {cause}")]));
    }
}

#[test]
fn size_nesting_and_aliases_are_bounded() {
    let chain = |links: usize, link: fn(usize) -> String| {
        (1..links)
            .fold("k0: &a0 [x]\n".to_owned(), |text, at| format!("{text}k{at}: &a{at} [{}]\n", link(at - 1)))
    };
    for (value, cause) in [
        (format!("a: {}", "x".repeat(1 << 20)), "is larger than 1 MiB"),
        (format!("a:\n{}x", "- ".repeat(200)), "nests deeper than 100 levels"),
        (format!("{{\"a\": {}", "[".repeat(100_000)), "(line 1)"),
        (chain(200, |before| format!("*a{before}")), "nests deeper than 100 levels"),
        (chain(12, |before| format!("*a{before},").repeat(9)), "expand to more than 8 MiB"),
    ] {
        let (config, problems) = from(value);
        assert!(config.is_none() && problems[0].contains(cause), "{problems:?}");
    }
}
