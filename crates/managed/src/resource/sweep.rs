//! Polls for a driver that batches. They fall due together, and the first reads for all, so that only the
//! resources that have changed need a look of their own.

use futures::future::join_all;
use marline_refs::Id;
use tokio::time::Instant;

use super::{Memory, ResourceController};
use crate::{
    config::{Link, link::READ_LIMIT},
    driver::Connection,
};

/// How many resources are read, and held twice, at a time.
const AT_ONCE: usize = 500;

impl ResourceController {
    /// If `id` is due, settles the polls of all that are due through the same config.
    pub(super) async fn sweep(&self, id: &Id) {
        let due_config = || self.memories.lock().get(id)?.due_through(Instant::now()).cloned();
        let (configs, Some(config)) = (&self.family.configs, due_config()) else { return };
        let Ok(settings) = configs.settings(id, &config).await else { return };
        let link = configs.links.get(&config, settings);
        let _sweeping = link.sweeping.lock().await;
        if due_config().is_none() {
            return;
        }
        let now = Instant::now();
        let is_due = |(_, memory): &(&Id, &Memory)| memory.due_through(now) == Some(&config);
        let due: Vec<Id> = self.memories.lock().iter().filter(is_due).map(|(id, _)| id.clone()).collect();
        let connection = self.family.connect(&config, &link).await.ok();
        for ids in due.chunks(AT_ONCE) {
            join_all(ids.iter().map(|id| self.poll(id, &link, connection))).await;
        }
    }

    async fn poll(&self, id: &Id, link: &Link, connection: Option<&dyn Connection>) {
        self.family.runtime.client.leading().await;
        let known = self.memories.lock().get(id).and_then(|memory| memory.record.observed.clone());
        let current = match connection.zip(known) {
            Some((connection, known)) => {
                link.read(READ_LIMIT, connection.read(&self.ty.name, &known)).await.ok().flatten()
            }
            None => None,
        };
        match self.memories.lock().get_mut(id) {
            Some(memory) if current.is_some() && current == memory.record.observed => {
                memory.poll_at = Some(self.family.next_poll(memory.interval));
                memory.repairs = None;
            }
            Some(memory) => memory.settled = None,
            None => {}
        }
    }
}

impl Memory {
    /// Its config, if all was well at the last look and the next is due.
    fn due_through(&self, now: Instant) -> Option<&Id> {
        let is_due = self.settled.is_some() && self.poll_at.is_some_and(|at| at <= now);
        self.record.binding.config.as_ref().filter(|_| is_due)
    }
}
