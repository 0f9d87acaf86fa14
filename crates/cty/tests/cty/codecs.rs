use marline_cty::{Cause, Type, Value};
use serde_json::json;

use crate::{state, ty};

#[test]
fn msgpack_matches_the_wire_format() {
    for (ty, json, bytes) in [
        (Type::String, json!(null), &b"\xc0"[..]),
        (Type::String, json!("é"), b"\xa2\xc3\xa9"),
        (Type::Number, json!(-1), b"\xff"),
        (Type::Number, json!(0.1), b"\xa30.1"),
        (ty(json!(["set", "bool"])), json!([true]), b"\x91\xc3"),
        (ty(json!(["object", {"a": "number", "b": "bool"}])), json!({"a": 1}), b"\x82\xa1a\x01\xa1b\xc0"),
        (Type::Dynamic, json!({"type": "bool", "value": false}), b"\x92\xc4\x06\"bool\"\xc2"),
    ] {
        let value = state(&ty, json.clone());
        assert_eq!(ty.encode_msgpack(&value).unwrap(), bytes, "{json}");
        assert_eq!(ty.decode_msgpack(bytes).unwrap(), value, "{json}");
    }
}

#[test]
fn every_extension_is_an_unknown() {
    assert_eq!(Type::String.encode_msgpack(&Value::Unknown).unwrap(), b"\xd4\0\0");
    let refined_as_not_null = b"\xc7\x03\x0c\x81\x01\xc2";
    assert_eq!(Type::String.decode_msgpack(refined_as_not_null), Ok(Value::Unknown));
}

#[test]
fn numbers_arrive_in_any_encoding() {
    let float = |float: f64| [&[0xcb][..], &float.to_be_bytes()].concat();
    for (bytes, text) in [
        (b"\xcf\xff\xff\xff\xff\xff\xff\xff\xff".to_vec(), "18446744073709551615"),
        (b"\xca\x3f\xc0\0\0".to_vec(), "1.5"),
        (b"\xa31e3".to_vec(), "1000"),
        (float(0.1), "0.1"),
        (float(2f64.powi(70)), "1180591620717411303424"),
    ] {
        assert_eq!(Type::Number.decode_msgpack(&bytes), Ok(Value::Number(text.parse().unwrap())), "{text}");
    }
    assert_eq!(
        Type::Number.decode_msgpack(&float(f64::INFINITY)).unwrap_err().to_string(),
        "expected a number"
    );
}

#[test]
fn bad_msgpack_is_refused_with_its_place() {
    let ty = ty(json!(["object", {"a": ["tuple", ["string"]]}]));
    for (bytes, message) in [
        (&b"\x81\xa1a"[..], "malformed MessagePack"),
        (b"\xc0\xc0", "malformed MessagePack"),
        (b"\xdd\xff\xff\xff\xff", "malformed MessagePack"),
        (b"\x81\xa1b\xc0", "b: unknown field"),
        (b"\x81\xa1a\x90", "a: too few items: the minimum is 1"),
        (b"\x81\xa1a\x92\xc0\xc0", "a: too many items: the maximum is 1"),
        (b"\x81\xa1a\x91\x01", "a[0]: expected a string"),
        (b"\x81\xa1a\x91\xa1\xff", "a[0]: malformed UTF-8"),
    ] {
        assert_eq!(ty.decode_msgpack(bytes).unwrap_err().to_string(), message);
    }
}

#[test]
fn state_keeps_every_digit() {
    let ty = ty(json!(["map", "dynamic"]));
    let text =
        r#"{"n\"":{"type":["list","number"],"value":[123456789012345678901234567890.000000000000001]}}"#;
    assert_eq!(ty.encode_state(&ty.decode_state(text.as_bytes()).unwrap()).unwrap(), text);
}

#[test]
fn state_may_be_spaced_out() {
    let value = ty(json!(["list", "number"])).decode_state(b" [ 1 ,\n null ] ").unwrap();
    assert_eq!(value.to_plain_json(), json!([1, null]));
}

#[test]
fn state_errors_quote_no_value() {
    let ty = ty(json!(["map", "bool"]));
    let error = ty.decode_state(br#"{"k":"hunter2"}"#).unwrap_err();
    assert_eq!(error.to_string(), r#"["k"]: expected true or false"#);
    let error = ty.encode_state(&Value::Map([("k".to_owned(), Value::Unknown)].into())).unwrap_err();
    assert_eq!(error.to_string(), r#"["k"]: the value is not known yet"#);
}

#[test]
fn a_bare_value_in_a_dynamic_position_gets_a_type() {
    assert_eq!(Type::Dynamic.encode_state(&"x".into()).unwrap(), r#"{"type":"string","value":"x"}"#);
    assert_eq!(Type::Dynamic.encode_msgpack(&"x".into()).unwrap(), b"\x92\xc4\x08\"string\"\xa1x");
}

#[test]
fn absurd_nesting_is_refused() {
    let nest = |open: &str, core: &str, close: &str| open.repeat(2000) + core + &close.repeat(2000);

    assert_eq!(Type::Dynamic.decode_msgpack(&vec![0x91; 1_000_000]).unwrap_err().cause, Cause::TooDeep);
    let json = nest(r#"{"type":"dynamic","value":"#, "null", "}");
    assert_eq!(Type::Dynamic.decode_state(json.as_bytes()).unwrap_err().cause, Cause::TooDeep);
    let json = nest(r#"["list","#, r#""bool""#, "]");
    assert_eq!(Type::from_json(json.as_bytes()).unwrap_err().cause, Cause::Malformed("type"));
}

#[test]
fn whatever_a_provider_may_send_can_be_stored_and_opened_again() {
    let mut accepted = 0;
    for (depth, (core, packed)) in (90..110).flat_map(|depth| {
        [(Type::Bool, 0xc3), (Type::String, 0xa0), (Type::List(Type::Bool.into()), 0x90)]
            .map(|core| (depth, core))
    }) {
        let ty = (0..depth).fold(core, |ty, _| Type::List(ty.into()));
        if let Ok(value) = ty.decode_msgpack(&[vec![0x91; depth], vec![packed]].concat()) {
            assert_eq!(ty.decode_state(ty.encode_state(&value).unwrap().as_bytes()), Ok(value), "{depth}");
            accepted += 1;
        }
    }
    assert!((1..60).contains(&accepted));
}
