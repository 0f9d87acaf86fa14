//! Shares the worker processes among namespaces.

use std::{future::pending, panic::resume_unwind, sync::Arc};

use marline_api::templated_secret::Worker;
use marline_runtime::{PerKey, Tasks};
use parking_lot::Mutex;
use tokio::{
    sync::{self, OwnedMutexGuard, Semaphore, SemaphorePermit},
    task::spawn_blocking,
};

/// A namespace gets one at a time, so whatever it renders, the other is there for the rest.
const COUNT: usize = 2;

pub struct Workers {
    idle: Mutex<Vec<Worker>>,
    free: Arc<Semaphore>,
    /// Each namespace queues on its own first. So `free` serves namespaces in turn, not objects.
    lines: PerKey<Arc<str>, sync::Mutex<()>>,
}

/// The right to use a worker once.
pub struct Turn<'a> {
    idle: &'a Mutex<Vec<Worker>>,
    _held: (SemaphorePermit<'a>, OwnedMutexGuard<()>),
}

/// Sends away those who wait for a turn when it is dropped.
struct Opening(Arc<Semaphore>);

impl Drop for Opening {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Workers {
    /// They give turns until `tasks` are stopped, so that a line of slow templates does not delay that.
    pub fn new(tasks: &Tasks) -> Self {
        let free = Arc::new(Semaphore::new(COUNT));
        let opening = Opening(free.clone());
        tasks.spawn_until_stopped(async move {
            let _opening = opening;
            pending().await
        });
        Self { idle: Mutex::default(), free, lines: PerKey::default() }
    }

    pub async fn turn(&self, namespace: &Arc<str>) -> Option<Turn<'_>> {
        let first_in_line = self.lines.get(namespace).lock_owned().await;
        let permit = self.free.acquire().await.ok()?;
        Some(Turn { idle: &self.idle, _held: (permit, first_in_line) })
    }
}

impl Turn<'_> {
    /// Does `work` on a thread that may block.
    pub async fn run<T: Send + 'static>(self, work: impl FnOnce(&mut Worker) -> T + Send + 'static) -> T {
        let mut worker = self.idle.lock().pop().unwrap_or_default();
        let done = spawn_blocking(move || (work(&mut worker), worker)).await;
        let (result, worker) = done.unwrap_or_else(|error| resume_unwind(error.into_panic()));
        self.idle.lock().push(worker);
        result
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_namespace_holds_one_worker_and_goes_to_the_back_for_its_next() {
        let tasks = Tasks::default();
        let (workers, [a, b, c]) = (Workers::new(&tasks), ["a", "b", "c"].map(Arc::from));
        let first = workers.turn(&a).now_or_never().flatten().unwrap();
        let mut again = pin!(workers.turn(&a));
        assert!((&mut again).now_or_never().is_none());
        let _other = workers.turn(&b).now_or_never().flatten().unwrap();

        let mut later = pin!(workers.turn(&c));
        assert!((&mut later).now_or_never().is_none());
        drop(first);
        assert!((&mut again).now_or_never().is_none());
        drop(later.now_or_never().flatten().unwrap());
        assert!(again.now_or_never().flatten().is_some());

        tasks.stop().await;
        assert!(workers.turn(&a).await.is_none());
    }
}
