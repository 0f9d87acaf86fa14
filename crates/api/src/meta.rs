//! The part of an object's metadata that Marline keeps.

use std::{collections::BTreeMap, fmt::Display};

use marline_refs::{ALLOW_NAMESPACES, Id, Stamp};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, Error},
};

use crate::{
    Json, SmallMap, annotations,
    output::STAMP,
    status::{Problem, Reason},
};

/// The annotation with the version of a Secret that Marline keeps bare values in. Without it, that is 1.
pub const FORMAT: &str = "marline.dev/format";

/// `kubectl apply` copies the whole object into this annotation, a Secret's values included.
pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Marline's user agent, and so its name in managed fields.
pub const MANAGER: &str = "marline";

/// Labels or annotations.
pub type Strings = SmallMap<String>;

/// An object's metadata, without managed fields and the last applied configuration.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "the fields are those of Kubernetes' ObjectMeta")]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    #[serde(deserialize_with = "version")]
    pub resource_version: u64,
    pub generation: i64,
    pub deletion_timestamp: Option<String>,
    pub labels: Strings,
    #[serde(deserialize_with = "annotations")]
    pub annotations: Strings,
    pub finalizers: Vec<String>,
    #[serde(deserialize_with = "fitted")]
    pub owner_references: Vec<OwnerReference>,
    /// Whether its managed fields name a writer besides Marline.
    #[serde(rename = "managedFields", deserialize_with = "names_others")]
    pub has_other_managers: bool,
}

/// A link from an object to one whose deletion takes it along.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "the fields are those of Kubernetes' OwnerReference")]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
    pub block_owner_deletion: bool,
}

/// Any object, read for its metadata alone.
#[derive(Debug, Deserialize)]
pub struct Partial {
    /// That metadata.
    pub metadata: Meta,
}

impl Meta {
    /// The annotation `key`, if set. Consent is read with its [slips](annotations), since a cluster-scoped
    /// object that seems to say nothing is open to all.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        if key == ALLOW_NAMESPACES {
            return annotations::allowed_namespaces(self);
        }
        self.annotations.get(key).map(String::as_str)
    }

    /// Whether the annotation `key` says yes, or is [taken to](annotations).
    pub fn flag(&self, key: &str) -> bool {
        self.switch(key) == Ok(Some(true))
    }

    /// What the annotation `key` says, if it is set: yes, no, or something whose meaning is not plain.
    pub fn switch(&self, key: &str) -> Result<Option<bool>, Problem> {
        let unclear = || {
            Reason::InvalidInput
                .because(r#"it must be "true" or "false""#)
                .at(format_args!("metadata.annotations[{key}]"))
        };
        annotations::switch(self, key).map(|answer| answer.ok_or_else(unclear)).transpose()
    }

    /// The versioned JSON document in the annotation `key`, unless it is missing or damaged. One that a later
    /// release wrote is an error, since it must be neither acted on nor overwritten.
    pub fn document<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Problem> {
        let Some(json) = self.annotation(key) else { return Ok(None) };
        serde_json::from_str(json).map(Some).or_else(|_| {
            let version = serde_json::from_str::<Json>(json).ok().and_then(|it| it["version"].as_u64());
            if version > Some(1) {
                Err(later_release(format_args!("the annotation {key}")))
            } else {
                Ok(None)
            }
        })
    }

    /// Fails if this Secret is of a later [`FORMAT`].
    pub fn check_format(&self) -> Result<(), Problem> {
        match self.annotation(FORMAT) {
            None | Some("1") => Ok(()),
            Some(_) => Err(later_release(Id::secret(&self.namespace, &self.name))),
        }
    }

    /// The inputs that it was last written from.
    pub fn stamp(&self) -> Option<Stamp> {
        serde_json::from_str(self.annotation(STAMP)?).ok()
    }

    /// Whether the object has been deleted and only finalizers keep it.
    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Whether `finalizer` is on the object.
    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|other| other == finalizer)
    }

    /// Puts `finalizer` on the object or takes it off.
    pub fn set_finalizer(&mut self, finalizer: &str, present: bool) {
        if !present {
            self.finalizers.retain(|other| other != finalizer);
        } else if !self.has_finalizer(finalizer) {
            self.finalizers.push(finalizer.to_owned());
        }
    }

    /// The owner that manages the object.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }
}

/// The problem that `what` is in a format which this release does not know.
pub fn later_release(what: impl Display) -> Problem {
    Reason::ReconcileError.because(format_args!("{what} was written by a later release of Marline"))
}

/// Reads a resource version. Those of one kind are integers that only rise, which orders what a watch
/// and a direct request say about one object.
pub fn version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
}

/// Reads a list that is kept for every object, without the room for four that it would start with.
pub(crate) fn fitted<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Box::<[T]>::deserialize(deserializer).map(Vec::from)
}

fn names_others<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    #[derive(Deserialize)]
    struct Entry {
        manager: Option<String>,
    }
    let entries = Option::<Vec<Entry>>::deserialize(deserializer)?;
    Ok(entries.iter().flatten().any(|entry| entry.manager.as_deref() != Some(MANAGER)))
}

fn annotations<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Strings, D::Error> {
    Ok(BTreeMap::deserialize(deserializer)?.into_iter().filter(|(key, _)| key != LAST_APPLIED).collect())
}
