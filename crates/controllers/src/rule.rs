//! ReferenceRules, and with them everything that Marline does about other controllers' objects.
//!
//! ```text
//! rules, CRDs ──► plan ──► a watch for each kind ──► assess ──► nudges, events ──► memos
//!                                                      └──► ledger ──► guard (marks), status, metric
//! ```
//!
//! Kong's kinds are planned even without a rule, so that their broken references are always reported.

mod assess;
mod guard;
mod ledger;
mod marked;
mod memos;
mod plan;
mod policy;
mod rights;
mod seen;
mod shared;
mod supervisor;
mod watch;

use std::{sync::Arc, time::Duration};

use marline_api::{
    rule::{self, Spec},
    status::{READY, Reason, Status},
};
use marline_refs::Id;
use marline_runtime::{Controller, Failure, Limits, Object, Objects, Runtime, Tasks};
use tokio::time::sleep;

pub use self::marked::remove_marks;
use self::{ledger::Tally, supervisor::Supervisor};

/// The least time between two writes of a rule's status, which counts objects that may come by thousands.
const PAUSE: Duration = Duration::from_millis(500);
/// How soon a rule notices that a right has been taken away.
const RECHECK: Duration = Duration::from_mins(1);

/// The controller of ReferenceRules.
pub struct Rules {
    objects: Arc<Objects<Spec>>,
    supervisor: Arc<Supervisor>,
}

impl Rules {
    /// Starts to watch them.
    pub fn watch(runtime: &Arc<Runtime>, tasks: &Tasks) -> Self {
        let objects = Objects::reconciled(runtime, rule::resource(), tasks, |_, _: &Spec, _| Vec::new());
        Self { supervisor: Supervisor::new(objects.clone()), objects }
    }

    /// Starts to watch the kinds that they name, and Kong's. Nothing waits for those.
    pub fn supervise(&self, tasks: &Tasks) {
        tasks.spawn_until_stopped(self.supervisor.clone().run());
    }

    /// Lets the nudges under way finish, and stores what they have changed.
    pub async fn close(&self) {
        self.supervisor.close().await;
    }

    /// Succeeds once all that the rule promises holds, and would after a crash.
    async fn check(&self, object: &Object<Spec>, tally: &mut Option<Tally>) -> Result<(), Failure> {
        let spec = object.spec.as_ref().map_err(Clone::clone)?;
        let (supervisor, shared) = (&self.supervisor, &self.supervisor.shared);
        supervisor.replan().await?;
        let watch = supervisor.watch_of(&object.id, spec).inspect_err(|_| *tally = Some(Tally::default()))?;
        let rule = watch.plan.rule(&object.id).ok_or(Failure::Stale)?;
        shared.check_readable(&watch.plan, rule).map_err(Failure::Transient)?;
        // The watch wakes its rules when it has caught up.
        if !watch.has_caught_up() {
            return Err(Failure::Yielded);
        }
        let counted = shared.ledger.lock().tally(&spec.target, &object.id.name);
        shared.memos.save().await?;
        *tally = Some(counted);
        if spec.protect {
            supervisor.arm().await?;
            shared.guard.flush(shared).await;
        }
        rule.problem.clone().map_or(Ok(()), Err)?;
        // A review counts as a write, so a rule that has passed one is not reviewed at every start.
        if !(object.status.is(READY) && object.status.observed_generation == object.meta.generation) {
            rights::review(&shared.runtime.client, &watch.plan, rule).await?;
        }
        shared.ledger.lock().trouble(spec).map_or(Ok(()), |problem| Err(Failure::Transient(problem)))
    }
}

impl Controller for Rules {
    type Spec = Spec;

    fn limits(&self) -> Limits {
        Limits { lane: 16, total: 16 }
    }

    fn objects(&self) -> &Objects<Spec> {
        &self.objects
    }

    async fn reconcile(&self, object: &Object<Spec>) -> Result<Option<Duration>, Failure> {
        let mut tally = None;
        let only = self.objects.runtime.client.reach.namespaces().map(|namespaces| {
            format!("it holds only in the namespaces {}", Vec::from_iter(namespaces.clone()).join(", "))
        });
        let outcome =
            self.check(object, &mut tally).await.map(|()| (Reason::Available, only.unwrap_or_default()));
        let count = |status: &mut Status| {
            if let Some(Tally { objects, broken, examples }) = tally {
                status.set("objects", objects);
                status.set("brokenReferences", broken);
                status.set("broken", Some(examples).filter(|examples| !examples.is_empty()));
            }
        };
        self.objects.conclude(object, READY, outcome, count).await?;
        if self.objects.newest(object)?.status != object.status {
            sleep(PAUSE).await;
        }
        Ok(Some(RECHECK))
    }

    async fn forget(&self, _: &Id) {
        self.supervisor.shared.changes.notify_one();
    }
}
