//! What a workload's pods were started with.

use std::collections::BTreeMap;

use jiff::Timestamp;
use marline_refs::{DigestKey, Input, V1, Values};
use serde::{Deserialize, Serialize};

/// How many characters of a digest a packed baseline keeps.
const SHORT: usize = 8;
/// The packed digest of what was absent.
const ABSENT: &str = "........";

/// A digest of each input. Unlike a stamp's, it stays the same when its source is created again.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub version: V1,
    /// The id of the key of the digests.
    pub key: String,
    /// The digest is empty for what was absent.
    pub inputs: BTreeMap<Input, String>,
    /// In place of `inputs`, where their names would not fit: short digests, by a short digest of the name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", with = "run_together")]
    pub packed: BTreeMap<String, String>,
    /// When a restart that has been put off is due.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub due: Option<Timestamp>,
}

impl Baseline {
    pub fn new(key: &DigestKey) -> Self {
        Self { version: V1, key: key.id(), inputs: BTreeMap::new(), packed: BTreeMap::new(), due: None }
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
        let earlier = earlier.and_then(|earlier| earlier.digest(key, input));
        // With the input's name, nobody can have a guess digested in a namespace of their own.
        let name = String::from(input.clone());
        let present = values
            .and_then(|values| input.digest(key, values))
            .map(|digest| key.of([name.as_bytes(), digest.as_bytes()]));
        let kept = earlier.filter(|_| values.is_none() || !may_be_absent).map(str::to_owned);
        let Some(digest) = present.or(kept).or(may_be_absent.then(String::new)) else { return false };
        let has_changed = earlier.is_some_and(|earlier| short(earlier) != short(&digest));
        self.inputs.insert(input.clone(), digest);
        has_changed
    }

    /// The same in 16 characters for each input.
    pub fn pack(self, key: &DigestKey) -> Self {
        let packed =
            self.inputs.iter().map(|(input, digest)| (short_name(key, input), short(digest).to_owned()));
        Self { packed: packed.collect(), inputs: BTreeMap::new(), ..self }
    }

    fn digest(&self, key: &DigestKey, input: &Input) -> Option<&str> {
        if self.packed.is_empty() {
            return self.inputs.get(input).map(String::as_str);
        }
        self.packed.get(&short_name(key, input)).map(|digest| if digest == ABSENT { "" } else { digest })
    }
}

fn short(digest: &str) -> &str {
    digest.get(..SHORT).unwrap_or(ABSENT)
}

fn short_name(key: &DigestKey, input: &Input) -> String {
    short(&key.of([String::from(input.clone()).as_bytes()])).to_owned()
}

/// Short digests as one text: a name's, its value's, the next name's, and so on.
mod run_together {
    use serde::{Deserializer, Serializer};

    use super::{BTreeMap, Deserialize, SHORT};

    pub fn serialize<S: Serializer>(
        packed: &BTreeMap<String, String>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer
            .serialize_str(&packed.iter().flat_map(|(name, value)| [&**name, value]).collect::<String>())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<BTreeMap<String, String>, D::Error> {
        let text = String::deserialize(deserializer)?;
        let at = |start: usize| text.get(start..start + SHORT).map(str::to_owned);
        Ok((0..).step_by(2 * SHORT).map_while(|start| at(start).zip(at(start + SHORT))).collect())
    }
}
