//! All that one Provider serves: its kinds, its configs and the connections behind them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use marline_api::{
    catalog::{Catalog, ManagedType},
    managed::Spec,
    resource::{Resource, Scope},
};
use marline_refs::{Access, Id, Kind};
use marline_runtime::{Failure, Object, Objects, Runtime, Tasks};
use tokio::{sync::watch, time::Instant};

use crate::{
    Driver,
    claims::Claims,
    config::{ConfigController, Configs, Link},
    driver::Connection,
    resource::ResourceController,
    state::{self, State},
};

/// The kinds of one Provider, being watched.
pub struct Family {
    /// Its kinds.
    pub catalog: Arc<Catalog>,
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) configs: Configs,
    pub(crate) claims: Claims,
    /// Whether its driver [batches](Driver::batches).
    pub(crate) batches: bool,
    started: Instant,
    /// The kinds that Marline reconciles.
    pub(crate) served: Vec<(Arc<ManagedType>, Arc<Objects<Spec>>)>,
    /// Those, and the kinds that their references lead to.
    kinds: HashMap<Kind, Arc<Objects<Spec>>>,
    tasks: Tasks,
    /// Has one receiver for each outside change under way.
    changes: watch::Sender<()>,
}

impl Family {
    /// Starts to watch the kinds of `catalog`. Those that are `foreign` stay with their own controller.
    pub fn watch(
        runtime: &Arc<Runtime>,
        catalog: Arc<Catalog>,
        driver: Arc<dyn Driver>,
        foreign: &HashSet<Kind>,
    ) -> Arc<Self> {
        let tasks = Tasks::default();
        let mut served = Vec::new();
        let mut kinds = HashMap::new();
        for (ty, scope) in catalog.types.iter().flat_map(|ty| Scope::BOTH.map(|scope| (ty, scope))) {
            let resource = ty.resource(scope);
            if !foreign.contains(&resource.kind) {
                let (ty, catalog, home) = (ty.clone(), catalog.clone(), runtime.clone());
                let described = ty.clone();
                let objects =
                    Objects::reconciled(runtime, resource.clone(), &tasks, move |id, spec: &Spec, status| {
                        let mut edges = spec.edges(id, status, &described, &catalog);
                        edges.push(State::of(&home, id).edge());
                        edges
                    });
                kinds.insert(resource.kind.clone(), objects.clone());
                served.push((ty, objects));
            }
        }
        let batches = driver.batches();
        let configs = Configs::watch(runtime, &catalog, driver, kinds.keys().cloned().collect(), &tasks);
        for target in catalog.types.iter().flat_map(|ty| ty.targets()) {
            kinds
                .entry(target.kind.clone())
                .or_insert_with(|| Objects::observed(runtime, target.clone(), &tasks));
        }
        Arc::new(Self {
            catalog,
            runtime: runtime.clone(),
            configs,
            claims: Claims::default(),
            batches,
            started: Instant::now(),
            served,
            kinds,
            tasks,
            changes: watch::Sender::new(()),
        })
    }

    /// Returns once the API server serves every kind that Marline reconciles.
    pub async fn served(&self) {
        join_all(self.served.iter().map(|(_, objects)| objects.served())).await;
        join_all(self.configs.kinds().iter().map(|objects| objects.served())).await;
    }

    /// Returns once all objects and their claims are known.
    pub async fn catch_up(&self) -> Result<(), Failure> {
        join_all(self.kinds.values().map(|objects| objects.known())).await;
        self.configs.known().await;
        let take = |holder: Id, claims: Vec<&str>| {
            for claim in claims {
                // Should two records hold one claim, the second finds out when it is reconciled.
                self.claims.take(claim, &holder, |id| self.is_served(id)).ok();
            }
        };
        state::each(&self.runtime, take).await
    }

    /// Reconciles its objects until stopped.
    pub fn run(self: &Arc<Self>) {
        for (ty, objects) in &self.served {
            self.tasks.run(Arc::new(ResourceController::new(self.clone(), ty.clone(), objects.clone())));
        }
        for objects in self.configs.kinds() {
            self.tasks.run(Arc::new(ConfigController { family: self.clone(), objects: objects.clone() }));
        }
    }

    /// Returns at a moment when no outside change is under way, so that stopping would be quick.
    pub async fn lull(&self) {
        self.changes.closed().await;
    }

    /// Lets the reconciles under way finish, then closes its watches and connections.
    pub async fn stop(&self) {
        self.tasks.stop().await;
        self.served.iter().for_each(|(_, objects)| objects.retire());
        self.configs.close();
    }

    /// The connection of `link`, which only the leader may open.
    pub(crate) async fn connect<'a>(
        &self,
        config: &Id,
        link: &'a Link,
    ) -> Result<&'a dyn Connection, Failure> {
        self.runtime.client.leading().await;
        self.configs.links.connect(config, link).await
    }

    /// Makes an outside change, as the leader only.
    pub(crate) async fn change<T>(&self, change: impl Future<Output = T>) -> T {
        self.runtime.client.leading().await;
        let _under_way = self.changes.subscribe();
        change.await
    }

    /// When a resource that has just been looked at is due again. Polls are spread out, unless they batch.
    pub(crate) fn next_poll(&self, interval: Duration) -> Instant {
        let now = Instant::now();
        if !self.batches {
            return now + interval.mul_f32(0.95 + fastrand::f32() / 10.0);
        }
        now + interval - Duration::from_nanos_u128((now - self.started).as_nanos() % interval.as_nanos())
    }

    /// Frees `claim` of `owner`, and tells those who are waiting for something of its.
    pub(crate) fn release(&self, claim: &str, owner: &Id) {
        self.claims.release(claim, owner);
        self.runtime.consumers(Access::Observes, owner).iter().for_each(|rival| self.runtime.wake(rival));
    }

    pub(crate) fn kind(&self, resource: &Resource) -> Option<&Objects<Spec>> {
        self.kinds.get(&resource.kind).map(|objects| &**objects)
    }

    pub(crate) fn get(&self, id: &Id) -> Option<Arc<Object<Spec>>> {
        self.kinds.get(&id.kind)?.get(id)
    }

    pub(crate) fn is_served(&self, id: &Id) -> bool {
        self.get(id).is_some()
    }
}
