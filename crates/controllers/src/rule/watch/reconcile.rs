//! The work on one object: its entry in the ledger, its nudge, and its warnings.

use std::time::Duration;

use marline_api::{
    meta::Partial,
    names::is_dns_subdomain,
    rule::{Baseline, NUDGE, Nudge},
};
use marline_refs::{Facet, Id, Input};
use marline_runtime::{Controller, Failure, Object, Objects, Severity, View};
use serde_json::json;
use tracing::warn;

use super::Watch;
use crate::rule::{
    assess::{Assessment, Assessor, covering, names},
    ledger::{Broken, Finding},
    memos::{Memo, number},
    seen::Seen,
    shared::Shared,
};

/// How often an object is looked at while it refers to a kind that Marline cannot watch.
const BLIND_POLL: Duration = Duration::from_secs(20);

/// What is left to do once an object is in the ledger.
#[derive(Default)]
pub struct Due {
    /// With the inputs that have changed, and the baseline that holds once it is sent.
    nudge: Option<(Nudge, Vec<Input>, Baseline)>,
    broken: Vec<Broken>,
    missing: Vec<Id>,
    is_partial: bool,
}

impl Watch {
    /// Assesses `object`, and records that in the ledger. It writes nothing itself.
    pub(super) async fn enter(&self, object: &Object<Seen>) -> Result<Due, Failure> {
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

    /// Tells the rules of a failure to work on `object`, or that it has passed.
    pub(super) fn note<T>(&self, object: &Object<Seen>, outcome: &Result<T, Failure>) {
        let id = object.id.facet(Facet::Own);
        match outcome {
            Err(Failure::Stale) => {}
            Err(Failure::Transient(problem)) => self.shared.set_stuck(&id, Some(problem.clone().within(&id))),
            _ => self.shared.set_stuck(&id, None),
        }
    }

    async fn nudge(
        &self,
        object: &Object<Seen>,
        due: Option<(Nudge, Vec<Input>, Baseline)>,
    ) -> Result<(), Failure> {
        let (Shared { runtime, memos, .. }, key) = (&*self.shared, number(&object.meta.uid));
        let Some((nudge, changed, baseline)) = due else { return Ok(()) };
        runtime.check_order(&object.id, &changed).await?;
        let patch = json!({"metadata": {"annotations": {NUDGE: nudge.to_string()}}});
        // Its precondition keeps a nudge from being sent twice, and from landing on a namesake.
        self.objects.amend(object, patch).await?;
        memos.set(key, Memo { baseline: Some(baseline), ..memos.get(key) });
        Ok(())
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
            if let Some(path) = path.filter(|_| is_dns_subdomain(&id.name))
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

    fn objects(&self) -> &Objects<Seen> {
        &self.objects
    }

    async fn reconcile(&self, object: &Object<Seen>) -> Result<Option<Duration>, Failure> {
        let work = async {
            let Due { nudge, broken, missing, is_partial } = self.enter(object).await?;
            let nudged = self.nudge(object, nudge).await;
            self.warn(object, &broken, &missing).await?;
            nudged.map(|()| is_partial.then_some(BLIND_POLL))
        };
        let outcome = work.await;
        self.note(object, &outcome);
        outcome
    }

    async fn forget(&self, id: &Id) {
        self.shared.forget(&id.facet(Facet::Own));
    }
}
