//! Brings the Secret that an object maintains up to date.

mod users;

use std::{collections::BTreeSet, sync::Arc};

use http::Method;
use marline_api::{
    meta::OwnerReference,
    output::{self, Output, Owner, Purpose, Step, kept},
    preview::Preview,
    resource::Resource,
    source::Source,
    status::Reason,
};
use marline_refs::Id;

use self::users::Kept;
use crate::{Failure, Object, Objects};

impl<S> Objects<S> {
    /// Writes `output` of `object`, if it differs. If a key that it has dropped has to stay, the rest is written
    /// and the reason is `InUse`.
    pub async fn publish(&self, object: &Object<S>, output: &Output) -> Result<(), Failure> {
        // A new object's output is hardly ever there. If it is, the create fails and fetches it.
        let is_new =
            object.status.conditions.is_empty() && self.runtime.index.lock().source(&output.id).is_none();
        let current = if is_new { None } else { self.runtime.source(&output.id).await? };
        let Some(kept) = self.kept_keys(object, output, current.as_deref()).await? else {
            return self.write(object, output, current, is_new).await;
        };
        let current = self.with_values(&output.id, current).await?;
        self.write(object, &output.keeping(&kept.users, &current), Some(current), false).await?;
        Err(kept.failure)
    }

    async fn kept_keys(
        &self,
        object: &Object<S>,
        output: &Output,
        current: Option<&Source>,
    ) -> Result<Option<Kept>, Failure> {
        let Some(current) = current else { return Ok(None) };
        let dropped = output.dropped_keys(&self.owner(object), current)?;
        Ok(self.runtime.kept(object, current, dropped.into_iter().map(Some).collect()).await)
    }

    /// The Secret `id` as it is `known`, with its values. Those are held only while something reads them.
    async fn with_values(&self, id: &Id, known: Option<Arc<Source>>) -> Result<Arc<Source>, Failure> {
        let known = known.ok_or(Failure::Stale)?;
        if known.values.is_some() {
            return Ok(known);
        }
        let is_same = |secret: &Source| secret.meta.resource_version == known.meta.resource_version;
        self.runtime.fetch(id).await?.filter(is_same).map(Arc::new).ok_or(Failure::Stale)
    }

    async fn write(
        &self,
        object: &Object<S>,
        output: &Output,
        current: Option<Arc<Source>>,
        is_new: bool,
    ) -> Result<(), Failure> {
        let owner = self.owner(object);
        let step = output.plan(&owner, current.as_deref())?;
        // A connection Secret holds what the outside has already confirmed.
        if output.purpose == Purpose::Template && step.changes_values() {
            let published = current.as_ref().and_then(|current| current.meta.stamp()).unwrap_or_default();
            if output.adds_keys_to(current.as_deref()) {
                self.runtime.index.lock().note_growth(&object.id);
            }
            self.runtime.check_order(&object.id, &output.stamp.changed_since(&published)).await?;
        }
        if current.as_ref().map_or(!is_new, |current| !owner.is_linked(current)) {
            self.check_alive(object).await?;
        }
        let (verb, body) = match step {
            Step::Keep => return Ok(()),
            Step::Create => (Method::POST, output.manifest(&owner, &Source::default())),
            Step::Patch(patch) => match current.and_then(|current| output.replacement(&owner, &current)) {
                Some(secret) => (Method::PUT, secret),
                None => (Method::PATCH, patch),
            },
            Step::Recreate => (Method::POST, self.make_way(&owner, output).await?),
        };
        self.runtime.write_secret(&object.id, verb, &output.id, &body).await
    }

    /// What publishing `output` would do to its values.
    pub async fn preview(&self, object: &Object<S>, output: &Output) -> Result<Preview, Failure> {
        let current = self.runtime.source(&output.id).await?;
        if let Some(kept) = self.kept_keys(object, output, current.as_deref()).await? {
            return Err(kept.failure);
        }
        Ok(match output.plan(&self.owner(object), current.as_deref())? {
            Step::Keep => Preview::Keep,
            Step::Create => Preview::Create,
            Step::Recreate => Preview::Replace,
            Step::Patch(patch) => Preview::of_changes(
                patch["data"].as_object().into_iter().flat_map(|data| data.keys()).cloned().collect(),
            ),
        })
    }

    /// Deletes the outputs of `object` other than the one `kept`: its `formers`, and what late writes have
    /// created. One that is in use stays and gets the values of the one kept, and the reason is `InUse`.
    pub async fn withdraw(
        &self,
        object: &Object<S>,
        formers: &BTreeSet<Id>,
        kept: Option<&Id>,
    ) -> Result<(), Failure> {
        let strays = self.runtime.index.lock().strays.get(&object.id).cloned().unwrap_or_default();
        let mut outcome = Ok(());
        for id in formers.union(&strays) {
            if Some(id) != kept
                && let Some(secret) = self.runtime.fetch(id).await?
                && output::is_output_of(&secret, &object.id)
                // A stray that a namesake has left as an orphan is the user's.
                && (formers.contains(id) || self.owner(object).is_linked(&secret))
            {
                if let Some(Kept { failure, .. }) = self.runtime.kept(object, &secret, vec![None]).await {
                    self.bring_along(object, id, &secret, kept).await?;
                    outcome = Err(failure);
                    continue;
                }
                self.runtime.delete_secret(&secret).await?;
            }
            if strays.contains(id) {
                self.runtime.index.lock().strays.get_mut(&object.id).map(|strays| strays.remove(id));
            }
        }
        outcome
    }

    /// Gives the `former` output `id` the values of its `successor`, so that a rotation reaches its users too.
    async fn bring_along(
        &self,
        object: &Object<S>,
        id: &Id,
        former: &Source,
        successor: Option<&Id>,
    ) -> Result<(), Failure> {
        if let Some(successor) = successor
            && let Some(successor) = self.runtime.fetch(successor).await?
            && output::is_output_of(&successor, &object.id)
            && let Some(patch) = kept::follow(former, &successor)
        {
            self.runtime.write_secret(&object.id, Method::PATCH, id, &patch).await?;
        }
        Ok(())
    }

    /// Deletes an output that cannot be changed in place, once it is sure that its successor would be
    /// accepted. Returns that successor.
    async fn make_way(&self, owner: &Owner, output: &Output) -> Result<serde_json::Value, Failure> {
        let current = self.runtime.fetch(&output.id).await?.ok_or(Failure::Stale)?;
        if !matches!(output.plan(owner, Some(&current))?, Step::Recreate) {
            return Err(Failure::Stale);
        }
        if current.meta.is_deleting() {
            let cause =
                format!("{} has to be created again, and its finalizers hold up its deletion", output.id);
            return Err(Reason::Waiting.because(cause).into());
        }
        let manifest = output.manifest(owner, &current);
        let dry_run = format!("{}?dryRun=All", Resource::secrets().collection(&output.id.namespace));
        match self.runtime.client.write(Method::POST, &dry_run, &manifest).await {
            // The name is checked last, so "already exists" means that all else is fine.
            Err(error) if error.code != 409 => return Err(error.into()),
            _ => self.runtime.delete_secret(&current).await?,
        }
        Ok(manifest)
    }

    /// `kubectl delete --cascade=orphan` unlinks an output so that it stays. Linking it again, on the word
    /// of a cache that has not seen the deletion, would have it collected after all. And one that has been
    /// collected would be created and collected again, for as long as the cache is behind.
    async fn check_alive(&self, object: &Object<S>) -> Result<(), Failure> {
        let is_alive = self.live(object).await?.is_some_and(|meta| !meta.is_deleting());
        if is_alive { Ok(()) } else { Err(Failure::Stale) }
    }

    fn owner(&self, object: &Object<S>) -> Owner {
        let reference = OwnerReference {
            api_version: self.resource.api_version(),
            kind: self.resource.kind.name.to_string(),
            name: object.meta.name.clone(),
            uid: object.meta.uid.clone(),
            controller: true,
            block_owner_deletion: true,
        };
        Owner { id: object.id.clone(), reference }
    }
}
