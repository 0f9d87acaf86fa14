use marline_cty::{Path, Type, Value};
use serde_json::json;

use crate::{block, optional, state, ty};

#[test]
fn equality_follows_the_type() {
    let typed = |kind, value| json!({"type": [kind, "number"], "value": value});
    for (kind, a, b, equal) in [
        (json!("number"), json!(1), json!(1.0), true),
        (json!("string"), json!(""), json!(null), false),
        (json!(["list", "number"]), json!([1, 2]), json!([2, 1]), false),
        (json!(["set", "number"]), json!([1, 2]), json!([2, 1]), true),
        (json!(["set", "number"]), json!([1]), json!([1, 2]), false),
        (json!(["map", ["set", "number"]]), json!({"a": [1, 2]}), json!({"a": [2, 1]}), true),
        (json!(["map", "number"]), json!({"a": null}), json!({"b": null}), false),
        (json!("dynamic"), typed("set", json!([1, 2])), typed("set", json!([2, 1])), true),
        (json!("dynamic"), typed("set", json!([1])), typed("list", json!([1])), false),
        (json!("dynamic"), typed("set", json!(null)), json!(null), true),
    ] {
        let ty = ty(kind);
        assert_eq!(ty.equal(&state(&ty, a.clone()), &state(&ty, b.clone())), equal, "{a} and {b}");
    }
}

#[test]
fn an_unknown_equals_nothing() {
    let list = Value::List(vec![Value::Unknown]);
    assert!(!Type::String.equal(&Value::Unknown, &Value::Unknown));
    assert!(!ty(json!(["list", "string"])).equal(&list, &list));
}

#[test]
fn parts_compare_where_a_path_leads() {
    let ty = ty(json!(["list", ["set", "number"]]));
    let (a, b) = (state(&ty, json!([[1, 2], [3]])), state(&ty, json!([[2, 1]])));
    let at = |index| Path::default().index(index);

    assert!(ty.equal_at(&at(0), &a, &b));
    assert!(!ty.equal_at(&at(1), &a, &b));
    assert!(ty.equal_at(&at(2), &a, &b));
    assert!(!ty.equal_at(&at(2), &a, &Value::Unknown));
}

#[test]
fn changed_names_the_fields_that_differ() {
    let set = optional(ty(json!(["set", "number"])));
    let schema = block([("a", set.clone()), ("b", set.clone()), ("c", set)]);
    let prior = state(&schema.ty(), json!({"a": [1, 2], "b": [1]}));
    let planned = state(&schema.ty(), json!({"a": [2, 1], "b": [2]}));

    assert_eq!(schema.changed(&prior, &planned), ["b"]);
    assert_eq!(schema.changed(&Value::Null, &planned), ["a", "b"]);
}
