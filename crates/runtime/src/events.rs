//! Kubernetes events, sent one at a time in the background so that they never delay a rotation.

use std::collections::HashMap;

use http::Method;
use jiff::Timestamp;
use marline_api::{
    Json,
    meta::{Meta, Partial},
    resource::Resource,
    status,
};
use serde_json::json;
use tokio::sync::mpsc;
use tracing::debug;

use crate::{ApiError, Client, View, objects::fingerprint, vital};

/// Most events are a courtesy: past this many unsent ones, those are dropped.
const BACKLOG: usize = 500;

/// How many events are remembered, so that a repeat is counted rather than created.
const REMEMBERED: usize = 2000;

/// The name and count of each, by its fingerprint.
type Recent = HashMap<u64, (String, u32)>;

/// The type of an event.
#[derive(Clone, Copy, Debug)]
pub enum Severity {
    /// Something was done.
    Normal,
    /// Something needs attention.
    Warning,
}

pub struct Events(mpsc::Sender<Event>);

pub struct Event {
    namespace: String,
    body: Json,
    is_of_deletion: bool,
}

impl Event {
    pub fn new(resource: &Resource, meta: &Meta, severity: Severity, reason: &str, message: &str) -> Self {
        let namespace = if meta.namespace.is_empty() { "default" } else { &meta.namespace };
        let now = format!("{:.0}", Timestamp::now());
        let body = json!({
            "metadata": {"generateName": format!("{}-", resource.plural)},
            "involvedObject": {
                "apiVersion": resource.api_version(),
                "kind": resource.kind.name,
                "namespace": meta.namespace,
                "name": meta.name,
                "uid": meta.uid,
            },
            "type": format!("{severity:?}"),
            "reason": reason,
            "message": status::shorten(message),
            "source": {"component": "marline"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        Self { namespace: namespace.to_owned(), body, is_of_deletion: meta.is_deleting() }
    }

    /// Counts it on an earlier event that says the same, or else creates it.
    async fn send(&self, client: &Client, recent: &mut Recent) -> Result<(), ApiError> {
        let namespace = format!("/api/v1/namespaces/{}", self.namespace);
        let same = fingerprint(["involvedObject", "reason", "message"].map(|field| &self.body[field]));
        if let Some((name, count)) = recent.get_mut(&same) {
            *count += 1;
            let patch = json!({"count": count, "lastTimestamp": self.body["lastTimestamp"]});
            if client.write(Method::PATCH, &format!("{namespace}/events/{name}"), &patch).await.is_ok() {
                return Ok(());
            }
        }
        // The object may be going with its namespace, where nothing can be created.
        if self.is_of_deletion
            && client
                .get::<Partial>(&namespace, View::Metadata)
                .await?
                .is_none_or(|namespace| namespace.metadata.is_deleting())
        {
            return Ok(());
        }
        let created = client.write(Method::POST, &format!("{namespace}/events"), &self.body).await?;
        if recent.len() >= REMEMBERED {
            recent.clear();
        }
        recent
            .extend(serde_json::from_slice(&created).map(|event: Partial| (same, (event.metadata.name, 1))));
        Ok(())
    }
}

impl Events {
    pub fn start(client: Client) -> Self {
        let (sender, mut receiver) = mpsc::channel::<Event>(BACKLOG);
        tokio::spawn(vital(async move {
            let mut recent = Recent::new();
            while let Some(event) = receiver.recv().await {
                if let Err(error) = event.send(&client, &mut recent).await {
                    debug!(%error, "an event was dropped");
                }
            }
        }));
        Self(sender)
    }

    /// Queues `event` if there is room.
    pub fn offer(&self, event: Event) {
        self.0.try_send(event).ok();
    }

    /// Queues `event` once there is room.
    pub async fn record(&self, event: Event) {
        self.0.send(event).await.ok();
    }
}
