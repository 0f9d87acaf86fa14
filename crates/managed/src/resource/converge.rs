//! Makes the outside match a resource: observe, then create, update or replace, then publish.
//!
//! Every change is recorded before it is sent and again when it is confirmed, so a pass can be cut short
//! anywhere and the next one picks up from the truth.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use marline_api::{
    JsonMap,
    config::Settings,
    confirmation::confirms_first,
    kept::Kept,
    managed::{self, EXTERNAL_NAME, FINALIZER},
};
use marline_refs::Id;
use marline_runtime::{Failure, Severity};
use tokio::time::Instant;
use tracing::warn;

use super::{HANDLED_REQUEST, Pass, journal::Action, outside::Outside, ownership::Found, wanted::Wanted};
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
        self.findings.is_poll = is_due && self.memory.poll_at.is_some();
        if is_due || settled != Some(self.fingerprint(&wanted, &settings)?) {
            self.check_order(&mut wanted, &settings.values).await?;
            let synced = self.sync_logged_in(&config, &settings, &wanted).await;
            if synced.as_ref().is_err_and(|failure| failure.problem().is_some() || self.memory.record.created)
                && self.memory.record.observed.is_some()
            {
                // A restart must not lose which resource it is, nor that it has yet to match.
                self.save().await.ok();
            }
            if synced? || self.memory.poll_at.is_none() {
                self.memory.poll_at = Some(self.family.next_poll(self.memory.interval));
            }
        }
        self.memory.record.connection_secrets.extend(self.spec.connection_secret(&self.object.id));
        self.save().await?;
        self.annotate(&settings.values).await?;
        // Readers must not get a secret value that the outside does not have.
        if let Some(problem) = self.findings.unsent.take().or_else(|| self.unapplied(true)) {
            return Err(problem.into());
        }
        self.memory.settled = Some(self.fingerprint(&wanted, &settings)?);
        let published = self.publish(&wanted, &settings.values).await;
        published
            .map_err(|failure| failure.map(|problem| problem.during("CannotPublishConnectionDetails")))?;
        let difference =
            self.unapplied(false).or_else(|| self.contest()).or_else(|| self.forbidden_edit(&wanted));
        Ok(wanted.unmet.or(difference).map_or(Ok(()), Err)?)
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
        self.retire(&mut outside).await?;
        self.family.configs.links.note_success(config, link, &self.object.id);
        Ok(has_looked_for_drift)
    }

    async fn provide(&mut self, outside: &mut Outside<'_>, wanted: &Wanted) -> Result<bool, Failure> {
        let (current, kept) = match self.find(outside, wanted).await? {
            Found::Nothing => {
                if self.memory.record.arguments == wanted.arguments && !self.is_requested() {
                    self.check_seen()?;
                }
                self.warn_if_vanished(outside, wanted);
                self.create(outside, &self.with_generated(wanted)).await?;
                return self.reclaim(outside, wanted, None).await.map(|()| true);
            }
            Found::Known(current) => (current, None),
            Found::Adoptable(current, kept) => {
                self.adopt(outside, wanted, &current, kept.as_deref());
                (current, kept)
            }
        };
        self.keep_only_claim(outside, &current.attributes)?;
        self.hold(outside).await?;
        self.memory.record.read_back.is_missing = false;
        self.memory.record.observe(current.clone());
        let has_looked_for_drift = if let Some(error) = self.memory.record.tainted.clone() {
            self.replace_tainted(outside, wanted, &current, &error).await.map(|()| true)?
        } else if self.policies.update {
            self.update(outside, wanted, current).await?
        } else {
            self.follow_login(outside, wanted, &current).await;
            true
        };
        self.reclaim(outside, wanted, kept).await.map(|()| has_looked_for_drift)
    }

    /// What is created in place of a resource with data is `Ready`, and empty.
    fn warn_if_vanished(&self, outside: &Outside, wanted: &Wanted) {
        let known = self.memory.record.observed.as_ref().filter(|known| !self.is_redirected(wanted, known));
        let held_data =
            known.is_some_and(|known| self.holds_data(&known.attributes, outside.settings()) == Some(true));
        if held_data && self.policies.create {
            let message = format!(
                "The external resource is not there through {}, and is created again, empty",
                outside.config
            );
            warn!(object = %self.object.id, "{message}");
            self.objects.event(self.object, Severity::Warning, "ExternalResourceLost", &message);
        }
    }

    /// Starts the record of `current`, which this object did not make or has no record of having made.
    fn adopt(&mut self, outside: &Outside, wanted: &Wanted, current: &Observed, kept: Option<&Kept>) {
        let id = outside.mapped_id(wanted.identity());
        let was_its_own = id.is_some() && self.memory.record.id == id;
        self.start_record(outside, wanted.identity());
        if !self.policies.is_owner() {
            return;
        }
        let name = self.external_name(&current.attributes, outside.settings());
        if let Some(kept) = kept {
            self.memory.record.restore = kept.restore.clone();
            self.note(Action::Reconnected, name.as_deref(), [], ", which had been kept");
        } else if !was_its_own {
            self.note(Action::Imported, name.as_deref(), [], ", which existed already");
        }
    }

    /// Notes that the outside has taken `arguments`, with the result `observed`.
    pub(super) fn confirm(
        &mut self,
        outside: &Outside,
        arguments: &JsonMap,
        observed: Observed,
    ) -> Result<(), Failure> {
        let attributes = observed.attributes.clone();
        self.memory.record.confirm(arguments, observed);
        self.memory.record.revision = self.revision(&attributes);
        Ok(self.keep_only_claim(outside, &attributes)?)
    }

    /// Whether a person has asked for this look at the outside.
    pub(super) fn is_requested(&self) -> bool {
        let handled = self.object.status.fields.get(HANDLED_REQUEST).and_then(|value| value.as_str());
        self.object.meta.annotation(managed::RECONCILE_REQUESTED).is_some_and(|value| Some(value) != handled)
    }

    /// Keeps the object and its config from going while something exists outside.
    pub(super) async fn hold(&self, outside: &Outside<'_>) -> Result<(), Failure> {
        self.family.configs.rely_on(outside.config, outside.link).await?;
        self.objects.edit(self.object, |meta| meta.set_finalizer(FINALIZER, true)).await
    }

    /// All that decides what should be outside. While it stays the same, only a poll needs the provider.
    fn fingerprint(&self, wanted: &Wanted, settings: &Settings) -> Result<u64, Failure> {
        let (meta, newest) = (&self.object.meta, self.objects.newest(self.object)?);
        let name = self.recorded_name(&settings.values);
        let asked = [managed::RECONCILE_REQUESTED, managed::POLL_INTERVAL].map(|key| meta.annotation(key));
        let is_renamed = newest.meta.annotation(EXTERNAL_NAME) != name.as_deref();
        let facts = (
            meta.generation,
            &wanted.arguments,
            &settings.values,
            asked,
            is_renamed,
            self.family.runtime.restores(),
            newest.meta.has_finalizer(FINALIZER),
        );
        Ok(BuildHasherDefault::<DefaultHasher>::new().hash_one(facts))
    }
}
