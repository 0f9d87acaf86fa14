//! The users that other controllers have of a shared config. Crossplane's providers record each as a
//! ProviderConfigUsage; Marline reads those and makes none.

use std::{collections::HashSet, sync::Arc};

use futures::future::join_all;
use marline_api::{
    catalog::Catalog,
    meta::{Meta, Partial},
    resource::{Resource, Scope},
};
use marline_refs::{Access, Id, Kind};
use marline_runtime::{Failure, Objects, Runtime, Tasks, View};
use serde::de::IgnoredAny;

pub struct Usages {
    kinds: [Arc<Objects<IgnoredAny>>; 2],
    reader: Arc<Reader>,
}

struct Reader {
    catalog: Arc<Catalog>,
    /// Resources of these kinds are counted themselves, so a usage left from before their adoption is not.
    served: HashSet<Kind>,
}

impl Usages {
    pub fn watch(
        runtime: &Arc<Runtime>,
        catalog: &Arc<Catalog>,
        served: HashSet<Kind>,
        tasks: &Tasks,
    ) -> Self {
        let reader = Arc::new(Reader { catalog: catalog.clone(), served });
        let kinds = Scope::BOTH.map(|scope| {
            let resource =
                Resource::new(&catalog.configs[scope as usize].api_version(), "ProviderConfigUsage", scope);
            let reader = reader.clone();
            Objects::linked(runtime, resource, tasks, move |usage| {
                Vec::from_iter(reader.config(usage).map(|id| Access::Uses.to(id)))
            })
        });
        Self { kinds, reader }
    }

    pub async fn known(&self) {
        join_all(self.kinds.iter().map(|objects| objects.known())).await;
    }

    pub fn close(&self) {
        self.kinds.iter().for_each(|objects| objects.retire());
    }

    /// Whether the API server has a usage of `config`.
    pub async fn exist_for(&self, config: &Id) -> Result<bool, Failure> {
        for objects in &self.kinds {
            let is_of_config = |json: &[u8]| {
                serde_json::from_slice::<Partial>(json)
                    .is_ok_and(|usage| self.reader.config(&usage.metadata).as_ref() == Some(config))
            };
            if objects.runtime.client.any_of(&objects.resource, "", View::Metadata, is_of_config).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Reader {
    fn config(&self, usage: &Meta) -> Option<Id> {
        let is_served = usage.owner_references.iter().any(|owner| {
            self.served
                .contains(&Kind::new(owner.api_version.split('/').next().unwrap_or_default(), &owner.kind))
        });
        let name = usage.labels.get("crossplane.io/provider-config").filter(|_| !is_served)?;
        let kind = usage.labels.get("crossplane.io/provider-config-kind");
        Some(self.catalog.config(&usage.namespace, kind.map(String::as_str), name))
    }
}
