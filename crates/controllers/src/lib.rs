//! One controller for each of Marline's own kinds.

pub mod drivers;
mod kong;
pub mod kong_sync;
pub mod provider;
pub mod rule;
pub mod templated_secret;
mod workload;

use std::{path::PathBuf, sync::Arc, time::Duration};

use marline_api::{Json, status::Reason};
use marline_runtime::{
    Controller, Failure, Runtime, Tasks, backoff,
    crds::{self, Installer},
};
use tokio::{sync::oneshot, time::sleep};
use tracing::warn;

use crate::{provider::Providers, rule::Rules, templated_secret::TemplatedSecrets};

/// How the operator was told to run.
pub struct Options {
    /// Where provider binaries are found, and downloaded to.
    pub plugin_dir: PathBuf,
    /// Whether Stakater Reloader's annotations restart workloads too.
    pub reloader_annotations: bool,
}

/// The controllers that run tasks of their own.
pub struct Running {
    providers: Arc<Providers>,
    rules: Arc<Rules>,
}

impl Running {
    /// Lets their work finish. Call it after the tasks that they were started on have stopped.
    pub async fn close(&self) {
        tokio::join!(self.providers.close(), self.rules.close());
    }
}

/// Installs Marline's own kinds and runs their controllers on `tasks`. Returns once each has caught up
/// or waits for a person.
pub async fn start(runtime: &Arc<Runtime>, options: &Options, tasks: &Tasks) -> Running {
    marline_managed::stand_in(runtime).await;
    let [templates_crd, providers_crd, rules_crd] = marline_schema::builtin_crds();
    let providers = Arc::new(Providers::watch(runtime, &options.plugin_dir, tasks));
    let templates = Arc::new(TemplatedSecrets::watch(runtime, tasks));
    let rules = Arc::new(Rules::watch(runtime, tasks));
    tokio::join!(
        serve(templates, templates_crd, tasks),
        serve(providers.clone(), providers_crd, tasks),
        serve(rules.clone(), rules_crd, tasks),
    );
    rules.supervise(tasks);
    // After the templates, so that a workload knows which of its inputs are about to change.
    workload::start(runtime, options.reloader_annotations, tasks).await;
    kong_sync::start(runtime, tasks);
    Running { providers, rules }
}

/// Keeps `crd` installed, and runs `controller` from the moment that the CRD is Marline's.
async fn serve<C: Controller>(controller: Arc<C>, crd: Json, tasks: &Tasks) {
    let (settled, has_settled) = oneshot::channel::<()>();
    let (runtime, spawner) = (controller.objects().runtime.clone(), tasks.clone());
    tasks.spawn_until_stopped(async move {
        let (installer, id) = (Installer::new(&runtime, "marline"), crds::id(&crd));
        let (mut changes, mut settled, mut idle) = (runtime.crd_changes(), Some(settled), Some(controller));
        let (mut failures, mut reported) = (0, None);
        loop {
            let outcome = installer.ensure(&id, || crd.clone()).await;
            let problem = outcome.as_ref().err().and_then(Failure::problem).cloned();
            if problem != reported {
                problem.iter().for_each(|problem| warn!("{problem}"));
                reported = problem;
            }
            if matches!(outcome, Err(Failure::Transient(_) | Failure::Stale)) {
                sleep(backoff::delay(failures, Duration::from_millis(20), Duration::from_secs(20))).await;
                failures += 1;
                continue;
            }
            // Stored objects may hold a new schema back, and are served under the old one meanwhile.
            let is_held = reported.as_ref().is_some_and(|problem| problem.reason == Reason::BreakingChange);
            let was_served = runtime.crd(&id).is_some_and(|crd| crd.annotation(crds::SERVED_BY).is_some());
            if let Some(controller) = idle.take_if(|_| outcome.is_ok() || (is_held && was_served)) {
                controller.objects().served().await;
                spawner.run(controller);
            }
            drop(settled.take());
            failures = 0;
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep(Duration::from_secs(10)), if is_held => {}
            }
        }
    });
    has_settled.await.ok();
}
