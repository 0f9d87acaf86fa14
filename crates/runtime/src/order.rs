//! Who has to wait for whom before passing a new value on.
//!
//! A reader waits for the resources that have to confirm the value, and for the writers that are about to
//! bring it the same change by another way. Both follow from stored stamps, so a restart loses nothing.

mod confirmers;
mod obstacles;
mod trial;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::{Arc, Weak},
    time::Duration,
};

use marline_api::{status::Reason, workload::Workload};
use marline_refs::{Access, Id, Input, Kind, Upstream};
use tokio::time::Instant;

use self::{confirmers::Confirmers, obstacles::Obstacles, trial::Trial};
use crate::{Failure, Objects, Runtime, index::Index, queue::Priority};

/// A shorter wait is not reported, so that an ordinary rotation writes no status.
pub const QUIET_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Order {
    confirmers: Confirmers,
    obstacles: Obstacles,
    trial: Trial,
    holds: HashMap<Id, Hold>,
    /// The readers that each object holds back.
    waiters: HashMap<Id, BTreeSet<Id>>,
    /// The workloads of each kind. What they name of an output is removed only after they have changed.
    pub workloads: Vec<Weak<Objects<Workload>>>,
    /// The managed kinds that Marline may not list, each with the places where state shows that it has objects.
    pub unseen: HashMap<Kind, BTreeSet<Id>>,
}

struct Hold {
    by: Id,
    since: Instant,
    /// Whether the reader's present turn has met it.
    is_met: bool,
}

/// Who is waited for, and the input that it is behind with.
type Awaited = (Id, Input);

/// A source that has to be fetched first.
struct Unfetched(Id);

impl Runtime {
    /// Fails, and has `reader` woken later, unless it may pass on the new values of its `changed` inputs.
    pub async fn check_order(self: &Arc<Self>, reader: &Id, changed: &[Input]) -> Result<(), Failure> {
        self.check(reader, changed, Index::awaited).await
    }

    /// The same for a `confirmer` of `changed` inputs that it borrows. It waits for their owner alone, since
    /// its own namespace waits for it.
    pub async fn check_owner(self: &Arc<Self>, confirmer: &Id, changed: &[Input]) -> Result<(), Failure> {
        self.check(confirmer, changed, Index::awaited_owner).await
    }

    async fn check(
        self: &Arc<Self>,
        reader: &Id,
        changed: &[Input],
        find: impl Fn(&mut Index, &Id, &[Input]) -> Result<Option<Awaited>, Unfetched>,
    ) -> Result<(), Failure> {
        self.index.lock().check_seen(changed)?;
        loop {
            let awaited = find(&mut self.index.lock(), reader, changed);
            match awaited {
                Ok(None) if self.index.lock().is_overtaken(reader, changed) => return Err(Failure::Yielded),
                Ok(None) => return Ok(()),
                Ok(Some(awaited)) => return Err(self.index.lock().hold_back(reader, changed, awaited)),
                Err(Unfetched(source)) => drop(self.source(&source).await?),
            }
        }
    }
}

impl Index {
    /// Fails if a resource that Marline cannot see might have to confirm one of the `changed` inputs.
    fn check_seen(&self, changed: &[Input]) -> Result<(), Failure> {
        let mut places = self.order.unseen.values().flatten();
        let Some(place) =
            places.find(|place| changed.iter().any(|input| self.may_read(place, &input.source)))
        else {
            return Ok(());
        };
        Err(Failure::Transient(Reason::Forbidden.because(format_args!(
            "a {} of {} may have to confirm the new value, and Marline has no right to list that kind; \
             `marline rbac` prints the role that it needs",
            place.kind.name, place.kind.group
        ))))
    }

    fn awaited(&mut self, reader: &Id, changed: &[Input]) -> Result<Option<Awaited>, Unfetched> {
        let confirmer = self.awaited_confirmer(reader, &reader.namespace, changed)?;
        Ok(confirmer.or_else(|| self.awaited_writer(reader, changed)))
    }

    fn awaited_owner(&mut self, reader: &Id, changed: &[Input]) -> Result<Option<Awaited>, Unfetched> {
        self.awaited_confirmer(reader, "", changed)
    }

    /// Whether order matters to `reader`, and the values that it holds may be older than those just judged.
    fn is_overtaken(&self, reader: &Id, changed: &[Input]) -> bool {
        self.queues.get(&reader.kind).is_some_and(|queue| queue.is_woken(reader))
            && (changed.iter().any(|input| self.order.confirmers.concern(&input.source))
                || !self.writers_above(reader).is_empty())
    }

    fn hold_back(&mut self, reader: &Id, changed: &[Input], (by, input): Awaited) -> Failure {
        let now = Instant::now();
        let since = self.order.take_hold(reader).map_or(now, |hold| hold.since);
        // A template that gets this far has rendered.
        self.set_broken(reader, None);
        self.order.wake_after(&by, reader);
        self.order.holds.insert(reader.clone(), Hold { by: by.clone(), since, is_met: true });
        if now < since + QUIET_WAIT {
            return Failure::Yielded;
        }
        let is_visible =
            |id: &Id| !id.is_namespaced() || !reader.is_namespaced() || id.namespace == reader.namespace;
        let who = if is_visible(&by) { by.to_string() } else { format!("an object in {}", by.namespace) };
        let what = if is_visible(&input.source) || changed.contains(&input) {
            input.to_string()
        } else {
            "its input".to_owned()
        };
        let verb = if self.order.confirmers.confirms(&by, &input) { "confirm" } else { "pass on" };
        Reason::Waiting.because(format_args!("{who} has yet to {verb} the new value of {what}")).into()
    }

    /// A writer upstream of `reader` that has yet to pass on a change with the same origin as `changed`.
    /// One that has given up does not count: its last good output stands.
    fn awaited_writer(&self, reader: &Id, changed: &[Input]) -> Option<Awaited> {
        let mut writers = self.writers_above(reader);
        writers.retain(|writer| {
            self.order.holds.contains_key(writer)
                || self.queues.get(&writer.kind).is_some_and(|queue| queue.is_worked && queue.is_busy(writer))
        });
        if writers.is_empty() {
            return None;
        }
        let origins = self.origins(changed.iter().map(|input| &input.source));
        writers.into_iter().find_map(|writer| {
            let is_related = |input: &Input| !self.origins([&input.source]).is_disjoint(&origins);
            let input = self.outdated_inputs(&writer).find(is_related)?;
            Some((writer, input))
        })
    }

    fn writers_above(&self, reader: &Id) -> Vec<Id> {
        match self.graph.upstream(reader, |consumer, access, id| self.flows(consumer, access, id)) {
            Upstream::Writers(writers) => writers,
            Upstream::Cycle(_) => Vec::new(),
        }
    }

    /// The inputs that have changed since `writer` wrote its outputs.
    fn outdated_inputs(&self, writer: &Id) -> impl Iterator<Item = Input> + use<> {
        let outputs = self.targets(writer, Access::Writes).filter_map(|output| self.source(output).flatten());
        let mut outdated = Vec::new();
        for stamp in outputs.filter_map(|output| output.meta.stamp()) {
            let content =
                |input: &Input| self.source(&input.source).flatten().and_then(|source| source.content());
            outdated.extend(stamp.inputs().filter(|input| !stamp.is_current(input, content(input))).cloned());
        }
        outdated.into_iter()
    }

    /// `sources`, and all that they are made from.
    fn origins<'a>(&'a self, sources: impl IntoIterator<Item = &'a Id>) -> HashSet<&'a Id> {
        let (mut origins, mut pending) = (HashSet::new(), Vec::from_iter(sources));
        while let Some(source) = pending.pop() {
            if origins.insert(source) {
                let writers = self.graph.consumers(Access::Writes, source);
                pending.extend(writers.flat_map(|writer| self.targets(writer, Access::Reads)));
            }
        }
        origins
    }

    fn targets(&self, consumer: &Id, access: Access) -> impl Iterator<Item = &Id> + use<'_> {
        self.graph.edges(consumer).filter(move |edge| edge.access == access).map(|edge| &edge.target)
    }

    /// Notes that a turn of `id` has ended. Unless it is held itself, those that it holds look again.
    pub fn end_turn(&mut self, id: &Id) {
        match self.order.holds.get_mut(id) {
            Some(hold) if hold.is_met => hold.is_met = false,
            _ => self.end_hold(id),
        }
        self.order.trial.turn_ended.notify_waiters();
    }

    pub fn end_hold(&mut self, id: &Id) {
        self.order.take_hold(id);
        self.order.obstacles.growing.remove(id);
        self.wake_waiters(id);
    }

    fn wake_waiters(&mut self, id: &Id) {
        let waiters = self.order.waiters.remove(id);
        self.wake(waiters.iter().flatten(), Priority::Urgent);
    }
}

impl Order {
    pub fn note_edge(&mut self, consumer: &Id, access: Access, target: &Id) {
        self.confirmers.note_edge(consumer, access, target);
    }

    /// Has `waiter` woken after the next turn in which `id` is not held.
    pub fn wake_after(&mut self, id: &Id, waiter: &Id) {
        self.waiters.entry(id.clone()).or_default().insert(waiter.clone());
    }

    fn take_hold(&mut self, reader: &Id) -> Option<Hold> {
        let hold = self.holds.remove(reader)?;
        if self.waiters.get_mut(&hold.by).is_some_and(|rest| rest.remove(reader) && rest.is_empty()) {
            self.waiters.remove(&hold.by);
        }
        Some(hold)
    }
}

#[cfg(test)]
mod tests;
