//! The records of kept resources: a Secret each in the system namespace, and an index of them.
//!
//! `marline kept --forget` deletes the Secret, so what the index finds has to be [confirmed](KeptRecords::confirm).

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use marline_api::{
    kept::{KEPT_LABEL, Kept, Why},
    source::Source,
};
use marline_refs::Id;
use marline_runtime::{Failure, Runtime, View};
use parking_lot::Mutex;
use serde_json::json;

use crate::state::{self, digest};

#[derive(Default)]
pub struct KeptRecords {
    /// Under each key, the records that have it, by their ids.
    index: Mutex<HashMap<String, BTreeMap<String, Arc<Kept>>>>,
    /// The count of the cluster's restores when they were listed.
    listed: tokio::sync::Mutex<Option<u64>>,
}

/// The key of what the object `id` has left. A record's claims and needs are keys too.
pub fn left_by(id: &Id) -> String {
    digest(&["object", &id.kind.group, &id.kind.name, &id.namespace, &id.name])
}

/// How a record names the system at `endpoint`, whose address could hold a login.
pub fn system(endpoint: &str) -> String {
    digest(&["system", endpoint])
}

/// The key of the data that the objects of `namespace` have left in a `system`.
pub fn data_of(system: &str, namespace: &str) -> String {
    digest(&["data", system, namespace])
}

impl KeptRecords {
    /// Lists them, unless that has been done since the cluster was last restored.
    pub async fn load(&self, runtime: &Runtime) -> Result<(), Failure> {
        let (mut listed, restores) = (self.listed.lock().await, runtime.restores());
        if *listed == Some(restores) {
            return Ok(());
        }
        let note = |json: &[u8]| {
            if let Some(kept) = Source::parse(json).as_ref().and_then(Kept::of) {
                self.insert(kept);
            }
            true
        };
        runtime.client.list(&Kept::collection(&runtime.system_namespace), View::Whole, note).await?;
        *listed = Some(restores);
        Ok(())
    }

    /// The records that may have one of those `keys`.
    pub fn find<'a>(&self, keys: impl IntoIterator<Item = &'a String>) -> Vec<Arc<Kept>> {
        let index = self.index.lock();
        let found: BTreeMap<_, _> = keys.into_iter().filter_map(|key| index.get(key)).flatten().collect();
        found.into_values().cloned().collect()
    }

    /// Whether `kept` is still on record.
    pub async fn confirm(&self, runtime: &Arc<Runtime>, kept: &Kept) -> Result<bool, Failure> {
        let exists = runtime.fetch(&secret(runtime, kept)).await?.is_some();
        if !exists {
            self.remove(kept);
        }
        Ok(exists)
    }

    /// Whether any record has one of those `keys`.
    pub async fn has_any(&self, runtime: &Arc<Runtime>, keys: &[String]) -> Result<bool, Failure> {
        for kept in self.find(keys) {
            if self.confirm(runtime, &kept).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub async fn save(&self, runtime: &Arc<Runtime>, kept: Kept) -> Result<(), Failure> {
        let id = secret(runtime, &kept);
        let version = runtime.fetch(&id).await?.map(|stored| stored.meta.resource_version);
        let (metadata, document) = (json!({"labels": {KEPT_LABEL: "true"}}), json!(kept).to_string());
        state::write(runtime, &kept.object, &id, version, metadata, &document).await?;
        self.insert(kept);
        Ok(())
    }

    pub async fn delete(&self, runtime: &Arc<Runtime>, kept: &Kept) -> Result<(), Failure> {
        state::delete(runtime, &secret(runtime, kept)).await?;
        self.remove(kept);
        Ok(())
    }

    fn insert(&self, kept: Kept) {
        for former in self.find([&left_by(&kept.object)]).iter().filter(|former| former.id == kept.id) {
            self.remove(former);
        }
        let (kept, mut index) = (Arc::new(kept), self.index.lock());
        for key in keys(&kept) {
            index.entry(key).or_default().insert(kept.id.clone(), kept.clone());
        }
    }

    fn remove(&self, kept: &Kept) {
        let mut index = self.index.lock();
        for key in keys(kept) {
            let Some(records) = index.get_mut(&key) else { continue };
            records.remove(&kept.id);
            if records.is_empty() {
                index.remove(&key);
            }
        }
    }
}

/// The Secret that holds `kept`.
pub fn secret(runtime: &Runtime, kept: &Kept) -> Id {
    Kept::secret(&runtime.system_namespace, &kept.id)
}

fn keys(kept: &Kept) -> Vec<String> {
    let mut keys = [&kept.claims[..], &kept.needs, &[left_by(&kept.object)]].concat();
    if matches!(kept.reason, Why::HoldsData | Why::Policy) {
        keys.push(data_of(&kept.system, &kept.object.namespace));
    }
    keys
}
