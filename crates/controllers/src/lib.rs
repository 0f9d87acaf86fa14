//! One controller for each of Marline's own kinds.

pub mod drivers;
mod kong;
pub mod kong_sync;
pub mod provider;
pub mod roster;
pub mod rule;
pub mod templated_secret;
mod workload;

use std::{path::PathBuf, pin::pin, sync::Arc, time::Duration};

use futures::{FutureExt, future::join_all};
use marline_api::{Json, installation::Roster, status::Reason};
use marline_runtime::{
    Controller, Failure, Runtime, Tasks, backoff,
    crds::{self, Installer},
};
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};
use tracing::warn;

use crate::{provider::Providers, rule::Rules, templated_secret::TemplatedSecrets, workload::Workloads};

/// How the operator was told to run.
pub struct Options {
    /// Where provider binaries are found, and downloaded to.
    pub plugin_dir: PathBuf,
    /// Whether Stakater Reloader's annotations restart workloads too.
    pub reloader_annotations: bool,
    /// Who serves what, if this installation is the host.
    pub roster: Option<Roster>,
}

/// All the controllers of one process.
pub struct Controllers {
    runtime: Arc<Runtime>,
    tasks: Tasks,
    roster: Option<Roster>,
    templates: Arc<TemplatedSecrets>,
    providers: Arc<Providers>,
    rules: Arc<Rules>,
    workloads: Vec<Arc<Workloads>>,
}

impl Controllers {
    /// Starts to watch their kinds, on `tasks`.
    pub fn watch(runtime: &Arc<Runtime>, options: &Options, tasks: &Tasks) -> Self {
        Self {
            runtime: runtime.clone(),
            tasks: tasks.clone(),
            roster: options.roster.clone(),
            templates: Arc::new(TemplatedSecrets::watch(runtime, tasks)),
            providers: Arc::new(Providers::watch(runtime, &options.plugin_dir, tasks)),
            rules: Arc::new(Rules::watch(runtime, tasks)),
            workloads: Workloads::watch(runtime, options.reloader_annotations, tasks),
        }
    }

    /// Also watches the kinds that the leader's Providers serve, and returns once all objects are known.
    pub async fn stand_by(&self) {
        self.providers.objects().known().await;
        self.providers.run(&self.tasks);
        tokio::join!(
            self.providers.tried(),
            self.templates.objects().known(),
            self.rules.objects().readable().map(drop),
            self.workloads_known(),
        );
    }

    /// Installs Marline's own kinds and runs their controllers. Returns once each has caught up or waits for
    /// a person.
    pub async fn lead(&self) {
        let Self { runtime, tasks, templates, providers, rules, .. } = self;
        if let Some(roster) = &self.roster {
            roster::publish(runtime, roster, tasks).await;
        }
        if !providers.are_watched() {
            marline_managed::stand_in(runtime).await;
        }
        let [templates_crd, providers_crd, rules_crd] = marline_schema::builtin_crds();
        let run_providers = |providers: Arc<Providers>, tasks: &Tasks| {
            providers.activate();
            providers.run(tasks);
        };
        let run_rules = async {
            // Rules, and Kong's global plugins, are cluster-scoped.
            if !runtime.client.reach.is_guest() {
                tokio::select! {
                    biased;
                    () = serve(rules.clone(), rules_crd, tasks, |rules, tasks| tasks.run(rules)) => {}
                    // Nothing else depends on them, so a role that lacks them holds up nothing else.
                    Err(_) = rules.objects().readable() => {}
                }
            }
        };
        tokio::join!(
            serve(templates.clone(), templates_crd, tasks, TemplatedSecrets::run)
                .map(|()| runtime.stop_expecting_templates()),
            serve(providers.clone(), providers_crd, tasks, run_providers),
            run_rules,
        );
        if !runtime.client.reach.is_guest() {
            rules.supervise(tasks);
            kong_sync::start(runtime, tasks);
        }
        // After the templates, so that a workload knows which of its inputs are about to change.
        self.workloads.iter().for_each(|workloads| tasks.run(workloads.clone()));
        tokio::join!(self.workloads_known(), providers.tried());
    }

    /// Lets their work finish. Changes outside that are still under way after `patience` are asked to end.
    pub async fn close(&self, patience: Duration) {
        let mut close = pin!(async {
            self.tasks.stop().await;
            tokio::join!(self.providers.close(), self.rules.close());
        });
        if timeout(patience, &mut close).await.is_err() {
            self.providers.interrupt();
            close.await;
        }
    }

    async fn workloads_known(&self) {
        join_all(self.workloads.iter().map(|workloads| workloads.objects().readable())).await;
    }
}

/// Keeps `crd` installed, and has `controller` run from the moment that the CRD is Marline's.
async fn serve<C: Controller>(controller: Arc<C>, crd: Json, tasks: &Tasks, run: fn(Arc<C>, &Tasks)) {
    let (settled, has_settled) = oneshot::channel::<()>();
    let (runtime, spawner) = (controller.objects().runtime.clone(), tasks.clone());
    tasks.spawn_until_stopped(async move {
        let (installer, id) = (Installer::new(&runtime, "marline"), crds::id(&crd));
        let (mut changes, mut settled, mut idle) = (runtime.crd_changes(), Some(settled), Some(controller));
        let (mut failures, mut reported) = (0, None);
        loop {
            let is_served = || runtime.crd(&id).is_some_and(|crd| crd.annotation(crds::SERVED_BY).is_some());
            let outcome = match runtime.client.reach.is_guest() {
                false => installer.ensure(&id, || crd.clone()).await,
                true if is_served() => Ok(()),
                true => Err(Reason::Waiting.because(format_args!("the host does not serve {id} yet")).into()),
            };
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
            if let Some(controller) = idle.take_if(|_| outcome.is_ok() || (is_held && is_served())) {
                controller.objects().served().await;
                run(controller, &spawner);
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
