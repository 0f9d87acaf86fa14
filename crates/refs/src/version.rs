//! The version of what Marline stores.

use serde::{Deserialize, Serialize};

/// The field `version` of a document in its first format. A document with another number does not
/// deserialise, so what a later release wrote cannot be misread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u64", try_from = "u64")]
pub struct V1;

impl From<V1> for u64 {
    fn from(_: V1) -> Self {
        1
    }
}

impl TryFrom<u64> for V1 {
    type Error = &'static str;

    fn try_from(version: u64) -> Result<Self, Self::Error> {
        if version == 1 { Ok(Self) } else { Err("another version of the format") }
    }
}
