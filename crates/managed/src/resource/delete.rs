//! Deletes a resource outside or keeps it, then lets its object go.
//!
//! It needs none of the resource's Secrets and creates nothing in its namespace, so it works while that goes.

use std::time::Duration;

use marline_api::{
    JsonMap,
    kept::Why,
    managed::{ALLOW_DELETE, EXTERNAL_NAME, FINALIZER},
    status::{Problem, Reason, SYNCED},
};
use marline_refs::{Access, Id};
use marline_runtime::{Failure, Severity};
use tokio::time::{Instant, timeout};

use super::{
    Pass,
    journal::Action,
    outside::{CHANGE_LIMIT, Outside, Step},
};
use crate::{
    driver::{Applied, Observed},
    fate::{Facts, Heir},
    kept,
    record::{Record, is_secret},
};

/// How long a deletion waits for what it can do without: an heir to get ready, or a system to answer about a
/// resource that is kept if unsure.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a login that cannot be deleted is tried again before it is put down to data that was kept.
const LOGIN_PATIENCE: Duration = Duration::from_secs(3);

impl Pass<'_> {
    pub(super) async fn delete(&mut self) -> Result<(), Failure> {
        self.memory.settled = None;
        if !self.object.meta.has_finalizer(FINALIZER) {
            return Ok(());
        }
        // Nobody asked for this resource to go, only for its kind. Its state stays for when that returns.
        if !self.family.runtime.is_crd_deleting(&self.objects.resource).await? {
            if self.policies.delete {
                self.check_turn()?;
                self.dispose().await?;
            } else if !self.memory.record.claims.is_empty() {
                let why = if self.has_matched() { Why::Policy } else { Why::Unmatched };
                self.keep(why, &JsonMap::new()).await?;
            }
            // The name goes before the state, or a pass cut short here would look the resource up again.
            self.objects
                .edit(self.object, |meta| meta.annotations.retain(|key, _| key != EXTERNAL_NAME))
                .await?;
            self.memory.record = Record::default();
            self.state().delete().await?;
        }
        self.objects.edit(self.object, |meta| meta.set_finalizer(FINALIZER, false)).await
    }

    fn check_turn(&self) -> Result<(), Failure> {
        if let Some(other) = self.object.meta.finalizers.iter().find(|name| *name != FINALIZER) {
            return Err(Reason::Waiting
                .because(format_args!("deletion waits for the finalizer {other}"))
                .into());
        }
        self.dependant().map_or(Ok(()), |other| Err(self.wait_for(&other)))
    }

    /// Unless `dependant` is going too, the wait has no end. Applying the object again does not undo a deletion.
    fn wait_for(&self, dependant: &Id) -> Failure {
        let mut cause = format!("deletion waits for {dependant}, which refers to this resource");
        if self.family.get(dependant).is_some_and(|other| !other.meta.is_deleting()) {
            cause += "; delete that too, or set spec.managementPolicies to [\"Observe\"]: this object then goes, \
                      its resource stays, and applying it again reconnects";
            if self.object.status.condition(SYNCED).is_none_or(|synced| synced.message != cause) {
                self.objects.event(self.object, Severity::Warning, "DeletionHeld", &cause);
            }
        }
        Reason::Waiting.because(cause).into()
    }

    /// Deletes or keeps the resource. What has to be kept if unsure does not hold its object for long.
    async fn dispose(&mut self) -> Result<(), Failure> {
        self.memory.deleting_since.get_or_insert_with(Instant::now);
        let record = &self.memory.record;
        let settings = match &record.binding.config {
            Some(config) => self.family.configs.settings_for_deletion(&self.object.id, config).await.ok(),
            None => None,
        };
        let settings = settings.unwrap_or_default().values;
        let known = record.observed.as_ref().filter(|_| self.disabling().is_empty());
        let Some(why) = known.and_then(|known| self.facts(&known.attributes, &settings).reason_to_keep())
        else {
            return self.destroy().await;
        };
        match timeout(PATIENCE, self.destroy()).await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(failure)) if !matches!(failure, Failure::Blocked(_)) && !self.has_waited(PATIENCE) => {
                Err(failure)
            }
            _ => self.keep(if self.has_matched() { why } else { Why::Unmatched }, &settings).await,
        }
    }

    async fn destroy(&mut self) -> Result<(), Failure> {
        let (record, meta) = (&self.memory.record, &self.object.meta);
        // A create that was cut short keeps its claims.
        let has_trace = record.observed.is_some()
            || record.id.is_some()
            || !record.superseded.is_empty()
            || (self.ty.mapping.repeatable && !record.claims.is_empty());
        if !has_trace && meta.annotation(EXTERNAL_NAME).is_none() {
            return Ok(self.check_intent(meta)?);
        }
        let (id, configs) = (&self.object.id, &self.family.configs);
        let mut config = self.spec.config(id, &self.family.catalog);
        let former = record.binding.config.as_ref().filter(|former| **former != config);
        let settings = match (configs.settings_for_deletion(id, &config).await, former) {
            // Nothing was made through a config that is misspelt or has never worked.
            (Err(Failure::Blocked(_)), Some(former)) => {
                config = former.clone();
                configs.settings_for_deletion(id, former).await?
            }
            (settings, _) => settings?,
        };
        let mut link = configs.links.get(&config, settings);
        if former.is_some() {
            // Only a connection may be able to tell where the new config leads.
            self.family.connect(&config, &link).await.ok();
        }
        if let Some(former) = self.left_behind(&config, &link) {
            link = configs.links.get(&former, configs.settings_for_deletion(id, &former).await?);
            config = former;
        }
        self.start_working();
        let mut outside = self.outside(&config, &link, &JsonMap::new()).await?;
        self.retire(&mut outside).await?;
        let Some(current) = self.find_own(&mut outside).await? else { return Ok(()) };
        if self.is_anothers(&outside, &current).await? {
            Ok(())
        } else if self.ty.mapping.shared {
            self.leave(&outside, &current).await
        } else {
            self.delete_or_keep(&mut outside, current).await
        }
    }

    /// Whether another object owns `current`, or it is kept for one and this object never took it up.
    async fn is_anothers(&mut self, outside: &Outside<'_>, current: &Observed) -> Result<bool, Failure> {
        if self.other_owner(outside, &current.attributes).is_some() {
            return Ok(true);
        }
        let record = &self.memory.record;
        if record.created {
            return Ok(false);
        }
        let has_never_matched = !record.has_matched();
        Ok(self.twin(outside, &current.attributes).await.is_some()
            || (has_never_matched && self.kept_with(outside, &current.attributes).await?.is_some()))
    }

    async fn delete_or_keep(&mut self, outside: &mut Outside<'_>, current: Observed) -> Result<(), Failure> {
        let (settings, is_unmatched) = (outside.settings(), !self.matches(outside, &current).await?);
        let (binding, claims) =
            (self.binding(outside.config, outside.link), self.claims_of(outside, &current.attributes));
        let record = &mut self.memory.record;
        (record.binding, record.claims) = (binding, claims);
        record.observe(current.clone());

        let facts = self.facts(&current.attributes, settings);
        let (records, runtime) = (&self.family.owners.kept, &self.family.runtime);
        let is_needed = records.has_any(runtime, &self.names_as_need(&current, settings, facts)).await?;
        let facts = Facts { is_unmatched, is_needed, heir: self.heir(outside, &current).await, ..facts };
        if facts.heir == Some(Heir::Unready) && facts.holds_data != Some(true) && !self.has_waited(PATIENCE) {
            let cause = "deletion waits a moment for another object that names this resource";
            return Err(Failure::Transient(Reason::Waiting.because(cause)));
        }
        match facts.reason_to_keep() {
            Some(Why::HoldsData) if outside.is_unused(&current).await => {}
            Some(why @ (Why::Needed | Why::HoldsData | Why::Imported)) => {
                self.disable(outside).await?;
                return self.keep(why, settings).await;
            }
            Some(why) => return self.keep(why, settings).await,
            None => {}
        }

        let name = self.external_name(&current.attributes, settings);
        if let Some(holder) = name.as_deref().and_then(|name| self.data_that_names(name, outside.config)) {
            self.depend(Access::Observes, [&holder]);
            self.disable(outside).await?;
            // It may have gone since it was looked up, before the edge was there to tell.
            return Err(if self.family.get(&holder).is_some() {
                self.wait_for(&holder)
            } else {
                Failure::Stale
            });
        }
        let Err(failure) = outside.delete(&current).await else {
            self.note(Action::Deleted, name.as_deref(), [], "");
            return Ok(());
        };
        if facts.holds_data == Some(true) && facts.may_destroy {
            let way_out =
                format!("; with the annotation {ALLOW_DELETE}: \"false\" it is kept, and the object goes");
            return Err(failure.map(|problem| Problem { cause: problem.cause + &way_out, ..problem }));
        }
        if self.disabling().is_empty() || self.disable(outside).await.is_err() {
            return Err(failure);
        }
        // A login may own a part of what was kept, which no argument shows.
        let system = kept::system(&self.memory.record.binding.endpoint);
        let nearby = [&*self.object.id.namespace, ""].map(|namespace| kept::data_of(&system, namespace));
        if self.has_waited(LOGIN_PATIENCE) && records.has_any(runtime, &nearby).await? {
            return self.keep(Why::Needed, settings).await;
        }
        Err(failure)
    }

    fn has_waited(&self, time: Duration) -> bool {
        self.memory.deleting_since.is_some_and(|since| since.elapsed() > time)
    }

    /// Whether the record shows that the resource was once as the spec said.
    fn has_matched(&self) -> bool {
        self.memory.record.has_matched() || !self.policies.update
    }

    /// Whether `current` was once as the spec said, or is so now, as far as that can be told without Secrets. If
    /// so, the record says that from now on.
    async fn matches(&mut self, outside: &Outside<'_>, current: &Observed) -> Result<bool, Failure> {
        let record = &mut self.memory.record;
        // Its create was cut short.
        record.created |= record.observed.is_none() && !record.pending.is_empty();
        if record.has_matched() {
            return Ok(true);
        }
        if !record.pending.is_empty() {
            return Ok(false);
        }
        // Without a record, as just after an adoption, nothing says that it did not.
        let if_unsure = record.observed.is_none() || !self.policies.update;
        let Ok(mut wanted) = self.wanted(None) else { return Ok(if_unsure) };
        wanted.arguments.retain(|name, _| !is_secret(self.ty, name));
        let arguments = self.arguments_for(&wanted.arguments, &wanted, current);
        let enforced = wanted.arguments.keys().cloned().collect();
        let matches = match outside.plan_only(current, &arguments, &enforced).await {
            Ok(plan) => plan.replaces.is_empty() && (if_unsure || plan.changes.is_empty()),
            Err(Failure::Blocked(_)) => if_unsure,
            Err(failure) => return Err(failure),
        };
        if matches {
            self.memory.record.arguments = wanted.arguments;
        }
        Ok(matches)
    }

    async fn find_own(&mut self, outside: &mut Outside<'_>) -> Result<Option<Observed>, Failure> {
        let record = &self.memory.record;
        if let Some(known) = &record.observed
            && let Some(current) = outside.read(known).await?
        {
            return Ok(Some(current));
        }
        if self.ty.mapping.repeatable && record.observed.is_none() && !record.pending.is_empty() {
            // Nothing can look it up, but making it again does no harm and gives something to delete.
            let plan = outside.plan_create(&record.pending).await?;
            let Applied { observed, fault } = outside.apply(plan, CHANGE_LIMIT).await;
            return fault.map_or(Ok(observed), |fault| Err(outside.failure(Step::Delete, &fault)));
        }
        let id = match &record.id {
            None if record.observed.is_none() && self.ty.mapping.shared => {
                self.object.meta.annotation(EXTERNAL_NAME).map(str::to_owned)
            }
            // Without a record, as just after an adoption, only the spec says which resource it is.
            None if record.observed.is_none() => match self.wanted(None) {
                Ok(wanted) => self.import_id(outside, wanted.identity()).filter(|_| self.is_named(&wanted)),
                Err(problem) if self.has_waited(PATIENCE) => {
                    let name = self.object.meta.annotation(EXTERNAL_NAME);
                    self.note(
                        Action::Kept,
                        name,
                        [],
                        &format!(", if there is one, since it cannot be found: {problem}"),
                    );
                    None
                }
                // A copy of a live object has its finalizer, and what it refers to may never come.
                Err(problem) => return Err(Failure::Transient(problem)),
            },
            id => id.clone(),
        };
        match id {
            Some(id) => outside.import(&id).await,
            None => Ok(None),
        }
    }
}
