//! Decimal numbers of any size.

use std::{fmt, str::FromStr};

use crate::{Cause, Error};

/// Bounds the zeros that a short input such as `1e999999999` expands to. It covers the range of `f64`.
const MAX_EXPONENT: u32 = 1000;

/// An exact decimal number. Equal numbers compare equal however they were written.
///
/// It is held as its one plain spelling: no exponent, no plus sign and no needless zeros.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Number(String);

impl Number {
    /// The number, if it is whole and fits.
    pub fn as_i64(&self) -> Option<i64> {
        self.0.parse().ok()
    }

    /// Reads a float as Terraform does: exactly if whole, else as the shortest decimal that names it.
    pub(crate) fn from_f64(float: f64) -> Result<Self, Error> {
        if float.fract() == 0.0 { format!("{float:.0}").parse() } else { float.to_string().parse() }
    }

    /// A JSON number if `serde_json` can hold this one exactly, else its digits as a string.
    pub(crate) fn to_plain_json(&self) -> serde_json::Value {
        let integer = self.0.parse().ok().and_then(serde_json::Number::from_i128);
        let float = || self.0.parse().ok().filter(|float: &f64| float.to_string() == self.0);
        match integer.or_else(|| serde_json::Number::from_f64(float()?)) {
            Some(number) => number.into(),
            None => self.0.as_str().into(),
        }
    }
}

/// The plain spelling of a decimal with an optional sign, fraction and exponent.
fn normalise(text: &str) -> Option<String> {
    let sign = if text.starts_with('-') { "-" } else { "" };
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let exponent = exponent.parse().ok().filter(|exponent: &i32| exponent.unsigned_abs() <= MAX_EXPONENT)?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if whole.len() + fraction.len() == 0 || !whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit())
    {
        return None;
    }

    // With enough zeros on both sides, the exponent only moves the point.
    let zeros = "0".repeat(exponent.unsigned_abs() as usize);
    let digits = format!("{zeros}{whole}{fraction}{zeros}");
    let (whole, fraction) =
        digits.split_at((zeros.len() + whole.len()).checked_add_signed(exponent as isize)?);
    Some(match (whole.trim_start_matches('0'), fraction.trim_end_matches('0')) {
        ("", "") => "0".to_owned(),
        ("", fraction) => format!("{sign}0.{fraction}"),
        (whole, "") => format!("{sign}{whole}"),
        (whole, fraction) => format!("{sign}{whole}.{fraction}"),
    })
}

impl FromStr for Number {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        normalise(text).map(Self).ok_or_else(|| Cause::Expected("a number").into())
    }
}

impl From<i64> for Number {
    fn from(integer: i64) -> Self {
        Self(integer.to_string())
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Number(..)")
    }
}
