//! Takes up a resource that was kept when an earlier object went.

use std::sync::Arc;

use marline_api::{
    JsonMap,
    kept::Kept,
    status::{Problem, Reason},
};
use marline_refs::Access;
use marline_runtime::Failure;
use serde::Deserialize;

use super::{Pass, namesakes::leads_to, outside::Outside, wanted::Wanted};
use crate::{driver::Observed, kept, record::is_secret};

impl Pass<'_> {
    /// The record of the kept resource with these arguments or attributes, if there is one.
    pub(super) async fn kept_with(
        &mut self,
        outside: &Outside<'_>,
        values: &JsonMap,
    ) -> Result<Option<Arc<Kept>>, Failure> {
        let owners = &self.family.owners;
        for kept in owners.kept.find(&self.claims_of(outside, values)) {
            let is_here = self.is_in_this_system(outside, &kept)
                || match owners.family(&kept.object.kind) {
                    Some(family) => leads_to(outside, &family, &kept.object, &kept.config).await.is_some(),
                    None => false,
                };
            if is_here && self.confirm_kept(&kept).await? {
                return Ok(Some(kept));
            }
        }
        Ok(None)
    }

    /// Finds a kept resource that no import id leads to: by its claim, or as what a namesake of this object left.
    pub(super) async fn read_kept(
        &mut self,
        outside: &mut Outside<'_>,
        wanted: &Wanted,
    ) -> Result<Option<(Observed, Arc<Kept>)>, Failure> {
        if self.ty.mapping.repeatable {
            return Ok(None);
        }
        if let Some(kept) = self.kept_with(outside, wanted.identity()).await? {
            let is_same_type = kept.object.kind.name == self.object.id.kind.name;
            // Creating this would overwrite what was kept as another type.
            if !is_same_type {
                return Err(reserved(&kept).into());
            }
            return Ok(read(outside, &kept).await?.map(|current| (current, kept)));
        }
        if self.claim_of(outside, wanted.identity()).is_some() {
            return Ok(None);
        }
        for kept in self.family.owners.kept.find([&kept::left_by(&self.object.id)]) {
            if !self.is_in_this_system(outside, &kept) || !self.confirm_kept(&kept).await? {
                continue;
            }
            let Some(current) = read(outside, &kept).await? else {
                self.findings.vanished = Some(kept);
                continue;
            };
            // A spec that it cannot be brought to means another resource.
            let enforce = wanted.arguments.keys().filter(|name| !is_secret(self.ty, name)).cloned().collect();
            let arguments = self.arguments_for(&wanted.arguments, wanted, &current);
            if outside.plan_only(&current, &arguments, &enforce).await?.replaces.is_empty() {
                return Ok(Some((current, kept)));
            }
        }
        Ok(None)
    }

    /// Whether this object may have `kept` without naming it. It fails if the object may not have it at all.
    pub(super) fn check_right_to(&self, kept: &Kept) -> Result<bool, Problem> {
        let id = &self.object.id;
        if !self.family.runtime.permits(id, &kept.object, Some(&kept.allow_namespaces))
            && self.is_barred_by(&kept.object)
        {
            return Err(reserved(kept));
        }
        Ok(!id.is_namespaced() || id.namespace == kept.object.namespace)
    }

    /// Call it once the resource matches its spec. Lets it log in again, and drops the records of its having
    /// been kept: the one that was `found`, and any that a pass cut short has left.
    pub(super) async fn reclaim(
        &mut self,
        outside: &mut Outside<'_>,
        wanted: &Wanted,
        found: Option<Arc<Kept>>,
    ) -> Result<(), Failure> {
        if !self.policies.is_owner() {
            return Ok(());
        }
        let mut restore = self.memory.record.restore.clone();
        restore.retain(|name, _| !(self.policies.update && wanted.arguments.contains_key(name)));
        self.set_only(outside, &restore, ", so that it can log in again").await?;
        self.memory.record.restore.clear();

        let (records, runtime) = (&self.family.owners.kept, &self.family.runtime);
        let mut left = records.find(&self.memory.record.claims);
        left.retain(|kept| self.is_in_this_system(outside, kept) && !self.is_own_making());
        left.extend(found.into_iter().chain(self.findings.vanished.take()));
        for kept in left {
            self.memory.record.created |= kept.created;
            self.save().await?;
            records.delete(runtime, &kept).await?;
        }
        Ok(())
    }

    fn is_in_this_system(&self, outside: &Outside, kept: &Kept) -> bool {
        kept.system == kept::system(&self.binding(outside.config, outside.link).endpoint)
    }

    /// Whether `kept` is still on record. This object is woken when that changes.
    async fn confirm_kept(&mut self, kept: &Kept) -> Result<bool, Failure> {
        let (records, runtime) = (&self.family.owners.kept, &self.family.runtime);
        self.depend(Access::Observes, [&kept::secret(runtime, kept)]);
        records.confirm(runtime, kept).await
    }
}

async fn read(outside: &mut Outside<'_>, kept: &Kept) -> Result<Option<Observed>, Failure> {
    let Some(known) = kept.observed.as_ref().and_then(|it| Observed::deserialize(it).ok()) else {
        return Ok(None);
    };
    match outside.read(&known).await {
        // Its public attributes may not be enough for the driver.
        Err(failure) if !kept.name.is_empty() => outside.import(&kept.name).await.map_err(|_| failure),
        current => current,
    }
}

fn reserved(kept: &Kept) -> Problem {
    Reason::Conflict.because(format_args!(
        "the outside resource was kept for the object that had it; an administrator can release it with \
         `marline kept --forget {}`",
        kept.id
    ))
}
