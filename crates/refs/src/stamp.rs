//! The record of which inputs a write came from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    DigestKey, Id, Input, V1, Values,
    input::{of_keys, of_value},
};

/// A digest of each source key that went into a write.
///
/// A digest is keyed with the UID of its source. Whoever may read the source can therefore check that a
/// dependant is current, with no further rights, and nobody else can test guesses against it. For that
/// reason Marline never publishes a source's UID.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    version: V1,
    /// The digest is empty for what was looked for and not found.
    inputs: BTreeMap<Input, String>,
}

impl Stamp {
    /// Records that `key` of `source`, whose UID is `uid`, held `value`.
    pub fn record(&mut self, source: &Id, uid: &str, key: &str, value: &[u8]) {
        self.inputs.entry(Input::new(source, key)).or_insert_with(|| of_value(&keyed(uid), key, value));
    }

    /// Records that `source` had no `key`, or did not exist.
    pub fn record_absent(&mut self, source: &Id, key: &str) {
        self.inputs.insert(Input::new(source, key), String::new());
    }

    /// Records which `keys`, in order, `source` had.
    pub fn record_keys<'a>(&mut self, source: &Id, uid: &str, keys: impl IntoIterator<Item = &'a String>) {
        self.inputs.entry(Input::new(source, Input::KEYS)).or_insert_with(|| of_keys(&keyed(uid), keys));
    }

    /// Records `input` as it is in a source with this UID and these values, or in none.
    pub fn record_input(&mut self, input: &Input, source: Option<(&str, &Values)>) {
        self.inputs.insert(input.clone(), digest(input, source));
    }

    /// What it has a digest of.
    pub fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.inputs.keys()
    }

    /// Whether it has a digest of `input`, or of all of its source.
    pub fn has(&self, input: &Input) -> bool {
        self.inputs.contains_key(input) || self.inputs.contains_key(&Input::new(&input.source, Input::ALL))
    }

    /// Whether it has `input` as that is in a source with this UID and these values, or in none.
    pub fn is_current(&self, input: &Input, source: Option<(&str, &Values)>) -> bool {
        self.inputs.get(input).is_some_and(|recorded| *recorded == digest(input, source))
    }

    /// Its inputs that `earlier` lacks or has with another value.
    pub fn changed_since(&self, earlier: &Self) -> Vec<Input> {
        let changed = self.inputs.iter().filter(|(input, digest)| earlier.inputs.get(input) != Some(digest));
        changed.map(|(input, _)| input.clone()).collect()
    }
}

fn digest(input: &Input, source: Option<(&str, &Values)>) -> String {
    source.and_then(|(uid, values)| input.digest(&keyed(uid), values)).unwrap_or_default()
}

fn keyed(uid: &str) -> DigestKey {
    DigestKey::new(uid.as_bytes())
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
    fn a_later_format_does_not_open() {
        let opens = |json: &str| serde_json::from_str::<Stamp>(json).is_ok();
        assert!(opens(&stamp("uid", "a")) && !opens(&stamp("uid", "a").replace(":1,", ":2,")));
    }

    #[test]
    fn each_sort_of_input_is_outdated_by_its_own_changes_alone() {
        let source = Id::secret("shop", "db");
        let values = |entries: &[(&str, &str)]| -> Values {
            entries.iter().map(|(key, value)| (key.to_string(), value.as_bytes().to_vec())).collect()
        };
        let before = values(&[("a", "1"), ("b", "2")]);
        let mut stamp = Stamp::default();
        stamp.record(&source, "uid", "a", b"1");
        stamp.record_absent(&source, "c");
        stamp.record_keys(&source, "uid", before.keys());
        stamp.record_input(&Input::new(&source, Input::ALL), Some(("uid", &before)));
        let stamp: Stamp = serde_json::from_str(&serde_json::to_string(&stamp).unwrap()).unwrap();

        let outdated = |now: Option<Values>| {
            let now = now.as_ref().map(|values| ("uid", values));
            let outdated = stamp.inputs().filter(|input| !stamp.is_current(input, now));
            outdated.map(|input| input.key.as_str()).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(outdated(Some(before)), "");
        assert_eq!(outdated(Some(values(&[("a", "1"), ("b", "3")]))), "**");
        assert_eq!(outdated(Some(values(&[("a", "2"), ("b", "2")]))), "** a");
        assert_eq!(outdated(Some(values(&[("a", "1"), ("b", "2"), ("c", "")]))), "* ** c");
        assert_eq!(outdated(None), "* ** a");
    }

    #[test]
    fn the_digest_depends_on_the_value_and_on_its_source() {
        assert_ne!(stamp("uid", "a"), stamp("uid", "b"));
        assert_ne!(stamp("uid", "a"), stamp("other", "a"));
    }
}
