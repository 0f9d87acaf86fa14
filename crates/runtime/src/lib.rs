//! Watches, queues, Secret reads, writes, events, leadership and metrics.
//!
//! ```text
//! watch ──► Objects ──┐                          ┌──► inputs (authorised, ordered, cycle-free)
//!                     ├──► Index ──► Queue ──► Controller
//! watch ──► sources ──┘   (graph)                └──► outputs, status, events
//! ```
//!
//! The index is a synchronous state machine; everything else is a thin shell that feeds it or drains it.

pub mod backoff;
mod client;
pub mod crds;
mod digest_key;
mod discovery;
mod events;
mod failure;
mod index;
mod inputs;
mod lease;
mod metrics;
mod objects;
mod order;
mod outputs;
mod pace;
mod pauses;
mod per_key;
mod queue;
pub mod random;
mod report;
mod sources;
mod strays;
pub mod transport;
mod vital;
mod warnings;
mod watch;
mod worker;

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::future::join_all;
use marline_api::{
    meta::Meta,
    resource::{Resource, Scope},
};
use marline_refs::{Access, Edge, Grant, Id, Kind, Origin};
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use tokio::{
    sync::{OnceCell, broadcast, watch::Sender},
    time::{sleep, timeout},
};

pub use crate::{
    client::{ApiError, Client},
    events::Severity,
    failure::Failure,
    lease::Lease,
    metrics::Metrics,
    objects::{Object, Objects},
    per_key::PerKey,
    queue::Limits,
    vital::vital,
    watch::View,
    worker::{Controller, Tasks},
};
use crate::{
    digest_key::StoredKey,
    events::{Event, Events},
    index::Index,
    queue::Priority,
    sources::Started,
};

/// How long one kind that cannot be listed may keep a new leader from working on the others.
const TAKEOVER_PATIENCE: Duration = Duration::from_secs(10);

/// What all controllers share.
pub struct Runtime {
    /// The connection to the API server.
    pub client: Client,
    /// The namespace that holds Marline's Lease and state.
    pub system_namespace: String,
    index: Mutex<Index>,
    events: Events,
    warnings: warnings::Warnings,
    /// Marked whenever any CustomResourceDefinition changes.
    crd_changes: Sender<()>,
    /// The watches that [`Self::stand_in`] has started.
    stand_ins: Mutex<HashMap<Kind, Tasks>>,
    digest_key: OnceCell<StoredKey>,
    /// By kind and namespace.
    source_watches: Mutex<HashMap<Id, Started>>,
    marked: broadcast::Sender<Arc<Meta>>,
    /// False on a standby. Each watch that began on one keeps a receiver until it has caught up as leader.
    is_active: Sender<bool>,
}

impl Runtime {
    /// Starts the watches that every controller relies on, and returns once they have caught up. Unless
    /// `client` leads by now, it stands by until [`Self::take_over`].
    pub async fn start(client: Client, system_namespace: &str, tasks: &Tasks) -> Arc<Self> {
        let mut index = Index::default();
        index.reach = client.reach.clone();
        let runtime = Arc::new(Self {
            events: Events::start(client.clone()),
            warnings: Default::default(),
            is_active: Sender::new(client.is_leading()),
            client,
            system_namespace: system_namespace.to_owned(),
            index: Mutex::new(index),
            crd_changes: Sender::new(()),
            stand_ins: Mutex::default(),
            digest_key: OnceCell::new(),
            source_watches: Mutex::default(),
            marked: broadcast::Sender::new(256),
        });
        runtime.client.metrics.runtime.get_or_init(|| Arc::downgrade(&runtime));
        let changes = runtime.crd_changes.clone();
        let crds = Objects::<IgnoredAny>::mirror(
            &runtime,
            Resource::crds(),
            View::Metadata,
            tasks,
            move |index, id, crd| {
                match crd {
                    Some(crd) => index.crds.insert(id.clone(), crd.meta.clone()),
                    None => index.crds.remove(id),
                };
                changes.send_replace(());
            },
        );
        let grants = Resource::new("gateway.networking.k8s.io/v1beta1", "ReferenceGrant", Scope::Namespaced);
        let grants = Objects::<Grant>::mirror(&runtime, grants, View::Whole, tasks, |index, id, grant| {
            index.set_grant(id, grant.and_then(|grant| grant.spec.clone().ok()));
        });
        let secrets = runtime.client.reach.parts(&Resource::secrets()).into_iter().map(async |part| {
            while runtime.watch_sources(Kind::secret(), part).await.is_err() {
                sleep(Duration::from_secs(1)).await;
            }
        });
        tokio::join!(crds.known(), grants.known(), join_all(secrets));
        runtime
    }

    /// Whether it has led from the start or has taken over.
    pub fn is_active(&self) -> bool {
        *self.is_active.borrow()
    }

    /// Call it on gaining the Lease. A watch may lag or have gone silent, and acting on what the former leader
    /// had already seen change could create a deleted resource again. So each first catches up.
    pub async fn take_over(&self) {
        self.is_active.send_replace(true);
        timeout(TAKEOVER_PATIENCE, self.is_active.closed()).await.ok();
    }

    /// Rises each time that the cluster is found to have gone back to an earlier state, as when etcd is restored.
    /// Every object is then woken.
    pub fn restores(&self) -> u64 {
        *self.client.restores.borrow()
    }

    /// Those with an edge of that sort to `target`.
    pub fn consumers(&self, access: Access, target: &Id) -> Vec<Id> {
        self.index.lock().graph.consumers(access, target).cloned().collect()
    }

    /// Whether `consumer` may refer to `source`, given the source's own annotation.
    pub fn permits(&self, consumer: &Id, source: &Id, allowed: Option<&str>) -> bool {
        self.index.lock().grants.permit(consumer, source, allowed)
    }

    /// Replaces the edges that the reconciles of `consumer` have come across.
    pub fn set_found(&self, consumer: &Id, edges: Vec<Edge>) {
        let mut index = self.index.lock();
        // An object that has gone meanwhile has no edges, and must not be left with any.
        if !index.graph.edges_from(consumer, Origin::Declared).is_empty() {
            index.set_edges(consumer, Origin::Found, edges);
        }
    }

    /// Adds to those edges, and leaves the others until the reconcile knows that it can do without them.
    pub fn add_found(&self, consumer: &Id, edges: &[Edge]) {
        let found = self.index.lock().graph.edges_from(consumer, Origin::Found).to_vec();
        self.set_found(consumer, [&found, edges].concat());
    }

    /// Records an event about the object of `resource` with that metadata. It is the only report of
    /// something, so it waits for room rather than be dropped.
    pub async fn event(
        &self,
        resource: &Resource,
        meta: &Meta,
        severity: Severity,
        reason: &str,
        message: &str,
    ) {
        self.events.record(Event::new(resource, meta, severity, reason, message)).await;
    }

    /// Has `id` reconciled soon.
    pub fn wake(&self, id: &Id) {
        self.index.lock().wake([id], Priority::Urgent);
    }
}
