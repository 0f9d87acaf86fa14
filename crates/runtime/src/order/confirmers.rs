//! The resources that confirm a key, whether they read it themselves or through templates.

use std::collections::{BTreeSet, HashMap, HashSet};

use marline_api::confirmation::Confirmation;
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
    writers: HashSet<Id>,
    /// For each source, those that read it, each with its output.
    by_source: HashMap<Id, Vec<(Id, Id)>>,
}

impl Confirmers {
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
            Access::Reads => self.relays.iter().any(|relays| relays.writers.contains(consumer)),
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
        let (before, after) = (sources(by_resource.remove(resource).as_ref()), sources(new.as_ref()));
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
        self.wake_waiters(resource);
    }

    /// The confirmers of `kind`. They outlast the watch that found them, until another has listed the kind.
    pub fn confirmers_of(&self, kind: &Kind) -> Vec<Id> {
        self.order.confirmers.by_resource.keys().filter(|id| id.kind == *kind).cloned().collect()
    }

    /// Who stands between a `changed` input of `reader` and its confirmation, and with which key.
    pub(super) fn awaited_confirmer(
        &mut self,
        reader: &Id,
        changed: &[Input],
    ) -> Result<Option<Awaited>, Unfetched> {
        if self.order.confirmers.relays.is_none() {
            self.order.confirmers.relays = Some(self.find_relays());
        }
        let Confirmers { by_resource, by_source, relays } = &self.order.confirmers;
        // Relays that waited for each other would never get the value to a confirmer.
        let relays = relays.as_ref().filter(|relays| !relays.writers.contains(reader));
        let known = |id: &Id| self.source(id).ok_or_else(|| Unfetched(id.clone()));
        let (mut pending, mut seen) = (changed.to_vec(), HashSet::new());
        while let Some(input) = pending.pop() {
            let source = known(&input.source)?;
            for confirmer in by_source.get(&input.source).into_iter().flatten().filter(|id| *id != reader) {
                if let Some(key) = by_resource[confirmer].unconfirmed(&input, source.map(|it| &**it)) {
                    return Ok(Some((confirmer.clone(), key)));
                }
            }
            for (writer, output) in relays.iter().filter_map(|it| it.by_source.get(&input.source)).flatten() {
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

    fn find_relays(&self) -> Relays {
        let mut relays = Relays::default();
        let mut pending: Vec<&Id> = self.order.confirmers.by_source.keys().collect();
        while let Some(output) = pending.pop() {
            for writer in self.graph.consumers(Access::Writes, output) {
                if !relays.writers.insert(writer.clone()) {
                    continue;
                }
                // A namespace that borrows a Secret has no say in its rotation.
                let is_own = |source: &&Id| !writer.is_namespaced() || source.namespace == writer.namespace;
                for source in self.targets(writer, Access::Reads).filter(is_own) {
                    relays
                        .by_source
                        .entry(source.clone())
                        .or_default()
                        .push((writer.clone(), output.clone()));
                    pending.push(source);
                }
            }
        }
        relays
    }
}
