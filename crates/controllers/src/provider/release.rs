//! What a Provider asks to be served, and whether the stored objects allow it.

use std::{collections::HashSet, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use marline_api::{
    mapping::Mapping,
    provider::Spec,
    resource::Resource,
    status::{Problem, Reason},
};
use marline_refs::{Id, Kind};
use marline_runtime::{
    Failure, Object,
    crds::{self, Installer, SERVED_BY, guard::Obstacles},
};
use marline_schema::provider_crd;
use serde::{Deserialize, Serialize};

use super::{PACKAGE, Providers, SERVING, kinds};
use crate::drivers::{self, Loaded};

/// How many CRDs are read or written at once.
const AT_ONCE: usize = 8;

/// One spec with one mapping, loaded.
pub struct Release {
    pub driver: Loaded,
    mapping: String,
    installer: Installer,
}

/// The part of a Provider that decides its kinds. The status keeps it, since the spec moves on.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choice {
    source: String,
    version: String,
    resources: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mirror: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    checksum: Option<String>,
    /// Unless it is the one that Marline ships.
    #[serde(skip_serializing_if = "Option::is_none")]
    mapping: Option<String>,
}

/// What serving a release would come to.
pub struct Plan {
    pub release: Arc<Release>,
    /// The kinds that stay with another controller: those not handed over, and those that cannot be yet.
    pub foreign: HashSet<Kind>,
    /// The kinds of config that it no longer has, and that nothing needs.
    pub dropped_configs: Vec<Resource>,
    /// Marline's own kinds whose installed schemas have to stay.
    held: HashSet<Kind>,
    stranded: Option<Problem>,
    against_upgrade: Obstacles,
    against_adoption: Obstacles,
}

impl Release {
    pub fn choice(&self) -> Choice {
        Choice::new(&self.driver.catalog.provider, &self.mapping)
    }
}

impl Choice {
    fn new(spec: &Spec, mapping: &str) -> Self {
        let Spec { source, version, resources, group, mirror, checksum, .. } = spec.clone();
        let mapping = (mapping != spec.shipped_mapping()).then(|| mapping.to_owned());
        Self { source, version, resources, group, mirror, checksum, mapping }
    }

    /// `spec` with this choice in it, and the text of its mapping.
    pub fn restore(self, mut spec: Spec) -> (Spec, String) {
        let mapping;
        Self {
            source: spec.source,
            version: spec.version,
            resources: spec.resources,
            group: spec.group,
            mirror: spec.mirror,
            checksum: spec.checksum,
            mapping,
        } = self;
        let mapping = mapping.unwrap_or_else(|| spec.shipped_mapping().to_owned());
        (spec, mapping)
    }
}

impl Plan {
    /// Why it must not replace what is being served. Nothing tells of a change to the objects, so it is tried again.
    pub fn refusal(&self) -> Option<Failure> {
        let obstacles = (!self.against_upgrade.is_empty()).then(|| self.against_upgrade.problem());
        self.stranded.clone().or(obstacles).map(Failure::Transient)
    }

    pub async fn install(&self) -> Result<(), Failure> {
        let Release { driver: Loaded { catalog, .. }, installer, .. } = &*self.release;
        let is_free = |resource: &&Resource| {
            !self.foreign.contains(&resource.kind) && !self.held.contains(&resource.kind)
        };
        let ensure = async |resource: &Resource| {
            installer.ensure(&resource.crd(), || provider_crd(catalog, resource)).await
        };
        let writes: Vec<_> = catalog.resources().filter(is_free).map(ensure).collect();
        // An object may have been written since the plan was made; the next plan will find it.
        stream::iter(writes).buffer_unordered(AT_ONCE).try_collect().await.map_err(|failure| match failure {
            Failure::Blocked(problem) if problem.reason == Reason::BreakingChange => {
                Failure::Transient(problem)
            }
            other => other,
        })
    }

    /// What is left undone once it has been carried out.
    pub fn outcome(&self) -> Result<(), Failure> {
        self.refusal().map_or(Ok(()), Err)?;
        if !self.against_adoption.is_empty() {
            return Err(Failure::Transient(self.against_adoption.problem()));
        }
        // Another controller's configs can be read as they are; its resources stay with it until adopted.
        let mut resources = self.release.driver.catalog.types.iter().flat_map(|ty| &ty.resources);
        let left = resources.find(|resource| self.foreign.contains(&resource.kind));
        left.map_or(Ok(()), |left| Err(crds::not_ours(&left.crd().name).into()))
    }
}

impl Providers {
    /// The release for `spec` and `mapping`, which is loaded unless it is at hand.
    pub(super) async fn release(
        &self,
        object: &Object<Spec>,
        spec: &Spec,
        mapping: &str,
    ) -> Result<Arc<Release>, Failure> {
        let running = self.serving.lock().get(&object.id).map(|serving| serving.release.clone());
        let latest = self.latest.lock().get(&object.id).cloned();
        let is_it =
            |release: &Arc<Release>| release.driver.catalog.provider == *spec && release.mapping == mapping;
        if let Some(release) = running.into_iter().chain(latest).find(is_it) {
            return Ok(release);
        }
        let pinned = object.status.get(PACKAGE);
        let loaded =
            drivers::load(&self.plugin_dir, spec.clone(), Mapping::parse(mapping)?, pinned.as_ref()).await;
        Ok(Arc::new(Release {
            // Nothing watches the plugin folder or the registry, so even a refusal is tried again.
            driver: loaded.map_err(Failure::Transient)?,
            mapping: mapping.to_owned(),
            installer: Installer::new(&self.objects.runtime, &kinds::server(&object.id)),
        }))
    }

    /// The spec and mapping that were last served, unless they are the choice of `spec` and `mapping`.
    pub(super) fn former(&self, object: &Object<Spec>, spec: &Spec, mapping: &str) -> Option<(Spec, String)> {
        let running = self.serving.lock().get(&object.id).map(|serving| serving.release.clone());
        let former = match running {
            Some(release) => (release.driver.catalog.provider.clone(), release.mapping.clone()),
            None => object.status.get::<Choice>(SERVING)?.restore(spec.clone()),
        };
        (Choice::new(&former.0, &former.1) != Choice::new(spec, mapping)).then_some(former)
    }

    /// Checks every CRD of `release` against the stored objects, before any is changed.
    pub(super) async fn plan(&self, provider: &Id, release: Arc<Release>) -> Result<Plan, Failure> {
        let (runtime, catalog) = (&self.objects.runtime, &release.driver.catalog);
        if !self.serving.lock().get(provider).is_some_and(|serving| Arc::ptr_eq(&serving.release, &release)) {
            self.check_unshared(provider, catalog)?;
            kinds::check_rights(&runtime.client, catalog).await?;
        }
        let (dropped_configs, dropped) = self.installed(provider, Some(catalog)).await?;
        let stranded = self.stranded(&dropped).await?;
        let mut plan = Plan {
            release: release.clone(),
            foreign: self.foreign_kinds(catalog),
            dropped_configs: if stranded.is_none() { dropped_configs } else { Vec::new() },
            held: HashSet::new(),
            stranded,
            against_upgrade: Obstacles::default(),
            against_adoption: Obstacles::default(),
        };
        let own: Vec<_> =
            catalog.resources().filter(|resource| !plan.foreign.contains(&resource.kind)).collect();
        let check = async |resource: &Resource| {
            release.installer.obstacles(&resource.crd(), || provider_crd(catalog, resource)).await
        };
        let checks: Vec<_> = own.iter().copied().map(check).collect();
        let found: Vec<Obstacles> = stream::iter(checks).buffered(AT_ONCE).try_collect().await?;
        for (resource, obstacles) in own.into_iter().zip(found).filter(|(_, obstacles)| !obstacles.is_empty())
        {
            let is_served =
                runtime.crd(&resource.crd()).is_some_and(|crd| crd.annotation(SERVED_BY).is_some());
            let (kinds, against) = match is_served {
                true => (&mut plan.held, &mut plan.against_upgrade),
                false => (&mut plan.foreign, &mut plan.against_adoption),
            };
            kinds.insert(resource.kind.clone());
            against.extend(obstacles);
        }
        Ok(plan)
    }
}
