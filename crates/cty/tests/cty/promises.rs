use marline_cty::{Field, Nesting, Path, Type, Value, msgpack_to_json};
use serde_json::{Value as Json, json};

use crate::{block, blocks, nested, optional, rule, state, ty};

#[test]
fn a_plan_may_have_the_configured_value_the_prior_one_or_what_was_left_open() {
    let schema = block([("rules", nested(blocks(Nesting::List, rule())))]);
    let unasked = |prior: Json, config: Json, planned: Json| {
        let [prior, config, planned] =
            [prior, config, planned].map(|rules| schema.conform(&json!({"rules": rules})).unwrap());
        schema.unasked(&prior, &config, &planned).map(|path| path.to_string())
    };
    let (a, b) = (json!([{"name": "a"}]), json!([{"name": "b"}]));
    assert_eq!(unasked(Json::Null, a.clone(), json!([{"name": "a", "id": "1"}])), None);
    assert_eq!(unasked(b.clone(), a.clone(), b.clone()), None);
    assert_eq!(unasked(Json::Null, a.clone(), b.clone()).unwrap(), "rules[0].name");
    assert_eq!(unasked(b.clone(), json!([{}]), b).unwrap(), "rules[0].name");
    assert_eq!(unasked(Json::Null, a, json!([])).unwrap(), "rules");
}

#[test]
fn a_result_may_differ_from_its_plan_only_where_that_was_unknown() {
    let ty = ty(json!(["object", {"name": "string", "tags": ["set", "string"]}]));
    let mut planned = state(&ty, json!({"name": "a", "tags": ["x", "?"]}));
    planned.set(&Path::default().attribute("tags").index(1), Value::Unknown);
    let unplanned = |result| ty.unplanned(&planned, &state(&ty, result)).map(|path| path.to_string());
    assert_eq!(unplanned(json!({"name": "a", "tags": ["y", "x"]})), None);
    assert_eq!(unplanned(json!({"name": "a", "tags": ["x"]})), None);
    assert_eq!(unplanned(json!({"name": null, "tags": ["x"]})).unwrap(), "name");
    assert_eq!(unplanned(json!({"name": "a", "tags": ["y"]})).unwrap(), "tags");
    assert_eq!(unplanned(json!({"name": "a", "tags": ["x", "y", "z"]})).unwrap(), "tags");
}

#[test]
fn kept_state_has_no_write_only_value_and_no_null_for_a_list_of_blocks() {
    let login = block([
        ("key", Field { write_only: true, ..optional(Type::String) }),
        ("rules", nested(blocks(Nesting::List, rule()))),
    ]);
    let schema = block([("login", nested(blocks(Nesting::Single, login)))]);
    let mut value = state(&schema.ty(), json!({"login": {"key": "secret"}}));
    schema.tidy(&mut value);
    assert_eq!(value.to_plain_json(), json!({"login": {"key": null, "rules": []}}));
}

#[test]
fn a_value_of_a_former_type_can_still_be_handed_over() {
    let former = ty(json!(["object", {"a": ["list", "number"], "b": "bool", "c": "string"}]));
    let json =
        msgpack_to_json(&former.encode_msgpack(&state(&former, json!({"a": [1], "b": true}))).unwrap());
    assert_eq!(json.as_deref(), Ok(r#"{"a":[1],"b":true,"c":null}"#));
    let pruned = ty(json!(["object", {"b": "bool"}])).prune_state(json.unwrap().as_bytes());
    assert_eq!(pruned.as_deref(), Ok(r#"{"b":true}"#));
}
