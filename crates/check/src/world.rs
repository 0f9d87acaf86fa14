//! All objects together: what the inputs hold, what they will write, and what the cluster was asked.

mod judge;
mod search;

use std::{
    collections::{BTreeSet, HashMap, HashSet, hash_map::Entry},
    sync::Arc,
};

use marline_api::{
    Json,
    catalog::Catalog,
    inputs::Unresolved,
    source::{STATE_TYPE, Source},
    status::Reason,
};
use marline_manifest::{Document, Mark, in_parallel};
use marline_refs::{ALLOW_NAMESPACES, Grant, Grants, Id};
use serde::Deserialize;

pub use self::judge::Report;
use self::search::Indexes;
use crate::{
    Code, Finding,
    admit::{self, admit},
    flow,
    kinds::Kinds,
    object::{self, Object, Role},
    reference::Consent,
    source::Target,
};

/// How to take the inputs.
pub struct Options {
    /// The namespace of objects that name none.
    pub namespace: String,
    /// Whether a reference to something unknown is an error.
    pub strict: bool,
    /// Whether it is an error too if only the values of what it leads to are unknown.
    pub needs_values: bool,
}

/// The inputs, as a cluster would hold them.
pub struct World {
    pub(crate) options: Options,
    pub(crate) objects: Vec<Object>,
    targets: HashMap<Id, Target>,
    /// The position of the object that gives each Secret or resource its values.
    writers: HashMap<Id, usize>,
    pub(crate) grants: Grants,
    looked_up: HashSet<Id>,
    indexes: Indexes,
    findings: Vec<Finding>,
}

impl World {
    /// Admits `documents`. `catalogs` have the kinds of the providers that are at hand.
    pub fn new(mut documents: Vec<Document>, catalogs: &[Arc<Catalog>], options: Options) -> Self {
        let kinds = Kinds::new(&mut documents, catalogs);
        let objects = in_parallel(documents, |document| admit(document, &kinds, &options.namespace));
        let (targets, writers, grants, looked_up, indexes) = Default::default();
        let findings = kinds.faults().collect();
        let mut world = Self { options, objects, targets, writers, grants, looked_up, indexes, findings };
        let applied = world.apply();
        applied.into_iter().for_each(|n| world.promise(n));
        world
    }

    /// What is worth asking a cluster for, and has not been. An id with no name stands for all of its kind in
    /// its namespace. The answers can raise further questions.
    pub fn questions(&self) -> BTreeSet<Id> {
        let mut questions = BTreeSet::new();
        for object in &self.objects {
            for reference in object.references.iter().filter(|reference| reference.check_names().is_ok()) {
                let is_connection = |n: &usize| {
                    reference.target.is_secret() && !matches!(self.objects[*n].role, Role::Template(_))
                };
                match reference.follow(object, self) {
                    Err(Unresolved::NoSource) if !self.was_looked_up(&reference.target) => {
                        questions.extend(reference.targets().cloned())
                    }
                    Err(_)
                        if reference.target.is_namespaced()
                            && reference.target.namespace != object.id.namespace
                            && object.id.is_namespaced()
                            && reference.consent != Consent::None =>
                    {
                        questions.insert(admit::grants().id(&reference.target.namespace, ""));
                    }
                    Ok(_) if self.writers.get(&reference.target).is_some_and(is_connection) => {
                        questions.insert(reference.target.clone());
                    }
                    _ => {}
                }
            }
        }
        questions.retain(|id| !self.looked_up.contains(id));
        questions
    }

    /// Takes the `objects` that the cluster has for `question`.
    pub fn answer(&mut self, question: Id, objects: &[Json]) {
        for value in objects {
            let id =
                question.kind.id(&question.namespace, value["metadata"]["name"].as_str().unwrap_or_default());
            if id.kind == admit::grants() && !self.targets.contains_key(&id) {
                self.grants.set(&id, Grant::deserialize(&value["spec"]).ok());
            }
            let source = Source::parse(value.to_string().as_bytes());
            let mut live =
                source.map_or_else(|| Target::opaque(object::meta(&id, &value["metadata"])), Target::known);
            match self.targets.entry(id) {
                Entry::Vacant(entry) => drop(entry.insert(live)),
                // A connection Secret has its values in the cluster, and may yet gain keys.
                Entry::Occupied(mut entry) if entry.key().is_secret() => {
                    live.open = entry.get().source.keys().chain(&entry.get().open).cloned().collect();
                    entry.insert(live);
                }
                Entry::Occupied(_) => {}
            }
        }
        self.looked_up.insert(question);
        self.indexes = Indexes::default();
    }

    pub(crate) fn target(&self, id: &Id) -> Option<&Target> {
        self.targets.get(id)
    }

    pub(crate) fn was_looked_up(&self, id: &Id) -> bool {
        self.looked_up.contains(id)
    }

    pub(crate) fn permits(&self, reader: &Id, id: &Id, target: &Target, consent: Consent) -> bool {
        match consent {
            Consent::Either => {
                let allowed = target.source.meta.annotation(ALLOW_NAMESPACES);
                target.source.r#type != STATE_TYPE && self.grants.permit(reader, id, allowed)
            }
            Consent::Grant => self.grants.permit(reader, id, None),
            Consent::None => true,
        }
    }

    /// Makes each object a target, and returns the positions of those that no later one replaces.
    fn apply(&mut self) -> Vec<usize> {
        let mut positions: HashMap<&Id, usize> = HashMap::with_capacity(self.objects.len());
        self.targets.reserve(self.objects.len());
        for (n, object) in self.objects.iter().enumerate().filter(|(_, object)| !object.id.name.is_empty()) {
            if let Some(earlier) = positions.insert(&object.id, n).filter(|_| object.is_checked) {
                let message =
                    format!("replaces the one at {}", self.objects[earlier].document.place("", Mark::Key));
                self.findings
                    .push(object.finding("metadata.name", Mark::Name, Code::Duplicate, message).lenient());
            }
            let target = match &object.role {
                Role::Source(target) => target.clone(),
                _ => Target::opaque(object.meta.clone()),
            };
            match &object.role {
                Role::Grant(grant) => self.grants.set(&object.id, Some(grant.clone())),
                Role::Managed(_) => drop(self.writers.insert(object.id.clone(), n)),
                _ => {}
            }
            self.targets.insert(object.id.clone(), target);
        }
        let mut applied: Vec<_> = positions.into_values().collect();
        applied.sort_unstable();
        applied
    }

    /// Counts the Secret that the object at `n` will write as existing.
    fn promise(&mut self, n: usize) {
        let object = &self.objects[n];
        let Some((id, promised)) = &object.output else { return };
        let conflict = match (self.writers.get(id), self.targets.get(id)) {
            (Some(other), _) => Some(
                Reason::Conflict.because(format_args!("{id} is also written by {}", self.objects[*other].id)),
            ),
            (None, given) => given.and_then(|secret| flow::conflict(object, id, secret)),
        };
        let Some(conflict) = conflict else {
            self.writers.insert(id.clone(), n);
            self.targets.insert(id.clone(), promised.clone());
            return;
        };
        let field = match &object.role {
            Role::Template(_) if id.name == object.id.name => "metadata.name",
            Role::Template(_) => "spec.template.metadata.name",
            Role::Managed(_) => "spec.writeConnectionSecretToRef.name",
            // Another controller has its own rules.
            _ => return,
        };
        let finding = object.problem(conflict.at(field), Mark::Name);
        self.objects[n].findings.push(finding);
    }
}
