//! The objects of one kind, kept current by a watch and fed into the graph.

mod follow;
mod kinds;

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    sync::Arc,
};

use futures::{StreamExt, stream};
use http::Method;
use marline_api::{
    Json, JsonMap,
    confirmation::Confirmation,
    meta::{Meta, Partial},
    resource::Resource,
    status::{Problem, READY, Status},
};
use marline_refs::{Facet, Id};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch::Sender;

use self::follow::Standing;
use crate::{ApiError, Failure, Runtime, View, client::Call, index::Index, queue::Priority};

/// How often an edit is sent while other writers keep getting in first.
const EDIT_ATTEMPTS: usize = 16;

/// An object whose spec is an `S`.
pub struct Object<S> {
    /// Its name.
    pub id: Id,
    /// Its metadata, with only the annotations that Marline reads.
    pub meta: Meta,
    /// Its spec, or why that cannot be read.
    pub spec: Result<S, Problem>,
    /// Its status.
    pub status: Status,
}

/// All the objects of one kind.
pub struct Objects<S> {
    /// Their kind.
    pub resource: Resource,
    /// What all controllers share.
    pub runtime: Arc<Runtime>,
    view: View,
    entries: Mutex<BTreeMap<Id, Entry<S>>>,
    /// One for each watch that feeds them.
    standings: Sender<Vec<Standing>>,
    reader: Reader<S>,
    on_change: Box<OnChange<S>>,
}

struct Reader<S> {
    /// Gives nothing for an object that is of no interest.
    parse: Box<Parse<S>>,
    /// Whether a spec has changed, where the generation may not tell.
    differs: fn(&Object<S>, &Object<S>) -> bool,
}

type Parse<S> = dyn Fn(&Resource, &[u8]) -> Option<Object<S>> + Send + Sync;

type OnChange<S> = dyn Fn(&mut Index, &Id, Option<&Object<S>>) + Send + Sync;

struct Entry<S> {
    object: Arc<Object<S>>,
    /// Fingerprints of what this process last wrote. Its own writes must not wake the object, or one
    /// that keeps failing would never back off.
    own_meta: Option<u64>,
    own_status: Option<u64>,
}

impl<S: Send + Sync + 'static> Objects<S> {
    /// Sends the merge patch `patch`, unless `object` has changed since it was read.
    pub async fn amend(&self, object: &Object<S>, patch: Json) -> Result<(), Failure> {
        self.patch_version(object, patch).await.map_err(stale_if_gone)
    }

    /// Changes the finalizers and annotations of `object`, unless what that may depend on has changed meanwhile.
    /// A new status, a label or another tool's annotation is no obstacle.
    pub async fn edit(&self, object: &Object<S>, edit: impl FnOnce(&mut Meta)) -> Result<(), Failure> {
        let mut newest = self.newest(object)?;
        let (old, mut new) = (newest.meta.clone(), newest.meta.clone());
        edit(&mut new);
        if edit_basis(&old) == edit_basis(&new) {
            return Ok(());
        }
        let keys = old.annotations.keys().chain(new.annotations.keys());
        let changed = keys.filter(|key| old.annotation(key) != new.annotation(key));
        let annotations: JsonMap = changed.map(|key| (key.clone(), new.annotation(key).into())).collect();
        let patch = json!({"metadata": {"finalizers": new.finalizers, "annotations": annotations}});
        for _ in 0..EDIT_ATTEMPTS {
            (new.labels, new.owner_references) =
                (newest.meta.labels.clone(), newest.meta.owner_references.clone());
            self.entries
                .lock()
                .entry(object.id.clone())
                .and_modify(|entry| entry.own_meta = Some(meta_print(&new)));
            match self.patch_version(&newest, patch.clone()).await {
                Err(error) if error.code == 409 => newest = self.refresh(object).await?,
                outcome => return outcome.map_err(stale_if_gone),
            }
            if edit_basis(&newest.meta) != edit_basis(&old) {
                break;
            }
        }
        Err(Failure::Stale)
    }

    /// Reads `object` again, for when its watch is behind or has stopped.
    pub(crate) async fn refresh(&self, object: &Object<S>) -> Result<Arc<Object<S>>, Failure> {
        let path = self.resource.path(&object.id);
        let call = Call { view: self.view, ..Call::new(Method::GET, &path, None) };
        self.take_reply(&self.runtime.client.send(&call).await.map_err(stale_if_gone)?);
        self.newest(object)
    }

    /// Makes `status` that of `object`, with a write only if it differs.
    pub(crate) async fn set_status(&self, object: &Object<S>, mut status: Status) -> Result<(), Failure> {
        status.summarise();
        self.entries
            .lock()
            .entry(object.id.clone())
            .and_modify(|entry| entry.own_status = Some(fingerprint(&status)));
        if self.newest(object)?.status == status {
            return Ok(());
        }
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": object.meta.uid},
            {"op": "add", "path": "/status", "value": status},
        ]);
        self.patch(&format!("{}/status", self.resource.path(&object.id)), patch).await.map_err(stale_if_gone)
    }

    async fn patch_version(&self, object: &Object<S>, mut patch: Json) -> Result<(), ApiError> {
        patch["metadata"]["resourceVersion"] = object.meta.resource_version.to_string().into();
        self.patch(&self.resource.path(&object.id), patch).await
    }

    async fn patch(&self, path: &str, patch: Json) -> Result<(), ApiError> {
        self.take_reply(&self.runtime.client.write(Method::PATCH, path, &patch).await?);
        Ok(())
    }

    /// Takes in the object that a request returned, unless the watch has told of something newer.
    fn take_reply(&self, json: &[u8]) {
        let supersedes = |new: &Object<S>| {
            self.get(&new.id).is_some_and(|old| {
                old.meta.uid == new.meta.uid && new.meta.resource_version >= old.meta.resource_version
            })
        };
        if let Some(new) = (self.reader.parse)(&self.resource, json).filter(supersedes) {
            self.take(new);
        }
    }

    /// Stores `new`, and wakes whom that concerns.
    fn take(&self, new: Object<S>) {
        let mut entries = self.entries.lock();
        let old = entries.get(&new.id).map(|entry| entry.object.clone());
        // The graph and the queue hold the first copy of its name.
        let new = Arc::new(Object { id: old.as_ref().map_or(new.id, |old| old.id.clone()), ..new });
        let entry = entries.entry(new.id.clone()).or_insert(Entry {
            object: new.clone(),
            own_meta: None,
            own_status: None,
        });
        entry.object = new.clone();

        let meta_changed = old.as_ref().is_none_or(|old| meta_print(&old.meta) != meta_print(&new.meta));
        let status_changed = old.as_ref().is_some_and(|old| old.status != new.status);
        let is_news = old.as_ref().is_some_and(|old| (self.reader.differs)(old, &new))
            | (meta_changed && entry.own_meta.take() != Some(meta_print(&new.meta)))
            || (status_changed && entry.own_status != Some(fingerprint(&new.status)));
        let priority =
            if new.is_settled() && !self.is_known() { Priority::Routine } else { Priority::Urgent };

        let mut index = self.runtime.index.lock();
        (self.on_change)(&mut index, &new.id, Some(&new));
        index.set_confirmation(&new.id, Confirmation::of(&new.meta, &new.status));
        // A new message concerns nobody else.
        let outcome_changed = old.is_some_and(|old| {
            old.status.fields != new.status.fields || old.status.is(READY) != new.status.is(READY)
        });
        let affected = match (meta_changed, outcome_changed) {
            (true, _) => index.graph.affected_by(&new.id.facet(Facet::Own)),
            (false, true) => index.graph.affected_by_status(&new.id),
            (false, false) => Vec::new(),
        };
        index.wake(affected.iter().chain(is_news.then_some(&new.id)), priority);
    }

    fn remove(&self, id: &Id) {
        self.entries.lock().remove(id);
        let mut index = self.runtime.index.lock();
        (self.on_change)(&mut index, id, None);
        index.set_confirmation(id, None);
        let affected = index.graph.affected_by(&id.facet(Facet::Own));
        index.wake(affected.iter().chain([id]), Priority::Urgent);
        // A standby may see any number come and go, and holds nothing else for them.
        if !self.runtime.is_active() {
            index.queues.get_mut(&id.kind).into_iter().for_each(|queue| queue.discard(id));
        }
    }
}

impl<S> Object<S> {
    /// Whether a reconcile has seen it as it is.
    pub(crate) fn is_settled(&self) -> bool {
        self.status.observed_generation == self.meta.generation && !self.meta.is_deleting()
    }
}

impl<S> Objects<S> {
    /// The object `id`.
    pub fn get(&self, id: &Id) -> Option<Arc<Object<S>>> {
        self.entries.lock().get(id).map(|entry| entry.object.clone())
    }

    /// All of them, by namespace and name.
    pub fn all(&self) -> Vec<Arc<Object<S>>> {
        self.entries.lock().values().map(|entry| entry.object.clone()).collect()
    }

    /// What `judge` says of each, in that order. It is asked about so many `at_once`.
    pub async fn judge_all<T>(&self, at_once: usize, judge: impl AsyncFn(&Object<S>) -> T) -> Vec<(Id, T)> {
        let judge = async |object: Arc<Object<S>>| (object.id.clone(), judge(&object).await);
        stream::iter(self.all()).map(judge).buffered(at_once).collect().await
    }

    /// The objects in `namespace`, or at cluster scope if that is empty, by name.
    pub fn within(&self, namespace: &str) -> Vec<Arc<Object<S>>> {
        let entries = self.entries.lock();
        let inside = entries
            .range(self.resource.kind.id(namespace, "")..)
            .take_while(|(id, _)| *id.namespace == *namespace);
        inside.map(|(_, entry)| entry.object.clone()).collect()
    }

    /// The latest that is known of `object`, which earlier writes of a reconcile have moved on.
    pub fn newest(&self, object: &Object<S>) -> Result<Arc<Object<S>>, Failure> {
        self.get(&object.id).filter(|newest| newest.meta.uid == object.meta.uid).ok_or(Failure::Stale)
    }

    /// The metadata of `object` as the server has it now, unless it is gone or another has its name.
    pub async fn live(&self, object: &Object<S>) -> Result<Option<Meta>, Failure> {
        let live =
            self.runtime.client.get::<Partial>(&self.resource.path(&object.id), View::Metadata).await?;
        Ok(live.map(|live| live.metadata).filter(|meta| meta.uid == object.meta.uid))
    }

    /// Takes the kind out of the graph, once its tasks have stopped.
    pub fn retire(&self) {
        let entries = std::mem::take(&mut *self.entries.lock());
        let mut index = self.runtime.index.lock();
        index.queues.remove(&self.resource.kind);
        entries.keys().for_each(|id| index.forget(id));
    }
}

fn stale_if_gone(error: ApiError) -> Failure {
    if error.code == 404 { Failure::Stale } else { error.into() }
}

/// What an edit may depend on. Only the annotations that Marline reads are held.
fn edit_basis(meta: &Meta) -> impl Hash + PartialEq {
    (&meta.uid, meta.generation, &meta.deletion_timestamp, &meta.annotations, &meta.finalizers)
}

fn meta_print(meta: &Meta) -> u64 {
    fingerprint((edit_basis(meta), &meta.labels, &meta.owner_references))
}

pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
