//! All that one Provider serves: its kinds, its configs and the connections behind them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use marline_api::{
    JsonMap,
    catalog::{Catalog, ManagedType},
    managed::Spec,
    mapping::{Deletion, Mapping},
    resource::{Resource, Scope},
};
use marline_refs::{Access, Id, Kind};
use marline_runtime::{Failure, Object, Objects, Runtime, Tasks};
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{
    Driver, Owners,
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
    pub(crate) owners: Arc<Owners>,
    pub(crate) driver: Arc<dyn Driver>,
    /// The mapping that Marline ships for the provider. What it says about deletion holds beside a user's own.
    shipped: Mapping,
    /// Cancelled when the changes under way have to end, since the process is about to.
    pub(crate) interrupted: CancellationToken,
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
        owners: Arc<Owners>,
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
        let configs =
            Configs::watch(runtime, &catalog, driver.clone(), kinds.keys().cloned().collect(), &tasks);
        for target in catalog.types.iter().flat_map(|ty| ty.targets()) {
            kinds
                .entry(target.kind.clone())
                .or_insert_with(|| Objects::observed(runtime, target.clone(), &tasks));
        }
        let shipped = Mapping::parse(catalog.provider.shipped_mapping()).unwrap_or_default();
        Arc::new(Self {
            catalog,
            runtime: runtime.clone(),
            configs,
            owners,
            driver,
            shipped: Mapping { deletion: shipped.deletion, ..Mapping::default() },
            interrupted: CancellationToken::new(),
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
    pub async fn catch_up(self: &Arc<Self>) -> Result<(), Failure> {
        join_all(self.kinds.values().map(|objects| objects.known())).await;
        self.configs.known().await;
        // Another Provider of the same source has kinds of the same names, and may be slower to load.
        let is_twin = |kind: &Kind| self.kinds.keys().any(|own| own.name == kind.name);
        let mut holders: HashMap<Kind, Vec<(Id, Vec<String>)>> = HashMap::new();
        let note = |holder: Id, claims: Vec<&str>| {
            if is_twin(&holder.kind) && !claims.is_empty() {
                let claims = claims.into_iter().map(str::to_owned).collect();
                holders.entry(holder.kind.clone()).or_default().push((holder, claims));
            }
        };
        state::each(&self.runtime, note).await?;
        for (kind, holders) in &mut holders {
            if self.kinds.contains_key(kind) {
                holders.retain(|(holder, _)| self.get(holder).is_some());
            } else if self.owners.family(kind).is_none() {
                let existing = self.list(kind).await?;
                holders.retain(|(holder, _)| existing.contains(holder));
            }
        }

        // A family at work has its claims in the table, and they may have changed since the list.
        holders.retain(|kind, _| self.owners.family(kind).is_none());
        self.owners.claims.release_all(|holder| self.serves(&holder.kind));
        for (holder, claims) in holders.into_values().flatten() {
            for claim in claims {
                // Should two records hold one claim, the second finds out when it is reconciled.
                self.owners.claims.take(&claim, &holder, |id| self.owners.exists(id)).ok();
            }
        }
        self.owners.join(self);
        Ok(())
    }

    /// The objects of another Provider's `kind`. One that Marline may not list is not served, and has none.
    async fn list(&self, kind: &Kind) -> Result<HashSet<Id>, Failure> {
        let client = &self.runtime.client;
        let Some(resource) = client.discover(kind).await? else { return Ok(HashSet::new()) };
        match client.find(&resource, usize::MAX, |_| true).await {
            Err(error) if error.code == 403 => Ok(HashSet::new()),
            found => Ok(found?.iter().map(|meta| kind.id(&meta.namespace, &meta.name)).collect()),
        }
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
        self.owners.leave(self);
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
        if !self.driver.batches() {
            return now + interval.mul_f32(0.95 + fastrand::f32() / 10.0);
        }
        now + interval - Duration::from_nanos_u128((now - self.started).as_nanos() % interval.as_nanos())
    }

    /// Frees `claim` of `owner`, and tells those who are waiting for something of its.
    pub(crate) fn release(&self, claim: &str, owner: &Id) {
        self.owners.claims.release(claim, owner);
        self.runtime.consumers(Access::Observes, owner).iter().for_each(|rival| self.runtime.wake(rival));
    }

    pub(crate) fn kind(&self, resource: &Resource) -> Option<&Objects<Spec>> {
        self.kinds.get(&resource.kind).map(|objects| &**objects)
    }

    pub(crate) fn get(&self, id: &Id) -> Option<Arc<Object<Spec>>> {
        self.kinds.get(&id.kind)?.get(id)
    }

    pub(crate) fn serves(&self, kind: &Kind) -> bool {
        self.served.iter().any(|(_, objects)| objects.resource.kind == *kind)
    }

    /// What the user's mapping, or else the shipped one, says about deleting resources of `ty`.
    pub(crate) fn deletion(&self, ty: &ManagedType) -> Option<&Deletion> {
        self.catalog.mapping.deletion_of(&ty.name).or_else(|| self.shipped.deletion_of(&ty.name))
    }

    /// What the driver or the mapping calls the outside system that `link` leads to.
    pub(crate) fn endpoint(&self, link: &Link) -> Option<String> {
        let mapped =
            || self.catalog.mapping.config.endpoint.as_ref()?.render(&JsonMap::new(), &link.settings.values);
        link.endpoint().map(str::to_owned).or_else(mapped)
    }
}
