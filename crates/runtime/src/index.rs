//! The graph, the grants, the referenced sources and the queues: all that decides who is woken.
//!
//! It does no I/O, so any order of events can be tested without a cluster.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use marline_api::{installation::Reach, meta::Meta, source::Source};
use marline_refs::{Access, Edge, Grant, Grants, Graph, Id, Kind, Origin};
use tokio::time::Instant;

use crate::{
    order::Order,
    queue::{Priority, Queue},
    watch::is_in,
};

#[derive(Default)]
pub struct Index {
    pub graph: Graph,
    pub grants: Grants,
    pub queues: HashMap<Kind, Queue>,
    pub crds: HashMap<Id, Meta>,
    pub order: Order,
    pub reach: Arc<Reach>,
    /// For each object, Secrets that look like outputs which it no longer wants.
    pub strays: HashMap<Id, BTreeSet<Id>>,
    /// One for each Secret or ConfigMap at the end of an edge. Others cost nothing.
    slots: HashMap<Id, Slot>,
    /// Rises when changes were missed, which outdates every reply still under way.
    epoch: u64,
}

#[derive(Default)]
struct Slot {
    /// `None` until it is fetched; then whether it exists, and what it holds.
    known: Option<Option<Arc<Source>>>,
    version: u64,
    /// The last version that consumers were woken for.
    announced: u64,
    /// Who has a write to it under way.
    writer: Option<Id>,
    /// For an id with no name: the sources that are known to be there, and whether they have been listed.
    members: (BTreeSet<Id>, bool),
    /// Held during a fetch, so that a thousand consumers cause one.
    fetching: Arc<tokio::sync::Mutex<()>>,
}

/// The moment at which a request about a source was sent.
#[derive(Clone, Copy)]
pub struct Ticket {
    epoch: u64,
    version: u64,
}

impl Index {
    pub fn set_edges(&mut self, consumer: &Id, origin: Origin, edges: Vec<Edge>) {
        for Edge { access, target } in self.graph.set(consumer, origin, edges) {
            self.order.note_edge(consumer, access, &target);
            if matches!(access, Access::Uses | Access::Needs) {
                self.wake([&target], Priority::Routine);
            } else if !self.graph.is_referenced(&target) {
                self.slots.remove(&target);
            } else if target.kind.group.is_empty() {
                let is_read = self.is_read(&target);
                let slot = self.slots.entry(target).or_default();
                if slot
                    .known
                    .as_ref()
                    .and_then(Option::as_ref)
                    .is_some_and(|held| held.values.is_some() != is_read)
                {
                    slot.known = None;
                }
            }
        }
    }

    /// Drops all the edges of `consumer`.
    pub fn forget(&mut self, consumer: &Id) {
        for origin in [Origin::Declared, Origin::Found, Origin::Cycle] {
            self.set_edges(consumer, origin, Vec::new());
        }
        self.strays.remove(consumer);
        self.end_hold(consumer);
    }

    pub fn set_grant(&mut self, id: &Id, grant: Option<Grant>) {
        self.grants.set(id, grant);
        self.wake(&self.graph.affected_by_grants(&id.namespace), Priority::Urgent);
    }

    pub fn wake<'a>(&mut self, ids: impl IntoIterator<Item = &'a Id>, priority: Priority) {
        for id in ids {
            if let Some(queue) = self.queues.get_mut(&id.kind) {
                queue.wake(id, priority);
            }
        }
    }

    /// The source `id`: `None` if it has to be fetched, `Some(None)` if it does not exist or is out of reach.
    pub fn source(&self, id: &Id) -> Option<Option<&Arc<Source>>> {
        if self.reach.excludes(id) {
            return Some(None);
        }
        self.slots.get(id)?.known.as_ref().map(Option::as_ref)
    }

    pub fn fetch_lock(&self, id: &Id) -> Option<Arc<tokio::sync::Mutex<()>>> {
        self.slots.get(id).map(|slot| slot.fetching.clone())
    }

    pub fn ticket(&self, id: &Id) -> Ticket {
        Ticket { epoch: self.epoch, version: self.slots.get(id).map_or(0, |slot| slot.version) }
    }

    /// Whether an event at `version` says anything new about a source that is referenced.
    pub fn is_news(&self, id: &Id, version: u64) -> bool {
        self.slots.get(id).is_some_and(|slot| version > slot.announced)
    }

    /// Takes in a change that the watch reported.
    pub fn changed(&mut self, id: &Id, version: u64, source: Option<Source>) {
        self.hold(id, version, source);
        let writer = self.slots.get(id).and_then(|slot| slot.writer.clone());
        self.announce(id, version, writer.as_ref());
    }

    /// Notes that `writer` is about to write `id`. It need not hear of that, whether the reply or the watch
    /// tells first.
    pub fn writing(&mut self, id: &Id, writer: &Id) -> Ticket {
        self.slots.entry(id.clone()).and_modify(|slot| slot.writer = Some(writer.clone()));
        self.ticket(id)
    }

    /// Takes in the reply to that write, or with `None` that it has failed.
    pub fn written(&mut self, id: &Id, ticket: Ticket, source: Option<Source>, writer: &Id) {
        let version = source.as_ref().map_or(ticket.version, |source| source.meta.resource_version);
        let Some(slot) = self.slots.get_mut(id) else { return };
        slot.writer = None;
        if slot.announced > version {
            // What the watch has told meanwhile was not all the writer's doing.
            self.wake([writer], Priority::Urgent);
        } else if source.is_some() && ticket.epoch == self.epoch && self.is_news(id, version) {
            self.hold(id, version, source);
            self.announce(id, version, Some(writer));
        }
    }

    /// Takes in the reply to a read. It wakes nobody: if it shows a change, the watch will tell too.
    pub fn fetched(&mut self, id: &Id, ticket: Ticket, source: Option<Source>) {
        if ticket.epoch == self.epoch {
            // "Not found" has no version; it counts unless something was learnt since the request.
            self.hold(
                id,
                source.as_ref().map_or(ticket.version, |source| source.meta.resource_version),
                source,
            );
        }
    }

    /// Notes whether the source `id` exists, if anything searches its namespace.
    pub fn note_member(&mut self, id: &Id, exists: bool) {
        let all = id.kind.id(&id.namespace, "");
        let Some(Slot { members: (members, _), .. }) = self.slots.get_mut(&all) else { return };
        let is_news = if exists { members.insert(id.clone()) } else { members.remove(id) };
        if is_news {
            self.wake(&self.graph.affected_by(&all), Priority::Urgent);
        }
    }

    /// The sources that `all` stands for, unless they have to be listed.
    pub fn members(&self, all: &Id) -> Option<Vec<Id>> {
        let (members, is_listed) = &self.slots.get(all)?.members;
        is_listed.then(|| members.iter().cloned().collect())
    }

    /// Takes in a list of them.
    pub fn listed(&mut self, all: &Id, ticket: Ticket, listed: Vec<Id>) {
        if let Some(slot) = self.slots.get_mut(all).filter(|_| ticket.epoch == self.epoch) {
            slot.members.0.extend(listed);
            slot.members.1 = true;
        }
    }

    /// Forgets all that is known of the sources of `kind` in `part`, and has their consumers look again.
    pub fn distrust(&mut self, kind: &Kind, part: &str) {
        self.epoch += 1;
        let ids: Vec<Id> =
            self.slots.keys().filter(|id| id.kind == *kind && is_in(part, id)).cloned().collect();
        for id in ids {
            self.wake(&self.graph.affected_by(&id), Priority::Routine);
            self.slots.insert(id, Slot::default());
        }
    }

    fn hold(&mut self, id: &Id, version: u64, source: Option<Source>) {
        let is_read = self.is_read(id);
        if let Some(slot) = self.slots.get_mut(id).filter(|slot| version >= slot.version) {
            slot.version = version;
            slot.known = Some(source.map(|mut source| {
                source.values.take_if(|_| !is_read);
                Arc::new(source)
            }));
        }
    }

    fn announce(&mut self, id: &Id, version: u64, except: Option<&Id>) {
        if let Some(slot) = self.slots.get_mut(id) {
            slot.announced = version;
        }
        let inherited = except.and_then(|writer| self.queues.get(&writer.kind)?.changed(writer));
        let moment = inherited.unwrap_or_else(Instant::now);
        for reader in self.graph.consumers(Access::Reads, id) {
            self.queues.get_mut(&reader.kind).into_iter().for_each(|queue| queue.note_change(reader, moment));
        }
        let affected = self.graph.affected_by(id);
        let priority = Priority::of_change(affected.len());
        self.wake(affected.iter().filter(|id| Some(*id) != except), priority);
    }

    fn is_read(&self, id: &Id) -> bool {
        self.graph.consumers(Access::Reads, id).len() > 0
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;
    use crate::Limits;

    fn secret() -> Id {
        Id::secret("a", "s")
    }

    fn consumer(access: Access) -> Id {
        Kind::new("test", "Consumer").id("a", &format!("{access:?}"))
    }

    fn add(index: &mut Index, access: Access) {
        let queue = index.queues.entry(consumer(access).kind.clone()).or_default();
        queue.is_worked = true;
        queue.admit(&consumer(access), "a".into());
        index.set_edges(&consumer(access), Origin::Declared, vec![access.to(secret())]);
    }

    fn index(accesses: &[Access]) -> Index {
        let mut index = Index::default();
        accesses.iter().for_each(|access| add(&mut index, *access));
        index
    }

    fn at(version: u64) -> Source {
        Source::new(Meta { resource_version: version, ..Meta::default() }, "Opaque", Default::default())
    }

    fn held(index: &Index) -> Option<Option<u64>> {
        index.source(&secret()).map(|source| source.map(|source| source.meta.resource_version))
    }

    fn woken(index: &mut Index) -> Vec<Id> {
        let queue = index.queues.values_mut().next().unwrap();
        std::iter::from_fn(|| queue.pop(Limits { lane: 9, total: 9 }, Instant::now()))
            .map(|(id, _)| id)
            .collect()
    }

    #[test]
    fn a_late_event_wakes_consumers_but_never_brings_back_an_older_value() {
        let mut index = index(&[Access::Reads]);
        index.fetched(&secret(), index.ticket(&secret()), Some(at(7)));
        assert_eq!(woken(&mut index), []);
        index.changed(&secret(), 5, Some(at(5)));
        assert_eq!((held(&index), woken(&mut index)), (Some(Some(7)), vec![consumer(Access::Reads)]));
    }

    #[test]
    fn a_change_for_one_overtakes_a_change_for_many() {
        let (mut index, wide) = (index(&[Access::Reads]), Id::secret("a", "wide"));
        for n in 0..100 {
            let reader = consumer(Access::Reads).kind.id("a", &n.to_string());
            index.queues.get_mut(&reader.kind).unwrap().admit(&reader, "a".into());
            index.set_edges(&reader, Origin::Declared, vec![Access::Reads.to(wide.clone())]);
        }
        index.changed(&wide, 5, Some(at(5)));
        index.changed(&secret(), 6, Some(at(6)));
        assert_eq!(woken(&mut index)[0], consumer(Access::Reads));
    }

    #[test]
    fn a_late_not_found_does_not_hide_a_creation() {
        let mut index = index(&[Access::Reads]);
        let ticket = index.ticket(&secret());
        index.changed(&secret(), 5, Some(at(5)));
        index.fetched(&secret(), ticket, None);
        assert_eq!(held(&index), Some(Some(5)));
    }

    #[test]
    fn a_write_wakes_its_readers_once_and_not_its_writer() {
        let mut index = index(&[Access::Reads, Access::Writes]);
        index.written(&secret(), index.ticket(&secret()), Some(at(5)), &consumer(Access::Writes));
        assert_eq!(woken(&mut index), [consumer(Access::Reads)]);
        assert!(!index.is_news(&secret(), 5) && index.is_news(&secret(), 6));
    }

    #[test]
    fn a_watch_that_overtakes_the_reply_wakes_the_writer_only_for_anothers_write() {
        for (told, reply, is_woken) in [(5, Some(5), false), (6, Some(5), true), (5, None, true)] {
            let (mut index, writer) = (index(&[Access::Writes]), consumer(Access::Writes));
            let ticket = index.writing(&secret(), &writer);
            index.changed(&secret(), told, Some(at(told)));
            index.written(&secret(), ticket, reply.map(at), &writer);
            assert_eq!(woken(&mut index), Vec::from_iter(is_woken.then_some(writer)));
        }
    }

    #[test]
    fn after_missed_events_nothing_older_is_believed() {
        let mut index = index(&[Access::Reads]);
        let ticket = index.ticket(&secret());
        index.distrust(Kind::secret(), "");
        index.fetched(&secret(), ticket, Some(at(5)));
        assert_eq!((held(&index), woken(&mut index)), (None, vec![consumer(Access::Reads)]));
    }

    #[test]
    fn values_are_held_only_while_something_reads_them() {
        let mut index = index(&[Access::Writes]);
        assert!(!index.is_news(&Id::secret("a", "unrelated"), 5));
        index.changed(&secret(), 5, Some(at(5)));
        assert!(index.source(&secret()).unwrap().unwrap().values.is_none());
        add(&mut index, Access::Reads);
        assert_eq!(held(&index), None);
        index.fetched(&secret(), index.ticket(&secret()), Some(at(5)));
        assert!(index.source(&secret()).unwrap().unwrap().values.is_some());
        index.set_edges(&consumer(Access::Reads), Origin::Declared, Vec::new());
        assert_eq!(held(&index), None);
    }
}
