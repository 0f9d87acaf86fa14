//! State Secrets: versioned JSON documents in the system namespace, one for each object.
//!
//! They are found by the object's kind, namespace and name, because a restore changes UIDs.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use marline_api::{
    Json,
    meta::{Meta, later_release},
    resource::Resource,
    source::{STATE_KEY, STATE_LABEL, STATE_TYPE},
    status::{Problem, Reason},
};
use marline_refs::{Access, Edge, Id};
use marline_runtime::{Failure, Runtime};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use sha2::{Digest, Sha256};

const VERSION: u64 = 1;
/// These two repeat parts of the document, so that all owners can be listed without reading any secret.
const OBJECT: &str = "marline.dev/object";
const CLAIMS: &str = "marline.dev/claims";

/// The state Secret of one object.
pub struct State<'a> {
    runtime: &'a Arc<Runtime>,
    object: &'a Id,
    secret: Id,
}

impl<'a> State<'a> {
    pub fn of(runtime: &'a Arc<Runtime>, object: &'a Id) -> Self {
        Self { runtime, object, secret: Id::secret(&runtime.system_namespace, &name(object)) }
    }

    /// The edge that the object needs in order to use it. It also has a deleted state written again.
    pub fn edge(self) -> Edge {
        Access::Writes.to(self.secret)
    }

    pub async fn load<T: DeserializeOwned>(&self) -> Result<Option<T>, Failure> {
        let Some(secret) = self.runtime.fetch(&self.secret).await? else { return Ok(None) };
        let json = secret.values.as_ref().and_then(|values| values.get(STATE_KEY));
        Ok(Some(open(&self.secret, json.map_or(&[], Vec::as_slice))?))
    }

    /// Stores `state`, with a write only if it differs.
    pub async fn save(&self, state: &impl Serialize, claims: &[String]) -> Result<(), Failure> {
        let mut document = json!(state);
        (document["version"], document["object"]) = (VERSION.into(), json!(self.object));
        let document = document.to_string();
        let stored = self.runtime.source(&self.secret).await?;
        if stored.as_ref().is_some_and(|stored| stored.holds(STATE_KEY, document.as_bytes())) {
            return Ok(());
        }
        let metadata = json!({
            "labels": {STATE_LABEL: "true"},
            "annotations": {OBJECT: json!(self.object).to_string(), CLAIMS: claims.join(",")},
        });
        let version = stored.map(|stored| stored.meta.resource_version);
        write(self.runtime, self.object, &self.secret, version, metadata, &document).await
    }

    pub async fn delete(&self) -> Result<(), Failure> {
        delete(self.runtime, &self.secret).await
    }
}

/// Has `writer` store `document` in the Secret `id`, which is at `version` if it exists.
pub async fn write(
    runtime: &Arc<Runtime>,
    writer: &Id,
    id: &Id,
    version: Option<u64>,
    mut metadata: Json,
    document: &str,
) -> Result<(), Failure> {
    metadata["name"] = json!(id.name);
    // A write that arrives late, as a deposed leader's can, must not undo a newer one.
    metadata["resourceVersion"] = json!(version.map(|version| version.to_string()));
    let secret = json!({"metadata": metadata, "type": STATE_TYPE, "data": {STATE_KEY: BASE64_STANDARD.encode(document)}});
    let verb = if version.is_some() { Method::PATCH } else { Method::POST };
    let saved = runtime.write_secret(writer, verb, id, &secret).await;
    saved.map_err(|failure| failure.map(|problem| problem.within("cannot save the state")))
}

pub async fn delete(runtime: &Arc<Runtime>, id: &Id) -> Result<(), Failure> {
    if let Some(secret) = runtime.fetch(id).await? {
        runtime.delete_secret(&secret).await?;
    }
    Ok(())
}

/// Tells `each` of every object that has a state, and of the claims that it holds.
pub async fn each(runtime: &Runtime, mut each: impl FnMut(Id, Vec<&str>)) -> Result<(), Failure> {
    let path =
        format!("{}?labelSelector={STATE_LABEL}", Resource::secrets().collection(&runtime.system_namespace));
    let note = |meta: Meta| {
        if let Ok(object) = serde_json::from_str(meta.annotation(OBJECT).unwrap_or_default()) {
            each(object, meta.annotation(CLAIMS).unwrap_or_default().split_terminator(',').collect());
        }
    };
    Ok(runtime.client.list_meta(&path, note).await?)
}

/// A short name for `parts`, which holds none of them.
pub fn digest(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(json!(parts).to_string())[..16])
}

/// Reads the document of the state Secret `secret`.
fn open<T: DeserializeOwned>(secret: &Id, json: &[u8]) -> Result<T, Problem> {
    let (document, what) =
        (serde_json::from_slice::<Json>(json).unwrap_or_default(), format_args!("the state in {secret}"));
    match (document["version"].as_u64(), T::deserialize(&document)) {
        (Some(VERSION), Ok(state)) => Ok(state),
        (Some(version), _) if version > VERSION => Err(later_release(what)),
        _ => Err(Reason::ReconcileError.because(format_args!("{what} is damaged; restore it from a backup"))),
    }
}

fn name(object: &Id) -> String {
    format!("state-{}", digest(&[&object.kind.group, &object.kind.name, &object.namespace, &object.name]))
}

#[cfg(test)]
mod tests {
    use marline_api::config::Settings;
    use marline_refs::Kind;

    use super::*;
    use crate::record::Record;

    /// Checks that nothing of `sample` is lost in reading, and that no other version of it is read.
    fn check<T: Serialize + DeserializeOwned>(sample: &str) {
        let open = |json: &str| open::<T>(&Id::secret("a", "s"), json.as_bytes()).map(|state| json!(state));
        let mut content: Json = serde_json::from_str(sample).unwrap();
        content.as_object_mut().unwrap().retain(|key, _| key != "version" && key != "object");
        assert_eq!(open(sample), Ok(content));
        for (version, cause) in [("2", "later release"), ("null", "damaged")] {
            let other = sample.replace(r#""version": 1"#, &format!(r#""version": {version}"#));
            assert!(open(&other).is_err_and(|problem| problem.cause.contains(cause)));
        }
    }

    #[test]
    fn the_first_format_opens_whole_and_a_later_one_is_refused() {
        check::<Record>(include_str!("../samples/record-v1.json"));
        check::<Record>(include_str!("../samples/record-v1-changing.json"));
        check::<Settings>(include_str!("../samples/config-v1.json"));
    }

    #[test]
    fn the_name_of_a_state_secret_never_changes() {
        // printf '["postgresql.m.marline.dev","Role","shop","app"]' | sha256sum | head -c 32
        let role = Kind::new("postgresql.m.marline.dev", "Role").id("shop", "app");
        assert_eq!(name(&role), "state-1bf28f777ede1affadb2b7f31c28efea");
    }
}
