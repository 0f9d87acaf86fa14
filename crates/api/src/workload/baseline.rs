//! What a workload's pods were started with.

use std::collections::BTreeMap;

use jiff::Timestamp;
use marline_refs::{DigestKey, Input, V1, Values};
use serde::{Deserialize, Serialize};

/// A digest of each input. Unlike a stamp's, it stays the same when its source is created again.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub version: V1,
    /// The id of the key of the digests.
    pub key: String,
    /// The digest is empty for what was absent.
    pub inputs: BTreeMap<Input, String>,
    /// When a restart that has been put off is due.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub due: Option<Timestamp>,
}

impl Baseline {
    pub fn new(key: &DigestKey) -> Self {
        Self { version: V1, key: key.id(), inputs: BTreeMap::new(), due: None }
    }

    pub fn is_keyed_with(&self, key: &DigestKey) -> bool {
        self.key == key.id()
    }

    /// Records `input` of a source with these `values`, and returns whether it was different `earlier`.
    /// A source that has gone keeps its digest, so that deleting it and creating it again is one change or none.
    pub fn carry(
        &mut self,
        key: &DigestKey,
        input: &Input,
        values: Option<&Values>,
        earlier: Option<&Self>,
        may_be_absent: bool,
    ) -> bool {
        let earlier = earlier.and_then(|earlier| earlier.inputs.get(input));
        // With the input's name, nobody can have a guess digested in a namespace of their own.
        let name = String::from(input.clone());
        let present = values
            .and_then(|values| input.digest(key, values))
            .map(|digest| key.of([name.as_bytes(), digest.as_bytes()]));
        let kept = earlier.filter(|_| values.is_none() || !may_be_absent).cloned();
        let Some(digest) = present.or(kept).or(may_be_absent.then(String::new)) else { return false };
        let has_changed = earlier.is_some_and(|earlier| *earlier != digest);
        self.inputs.insert(input.clone(), digest);
        has_changed
    }
}
