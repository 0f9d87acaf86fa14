//! Installs CustomResourceDefinitions, and leaves those of others alone until they are handed over.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use http::Method;
use marline_api::{
    Json,
    meta::{Meta, Partial},
    resource::Resource,
    status::{Problem, Reason},
};
use marline_refs::Id;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch::Receiver;

use crate::{Failure, Runtime, View};

/// The annotation by which an administrator hands another controller's CRD to Marline.
pub const ADOPT: &str = "marline.dev/adopt";
/// The annotation on Marline's CRDs: `marline`, or `provider/NAME`.
pub const SERVED_BY: &str = "marline.dev/served-by";

/// Whether Marline may write the CRD with that metadata.
pub fn is_ours(crd: &Meta) -> bool {
    crd.flag(ADOPT) || crd.annotation(SERVED_BY).is_some()
}

/// The problem with a CRD that is not Marline's to write.
pub fn not_ours(name: &str) -> Problem {
    Reason::Conflict.because(format_args!(
        "the CRD {name} belongs to another controller; stop that one, then run `marline adopt {name}` or \
         annotate the CRD with {ADOPT}=true"
    ))
}

/// The id of the CRD `manifest`.
pub fn id(manifest: &Json) -> Id {
    Resource::crds().kind.id("", manifest["metadata"]["name"].as_str().unwrap_or_default())
}

impl Runtime {
    /// The metadata of the CRD `id`, as the watch has it.
    pub fn crd(&self, id: &Id) -> Option<Meta> {
        self.index.lock().crds.get(id).cloned()
    }

    /// The CRDs that `server` has installed.
    pub fn crds_served_by(&self, server: &str) -> BTreeSet<Id> {
        let index = self.index.lock();
        index
            .crds
            .iter()
            .filter(|(_, crd)| crd.annotation(SERVED_BY) == Some(server))
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// Tells of every change to any CRD.
    pub fn crd_changes(&self) -> Receiver<()> {
        self.crd_changes.subscribe()
    }

    /// Whether the API server says that the CRD of `resource` is being deleted.
    pub async fn is_crd_deleting(&self, resource: &Resource) -> Result<bool, Failure> {
        let crd = self.client.get::<Partial>(&Resource::crds().path(&resource.crd()), View::Metadata).await?;
        Ok(crd.is_none_or(|crd| crd.metadata.is_deleting()))
    }
}

/// Keeps the CRDs of one server as they should be.
pub struct Installer {
    runtime: Arc<Runtime>,
    server: String,
    /// Each CRD when it was last found or made right.
    checked: Mutex<HashMap<Id, Meta>>,
}

impl Installer {
    /// An installer that marks its CRDs as served by `server`.
    pub fn new(runtime: &Arc<Runtime>, server: &str) -> Self {
        Self { runtime: runtime.clone(), server: server.to_owned(), checked: Mutex::default() }
    }

    /// Creates the CRD `id`, or updates it in place if it differs from `manifest`. While nobody touches
    /// it, this makes no request.
    pub async fn ensure(&self, id: &Id, manifest: impl FnOnce() -> Json) -> Result<(), Failure> {
        let (seen, checked) = (self.runtime.crd(id), self.checked.lock().get(id).cloned());
        let is_untouched = seen.as_ref().zip(checked.as_ref()).is_some_and(|(seen, checked)| {
            seen.resource_version <= checked.resource_version
                || ((&seen.uid, seen.generation) == (&checked.uid, checked.generation)
                    && self.is_marked(seen))
        });
        if !is_untouched {
            let path = Resource::crds().path(id);
            let live = if seen.or(checked).is_some() {
                self.runtime.client.get(&path, View::Whole).await?
            } else {
                None
            };
            let meta = self.install(id, manifest(), live).await?;
            self.checked.lock().insert(id.clone(), meta);
        }
        Ok(())
    }

    async fn install(&self, id: &Id, manifest: Json, live: Option<Json>) -> Result<Meta, Failure> {
        let (verb, path, mut crd) = match live {
            None => (Method::POST, Resource::crds().collection(""), manifest),
            Some(mut live) => {
                let meta = Meta::deserialize(&live["metadata"]).unwrap_or_default();
                if !is_ours(&meta) {
                    return Err(not_ours(&id.name).into());
                }
                // Its objects' finalizers hold it, so their controller must run. Once gone, it is made again.
                if meta.is_deleting() {
                    return Ok(meta);
                }
                let spec = keep_stored_versions(manifest["spec"].clone(), &live);
                if live["spec"] == spec && self.is_marked(&meta) {
                    return Ok(meta);
                }
                live["spec"] = spec;
                live["metadata"]["ownerReferences"] = json!([]);
                (Method::PUT, Resource::crds().path(id), live)
            }
        };
        crd["metadata"]["annotations"][SERVED_BY] = self.server.as_str().into();
        let reply = self.runtime.client.write(verb, &path, &crd).await?;
        Ok(serde_json::from_slice::<Partial>(&reply).map_err(|_| Failure::Stale)?.metadata)
    }

    /// With an owner, removing the package that first installed it would collect it and all its objects.
    fn is_marked(&self, crd: &Meta) -> bool {
        crd.annotation(SERVED_BY) == Some(&self.server) && crd.owner_references.is_empty()
    }
}

/// The API server refuses to drop a version in which objects may be stored, so such a one stays, unserved.
fn keep_stored_versions(mut spec: Json, live: &Json) -> Json {
    let stored = live["status"]["storedVersions"].as_array().into_iter().flatten();
    if let Some(versions) = spec["versions"].as_array_mut() {
        for name in stored {
            if versions.iter().all(|version| version["name"] != *name) {
                let mut version = versions[0].clone();
                (version["name"], version["served"], version["storage"]) =
                    (name.clone(), false.into(), false.into());
                versions.push(version);
            }
        }
    }
    spec
}
