//! A Secret that Marline maintains, and the least write that brings it up to date.

pub mod kept;

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use marline_refs::{Id, Stamp, V1};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Json, JsonMap,
    meta::{OwnerReference, Strings},
    source::{Data, Source},
    status::{Problem, Reason},
};

/// The annotation that holds the [`Stamp`] of an output or a workload.
pub const STAMP: &str = "marline.dev/stamp";
/// The annotation that says whose output a Secret is, and which of its entries Marline wrote.
pub const OWNERSHIP: &str = "marline.dev/ownership";
/// The type of a managed resource's connection Secret.
pub const CONNECTION_TYPE: &str = "connection.crossplane.io/v1alpha1";
/// The most that the values of a Secret may add up to.
pub const SIZE_LIMIT: usize = 1 << 20;

/// A Secret as it should be.
#[derive(Clone)]
pub struct Output {
    /// Which Secret.
    pub id: Id,
    /// Its type.
    pub r#type: String,
    /// Its values.
    pub data: Data,
    /// Its labels.
    pub labels: Strings,
    /// Its annotations, besides Marline's own.
    pub annotations: Strings,
    /// The inputs that the values came from.
    pub stamp: Stamp,
    /// What it is for.
    pub purpose: Purpose,
}

/// What an output is for, which decides what it may take over and remove.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It is rendered from templates.
    Template,
    /// It has every secret value of a resource.
    Connection,
    /// It may lack some, as after an import. Those are shown only at creation, so the Secret may hold
    /// the last copy, and no key is removed.
    PartialConnection,
}

/// The object that an output belongs to.
pub struct Owner {
    /// Its name, which outlives a restore.
    pub id: Id,
    /// The reference that has the output collected with it.
    pub reference: OwnerReference,
}

/// What has to be done to an output.
pub enum Step {
    /// Nothing.
    Keep,
    /// Create it.
    Create,
    /// Send this merge patch.
    Patch(Json),
    /// Delete it and create it again: its type has changed, or its data is frozen.
    Recreate,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Ownership {
    version: V1,
    owner: String,
    /// A copy of an output carries this annotation too, but is not an output.
    secret: String,
    data: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    labels: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    annotations: BTreeSet<String>,
}

impl Ownership {
    fn of(secret: &Source) -> Result<Option<Self>, Problem> {
        Ok(secret.meta.document(OWNERSHIP)?.filter(|ownership: &Self| ownership.secret == secret.meta.name))
    }

    fn owner_name(owner: &Id) -> String {
        format!("{}/{}/{}/{}", owner.kind.group, owner.kind.name, owner.namespace, owner.name)
    }
}

/// Whether Marline has written `secret` as an output of `owner`, and no other controller took it since.
pub fn is_output_of(secret: &Source, owner: &Id) -> bool {
    Ownership::of(secret)
        .ok()
        .flatten()
        .is_some_and(|ownership| ownership.owner == Ownership::owner_name(owner))
        && secret.meta.controller().is_none_or(|controller| names(controller, owner))
}

/// Whether `secret` is an output of `owner`, or is about to be adopted as one.
pub fn is_maintained_by(secret: &Source, owner: &Id) -> bool {
    secret.meta.owner_references.iter().any(|reference| names(reference, owner))
        || is_output_of(secret, owner)
}

fn names(reference: &OwnerReference, owner: &Id) -> bool {
    *reference.kind == *owner.kind.name && *reference.name == *owner.name
}

impl Owner {
    /// Whether `secret` is collected with this very object.
    pub fn is_linked(&self, secret: &Source) -> bool {
        secret.meta.owner_references.iter().any(|other| other.uid == self.reference.uid)
    }
}

impl Step {
    /// Whether it gives readers of the output other values.
    pub fn changes_values(&self) -> bool {
        match self {
            Self::Keep => false,
            Self::Patch(patch) => patch["data"].as_object().is_some_and(|data| !data.is_empty()),
            Self::Create | Self::Recreate => true,
        }
    }
}

impl Output {
    /// Decides what to do, given the Secret as it is. Entries that others wrote are left alone.
    pub fn plan(&self, owner: &Owner, current: Option<&Source>) -> Result<Step, Problem> {
        let Some(current) = current else { return Ok(Step::Create) };
        let written = self.written(owner, current)?;
        let meta = &current.meta;
        let data = changes(self.data.iter(), &written.data, current.keys(), |key, value| {
            (!current.holds(key, value)).then(|| BASE64_STANDARD.encode(value))
        });
        if current.r#type != self.r#type || (current.immutable && !data.is_empty()) {
            return Ok(Step::Recreate);
        }
        let strings = |wanted: &Strings, written, present: &Strings| {
            let differing =
                |key: &str, value: &String| (present.get(key) != Some(value)).then(|| value.clone());
            changes(wanted.iter(), written, present.keys(), differing)
        };
        let labels = strings(&self.labels, &written.labels, &meta.labels);
        let annotations = strings(&self.all_annotations(owner), &written.annotations, &meta.annotations);
        if data.is_empty() && labels.is_empty() && annotations.is_empty() && owner.is_linked(current) {
            return Ok(Step::Keep);
        }
        // The version makes the write fail if the Secret is no longer the one judged here.
        let version = meta.resource_version.to_string();
        let mut metadata = json!({"resourceVersion": version, "labels": labels, "annotations": annotations});
        if !owner.is_linked(current) {
            metadata["ownerReferences"] = owners(owner, current);
        }
        Ok(Step::Patch(json!({"metadata": metadata, "data": data})))
    }

    /// Whether it has a key that the `current` Secret lacks.
    pub fn adds_keys_to(&self, current: Option<&Source>) -> bool {
        let known = current.iter().flat_map(|current| current.keys());
        known.filter(|key| self.data.contains_key(*key)).count() < self.data.len()
    }

    /// The same change as a [`Step::Patch`], as a whole Secret, unless `current` has anything of another's.
    /// The API server spends a third less on that, since it neither merges nor tracks managed fields.
    pub fn replacement(&self, owner: &Owner, current: &Source) -> Option<Json> {
        let (meta, written) = (&current.meta, self.written(owner, current).ok()?);
        let is_shared = meta.has_other_managers
            || current.is_applied
            || !meta.finalizers.is_empty()
            || meta.owner_references.iter().any(|other| *other != owner.reference)
            || current.keys().any(|key| !written.data.contains(key) && !self.data.contains_key(key));
        (!is_shared).then(|| {
            let mut secret = self.manifest(owner, current);
            secret["metadata"]["resourceVersion"] = meta.resource_version.to_string().into();
            secret["metadata"]["managedFields"] = json!([{}]);
            secret
        })
    }

    /// The whole Secret, with what others wrote on the one it `replaces`.
    pub fn manifest(&self, owner: &Owner, replaces: &Source) -> Json {
        let written = self.written(owner, replaces).unwrap_or_default();
        let no_values = Data::new();
        let data =
            overlay(replaces.values.as_ref().unwrap_or(&no_values).iter(), &written.data, self.data.iter());
        let data: JsonMap =
            data.map(|(key, value)| (key.clone(), BASE64_STANDARD.encode(value).into())).collect();
        let strings = |present: &Strings, written, wanted: &Strings| -> JsonMap {
            let entries = overlay(present.iter(), written, wanted.iter());
            entries.map(|(key, value)| (key.clone(), value.as_str().into())).collect()
        };
        let annotations = self.all_annotations(owner);
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "name": self.id.name,
                "labels": strings(&replaces.meta.labels, &written.labels, &self.labels),
                "annotations": strings(&replaces.meta.annotations, &written.annotations, &annotations),
                "ownerReferences": owners(owner, replaces),
            },
            "type": self.r#type,
            "immutable": replaces.immutable.then_some(true),
            "data": data,
        })
    }

    /// The entries of `current` that are the owner's to remove; an error if the Secret is not its own.
    fn written(&self, owner: &Owner, current: &Source) -> Result<Ownership, Problem> {
        let ownership = Ownership::of(current).map_err(|problem| problem.within(&self.id))?;
        // Crossplane lets a resource take a connection Secret that nobody controls.
        let is_free = self.purpose != Purpose::Template
            && current.r#type == CONNECTION_TYPE
            && current.meta.controller().is_none()
            && ownership.is_none();
        if !(owner.is_linked(current) || is_output_of(current, &owner.id) || is_free) {
            let cause = format!("{} is not owned by {}. Not updating.", self.id, owner.id);
            return Err(Reason::Conflict.because(cause));
        }
        // A controller that came before Marline kept no record, and wrote all of the data.
        let mut written = ownership
            .unwrap_or_else(|| Ownership { data: current.keys().cloned().collect(), ..Default::default() });
        written.data.retain(|_| self.purpose != Purpose::PartialConnection);
        Ok(written)
    }

    fn all_annotations(&self, owner: &Owner) -> Strings {
        let ownership = Ownership {
            version: V1,
            owner: Ownership::owner_name(&owner.id),
            secret: self.id.name.to_string(),
            data: self.data.keys().cloned().collect(),
            labels: self.labels.keys().cloned().collect(),
            annotations: self.annotations.keys().cloned().collect(),
        };
        let own = [(STAMP, json!(self.stamp)), (OWNERSHIP, json!(ownership))];
        let mut annotations = self.annotations.clone();
        annotations.extend(own.map(|(key, value)| (key.to_owned(), value.to_string())));
        annotations
    }
}

/// A merge patch that sets the `wanted` entries that differ and removes those `written` but no longer wanted.
fn changes<'a, T: 'a>(
    wanted: impl Iterator<Item = (&'a String, &'a T)>,
    written: &BTreeSet<String>,
    present: impl Iterator<Item = &'a String>,
    differing: impl Fn(&str, &T) -> Option<String>,
) -> JsonMap {
    let mut patch: JsonMap =
        present.filter(|key| written.contains(*key)).map(|key| (key.clone(), Json::Null)).collect();
    for (key, value) in wanted {
        match differing(key, value) {
            Some(text) => patch.insert(key.clone(), text.into()),
            None => patch.remove(key),
        };
    }
    patch
}

/// The entries `present` that others wrote, then the `wanted` ones.
fn overlay<'a, T: 'a>(
    present: impl Iterator<Item = (&'a String, &'a T)>,
    written: &'a BTreeSet<String>,
    wanted: impl Iterator<Item = (&'a String, &'a T)>,
) -> impl Iterator<Item = (&'a String, &'a T)> {
    present.filter(|(key, _)| !written.contains(*key)).chain(wanted)
}

fn owners(owner: &Owner, current: &Source) -> Json {
    let others = current.meta.owner_references.iter();
    let others = others.filter(|other| !other.controller && other.uid != owner.reference.uid);
    json!(others.chain([&owner.reference]).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use marline_refs::Kind;
    use proptest::{collection::btree_map, prelude::*, test_runner::RngSeed};

    use super::*;

    fn owner(name: &str, uid: &str) -> Owner {
        let (kind, controller) = ("Template".to_owned(), true);
        let reference =
            OwnerReference { kind, name: name.into(), uid: uid.into(), controller, ..Default::default() };
        Owner { id: Kind::new("test", "Template").id("a", name), reference }
    }

    fn output(entries: BTreeMap<String, String>) -> Output {
        let entries = Strings::from_iter(entries);
        Output {
            id: Id::secret("a", "out"),
            r#type: "Opaque".into(),
            data: entries.iter().map(|(key, value)| (key.clone(), value.clone().into_bytes())).collect(),
            labels: entries.clone(),
            annotations: entries,
            stamp: Stamp::default(),
            purpose: Purpose::Template,
        }
    }

    fn stored(manifest: &Json) -> Source {
        let mut manifest = manifest.clone();
        manifest["immutable"] = false.into();
        Source::parse(manifest.to_string().as_bytes()).unwrap()
    }

    fn merge(target: &mut Json, patch: &Json) {
        let (Some(target), Some(patch)) = (target.as_object_mut(), patch.as_object()) else {
            return *target = patch.clone();
        };
        for (key, value) in patch {
            match value {
                Json::Null => drop(target.remove(key)),
                value => merge(target.entry(key).or_insert(Json::Null), value),
            }
        }
    }

    #[test]
    fn a_restored_owner_takes_its_output_back_but_a_stranger_or_a_copy_is_refused() {
        let output = output(BTreeMap::new());
        let mut manifest = output.manifest(&owner("t", "old"), &Source::default());
        let Ok(Step::Patch(patch)) = output.plan(&owner("t", "new"), Some(&stored(&manifest))) else {
            panic!()
        };
        assert_eq!(patch["metadata"]["ownerReferences"], json!([owner("t", "new").reference]));

        let refusal =
            |owner, manifest: &Json| output.plan(&owner, Some(&stored(manifest))).err().map(|p| p.reason);
        assert_eq!(refusal(owner("other", "new"), &manifest), Some(Reason::Conflict));
        manifest["metadata"]["name"] = "copy".into();
        assert_eq!(refusal(owner("t", "new"), &manifest), Some(Reason::Conflict));
    }

    #[test]
    fn only_a_resource_takes_a_free_connection_secret_and_an_imported_one_keeps_its_keys() {
        let free = stored(&json!({"type": CONNECTION_TYPE, "data": {"attribute.secret": "eA=="}}));
        let data = |purpose| {
            let output = Output { r#type: CONNECTION_TYPE.into(), purpose, ..output(BTreeMap::new()) };
            match output.plan(&owner("t", "uid"), Some(&free)) {
                Ok(Step::Patch(patch)) => patch["data"].clone(),
                _ => Json::Null,
            }
        };
        let purposes = [Purpose::Template, Purpose::Connection, Purpose::PartialConnection];
        assert_eq!(purposes.map(data), [Json::Null, json!({"attribute.secret": null}), json!({})]);
    }

    #[test]
    fn an_output_is_replaced_whole_only_if_nothing_of_anothers_would_be_lost() {
        let (output, owner) = (output([("k".into(), "x".into())].into()), owner("t", "uid"));
        let replacement = |addition: &Json| {
            let mut secret = output.manifest(&owner, &Source::default());
            merge(&mut secret, addition);
            output.replacement(&owner, &stored(&secret))
        };
        let harmless = json!({"labels": {"z": "z"}, "managedFields": [{"manager": "marline"}]});
        assert_eq!(replacement(&json!({"metadata": harmless})).unwrap()["metadata"]["labels"]["z"], "z");
        for foreign in [
            json!({"data": {"z": "eg=="}}),
            json!({"metadata": {"finalizers": ["z"]}}),
            json!({"metadata": {"ownerReferences": [owner.reference, {"uid": "z"}]}}),
            json!({"metadata": {"managedFields": [{"manager": "helm"}]}}),
            json!({"metadata": {"annotations": {crate::meta::LAST_APPLIED: "{}"}}}),
        ] {
            assert_eq!(replacement(&foreign), None, "{foreign}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn one_patch_gives_the_new_output_and_keeps_what_others_wrote(
            before in btree_map("[a-d]", "[xy]", 0..4),
            after in btree_map("[a-d]", "[xy]", 0..4),
        ) {
            let owner = owner("t", "uid");
            let foreign = json!({"data": {"z": "eg=="}, "metadata": {"labels": {"z": "z"}, "resourceVersion": "7"}});
            let [mut secret, expected] = [&before, &after].map(|entries| {
                let mut manifest = output(entries.clone()).manifest(&owner, &Source::default());
                merge(&mut manifest, &foreign);
                manifest
            });
            match output(after.clone()).plan(&owner, Some(&stored(&secret))).unwrap() {
                Step::Patch(patch) => merge(&mut secret, &patch),
                step => prop_assert!(matches!(step, Step::Keep) && before == after),
            }
            prop_assert_eq!(&secret, &expected);
            prop_assert!(matches!(output(after).plan(&owner, Some(&stored(&secret))), Ok(Step::Keep)));
        }
    }
}
