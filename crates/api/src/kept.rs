//! The record of an outside resource that has outlived its object. It holds no secret value.

use std::fmt;

use jiff::Timestamp;
use marline_refs::{Id, V1};
use serde::{Deserialize, Serialize};

use crate::{
    Json, JsonMap,
    resource::Resource,
    source::{STATE_KEY, Source},
};

/// The label by which the Secrets with these records are listed.
pub const KEPT_LABEL: &str = "marline.dev/kept";
const PREFIX: &str = "kept-";

/// One kept resource.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Kept {
    /// The version of this format.
    pub version: V1,
    /// The name of the record.
    pub id: String,
    /// The object that it belonged to.
    pub object: Id,
    /// Its name outside; empty if it has none that may be shown.
    pub name: String,
    /// The config that leads to it.
    pub config: Id,
    /// A digest of where that config led.
    pub system: String,
    /// Why it was kept.
    pub reason: Why,
    /// When.
    pub kept_at: Timestamp,
    /// Whether the object had made it, rather than found it.
    pub created: bool,
    /// The object's claims on it.
    pub claims: Vec<String>,
    /// Digests of the resources that it depends on.
    pub needs: Vec<String>,
    /// The other namespaces that may take it over, as `marline.dev/allow-namespaces` lists them.
    pub allow_namespaces: String,
    /// If it was kept from logging in: the arguments that undo that.
    pub restore: JsonMap,
    /// Its public attributes and the driver's notes, if no import id finds it again.
    pub observed: Option<Json>,
}

/// Why a resource outlives its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Why {
    /// The object's policies forbid deletion.
    Policy,
    /// It never matched the object's spec, so the object may have named it by mistake.
    Unmatched,
    /// It is the outside system's own, or the config's login.
    System,
    /// Another object names it.
    HandedOver,
    /// Something that was kept depends on it.
    Needed,
    /// It may hold data.
    HoldsData,
    /// Marline did not make it, and does not know what it holds.
    Imported,
}

impl Kept {
    /// The Secret that holds the record `id`.
    pub fn secret(system_namespace: &str, id: &str) -> Id {
        Id::secret(system_namespace, &format!("{PREFIX}{id}"))
    }

    /// The path that lists the Secrets of all records.
    pub fn collection(system_namespace: &str) -> String {
        format!("{}?labelSelector={KEPT_LABEL}", Resource::secrets().collection(system_namespace))
    }

    /// The record in `secret`, unless it is damaged or of a later format.
    pub fn of(secret: &Source) -> Option<Self> {
        let kept: Self = serde_json::from_slice(secret.values.as_ref()?.get(STATE_KEY)?).ok()?;
        (secret.meta.name.strip_prefix(PREFIX) == Some(&kept.id)).then_some(kept)
    }
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Policy => "the object's policies forbid deletion",
            Self::Unmatched => "it never matched the object's spec",
            Self::System => "it is the outside system's own, or the config's",
            Self::HandedOver => "another object names it",
            Self::Needed => "a kept resource depends on it",
            Self::HoldsData => "it may hold data",
            Self::Imported => "it was imported",
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::meta::Meta;

    #[test]
    fn the_first_format_opens_whole_and_a_later_one_or_a_copy_does_not() {
        let open = |name: &str, document: &str| {
            let meta = Meta { name: name.into(), ..Meta::default() };
            Kept::of(&Source::new(meta, "", [(STATE_KEY.into(), document.into())].into()))
                .map(|kept| json!(kept))
        };
        let sample = include_str!("../samples/kept-v1.json");
        assert_eq!(open("kept-e83f61c0d2aa", sample), serde_json::from_str(sample).ok());
        assert_eq!(open("kept-e83f61c0d2aa", &sample.replace(r#""version": 1"#, r#""version": 2"#)), None);
        assert_eq!(open("copy", sample), None);
    }
}
