//! The type of a YAML 1.1 scalar.

use base64::{Engine, prelude::BASE64_STANDARD};
use marline_api::Json;
use serde_saphyr::granit_parser::{ScalarStyle, Tag};

/// The value of a scalar, or what is wrong with it.
pub(super) fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Json, &'static str> {
    const MISTAGGED: &str = "has a value that does not suit its tag";
    let suits: fn(&Json) -> bool =
        match tag.and_then(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")).as_deref() {
            None if tag.is_none() && style == ScalarStyle::Plain => |_| true,
            Some("null") => Json::is_null,
            Some("bool") => Json::is_boolean,
            Some("int") => |value| value.is_i64() || value.is_u64(),
            Some("float") => Json::is_number,
            Some("binary") => {
                let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| MISTAGGED)?;
                return Ok(String::from_utf8_lossy(&bytes).into());
            }
            _ => return Ok(text.into()),
        };
    Some(plain(text)?).filter(suits).ok_or(MISTAGGED)
}

fn plain(text: &str) -> Result<Json, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Json::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" | "-.inf"
        | "-.Inf" | "-.INF" => return Err("has a number that is not finite"),
        _ if text.starts_with('.') => {
            let digit = |character: char| character.is_ascii_digit();
            let parts = text.split('_');
            let is_grouped =
                parts.clone().zip(parts.skip(1)).all(|(a, b)| a.ends_with(digit) && b.starts_with(digit));
            float(&text.replace('_', "")).filter(|_| is_grouped).unwrap_or_else(|| text.into())
        }
        _ if text.starts_with(|first: char| first.is_ascii_digit() || "+-".contains(first)) => {
            let digits = text.replace('_', "");
            integer(&digits).or_else(|| float(&digits)).unwrap_or_else(|| text.into())
        }
        _ => text.into(),
    })
}

/// An integer literal of Go, in which a leading zero means octal.
fn integer(text: &str) -> Option<Json> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let size = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    match text.as_bytes()[0] {
        b'-' => i64::try_from(-i128::from(size)).ok().map(Json::from),
        b'+' => i64::try_from(size).ok().map(Json::from),
        _ => Some(size.into()),
    }
}

fn float(text: &str) -> Option<Json> {
    text.parse::<f64>().ok().filter(|double| double.is_finite()).map(Json::from)
}
