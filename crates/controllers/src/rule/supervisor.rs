//! Keeps the watches and the admission policies in step with the rules and the CRDs.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use futures::future::join_all;
use marline_api::rule::Spec;
use marline_refs::Id;
use marline_runtime::{Failure, Objects, backoff};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::warn;

use super::{
    plan::{Planner, Plans},
    policy::Policy,
    shared::{Shared, Unknown},
    watch::Watch,
};
use crate::kong;

/// How often the policies are checked, and with every fifth time the marks that no watch tells of.
const ROUND: Duration = Duration::from_mins(1);
/// Discovery follows a CRD within this long.
const DISCOVERY_LAG: Duration = Duration::from_secs(2);

pub struct Supervisor {
    pub shared: Arc<Shared>,
    /// Held while the watches are changed. There is none once they are closed.
    planner: tokio::sync::Mutex<Option<Planner>>,
    in_use: Policy,
    kong: Policy,
}

impl Supervisor {
    pub fn new(rules: Arc<Objects<Spec>>) -> Arc<Self> {
        let runtime = rules.runtime.clone();
        Arc::new(Self {
            shared: Arc::new(Shared::new(rules)),
            in_use: Policy::new(&runtime.client, include_str!("in-use.yaml")),
            kong: Policy::new(&runtime.client, kong::POLICY),
            planner: Some(Planner::new(runtime)).into(),
        })
    }

    /// Never returns.
    pub async fn run(self: Arc<Self>) {
        let shared = &self.shared;
        // Until the rules are known, a mark that looks unused may not be.
        shared.rules.known().await;
        tokio::join!(self.tend_forever(), shared.guard.run(shared), shared.memos.run());
    }

    pub async fn close(&self) {
        self.planner.lock().await.take();
        let watches: Vec<_> = self.shared.watches.lock().values().cloned().collect();
        join_all(watches.iter().map(|watch| watch.stop())).await;
        self.shared.memos.save().await.ok();
    }

    /// Makes the watches those that the rules and CRDs call for.
    pub async fn replan(&self) -> Result<(), Failure> {
        let (shared, mut planner) = (&self.shared, self.planner.lock().await);
        let Plans { mut kinds, idle } =
            planner.as_mut().ok_or(Failure::Yielded)?.plan(&shared.rules.all()).await?;
        let mut outdated: Vec<_> = shared.watches.lock().values().cloned().collect();
        outdated.retain(|watch| {
            let kind = &watch.plan.resource.kind;
            kinds.get(kind) != Some(&*watch.plan) || kinds.remove(kind).is_none()
        });
        if outdated.is_empty() && kinds.is_empty() && idle == *shared.idle.lock() {
            return Ok(());
        }
        join_all(outdated.iter().map(|watch| watch.stop())).await;
        {
            let mut watches = shared.watches.lock();
            watches.retain(|_, watch| !watch.is_stopped());
            watches.extend(kinds.into_iter().map(|(kind, plan)| (kind, Watch::start(shared, plan))));
            *shared.idle.lock() = idle;
        }
        for kind in outdated.iter().map(|watch| &watch.plan.resource.kind) {
            if shared.watch(kind).is_none() {
                shared.keep_only(kind, |_| false);
            }
        }
        shared.announce_progress();
        Ok(())
    }

    /// The watch that serves the rule `id` as it is in `spec`.
    pub fn watch_of(&self, id: &Id, spec: &Spec) -> Result<Arc<Watch>, Failure> {
        if let Some(problem) = self.shared.idle.lock().get(id) {
            return Err(problem.clone().into());
        }
        let is_current = |watch: &Arc<Watch>| watch.plan.rule(id).is_some_and(|rule| rule.spec == *spec);
        self.shared.watch(&spec.target).filter(is_current).ok_or(Failure::Stale)
    }

    /// Returns once the API server refuses to delete what is marked.
    pub async fn arm(&self) -> Result<(), Failure> {
        sleep_until(self.in_use.install().await?).await;
        Ok(())
    }

    async fn tend_forever(&self) {
        let mut crd_changes = self.shared.runtime.crd_changes();
        let (mut failures, mut reported, mut rounds) = (0, None, 0);
        let (mut next_round, mut rediscovery) = (Instant::now() + ROUND, None);
        loop {
            let outcome = self.tend().await;
            let problem = outcome.as_ref().err().and_then(Failure::problem).cloned();
            if problem != reported {
                problem.iter().for_each(|problem| warn!("{problem}"));
                reported = problem;
            }
            failures = if outcome.is_ok() { 0 } else { failures + 1 };
            let retry = backoff::delay(failures, Duration::from_millis(50), Duration::from_secs(20));
            tokio::select! {
                () = sleep(retry), if outcome.is_err() => {}
                () = self.shared.changes.notified() => {}
                _ = crd_changes.changed() => drop(rediscovery.get_or_insert(Instant::now() + DISCOVERY_LAG)),
                () = sleep_until(rediscovery.unwrap_or(next_round)) => {
                    if let Some(planner) = &mut *self.planner.lock().await {
                        planner.rediscover().await;
                    }
                    rediscovery = None;
                }
            }
            if next_round <= Instant::now() {
                (next_round, rounds) = (Instant::now() + ROUND, rounds + 1);
                self.shared.may_have_leftovers.fetch_or(rounds % 5 == 0, SeqCst);
                tokio::join!(self.in_use.doubt(), self.kong.doubt());
            }
        }
    }

    async fn tend(&self) -> Result<(), Failure> {
        self.replan().await?;
        let has_plugins = kong::kinds(&self.shared.runtime).any(|kind| kind.is_plugin());
        let validated =
            if has_plugins { self.kong.install().await.map(drop) } else { self.kong.remove().await };
        self.tidy().await.and(validated)
    }

    /// Removes what no rule calls for any more.
    async fn tidy(&self) -> Result<(), Failure> {
        let shared = &self.shared;
        // A rule that has just gone still counts until the watches have followed.
        let protects = || {
            let is_planned = shared
                .watches
                .lock()
                .values()
                .any(|watch| watch.plan.rules.iter().any(|rule| rule.spec.protect));
            is_planned || shared.rules.all().iter().flat_map(|rule| &rule.spec).any(|spec| spec.protect)
        };
        if protects() {
            self.in_use.install().await?;
        }
        if matches!(shared.unknown(|spec| spec.protect), Unknown::All) {
            return Ok(());
        }
        if shared.may_have_leftovers.swap(false, SeqCst) {
            let sweep = async {
                // The policy goes last, so while there is none there are no marks.
                if self.in_use.exists().await? {
                    shared.guard.sweep(shared).await?;
                }
                shared.forget_strays().await
            };
            sweep.await.inspect_err(|_| shared.may_have_leftovers.store(true, SeqCst))?;
        }
        if protects() { Ok(()) } else { self.in_use.remove().await }
    }
}
