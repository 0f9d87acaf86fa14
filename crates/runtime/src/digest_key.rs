//! The installation's key, for digests that have to stay the same when their source is created again.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use marline_api::{meta::FORMAT, source::STATE_TYPE, status::Reason};
use marline_refs::{DigestKey, Id};
use serde_json::json;

use crate::{Failure, Runtime, random};

impl Runtime {
    /// The key, which is made when it is first needed.
    pub async fn digest_key(self: &Arc<Self>) -> Result<&DigestKey, Failure> {
        let id = Id::secret(&self.system_namespace, "digest-key");
        let load = async || {
            if let Some(secret) = self.fetch(&id).await? {
                secret.meta.check_format().map_err(Failure::Transient)?;
                let key = secret.values.as_ref().and_then(|values| values.get("key"));
                let damaged = || {
                    Failure::Transient(
                        Reason::ReconcileError.because(format_args!("{id} has no key; delete it")),
                    )
                };
                return key.map(|key| DigestKey::new(key)).ok_or_else(damaged);
            }
            let key = random::bytes();
            let data = json!({"key": BASE64_STANDARD.encode(key)});
            let metadata = json!({"name": id.name, "annotations": {FORMAT: "1"}});
            let secret = json!({"metadata": metadata, "type": STATE_TYPE, "data": data});
            self.write_secret(&id, Method::POST, &id, &secret).await?;
            Ok(DigestKey::new(&key))
        };
        self.digest_key.get_or_try_init(load).await
    }
}
