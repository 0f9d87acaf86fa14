//! Calls to the driver. Every call has an end, and every fault leaves here without its secrets.

use std::{collections::BTreeSet, pin::pin, time::Duration};

use marline_api::{Json, JsonMap, catalog::ManagedType, form, managed::FOR_PROVIDER, status::Reason};
use marline_refs::Id;
use marline_runtime::Failure;
use tokio::{
    sync::{OnceCell, OwnedSemaphorePermit},
    time::{Instant, timeout},
};

use super::{Pass, ownership::endpoint};
use crate::{
    Family,
    config::{
        Link,
        link::{PLACES, READ_LIMIT},
    },
    driver::{Applied, Connection, Desired, Fault, FaultClass, Observed, Plan},
    redact::redact,
};

/// For a change whose provider states no limit. Giving up does not undo it, so this is generous.
pub const CHANGE_LIMIT: Duration = Duration::from_hours(3);
/// A provider gets this long past its own limit to say that it has reached it.
const MARGIN: Duration = Duration::from_mins(1);
/// While a new password is in doubt its clients may be locked out, so calls about a login are given up early.
pub const LOGIN_LIMIT: Duration = Duration::from_secs(20);
/// For a question whose answer may be that the driver cannot tell.
const QUESTION_LIMIT: Duration = Duration::from_secs(10);
/// A resource that has waited this long for a place says so.
const PLACE_PATIENCE: Duration = Duration::from_secs(10);

/// The outside system, as one pass sees it.
pub struct Outside<'a> {
    pub config: &'a Id,
    pub link: &'a Link,
    connection: &'a dyn Connection,
    family: &'a Family,
    ty: &'a ManagedType,
    object: &'a Id,
    /// All the arguments and attributes that have been in play.
    values: Vec<Json>,
    identity: OnceCell<Option<String>>,
    _place: OwnedSemaphorePermit,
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
        self.family.owners.kept.load(&self.family.runtime).await?;
        let record = &self.memory.record;
        let changes_login = self.ty.mapping.login.iter().any(|name| record.differs(name, arguments));
        let place = link.place(changes_login && record.observed.is_some());
        let place = timeout(PLACE_PATIENCE, place).await.map_err(|_| {
            let cause = format!("{PLACES} other resources are waiting for calls through {config}");
            Failure::Transient(Reason::Waiting.because(cause))
        })?;
        let connection = self.family.connect(config, link).await?;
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
            object: &self.object.id,
            values,
            identity: OnceCell::new(),
            _place: place,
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

    /// The plan that brings the arguments `enforce` to what `arguments` say, and leaves the rest.
    pub async fn plan_only(
        &self,
        current: &Observed,
        arguments: &JsonMap,
        enforce: &BTreeSet<String>,
    ) -> Result<Plan<'a>, Failure> {
        self.plan(Some(current), Desired { arguments, enforce, resend: &BTreeSet::new() }).await
    }

    /// Carries out `plan`, within its own limit or else the `default`.
    pub async fn apply(&mut self, plan: Plan<'_>, default: Duration) -> Applied {
        let start = Instant::now();
        let applied = self.change(plan.limit, default, plan.apply).await;
        let mut applied = applied.unwrap_or_else(|fault| Applied { observed: None, fault: Some(fault) });
        // A change that was cut short has not been refused, and may go on outside.
        if let Some(fault) = applied.fault.as_mut().filter(|_| self.family.interrupted.is_cancelled()) {
            fault.class = FaultClass::Lost;
        }
        self.conclude("apply", applied.fault.as_ref(), start).await;
        self.values.extend(applied.observed.iter().map(|observed| observed.attributes.clone().into()));
        applied
    }

    pub async fn delete(&self, current: &Observed) -> Result<(), Failure> {
        let (start, limit) = (Instant::now(), self.connection.deletion_limit(&self.ty.name, current));
        let deleted = self.change(limit, CHANGE_LIMIT, self.connection.delete(&self.ty.name, current)).await;
        let deleted = deleted.flatten();
        self.conclude("delete", deleted.as_ref().err(), start).await;
        deleted.map_err(|fault| self.failure(Step::Delete, &fault))
    }

    /// Whether `current` is sure never to have been written to.
    pub async fn is_unused(&self, current: &Observed) -> bool {
        self.ask(self.connection.is_unused(&self.ty.name, current)).await
    }

    /// Whether the password among `arguments` is in effect, if the driver can tell.
    pub async fn has_login(&self, current: &Observed, arguments: &JsonMap) -> Option<bool> {
        self.ask(self.connection.has_login(&self.ty.name, current, arguments)).await
    }

    /// Whether `link`, of the `config` of some `family`, leads to this very system.
    pub async fn is_reached_by(&self, family: &Family, config: &Id, link: &Link) -> bool {
        // Where the driver names the system, only a connection can tell.
        if self.link.endpoint().is_some() && family.connect(config, link).await.is_err() {
            return false;
        }
        if endpoint(family, config, link) == endpoint(self.family, self.config, self.link) {
            return true;
        }
        let Some(own) = self.identity.get_or_init(|| self.ask(self.connection.identify())).await else {
            return false;
        };
        let other = self.ask(async { family.connect(config, link).await.ok()?.identify().await }).await;
        other.as_ref() == Some(own)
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
                // An address with `@` has a login in it.
                let endpoint = self.family.endpoint(self.link).filter(|endpoint| !endpoint.contains('@'));
                let at =
                    endpoint.map(|it| format!(" at {}", redact(it.trim(), &secrets))).unwrap_or_default();
                let system = self.family.catalog.provider.provider_type();
                let cause = format!("{cause} ({system}{at}, through {})", self.config);
                Failure::Transient(Reason::ReconcileError.because(cause).during(event))
            }
        }
    }

    /// Runs a call that changes nothing.
    async fn look<T>(&self, name: &str, call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        self.family.runtime.client.leading().await;
        let limit = if self.ty.mapping.login.is_empty() { READ_LIMIT } else { LOGIN_LIMIT };
        let start = Instant::now();
        let result = self.link.read(limit, call).await;
        self.conclude(name, result.as_ref().err(), start).await;
        result
    }

    /// Asks what the driver may not be able to tell. No answer counts as that.
    async fn ask<T: Default>(&self, question: impl Future<Output = T>) -> T {
        self.family.runtime.client.leading().await;
        timeout(QUESTION_LIMIT, question).await.unwrap_or_default()
    }

    /// Runs a change, for as long as its provider's `limit` allows, or else the `default`.
    async fn change<T>(
        &self,
        limit: Option<Duration>,
        default: Duration,
        change: impl Future<Output = T>,
    ) -> Result<T, Fault> {
        let interruptible = async {
            let mut change = pin!(change);
            if let Some(outcome) = self.family.interrupted.run_until_cancelled(&mut change).await {
                return outcome;
            }
            tokio::join!(change, self.connection.interrupt()).0
        };
        let limit = limit.map_or(default, |limit| limit.saturating_add(MARGIN));
        self.family.change(self.link.call(limit, interruptible)).await
    }

    async fn conclude(&self, call: &str, fault: Option<&Fault>, start: Instant) {
        let Family { runtime, configs, .. } = self.family;
        runtime.client.metrics.time_provider_call(&self.object.kind, call, fault.is_some(), start.elapsed());
        let has_failed = fault.is_some_and(|it| matches!(it.class, FaultClass::Failed | FaultClass::Lost));
        if has_failed && !self.link.retired.is_cancelled() {
            Box::pin(configs.links.note_failure(self.config, self.link, self.object)).await;
        }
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
