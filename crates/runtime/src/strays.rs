//! Notices what a late write has left on a Secret.
//!
//! A write whose connection broke, or a deposed leader's, can arrive after Marline has moved on. It may then
//! create an output under a former name, or mark a Secret whose last user has gone. No edge leads to those.

use std::sync::Arc;

use marline_api::{
    meta::{Meta, Partial},
    output::OWNERSHIP,
    rule::IN_USE,
};
use marline_refs::{Access, Id, Kind};
use memchr::memmem;
use tokio::sync::broadcast;

use crate::{Runtime, index::Index, queue::Priority, watch::Item};

impl Runtime {
    /// The metadata of each Secret that changes and has the marks of protection.
    pub fn marked_secrets(&self) -> broadcast::Receiver<Arc<Meta>> {
        self.marked.subscribe()
    }

    /// Looks at a changed Secret. Nearly all fail a search of the bytes, and are not decoded.
    pub(crate) fn check_stray(&self, index: &mut Index, Item { id, json, .. }: &Item) {
        let mentions = |name: &str| memmem::find(json, name.as_bytes()).is_some();
        let is_marked = self.marked.receiver_count() > 0 && mentions(IN_USE);
        let is_unwanted = index.graph.consumers(Access::Writes, id).len() == 0 && mentions(OWNERSHIP);
        if (is_marked || is_unwanted)
            && let Ok(Partial { metadata }) = serde_json::from_slice(json)
        {
            if is_unwanted {
                index.note_stray(id, &metadata);
            }
            if is_marked {
                self.marked.send(metadata.into()).ok();
            }
        }
    }
}

impl Index {
    /// Tells the controller of `output`, if that is one of Marline's objects.
    fn note_stray(&mut self, output: &Id, meta: &Meta) {
        let Some(owner) = meta.controller() else { return };
        let kind = Kind::new(owner.api_version.split('/').next().unwrap_or_default(), &owner.kind);
        for owner in [&*output.namespace, ""].map(|namespace| kind.id(namespace, &owner.name)) {
            if self.graph.edges(&owner).next().is_some()
                && self.queues.get(&kind).is_some_and(|it| it.is_worked)
            {
                self.wake([&owner], Priority::Routine);
                self.strays.entry(owner).or_default().insert(output.clone());
            }
        }
    }
}
