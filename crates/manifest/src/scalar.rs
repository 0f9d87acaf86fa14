//! What a scalar means to kubectl: YAML 1.1 without base 60, with dates left as text.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use granit_parser::{ScalarStyle, Tag};

use crate::Json;

type Refusal = &'static str;

pub(crate) fn resolve(text: Cow<str>, style: ScalarStyle, tag: Option<&Tag>) -> Result<Json, Refusal> {
    let Some(tag) = tag else {
        let typed = if style == ScalarStyle::Plain { typed(&text)? } else { None };
        return Ok(typed.unwrap_or_else(|| text.into()));
    };
    let fits = match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
        Some("null") => Json::is_null,
        Some("bool") => Json::is_boolean,
        Some("int") => Json::is_i64,
        Some("float") => Json::is_number,
        Some("binary") => {
            let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
            return Ok(String::from_utf8_lossy(&bytes.or(Err("a !!binary value must be base64"))?).into());
        }
        _ => return Ok(text.into()),
    };
    typed(&text)?.filter(fits).ok_or("the value is not of the type that its tag names")
}

/// A key as JSON has it: `on` is `true`, and `010` is `8`.
pub(crate) fn key(value: Json) -> Result<String, Refusal> {
    match value {
        Json::String(text) => Ok(text),
        Json::Bool(_) | Json::Number(_) => Ok(value.to_string()),
        _ => Err("a key must be text, a number or a boolean"),
    }
}

/// Makes `1.0` an integer, as it is once kubectl has written it out again.
pub(crate) fn settle_numbers(value: &mut Json) {
    match value {
        Json::Array(items) => items.iter_mut().for_each(settle_numbers),
        Json::Object(entries) => entries.values_mut().for_each(settle_numbers),
        Json::Number(found) if !found.is_i64() => *value = found.as_f64().map_or(Json::Null, number),
        _ => {}
    }
}

/// The value of unquoted `text`, unless that is the text itself.
fn typed(text: &str) -> Result<Option<Json>, Refusal> {
    let is_digit = |c: char| c.is_ascii_digit();
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Json::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Some(true.into())
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Some(false.into())
        }
        _ if !text.starts_with(|c: char| is_digit(c) || matches!(c, '+' | '-' | '.')) => None,
        _ if matches!(text, ".nan" | ".NaN" | ".NAN")
            || matches!(unsigned(text), ".inf" | ".Inf" | ".INF") =>
        {
            return Err("JSON has no infinite or undefined numbers; quote the value");
        }
        // Only here must each `_` stand between digits.
        _ if text.starts_with('.')
            && !text.split('_').is_sorted_by(|a, b| a.ends_with(is_digit) && b.starts_with(is_digit)) =>
        {
            None
        }
        _ => {
            let digits = text.replace('_', "");
            let float = || digits.parse().ok().filter(|float: &f64| float.is_finite());
            integer(&digits).or_else(|| float().map(number))
        }
    })
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn integer(text: &str) -> Option<Json> {
    let (radix, digits) = match unsigned(text).as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned(text)[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned(text)[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned(text)[2..]),
        [b'0', ..] => (8, unsigned(text)),
        _ => (10, unsigned(text)),
    };
    let size = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    let value = if text.starts_with('-') { -i128::from(size) } else { i128::from(size) };
    Some(i64::try_from(value).map_or_else(|_| number(value as f64), Json::from))
}

fn number(float: f64) -> Json {
    let is_integer = float.fract() == 0.0 && float.abs() < i64::MAX as f64;
    if is_integer { Json::from(float as i64) } else { Json::from(float) }
}
