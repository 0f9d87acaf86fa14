//! A Secret or ConfigMap as Marline holds it.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::meta::{LAST_APPLIED, Meta};

/// The type of the Secrets that hold Marline's own state. No reference can read one.
pub const STATE_TYPE: &str = "marline.dev/state";
/// The label by which those are listed.
pub const STATE_LABEL: &str = STATE_TYPE;
/// The key of their document.
pub const STATE_KEY: &str = "state.json";

/// The type of the Secrets in which `marline rotate` keeps the values that it replaced.
pub const PREVIOUS_TYPE: &str = "marline.dev/previous";

/// Values by key.
pub type Data = marline_refs::Values;

/// A Secret or ConfigMap. It has no `Debug`, so it cannot end up in a log.
#[derive(Clone, Default)]
pub struct Source {
    /// Its metadata.
    pub meta: Meta,
    /// A Secret's type; empty for a ConfigMap.
    pub r#type: String,
    /// Whether its data is frozen.
    pub immutable: bool,
    /// Whether it may have a last applied configuration, which `meta` leaves out.
    pub is_applied: bool,
    /// Its values, unless nobody reads them.
    pub values: Option<Data>,
    /// Enough to tell whether an output is up to date without holding it.
    digests: Vec<(String, [u8; 32])>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Wire {
    metadata: Meta,
    r#type: String,
    immutable: bool,
    data: BTreeMap<String, Option<String>>,
    binary_data: BTreeMap<String, String>,
}

impl Source {
    /// A source with those values.
    pub fn new(meta: Meta, r#type: &str, values: Data) -> Self {
        let digests = values.iter().map(|(key, value)| (key.clone(), Sha256::digest(value).into())).collect();
        Self {
            meta,
            r#type: r#type.to_owned(),
            immutable: false,
            is_applied: false,
            values: Some(values),
            digests,
        }
    }

    /// Reads the API server's JSON. There is no error text, since it could quote a value.
    pub fn parse(json: &[u8]) -> Option<Self> {
        let json = str::from_utf8(json).ok()?;
        let wire: Wire = serde_json::from_str(json).ok()?;
        let is_secret = !wire.r#type.is_empty();
        let data = wire.data.into_iter().map(|(key, text)| (key, text.unwrap_or_default(), is_secret));
        let binary = wire.binary_data.into_iter().map(|(key, text)| (key, text, true));
        let decode = |(key, text, encoded): (String, String, bool)| {
            Some((key, if encoded { BASE64_STANDARD.decode(text).ok()? } else { text.into_bytes() }))
        };
        let values = data.chain(binary).map(decode).collect::<Option<_>>()?;
        let is_applied = json.contains(LAST_APPLIED);
        Some(Self { immutable: wire.immutable, is_applied, ..Self::new(wire.metadata, &wire.r#type, values) })
    }

    /// Its UID and values, which is what a stamp is checked against.
    pub fn content(&self) -> Option<(&str, &Data)> {
        Some((&self.meta.uid, self.values.as_ref()?))
    }

    /// Its keys, in order.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.digests.iter().map(|(key, _)| key)
    }

    /// Whether `key` holds exactly `value`.
    pub fn holds(&self, key: &str, value: &[u8]) -> bool {
        let found = self.digests.binary_search_by(|(other, _)| other.as_str().cmp(key));
        found.is_ok_and(|index| self.digests[index].1 == *Sha256::digest(value))
    }
}
