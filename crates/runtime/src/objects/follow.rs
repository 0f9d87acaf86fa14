//! The watches behind one kind, one for each namespace or one for all, and how far they have got.

use std::{collections::HashSet, sync::Arc};

use futures::future::join_all;
use marline_api::meta::Meta;
use marline_refs::Id;

use super::Objects;
use crate::{
    ApiError,
    queue::Priority,
    watch::{Event, Item, Start, Watch, is_in},
};

#[derive(Clone, Default)]
pub struct Standing {
    /// Whether the kind is served; `None` until the first list has ended, during a takeover and after a restore.
    served: Option<bool>,
    /// Why the kind cannot be watched, while that is for lack of a right.
    refusal: Option<ApiError>,
}

impl<S: Send + Sync + 'static> Objects<S> {
    pub(super) async fn follow(self: Arc<Self>) {
        let parts = self.runtime.client.reach.parts(&self.resource).into_iter().enumerate();
        join_all(parts.map(|(n, part)| self.follow_part(n, part)).collect::<Vec<_>>()).await;
    }

    async fn follow_part(&self, n: usize, part: &str) {
        let stand = |served| self.standings.send_modify(|all| all[n] = Standing { served, refusal: None });
        // `newest` is the highest version that was held when the list began.
        let (mut listed, mut newest, mut is_restored) = (HashSet::new(), 0, false);
        let handle = |event: Event| match event {
            Event::Doubted => stand(None),
            Event::Confirmed => stand(Some(true)),
            Event::Restored => {
                is_restored = true;
                stand(None);
            }
            Event::Restarted => (listed, newest) = (HashSet::new(), self.newest_version(part)),
            Event::Listed(item) => {
                if !is_restored && self.has_gone_back(&item, newest) {
                    is_restored = true;
                    self.runtime.client.note_restore();
                }
                let is_held =
                    self.follow_item(&item, |old| is_restored || item.version != old.resource_version);
                if is_restored {
                    self.runtime.index.lock().wake([&item.id], Priority::Routine);
                }
                if is_held {
                    listed.insert(item.id);
                }
            }
            Event::Synced { served } => {
                let listed = std::mem::take(&mut listed);
                let mut held: Vec<Id> = self.entries.lock().keys().cloned().collect();
                held.extend(self.runtime.index.lock().confirmers_of(&self.resource.kind));
                held.iter()
                    .filter(|id| is_in(part, id) && !listed.contains(id))
                    .for_each(|id| self.remove(id));
                is_restored = false;
                stand(Some(served));
                if self.is_known() {
                    self.runtime.index.lock().order.unseen.remove(&self.resource.kind);
                }
            }
            Event::Refused(error) => self.standings.send_modify(|all| all[n].refusal = Some(error)),
            Event::Changed(item) => drop(self.follow_item(&item, |old| item.version > old.resource_version)),
            Event::Deleted(item) => self.remove(&item.id),
        };
        Watch::new(&self.runtime, &self.resource, part, self.view, Start::List, handle).run().await;
    }

    fn newest_version(&self, part: &str) -> u64 {
        let entries = self.entries.lock();
        let inside = entries.iter().filter(|(id, _)| is_in(part, id));
        inside.map(|(_, entry)| entry.object.meta.resource_version).max().unwrap_or_default()
    }

    /// Whether the listed `item` is older than it was before the list began, when no version was above `newest`.
    fn has_gone_back(&self, item: &Item, newest: u64) -> bool {
        let held = self.get(&item.id).map_or(0, |old| old.meta.resource_version);
        item.version < held && held <= newest
    }

    /// Takes in `item` if it `supersedes` the object held. Returns whether one is held afterwards.
    fn follow_item(&self, item: &Item, supersedes: impl FnOnce(&Meta) -> bool) -> bool {
        let old = self.get(&item.id);
        if old.as_ref().is_some_and(|old| !supersedes(&old.meta)) {
            return true;
        }
        let new = (self.reader.parse)(&self.resource, item.json);
        let is_kept = new.is_some();
        match new {
            Some(new) => self.take(new),
            None if old.is_some() => self.remove(&item.id),
            None => {}
        }
        is_kept
    }
}

impl<S> Objects<S> {
    /// Returns once it is known which objects exist, even if that is none because the kind does not.
    pub async fn known(&self) {
        self.standings.subscribe().wait_for(|all| are_known(all)).await.ok();
    }

    /// As [`Self::known`], but fails if Marline has no right to watch the kind. The watch keeps trying.
    pub async fn readable(&self) -> Result<(), ApiError> {
        let refusal = |all: &[Standing]| all.iter().find_map(|standing| standing.refusal.clone());
        let mut standings = self.standings.subscribe();
        let all = standings.wait_for(|all| are_known(all) || refusal(all).is_some()).await;
        all.ok().and_then(|all| refusal(&all)).map_or(Ok(()), Err)
    }

    /// Returns once the API server serves the kind and its objects are known.
    pub async fn served(&self) {
        let is_served = |standing: &Standing| standing.served == Some(true);
        self.standings.subscribe().wait_for(|all| all.iter().all(is_served)).await.ok();
    }

    pub(super) fn is_known(&self) -> bool {
        are_known(&self.standings.borrow())
    }
}

fn are_known(standings: &[Standing]) -> bool {
    standings.iter().all(|standing| standing.served.is_some())
}
