//! The record of which inputs a write came from.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::Id;

/// A digest of each source key that went into a write.
///
/// A digest is keyed with the UID of its source. Whoever may read the source can therefore check that a
/// dependant is current, with no further rights, and nobody else can test guesses against it. For that
/// reason Marline never publishes a source's UID.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    version: u32,
    inputs: BTreeMap<String, String>,
}

impl Default for Stamp {
    fn default() -> Self {
        Self { version: 1, inputs: BTreeMap::new() }
    }
}

impl Stamp {
    /// Records that `key` of `source`, whose UID is `uid`, held `value`.
    pub fn record(&mut self, source: &Id, uid: &str, key: &str, value: &[u8]) {
        let input = format!("{}/{}/{}/{key}", source.kind.name.to_lowercase(), source.namespace, source.name);
        self.inputs.entry(input).or_insert_with(|| {
            let mut mac = Hmac::<Sha256>::new_from_slice(uid.as_bytes()).expect("HMAC takes any key");
            // With the key's name, equal values under two keys do not show as equal.
            [key.as_bytes(), b"\0", value].iter().for_each(|part| mac.update(part));
            BASE64_URL_SAFE_NO_PAD.encode(&mac.finalize().into_bytes()[..12])
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamp(uid: &str, value: &str) -> String {
        let mut stamp = Stamp::default();
        stamp.record(&Id::secret("shop", "db"), uid, "password", value.as_bytes());
        serde_json::to_string(&stamp).unwrap()
    }

    #[test]
    fn the_stored_form_is_fixed() {
        // printf 'password\0hunter2' | openssl dgst -sha256 -hmac uid -binary | head -c 12 | basenc --base64url
        assert_eq!(
            stamp("uid", "hunter2"),
            r#"{"version":1,"inputs":{"secret/shop/db/password":"mffg2fHZlTs6dvfL"}}"#
        );
    }

    #[test]
    fn the_digest_depends_on_the_value_and_on_its_source() {
        assert_ne!(stamp("uid", "a"), stamp("uid", "b"));
        assert_ne!(stamp("uid", "a"), stamp("other", "a"));
    }
}
