//! What serving a kind would do outside.

use marline_api::{catalog::Catalog, mapping::Mapping, preview::Preview, resource::Resource, status::Reason};
use marline_managed::Family;
use marline_refs::{Id, Kind};
use marline_runtime::Failure;

use super::Providers;

impl Providers {
    /// What would happen to each object of `kind` if the Provider that lists it served it. It only reads.
    pub async fn preview(&self, kind: &Kind) -> Result<Vec<(Id, Result<Preview, Failure>)>, Failure> {
        self.objects.known().await;
        for object in self.objects.all() {
            let Ok((spec, mapping)) = self.wanted(&object).await else { continue };
            // Only a Provider of the right group is worth downloading and starting.
            let groups = Catalog::of_configs(spec.clone(), Mapping::parse(&mapping).unwrap_or_default());
            if !groups.configs.iter().any(|config| kind.group.ends_with(&*config.kind.group)) {
                continue;
            }
            let driver = self.load(&object, spec, &mapping).await?;
            let catalog = driver.catalog.clone();
            let Some(resource): Option<&Resource> =
                catalog.resources().find(|resource| resource.kind == *kind)
            else {
                continue;
            };
            let others =
                catalog.resources().map(|other| other.kind.clone()).filter(|other| other != kind).collect();
            let family =
                Family::watch(&self.objects.runtime, catalog.clone(), driver.driver.clone(), &others);
            let caught_up = family.catch_up().await;
            let previews = if caught_up.is_ok() { family.preview(resource).await } else { Vec::new() };
            family.stop().await;
            return caught_up.map(|()| previews);
        }
        let cause = format!("no Provider lists the kind {} of {}; apply one first", kind.name, kind.group);
        Err(Reason::SourceNotFound.because(cause).into())
    }
}
