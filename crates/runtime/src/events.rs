//! Kubernetes events, sent one at a time in the background so that they never delay a rotation.

use http::Method;
use jiff::Timestamp;
use marline_api::{Json, meta::Meta, resource::Resource, status};
use serde_json::json;
use tokio::sync::mpsc;
use tracing::debug;

use crate::Client;

/// Events are a courtesy: past this many unsent ones, new ones are dropped.
const BACKLOG: usize = 500;

/// The type of an event.
#[derive(Clone, Copy, Debug)]
pub enum Severity {
    /// Something was done.
    Normal,
    /// Something needs attention.
    Warning,
}

pub struct Events(mpsc::Sender<(String, Json)>);

impl Events {
    pub fn start(client: Client) -> Self {
        let (sender, mut receiver) = mpsc::channel::<(String, Json)>(BACKLOG);
        tokio::spawn(async move {
            while let Some((path, event)) = receiver.recv().await {
                if let Err(error) = client.write(Method::POST, &path, &event).await {
                    debug!(%error, "an event was dropped");
                }
            }
        });
        Self(sender)
    }

    pub fn record(&self, resource: &Resource, meta: &Meta, severity: Severity, reason: &str, message: &str) {
        let namespace = if meta.namespace.is_empty() { "default" } else { &meta.namespace };
        let now = format!("{:.0}", Timestamp::now());
        let event = json!({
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
        self.0.try_send((format!("/api/v1/namespaces/{namespace}/events"), event)).ok();
    }
}
