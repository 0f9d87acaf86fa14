//! The one watch of a kind, and the controller that nudges its objects and warns of their broken references.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::{FutureExt, StreamExt, stream};
use http::Method;
use marline_api::{
    meta::Partial,
    rule::{Baseline, NUDGE, Nudge},
    status::Reason,
};
use marline_kong::KongKind;
use marline_refs::{Facet, Id, Input};
use marline_runtime::{Controller, Failure, Limits, Object, Objects, Severity, Tasks, View, backoff};
use serde_json::json;
use tokio::time::sleep;
use tracing::{debug, warn};

use super::{
    assess::{Assessment, Assessor, covering, names},
    ledger::{Broken, Finding},
    memos::{Memo, number},
    plan::Plan,
    seen::Seen,
    shared::Shared,
};

/// How often an object is looked at while it refers to a kind that Marline may not watch.
const BLIND_POLL: Duration = Duration::from_secs(20);

pub struct Watch {
    pub plan: Arc<Plan>,
    shared: Arc<Shared>,
    objects: Arc<Objects<Seen>>,
    tasks: Tasks,
    has_caught_up: AtomicBool,
    is_stopped: AtomicBool,
}

/// What a watch knows of one object.
pub enum Lookup {
    Found(Arc<Object<Seen>>),
    Missing,
    /// Marline may not watch its kind.
    Refused,
}

/// What is left to do once an object is in the ledger.
#[derive(Default)]
struct Due {
    /// With the inputs that have changed, and the baseline that holds once it is sent.
    nudge: Option<(Nudge, Vec<Input>, Baseline)>,
    broken: Vec<Broken>,
    missing: Vec<Id>,
    is_partial: bool,
}

impl Watch {
    pub fn start(shared: &Arc<Shared>, plan: Plan) -> Arc<Self> {
        let (plan, tasks) = (Arc::new(plan), Tasks::default());
        let has_fields = !plan.rules.is_empty()
            || plan.kong.is_some_and(|kind| kind.is_plugin() || kind == KongKind::Consumer);
        let (for_reading, for_edges) = (plan.clone(), plan.clone());
        let objects = Objects::projected(
            &shared.runtime,
            plan.resource.clone().facet(Facet::Guarded),
            if has_fields { View::Whole } else { View::Metadata },
            &tasks,
            move |id, meta, json| Seen::read(&for_reading, id, meta, json),
            move |id, seen| seen.edges(&for_edges, id),
        );
        let (has_caught_up, is_stopped) = Default::default();
        let watch =
            Arc::new(Self { plan, shared: shared.clone(), objects, tasks, has_caught_up, is_stopped });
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

    pub fn is_refused(&self) -> bool {
        matches!(self.objects.readable().now_or_never(), Some(Err(_)))
    }

    /// Fails while the objects are still being listed.
    pub fn look_up(&self, id: &Id) -> Result<Lookup, Failure> {
        let readable = self.objects.readable().now_or_never().ok_or(Failure::Stale)?;
        match self.objects.get(&id.facet(Facet::Guarded)) {
            _ if self.is_stopped() => Err(Failure::Stale),
            Some(object) => Ok(Lookup::Found(object)),
            None => Ok(readable.map_or(Lookup::Refused, |()| Lookup::Missing)),
        }
    }

    /// Enters every object into the ledger before any is worked on, so that there is a moment from which
    /// what the ledger lacks does not exist.
    async fn catch_up(self: Arc<Self>) {
        let (shared, kind) = (&self.shared, &self.plan.resource.kind);
        if self.objects.readable().await.is_err() {
            shared.announce_progress();
            self.objects.known().await;
        }
        let this = &self;
        let enter = |object: Arc<Object<Seen>>| async move {
            for failures in 0.. {
                let Some(object) = this.objects.get(&object.id) else { break };
                match this.enter(&object).await {
                    Ok(_) => break,
                    Err(failure) => debug!(object = %object.id, ?failure, "cannot assess it yet"),
                }
                sleep(backoff::delay(failures, Duration::from_millis(5), Duration::from_secs(5))).await;
            }
        };
        stream::iter(self.objects.all()).for_each_concurrent(Self::LIMITS.lane, enter).await;
        shared.keep_only(kind, |id| self.objects.get(&id.facet(Facet::Guarded)).is_some());
        self.has_caught_up.store(true, SeqCst);
        shared.announce_progress();
        self.tasks.run(self.clone());
    }

    /// Assesses `object`, and records that in the ledger. It writes nothing itself.
    async fn enter(&self, object: &Object<Seen>) -> Result<Due, Failure> {
        let (shared, plan, id) = (&*self.shared, &*self.plan, object.id.facet(Facet::Own));
        let seen = object.spec.as_ref().map_err(Clone::clone)?;
        let (rules, is_partial) = covering(shared, plan, &id)?;
        if rules.is_empty() && plan.kong.is_none() {
            shared.record(&id, None);
            return Ok(Due { is_partial, ..Due::default() });
        }
        shared.memos.load().await?;
        let nudges = rules.iter().any(|rule| rule.spec.nudge);
        let key = if nudges { Some(shared.runtime.digest_key().await?) } else { None };
        let inputs = self.objects.inputs(object).await?;
        // The inputs are those of the newest references, and an annotation changes no generation.
        if self.objects.newest(object)?.spec != object.spec {
            return Err(Failure::Stale);
        }
        let found = Assessment { is_partial, ..Assessment::default() };
        let Assessment { claims, broken, readings, unmarked, missing, is_partial } =
            Assessor { shared, plan, object, inputs: &inputs, key, found }.assess(seen, &rules)?;

        let memo = number(&object.meta.uid);
        let finding =
            Finding { rules: names(&rules), claims: claims.into(), broken: broken.clone().into(), memo };
        shared.record(&id, Some(finding));
        shared.guard.check(unmarked);

        let Memo { baseline: last, warnings } = shared.memos.get(memo);
        let values = readings.iter().map(|(name, reading, _)| (*name, *reading));
        let (next, nudge) = Baseline::next(last.as_ref(), values, seen.nudge);
        let Some(nudge) = nudge.filter(|_| !readings.is_empty()) else {
            shared.memos.set(memo, Memo { baseline: (!readings.is_empty()).then_some(next), warnings });
            return Ok(Due { nudge: None, broken, missing, is_partial });
        };
        let has_changed = |name: &u64| last.as_ref().and_then(|last| last.value(*name)) != next.value(*name);
        let changed =
            readings.into_iter().filter(|(name, ..)| has_changed(name)).map(|(.., input)| input).collect();
        Ok(Due { nudge: Some((nudge, changed, next)), broken, missing, is_partial })
    }

    async fn nudge(
        &self,
        object: &Object<Seen>,
        due: Option<(Nudge, Vec<Input>, Baseline)>,
    ) -> Result<(), Failure> {
        let (shared, id) = (&self.shared, object.id.facet(Facet::Own));
        let Some((nudge, changed, baseline)) = due else {
            shared.set_unnudged(&id, None);
            return Ok(());
        };
        shared.runtime.check_order(&object.id, &changed).await?;
        let patch = json!({"metadata": {"annotations": {NUDGE: nudge.to_string()}}});
        match shared.runtime.client.write(Method::PATCH, &self.plan.resource.path(&id), &patch).await {
            Err(error) if matches!(error.code, 404 | 409 | 429) => Err(Failure::Stale),
            Err(error) => {
                let problem = Reason::ReconcileError.because(error).within(format_args!("cannot nudge {id}"));
                shared.set_unnudged(&id, Some(problem.clone()));
                Err(Failure::Transient(problem))
            }
            Ok(_) => {
                let memo = number(&object.meta.uid);
                shared.memos.set(memo, Memo { baseline: Some(baseline), ..shared.memos.get(memo) });
                shared.set_unnudged(&id, None);
                Ok(())
            }
        }
    }

    /// Sends an event for each of the `broken` references that has had none.
    async fn warn(&self, object: &Object<Seen>, broken: &[Broken], missing: &[Id]) -> Result<(), Failure> {
        let (Shared { runtime, memos, .. }, key) = (&*self.shared, number(&object.meta.uid));
        let (memo, warnings) =
            (memos.get(key), broken.iter().map(|broken| number(&broken.problem.to_string())));
        let warnings: Box<[_]> = warnings.collect();
        let new = broken.iter().zip(&warnings).filter(|(_, warning)| !memo.warnings.contains(warning));
        let new: Vec<_> = new.map(|(broken, _)| &broken.problem).collect();
        // Two objects that are applied together arrive by two watches, in either order.
        for id in missing.iter().filter(|_| !new.is_empty()) {
            let path = self.shared.watch(&id.kind).map(|watch| watch.plan.resource.path(id));
            if let Some(path) = path.filter(|_| marline_api::names::is_dns_subdomain(&id.name))
                && let Ok(Some(Partial { .. })) = runtime.client.get(&path, View::Metadata).await
            {
                return Err(Failure::Stale);
            }
        }
        for problem in new {
            let (reason, message) = (problem.reason.to_string(), problem.to_string());
            warn!(object = %object.id, %reason, "{message}");
            runtime.event(&self.plan.resource, &object.meta, Severity::Warning, &reason, &message).await;
        }
        memos.set(key, Memo { warnings, ..memo });
        Ok(())
    }
}

impl Controller for Watch {
    type Spec = Seen;

    const LIMITS: Limits = Limits { lane: 16, total: 32 };

    fn objects(&self) -> &Objects<Seen> {
        &self.objects
    }

    async fn reconcile(&self, object: &Object<Seen>) -> Result<Option<Duration>, Failure> {
        let Due { nudge, broken, missing, is_partial } = self.enter(object).await?;
        let nudged = self.nudge(object, nudge).await;
        self.warn(object, &broken, &missing).await?;
        nudged.map(|()| is_partial.then_some(BLIND_POLL))
    }

    async fn forget(&self, id: &Id) {
        self.shared.record(&id.facet(Facet::Own), None);
    }
}
