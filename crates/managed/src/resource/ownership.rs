//! Finds the outside thing that a resource means, and decides whether it may have it.

use std::sync::Arc;

use marline_api::{
    JsonMap,
    form::Field,
    kept::Kept,
    managed::EXTERNAL_NAME,
    status::{Problem, Reason},
};
use marline_refs::{Access, Id};
use marline_runtime::Failure;

use super::{Pass, outside::Outside, wanted::Wanted};
use crate::{
    Family,
    claims::{SHARED, location_of, name_of},
    config::Link,
    driver::Observed,
    record::{Binding, Record},
    state::digest,
};

/// What there is outside.
pub enum Found {
    /// The resource that the record describes.
    Known(Observed),
    /// One that the object may take over, with the record of its having been kept, if it was.
    Adoptable(Observed, Option<Arc<Kept>>),
    Nothing,
}

impl Pass<'_> {
    pub(super) async fn find(
        &mut self,
        outside: &mut Outside<'_>,
        wanted: &Wanted,
    ) -> Result<Found, Failure> {
        let meant = outside.mapped_id(wanted.identity());
        let is_meant = |known: &Observed| match self.ty.mapping.shared {
            true => outside.mapped_id(&known.attributes) == meant,
            false => !self.is_redirected(wanted, known),
        };
        let known = self.memory.record.observed.clone().filter(is_meant);
        let current = match &known {
            Some(known) => outside.read(known).await?,
            None => None,
        };
        match self.left_behind(outside.config, outside.link) {
            Some(former) if current.is_some() => {
                let cause = format!(
                    "it was made through {former}, and this config's system has its own resource of that name"
                );
                return Err(Reason::Conflict.because(cause).at("spec.providerConfigRef").into());
            }
            // The record stays that of the former resource until there is a new one.
            Some(_) => {}
            None => {
                self.memory.record.bind(self.ty, self.binding(outside.config, outside.link));
                self.supersede(meant.as_ref());
            }
        }
        if let Some(current) = current {
            // A rename that did not happen leaves no right to the new name.
            self.memory.record.id = outside.mapped_id(&current.attributes);
            let (record, location) = (&self.memory.record, self.location(outside, &current.attributes));
            if record.created || location.is_none_or(|location| record.claims.contains(&location)) {
                self.claim(outside, &current.attributes)?;
            } else {
                self.claim_alone(outside, &current.attributes).await?;
            }
            return Ok(Found::Known(current));
        }
        // An id that the provider assigned names nothing once its resource is gone.
        let former = known.and_then(|known| self.ty.external_name(&known.attributes, outside.settings()));
        let id = self
            .import_id(outside, wanted.identity())
            .filter(|id| self.ty.mapping.id.is_some() || Some(id) != former.as_ref());
        let (mut current, kept) = match &id {
            Some(id) => {
                let Some(current) = outside.import(id).await? else { return Ok(Found::Nothing) };
                let kept = self.kept_with(outside, &current.attributes).await?;
                (current, kept)
            }
            None => match self.read_kept(outside, wanted).await? {
                Some((current, kept)) => (current, Some(kept)),
                None => match self.look_before_create(outside, wanted).await? {
                    Some(current) => (current, None),
                    None => return Ok(Found::Nothing),
                },
            },
        };
        let unreadable =
            wanted.identity().iter().filter(|(name, _)| self.ty.mapping.unreadable.contains(name));
        current.attributes.extend(unreadable.map(|(name, value)| (name.clone(), value.clone())));

        self.check_unclaimed(outside, &current.attributes)?;
        let was_left_to_it = kept.as_ref().map_or(Ok(false), |kept| self.check_right_to(kept))?;
        if self.object.id.is_namespaced()
            && !was_left_to_it
            && !self.is_named(wanted)
            && (id.is_none() || self.memory.record.id != id)
            && !self.is_shared_already(outside, &current.attributes)
        {
            let name = self.external_name(&current.attributes, outside.settings());
            let name =
                name.filter(|_| self.ty.mapping.shared).map(|name| format!(": {name}")).unwrap_or_default();
            let cause = format!(
                "it already exists outside; to take it over, give its name in the annotation {EXTERNAL_NAME}{name}"
            );
            return Err(Reason::Conflict.because(cause).into());
        }
        self.claim_alone(outside, &current.attributes).await?;
        // Its last user may have deleted it between the read and the claim.
        if let Some(id) = id.filter(|_| self.ty.mapping.shared)
            && outside.import(&id).await?.is_none()
        {
            return Ok(Found::Nothing);
        }
        Ok(Found::Adoptable(current, kept))
    }

    /// What a create would overwrite, where the mapping says how to look for that.
    async fn look_before_create(
        &self,
        outside: &mut Outside<'_>,
        wanted: &Wanted,
    ) -> Result<Option<Observed>, Failure> {
        let lookup = self.ty.mapping.lookup.as_ref();
        match lookup.and_then(|lookup| lookup.render(wanted.identity(), outside.settings())) {
            Some(id) => outside.import(&id).await,
            None => Ok(None),
        }
    }

    /// The id by which the resource with these arguments can be looked up.
    pub(super) fn import_id(&self, outside: &Outside, arguments: &JsonMap) -> Option<String> {
        match &self.ty.mapping.id {
            Some(_) => outside.mapped_id(arguments),
            // Importing a generated value would make the id the value.
            None if self.ty.mapping.repeatable => None,
            None => {
                self.object.meta.annotation(EXTERNAL_NAME).filter(|name| !name.is_empty()).map(str::to_owned)
            }
        }
    }

    /// What only one object may own, for the resource with these arguments or attributes.
    pub(super) fn claim_of(&self, outside: &Outside, values: &JsonMap) -> Option<String> {
        let name = name_of(self.ty, values, outside.settings())?;
        let digest = digest(&[&self.ty.name, &endpoint(self.family, outside.config, outside.link), &name]);
        Some(if self.ty.mapping.shared { format!("{SHARED}{digest}") } else { digest })
    }

    /// The claim by which the objects that mean that resource under another address, or as another type, are found.
    pub(super) fn location(&self, outside: &Outside, values: &JsonMap) -> Option<String> {
        let mapping = &self.ty.mapping;
        let is_named = mapping.id.is_some() || mapping.claim.is_some();
        let has_addresses = is_named && self.family.catalog.mapping.config.endpoint.is_some();
        let can_have_twins = mapping.location.is_some() || (has_addresses && !mapping.shared);
        can_have_twins.then(|| location_of(self.ty, values, outside.settings()))?
    }

    /// Both of those.
    pub(super) fn claims_of(&self, outside: &Outside, values: &JsonMap) -> Vec<String> {
        self.claim_of(outside, values).into_iter().chain(self.location(outside, values)).collect()
    }

    /// Makes the resource with these arguments or attributes this object's, unless it only observes.
    pub(super) fn claim(&mut self, outside: &Outside, values: &JsonMap) -> Result<(), Problem> {
        if !self.policies.is_owner() {
            return self.check_unclaimed(outside, values);
        }
        let owners = &self.family.owners;
        for claim in self.claims_of(outside, values) {
            match owners.claims.take(&claim, &self.object.id, |id| owners.exists(id)) {
                Err(_) if self.is_own_making() => return Ok(()),
                Err(holder) => return Err(self.conflict(holder)),
                Ok(()) => {}
            }
            for claims in [&mut self.memory.claims, &mut self.memory.record.claims] {
                if !claims.contains(&claim) {
                    claims.push(claim.clone());
                }
            }
        }
        Ok(())
    }

    /// Gives up every claim but those on the resource with these attributes.
    pub(super) fn keep_only_claim(&mut self, outside: &Outside, attributes: &JsonMap) -> Result<(), Problem> {
        let kept = self.claims_of(outside, attributes);
        if !self.policies.is_owner() {
            self.release_claims(|_| true);
        } else if !kept.is_empty() {
            self.release_claims(|claim| !kept.contains(claim));
        }
        self.claim(outside, attributes)
    }

    /// The other object that owns the resource with these attributes.
    pub(super) fn other_owner(&self, outside: &Outside, values: &JsonMap) -> Option<Id> {
        let (owners, claim) =
            (&self.family.owners, self.claim_of(outside, values).filter(|_| !self.is_own_making())?);
        owners.claims.rival(&claim, &self.object.id, |id| owners.exists(id))
    }

    /// Whether another object uses the shared thing with these attributes, so that joining takes nothing over.
    fn is_shared_already(&self, outside: &Outside, values: &JsonMap) -> bool {
        let (owners, claim) =
            (&self.family.owners, self.claim_of(outside, values).filter(|_| self.ty.mapping.shared));
        claim.is_some_and(|claim| owners.claims.is_used(&claim, &self.object.id, |id| owners.exists(id)))
    }

    /// Without a mapping nothing says that ids are unique, so what an object made is its own whatever its id.
    pub(super) fn is_own_making(&self) -> bool {
        self.memory.record.created && self.ty.mapping.id.is_none() && self.ty.mapping.claim.is_none()
    }

    /// Gives up the claims that are `meant`.
    pub(super) fn release_claims(&mut self, meant: impl Fn(&String) -> bool) {
        self.memory.record.claims.retain(|claim| !meant(claim));
        for claim in self.memory.claims.extract_if(.., |claim| meant(claim)) {
            self.family.release(&claim, &self.object.id);
        }
    }

    /// Starts the record of a resource that is about to be created or taken over.
    pub(super) fn start_record(&mut self, outside: &Outside, arguments: &JsonMap) {
        let binding = self.binding(outside.config, outside.link);
        let id = outside.mapped_id(arguments);
        let record = &mut self.memory.record;
        if record.left_behind(&binding).is_some() {
            record.superseded.clear();
        }
        let Record { claims, superseded, connection_secrets, .. } = std::mem::take(record);
        *record = Record { binding, id, claims, superseded, connection_secrets, ..Record::default() };
    }

    /// The config that the resource was made through, if `config` leads to another system. It stays in use.
    pub(super) fn left_behind(&mut self, config: &Id, link: &Link) -> Option<Id> {
        let former = self.memory.record.left_behind(&self.binding(config, link)).cloned();
        self.depend(Access::Uses, &former);
        former
    }

    /// Where the object works through that `link` of `config`.
    pub(super) fn binding(&self, config: &Id, link: &Link) -> Binding {
        let endpoint = endpoint(self.family, config, link);
        Binding { uid: self.object.meta.uid.clone(), config: Some(config.clone()), endpoint }
    }

    fn check_unclaimed(&mut self, outside: &Outside, values: &JsonMap) -> Result<(), Problem> {
        match self.other_owner(outside, values) {
            Some(owner) if self.is_barred_by(&owner) => Err(self.conflict(owner)),
            _ => Ok(()),
        }
    }

    /// Whether this object is kept from what `owner` has. An observer may look at it, unless that would show it
    /// another namespace's secrets.
    pub(super) fn is_barred_by(&self, owner: &Id) -> bool {
        let id = &self.object.id;
        let is_foreign = id.is_namespaced() && owner.namespace != id.namespace;
        self.policies.is_owner() || (is_foreign && self.ty.fields.iter().any(Field::has_secret))
    }

    pub(super) fn conflict(&mut self, owner: Id) -> Problem {
        let is_visible = !self.object.id.is_namespaced() || owner.namespace == self.object.id.namespace;
        let name = if is_visible { owner.to_string() } else { "an object outside this namespace".to_owned() };
        self.depend(Access::Observes, [&owner]);
        // It may have gone since it was looked up, before the edge was there to tell.
        if !self.family.owners.exists(&owner) {
            self.family.runtime.wake(&self.object.id);
        }
        Reason::Conflict.because(format_args!("the outside resource belongs to {name}"))
    }

    /// Whether the user has given the external name of the very resource that the arguments mean.
    pub(super) fn is_named(&self, wanted: &Wanted) -> bool {
        let external_name = self.object.meta.annotation(EXTERNAL_NAME).filter(|name| !name.is_empty());
        let Some(external_name) = external_name else { return false };
        match (self.ty.name_from(external_name), &self.ty.name_argument) {
            (Some(name), Some(argument)) => {
                wanted.identity().get(argument).is_some_and(|meant| *meant == name)
            }
            _ => true,
        }
    }

    /// Whether the external name has been edited to mean another resource. The former is then left as it is.
    pub(super) fn is_redirected(&self, wanted: &Wanted, known: &Observed) -> bool {
        let name = self.ty.name_argument.as_ref().filter(|_| wanted.is_name_implied);
        name.and_then(|name| known.attributes.get(name)?.as_str().zip(wanted.arguments.get(name)?.as_str()))
            .is_some_and(|(was, is)| was != is)
    }
}

/// The system that `link` of `config` leads to. For all that is known otherwise, the administrator's configs lead
/// to one, and each namespace's to another.
pub fn endpoint(family: &Family, config: &Id, link: &Link) -> String {
    family.endpoint(link).unwrap_or_else(|| config.namespace.to_string())
}
