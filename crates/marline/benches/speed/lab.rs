//! A control plane with an operator on it, and the manifests that all scenarios use.

use std::{iter::repeat_with, ops::Deref, path::Path, time::Duration};

use anyhow::{Error, Result, anyhow, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use marline_api::Json;
use marline_testkit::{Cluster, Operator, Process};
use serde_json::json;
use tokio::time::sleep;

use crate::plane::Plane;

pub const MARLINE: &str = env!("CARGO_BIN_EXE_marline");
/// Where the measured objects live.
pub const NAMESPACE: &str = "default";
/// As many requests at once as the operator makes for the TemplatedSecrets of one namespace.
const CONCURRENCY: usize = 16;

/// Dereferences to its [`Plane`].
pub struct Lab {
    pub operator: Operator,
    plane: Plane,
}

impl Lab {
    /// Runs `work` on a lab of its own.
    pub async fn measure<T>(work: impl AsyncFnOnce(&mut Self) -> Result<T>) -> Result<T> {
        Self::measure_on(Cluster::start().await?, work).await
    }

    pub async fn measure_on<T>(
        cluster: Cluster,
        work: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        Self::measure_in(Plane::new(cluster).await, work).await
    }

    pub async fn measure_in<T>(plane: Plane, work: impl AsyncFnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut lab = Self { operator: start_operator(&plane).await?, plane };
        work(&mut lab).await.map_err(|error| with_log(error, &lab.operator))
    }

    pub async fn stop_operator(&self) -> Result<()> {
        let status = self.operator.terminate().await;
        ensure!(status.success(), "the operator ended with {status}");
        Ok(())
    }

    /// Replaces the operator, running or not, and waits until the new one has caught up.
    pub async fn restart_operator(&mut self) -> Result<()> {
        self.stop_operator().await?;
        self.operator = start_operator(&self.plane).await?;
        self.settle().await
    }

    /// Waits until the operator's counters stand still, so that one round's work is not billed to the next.
    pub async fn settle(&self) -> Result<()> {
        let mut before = Vec::new();
        for _ in 0..1000 {
            let metrics = self.operator.get("/metrics").await?;
            let now: Vec<_> =
                metrics.lines().filter(|line| line.contains("_total")).map(String::from).collect();
            if now == before {
                return Ok(());
            }
            before = now;
            sleep(Duration::from_millis(250)).await;
        }
        bail!("the operator does not come to rest")
    }
}

impl Deref for Lab {
    type Target = Plane;

    fn deref(&self) -> &Plane {
        &self.plane
    }
}

pub async fn start_operator(plane: &Plane) -> Result<Operator> {
    Operator::start(Path::new(MARLINE), &plane.kubeconfig, "info").await
}

/// Adds the end of the operator's log, which goes with its process.
pub fn with_log(error: Error, operator: &Process) -> Error {
    let log = operator.log();
    let lines: Vec<_> = log.lines().collect();
    let tail: String =
        lines[lines.len().saturating_sub(20)..].iter().map(|line| format!("\n{line:.400}")).collect();
    anyhow!("{error:#}\nThe operator's log ends:{tail}")
}

/// Does all of `work`, [`CONCURRENCY`] at a time.
pub async fn concurrently(work: impl IntoIterator<Item: Future<Output = Result<()>>>) -> Result<()> {
    stream::iter(work).buffer_unordered(CONCURRENCY).try_collect().await
}

/// The manifest of an object in [`NAMESPACE`].
pub fn object(api_version: &str, kind: &str, name: &str, spec: Json) -> Json {
    let metadata = json!({"namespace": NAMESPACE, "name": name});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

/// The manifest of a Secret in [`NAMESPACE`] with the one key `password`.
pub fn secret(name: &str, password: &str) -> Json {
    let metadata = json!({"namespace": NAMESPACE, "name": name});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": password}})
}

pub fn new_password() -> String {
    repeat_with(fastrand::alphanumeric).take(24).collect()
}

/// `manifest`, moved to `namespace`, or to cluster scope if that is empty.
pub fn placed(mut manifest: Json, namespace: &str) -> Json {
    manifest["metadata"]["namespace"] = namespace.into();
    manifest
}

pub fn namespace(name: &str) -> Json {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub fn name_of(object: &Json) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// Whether the condition `type` of `object` is true.
pub fn has_condition(object: &Json, r#type: &str) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == r#type && condition["status"] == "True")
}
