//! Makes the outside match a resource: observe, then create, update or replace, then publish.
//!
//! Every change is recorded before it is sent and again when it is confirmed, so a pass can be cut short
//! anywhere and the next one picks up from the truth.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use marline_api::{
    config::Settings,
    confirmation::confirms_first,
    managed::{self, EXTERNAL_NAME, FINALIZER},
};
use marline_refs::Id;
use marline_runtime::{Failure, Severity};
use tokio::time::Instant;

use super::{Pass, outside::Outside, ownership::Found, wanted::Wanted};
use crate::{config::Link, driver::Observed};

impl Pass<'_> {
    pub(super) async fn converge(&mut self) -> Result<(), Failure> {
        let settled = self.memory.settled.take();
        self.memory.interval = managed::poll_interval(&self.object.meta)?;
        confirms_first(&self.object.meta)?;
        let inputs = self.objects.inputs(self.object).await?;
        let mut wanted = self.wanted(Some(&inputs))?;
        self.recall_generated(&mut wanted).await?;
        let config = self.spec.config(&self.object.id, &self.family.catalog);
        let settings = self.family.configs.settings(&self.object.id, &config).await?;

        let is_due = self.memory.poll_at.is_none_or(|at| at <= Instant::now());
        if is_due || settled != Some(self.fingerprint(&wanted, &settings)?) {
            self.check_order(&mut wanted, &settings.values).await?;
            let has_looked_for_drift = self.sync_logged_in(&config, &settings, &wanted).await?;
            if has_looked_for_drift || self.memory.poll_at.is_none() {
                self.memory.poll_at = Some(self.family.next_poll(self.memory.interval));
            }
        }
        self.memory.record.connection_secrets.extend(self.spec.connection_secret(&self.object.id));
        self.save().await?;
        self.annotate(&settings.values).await?;
        self.memory.settled = Some(self.fingerprint(&wanted, &settings)?);
        let published = self.publish(&wanted, &settings.values).await;
        published
            .map_err(|failure| failure.map(|problem| problem.during("CannotPublishConnectionDetails")))?;
        Ok(wanted.unmet.map_or(Ok(()), Err)?)
    }

    /// Returns whether it looked at all arguments, which a rotation does not.
    pub(super) async fn sync(&mut self, config: &Id, link: &Link, wanted: &Wanted) -> Result<bool, Failure> {
        let change = self.memory.record.change_to(self.ty, &wanted.arguments);
        let is_new_generation = self.object.status.observed_generation != self.object.meta.generation;
        if change.is_rotation || is_new_generation {
            self.start_working();
        }
        let mut outside = self.outside(config, link, wanted.identity()).await?;
        let has_looked_for_drift = self.provide(&mut outside, wanted).await?;
        self.retire(&mut outside).await.map(|()| has_looked_for_drift)
    }

    async fn provide(&mut self, outside: &mut Outside<'_>, wanted: &Wanted) -> Result<bool, Failure> {
        let current = match self.find(outside, wanted).await? {
            Found::Nothing => return self.create(outside, &self.with_generated(wanted)).await.map(|()| true),
            Found::Known(current) => current,
            Found::Adoptable(current) => {
                self.start_record(outside, wanted.identity());
                current
            }
        };
        self.keep_only_claim(outside, &current.attributes)?;
        self.hold(outside).await?;
        self.memory.record.observe(current.clone());
        if self.policies.update { self.update(outside, wanted, current).await } else { Ok(true) }
    }

    pub(super) fn confirm(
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

    /// Keeps the object and its config from going while something exists outside.
    pub(super) async fn hold(&self, outside: &Outside<'_>) -> Result<(), Failure> {
        self.family.configs.rely_on(outside.config, outside.link).await?;
        self.objects.edit(self.object, |meta| meta.set_finalizer(FINALIZER, true)).await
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
