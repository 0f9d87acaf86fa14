//! Calls to the driver. Every fault passes through here, and leaves without its secrets.

use std::{collections::BTreeSet, time::Duration};

use marline_api::{Json, JsonMap, catalog::ManagedType, form, managed::FOR_PROVIDER, status::Reason};
use marline_refs::{Id, Kind};
use marline_runtime::Failure;
use tokio::time::{Instant, timeout};

use super::Pass;
use crate::{
    Family,
    config::Link,
    driver::{Applied, Connection, Desired, Fault, FaultClass, Observed, Plan},
    redact::redact,
};

/// Giving up on a change does not undo it, so this is beyond what any provider allows itself.
const CHANGE_DEADLINE: Duration = Duration::from_hours(3);

/// The outside system, as one pass sees it.
pub struct Outside<'a> {
    pub config: &'a Id,
    pub link: &'a Link,
    connection: &'a dyn Connection,
    family: &'a Family,
    ty: &'a ManagedType,
    kind: &'a Kind,
    /// All the arguments and attributes that have been in play.
    values: Vec<Json>,
}

/// What was being done, as Crossplane's messages and events name it.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Observe,
    Create,
    Update,
    Delete,
}

impl<'a> Pass<'a> {
    /// Connects. `arguments` are those that the pass may send.
    pub(super) async fn outside<'b>(
        &self,
        config: &'b Id,
        link: &'b Link,
        arguments: &JsonMap,
    ) -> Result<Outside<'b>, Failure>
    where
        'a: 'b,
    {
        let connection = self.family.connect(config, link).await?;
        let record = &self.memory.record;
        let values = [arguments, &record.arguments, &record.pending]
            .into_iter()
            .chain(record.observed.iter().map(|known| &known.attributes));
        let values = values.map(|values| values.clone().into()).collect();
        Ok(Outside {
            config,
            link,
            connection,
            family: self.family,
            ty: self.ty,
            kind: &self.object.id.kind,
            values,
        })
    }
}

impl<'a> Outside<'a> {
    pub fn settings(&self) -> &'a JsonMap {
        &self.link.settings.values
    }

    /// The import id that the mapping gives to the resource with these arguments or attributes.
    pub fn mapped_id(&self, values: &JsonMap) -> Option<String> {
        self.ty.mapping.id.as_ref()?.render(values, self.settings())
    }

    pub async fn read(&mut self, known: &Observed) -> Result<Option<Observed>, Failure> {
        let read = self.look("read", self.connection.read(&self.ty.name, known)).await;
        self.observed(read)
    }

    pub async fn import(&mut self, id: &str) -> Result<Option<Observed>, Failure> {
        let imported = self.look("import", self.connection.import(&self.ty.name, id)).await;
        self.observed(imported)
    }

    pub async fn plan(&self, current: Option<&Observed>, desired: Desired<'_>) -> Result<Plan<'a>, Failure> {
        let plan = self.look("plan", self.connection.plan(&self.ty.name, current, desired)).await;
        plan.map_err(|fault| {
            self.failure(if current.is_some() { Step::Update } else { Step::Create }, &fault)
        })
    }

    pub async fn plan_create(&self, arguments: &JsonMap) -> Result<Plan<'a>, Failure> {
        let none = BTreeSet::new();
        self.plan(None, Desired { arguments, enforce: &none, resend: &none }).await
    }

    pub async fn apply(&mut self, plan: Plan<'_>) -> Applied {
        let start = Instant::now();
        let applied = self.family.change(timeout(CHANGE_DEADLINE, plan.apply)).await;
        let applied = applied.unwrap_or_else(|_| Applied { observed: None, fault: Some(overdue()) });
        self.measure("apply", applied.fault.is_some(), start);
        self.values.extend(applied.observed.iter().map(|observed| observed.attributes.clone().into()));
        applied
    }

    pub async fn delete(&self, current: &Observed) -> Result<(), Failure> {
        let start = Instant::now();
        let deleted = self
            .family
            .change(timeout(CHANGE_DEADLINE, self.connection.delete(&self.ty.name, current)))
            .await;
        self.measure("delete", !matches!(deleted, Ok(Ok(()))), start);
        deleted.unwrap_or_else(|_| Err(overdue())).map_err(|fault| self.failure(Step::Delete, &fault))
    }

    pub fn failure(&self, step: Step, fault: &Fault) -> Failure {
        if self.link.retired.is_cancelled() {
            return Failure::Stale;
        }
        let mut secrets = self.link.settings.secrets(&self.family.catalog.settings);
        secrets.extend(self.values.iter().flat_map(|values| form::secrets(&self.ty.fields, values)));
        let (verb, event) = match step {
            Step::Observe => ("observe", "CannotObserveExternalResource"),
            Step::Create => ("create", "CannotCreateExternalResource"),
            Step::Update => ("update", "CannotUpdateExternalResource"),
            Step::Delete => ("delete", "CannotDeleteExternalResource"),
        };
        let field = Some(form::spell(FOR_PROVIDER, &self.ty.fields, &fault.path))
            .filter(|field| field != FOR_PROVIDER);
        let field = field.map(|field| field + ": ").unwrap_or_default();
        let outcome = if fault.class == FaultClass::Underway { "under way" } else { "failed" };
        let cause = format!("{verb} {outcome}: {field}{}", redact(&fault.message, &secrets));
        match fault.class {
            FaultClass::Invalid | FaultClass::Refused => {
                Failure::Blocked(Reason::InvalidInput.because(cause).during(event))
            }
            FaultClass::Underway => Failure::Transient(Reason::Waiting.because(cause)),
            FaultClass::Failed | FaultClass::Lost => {
                Failure::Transient(Reason::ReconcileError.because(cause).during(event))
            }
        }
    }

    /// Runs a call that changes nothing.
    async fn look<T>(&self, name: &str, call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        self.family.runtime.client.leading().await;
        let start = Instant::now();
        let result = self.link.read(call).await;
        self.measure(name, result.is_err(), start);
        result
    }

    fn measure(&self, call: &str, has_failed: bool, start: Instant) {
        self.family.runtime.client.metrics.time_provider_call(self.kind, call, has_failed, start.elapsed());
    }

    fn observed(&mut self, result: Result<Option<Observed>, Fault>) -> Result<Option<Observed>, Failure> {
        let observed = result.map_err(|fault| self.failure(Step::Observe, &fault))?;
        let exists = |observed: &Observed| {
            self.ty
                .mapping
                .exists
                .iter()
                .all(|text| text.render(&observed.attributes, self.settings()).is_some())
        };
        let observed = observed.filter(exists);
        self.values.extend(observed.iter().map(|observed| observed.attributes.clone().into()));
        Ok(observed)
    }
}

fn overdue() -> Fault {
    FaultClass::Lost.because(format_args!("no answer within {CHANGE_DEADLINE:?}"))
}
