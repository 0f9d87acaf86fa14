//! The one watch of a kind, however many rules name it.

mod reconcile;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::{FutureExt, StreamExt, stream};
use marline_api::status::{Problem, Reason};
use marline_kong::KongKind;
use marline_refs::{Facet, Id};
use marline_runtime::{Controller, Failure, Object, Objects, Tasks, View, backoff};
use tokio::time::{sleep, timeout};

use super::{
    plan::Plan,
    rights,
    seen::{Pool, Seen},
    shared::Shared,
};

/// A kind that is not listed within this long, as when its conversion webhook is down, holds up no other.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Watch {
    pub plan: Arc<Plan>,
    shared: Arc<Shared>,
    objects: Arc<Objects<Seen>>,
    tasks: Tasks,
    has_caught_up: AtomicBool,
    is_overdue: AtomicBool,
    is_stopped: AtomicBool,
}

/// What a watch knows of one object.
pub enum Lookup {
    Found(Arc<Object<Seen>>),
    Missing,
    /// Marline cannot watch its kind.
    Unknown,
}

impl Watch {
    pub fn start(shared: &Arc<Shared>, plan: Plan) -> Arc<Self> {
        let (plan, tasks) = (Arc::new(plan), Tasks::default());
        let has_fields = !plan.rules.is_empty()
            || plan.kong.is_some_and(|kind| kind.is_plugin() || kind == KongKind::Consumer);
        let (for_reading, for_edges, pool) = (plan.clone(), plan.clone(), Pool::default());
        shared.guard.learn(&plan.resource);
        let objects = Objects::projected(
            &shared.runtime,
            plan.resource.clone().facet(Facet::Guarded),
            if has_fields { View::Whole } else { View::Metadata },
            &tasks,
            move |id, meta, json| Seen::read(&for_reading, &pool, id, meta, json),
            move |id, seen| seen.edges(&for_edges, id),
        );
        let (has_caught_up, is_overdue, is_stopped) = Default::default();
        let watch = Arc::new(Self {
            plan,
            shared: shared.clone(),
            objects,
            tasks,
            has_caught_up,
            is_overdue,
            is_stopped,
        });
        watch.tasks.spawn_until_stopped(watch.clone().catch_up());
        watch
    }

    /// Takes the kind out of the graph. Its findings stay, so protection outlasts a change of plan.
    pub async fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
        self.tasks.stop().await;
        self.objects.retire();
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(SeqCst)
    }

    /// Whether the ledger has every object of the kind, as this plan sees it.
    pub fn has_caught_up(&self) -> bool {
        self.has_caught_up.load(SeqCst) && !self.is_stopped()
    }

    /// Fails if Marline cannot watch the kind.
    pub fn check_readable(&self) -> Result<(), Problem> {
        match self.objects.readable().now_or_never() {
            Some(Err(_)) => Err(rights::lacking("list and watch", &self.plan.resource)),
            None if self.is_overdue.load(SeqCst) => Err(Reason::Waiting.because(format_args!(
                "the API server has yet to list the kind {}; Marline's log has any errors",
                self.plan.resource.kind.name
            ))),
            _ => Ok(()),
        }
    }

    /// Fails while the objects are being listed.
    pub fn look_up(&self, id: &Id) -> Result<Lookup, Failure> {
        let is_listed = self.objects.known().now_or_never().is_some();
        match self.objects.get(&id.facet(Facet::Guarded)) {
            _ if self.is_stopped() => Err(Failure::Stale),
            Some(object) => Ok(Lookup::Found(object)),
            None if self.check_readable().is_err() => Ok(Lookup::Unknown),
            None if is_listed => Ok(Lookup::Missing),
            None => Err(Failure::Stale),
        }
    }

    /// Enters every object into the ledger before any is worked on, so that there is a moment from which
    /// what the ledger lacks does not exist.
    async fn catch_up(self: Arc<Self>) {
        let (shared, kind) = (&self.shared, &self.plan.resource.kind);
        if !matches!(timeout(PATIENCE, self.objects.readable()).await, Ok(Ok(()))) {
            self.is_overdue.store(true, SeqCst);
            shared.announce_progress();
            self.objects.known().await;
        }
        let this = &self;
        let enter = |object: Arc<Object<Seen>>| async move {
            for failures in 0.. {
                let Some(object) = this.objects.get(&object.id) else { break };
                let outcome = this.enter(&object).await;
                if !matches!(outcome, Err(Failure::Stale)) {
                    return this.note(&object, &outcome);
                }
                sleep(backoff::delay(failures, Duration::from_millis(5), Duration::from_secs(5))).await;
            }
        };
        stream::iter(self.objects.all()).for_each_concurrent(self.limits().lane, enter).await;
        shared.keep_only(kind, |id| self.objects.get(&id.facet(Facet::Guarded)).is_some());
        self.has_caught_up.store(true, SeqCst);
        shared.announce_progress();
        self.tasks.run(self.clone());
    }
}
