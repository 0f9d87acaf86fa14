//! Turns each Provider into served kinds: loads it, installs its CRDs, and runs its resources' controllers.

mod kinds;
mod preview;

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use marline_api::{
    catalog::Catalog,
    config::IN_USE,
    mapping::Mapping,
    provider::{self, Spec},
    resource::Resource,
    status::{READY, Reason},
};
use marline_managed::{Family, release_configs};
use marline_refs::{Access, Id, Kind};
use marline_runtime::{Controller, Failure, Limits, Object, Objects, Runtime, Tasks, crds::Installer};
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::drivers::{self, Loaded};

const PACKAGE: &str = "package";
const SERVING_DEADLINE: Duration = Duration::from_mins(1);

/// The controller of Providers.
pub struct Providers {
    objects: Arc<Objects<Spec>>,
    plugin_dir: PathBuf,
    serving: Mutex<HashMap<Id, Arc<Serving>>>,
    /// Held while a Provider takes kinds, so that two cannot take the same.
    taking: tokio::sync::Mutex<()>,
}

/// A Provider whose resources are being reconciled.
struct Serving {
    driver: Arc<Loaded>,
    mapping: String,
    /// The kinds whose CRDs are another controller's.
    foreign: HashSet<Kind>,
    installer: Installer,
    family: Arc<Family>,
}

impl Providers {
    /// Starts to watch them. Their binaries are found in, or downloaded to, `plugin_dir`.
    pub fn watch(runtime: &Arc<Runtime>, plugin_dir: &Path, tasks: &Tasks) -> Self {
        let objects = Objects::reconciled(runtime, provider::resource(), tasks, |_, spec: &Spec, _| {
            // Any CRD may be one of its own, and any Provider may be the one that holds its kinds.
            let kinds = [Resource::crds().kind, provider::resource().kind];
            kinds.map(|kind| Access::Observes.to(kind.id("", ""))).into_iter().chain(spec.edges()).collect()
        });
        Self {
            objects,
            plugin_dir: plugin_dir.to_owned(),
            serving: Mutex::default(),
            taking: Default::default(),
        }
    }

    /// Lets the reconciles of all their resources finish, and ends their processes.
    pub async fn close(&self) {
        let serving = std::mem::take(&mut *self.serving.lock());
        join_all(serving.values().map(|serving| serving.family.stop())).await;
    }

    async fn serve(&self, object: &Object<Spec>) -> Result<(), Failure> {
        let (spec, mapping) = self.wanted(object).await?;
        let current = self.serving.lock().get(&object.id).cloned();
        let unchanged = current
            .as_ref()
            .filter(|current| current.driver.catalog.provider == *spec && current.mapping == mapping);
        let driver = match unchanged {
            Some(current) => current.driver.clone(),
            None => self.load(object, spec, &mapping).await?,
        };
        let foreign = self.foreign_kinds(&driver.catalog);
        // A running version is kept rather than strand anything. With none, serving the rest is better than nothing.
        let dropped_configs = match self.check_none_stranded(&object.id, &driver.catalog).await {
            Err(stranded) if current.is_some() && unchanged.is_none() => return Err(stranded),
            checked => checked,
        };
        match unchanged.filter(|current| current.foreign == foreign) {
            Some(current) => kinds::install(&current.installer, &driver.catalog, &foreign).await?,
            None => self.switch(object, driver.clone(), mapping, foreign.clone()).await?,
        }
        release_configs(&self.objects.runtime, &dropped_configs?).await?;
        Ok(kinds::check_all_served(&driver.catalog, &foreign)?)
    }

    /// Puts `driver` in place of the running one, which keeps serving unless all checks pass.
    async fn switch(
        &self,
        object: &Object<Spec>,
        driver: Arc<Loaded>,
        mapping: String,
        foreign: HashSet<Kind>,
    ) -> Result<(), Failure> {
        let (runtime, catalog) = (&self.objects.runtime, driver.catalog.clone());
        let installer = Installer::new(runtime, &kinds::server(&object.id));
        {
            let _taking = self.taking.lock().await;
            self.check_unshared(&object.id, &catalog)?;
            kinds::install(&installer, &catalog, &foreign).await?;
        }
        // Nothing is reconciled between the stop and the start, so the stop must not wait for a slow change.
        let running = self.serving.lock().get(&object.id).cloned();
        if let Some(running) = running {
            running.family.lull().await;
        }
        self.forget(&object.id).await;
        let family = Family::watch(runtime, catalog, driver.driver.clone(), &foreign);
        let caught_up = async {
            family.served().await;
            family.catch_up().await
        };
        let late =
            || Failure::Transient(Reason::Waiting.because("the API server does not serve all its kinds yet"));
        if let Err(failure) = timeout(SERVING_DEADLINE, caught_up).await.unwrap_or_else(|_| Err(late())) {
            family.stop().await;
            return Err(failure);
        }
        family.run();
        self.serving
            .lock()
            .insert(object.id.clone(), Arc::new(Serving { driver, mapping, foreign, installer, family }));
        Ok(())
    }

    /// Lets the Provider go once it has no resources. Its CRDs stay.
    async fn remove(&self, object: &Object<Spec>) -> Result<(), Failure> {
        let (mut configs, kinds) = self.installed(&object.id, None).await?;
        if let Some(left) = self.first_of(&kinds, |_| true).await? {
            // They can be deleted only through it, so it has to run, even after a restart.
            self.serve(object).await.ok();
            return Err(Reason::InUse
                .because(format_args!("deletion waits for its resources, such as {left}"))
                .into());
        }
        self.forget(&object.id).await;
        // It may also have held the configs of another controller.
        if let Ok((spec, mapping)) = self.wanted(object).await {
            let catalog = Catalog::of_configs(spec.clone(), Mapping::parse(&mapping).unwrap_or_default());
            configs.extend(
                self.check_unshared(&object.id, &catalog).map(|()| catalog.configs).into_iter().flatten(),
            );
        }
        release_configs(&self.objects.runtime, &configs).await?;
        self.objects.edit(object, |meta| meta.set_finalizer(IN_USE, false)).await
    }

    /// The spec, and the text of its mapping.
    async fn wanted<'a>(&self, object: &'a Object<Spec>) -> Result<(&'a Spec, String), Failure> {
        let spec = object.spec.as_ref().map_err(Clone::clone)?;
        Ok((spec, spec.mapping_text(&self.objects.inputs(object).await?)?))
    }

    async fn load(&self, object: &Object<Spec>, spec: &Spec, mapping: &str) -> Result<Arc<Loaded>, Failure> {
        let (mapping, pinned) = (Mapping::parse(mapping)?, object.status.get(PACKAGE));
        // Nothing watches the plugin folder or the registry, so even a refusal is tried again.
        let loaded = drivers::load(&self.plugin_dir, spec.clone(), mapping, pinned.as_ref()).await;
        loaded.map(Arc::new).map_err(Failure::Transient)
    }
}

impl Controller for Providers {
    type Spec = Spec;

    const LIMITS: Limits = Limits { lane: 4, total: 4 };

    fn objects(&self) -> &Objects<Spec> {
        &self.objects
    }

    async fn reconcile(&self, object: &Object<Spec>) -> Result<Option<Duration>, Failure> {
        let is_deleting = object.meta.is_deleting();
        let outcome = if is_deleting {
            match self.remove(object).await {
                Ok(()) => return Ok(None),
                held => held,
            }
        } else {
            self.objects.edit(object, |meta| meta.set_finalizer(IN_USE, true)).await?;
            self.serve(object).await
        };
        let pin = self.serving.lock().get(&object.id).map(|serving| serving.driver.pin.clone());
        let outcome = outcome.map(|()| (Reason::Available, String::new()));
        self.objects
            .conclude(object, READY, outcome, |status| pin.iter().for_each(|pin| status.set(PACKAGE, pin)))
            .await?;
        Ok(is_deleting.then_some(Duration::from_secs(1)))
    }

    async fn forget(&self, id: &Id) {
        let serving = self.serving.lock().remove(id);
        if let Some(serving) = serving {
            serving.family.stop().await;
        }
    }
}
