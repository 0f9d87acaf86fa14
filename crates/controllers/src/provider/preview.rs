//! What serving a kind would do outside.

use marline_api::{
    Json, catalog::Catalog, mapping::Mapping, preview::Preview, resource::Resource, status::Reason,
};
use marline_managed::Family;
use marline_refs::{Id, Kind};
use marline_runtime::Failure;

use super::Providers;

impl Providers {
    /// The CRD that `kind` would get if the Provider that lists it served it, and what would happen to each of
    /// its objects. It only reads.
    pub async fn preview(&self, kind: &Kind) -> Result<(Json, Vec<(Id, Result<Preview, Failure>)>), Failure> {
        self.objects.known().await;
        for object in self.objects.all() {
            let Ok((spec, mapping)) = self.wanted(&object).await else { continue };
            // Only a Provider of the right group is worth downloading and starting.
            let groups = Catalog::of_configs(spec.clone(), Mapping::parse(&mapping).unwrap_or_default());
            if !groups.configs.iter().any(|config| kind.group.ends_with(&*config.kind.group)) {
                continue;
            }
            let driver = &self.release(&object, &spec, &mapping).await?.driver;
            let catalog = driver.catalog.clone();
            let Some(resource): Option<&Resource> =
                catalog.resources().find(|resource| resource.kind == *kind)
            else {
                continue;
            };
            let others =
                catalog.resources().map(|other| other.kind.clone()).filter(|other| other != kind).collect();
            let family = Family::watch(
                &self.objects.runtime,
                catalog.clone(),
                driver.driver.clone(),
                &others,
                Default::default(),
            );
            let caught_up = family.catch_up().await;
            let previews = if caught_up.is_ok() { family.preview(resource).await } else { Vec::new() };
            family.stop().await;
            return caught_up.map(|()| (marline_schema::provider_crd(&catalog, resource), previews));
        }
        let cause = format!("no Provider lists the kind {} of {}; apply one first", kind.name, kind.group);
        Err(Reason::SourceNotFound.because(cause).into())
    }
}
