//! The one way from an object's references to values: fetched, authorised, free of cycles and in order.

use std::cell::RefCell;

use futures::{StreamExt, TryStreamExt, stream};
use marline_api::{
    inputs::{Inputs, Unresolved},
    output,
    source::STATE_TYPE,
    status::Reason,
};
use marline_refs::{ALLOW_NAMESPACES, Access, Id, Origin, Upstream};

use crate::{Failure, Object, Objects, index::Index, queue::Priority};

/// Reads cost the API server little, so an object may have this many under way even while writes are throttled.
const FEWEST_READS: usize = 8;

enum Gathered {
    Inputs(Inputs),
    Unfetched(Vec<Id>),
}

impl<S> Objects<S> {
    /// What `object` may read, all as of one moment.
    pub async fn inputs(&self, object: &Object<S>) -> Result<Inputs, Failure> {
        loop {
            // The graph holds the edges of the newest spec, which must be the one being worked on.
            if self.newest(object)?.meta.generation != object.meta.generation {
                return Err(Failure::Stale);
            }
            let gathered = self.runtime.index.lock().gather(&object.id)?;
            match gathered {
                Gathered::Inputs(inputs) => return Ok(inputs),
                Gathered::Unfetched(ids) => {
                    let fetches =
                        stream::iter(ids).map(|id| async move { self.runtime.source(&id).await.map(drop) });
                    let at_once = self.runtime.client.window().max(FEWEST_READS);
                    fetches.buffer_unordered(at_once).try_collect::<()>().await?;
                }
            }
        }
    }
}

impl Index {
    fn gather(&mut self, consumer: &Id) -> Result<Gathered, Failure> {
        let reads = self.graph.edges(consumer).filter(|edge| edge.access == Access::Reads);
        let sources: Vec<Id> = reads.map(|edge| edge.target.clone()).collect();
        let unfetched =
            RefCell::new(sources.iter().filter(|id| self.source(id).is_none()).cloned().collect::<Vec<_>>());
        let upstream = self.graph.upstream(consumer, |consumer, access, id| match self.source(id) {
            None => {
                unfetched.borrow_mut().push(id.clone());
                false
            }
            Some(_) => self.flows(consumer, access, id),
        });
        let unfetched = unfetched.into_inner();
        if !unfetched.is_empty() {
            return Ok(Gathered::Unfetched(unfetched));
        }
        match upstream {
            Upstream::Cycle(path) => return Err(self.report_cycle(consumer, path)),
            Upstream::Writers(writers) => {
                self.set_edges(consumer, Origin::Cycle, Vec::new());
                // Going first would publish a mix of old and new values, and then write again.
                let queue = self.queues.get_mut(&consumer.kind).filter(|queue| queue.is_worked);
                if queue.is_some_and(|queue| writers.iter().any(|writer| queue.follow(consumer, writer))) {
                    return Err(Failure::Yielded);
                }
            }
        }
        let resolve = |id: Id| {
            let source = if self.reach.excludes(&id) {
                Err(Unresolved::OutOfScope)
            } else if self.may_read(consumer, &id) {
                self.source(&id).flatten().cloned().ok_or(Unresolved::NoSource)
            } else {
                Err(Unresolved::NotGranted)
            };
            (id, source)
        };
        Ok(Gathered::Inputs(sources.into_iter().map(resolve).collect()))
    }

    /// Whether values pass along that edge: the read is allowed, or the output really is the writer's.
    pub(crate) fn flows(&self, consumer: &Id, access: Access, id: &Id) -> bool {
        match access {
            Access::Reads => self.may_read(consumer, id),
            _ => self.source(id).flatten().is_none_or(|secret| output::is_maintained_by(secret, consumer)),
        }
    }

    pub(crate) fn may_read(&self, consumer: &Id, id: &Id) -> bool {
        let source = self.source(id).flatten();
        source.is_none_or(|source| source.r#type != STATE_TYPE)
            && self.grants.permit(
                consumer,
                id,
                source.and_then(|source| source.meta.annotation(ALLOW_NAMESPACES)),
            )
    }

    /// Tells the other members, and has `consumer` woken by whatever could break the cycle.
    fn report_cycle(&mut self, consumer: &Id, path: Vec<Id>) -> Failure {
        let others = &path[1..];
        let is_unaware = |id: &&Id| self.graph.edges_from(id, Origin::Cycle).is_empty();
        let unaware: Vec<&Id> = others.iter().filter(is_unaware).collect();
        self.wake(unaware, Priority::Urgent);
        self.set_edges(
            consumer,
            Origin::Cycle,
            others.iter().map(|id| Access::Observes.to(id.clone())).collect(),
        );
        let steps: Vec<String> =
            path.chunks(2).map(|step| format!("{} reads {}", step[0], step[1])).collect();
        Reason::Cycle.because(format_args!("{}, its own output", steps.join(", whose writer "))).into()
    }
}
