//! The ways to watch a kind: what is kept of each object, and what of it enters the graph.

use std::{collections::BTreeSet, sync::Arc};

use marline_api::{
    annotations::is_addressed_to_marline,
    meta::{Meta, Partial},
    resource::Resource,
    status::{Reason, Status},
};
use marline_refs::{Access, Edge, Id, Origin};
use parking_lot::Mutex;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::value::RawValue;
use tokio::sync::watch::Sender;
use tracing::warn;

use super::{Object, Objects, Reader};
use crate::{Runtime, Tasks, View, index::Index};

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
        metadata.annotations.retain(|key, _| is_addressed_to_marline(key));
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
        runtime.stand_ins.lock().remove(&resource.kind).inspect(Tasks::cancel);
        Self::queued(runtime, resource, View::Whole, tasks, Reader::of_spec(), edges)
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
        Self::start(runtime, resource, view, tasks, Reader::of_spec(), on_change)
    }
}

impl<S: Send + Sync + 'static> Objects<S> {
    /// Watches a kind that is another's, to reconcile some aspect of it. Of each object it keeps what
    /// `project` takes from its JSON and leaves of its metadata, or with `None` nothing. Only a change to
    /// what is kept wakes the object.
    pub fn projected(
        runtime: &Arc<Runtime>,
        resource: Resource,
        view: View,
        tasks: &Tasks,
        project: impl Fn(&Id, &mut Meta, &[u8]) -> Option<S> + Send + Sync + 'static,
        edges: impl Fn(&Id, &S) -> Vec<Edge> + Send + Sync + 'static,
    ) -> Arc<Self>
    where
        S: PartialEq,
    {
        let parse = move |resource: &Resource, json: &[u8]| {
            let mut meta = serde_json::from_slice::<Partial>(json).ok()?.metadata;
            let id = resource.kind.id(&meta.namespace, &meta.name);
            let spec = Ok(project(&id, &mut meta, json)?);
            let status = Status { observed_generation: meta.generation, ..Status::default() };
            Some(Object { id, meta, spec, status })
        };
        let reader = Reader { parse: Box::new(parse), differs: |old, new| old.spec != new.spec };
        Self::queued(runtime, resource, view, tasks, reader, move |id, spec, _| edges(id, spec))
    }

    fn queued(
        runtime: &Arc<Runtime>,
        resource: Resource,
        view: View,
        tasks: &Tasks,
        reader: Reader<S>,
        edges: impl Fn(&Id, &S, &Status) -> Vec<Edge> + Send + Sync + 'static,
    ) -> Arc<Self> {
        runtime.index.lock().queues.insert(resource.kind.clone(), Default::default());
        Self::start(runtime, resource, view, tasks, reader, move |index, id, object| {
            let Some(object) = object else { return index.forget(id) };
            let edges = object.spec.as_ref().map(|spec| edges(id, spec, &object.status)).unwrap_or_default();
            // What works through one config shares its fate, so it shares a lane.
            let config = edges.iter().find(|edge| edge.access == Access::Uses);
            let lane = config.map_or(id.namespace.clone(), |edge| edge.target.to_string().into());
            index.queues.entry(id.kind.clone()).or_default().admit(id, lane);
            index.set_edges(id, Origin::Declared, edges);
        })
    }

    fn start(
        runtime: &Arc<Runtime>,
        resource: Resource,
        view: View,
        tasks: &Tasks,
        reader: Reader<S>,
        on_change: impl Fn(&mut Index, &Id, Option<&Object<S>>) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let parts = runtime.client.reach.parts(&resource).len();
        let objects = Arc::new(Self {
            resource,
            runtime: runtime.clone(),
            view,
            entries: Mutex::default(),
            standings: Sender::new(vec![Default::default(); parts]),
            reader,
            on_change: Box::new(on_change),
        });
        tasks.spawn_until_stopped(objects.clone().follow());
        objects
    }
}

impl<S: DeserializeOwned + 'static> Reader<S> {
    fn of_spec() -> Self {
        Self { parse: Box::new(Object::parse), differs: |_, _| false }
    }
}

impl Runtime {
    /// Follows what the resources of a kind have confirmed, until its controller starts. Otherwise a
    /// rotation could overtake them while their provider is still being loaded, or cannot be.
    ///
    /// `places` are ids with no name, for the namespaces that have such resources. While Marline may not
    /// list the kind, no change to what could be read from there is passed on.
    pub async fn stand_in(self: &Arc<Self>, resource: Resource, places: BTreeSet<Id>) {
        let (tasks, kind) = (Tasks::default(), resource.kind.clone());
        let refusal = Objects::<IgnoredAny>::observed(self, resource, &tasks).readable().await.err();
        let mut index = self.index.lock();
        if index.queues.contains_key(&kind) {
            return tasks.cancel();
        }
        if let Some(error) = refusal {
            warn!(%error, "rotations that a {} may have to confirm are held", kind.name);
            index.order.unseen.insert(kind.clone(), places);
        }
        drop(index);
        self.stand_ins.lock().insert(kind, tasks);
    }
}
