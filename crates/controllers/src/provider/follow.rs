//! A Provider on a standby or a guest. Neither writes it or its CRDs: they take up what its status says is
//! being served.

use std::{sync::atomic::Ordering::SeqCst, time::Duration};

use marline_api::{provider::Spec, resource::Resource, status::Reason};
use marline_managed::release_configs;
use marline_runtime::{Failure, Object, crds::SERVED_BY};
use tracing::warn;

use super::{Providers, SERVING, kinds, release::Choice};

/// The spec that is being served, and the text of its mapping.
pub fn served(object: &Object<Spec>) -> Option<(Spec, String)> {
    Some(object.status.get::<Choice>(SERVING)?.restore(object.spec.clone().ok()?))
}

impl Providers {
    /// The turn of a process that may not write the Provider, and so has only its log to report to.
    pub(super) async fn keep_up(&self, object: &Object<Spec>) -> Result<Option<Duration>, Failure> {
        let is_leaving = object.meta.is_deleting() && self.is_active.load(SeqCst) && self.is_guest();
        match if is_leaving { self.remove(object).await } else { self.follow(object).await } {
            Err(Failure::Blocked(problem) | Failure::Transient(problem))
                if problem.reason != Reason::InUse =>
            {
                warn!(object = %object.id, reason = %problem.reason, "{problem}");
                Err(Failure::Transient(problem))
            }
            Err(Failure::Stale) => Err(Failure::Stale),
            _ => Ok(is_leaving.then_some(Duration::from_secs(1))),
        }
    }

    pub(super) async fn follow(&self, object: &Object<Spec>) -> Result<(), Failure> {
        let (runtime, Some((spec, mapping))) = (&self.objects.runtime, served(object)) else { return Ok(()) };
        let release = self.release(object, &spec, &mapping).await?;
        self.latest.lock().insert(object.id.clone(), release.clone());
        let catalog = &release.driver.catalog;
        let is_foreign = |resource: &&Resource| {
            runtime.crd(&resource.crd()).is_some_and(|crd| crd.annotation(SERVED_BY).is_none())
        };
        let foreign = catalog.resources().filter(is_foreign).map(|resource| resource.kind.clone()).collect();
        if self.serving_as(&object.id, &release, &foreign).is_none() {
            kinds::check_rights(&runtime.client, catalog).await?;
            self.switch(&object.id, &release, &foreign).await?;
        }
        let serving = self.serving_as(&object.id, &release, &foreign);
        let Some(serving) = serving.filter(|_| self.is_guest() && self.is_active.load(SeqCst)) else {
            return Ok(());
        };
        serving.work().await?;
        let (dropped_configs, dropped) = self.installed(&object.id, Some(catalog)).await?;
        if self.stranded(&dropped).await?.is_none() {
            release_configs(runtime, &dropped_configs).await?;
        }
        Ok(())
    }
}
