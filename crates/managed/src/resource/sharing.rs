//! Outside things that more than one object means: those that are shared, and those that are handed over.
//!
//! A shared thing has no name; it is its arguments. So an edit means another thing, and the former is given
//! up once the new one is there.

use marline_api::{managed::EXTERNAL_NAME, status::READY};
use marline_refs::Id;
use marline_runtime::{Failure, Severity};

use super::{Pass, outside::Outside};
use crate::driver::Observed;

impl Pass<'_> {
    /// Notes what the object has stood for so far, if it now means the shared thing `id`.
    pub(super) fn supersede(&mut self, id: Option<&String>) {
        if !self.ty.mapping.shared || !(self.policies.update || self.policies.delete) {
            return;
        }
        let record = &mut self.memory.record;
        // Without a record, as just after an adoption, the external name is all that tells.
        let named = self.object.meta.annotation(EXTERNAL_NAME).filter(|_| record.observed.is_none());
        record.superseded.extend(record.id.clone().or(named.map(str::to_owned)));
        record.superseded.retain(|former| Some(former) != id);
    }

    /// Gives up all that has been superseded.
    pub(super) async fn retire(&mut self, outside: &mut Outside<'_>) -> Result<(), Failure> {
        while let Some(id) = self.memory.record.superseded.first().cloned() {
            if let Some(former) = outside.import(&id).await?
                && outside.mapped_id(&former.attributes) != self.memory.record.id
            {
                let outcome = self.give_up(outside, &former).await;
                let claim = self.claim_of(outside, &former.attributes);
                claim.inspect(|claim| self.family.release(claim, &self.object.id));
                outcome?;
            }
            self.memory.record.superseded.remove(&id);
        }
        Ok(())
    }

    /// Deletes `current`, unless another object still uses it or is waiting for it.
    pub(super) async fn give_up(&self, outside: &Outside<'_>, current: &Observed) -> Result<(), Failure> {
        let (family, id) = (self.family, &self.object.id);
        let shared = self.claim_of(outside, &current.attributes).filter(|_| self.ty.mapping.shared);
        let is_wanted = match shared {
            Some(claim) => !family.claims.leave(&claim, id, |id| family.is_served(id)),
            None => self.ty.mapping.hand_over && self.has_heir(outside, current).await,
        };
        let (event, message) = if is_wanted {
            ("KeptExternalResource", "Kept the external resource, since another object names it")
        } else {
            outside.delete(current).await?;
            ("DeletedExternalResource", "Deleted the external resource")
        };
        self.objects.event(self.object, Severity::Normal, event, message);
        Ok(())
    }

    /// Whether another object means `current`. It goes by their specs, since after a restart or an outage
    /// they may not have run into the conflict yet.
    async fn has_heir(&self, outside: &Outside<'_>, current: &Observed) -> bool {
        let Some(name) = self.ty.external_name(&current.attributes, outside.settings()) else { return false };
        let kinds = self.family.served.iter().filter(|(ty, _)| ty.name == self.ty.name);
        let mut namesakes: Vec<_> = kinds.flat_map(|(_, objects)| objects.all()).collect();
        namesakes.retain(|other| other.meta.annotation(EXTERNAL_NAME).unwrap_or(&other.meta.name) == name);
        for other in namesakes.iter().filter(|other| !other.meta.is_deleting()) {
            let Ok(spec) = &other.spec else { continue };
            let config = spec.config(&other.id, &self.family.catalog);
            // One that is ready through another config has a resource of its own there.
            if spec.policies(&other.meta).is_none_or(|policies| policies.is_owner())
                && (config == *outside.config || !other.status.is(READY))
                && self.leads_to(outside, &other.id, &config).await
            {
                return true;
            }
        }
        false
    }

    /// Whether `config` takes `user` to the same system as `outside`.
    async fn leads_to(&self, outside: &Outside<'_>, user: &Id, config: &Id) -> bool {
        let configs = &self.family.configs;
        let Ok(settings) = configs.settings(user, config).await else { return false };
        let link = configs.links.get(config, settings);
        self.family.connect(config, &link).await.is_ok()
            && self.binding(config, &link).endpoint == self.binding(outside.config, outside.link).endpoint
    }
}
