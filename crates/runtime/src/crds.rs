//! Installs CustomResourceDefinitions, and leaves those of others alone until they are handed over.

pub mod guard;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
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

use self::guard::{ALLOW_BREAKING, Obstacles};
use crate::{Failure, Runtime, Severity, View, events::Event};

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
    /// Each CRD when it was last found or made right, and the count of restores under which that version holds.
    checked: Mutex<HashMap<Id, (Meta, u64)>>,
    /// The CRDs that stored objects were last found to hold back.
    held: Mutex<HashSet<Id>>,
}

/// A write that would make a CRD right.
struct Step {
    verb: Method,
    path: String,
    crd: Json,
}

impl Installer {
    /// An installer that marks its CRDs as served by `server`.
    pub fn new(runtime: &Arc<Runtime>, server: &str) -> Self {
        Self {
            runtime: runtime.clone(),
            server: server.to_owned(),
            checked: Mutex::default(),
            held: Mutex::default(),
        }
    }

    /// Creates the CRD `id`, or updates it in place if it differs from `manifest`. If stored objects stand in
    /// the way, it fails with `BreakingChange`. While nobody touches the CRD, this makes no request.
    pub async fn ensure(&self, id: &Id, manifest: impl FnOnce() -> Json) -> Result<(), Failure> {
        let Some(Step { verb, path, mut crd }) =
            self.plan(id, manifest).await?.map_err(|held| held.problem())?
        else {
            return Ok(());
        };
        crd["metadata"]["annotations"][SERVED_BY] = self.server.as_str().into();
        let reply = self.runtime.client.write(verb, &path, &crd).await?;
        let meta = serde_json::from_slice::<Partial>(&reply).map_err(|_| Failure::Stale)?.metadata;
        self.checked.lock().insert(id.clone(), (meta, self.runtime.restores()));
        Ok(())
    }

    /// What would stand in the way of [`Self::ensure`]. It changes no schema.
    pub async fn obstacles(&self, id: &Id, manifest: impl FnOnce() -> Json) -> Result<Obstacles, Failure> {
        if self.runtime.crd(id).is_none() {
            return Ok(Obstacles::default());
        }
        Ok(self.plan(id, manifest).await?.err().unwrap_or_default())
    }

    async fn plan(
        &self,
        id: &Id,
        manifest: impl FnOnce() -> Json,
    ) -> Result<Result<Option<Step>, Obstacles>, Failure> {
        let (seen, checked) = (self.runtime.crd(id), self.checked.lock().get(id).cloned());
        let checked =
            checked.filter(|(_, restores)| *restores == self.runtime.restores()).map(|(crd, _)| crd);
        let is_untouched = seen.as_ref().zip(checked.as_ref()).is_some_and(|(seen, checked)| {
            seen.resource_version <= checked.resource_version
                || ((&seen.uid, seen.generation) == (&checked.uid, checked.generation)
                    && self.is_marked(seen))
        });
        if is_untouched {
            return Ok(Ok(None));
        }
        let (client, path) = (&self.runtime.client, Resource::crds().path(id));
        let live =
            if seen.or(checked).is_some() { client.get::<Json>(&path, View::Whole).await? } else { None };
        let Some(mut live) = live else {
            return Ok(Ok(Some(Step {
                verb: Method::POST,
                path: Resource::crds().collection(""),
                crd: manifest(),
            })));
        };
        let meta = Meta::deserialize(&live["metadata"]).unwrap_or_default();
        if !is_ours(&meta) {
            return Err(not_ours(&id.name).into());
        }
        let manifest = keep_stored_versions(manifest(), &live);
        // One being deleted is held by its objects' finalizers, so their controller must run. Once gone, it is
        // made again.
        if meta.is_deleting() || (live["spec"] == manifest["spec"] && self.is_marked(&meta)) {
            self.checked.lock().insert(id.clone(), (meta, self.runtime.restores()));
            return Ok(Ok(None));
        }
        let obstacles = guard::obstacles(client, &live, &manifest).await?;
        if !obstacles.is_empty() {
            self.hold(id, &meta, &obstacles).await?;
            return Ok(Err(obstacles));
        }
        self.held.lock().remove(id);
        live["spec"] = manifest["spec"].clone();
        live["metadata"]["ownerReferences"] = json!([]);
        // Consent is for one change.
        live["metadata"]["annotations"].as_object_mut().map(|annotations| annotations.remove(ALLOW_BREAKING));
        Ok(Ok(Some(Step { verb: Method::PUT, path, crd: live })))
    }

    async fn hold(&self, id: &Id, crd: &Meta, obstacles: &Obstacles) -> Result<(), Failure> {
        // Whoever handed it over may go on to remove the old package, which must not collect it.
        if !crd.owner_references.is_empty() {
            let patch = json!({"metadata": {"ownerReferences": null}});
            self.runtime.client.write(Method::PATCH, &Resource::crds().path(id), &patch).await?;
        }
        if self.held.lock().insert(id.clone()) {
            let Problem { reason, cause, .. } = obstacles.problem();
            let event = Event::new(&Resource::crds(), crd, Severity::Warning, &reason.to_string(), &cause);
            self.runtime.events.offer(event);
        }
        Ok(())
    }

    /// With an owner, removing the package that first installed it would collect it and all its objects.
    fn is_marked(&self, crd: &Meta) -> bool {
        crd.annotation(SERVED_BY) == Some(&self.server) && crd.owner_references.is_empty()
    }
}

/// The API server refuses to drop a version in which objects may be stored, so such a one stays, unserved.
fn keep_stored_versions(mut manifest: Json, live: &Json) -> Json {
    let stored = live["status"]["storedVersions"].as_array().into_iter().flatten();
    if let Some(versions) = manifest["spec"]["versions"].as_array_mut() {
        for name in stored {
            if versions.iter().all(|version| version["name"] != *name) {
                let mut version = versions[0].clone();
                (version["name"], version["served"], version["storage"]) =
                    (name.clone(), false.into(), false.into());
                versions.push(version);
            }
        }
    }
    manifest
}
