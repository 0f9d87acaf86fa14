//! Makes the outside match a resource: observe, then create, update or replace, then publish.
//!
//! Every change is recorded before it is sent and again when it is confirmed, so a pass can be cut short
//! anywhere and the next one picks up from the truth.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use marline_api::{
    JsonMap,
    config::Settings,
    form,
    managed::{self, ALLOW_REPLACE, EXTERNAL_NAME, FINALIZER, FOR_PROVIDER},
    meta::Meta,
    status::Reason,
};
use marline_refs::Id;
use marline_runtime::{Failure, Severity};
use tokio::time::Instant;

use super::{
    CONNECTION_SECRET, Pass, intent,
    outside::{Outside, Step},
    ownership::Found,
    wanted::Wanted,
};
use crate::{
    config::Link,
    driver::{Applied, Desired, FaultClass, Observed, Plan},
};

impl Pass<'_> {
    pub(super) async fn converge(&mut self) -> Result<(), Failure> {
        let settled = self.memory.settled.take();
        let interval = managed::poll_interval(&self.object.meta)?;
        let inputs = self.objects.inputs(self.object).await?;
        let wanted = self.wanted(Some(&inputs))?;
        let config = self.spec.config(&self.object.id, &self.family.catalog);
        let settings = self.family.configs.settings(&self.object.id, &config).await?;

        let is_due = self.memory.poll_at.is_none_or(|at| at <= Instant::now());
        if is_due || settled != Some(self.fingerprint(&wanted, &settings)?) {
            let link = self.family.configs.links.get(&config, settings.clone());
            let has_looked_for_drift = self.sync(&config, &link, &wanted).await?;
            if has_looked_for_drift || self.memory.poll_at.is_none() {
                self.memory.poll_at = Some(Instant::now() + interval.mul_f32(0.95 + fastrand::f32() / 10.0));
            }
        }
        self.save().await?;
        self.annotate(&settings.values).await?;
        self.memory.settled = Some(self.fingerprint(&wanted, &settings)?);
        self.publish(&settings.values)
            .await
            .map_err(|failure| failure.map(|problem| problem.during("CannotPublishConnectionDetails")))
    }

    /// Returns whether it looked at all arguments, which a rotation does not.
    async fn sync(&mut self, config: &Id, link: &Link, wanted: &Wanted) -> Result<bool, Failure> {
        self.bind(config, &link.settings);
        let change = self.memory.record.change_to(self.ty, &wanted.arguments);
        let is_new_generation = self.object.status.observed_generation != self.object.meta.generation;
        if change.is_rotation || is_new_generation {
            self.start_working();
        }
        let mut outside = self.outside(config, link, wanted.identity()).await?;
        let current = match self.find(&mut outside, wanted).await? {
            Found::Nothing => return self.create(&mut outside, wanted).await.map(|()| true),
            Found::Known(current) => current,
            Found::Adoptable(current) => {
                self.memory.record.clear();
                self.memory.record.id = self.import_id(&outside, wanted.identity());
                current
            }
        };
        self.keep_only_claim(&outside, &current.attributes)?;
        self.hold(&outside).await?;
        self.memory.record.observe(current.clone());
        if self.policies.update { self.update(&mut outside, wanted, current).await } else { Ok(true) }
    }

    async fn create(&mut self, outside: &mut Outside<'_>, wanted: &Wanted) -> Result<(), Failure> {
        self.findings.is_absent = true;
        let is_untraceable = self.check_may_create()?;
        let arguments = wanted.at_creation.as_ref().map_err(Clone::clone)?;
        self.claim(outside, arguments)?;
        let none = BTreeSet::new();
        let plan = outside.plan(None, Desired { arguments, enforce: &none, resend: &none }).await?;
        self.start_working();

        self.hold(outside).await?;
        let claims = self.memory.record.claims.clone();
        self.memory.record.clear();
        self.memory.record.claims = claims;
        self.memory.record.id = self.ty.mapping.id.as_ref().and(self.import_id(outside, arguments));
        self.memory.record.begin(&wanted.arguments);
        self.save().await?;
        let mark = |annotation| {
            move |meta: &mut Meta| is_untraceable.then(|| intent::mark(meta, annotation)).unwrap_or_default()
        };
        self.objects.edit(self.object, mark(intent::PENDING)).await?;

        let Applied { observed, fault } = outside.apply(plan).await;
        self.findings.is_absent = observed.is_none();
        match (observed, fault) {
            (Some(observed), None) => {
                self.confirm(outside, wanted, observed, "CreatedExternalResource", "Created")
            }
            (observed, fault) => {
                let fault =
                    fault.unwrap_or_else(|| FaultClass::Lost.because("the provider returned nothing"));
                self.memory.record.observed = observed;
                self.save().await?;
                if fault.class != FaultClass::Lost {
                    self.objects.edit(self.object, mark(intent::FAILED)).await?;
                }
                Err(outside.failure(Step::Create, &fault))
            }
        }
    }

    /// Returns whether nothing could find the resource again if its create were cut short.
    pub(super) fn check_may_create(&self) -> Result<bool, Failure> {
        let mapping = &self.ty.mapping;
        if !self.policies.create {
            let problem = Reason::ReconcileError.because("external resource does not exist");
            return Err(problem.during("CannotObserveExternalResource").into());
        }
        let has_existed = self.object.status.fields.contains_key("atProvider");
        if mapping.repeatable
            && mapping.claim.is_none()
            && has_existed
            && self.memory.record.observed.is_none()
            && self.memory.record.pending.is_empty()
        {
            let cause = "its state is lost, and a new value would replace the one in use; restore the state Secret, or delete this object and apply it again";
            return Err(Reason::ReconcileError.because(cause).into());
        }
        let is_untraceable = mapping.id.is_none() && !mapping.repeatable;
        if is_untraceable {
            intent::check(&self.objects.newest(self.object)?.meta)?;
        }
        Ok(is_untraceable)
    }

    async fn update(
        &mut self,
        outside: &mut Outside<'_>,
        wanted: &Wanted,
        current: Observed,
    ) -> Result<bool, Failure> {
        let (plan, arguments, is_rotation) = self.plan_update(outside, wanted, &current).await?;
        if plan.changes.is_empty() {
            self.memory.record.confirm(&wanted.arguments, current);
            return Ok(!is_rotation);
        }
        if !plan.replaces.is_empty() {
            self.check_may_replace(&plan)?;
        }
        self.start_working();
        self.check_destination(outside, &current, &arguments).await?;
        if !plan.replaces.is_empty() {
            return self.replace(outside, wanted, &current).await.map(|()| true);
        }
        self.memory.record.begin(&wanted.arguments);
        self.save().await?;
        match outside.apply(plan).await {
            Applied { observed: Some(observed), fault: None } => self
                .confirm(outside, wanted, observed, "UpdatedExternalResource", "Updated")
                .map(|()| !is_rotation),
            // What comes with a fault may show the new values although they never arrived, so it is dropped.
            Applied { fault, .. } => Err(outside.failure(
                Step::Update,
                &fault.unwrap_or_else(|| FaultClass::Lost.because("the provider returned nothing")),
            )),
        }
    }

    /// The plan from `current`, the arguments that it is for, and whether it is a rotation.
    pub(super) async fn plan_update<'b>(
        &self,
        outside: &Outside<'b>,
        wanted: &Wanted,
        current: &Observed,
    ) -> Result<(Plan<'b>, JsonMap, bool), Failure> {
        let change = self.memory.record.change_to(self.ty, &wanted.arguments);
        // What the user did not enforce, but the provider has to be told, stays as it is outside.
        let mut arguments = form::filled(
            wanted.arguments.clone().into(),
            &wanted.initial_shape,
            &current.attributes.clone().into(),
        );
        if let Some(name) = self.ty.name_argument.as_ref().filter(|_| wanted.is_name_implied) {
            arguments.extend(
                current
                    .attributes
                    .get(name)
                    .filter(|value| value.is_string())
                    .map(|value| (name.clone(), value.clone())),
            );
        }
        let desired = Desired { arguments: &arguments, enforce: &change.enforce, resend: &change.resend };
        Ok((outside.plan(Some(current), desired).await?, arguments, change.is_rotation))
    }

    pub(super) fn check_may_replace(&self, plan: &Plan) -> Result<(), Failure> {
        let remedy =
            match (self.policies.create && self.policies.delete, self.object.meta.flag(ALLOW_REPLACE)) {
                (true, true) => return Ok(()),
                (true, false) => {
                    format!("undo the change, or allow that with the annotation {ALLOW_REPLACE}: \"true\"")
                }
                (false, _) => "the resource's policies do not allow that".to_owned(),
            };
        let fields: BTreeSet<String> =
            plan.replaces.iter().map(|path| form::spell(FOR_PROVIDER, &self.ty.fields, path)).collect();
        let problem = Reason::ReplacementRequired.because(format_args!(
            "this can change only by destroying the resource and creating it again; {remedy}"
        ));
        Err(problem.at(Vec::from_iter(fields).join(", ")).into())
    }

    /// A change of name or place must not land on what another has, or on what already exists.
    async fn check_destination(
        &mut self,
        outside: &mut Outside<'_>,
        current: &Observed,
        arguments: &JsonMap,
    ) -> Result<(), Failure> {
        let [from, to] = [&current.attributes, arguments].map(|values| self.claim_of(outside, values));
        if from.zip(to).is_none_or(|(from, to)| from == to) {
            return Ok(());
        }
        let id = self.ty.mapping.id.as_ref().and(self.import_id(outside, arguments));
        if let Some(id) = &id
            && outside.import(id).await?.is_some()
        {
            return Err(Reason::Conflict.because("another resource already has the new name").into());
        }
        self.claim(outside, arguments)?;
        self.memory.record.id = id;
        Ok(())
    }

    async fn replace(
        &mut self,
        outside: &mut Outside<'_>,
        wanted: &Wanted,
        current: &Observed,
    ) -> Result<(), Failure> {
        // Nothing is destroyed unless its successor can at least be planned.
        let (arguments, none) = (wanted.at_creation.as_ref().map_err(Clone::clone)?, BTreeSet::new());
        outside.plan(None, Desired { arguments, enforce: &none, resend: &none }).await?;
        outside.delete(current).await?;
        self.objects.event(
            self.object,
            Severity::Normal,
            "DeletedExternalResource",
            "Deleted the external resource, to replace it",
        );
        self.create(outside, wanted).await
    }

    fn confirm(
        &mut self,
        outside: &Outside,
        wanted: &Wanted,
        observed: Observed,
        event: &str,
        verb: &str,
    ) -> Result<(), Failure> {
        self.objects.event(self.object, Severity::Normal, event, &format!("{verb} the external resource"));
        let attributes = observed.attributes.clone();
        self.memory.record.confirm(&wanted.arguments, observed);
        Ok(self.keep_only_claim(outside, &attributes)?)
    }

    pub(super) fn bind(&mut self, config: &Id, settings: &Settings) {
        let mapped = self.family.catalog.mapping.config.endpoint.as_ref();
        let endpoint = mapped.and_then(|endpoint| endpoint.render(&JsonMap::new(), &settings.values));
        self.memory.record.bind(
            self.ty,
            &self.object.meta.uid,
            &endpoint.unwrap_or_else(|| config.to_string()),
        );
    }

    /// Keeps the object and its config from going while something exists outside.
    async fn hold(&self, outside: &Outside<'_>) -> Result<(), Failure> {
        self.family.configs.rely_on(outside.config, outside.link).await?;
        self.objects.edit(self.object, |meta| meta.set_finalizer(FINALIZER, true)).await
    }

    /// Writes the external name, and closes the record of a create.
    async fn annotate(&self, settings: &JsonMap) -> Result<(), Failure> {
        let observed = self.memory.record.observed.as_ref().filter(|_| !self.ty.mapping.repeatable);
        let name = observed.and_then(|observed| self.ty.external_name(&observed.attributes, settings));
        let annotated = self.objects.edit(self.object, |meta| {
            // A name that the user has edited since this pass began is for the next pass to follow.
            if meta.annotation(EXTERNAL_NAME) == self.object.meta.annotation(EXTERNAL_NAME) {
                meta.annotations.extend(name.map(|name| (EXTERNAL_NAME.to_owned(), name)));
            }
            if intent::check(meta).is_err() {
                intent::mark(meta, intent::SUCCEEDED);
            }
        });
        annotated.await
    }

    async fn publish(&mut self, settings: &JsonMap) -> Result<(), Failure> {
        let (record, secret) = (&self.memory.record, self.spec.connection_secret(&self.object.id));
        let former: Option<Id> = self.object.status.get(CONNECTION_SECRET);
        self.findings.connection_secret = Some(former.clone());
        if let (Some(secret), Some(observed)) = (&secret, &record.observed) {
            // A read omits what is write-only, and the arguments still have it.
            let arguments = record.arguments.clone().into();
            let values = form::filled(observed.attributes.clone().into(), &arguments, &arguments);
            let mapped = self
                .ty
                .mapping
                .connection
                .iter()
                .filter_map(|(key, text)| Some((key.clone(), text.render(&values, settings)?)));
            let secrets = form::secrets(&self.ty.fields, &values.clone().into());
            let secrets = secrets.into_iter().map(|(path, value)| (format!("attribute.{path}"), value));
            let stamp = if self.policies.update { self.findings.stamp.clone() } else { Default::default() };
            self.objects
                .publish(
                    self.object,
                    &managed::connection_output(secret.clone(), secrets.chain(mapped), stamp),
                )
                .await?;
        }
        if let Some(former) = former.filter(|former| Some(former) != secret.as_ref()) {
            self.objects.withdraw(self.object, &former).await?;
        }
        self.findings.connection_secret = Some(secret);
        Ok(())
    }

    /// All that decides what should be outside. While it stays the same, only a poll needs the provider.
    fn fingerprint(&self, wanted: &Wanted, settings: &Settings) -> Result<u64, Failure> {
        let (meta, newest) = (&self.object.meta, self.objects.newest(self.object)?);
        let name = self
            .memory
            .record
            .observed
            .as_ref()
            .and_then(|known| self.ty.external_name(&known.attributes, &settings.values));
        let asked = [managed::RECONCILE_REQUESTED, managed::POLL_INTERVAL].map(|key| meta.annotation(key));
        let is_renamed = newest.meta.annotation(EXTERNAL_NAME) != name.as_deref();
        let facts = (
            meta.generation,
            &wanted.arguments,
            &settings.values,
            asked,
            is_renamed,
            newest.meta.has_finalizer(FINALIZER),
        );
        Ok(BuildHasherDefault::<DefaultHasher>::new().hash_one(facts))
    }
}
