//! The installation's key, for digests that have to stay the same when their source is created again.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use marline_api::{meta::FORMAT, source::STATE_TYPE, status::Reason};
use marline_refs::{DigestKey, Id};
use serde_json::json;

use crate::{Failure, Runtime, random};

pub struct StoredKey {
    key: DigestKey,
    bytes: Vec<u8>,
    /// The count of restores when its Secret was last known to exist.
    restores: AtomicU64,
}

impl Runtime {
    /// The key, which is made when it is first needed.
    pub async fn digest_key(self: &Arc<Self>) -> Result<&DigestKey, Failure> {
        let restores = self.restores();
        let load = async || {
            let bytes = self.load_key_or_store(&random::bytes()).await?;
            Ok::<_, Failure>(StoredKey { key: DigestKey::new(&bytes), bytes, restores: restores.into() })
        };
        let stored = self.digest_key.get_or_try_init(load).await?;
        // A snapshot may be older than the key.
        if stored.restores.load(Relaxed) != restores {
            self.load_key_or_store(&stored.bytes).await?;
            stored.restores.store(restores, Relaxed);
        }
        Ok(&stored.key)
    }

    /// The key in the Secret. If there is no Secret, `key` becomes that.
    async fn load_key_or_store(self: &Arc<Self>, key: &[u8]) -> Result<Vec<u8>, Failure> {
        let id = Id::secret(&self.system_namespace, "digest-key");
        if let Some(secret) = self.fetch(&id).await? {
            secret.meta.check_format().map_err(Failure::Transient)?;
            let key = secret.values.as_ref().and_then(|values| values.get("key"));
            let damaged = || {
                Failure::Transient(Reason::ReconcileError.because(format_args!("{id} has no key; delete it")))
            };
            return key.cloned().ok_or_else(damaged);
        }
        let data = json!({"key": BASE64_STANDARD.encode(key)});
        let metadata = json!({"name": id.name, "annotations": {FORMAT: "1"}});
        let secret = json!({"metadata": metadata, "type": STATE_TYPE, "data": data});
        self.write_secret(&id, Method::POST, &id, &secret).await?;
        Ok(key.to_vec())
    }
}
