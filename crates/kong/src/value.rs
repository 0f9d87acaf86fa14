//! The bytes of a Secret's key, read as Kong's controller reads them.

use marline_api::{Json, JsonMap};

use crate::yaml;

/// The largest value, which is the most that a Secret holds.
pub(crate) const MAX_BYTES: usize = 1 << 20;
/// The deepest nesting of a YAML value, and the most steps in a patch's path.
pub(crate) const MAX_DEPTH: usize = 100;

/// Why a value or a patch cannot be used. The text continues a sentence, and quotes nothing of the value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The value is at fault: "is not a JSON value".
    Value(String),
    /// The patch's path is.
    Path(String),
}

impl Fault {
    pub(crate) fn value(cause: impl ToString) -> Self {
        Self::Value(cause.to_string())
    }
}

/// The whole configuration in the value of a `configFrom`: JSON, or else YAML 1.1.
///
/// `None` stands for a value that holds nothing. Kong takes it for an empty configuration, without a word.
pub fn parse_config(value: &[u8]) -> Result<Option<JsonMap>, Fault> {
    check_size(value)?;
    match json(value).map_or_else(|| yaml::parse(value).map(as_doubles), Ok)? {
        Json::Null => Ok(None),
        Json::Object(config) => Ok(Some(config)),
        _ => Err(Fault::value("must hold a JSON object or a YAML mapping, not a list or a single value")),
    }
}

pub(crate) fn check_size(value: &[u8]) -> Result<(), Fault> {
    if value.len() > MAX_BYTES { Err(Fault::value("is larger than 1 MiB")) } else { Ok(()) }
}

/// Exactly one JSON value. Like Go's parser, this replaces bytes in a string that are not UTF-8.
pub(crate) fn json(value: &[u8]) -> Option<Json> {
    serde_json::from_str(&String::from_utf8_lossy(value)).ok().map(as_doubles)
}

/// Rounds every number to a double, as the controller does, and writes whole ones without a fraction.
pub(crate) fn as_doubles(value: Json) -> Json {
    match value {
        Json::Number(number) => match number.as_f64() {
            Some(double) if double.fract() == 0.0 && double.abs() < i64::MAX as f64 => (double as i64).into(),
            double => double.into(),
        },
        Json::Array(items) => items.into_iter().map(as_doubles).collect(),
        Json::Object(members) => members.into_iter().map(|(key, value)| (key, as_doubles(value))).collect(),
        other => other,
    }
}
