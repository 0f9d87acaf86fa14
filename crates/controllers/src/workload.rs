//! Restarts a workload when what it reads changes.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use marline_api::{
    meta::Meta,
    status::{Problem, Reason},
    workload::{self, Step, Workload},
};
use marline_refs::{Access, Id};
use marline_runtime::{Controller, Failure, Object, Objects, Runtime, Severity, Tasks, View};
use parking_lot::Mutex;
use tracing::{info, warn};

/// The controller of one kind of workload.
pub struct Workloads {
    objects: Arc<Objects<Workload>>,
    /// A workload's status is not Marline's, so this is what keeps an event from being repeated.
    reported: Mutex<HashMap<Id, Vec<Problem>>>,
}

impl Workloads {
    /// Starts to watch each kind.
    pub fn watch(runtime: &Arc<Runtime>, reloader_annotations: bool, tasks: &Tasks) -> Vec<Arc<Self>> {
        let project = move |id: &Id, meta: &mut Meta, json: &[u8]| {
            let workload =
                Workload::parse(id, meta, json, reloader_annotations).filter(|_| !meta.is_deleting());
            (meta.labels, meta.annotations) = Default::default();
            workload
        };
        let watch = |resource| {
            let objects =
                Objects::projected(runtime, resource, View::Whole, tasks, project, |id, it| it.edges(id));
            runtime.keep_outputs_for(&objects);
            Arc::new(Self { objects, reported: Mutex::default() })
        };
        workload::resources().map(watch).into()
    }

    async fn follow(
        &self,
        object: &Object<Workload>,
        workload: &Workload,
    ) -> Result<Option<Duration>, Failure> {
        let runtime = &self.objects.runtime;
        let (key, matched) = (runtime.digest_key().await?, self.search(&object.id, workload).await?);
        let inputs = self.objects.inputs(object).await?;
        match workload.plan(&inputs, &matched, key, Timestamp::now())? {
            Step::Keep(after) => return Ok(after),
            Step::Note(patch) => self.objects.amend(object, patch).await?,
            Step::Restart(patch, changed) => {
                runtime.check_order(&object.id, &changed).await?;
                self.objects.amend(object, patch).await?;
                let mut sources: Vec<String> = changed.iter().map(|input| input.source.to_string()).collect();
                sources.dedup();
                let message = format!("Restarted for a change to {}", sources.join(", "));
                info!(object = %object.id, "{message}");
                self.objects.event(object, Severity::Normal, "Restarted", &message);
            }
        }
        Ok(None)
    }

    /// The sources that the workload's patterns match, which it reads from now on.
    async fn search(&self, id: &Id, workload: &Workload) -> Result<Vec<Id>, Failure> {
        let (runtime, mut matched) = (&self.objects.runtime, Vec::new());
        for edge in workload.edges(id).iter().filter(|edge| edge.access == Access::Observes) {
            matched.extend(
                runtime.sources_in(&edge.target).await?.into_iter().filter(|id| workload.searches_for(id)),
            );
        }
        runtime.set_found(id, matched.iter().map(|source| Access::Reads.to(source.clone())).collect());
        Ok(matched)
    }

    fn report(&self, object: &Object<Workload>, problems: Vec<Problem>) {
        let mut reported = self.reported.lock();
        let earlier = reported.remove(&object.id).unwrap_or_default();
        for problem in problems.iter().filter(|problem| !earlier.contains(problem)) {
            let severity = if problem.reason == Reason::Waiting {
                Severity::Normal
            } else {
                warn!(object = %object.id, reason = %problem.reason, "{problem}");
                Severity::Warning
            };
            let reason = problem.event.map_or_else(|| problem.reason.to_string(), str::to_owned);
            self.objects.event(object, severity, &reason, &problem.to_string());
        }
        reported.extend((!problems.is_empty()).then(|| (object.id.clone(), problems)));
    }
}

impl Controller for Workloads {
    type Spec = Workload;
    fn objects(&self) -> &Objects<Workload> {
        &self.objects
    }

    async fn reconcile(&self, object: &Object<Workload>) -> Result<Option<Duration>, Failure> {
        let workload = object.spec.as_ref().map_err(Clone::clone)?;
        let outcome = self.follow(object, workload).await;
        if !matches!(outcome, Err(Failure::Stale | Failure::Yielded)) {
            self.objects.review(object);
            let failed = outcome.as_ref().err().and_then(Failure::problem);
            self.report(object, workload.flaws().iter().chain(failed).cloned().collect());
        }
        outcome
    }

    async fn forget(&self, id: &Id) {
        self.reported.lock().remove(id);
    }
}
