//! ProviderConfigs and ClusterProviderConfigs: their settings, their connections and their protection.

mod controller;
pub mod link;
mod links;
mod usages;

use std::{collections::HashSet, sync::Arc};

use futures::future::join_all;
use marline_api::{
    catalog::Catalog,
    config::{Ambient, IN_USE, Settings, Spec},
    inputs::{Inputs, Unresolved},
    managed::ALLOW_DELETE,
    status::{Problem, Reason},
};
use marline_refs::{ALLOW_NAMESPACES, Id, Kind};
use marline_runtime::{Failure, Object, Objects, PerKey, Runtime, Tasks};
use tokio::sync::RwLock;

pub use self::{
    controller::{ConfigController, release_configs},
    link::Link,
};
use self::{links::Links, usages::Usages};
use crate::{Driver, state::State};

const FIELD: &str = "spec.providerConfigRef";

/// The configs of one Provider.
pub struct Configs {
    runtime: Arc<Runtime>,
    catalog: Arc<Catalog>,
    kinds: [Arc<Objects<Spec>>; 3],
    usages: Usages,
    pub links: Links,
    /// Held to let a config go, so that no resource starts to rely on it between the count and the release.
    releasing: PerKey<Id, RwLock<()>>,
}

impl Configs {
    pub fn watch(
        runtime: &Arc<Runtime>,
        catalog: &Arc<Catalog>,
        driver: Arc<dyn Driver>,
        served: HashSet<Kind>,
        tasks: &Tasks,
    ) -> Self {
        let kinds = catalog.configs.clone().map(|resource| {
            let (catalog, home) = (catalog.clone(), runtime.clone());
            Objects::reconciled(runtime, resource, tasks, move |id, spec: &Spec, _| {
                let mut edges = spec.edges(id, &catalog);
                edges.push(State::of(&home, id).edge());
                edges
            })
        });
        let waker = runtime.clone();
        Self {
            runtime: runtime.clone(),
            catalog: catalog.clone(),
            kinds,
            usages: Usages::watch(runtime, catalog, served, tasks),
            links: Links::new(driver, catalog.clone(), move |config| waker.wake(config)),
            releasing: PerKey::default(),
        }
    }

    pub fn kinds(&self) -> &[Arc<Objects<Spec>>] {
        &self.kinds
    }

    pub async fn known(&self) {
        join_all(self.kinds.iter().map(|objects| objects.known())).await;
        self.usages.known().await;
    }

    pub fn close(&self) {
        self.kinds.iter().for_each(|objects| objects.retire());
        self.usages.close();
        self.links.clear();
    }

    /// The settings that `user` gets from the config `id`.
    pub async fn settings(&self, user: &Id, id: &Id) -> Result<Settings, Failure> {
        let (objects, config) = self.find(id)?;
        if !self.permits(user, &config) {
            return Err(Unresolved::NotGranted.problem(id, "").at(FIELD).into());
        }
        self.resolve(objects, &config)
            .await
            .map_err(|failure| failure.map(|problem| problem.within(id).at(FIELD)))
    }

    /// As [`Self::settings`], but if the credentials are gone, as when a namespace is deleted, the last
    /// ones that worked.
    pub async fn settings_for_deletion(&self, user: &Id, id: &Id) -> Result<Settings, Failure> {
        match self.settings(user, id).await {
            Err(Failure::Blocked(problem)) if self.is_lost(user, id, &problem).await? => {
                State::of(&self.runtime, id).load().await?.ok_or(problem.into())
            }
            settings => settings,
        }
    }

    /// A Secret takes its consent with it when it goes, so `NotGranted` may mean lost as well as withdrawn.
    async fn is_lost(&self, user: &Id, id: &Id, problem: &Problem) -> Result<bool, Failure> {
        if problem.reason != Reason::NotGranted {
            return Ok(matches!(problem.reason, Reason::SourceNotFound | Reason::KeyNotFound));
        }
        let (objects, config) = self.find(id)?;
        let given = self.given(&config, &objects.inputs(&config).await?);
        let mut edges = given.map(|settings| settings.edges(id, &self.catalog)).unwrap_or_default();
        edges.extend(config.spec.iter().flat_map(|spec| spec.edges(id, &self.catalog)));
        for edge in edges {
            let source = self.runtime.source(&edge.target).await?;
            if source.is_some_and(|source| {
                !self.runtime.permits(id, &edge.target, source.meta.annotation(ALLOW_NAMESPACES))
            }) {
                return Ok(false);
            }
        }
        Ok(self.permits(user, &config))
    }

    /// Makes sure that the config `id` cannot go, and keeps `link`'s settings for deletions. Call it when
    /// they have worked, and before anything exists outside that only they can delete.
    pub async fn rely_on(&self, id: &Id, link: &Link) -> Result<(), Failure> {
        let _relying = self.releasing.get(id).read_owned().await;
        let _keeping = link.keeping.lock().await;
        let (objects, config) = self.find(id)?;
        if config.meta.is_deleting() && !config.meta.has_finalizer(IN_USE) {
            return Err(Reason::SourceNotFound
                .because(format_args!("{id} is being deleted"))
                .at(FIELD)
                .into());
        }
        objects.edit(&config, |meta| meta.set_finalizer(IN_USE, true)).await?;
        if !link.retired.is_cancelled() {
            State::of(&self.runtime, id).save(&link.settings, &[]).await?;
        }
        Ok(())
    }

    /// Whether the config `id` lets the deletions of its users destroy data.
    pub fn allows_delete(&self, id: &Id) -> bool {
        self.find(id).is_ok_and(|(_, config)| config.meta.switch(ALLOW_DELETE) == Ok(Some(true)))
    }

    /// The settings of `config`, one of `objects`.
    pub async fn resolve(&self, objects: &Objects<Spec>, config: &Object<Spec>) -> Result<Settings, Failure> {
        // Credentials can name further Secrets. Those become edges, and so are authorised and watched.
        let mut named = Vec::new();
        loop {
            let inputs = objects.inputs(config).await?;
            let settings = self.given(config, &inputs)?;
            let edges = settings.edges(&config.id, &self.catalog);
            self.runtime.set_found(&config.id, edges.clone());
            if std::mem::replace(&mut named, edges) == named {
                let settings = settings.with_secrets(&config.id, &self.catalog, &inputs)?;
                self.links.check(&settings)?;
                return Ok(settings);
            }
        }
    }

    /// The settings of `config`, without the Secrets that they name.
    fn given(&self, config: &Object<Spec>, inputs: &Inputs) -> Result<Settings, Problem> {
        let spec = config.spec.as_ref().map_err(Clone::clone)?;
        let ambient = |place: Ambient| match place {
            Ambient::Variable(name) => {
                std::env::var(name).map_err(|_| format!("the operator has no variable {name}"))
            }
            Ambient::File(path) => {
                std::fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}"))
            }
        };
        spec.settings(&config.id, &self.catalog, inputs, ambient)
    }

    fn permits(&self, user: &Id, config: &Object<Spec>) -> bool {
        self.runtime.permits(user, &config.id, config.meta.annotation(ALLOW_NAMESPACES))
    }

    fn find(&self, id: &Id) -> Result<(&Objects<Spec>, Arc<Object<Spec>>), Failure> {
        self.runtime.client.reach.check(id).map_err(|problem| problem.at(FIELD))?;
        let found = self.kinds.iter().find_map(|objects| Some((&**objects, objects.get(id)?)));
        Ok(found.ok_or_else(|| Unresolved::NoSource.problem(id, "").at(FIELD))?)
    }
}
