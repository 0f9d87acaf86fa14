//! Deletes a resource outside, then lets its object go.
//!
//! It needs none of the resource's Secrets and creates nothing, so it works in a namespace that is going.

use marline_api::{
    JsonMap,
    managed::{EXTERNAL_NAME, FINALIZER},
    status::Reason,
};
use marline_runtime::Failure;

use super::{
    Pass, intent,
    outside::{Outside, Step},
};
use crate::{
    driver::{Applied, Observed},
    record::Record,
};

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
                self.destroy().await?;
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
        let wait = |cause: String| Err(Reason::Waiting.because(cause).into());
        if let Some(other) = self.object.meta.finalizers.iter().find(|name| *name != FINALIZER) {
            return wait(format!("deletion waits for the finalizer {other}"));
        }
        self.dependant().map_or(Ok(()), |other| {
            wait(format!("deletion waits for {other}, which refers to this resource"))
        })
    }

    async fn destroy(&mut self) -> Result<(), Failure> {
        let (record, meta) = (&self.memory.record, &self.object.meta);
        // A create that was cut short keeps its claims.
        let has_trace = record.observed.is_some()
            || record.id.is_some()
            || !record.superseded.is_empty()
            || (self.ty.mapping.repeatable && !record.claims.is_empty());
        if !has_trace && meta.annotation(EXTERNAL_NAME).is_none() {
            return Ok(intent::check(meta)?);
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
        match self.find_own(&mut outside).await? {
            Some(current) if self.other_owner(&outside, &current.attributes).is_none() => {
                self.give_up(&outside, &current).await
            }
            _ => Ok(()),
        }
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
            let Applied { observed, fault } = outside.apply(plan).await;
            return fault.map_or(Ok(observed), |fault| Err(outside.failure(Step::Delete, &fault)));
        }
        let id = match &record.id {
            None if record.observed.is_none() && self.ty.mapping.shared => {
                self.object.meta.annotation(EXTERNAL_NAME).map(str::to_owned)
            }
            // Without a record, as just after an adoption, only the spec says which resource it is.
            None if record.observed.is_none() => {
                let wanted = self.wanted(None)?;
                self.import_id(outside, wanted.identity()).filter(|_| self.is_named(&wanted))
            }
            id => id.clone(),
        };
        match id {
            Some(id) => outside.import(&id).await,
            None => Ok(None),
        }
    }
}
