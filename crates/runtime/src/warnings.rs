//! Warnings about what works, but hardly as it was meant. Each is an event once.

use std::{collections::HashSet, hash::Hash};

use marline_api::{
    annotations::{self, Place},
    meta::Meta,
    resource::Resource,
    status::Problem,
    suspicious,
};
use marline_refs::{Access, Id};
use parking_lot::Mutex;
use tracing::warn;

use crate::{Object, Objects, Runtime, Severity, events::Event, objects::fingerprint};

/// Past this many, what has been seen is forgotten, and a warning may come again.
const REMEMBERED: usize = 10_000;

#[derive(Default)]
pub struct Warnings {
    given: Seen,
    /// The versions of sources that have been looked at, so that many readers cause one look.
    reviewed: Seen,
}

#[derive(Default)]
struct Seen(Mutex<HashSet<u64>>);

impl Seen {
    fn is_new(&self, value: impl Hash) -> bool {
        let mut seen = self.0.lock();
        if seen.len() > REMEMBERED {
            seen.clear();
        }
        seen.insert(fingerprint(value))
    }
}

impl<S> Objects<S> {
    /// Warns of those `problems` of `object` that are new, and returns all as text for a condition.
    pub fn warn(&self, object: &Object<S>, problems: &[Problem]) -> String {
        self.runtime.warn(&self.resource, &object.id, &object.meta, problems);
        problems.iter().map(|problem| format!(" Warning: {problem}.")).collect()
    }

    /// Warns of mistyped annotations on `object`, and of those and of suspicious values in what it reads.
    pub fn review(&self, object: &Object<S>) {
        let (runtime, place) = (&self.runtime, Place::of(&object.id.kind).unwrap_or(Place::Managed));
        self.warn(object, &annotations::review(&object.meta, place, "metadata"));

        let index = runtime.index.lock();
        let reads = index.graph.edges(&object.id).filter(|edge| edge.access == Access::Reads);
        let sources: Vec<_> = reads
            .filter_map(|edge| Some((&edge.target, index.source(&edge.target)??)))
            .filter(|(_, it)| runtime.warnings.reviewed.is_new((&it.meta.uid, it.meta.resource_version)))
            .map(|(id, source)| (id.clone(), source.clone()))
            .collect();
        drop(index);
        for (id, source) in sources {
            let mut problems = annotations::review(&source.meta, Place::Source, "metadata");
            problems.extend(suspicious::values(&source));
            runtime.warn(&Resource::of_sources(&id.kind), &id, &source.meta, &problems);
        }
    }
}

impl Runtime {
    fn warn(&self, resource: &Resource, id: &Id, meta: &Meta, problems: &[Problem]) {
        for problem in problems {
            let (reason, message) = (problem.event.unwrap_or("InvalidInput"), problem.to_string());
            if self.warnings.given.is_new((id, &meta.uid, &message)) {
                warn!(object = %id, %reason, "{message}");
                self.events.offer(Event::new(resource, meta, Severity::Warning, reason, &message));
            }
        }
    }
}
