use marline_cty::{Cause, Field, Nested, Nesting, Type};
use serde_json::{Value as Json, json};

use crate::{attributes, block, blocks, nested, optional, rule, ty};

/// What `json` becomes as the field `f`, or the error's message.
fn conform(field: Field, json: Json) -> Result<Json, String> {
    let value = block([("f", field)]).conform(&json!({"f": json})).map_err(|error| error.to_string())?;
    Ok(value.attribute("f").to_plain_json())
}

fn bounded(nesting: Nesting, min_items: usize, max_items: usize) -> Field {
    nested(Nested { min_items, max_items, ..blocks(nesting, rule()) })
}

#[test]
fn attributes_convert_as_in_terraform() {
    for (kind, json, expected) in [
        (json!("number"), json!("5432"), json!(5432)),
        (json!("string"), json!(5), json!("5")),
        (json!("string"), json!(1e21), json!("1000000000000000000000")),
        (json!("string"), json!(true), json!("true")),
        (json!("string"), json!(" e\u{301}${x}\n"), json!(" e\u{301}${x}\n")),
        (json!("bool"), json!("true"), json!(true)),
        (json!("bool"), json!("0"), json!(false)),
        (json!(["set", "number"]), json!([2, "2.0", 1]), json!([2, 1])),
        (json!(["list", "number"]), json!([2, 2]), json!([2, 2])),
        (json!(["object", {"a": "string", "b": "bool"}]), json!({"a": 1}), json!({"a": "1", "b": null})),
    ] {
        assert_eq!(conform(optional(ty(kind)), json), Ok(expected));
    }
}

#[test]
fn absent_blocks_are_empty_and_absent_attributes_null() {
    let group = block([("name", optional(Type::String)), ("rules", bounded(Nesting::List, 1, 0))]);
    for (field, expected) in [
        (blocks(Nesting::Single, rule()), json!(null)),
        (blocks(Nesting::List, rule()), json!([])),
        (blocks(Nesting::Set, rule()), json!([])),
        (blocks(Nesting::Map, rule()), json!({})),
        (blocks(Nesting::Group, group), json!({"name": null, "rules": []})),
        (attributes(Nesting::List, rule()), json!(null)),
    ] {
        let value = block([("f", nested(field))]).conform(&json!({})).unwrap();
        assert_eq!(value.to_plain_json(), json!({"f": expected}));
    }
}

#[test]
fn one_object_stands_for_a_list_of_one() {
    let one = Ok(json!([{"name": "a", "id": null}]));
    assert_eq!(conform(bounded(Nesting::List, 0, 1), json!({"name": "a"})), one);
    // Some providers keep the limit of one out of their schema.
    assert_eq!(conform(bounded(Nesting::List, 0, 0), json!({"name": "a"})), one);
    assert_eq!(conform(bounded(Nesting::Set, 0, 1), json!([{"name": "a"}, {"name": "a"}])), one);
}

#[test]
fn errors_name_the_place_and_not_the_value() {
    let list = |min, max| bounded(Nesting::List, min, max);
    for (field, json, message) in [
        (optional(Type::Number), json!("hunter2"), "f: expected a number"),
        (optional(Type::Bool), json!("hunter2"), "f: expected true or false"),
        (optional(ty(json!(["map", "string"]))), json!({"k": ["hunter2"]}), r#"f["k"]: expected a string"#),
        (list(0, 0), json!([{}, {"nmae": "hunter2"}]), "f[1].nmae: unknown field"),
        (list(0, 0), json!([null]), "f[0]: expected an object"),
        (list(0, 2), json!("hunter2"), "f: expected a list"),
        (list(0, 1), json!({"name": {}}), "f.name: expected a string"),
        (list(0, 1), json!([{}, {}]), "f: too many items: the maximum is 1"),
        (list(1, 0), json!([]), "f: too few items: the minimum is 1"),
        (bounded(Nesting::Single, 1, 1), json!(null), "f: too few items: the minimum is 1"),
        (bounded(Nesting::Map, 0, 0), json!({"k": 1}), r#"f["k"]: expected an object"#),
    ] {
        assert_eq!(conform(field, json), Err(message.to_owned()));
    }
}

#[test]
fn a_dynamic_attribute_gets_the_type_of_its_literal() {
    let schema = block([("f", optional(Type::Dynamic))]);
    let value = schema.conform(&json!({"f": {"a": [1, "x", null]}})).unwrap();
    assert_eq!(
        Type::Dynamic.encode_state(value.attribute("f")).unwrap(),
        r#"{"type":["object",{"a":["tuple",["number","string","dynamic"]]}],"value":{"a":[1,"x",null]}}"#
    );

    let deep = (0..60).fold(json!(1), |inner, _| json!([inner]));
    assert_eq!(schema.conform(&json!({"f": deep})).unwrap_err().cause, Cause::TooDeep);
}

#[test]
fn a_list_of_blocks_with_a_dynamic_attribute_is_dynamic() {
    let inner = block([("any", optional(Type::Dynamic))]);
    let schema = block([
        ("blocks", nested(blocks(Nesting::List, inner.clone()))),
        ("objects", nested(attributes(Nesting::List, inner))),
    ]);
    let implied =
        json!(["object", {"blocks": "dynamic", "objects": ["list", ["object", {"any": "dynamic"}]]}]);
    assert_eq!(schema.ty().to_json(), implied);

    let config = json!({"blocks": [{"any": 1}, {"any": "x"}], "objects": null});
    let bytes = schema.ty().encode_msgpack(&schema.conform(&config).unwrap()).unwrap();
    assert_eq!(schema.ty().decode_msgpack(&bytes).unwrap().to_plain_json(), config);
}
