//! What is remembered of each object over a restart: its baseline, and the warnings that it has had.
//!
//! Memos are spread over a few state Secrets and saved in batches, so neither the number of writes nor the
//! size of one follows the number of objects closely. Losing them costs only the changes made meanwhile.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use marline_api::{
    Json,
    meta::later_release,
    resource::Resource,
    rule::Baseline,
    source::{STATE_KEY, STATE_LABEL, STATE_TYPE, Source},
    status::Problem,
};
use marline_refs::Id;
use marline_runtime::{ApiError, Failure, Runtime};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::{
    sync::{Notify, OnceCell},
    time::sleep,
};
use tracing::warn;

const VERSION: u64 = 1;
/// With 1 MiB each, these hold about 100,000 objects. The number is part of the format.
const SHARDS: usize = 16;
/// How long changes are gathered before they are saved.
const BATCH: Duration = Duration::from_secs(2);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memo {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Baseline>,
    /// The [`number`] of each warning that still applies.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub warnings: Box<[u64]>,
}

/// Memos, by the [`number`] of their object's UID.
#[derive(Default, Serialize, Deserialize)]
struct Shard {
    version: u64,
    objects: BTreeMap<u64, Memo>,
    #[serde(skip)]
    is_dirty: bool,
}

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

pub struct Memos {
    runtime: Arc<Runtime>,
    shards: Mutex<[Shard; SHARDS]>,
    loaded: OnceCell<()>,
    changes: Notify,
    /// Held during a save, so that an older one cannot arrive last.
    saving: tokio::sync::Mutex<()>,
}

/// A number that stands for `text`.
pub fn number(text: &str) -> u64 {
    Sha256::digest(text)[..8].iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

impl Memos {
    pub fn new(runtime: Arc<Runtime>) -> Self {
        let (shards, loaded, changes, saving) = Default::default();
        Self { runtime, shards, loaded, changes, saving }
    }

    /// Reads the stored ones, the first time that it is called. Until then there are none.
    pub async fn load(&self) -> Result<(), Failure> {
        self.loaded.get_or_try_init(|| self.read()).await.copied()
    }

    pub fn get(&self, key: u64) -> Memo {
        self.shards.lock()[shard(key)].objects.get(&key).cloned().unwrap_or_default()
    }

    pub fn set(&self, key: u64, memo: Memo) {
        let shard = &mut self.shards.lock()[shard(key)];
        let old = shard.objects.remove(&key).unwrap_or_default();
        if old != memo {
            shard.is_dirty = true;
            self.changes.notify_one();
        }
        if memo.baseline.is_some() || !memo.warnings.is_empty() {
            shard.objects.insert(key, memo);
        }
    }

    pub fn keys(&self) -> Vec<u64> {
        self.shards.lock().iter().flat_map(|shard| shard.objects.keys()).copied().collect()
    }

    /// Saves changes soon after they are made. Never returns.
    pub async fn run(&self) {
        loop {
            self.changes.notified().await;
            sleep(BATCH).await;
            if let Err(failure) = self.save().await {
                failure.problem().inspect(|problem| warn!("{problem}"));
                sleep(10 * BATCH).await;
                self.changes.notify_one();
            }
        }
    }

    /// Returns once every change made so far is stored.
    pub async fn save(&self) -> Result<(), Failure> {
        let _saving = self.saving.lock().await;
        for n in 0..SHARDS {
            let document = {
                let shard = &mut self.shards.lock()[n];
                if !shard.is_dirty {
                    continue;
                }
                shard.version = VERSION;
                shard.document()
            };
            let saved = self.write(n, document.as_deref()).await.map_err(Failure::from);
            saved.map_err(|failure| failure.map(|problem| problem.within("cannot save the baselines")))?;
            // It stays dirty until now, since a shutdown may cut the write short.
            let shard = &mut self.shards.lock()[n];
            shard.is_dirty = shard.document() != document;
        }
        Ok(())
    }

    async fn write(&self, n: usize, document: Option<&[u8]>) -> Result<(), ApiError> {
        let (client, id, secrets) = (&self.runtime.client, self.secret(n), Resource::secrets());
        let Some(document) = document else {
            let deleted = client.write(Method::DELETE, &secrets.path(&id), &json!({})).await;
            return deleted.map(drop).or_else(|error| if error.code == 404 { Ok(()) } else { Err(error) });
        };
        let secret: Json = json!({
            "metadata": {"name": id.name, "labels": {STATE_LABEL: "baselines"}},
            "type": STATE_TYPE,
            "data": {STATE_KEY: BASE64_STANDARD.encode(document)},
        });
        match client.write(Method::PATCH, &secrets.path(&id), &secret).await {
            Err(error) if error.code == 404 => {
                client.write(Method::POST, &secrets.collection(&id.namespace), &secret).await
            }
            written => written,
        }
        .map(drop)
    }

    async fn read(&self) -> Result<(), Failure> {
        let namespace = &self.runtime.system_namespace;
        let path =
            format!("{}?labelSelector={STATE_LABEL}%3Dbaselines", Resource::secrets().collection(namespace));
        let mut stored = Vec::new();
        self.runtime.client.list_meta(&path, |secret| stored.push(secret.name)).await?;
        // One at a time, since together they are large.
        for n in (0..SHARDS).filter(|n| stored.iter().any(|name| **name == *self.secret(*n).name)) {
            let id = self.secret(n);
            let Some(Source { values: Some(values), .. }) = self.runtime.fetch(&id).await? else { continue };
            let document = values.get(STATE_KEY).map_or(&[][..], Vec::as_slice);
            if serde_json::from_slice(document).is_ok_and(|Versioned { version }| version > VERSION) {
                let later = later_release(id);
                return Err(Failure::Transient(Problem {
                    cause: format!("{later}; delete it to start afresh"),
                    ..later
                }));
            }
            self.shards.lock()[n] = serde_json::from_slice(document).unwrap_or_else(|_| {
                warn!("{id} is damaged, so its objects get a new baseline");
                Shard { is_dirty: true, ..Shard::default() }
            });
        }
        Ok(())
    }

    fn secret(&self, n: usize) -> Id {
        Id::secret(&self.runtime.system_namespace, &format!("baselines-{n}"))
    }
}

impl Shard {
    /// What is stored of it, unless it is empty.
    fn document(&self) -> Option<Vec<u8>> {
        (!self.objects.is_empty()).then(|| serde_json::to_vec(self).expect("memos are plain data"))
    }
}

fn shard(key: u64) -> usize {
    (key % SHARDS as u64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_fixed() {
        // printf uid | sha256sum | head -c 16
        assert_eq!(number("uid"), 0x17b788a70eeccbdc);
        let stored = r#"{"version":1,"objects":{"3":{"baseline":{"values":[[1,2]],"nudge":2}},"19":{"warnings":[5]}}}"#;
        let shard: Shard = serde_json::from_str(stored).unwrap();
        assert_eq!(shard.objects[&3].baseline.as_ref().unwrap().value(1), Some(2));
        assert_eq!(shard.document().unwrap(), stored.as_bytes());
    }
}
