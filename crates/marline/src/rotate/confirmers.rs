//! Whether the resources that have to confirm a new value could.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use http::Method;
use jiff::Timestamp;
use marline_api::{
    Json,
    confirmation::borrows,
    managed::RECONCILE_REQUESTED,
    status::{SYNCED, Status},
};
use marline_refs::Input;
use marline_runtime::{Client, View};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::dependants::{Consumer, Dependants, Managed, Role, allowed};

/// How long a resource gets to look at its outside system, whatever `--timeout` says.
const PATIENCE: std::ops::Range<Duration> = Duration::from_secs(5)..Duration::from_secs(30);

/// What is wrong with each resource that a new value of `input` has to reach first.
pub async fn objections(
    client: &Client,
    graph: &Dependants,
    input: &Input,
    patience: Duration,
) -> Result<Vec<String>> {
    let concerns = |other: &Input| {
        other.overlaps(input) || (other.source != input.source && graph.sources.contains_key(&other.source))
    };
    let deaf = |consumer: &Consumer, why: &str| {
        Ok(Some(format!("{} {why}, so it would keep the old value while others got the new", consumer.id)))
    };
    let reads = |consumer: &Consumer| consumer.reads.iter().any(concerns);
    let check = async |consumer: &Consumer| match &consumer.role {
        Role::Managed(managed) if managed.is_paused && reads(consumer) => deaf(consumer, "is paused"),
        Role::Managed(managed) if !managed.updates && reads(consumer) => deaf(consumer, "may not update"),
        Role::Managed(_) if !reads(consumer) && consumer.read_at_creation().iter().any(concerns) => {
            deaf(consumer, "reads it under initProvider only")
        }
        // A borrower that cannot confirm holds up its own namespace only.
        Role::Managed(managed)
            if managed.confirms.iter().any(concerns) && !borrows(&consumer.id, &input.source) =>
        {
            let trouble =
                probe(client, consumer, managed, patience.clamp(PATIENCE.start, PATIENCE.end)).await?;
            anyhow::Ok(
                trouble.map(|trouble| format!("{} could not confirm a new value: {trouble}", consumer.id)),
            )
        }
        _ => Ok(None),
    };
    Ok(try_join_all(graph.consumers.values().map(check)).await?.into_iter().flatten().collect())
}

/// A status can be a whole poll interval old, so the operator is asked to look outside now.
async fn probe(
    client: &Client,
    consumer: &Consumer,
    managed: &Managed,
    patience: Duration,
) -> Result<Option<String>> {
    let now = Timestamp::now().to_string();
    let request = json!({"metadata": {"annotations": {RECONCILE_REQUESTED: now}}});
    let mut condition = consumer.condition.clone();
    if allowed(client.write(Method::PATCH, &managed.path, &request).await)?.is_none() {
        eprintln!(
            "note: you may not annotate {}, so its health is taken from its last reconcile",
            consumer.id
        );
    } else {
        let answer = async {
            loop {
                let object: Json = client.get(&managed.path, View::Whole).await?.unwrap_or_default();
                if object["status"]["lastHandledReconcileAt"] == now {
                    return anyhow::Ok(Status::deserialize(&object["status"])?);
                }
                sleep(Duration::from_millis(50)).await;
            }
        };
        let Ok(status) = timeout(patience, answer).await else {
            return Ok(Some(format!(
                "the operator or the outside system did not answer within {patience:?}"
            )));
        };
        condition = status?.condition(SYNCED).cloned();
    }
    Ok(match condition {
        Some(synced) if synced.status == "True" => None,
        Some(synced) => Some(format!("{}: {}", synced.reason, synced.message)),
        None => Some("it has not been reconciled yet".to_owned()),
    })
}
