//! Which CRDs a Provider may have, and whether any still holds resources.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use marline_api::{
    Json,
    catalog::Catalog,
    meta::Partial,
    resource::Resource,
    status::{Problem, Reason},
};
use marline_refs::{Id, Kind};
use marline_runtime::{
    Failure, View,
    crds::{self, Installer, SERVED_BY},
};

use super::Providers;

/// How a Provider's CRDs name it.
pub fn server(provider: &Id) -> String {
    format!("provider/{}", provider.name)
}

pub async fn install(
    installer: &Installer,
    catalog: &Catalog,
    foreign: &HashSet<Kind>,
) -> Result<(), Failure> {
    let own = catalog.resources().filter(|resource| !foreign.contains(&resource.kind));
    let ensure = async |resource: &Resource| {
        installer.ensure(&resource.crd(), || marline_schema::provider_crd(catalog, resource)).await
    };
    stream::iter(own.map(ensure).collect::<Vec<_>>()).buffer_unordered(8).try_collect().await
}

/// Another controller's configs can be read as they are; its resources stay with it until adopted.
pub fn check_all_served(catalog: &Catalog, foreign: &HashSet<Kind>) -> Result<(), Problem> {
    let mut resources = catalog.types.iter().flat_map(|ty| &ty.resources);
    resources
        .find(|resource| foreign.contains(&resource.kind))
        .map_or(Ok(()), |left| Err(crds::not_ours(&left.crd().name)))
}

impl Providers {
    pub(super) fn foreign_kinds(&self, catalog: &Catalog) -> HashSet<Kind> {
        let is_foreign = |resource: &&Resource| {
            self.objects.runtime.crd(&resource.crd()).is_some_and(|crd| !crds::is_ours(&crd))
        };
        catalog.resources().filter(is_foreign).map(|resource| resource.kind.clone()).collect()
    }

    /// Fails if another Provider has one of these kinds.
    pub(super) fn check_unshared(&self, id: &Id, catalog: &Catalog) -> Result<(), Problem> {
        let serving = self.serving.lock();
        for other in self.objects.all().iter().map(|other| &other.id).filter(|other| *other != id) {
            let is_running =
                serving.get(other).is_some_and(|other| other.driver.catalog.configs == catalog.configs);
            let has = |resource: &Resource| {
                self.objects
                    .runtime
                    .crd(&resource.crd())
                    .is_some_and(|crd| crd.annotation(SERVED_BY) == Some(&server(other)))
            };
            if is_running || catalog.resources().any(has) {
                let cause = format!(
                    "{other} already serves {}; list all resources in one Provider, or set spec.group",
                    catalog.configs[0].kind.group
                );
                return Err(Reason::Conflict.because(cause));
            }
        }
        Ok(())
    }

    /// A managed resource in one of the Provider's CRDs that are `among` those meant, as the API server has it.
    pub(super) async fn first_resource(
        &self,
        provider: &Id,
        among: impl Fn(&Id) -> bool,
    ) -> Result<Option<Id>, Failure> {
        let runtime = &self.objects.runtime;
        let mut candidates = runtime.crds_served_by(&server(provider));
        candidates.retain(|crd| {
            among(crd)
                && !crd.name.starts_with("providerconfigs.")
                && !crd.name.starts_with("clusterproviderconfigs.")
        });
        candidates.sort();
        for crd in candidates {
            let crd: Option<Json> = runtime.client.get(&Resource::crds().path(&crd), View::Whole).await?;
            let Some(resource) = crd.as_ref().and_then(Resource::of_crd) else { continue };
            let mut first = None;
            let note = |json: &[u8]| {
                first = serde_json::from_slice::<Partial>(json)
                    .ok()
                    .map(|object| resource.kind.id(&object.metadata.namespace, &object.metadata.name));
                true
            };
            if runtime.client.any(&resource.collection(""), View::Metadata, note).await? {
                return Ok(first);
            }
        }
        Ok(None)
    }
}
