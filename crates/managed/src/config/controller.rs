//! Counts a config's users, and holds its deletion until the last has gone.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use http::Method;
use marline_api::{
    config::{IN_USE, NAMED_SECRETS, Spec},
    managed::{self, CROSSPLANE_IN_USE, FINALIZER},
    resource::Resource,
    status::{READY, Reason},
};
use marline_refs::{ALLOW_NAMESPACES, Access, Id};
use marline_runtime::{Controller, Failure, Limits, Object, Objects, Runtime, View, crds};
use serde_json::json;
use tokio::time::sleep;

use crate::{Family, state::State};

/// Users tend to come in bursts, and one write of the count serves them all. A new spec does not wait.
const GATHERING: Duration = Duration::from_millis(100);

pub struct ConfigController {
    pub family: Arc<Family>,
    pub objects: Arc<Objects<Spec>>,
}

impl Controller for ConfigController {
    type Spec = Spec;

    fn limits(&self) -> Limits {
        Limits { lane: 16, total: 32 }
    }

    fn objects(&self) -> &Objects<Spec> {
        &self.objects
    }

    async fn reconcile(&self, config: &Object<Spec>) -> Result<Option<Duration>, Failure> {
        let configs = &self.family.configs;
        let settings = configs.resolve(&self.objects, config).await;
        configs.links.review(&config.id, settings.as_ref().ok());
        if config.meta.is_deleting() {
            if self.users(config) == 0 {
                return self.release(config).await.map(|()| None);
            }
        } else {
            self.objects.edit(config, |meta| meta.set_finalizer(IN_USE, true)).await?;
            if config.status.observed_generation == config.meta.generation {
                sleep(GATHERING).await;
            }
        }
        let users = self.users(config);
        if users == 0 {
            configs.links.close(&config.id);
        } else {
            configs.links.review(&config.id, None);
        }
        if self.is_ours() {
            let named =
                settings.as_ref().map(|settings| settings.edges(&config.id, &self.family.catalog)).ok();
            let outcome = match (settings, configs.links.fault(&config.id)) {
                (Err(failure), _) => Err(failure),
                (Ok(_), Some(fault)) => Err(fault.into()),
                (Ok(_), None) => Ok((Reason::Available, String::new())),
            };
            let conclusion = self.objects.conclude(config, READY, outcome, |status| {
                status.set("users", users);
                if let Some(named) = named {
                    let named: BTreeSet<Id> = named.into_iter().map(|edge| edge.target).collect();
                    status.set(NAMED_SECRETS, Some(named).filter(|named| !named.is_empty()));
                }
                if config.meta.is_deleting() {
                    status.set_condition(
                        "Terminating",
                        true,
                        Reason::InUse,
                        "deletion waits for the resources that use it",
                    );
                }
            });
            conclusion.await?;
        }
        // Only to notice an idle connection.
        Ok((users > 0).then_some(Duration::from_mins(5)))
    }

    async fn forget(&self, id: &Id) {
        self.family.configs.links.remove(id);
    }
}

impl ConfigController {
    /// Whether Marline serves this kind, rather than only reading another controller's configs.
    fn is_ours(&self) -> bool {
        self.family.runtime.crd(&self.objects.resource.crd()).is_some_and(|crd| crds::is_ours(&crd))
    }

    fn users(&self, config: &Object<Spec>) -> usize {
        let users = self.family.runtime.consumers(Access::Uses, &config.id);
        if config.meta.annotation(ALLOW_NAMESPACES).is_none() {
            return users.len();
        }
        users.iter().filter(|id| self.family.get(id).is_none_or(|user| self.counts(config, &user))).count()
    }

    /// A resource that was never let in cannot pin a config.
    fn counts(&self, config: &Object<Spec>, user: &Object<managed::Spec>) -> bool {
        user.meta.has_finalizer(FINALIZER) || self.family.configs.permits(&user.id, config)
    }

    async fn release(&self, config: &Object<Spec>) -> Result<(), Failure> {
        let _releasing = self.family.configs.releasing.get(&config.id).write_owned().await;
        if self.is_used(config).await? {
            return Err(Failure::Stale);
        }
        State::of(&self.family.runtime, &config.id).delete().await?;
        let is_ours = self.is_ours();
        let released = |name: &String| name == IN_USE || (is_ours && name == CROSSPLANE_IN_USE);
        self.objects.edit(config, |meta| meta.finalizers.retain(|name| !released(name))).await
    }

    /// Asks the API server, since the cache may not have seen a user yet.
    async fn is_used(&self, config: &Object<Spec>) -> Result<bool, Failure> {
        let Family { catalog, runtime, served, configs, .. } = &*self.family;
        for resource in served.iter().map(|(_, objects)| &objects.resource) {
            if catalog.configs_for(resource.scope).iter().all(|kind| kind.kind != config.id.kind) {
                continue;
            }
            let is_user = |json: &[u8]| {
                Object::<managed::Spec>::parse(resource, json).is_some_and(|user| {
                    user.spec.as_ref().is_ok_and(|spec| spec.config(&user.id, catalog) == config.id)
                        && self.counts(config, &user)
                })
            };
            if runtime.client.any_of(resource, &config.id.namespace, View::Whole, is_user).await? {
                return Ok(true);
            }
        }
        configs.usages.exist_for(&config.id).await
    }
}

/// Lets go of all the configs of those `kinds`, which Marline no longer serves.
pub async fn release_configs(runtime: &Arc<Runtime>, kinds: &[Resource]) -> Result<(), Failure> {
    for resource in kinds {
        for mut meta in runtime.client.find(resource, usize::MAX, |meta| meta.has_finalizer(IN_USE)).await? {
            let id = resource.kind.id(&meta.namespace, &meta.name);
            State::of(runtime, &id).delete().await?;
            meta.set_finalizer(IN_USE, false);
            let metadata =
                json!({"resourceVersion": meta.resource_version.to_string(), "finalizers": meta.finalizers});
            runtime.client.write(Method::PATCH, &resource.path(&id), &json!({"metadata": metadata})).await?;
        }
    }
    Ok(())
}
