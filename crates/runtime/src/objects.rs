//! The objects of one kind, kept current by a watch and fed into the graph.

use std::{
    collections::{BTreeMap, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    sync::Arc,
};

use http::Method;
use marline_api::{
    JsonMap,
    meta::Meta,
    resource::Resource,
    status::{Problem, READY, Reason, Status},
};
use marline_refs::{Access, Edge, Id, Origin};
use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{json, value::RawValue};
use tokio::sync::watch::Sender;

use crate::{
    Failure, Runtime, Tasks, View,
    index::Index,
    queue::Priority,
    watch::{Event, Start, Watch},
};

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
    entries: Mutex<BTreeMap<Id, Entry<S>>>,
    /// Whether the kind is served; `None` until the first list has ended.
    served: Sender<Option<bool>>,
    on_change: Box<OnChange<S>>,
}

type OnChange<S> = dyn Fn(&mut Index, &Id, Option<&Object<S>>) + Send + Sync;

struct Entry<S> {
    object: Arc<Object<S>>,
    /// Fingerprints of what this process last wrote. Its own writes must not wake the object, or one
    /// that keeps failing would never back off.
    own_meta: Option<u64>,
    own_status: Option<u64>,
}

#[derive(Deserialize)]
struct Wire<'a> {
    metadata: Meta,
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
}

impl<S: DeserializeOwned> Object<S> {
    /// Reads an object of `resource` from the API server's JSON.
    pub fn parse(resource: &Resource, json: &[u8]) -> Option<Self> {
        let Wire { mut metadata, spec, status } = serde_json::from_slice(json).ok()?;
        metadata
            .annotations
            .retain(|key, _| key.starts_with("marline.dev/") || key.starts_with("crossplane.io/"));
        let spec = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(
            spec.map_or("{}", RawValue::get),
        ));
        Some(Self {
            id: resource.kind.id(&metadata.namespace, &metadata.name),
            meta: metadata,
            // The parser's own words could quote a template.
            spec: spec.map_err(|error| {
                let cause = "the value has the wrong type, lacks a field or is nested too deeply";
                Reason::InvalidInput.because(cause).at(format_args!("spec.{}", error.path()))
            }),
            status: status.and_then(|status| serde_json::from_str(status.get()).ok()).unwrap_or_default(),
        })
    }
}

impl<S: DeserializeOwned + Send + Sync + 'static> Objects<S> {
    /// Watches a kind that is to be reconciled. `edges` says what each object depends on.
    pub fn reconciled(
        runtime: &Arc<Runtime>,
        resource: Resource,
        tasks: &Tasks,
        edges: impl Fn(&Id, &S, &Status) -> Vec<Edge> + Send + Sync + 'static,
    ) -> Arc<Self> {
        runtime.index.lock().queues.insert(resource.kind.clone(), Default::default());
        Self::mirror(runtime, resource, View::Whole, tasks, move |index, id, object| {
            let Some(object) = object else { return index.forget(id) };
            let edges = object.spec.as_ref().map(|spec| edges(id, spec, &object.status)).unwrap_or_default();
            // What works through one config shares its fate, so it shares a lane.
            let config = edges.iter().find(|edge| edge.access == Access::Uses);
            let lane = config.map_or(id.namespace.clone(), |edge| edge.target.to_string().into());
            index.queues.entry(id.kind.clone()).or_default().admit(id, lane);
            index.set_edges(id, Origin::Declared, edges);
        })
    }

    /// Watches a kind that another controller reconciles, so that edges can lead to it.
    pub fn observed(runtime: &Arc<Runtime>, resource: Resource, tasks: &Tasks) -> Arc<Self> {
        Self::mirror(runtime, resource, View::Whole, tasks, |_, _, _| {})
    }

    /// Watches a kind that another controller writes, and puts the edges that its metadata gives in the graph.
    pub fn linked(
        runtime: &Arc<Runtime>,
        resource: Resource,
        tasks: &Tasks,
        edges: impl Fn(&Meta) -> Vec<Edge> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Self::mirror(runtime, resource, View::Metadata, tasks, move |index, id, object| {
            index.set_edges(
                id,
                Origin::Declared,
                object.map(|object| edges(&object.meta)).unwrap_or_default(),
            );
        })
    }

    pub(crate) fn mirror(
        runtime: &Arc<Runtime>,
        resource: Resource,
        view: View,
        tasks: &Tasks,
        on_change: impl Fn(&mut Index, &Id, Option<&Object<S>>) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (runtime, on_change) = (runtime.clone(), Box::new(on_change));
        let objects = Arc::new(Self {
            resource,
            runtime,
            entries: Mutex::default(),
            served: Sender::new(None),
            on_change,
        });
        tasks.spawn_until_stopped(objects.clone().follow(view));
        objects
    }

    async fn follow(self: Arc<Self>, view: View) {
        let mut listed = HashSet::new();
        let handle = |event: Event| match event {
            Event::Restarted => listed.clear(),
            Event::Listed(item) => {
                self.take(item.json, |_, _| true);
                listed.insert(item.id);
            }
            Event::Synced { served } => {
                let listed = std::mem::take(&mut listed);
                let vanished: Vec<Id> =
                    self.entries.lock().keys().filter(|id| !listed.contains(id)).cloned().collect();
                vanished.iter().for_each(|id| self.remove(id));
                self.served.send_replace(Some(served));
            }
            Event::Changed(item) => {
                self.take(item.json, |old, _| old.is_none_or(|old| item.version > old.resource_version));
            }
            Event::Deleted(item) => self.remove(&item.id),
        };
        Watch { runtime: &self.runtime, resource: &self.resource, view, start: Start::List, handle }
            .run()
            .await;
    }

    /// Changes the finalizers and annotations of `object`, unless it has changed meanwhile.
    pub async fn edit(&self, object: &Object<S>, edit: impl FnOnce(&mut Meta)) -> Result<(), Failure> {
        let newest = self.newest(object)?;
        let (old, mut new) = (&newest.meta, newest.meta.clone());
        edit(&mut new);
        if meta_print(old) == meta_print(&new) {
            return Ok(());
        }
        let keys = old.annotations.keys().chain(new.annotations.keys());
        let changed = keys.filter(|key| old.annotation(key) != new.annotation(key));
        let annotations: JsonMap = changed.map(|key| (key.clone(), new.annotation(key).into())).collect();
        let version = old.resource_version.to_string();
        let metadata =
            json!({"resourceVersion": version, "finalizers": new.finalizers, "annotations": annotations});
        self.entries
            .lock()
            .entry(object.id.clone())
            .and_modify(|entry| entry.own_meta = Some(meta_print(&new)));
        self.patch(&self.resource.path(&object.id), json!({"metadata": metadata})).await
    }

    /// Makes `status` that of `object`, with a write only if it differs.
    pub(crate) async fn set_status(&self, object: &Object<S>, status: Status) -> Result<(), Failure> {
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
        self.patch(&format!("{}/status", self.resource.path(&object.id)), patch).await
    }

    async fn patch(&self, path: &str, patch: serde_json::Value) -> Result<(), Failure> {
        let json = match self.runtime.client.write(Method::PATCH, path, &patch).await {
            Err(error) if error.code == 404 => return Err(Failure::Stale),
            json => json?,
        };
        self.take(&json, |old, new| {
            old.is_some_and(|old| old.uid == new.uid && new.resource_version >= old.resource_version)
        });
        Ok(())
    }

    /// Stores the object in `json` if it `supersedes` the one held, and wakes whom that concerns.
    fn take(&self, json: &[u8], supersedes: impl FnOnce(Option<&Meta>, &Meta) -> bool) {
        let Some(new) = Object::parse(&self.resource, json).map(Arc::new) else { return };
        let mut entries = self.entries.lock();
        let old = entries.get(&new.id).map(|entry| entry.object.clone());
        if !supersedes(old.as_ref().map(|old| &old.meta), &new.meta) {
            return;
        }
        let entry = entries.entry(new.id.clone()).or_insert(Entry {
            object: new.clone(),
            own_meta: None,
            own_status: None,
        });
        entry.object = new.clone();

        let meta_changed = old.as_ref().is_none_or(|old| meta_print(&old.meta) != meta_print(&new.meta));
        let status_changed = old.as_ref().is_some_and(|old| old.status != new.status);
        let is_news = (meta_changed && entry.own_meta.take() != Some(meta_print(&new.meta)))
            || (status_changed && entry.own_status != Some(fingerprint(&new.status)));
        let is_settled = new.status.observed_generation == new.meta.generation && !new.meta.is_deleting();
        let priority =
            if is_settled && self.served.borrow().is_none() { Priority::Routine } else { Priority::Urgent };

        let mut index = self.runtime.index.lock();
        (self.on_change)(&mut index, &new.id, Some(&new));
        // A new message concerns nobody else.
        let outcome_changed = old.is_some_and(|old| {
            old.status.fields != new.status.fields || old.status.is(READY) != new.status.is(READY)
        });
        let affected = match (meta_changed, outcome_changed) {
            (true, _) => index.graph.affected_by(&new.id),
            (false, true) => index.graph.affected_by_status(&new.id),
            (false, false) => Vec::new(),
        };
        index.wake(affected.iter().chain(is_news.then_some(&new.id)), priority);
    }

    fn remove(&self, id: &Id) {
        self.entries.lock().remove(id);
        let mut index = self.runtime.index.lock();
        (self.on_change)(&mut index, id, None);
        let affected = index.graph.affected_by(id);
        index.wake(affected.iter().chain([id]), Priority::Urgent);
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

    /// The objects in `namespace`, or at cluster scope if that is empty, by name.
    pub fn within(&self, namespace: &str) -> Vec<Arc<Object<S>>> {
        let entries = self.entries.lock();
        let inside = entries
            .range(self.resource.kind.id(namespace, "")..)
            .take_while(|(id, _)| *id.namespace == *namespace);
        inside.map(|(_, entry)| entry.object.clone()).collect()
    }

    /// Returns once it is known which objects exist, even if that is none because the kind does not.
    pub async fn known(&self) {
        self.served.subscribe().wait_for(Option::is_some).await.ok();
    }

    /// Returns once the API server serves the kind and its objects are known.
    pub async fn served(&self) {
        self.served.subscribe().wait_for(|served| *served == Some(true)).await.ok();
    }

    /// The latest that is known of `object`, which earlier writes of a reconcile have moved on.
    pub fn newest(&self, object: &Object<S>) -> Result<Arc<Object<S>>, Failure> {
        self.get(&object.id).filter(|newest| newest.meta.uid == object.meta.uid).ok_or(Failure::Stale)
    }

    /// Takes the kind out of the graph, once its tasks have stopped.
    pub fn retire(&self) {
        let entries = std::mem::take(&mut *self.entries.lock());
        let mut index = self.runtime.index.lock();
        index.queues.remove(&self.resource.kind);
        entries.keys().for_each(|id| index.forget(id));
    }
}

fn meta_print(meta: &Meta) -> u64 {
    let Meta {
        uid, generation, deletion_timestamp, labels, annotations, finalizers, owner_references, ..
    } = meta;
    fingerprint((uid, generation, deletion_timestamp, labels, annotations, finalizers, owner_references))
}

fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
