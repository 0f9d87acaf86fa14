//! Turns each Provider into served kinds: loads it, installs its CRDs, and runs its resources' controllers.

mod kinds;
mod preview;
mod release;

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
    status::{Problem, READY, Reason, Status},
};
use marline_managed::{Family, release_configs};
use marline_refs::{Access, Id, Kind};
use marline_runtime::{Controller, Failure, Limits, Object, Objects, Runtime, Tasks};
use parking_lot::Mutex;
use tokio::time::timeout;

use self::release::{Plan, Release};

const PACKAGE: &str = "package";
const SERVING: &str = "serving";
const SERVING_DEADLINE: Duration = Duration::from_mins(1);

/// The controller of Providers.
pub struct Providers {
    objects: Arc<Objects<Spec>>,
    plugin_dir: PathBuf,
    serving: Mutex<HashMap<Id, Arc<Serving>>>,
    /// What each Provider last asked for, so that one which is refused need not be loaded for every retry.
    latest: Mutex<HashMap<Id, Arc<Release>>>,
    /// Held while a Provider takes kinds, so that two cannot take the same.
    taking: tokio::sync::Mutex<()>,
}

/// A Provider whose resources are being reconciled.
struct Serving {
    release: Arc<Release>,
    /// The kinds whose CRDs are another controller's.
    foreign: HashSet<Kind>,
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
            latest: Mutex::default(),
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
        let former = self.former(object, spec, &mapping);
        let plan = async {
            let release = self.release(object, spec, &mapping).await?;
            self.latest.lock().insert(object.id.clone(), release.clone());
            self.plan(&object.id, release).await
        };
        let refusal = match plan.await {
            Ok(plan) => match plan.refusal() {
                Some(refusal) if former.is_some() => refusal,
                // With nothing to fall back on, serving what can be served is better than nothing.
                _ => return self.carry_out(object, plan).await,
            },
            Err(failure) => failure,
        };
        let Some((spec, mapping)) = former else { return Err(refusal) };
        let fall_back = async {
            let release = self.release(object, &spec, &mapping).await?;
            self.carry_out(object, self.plan(&object.id, release).await?).await
        };
        Err(match (fall_back.await, self.serving.lock().contains_key(&object.id)) {
            (Err(Failure::Stale), _) => Failure::Stale,
            (Err(Failure::Blocked(why) | Failure::Transient(why)), false) => refusal.map(|problem| Problem {
                cause: format!("{}; what was served before cannot be served either: {why}", problem.cause),
                ..problem
            }),
            _ => refusal,
        })
    }

    async fn carry_out(&self, object: &Object<Spec>, plan: Plan) -> Result<(), Failure> {
        let running = self.serving.lock().get(&object.id).cloned();
        if running.is_some_and(|running| {
            Arc::ptr_eq(&running.release, &plan.release) && running.foreign == plan.foreign
        }) {
            plan.install().await?;
        } else {
            self.switch(object, &plan).await?;
        }
        release_configs(&self.objects.runtime, &plan.dropped_configs).await?;
        plan.outcome()
    }

    /// Puts the release of `plan` in place of the running one, which keeps serving unless all checks pass.
    async fn switch(&self, object: &Object<Spec>, plan: &Plan) -> Result<(), Failure> {
        let (runtime, driver) = (&self.objects.runtime, &plan.release.driver);
        {
            let _taking = self.taking.lock().await;
            self.check_unshared(&object.id, &driver.catalog)?;
            plan.install().await?;
        }
        // Nothing is reconciled between the stop and the start, so the stop must not wait for a slow change.
        let running = self.serving.lock().get(&object.id).cloned();
        if let Some(running) = running {
            running.family.lull().await;
        }
        self.stop(&object.id).await;
        let family = Family::watch(runtime, driver.catalog.clone(), driver.driver.clone(), &plan.foreign);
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
        let serving = Serving { release: plan.release.clone(), foreign: plan.foreign.clone(), family };
        self.serving.lock().insert(object.id.clone(), Arc::new(serving));
        Ok(())
    }

    async fn stop(&self, id: &Id) {
        let serving = self.serving.lock().remove(id);
        if let Some(serving) = serving {
            serving.family.stop().await;
        }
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
        let release = self.serving.lock().get(&object.id).map(|serving| serving.release.clone());
        let record = |status: &mut Status| {
            if let Some(release) = release {
                status.set(PACKAGE, &release.driver.pin);
                status.set(SERVING, release.choice());
            }
        };
        self.objects
            .conclude(object, READY, outcome.map(|()| (Reason::Available, String::new())), record)
            .await?;
        Ok(is_deleting.then_some(Duration::from_secs(1)))
    }

    async fn forget(&self, id: &Id) {
        self.latest.lock().remove(id);
        self.stop(id).await;
    }
}
