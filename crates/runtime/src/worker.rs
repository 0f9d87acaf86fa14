//! Drains a kind's queue into its controller.

use std::{collections::HashSet, panic::AssertUnwindSafe, pin::pin, sync::Arc, time::Duration};

use futures::FutureExt;
use marline_api::status::Reason;
use marline_refs::Id;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::debug;

use crate::{
    Failure, Limits, Object, Objects, backoff,
    queue::{Line, Queue},
    vital,
};

/// A reconcile that takes longer is waiting rather than working, and gives its place to the next.
const PATIENCE: Duration = Duration::from_secs(2);
/// How often a reconcile that worked from an outdated view is repeated once its queue has stopped.
const LAST_TRIES: u32 = 4;

/// The logic of one kind.
pub trait Controller: Send + Sync + 'static {
    /// The spec of its objects.
    type Spec: Send + Sync;

    /// Its objects, from [`Objects::reconciled`].
    fn objects(&self) -> &Objects<Self::Spec>;

    /// How many of its reconciles may run at once. The default suits those that only wait for the API server.
    fn limits(&self) -> Limits {
        let window = self.objects().runtime.client.window();
        Limits { lane: window, total: 2 * window }
    }

    /// Makes the world match `object`, and says when to look again if nothing changes.
    fn reconcile(
        &self,
        object: &Object<Self::Spec>,
    ) -> impl Future<Output = Result<Option<Duration>, Failure>> + Send;

    /// Drops what it holds for `id`, which is gone.
    fn forget(&self, _id: &Id) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// Tasks that stop together. Each is [`vital`].
#[derive(Clone, Default)]
pub struct Tasks {
    stop: CancellationToken,
    tracker: TaskTracker,
}

impl Tasks {
    /// Reconciles the objects of `controller`, once they are all known, until stopped.
    pub fn run<C: Controller>(&self, controller: Arc<C>) {
        let stop = self.stop.clone();
        self.tracker.spawn(vital(async move {
            let turns = TaskTracker::new();
            stop.run_until_cancelled(dispatch(&controller, &turns, &stop)).await;
            turns.close();
            turns.wait().await;
        }));
    }

    /// Runs `task` until it ends or these tasks are stopped.
    pub fn spawn_until_stopped(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.stop.clone().run_until_cancelled_owned(vital(task)));
    }

    /// Starts nothing new.
    pub(crate) fn cancel(&self) {
        self.stop.cancel();
    }

    /// Starts nothing new, and returns when the reconciles under way have finished.
    pub async fn stop(&self) {
        self.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}

async fn dispatch<C: Controller>(controller: &Arc<C>, turns: &TaskTracker, stop: &CancellationToken) {
    let objects = controller.objects();
    objects.served().await;
    let all = objects.all();
    let has_backlog = all.len() > controller.limits().lane;
    let unsettled: HashSet<Id> =
        all.into_iter().filter(|object| !object.is_settled()).map(|object| object.id.clone()).collect();
    let signal = objects.with_queue(move |queue| {
        queue.open(Instant::now(), |id| unsettled.contains(id));
        queue.signal.clone()
    });
    // Each kind asks for itself, since a provider's kinds start long after the others.
    let hurry = async {
        if has_backlog {
            objects.runtime.hurry_missed_changes(&objects.resource.kind).await;
        }
    };
    tokio::join!(hurry, give_turns(controller, turns, &signal, stop));
}

async fn give_turns<C: Controller>(
    controller: &Arc<C>,
    turns: &TaskTracker,
    signal: &Notify,
    stop: &CancellationToken,
) {
    let objects = controller.objects();
    loop {
        // After a restore, what is held is of no use until it has been listed again.
        objects.known().await;
        let now = Instant::now();
        while let Some((id, line)) = objects.with_queue(|queue| queue.pop(controller.limits(), now)) {
            turns.spawn(vital(turn(controller.clone(), id, line, stop.clone())));
        }
        let due = objects.with_queue(|queue| queue.next_due(now));
        tokio::select! {
            () = signal.notified() => {}
            () = async { sleep_until(due.unwrap_or_else(Instant::now)).await }, if due.is_some() => {}
        }
    }
}

async fn turn<C: Controller>(controller: Arc<C>, id: Id, line: Line, stop: CancellationToken) {
    let objects = controller.objects();
    let (object, start) = (objects.get(&id), Instant::now());
    let work = async {
        match &object {
            Some(object) => reconcile(&*controller, object.clone(), &stop).await,
            None => controller.forget(&id).map(|()| Ok(None)).await,
        }
    };
    let mut work = pin!(AssertUnwindSafe(work).catch_unwind());
    let mut quick = timeout(PATIENCE, &mut work).await;
    // The next in its place would only add to the load of a slow API server.
    while quick.is_err() && objects.runtime.client.is_server_slow() {
        quick = timeout(PATIENCE, &mut work).await;
    }
    objects.with_queue(|queue| queue.vacate(&line));
    let outcome = match quick {
        Ok(outcome) => outcome,
        Err(_) => work.await,
    };
    let outcome =
        outcome.unwrap_or_else(|_| Err(Failure::Transient(Reason::ReconcileError.because("panicked"))));
    let result = match &outcome {
        Ok(_) | Err(Failure::Blocked(_)) => "done",
        Err(Failure::Transient(_)) => "failed",
        Err(Failure::Stale | Failure::Yielded) => "postponed",
    };
    debug!(object = %id, result, problem = outcome.as_ref().err().and_then(Failure::problem).map(|p| p.to_string()), "reconciled");
    let metrics = &objects.runtime.client.metrics;
    metrics.count_reconcile(&id.kind, result, start.elapsed());
    objects.runtime.index.lock().end_turn(&id);
    objects.with_queue(|queue| {
        queue.account(&id, &outcome).inspect(|changed| metrics.time_propagation(&id.kind, changed.elapsed()));
        queue.finish(&id, &outcome, Instant::now());
        if object.is_none() {
            queue.dismiss(&id);
        }
    });
}

/// After a `stop` no queue repeats a reconcile and no watch mends its view, so a change that has been made
/// outside would go unreported. This then does both.
async fn reconcile<C: Controller>(
    controller: &C,
    mut object: Arc<Object<C::Spec>>,
    stop: &CancellationToken,
) -> Result<Option<Duration>, Failure> {
    let mut tries = 0;
    loop {
        let outcome = controller.reconcile(&object).await;
        if !matches!(outcome, Err(Failure::Stale)) || !stop.is_cancelled() || tries == LAST_TRIES {
            return outcome;
        }
        sleep(backoff::delay(tries, Duration::from_millis(5), PATIENCE)).await;
        object = controller.objects().refresh(&object).await?;
        tries += 1;
    }
}

impl<S> Objects<S> {
    pub(crate) fn with_queue<T>(&self, work: impl FnOnce(&mut Queue) -> T) -> T {
        work(self.runtime.index.lock().queues.entry(self.resource.kind.clone()).or_default())
    }
}
