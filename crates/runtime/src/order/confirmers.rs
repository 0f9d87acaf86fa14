//! The resources that confirm a key, whether they read it themselves or through templates.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use marline_api::confirmation::{Confirmation, borrows, has_say};
use marline_refs::{Access, Id, Input, Kind};

use super::{Awaited, Unfetched};
use crate::index::Index;

#[derive(Default)]
pub struct Confirmers {
    by_resource: HashMap<Id, Confirmation>,
    by_source: HashMap<Id, BTreeSet<Id>>,
    /// Worked out when first needed. Looking downstream from each reader would be quadratic in a fan-out.
    relays: Option<Relays>,
}

/// The writers through which a value comes to a confirmer.
#[derive(Default)]
struct Relays {
    /// Each with those on whose behalf it writes.
    writers: HashMap<Id, BTreeSet<Borrower>>,
    /// For each source, those that read it.
    by_source: HashMap<Id, Vec<Relay>>,
}

struct Relay {
    writer: Id,
    output: Id,
    borrower: Borrower,
}

/// The namespace that borrows a value on its way to a confirmer, if one does. Only that namespace's readers
/// wait for the confirmer.
type Borrower = Option<Arc<str>>;

impl Confirmers {
    pub fn get(&self, resource: &Id) -> Option<&Confirmation> {
        self.by_resource.get(resource)
    }

    pub fn all(&self) -> impl Iterator<Item = &Confirmation> {
        self.by_resource.values()
    }

    /// Whether `id` is one of them, or a relay.
    pub fn includes(&self, id: &Id) -> bool {
        self.by_resource.contains_key(id) || self.relays.iter().any(|relays| relays.writers.contains_key(id))
    }

    /// Those that read one of `sources`, or get it through relays of its owner or of a borrower that `counts`.
    pub fn below<'a>(
        &'a self,
        sources: impl IntoIterator<Item = &'a Id>,
        counts: impl Fn(&str) -> bool,
    ) -> BTreeSet<Id> {
        let (mut found, mut seen, mut pending) = (BTreeSet::new(), HashSet::new(), Vec::from_iter(sources));
        while let Some(source) = pending.pop() {
            found.extend(self.by_source.get(source).into_iter().flatten().cloned());
            for relay in self.relays.iter().filter_map(|relays| relays.by_source.get(source)).flatten() {
                if relay.borrower.as_deref().is_none_or(&counts) && seen.insert(&relay.output) {
                    pending.push(&relay.output);
                }
            }
        }
        found
    }

    pub fn confirms(&self, resource: &Id, input: &Input) -> bool {
        let mut own = self.by_resource.get(resource).into_iter().flat_map(|own| &own.inputs);
        own.any(|own| own.overlaps(input))
    }

    /// Whether any of them gets a value from `source`.
    pub fn concern(&self, source: &Id) -> bool {
        self.by_source.contains_key(source)
            || self.relays.iter().any(|relays| relays.by_source.contains_key(source))
    }

    pub fn note_edge(&mut self, consumer: &Id, access: Access, target: &Id) {
        let is_of_relay = match access {
            Access::Reads => self.relays.iter().any(|relays| relays.writers.contains_key(consumer)),
            Access::Writes => self.concern(target),
            _ => false,
        };
        self.relays.take_if(|_| is_of_relay);
    }
}

impl Index {
    /// Records what `resource` has confirmed, or with `None` that it holds nothing back.
    pub fn set_confirmation(&mut self, resource: &Id, new: Option<Confirmation>) {
        let Confirmers { by_resource, by_source, relays } = &mut self.order.confirmers;
        if by_resource.get(resource) == new.as_ref() {
            return;
        }
        let sources = |confirmation: Option<&Confirmation>| -> BTreeSet<Id> {
            confirmation.iter().flat_map(|it| &it.inputs).map(|input| input.source.clone()).collect()
        };
        let old = by_resource.remove(resource);
        let (before, after) = (sources(old.as_ref()), sources(new.as_ref()));
        for lost in before.difference(&after) {
            if by_source.get_mut(lost).is_some_and(|rest| rest.remove(resource) && rest.is_empty()) {
                by_source.remove(lost);
            }
        }
        for gained in after.difference(&before) {
            by_source.entry(gained.clone()).or_default().insert(resource.clone());
        }
        relays.take_if(|_| before != after);
        by_resource.extend(new.map(|new| (resource.clone(), new)));
        self.note_confirmation(resource, old.is_none());
        self.wake_waiters(resource);
    }

    /// The confirmers of `kind`. They outlast the watch that found them, until another has listed the kind.
    pub fn confirmers_of(&self, kind: &Kind) -> Vec<Id> {
        self.order.confirmers.by_resource.keys().filter(|id| id.kind == *kind).cloned().collect()
    }

    /// Who stands between a `changed` input of `reader` and its confirmation, and with which key. Of the
    /// borrowers, only those of `namespace` count.
    pub(super) fn awaited_confirmer(
        &mut self,
        reader: &Id,
        namespace: &str,
        changed: &[Input],
    ) -> Result<Option<Awaited>, Unfetched> {
        self.know_relays();
        let Confirmers { by_resource, by_source, relays } = &self.order.confirmers;
        let is_awaited = |relay: &&Relay| self.is_awaited(relay, reader, namespace);
        let known = |id: &Id| self.source(id).ok_or_else(|| Unfetched(id.clone()));
        let (mut pending, mut seen) = (changed.to_vec(), HashSet::new());
        while let Some(input) = pending.pop() {
            let source = known(&input.source)?;
            let counts = |id: &&Id| *id != reader && has_say(id, &input.source, namespace);
            for confirmer in by_source.get(&input.source).into_iter().flatten().filter(counts) {
                if let Some(key) = by_resource[confirmer].unconfirmed(&input, source.map(|it| &**it)) {
                    return Ok(Some((confirmer.clone(), key)));
                }
            }
            let next = relays.iter().filter_map(|it| it.by_source.get(&input.source)).flatten();
            for Relay { writer, output, .. } in next.filter(is_awaited) {
                let written = known(output)?.filter(|_| self.flows(writer, Access::Writes, output));
                let Some(stamp) = written.and_then(|output| output.meta.stamp()) else { continue };
                for read in stamp.inputs().filter(|read| read.overlaps(&input)) {
                    if !stamp.is_current(read, source.and_then(|source| source.content())) {
                        return Ok(Some((writer.clone(), read.clone())));
                    }
                    pending.extend(seen.insert(output).then(|| Input::new(output, Input::ALL)));
                }
            }
        }
        Ok(None)
    }

    /// Whether `reader`, for whom the borrowers of `namespace` count, waits for `relay` and what it feeds.
    /// Relays that waited for each other would never get the value to a confirmer.
    fn is_awaited(&self, relay: &Relay, reader: &Id, namespace: &str) -> bool {
        let confirmers = &self.order.confirmers;
        let serves = |borrower: &Borrower| {
            let mut own = confirmers.relays.iter().filter_map(|relays| relays.writers.get(reader));
            own.any(|own| own.contains(borrower))
        };
        if relay.borrower.as_ref().is_some_and(|borrower| **borrower != *namespace)
            || serves(&None)
            || serves(&relay.borrower)
        {
            return false;
        }
        // If others wait for the reader, any writer that the relay's namespace borrows from may be among them.
        let home = relay.borrower.as_ref().unwrap_or(&relay.writer.namespace);
        !confirmers.includes(reader)
            || self.writers_above(&relay.writer).iter().chain([&relay.writer]).all(|it| it.namespace == *home)
    }

    pub(super) fn know_relays(&mut self) {
        if self.order.confirmers.relays.is_none() {
            self.order.confirmers.relays = Some(self.find_relays());
        }
    }

    fn find_relays(&self) -> Relays {
        let borrower_of =
            |reader: &Id, source: &Id| borrows(reader, source).then(|| reader.namespace.clone());
        let (mut relays, mut pending) = (Relays::default(), Vec::new());
        for (source, confirmers) in &self.order.confirmers.by_source {
            if self.graph.consumers(Access::Writes, source).len() > 0 {
                pending.extend(confirmers.iter().map(|confirmer| (source, borrower_of(confirmer, source))));
            }
        }
        while let Some((output, borrower)) = pending.pop() {
            for writer in self.graph.consumers(Access::Writes, output) {
                if !relays.writers.entry(writer.clone()).or_default().insert(borrower.clone()) {
                    continue;
                }
                for source in self.targets(writer, Access::Reads) {
                    let borrower = borrower.clone().or_else(|| borrower_of(writer, source));
                    pending.push((source, borrower.clone()));
                    let relay = Relay { writer: writer.clone(), output: output.clone(), borrower };
                    relays.by_source.entry(source.clone()).or_default().push(relay);
                }
            }
        }
        relays
    }
}
