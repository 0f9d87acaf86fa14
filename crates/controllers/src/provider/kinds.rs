//! Which CRDs a Provider may have, and whether any still holds resources.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use marline_api::{
    Json,
    catalog::Catalog,
    managed::FINALIZER,
    meta::{Meta, Partial},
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

    /// The kinds that the Provider has installed, other than those of `kept`: its configs, then the rest.
    pub(super) async fn installed(
        &self,
        provider: &Id,
        kept: Option<&Catalog>,
    ) -> Result<(Vec<Resource>, Vec<Resource>), Failure> {
        let runtime = &self.objects.runtime;
        let kept: HashSet<Id> = kept.into_iter().flat_map(Catalog::resources).map(Resource::crd).collect();
        let mut resources = Vec::new();
        for crd in runtime.crds_served_by(&server(provider)).iter().filter(|crd| !kept.contains(crd)) {
            let crd: Option<Json> = runtime.client.get(&Resource::crds().path(crd), View::Whole).await?;
            resources.extend(crd.as_ref().and_then(Resource::of_crd));
        }
        Ok(resources
            .into_iter()
            .partition(|resource| matches!(&*resource.kind.name, "ProviderConfig" | "ClusterProviderConfig")))
    }

    /// The first object of those `kinds` that `counts`, as the API server has them.
    pub(super) async fn first_of(
        &self,
        kinds: &[Resource],
        counts: fn(&Meta) -> bool,
    ) -> Result<Option<Id>, Failure> {
        let mut first = None;
        for resource in kinds {
            let note = |json: &[u8]| {
                let meta = serde_json::from_slice::<Partial>(json).ok().map(|object| object.metadata);
                first = meta.filter(counts).map(|meta| resource.kind.id(&meta.namespace, &meta.name));
                first.is_some()
            };
            if self.objects.runtime.client.any(&resource.collection(""), View::Metadata, note).await? {
                break;
            }
        }
        Ok(first)
    }

    /// Fails if a kind that `catalog` no longer has still owns something outside. Returns the config kinds
    /// that it no longer has.
    pub(super) async fn check_none_stranded(
        &self,
        provider: &Id,
        catalog: &Catalog,
    ) -> Result<Vec<Resource>, Failure> {
        let (configs, dropped) = self.installed(provider, Some(catalog)).await?;
        let Some(stranded) = self.first_of(&dropped, |meta| meta.has_finalizer(FINALIZER)).await? else {
            return Ok(configs);
        };
        let cause = format!("{stranded} would no longer be served; list its type until it has been deleted");
        Err(Failure::Transient(Reason::BreakingChange.because(cause).at("spec.resources")))
    }
}
