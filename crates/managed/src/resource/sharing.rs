//! Outside things that several objects share.
//!
//! A shared thing has no name; it is its arguments. So an edit means another thing, and the former is given
//! up once the new one is there.

use marline_api::{kept::Why, managed::EXTERNAL_NAME};
use marline_runtime::Failure;

use super::{Pass, journal::Action, outside::Outside};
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
                let outcome = self.leave(outside, &former).await;
                let claim = self.claim_of(outside, &former.attributes);
                claim.inspect(|claim| self.family.release(claim, &self.object.id));
                outcome?;
            }
            self.memory.record.superseded.remove(&id);
        }
        Ok(())
    }

    /// Deletes the shared thing `current`, unless another object still uses it.
    pub(super) async fn leave(&self, outside: &Outside<'_>, current: &Observed) -> Result<(), Failure> {
        let (owners, name) =
            (&self.family.owners, self.external_name(&current.attributes, outside.settings()));
        let claim = self.claim_of(outside, &current.attributes);
        if claim.is_none_or(|claim| owners.claims.leave(&claim, &self.object.id, |id| owners.exists(id))) {
            outside.delete(current).await?;
            self.note(Action::Deleted, name.as_deref(), [], "");
        } else {
            self.note(Action::Kept, name.as_deref(), [], &format!(", since {}", Why::HandedOver));
        }
        Ok(())
    }
}
