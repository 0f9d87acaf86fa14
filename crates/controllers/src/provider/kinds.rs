//! Which CRDs a Provider may have, and whether any still holds resources.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use marline_api::{
    Json,
    catalog::Catalog,
    managed::FINALIZER,
    meta::Meta,
    resource::Resource,
    status::{Problem, Reason},
};
use marline_refs::{Id, Kind};
use marline_runtime::{
    Client, Failure, View,
    crds::{self, SERVED_BY},
};

use super::Providers;

/// How a Provider's CRDs name it.
pub fn server(provider: &Id) -> String {
    format!("provider/{}", provider.name)
}

/// Fails if Marline may not list one of the kinds of `catalog`. The API server says so even before a kind exists.
pub async fn check_rights(client: &Client, catalog: &Catalog) -> Result<(), Failure> {
    let kinds = catalog.resources().chain(catalog.types.iter().flat_map(|ty| ty.targets()));
    let places =
        kinds.flat_map(|resource| client.reach.parts(resource).into_iter().map(move |it| (resource, it)));
    let check = async |(resource, part): (&Resource, &str)| match client
        .any_of(resource, part, View::Metadata, |_| true)
        .await
    {
        Err(error) if error.code == 403 => Err(Failure::Transient(Reason::Forbidden.because(format_args!(
            "Marline has no right to list {}{}{part}; `marline rbac` prints the role that it needs",
            resource.crd().name,
            if part.is_empty() { "" } else { " in the namespace " }
        )))),
        // Any other failure is for the watch to deal with.
        _ => Ok(()),
    };
    stream::iter(places.map(check).collect::<Vec<_>>()).buffered(8).try_collect().await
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
            let is_running = serving
                .get(other)
                .is_some_and(|other| other.release.driver.catalog.configs == catalog.configs);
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

    /// The first object of those `kinds` that `counts`, as the API server has them. Guests' objects count too.
    pub(super) async fn first_of(
        &self,
        kinds: &[Resource],
        counts: fn(&Meta) -> bool,
    ) -> Result<Option<Id>, Failure> {
        let client = self.objects.runtime.client.with_guests();
        for resource in kinds {
            if let Some(meta) = client.find(resource, 1, counts).await?.pop() {
                return Ok(Some(resource.kind.id(&meta.namespace, &meta.name)));
            }
        }
        Ok(None)
    }

    /// Says so if one of the `dropped` kinds still owns something outside.
    pub(super) async fn stranded(&self, dropped: &[Resource]) -> Result<Option<Problem>, Failure> {
        let first = self.first_of(dropped, |meta| meta.has_finalizer(FINALIZER)).await?;
        Ok(first.map(|first| {
            let cause = format!("{first} would no longer be served; list its type until it has been deleted");
            Reason::BreakingChange.because(cause).at("spec.resources")
        }))
    }
}
