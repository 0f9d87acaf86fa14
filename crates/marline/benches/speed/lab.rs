//! A control plane with an operator on it, and the ways to write to it.

use std::{iter::repeat_with, path::Path, time::Duration};

use anyhow::{Error, Result, anyhow, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use kube::Client;
use marline_api::{
    Json,
    resource::{Resource, Scope},
};
use marline_testkit::{Cluster, Handle, Operator};
use serde_json::json;
use tokio::time::sleep;

use crate::watch::Watch;

pub const MARLINE: &str = env!("CARGO_BIN_EXE_marline");
/// Where the measured objects live.
pub const NAMESPACE: &str = "default";
/// As many requests at once as the operator makes for the TemplatedSecrets of one namespace.
const CONCURRENCY: usize = 16;

pub struct Lab {
    pub operator: Operator,
    pub cluster: Cluster,
    pub client: Client,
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
        let mut lab =
            Self { operator: start_operator(&cluster).await?, client: cluster.client().await, cluster };
        work(&mut lab).await.map_err(|error| lab.with_log(error))
    }

    pub async fn stop_operator(&self) -> Result<()> {
        let status = self.operator.terminate().await;
        ensure!(status.success(), "the operator ended with {status}");
        Ok(())
    }

    /// Replaces the operator, running or not, and waits until the new one has caught up.
    pub async fn restart_operator(&mut self) -> Result<()> {
        self.stop_operator().await?;
        self.operator = start_operator(&self.cluster).await?;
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

    /// Applies server-side, which the API server does not hold back for a new kind as it does a create.
    pub async fn apply(&self, manifest: &Json) -> Result<()> {
        Handle::apply(&self.client, manifest).await.map(drop)
    }

    /// Sends a merge patch to a Secret, as the field manager `manager`.
    pub async fn patch_secret(&self, name: &str, manager: &str, patch: &Json) -> Result<()> {
        let secret = Handle::new(&self.client, "v1", "Secret", NAMESPACE, name);
        let options = format!("?fieldManager={manager}");
        secret.send(Method::PATCH, &options, "application/merge-patch+json", patch).await?;
        Ok(())
    }

    /// Changes a Secret that was made from [`secret`].
    pub async fn set_password(&self, name: &str, password: &str) -> Result<()> {
        self.patch_secret(name, "user", &json!({"stringData": {"password": password}})).await
    }

    /// Watches a kind in [`NAMESPACE`].
    pub async fn watch(&self, api_version: &str, kind: &str) -> Result<Watch> {
        let collection = Resource::new(api_version, kind, Scope::Namespaced).collection(NAMESPACE);
        Watch::open(&self.client, &collection).await
    }

    /// Adds the end of the operator's log, which goes with the lab.
    fn with_log(&self, error: Error) -> Error {
        let log = self.operator.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(20)..].join("\n");
        anyhow!("{error:#}\nThe operator's log ends:\n{tail}")
    }
}

async fn start_operator(cluster: &Cluster) -> Result<Operator> {
    Operator::start(Path::new(MARLINE), &cluster.operator_kubeconfig(None), "info").await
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
