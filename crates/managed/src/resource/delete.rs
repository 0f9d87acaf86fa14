//! Deletes a resource outside, then lets its object go.
//!
//! It needs none of the resource's Secrets and creates nothing, so it works in a namespace that is going.

use marline_api::{
    JsonMap,
    managed::{EXTERNAL_NAME, FINALIZER},
    status::Reason,
};
use marline_runtime::Failure;

use super::{Pass, intent, outside::Outside};
use crate::driver::Observed;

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
            self.memory.record.clear();
            self.state().delete().await?;
        }
        self.objects.edit(self.object, |meta| meta.set_finalizer(FINALIZER, false)).await
    }

    fn check_turn(&self) -> Result<(), Failure> {
        let wait = |cause: String| Err(Reason::Waiting.because(cause).into());
        if let Some(other) = self.object.meta.finalizers.iter().find(|name| *name != FINALIZER) {
            return wait(format!("deletion waits for the finalizer {other}"));
        }
        match &self.dependants()[..] {
            [] => Ok(()),
            [only] => wait(format!("deletion waits for {only}, which refers to this resource")),
            [first, rest @ ..] => wait(format!(
                "deletion waits for {first} and {} more that refer to this resource",
                rest.len()
            )),
        }
    }

    async fn destroy(&mut self) -> Result<(), Failure> {
        let (record, meta) = (&self.memory.record, &self.object.meta);
        if record.observed.is_none() && record.id.is_none() && meta.annotation(EXTERNAL_NAME).is_none() {
            return Ok(intent::check(meta)?);
        }
        let (id, configs) = (&self.object.id, &self.family.configs);
        let mut config = self.spec.config(id, &self.family.catalog);
        let mut settings = configs.settings_for_deletion(id, &config).await?;
        if let Some(former) = record.left_behind(&self.binding(&config, &settings)) {
            (config, settings) = (former.clone(), configs.settings_for_deletion(id, former).await?);
        }
        self.memory.record.bind(self.ty, self.binding(&config, &settings));
        self.start_working();
        let link = self.family.configs.links.get(&config, settings);
        let mut outside = self.outside(&config, &link, &JsonMap::new()).await?;
        match self.find_own(&mut outside).await? {
            Some(current) if self.other_owner(&outside, &current.attributes).is_none() => {
                outside.delete(&current).await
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
        let id = match &record.id {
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
