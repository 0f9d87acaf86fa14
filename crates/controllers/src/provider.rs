//! Turns each Provider into served kinds: loads it, installs its CRDs, and runs its resources' controllers.

mod follow;
mod kinds;
mod preview;
mod release;
mod serving;

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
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
use marline_managed::{Owners, release_configs};
use marline_refs::{Access, Id};
use marline_runtime::{Controller, Failure, Limits, Object, Objects, Runtime, Tasks};
use parking_lot::Mutex;
use tokio::sync::watch;

use self::{
    release::{Plan, Release},
    serving::Serving,
};

const PACKAGE: &str = "package";
const SERVING: &str = "serving";

/// The controller of Providers.
pub struct Providers {
    objects: Arc<Objects<Spec>>,
    plugin_dir: PathBuf,
    serving: Mutex<HashMap<Id, Arc<Serving>>>,
    owners: Arc<Owners>,
    /// What each Provider last asked for, so that one which is refused need not be loaded for every retry.
    latest: Mutex<HashMap<Id, Arc<Release>>>,
    /// Held while a Provider takes kinds, so that two cannot take the same.
    taking: tokio::sync::Mutex<()>,
    /// Those that have had a turn; `None` until the controller runs.
    tried: watch::Sender<Option<HashSet<Id>>>,
    /// Whether their resources are reconciled, rather than only watched.
    is_active: AtomicBool,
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
            owners: Arc::default(),
            latest: Mutex::default(),
            taking: Default::default(),
            tried: watch::Sender::default(),
            is_active: AtomicBool::new(false),
        }
    }

    /// Runs on `tasks`, unless it does already. Until [`Self::activate`] it only follows the leader.
    pub fn run(self: &Arc<Self>, tasks: &Tasks) {
        if self.tried.borrow().is_none() {
            self.tried.send_replace(Some(HashSet::new()));
            tasks.run(self.clone());
        }
    }

    /// Has their resources reconciled from now on.
    pub fn activate(&self) {
        self.is_active.store(true, SeqCst);
        self.objects.all().iter().for_each(|object| self.objects.runtime.wake(&object.id));
    }

    /// Returns once each has its kinds watched or has failed to, if the controller runs.
    pub async fn tried(&self) {
        let lacks_one =
            |tried: &HashSet<Id>| self.objects.all().iter().any(|object| !tried.contains(&object.id));
        self.tried.subscribe().wait_for(|tried| !tried.as_ref().is_some_and(lacks_one)).await.ok();
    }

    /// Whether it has been following, and watches the kinds of each.
    pub fn are_watched(&self) -> bool {
        let (has_run, serving) = (self.tried.borrow().is_some(), self.serving.lock());
        has_run && self.objects.all().iter().all(|object| serving.contains_key(&object.id))
    }

    /// Asks the changes under way to end now, each with what it has done so far.
    pub fn interrupt(&self) {
        self.owners.interrupt();
    }

    /// Lets the reconciles of all their resources finish, and ends their processes.
    pub async fn close(&self) {
        let serving = std::mem::take(&mut *self.serving.lock());
        join_all(serving.values().map(|serving| serving.family.stop())).await;
    }

    async fn serve(&self, object: &Object<Spec>) -> Result<(), Failure> {
        if self.is_guest() {
            return self.follow(object).await;
        }
        let (spec, mapping) = self.wanted(object).await?;
        let former = self.former(object, &spec, &mapping);
        let plan = async {
            let release = self.release(object, &spec, &mapping).await?;
            self.latest.lock().insert(object.id.clone(), release.clone());
            // After a takeover, what the former leader served need not wait until each CRD is checked again.
            let running = self.serving.lock().get(&object.id).cloned();
            if let Some(running) = running.filter(|running| Arc::ptr_eq(&running.release, &release)) {
                running.work().await?;
            }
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
        if let Some(serving) = self.serving_as(&object.id, &plan.release, &plan.foreign) {
            plan.install().await?;
            serving.work().await?;
        } else {
            // The running release keeps serving unless all checks pass.
            let taking = self.taking.lock().await;
            self.check_unshared(&object.id, &plan.release.driver.catalog)?;
            plan.install().await?;
            drop(taking);
            self.switch(&object.id, &plan.release, &plan.foreign).await?;
        }
        release_configs(&self.objects.runtime, &plan.dropped_configs).await?;
        plan.outcome()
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
        self.unload(&object.id).await;
        // It may also have held the configs of another controller.
        if let Ok((spec, mapping)) = self.wanted(object).await {
            let catalog = Catalog::of_configs(spec, Mapping::parse(&mapping).unwrap_or_default());
            configs.extend(
                self.check_unshared(&object.id, &catalog).map(|()| catalog.configs).into_iter().flatten(),
            );
        }
        release_configs(&self.objects.runtime, &configs).await?;
        if self.is_guest() {
            return Ok(());
        }
        // A guest can let go of its configs only while it knows of the Provider.
        if let Some(held) = self.first_of(&configs, |meta| meta.has_finalizer(IN_USE)).await? {
            return Err(Reason::InUse
                .because(format_args!("deletion waits for a guest to release {held}"))
                .into());
        }
        self.objects.edit(object, |meta| meta.set_finalizer(IN_USE, false)).await
    }

    /// The spec to serve, and the text of its mapping.
    async fn wanted(&self, object: &Object<Spec>) -> Result<(Spec, String), Failure> {
        if self.is_guest() {
            return Ok(
                follow::served(object).ok_or(Reason::Waiting.because("the host does not serve it yet"))?
            );
        }
        let spec = object.spec.as_ref().map_err(Clone::clone)?;
        Ok((spec.clone(), spec.mapping_text(&self.objects.inputs(object).await?)?))
    }

    fn is_guest(&self) -> bool {
        self.objects.runtime.client.reach.is_guest()
    }

    async fn unload(&self, id: &Id) {
        self.latest.lock().remove(id);
        self.stop(id).await;
    }

    /// The turn of the one process that may write the Provider.
    async fn lead(&self, object: &Object<Spec>) -> Result<Option<Duration>, Failure> {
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
}

impl Controller for Providers {
    type Spec = Spec;

    fn limits(&self) -> Limits {
        Limits { lane: 4, total: 4 }
    }

    fn objects(&self) -> &Objects<Spec> {
        &self.objects
    }

    async fn reconcile(&self, object: &Object<Spec>) -> Result<Option<Duration>, Failure> {
        let leads = self.is_active.load(SeqCst) && !self.is_guest();
        let outcome = if leads { self.lead(object).await } else { self.keep_up(object).await };
        self.tried.send_modify(|tried| _ = tried.as_mut().map(|tried| tried.insert(object.id.clone())));
        outcome
    }

    async fn forget(&self, id: &Id) {
        self.tried.send_modify(|tried| _ = tried.as_mut().map(|tried| tried.remove(id)));
        self.unload(id).await;
    }
}
