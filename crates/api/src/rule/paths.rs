//! Where the objects of a kind have references.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use marline_refs::{Id, Kind};

use super::{
    Reference, Role,
    path::{Path, Step, element, is_free},
};
use crate::{Json, resource::Scope};

/// The kinds that are known to exist. A reference to any other is not followed.
pub type Installed = BTreeMap<Kind, Scope>;

/// All the places where the objects of one kind have references, under one rule.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Paths {
    places: Vec<Place>,
    /// Whether the kind has no schema to go by, so that each object is searched instead.
    is_searched: bool,
    ignored: Vec<Path>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Place {
    path: Path,
    role: Role,
    /// Unless it is a Secret, the kinds that it might lead to, the likeliest first.
    candidates: Vec<Kind>,
}

impl Paths {
    pub(super) fn new(group: &str, schema: Option<&Json>, named: Vec<Path>, ignored: Vec<Path>) -> Self {
        let is_vague = |schema: &Json| is_free(schema) && schema.get("properties").is_none();
        let is_searched =
            schema.is_none_or(|schema| schema["properties"].get("spec").map_or(is_free(schema), is_vague));
        let mut places = Vec::new();
        schema.inspect(|schema| declared(group, schema, &Path::default(), &mut places));
        places.retain(|place| !ignored.iter().any(|ignored| place.path.is_within(ignored)));
        places.extend(named.into_iter().map(Place::of_secret));
        Self { places, is_searched, ignored }
    }

    /// The kinds, besides Secret, of which it matters whether they are installed.
    pub fn candidates(&self) -> BTreeSet<&Kind> {
        self.places.iter().flat_map(|place| &place.candidates).collect()
    }

    /// The kinds, besides Secret, that references lead to.
    pub fn related(&self, installed: &Installed) -> BTreeSet<(Role, &Kind)> {
        let related = self.places.iter().map(|place| (place.role, place.kinds(installed)));
        related.flat_map(|(role, kinds)| kinds.into_iter().map(move |kind| (role, kind))).collect()
    }

    /// The references of `object`, which is `owner`, in a stable order.
    pub fn references(&self, owner: &Id, object: &Json, installed: &Installed) -> Vec<Reference> {
        let mut searched = Vec::new();
        if self.is_searched {
            self.search(object, &Path::default(), &mut searched);
        }
        let mut references = Vec::new();
        for place in self.places.iter().chain(&searched) {
            let kinds = place.kinds(installed);
            references.extend(place.path.find(object).into_iter().filter_map(|found| {
                if place.role == Role::Secret {
                    return Reference::to_secret(owner, found);
                }
                let default =
                    if place.role == Role::Config { "ProviderConfig" } else { &*kinds.first()?.name };
                let name = found.value["kind"].as_str().unwrap_or(default);
                let kind = *kinds.iter().find(|kind| *kind.name == *name)?;
                Reference::to_object(owner, found, place.role, kind, installed[kind])
            }));
        }
        let mut fields = HashSet::new();
        references.retain(|reference| fields.insert(reference.field.clone()));
        references
    }

    /// Adds the places in `value`, which is at `path`, that are named like references to Secrets.
    fn search(&self, value: &Json, path: &Path, places: &mut Vec<Place>) {
        value.as_array().into_iter().flatten().for_each(|item| self.search(item, path, places));
        for (name, value) in value.as_object().into_iter().flatten() {
            let is_leaf = !(value.is_object() || value.is_array());
            if is_bookkeeping(path, name) || (is_leaf && !names_secret(name)) {
                continue;
            }
            let path = path.then(Step::Field(name.clone()));
            if self.ignored.iter().any(|ignored| path.is_within(ignored)) {
                continue;
            }
            self.search(value, &path, places);
            if names_secret(name) && places.iter().all(|place| place.path != path) {
                places.push(Place::of_secret(path));
            }
        }
    }
}

impl Place {
    fn of_secret(path: Path) -> Self {
        Self { path, role: Role::Secret, candidates: Vec::new() }
    }

    /// Those of its candidates that are in the first group to have any.
    fn kinds(&self, installed: &Installed) -> Vec<&Kind> {
        let mut kinds: Vec<_> = self.candidates.iter().filter(|kind| installed.contains_key(kind)).collect();
        let first = kinds.first().map(|kind| &kind.group);
        kinds.retain(|kind| Some(&kind.group) == first);
        kinds
    }
}

/// Adds the places that `schema`, which is at `path` in a kind of `group`, declares.
fn declared(group: &str, schema: &Json, path: &Path, places: &mut Vec<Place>) {
    element(schema).inspect(|inner| declared(group, inner, &path.then(Step::Each), places));
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        if is_bookkeeping(path, name) {
            continue;
        }
        let path = path.then(Step::Field(name.clone()));
        // A field may hold one reference, or a list or map of them.
        let (one, to_one) = element(field).map_or((field, path.clone()), |one| (one, path.then(Step::Each)));
        let is_named = one["properties"].get("name").is_some();
        // Upjet's reference to a resource of the kind Secret can be called `secretRef` too.
        let (role, candidates) = match resources(group, field) {
            Some(candidates) if is_named => (Role::Resource, candidates),
            _ if is_named && name == "providerConfigRef" => (Role::Config, configs(group)),
            _ if names_secret(name) && (is_named || one["type"] == "string" || is_free(one)) => {
                (Role::Secret, Vec::new())
            }
            _ => {
                declared(group, field, &path, places);
                continue;
            }
        };
        places.push(Place { path: to_one, role, candidates });
    }
}

fn names_secret(field: &str) -> bool {
    let one = field.strip_suffix('s').unwrap_or(field);
    matches!(one, "secretName" | "secretRef" | "secretKeyRef")
        || one.ends_with("SecretRef")
        || one.ends_with("SecretKeyRef")
}

fn is_bookkeeping(parent: &Path, field: &str) -> bool {
    parent.0.is_empty() && matches!(field, "metadata" | "status")
}

/// A provider keeps its configs in the group of its resources, or in one that this ends with.
fn configs(group: &str) -> Vec<Kind> {
    let kinds = |group| ["ProviderConfig", "ClusterProviderConfig"].map(|kind| Kind::new(group, kind));
    suffixes(group).flat_map(kinds).collect()
}

/// Only Upjet's description says what a reference leads to: "Reference to a Vault in keyvault to populate…".
fn resources(group: &str, field: &Json) -> Option<Vec<Kind>> {
    let words: Vec<&str> = field["description"].as_str()?.split_whitespace().collect();
    let (["Reference", "to", "a", kind, rest @ ..] | ["References", "to", kind, rest @ ..]) = &words[..]
    else {
        return None;
    };
    match rest {
        ["to", "populate", ..] => Some(vec![Kind::new(group, kind)]),
        ["in", short, "to", "populate", ..] => {
            Some(suffixes(group).map(|suffix| Kind::new(&format!("{short}.{suffix}"), kind)).collect())
        }
        _ => None,
    }
}

/// `a.b.c`, then `b.c`.
fn suffixes(group: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(group), |group| Some(group.split_once('.')?.1))
        .filter(|group| group.contains('.'))
}
