//! The part of a Secret or ConfigMap that a consumer reads.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::{DigestKey, Id, Kind};

/// The values of a source, by key.
pub type Values = BTreeMap<String, Vec<u8>>;

/// One key of a source, or one of the two names that no key can have.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Input {
    /// The Secret or ConfigMap.
    pub source: Id,
    /// The key, [`Self::KEYS`] or [`Self::ALL`].
    pub key: String,
}

impl Input {
    /// Stands for which keys a source has.
    pub const KEYS: &str = "*";
    /// Stands for all of its keys and values.
    pub const ALL: &str = "**";

    /// The input `key` of `source`.
    pub fn new(source: &Id, key: &str) -> Self {
        Self { source: source.clone(), key: key.to_owned() }
    }

    /// Whether it stands for more than one key.
    pub fn is_wide(&self) -> bool {
        self.key.starts_with('*')
    }

    /// Whether a change to one key can change both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.source == other.source && (self.key == other.key || self.is_wide() || other.is_wide())
    }

    /// A digest of this input, if a source with these `values` has it.
    pub fn digest(&self, key: &DigestKey, values: &Values) -> Option<String> {
        Some(match &*self.key {
            Self::KEYS => of_keys(key, values.keys()),
            Self::ALL => key.of(values.iter().flat_map(|(name, value)| [name.as_bytes(), value])),
            name => of_value(key, name, values.get(name)?),
        })
    }
}

pub(crate) fn of_keys<'a>(key: &DigestKey, names: impl IntoIterator<Item = &'a String>) -> String {
    key.of(names.into_iter().map(String::as_bytes))
}

/// With the key's name, equal values under two keys do not show as equal.
pub(crate) fn of_value(key: &DigestKey, name: &str, value: &[u8]) -> String {
    key.of_joined([name.as_bytes(), b"\0", value])
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_wide() {
            self.source.fmt(f)
        } else {
            write!(f, "the key '{}' of {}", self.key, self.source)
        }
    }
}

impl From<Input> for String {
    fn from(Input { source, key }: Input) -> Self {
        format!("{}/{}/{}/{key}", source.kind.name.to_lowercase(), source.namespace, source.name)
    }
}

impl TryFrom<String> for Input {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.splitn(4, '/').collect::<Vec<_>>()[..] {
            ["secret", namespace, name, key] => Ok(Self::new(&Id::secret(namespace, name), key)),
            ["configmap", namespace, name, key] => {
                Ok(Self::new(&Kind::config_map().id(namespace, name), key))
            }
            _ => Err("not of the form secret/NAMESPACE/NAME/KEY"),
        }
    }
}
