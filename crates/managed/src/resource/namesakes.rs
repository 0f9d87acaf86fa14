//! Other objects that mean the same outside resource: under another address, as another type, or as heirs.

use std::sync::Arc;

use marline_api::{
    JsonMap,
    catalog::ManagedType,
    form,
    managed::{EXTERNAL_NAME, EdgeFinder, Policies, Spec},
    status::{Reason, SYNCED},
};
use marline_refs::Id;
use marline_runtime::{Failure, Object, Objects};

use super::{Memory, Pass, outside::Outside};
use crate::{
    Family,
    claims::{location_of, name_of},
    config::Link,
    driver::Observed,
    fate::Heir,
};

impl Pass<'_> {
    /// As [`Self::claim`], but also fails if an earlier object has that resource by another way.
    pub(super) async fn claim_alone(
        &mut self,
        outside: &Outside<'_>,
        values: &JsonMap,
    ) -> Result<(), Failure> {
        self.claim(outside, values)?;
        let Some(twin) = self.twin(outside, values).await.filter(|twin| self.is_barred_by(twin)) else {
            return Ok(());
        };
        let claims = self.claims_of(outside, values);
        self.release_claims(|claim| claims.contains(claim));
        Err(self.conflict(twin).into())
    }

    /// The earlier object that has the resource with these values under another address, or as another type.
    pub(super) async fn twin(&self, outside: &Outside<'_>, values: &JsonMap) -> Option<Id> {
        let (owners, location) = (&self.family.owners, self.location(outside, values)?);
        for senior in owners.claims.seniors(&location, &self.object.id, |id| owners.exists(id)) {
            // Until its Provider has loaded, nothing can tell where it works.
            let Some(family) = owners.family(&senior.kind) else { return Some(senior) };
            let Some(object) = family.get(&senior) else { continue };
            let Ok(spec) = &object.spec else { continue };
            if leads_to(outside, &family, &senior, &spec.config(&senior, &family.catalog)).await.is_some() {
                return Some(senior);
            }
        }
        None
    }

    /// The best standing among the other objects that mean `current`. They are found by their specs, since they
    /// may not have run into the conflict yet.
    pub(super) async fn heir(&self, outside: &Outside<'_>, current: &Observed) -> Option<Heir> {
        let mut best = None;
        for family in self.family.owners.families() {
            for (ty, objects) in family.served.iter().filter(|(ty, _)| self.may_overlap(ty)) {
                let candidates =
                    objects.all().into_iter().filter(|other| self.may_be_heir(ty, other, current));
                for other in candidates.collect::<Vec<_>>() {
                    if self.is_meant_by(outside, current, (&family, ty, objects), &other).await {
                        best = best.max(Some(self.standing(&other)));
                    }
                }
            }
        }
        best
    }

    fn standing(&self, heir: &Object<Spec>) -> Heir {
        let id = &self.object.id;
        let needs_name = heir.id.is_namespaced() && heir.id.namespace != id.namespace;
        let is_in_conflict = heir.status.condition(SYNCED).is_some_and(|synced| {
            synced.reason == Reason::Conflict.to_string()
                && synced.observed_generation == heir.meta.generation
        });
        if !self.family.runtime.permits(&heir.id, id, Some(self.allowed_namespaces())) {
            Heir::Stranger
        } else if is_in_conflict && (!needs_name || heir.meta.annotation(EXTERNAL_NAME).is_some()) {
            Heir::Ready
        } else {
            Heir::Unready
        }
    }

    fn may_overlap(&self, ty: &ManagedType) -> bool {
        ty.name == self.ty.name || (ty.mapping.location.is_some() && self.ty.mapping.location.is_some())
    }

    /// A quick test that nearly all objects fail. One that is in sync has a resource of its own.
    fn may_be_heir(&self, ty: &ManagedType, other: &Object<Spec>, current: &Observed) -> bool {
        let is_in_sync = other.status.is(SYNCED) && other.status.observed_generation == other.meta.generation;
        let Some(spec) = other.spec.as_ref().ok().filter(|_| !other.meta.is_deleting() && !is_in_sync) else {
            return false;
        };
        if spec.policies(&other.meta).is_some_and(|policies| !policies.is_owner()) {
            return false;
        }
        let named = ty.fields.iter().find(|field| Some(&field.argument) == ty.name_argument.as_ref());
        let Some(field) = named.filter(|_| ty.name == self.ty.name && ty.mapping.id.is_some()) else {
            return true;
        };
        let given = [&spec.for_provider, &spec.init_provider].map(|values| values[&field.name].as_str());
        let external = other.meta.annotation(EXTERNAL_NAME).and_then(|name| ty.name_from(name));
        let name = given[0].or(external.as_deref()).or(given[1]).unwrap_or(&other.meta.name);
        let own = current.attributes.get(&field.argument).and_then(|name| name.as_str());
        own.is_some_and(|own| own.trim_matches('/').eq_ignore_ascii_case(name.trim_matches('/')))
    }

    async fn is_meant_by(
        &self,
        outside: &Outside<'_>,
        current: &Observed,
        (family, ty, objects): (&Family, &ManagedType, &Objects<Spec>),
        other: &Object<Spec>,
    ) -> bool {
        let Ok(spec) = &other.spec else { return false };
        let config = spec.config(&other.id, &family.catalog);
        let is_same_type = ty.name == self.ty.name;
        let link = match leads_to(outside, family, &other.id, &config).await {
            Some(link) => link,
            // A config that is misspelt or has yet to come may lead here, and data is worth the doubt.
            None if self.holds_data(&current.attributes, outside.settings()) != Some(false)
                && family.configs.settings(&other.id, &config).await.is_err() =>
            {
                Arc::new(Link::new(outside.link.settings.clone()))
            }
            None => return false,
        };
        if let Some(id) =
            other.meta.annotation(EXTERNAL_NAME).filter(|_| is_same_type && ty.mapping.id.is_none())
        {
            return self.ty.external_name(&current.attributes, outside.settings()).as_deref() == Some(id);
        }
        let (mut memory, policies) =
            (Memory::default(), Policies { create: true, update: true, delete: true });
        let identify = if is_same_type { name_of } else { location_of };
        let own = identify(self.ty, &current.attributes, outside.settings());
        let is_it =
            |arguments: &JsonMap| own.is_some() && own == identify(ty, arguments, &link.settings.values);
        if let Ok(wanted) = Pass::new(family, ty, objects, other, spec, policies, &mut memory).wanted(None) {
            return is_it(wanted.identity());
        }
        // It has the right name, and is waiting for what it refers to. That may or may not be part of what it means.
        let name = ty.name_argument.as_ref().filter(|_| is_same_type && ty.mapping.id.is_some());
        let Some((name, value)) = name.and_then(|name| current.attributes.get_key_value(name)) else {
            return false;
        };
        let mut outline =
            form::collect(&other.id, "", &ty.fields, &spec.for_provider, &mut EdgeFinder::default())
                .unwrap_or_default();
        outline.insert(name.clone(), value.clone());
        is_it(&outline) || self.standing(other) != Heir::Stranger
    }
}

/// The link of `config`, if that takes `user` to the same system as `outside`.
pub async fn leads_to(outside: &Outside<'_>, family: &Family, user: &Id, config: &Id) -> Option<Arc<Link>> {
    let settings = family.configs.settings(user, config).await.ok()?;
    let link = family.configs.links.get(config, settings);
    outside.is_reached_by(family, config, &link).await.then_some(link)
}
