use serde_json::json;

use crate::{patched, resolve, source};

#[test]
fn a_value_is_exactly_one_json_value() {
    for (value, added) in [
        ("\"pw\"", json!("pw")),
        ("\"pw\"\n", json!("pw")),
        ("123", json!(123)),
        ("true", json!(true)),
        ("null", json!(null)),
    ] {
        assert_eq!(patched(&json!(null), "/p", value), (Some(json!({"p": added})), vec![]));
    }
    let key = "configPatches[0].valueFrom.secretKeyRef: key 'k' of Secret 'shop/s'";
    for value in ["pw", r#"\"pw\""#, "0123", "a: 1", r#"1},{"op":"remove","path":"/q""#] {
        let problem = format!("{key} must be JSON, so a string needs its double quotes");
        assert_eq!(patched(&json!({"q": 1}), "/p", value), (None, vec![problem]));
    }
    assert_eq!(
        patched(&json!({}), "/p", "").1,
        [format!("{key} is empty, and a patch's value must be JSON")]
    );
}

#[test]
fn paths_add_and_make_their_parents() {
    let list = json!({"l": [1, 2]});
    for (config, path, result) in [
        (&json!({}), "/o/k", json!({"o": {"k": 7}})),
        (&json!({"o": null}), "/o/k", json!({"o": {"k": 7}})),
        (&json!({"o": {"a": 1}}), "/o", json!({"o": 7})),
        (&json!({}), "/a~1b~0", json!({"a/b~": 7})),
        (&json!({}), "/l/0", json!({"l": [7]})),
        (&json!({}), "/l/-", json!({"l": [7]})),
        (&json!({}), "/l/2", json!({"l": [null, null, 7]})),
        (&list, "/l/0", json!({"l": [7, 1, 2]})),
        (&list, "/l/-", json!({"l": [1, 2, 7]})),
        (&list, "/l/-1", json!({"l": [1, 2, 7]})),
        (&list, "/l/3/k", json!({"l": [1, 2, null, {"k": 7}]})),
    ] {
        assert_eq!(patched(config, path, "7"), (Some(result), vec![]), "{path}");
    }
    assert_eq!(patched(&json!({"o": {"a": 1}}), "/o", r#"{"b": 2}"#).0, Some(json!({"o": {"b": 2}})));
}

#[test]
fn the_empty_path_replaces_the_whole_config() {
    let config = json!({"a": 1});
    assert_eq!(patched(&config, "", r#"{"b": 2}"#), (Some(json!({"b": 2})), vec![]));
    assert_eq!(patched(&config, "", "[]"), (None, vec!["configPatches: must give an object".to_owned()]));
    for value in ["5", "null"] {
        assert!(patched(&config, "", value).1[0].contains("must hold a JSON object"));
    }
}

#[test]
fn a_bad_path_is_reported_with_its_cure() {
    for (path, cause) in [
        ("p", "'p' must start with a slash: write '/p'"),
        ("o/k", "'o/k' must start with a slash: write '/o/k'"),
        ("/s/k", "'/s/k' leads through a value that is neither an object nor a list"),
        ("/l/3", "'/l/3' has a position outside its list"),
        ("/o//k", "'/o//k' has a slash too many"),
        ("/l/-/k", "'/l/-/k' has a parent that must exist first"),
        ("/l/k", "'/l/k' names a member of a list"),
        ("/a\"b", r#""/a\"b" has a quote, a backslash or a control character"#),
        ("/n/999999999999", "'/n/999999999999' would pad lists with more than 1000 nulls"),
        (&"/a".repeat(101), "has more than 100 steps"),
    ] {
        let problem = format!("configPatches[0].path: {cause}");
        assert_eq!(patched(&json!({"s": "text", "l": [1, 2]}), path, "7"), (None, vec![problem]));
    }
}

#[test]
fn patches_apply_in_order_and_each_fault_is_reported() {
    let patch = |path, key| json!({"path": path, "valueFrom": source(key)});
    let plugin = json!({"configPatches": [patch("/o", "a"), patch("/o/k", "b")]});
    assert_eq!(
        resolve(&plugin, &[("a", br#"{"j": 1}"#), ("b", b"2")]).0,
        Some(json!({"o": {"j": 1, "k": 2}}))
    );
    assert_eq!(resolve(&plugin, &[("b", b"x")]).1.len(), 2);

    let both = json!({"configFrom": source("a"), "configPatches": [patch("/p", "a")]});
    assert_eq!(resolve(&both, &[("a", b"{}")]).1, ["configFrom: cannot be set together with configPatches"]);

    let many = |count| json!({"configPatches": vec![patch("/p", "a"); count]});
    assert_eq!(resolve(&many(1001), &[("a", b"1")]).1, ["configPatches: has more than 1000 items"]);
    let large = format!("\"{}\"", "x".repeat(1_000_000));
    assert_eq!(
        resolve(&many(5), &[("a", large.as_bytes())]).1,
        ["configPatches: read more than 4 MiB in all"]
    );
}
