use marline_cty::{Nesting, Number, Path, Type, Value};
use serde_json::json;

use crate::{block, blocks, nested, optional, rule, state, ty};

#[test]
fn numbers_have_one_spelling() {
    for (text, plain) in [
        ("+007", "7"),
        ("-0.0", "0"),
        ("1.50", "1.5"),
        (".5", "0.5"),
        ("5.", "5"),
        ("12E+3", "12000"),
        ("-12.5e-3", "-0.0125"),
        ("123456789012345678901234567890.1", "123456789012345678901234567890.1"),
    ] {
        assert_eq!(text.parse::<Number>().unwrap().to_string(), plain);
    }
    for text in ["", "-", ".", "e5", "1e", "--1", "1.2.3", " 1", "0x10", "NaN", "inf", "١", "1e999999999"] {
        assert_eq!(text.parse::<Number>().unwrap_err().to_string(), "expected a number", "{text}");
    }
}

#[test]
fn plain_json_never_rounds() {
    for (text, plain) in [
        ("-3", json!(-3)),
        ("18446744073709551615", json!(u64::MAX)),
        ("0.1", json!(0.1)),
        ("18446744073709551617", json!("18446744073709551617")),
        ("0.12345678901234567891", json!("0.12345678901234567891")),
    ] {
        assert_eq!(Value::Number(text.parse().unwrap()).to_plain_json(), plain);
    }
}

#[test]
fn lookups_see_through_dynamic_values() {
    let inner =
        json!({"type": ["object", {"b": ["list", ["map", "string"]]}], "value": {"b": [{"k": "old"}]}});
    let mut value = state(&ty(json!(["object", {"a": "dynamic"}])), json!({"a": inner}));
    let path = Path::default().attribute("a").attribute("b").index(0).key("k");

    assert_eq!(path.to_string(), r#"a.b[0]["k"]"#);
    assert_eq!(value.get(&path).and_then(Value::as_str), Some("old"));
    assert_eq!(value.get(&path.clone().index(0)), None);

    *value.get_mut(&path).unwrap() = Value::Unknown;
    assert_eq!(value.to_plain_json(), json!({"a": {"b": [{"k": null}]}}));
    value.clear_unknowns();
    assert_eq!(value.get(&path), Some(&Value::Null));
}

#[test]
fn a_path_leads_to_its_innermost_field() {
    let tags = optional(ty(json!(["map", "string"])));
    let schema = block([("rules", nested(blocks(Nesting::Map, rule()))), ("tags", tags.clone())]);
    let rule_path = || Path::default().attribute("rules").key("name");

    assert_eq!(schema.field(&rule_path().attribute("id")), rule().fields.get("id"));
    assert_eq!(schema.field(&rule_path()), schema.fields.get("rules"));
    assert_eq!(schema.field(&rule_path().attribute("other")), None);
    assert_eq!(schema.field(&Path::default().attribute("tags").key("k")), Some(&tags));
}

#[test]
fn debug_shows_no_contents() {
    let number = Number::from(1234);
    let map = Value::Map([("hunter2".to_owned(), Value::Null)].into());
    let values = [
        Value::from("hunter2"),
        Value::Number(number.clone()),
        Value::List(vec!["hunter2".into()]),
        Value::Dynamic(ty(json!(["object", {"hunter2": "bool"}])), map.clone().into()),
        map,
    ];
    let shown = format!("{values:?} {number:?}");
    assert_eq!(shown, "[String(..), Number(..), List(..), Dynamic(..), Map(..)] Number(..)");
}

#[test]
fn types_parse_from_json() {
    let with_optional_attributes = ty(json!(["object", {"a": "bool"}, ["a"]]));
    assert_eq!(with_optional_attributes, Type::Object([("a".to_owned(), Type::Bool)].into()));
    for text in ["", "1", r#""list""#, r#"["list"]"#, r#"["string","bool"]"#, r#"["tuple",{}]"#] {
        assert_eq!(Type::from_json(text.as_bytes()).unwrap_err().to_string(), "malformed type", "{text}");
    }
}
