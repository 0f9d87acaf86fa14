//! A control plane, and the ways to write to it.

mod relay;
mod traffic;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use http::{Method, Request};
use kube::Client;
use marline_api::{
    Json,
    resource::{Resource, Scope},
};
use marline_testkit::{Cluster, Handle, client_config, eventually};
use serde_json::json;

use self::relay::Relay;
use crate::{
    lab::{NAMESPACE, name_of},
    watch::Watch,
};

pub const MERGE: &str = "application/merge-patch+json";

pub struct Plane {
    pub cluster: Cluster,
    pub client: Client,
    /// For operators and commands.
    pub kubeconfig: PathBuf,
    _relay: Option<Relay>,
}

impl Plane {
    pub async fn start() -> Result<Self> {
        Ok(Self::new(Cluster::start().await?).await)
    }

    pub async fn new(cluster: Cluster) -> Self {
        let client = connect(cluster.kubeconfig()).await.expect("the kit's own kubeconfig is valid");
        Self { client, kubeconfig: cluster.operator_kubeconfig(None), cluster, _relay: None }
    }

    /// Starts one that the client and the kubeconfig reach only after a delay.
    pub async fn start_distant(round_trip: Duration) -> Result<Self> {
        let cluster = Cluster::start().await?;
        let (relay, kubeconfig) = Relay::start(&cluster.operator_kubeconfig(None), round_trip / 2).await?;
        Ok(Self { cluster, client: connect(&kubeconfig).await?, kubeconfig, _relay: Some(relay) })
    }

    /// Applies the CRDs in a file or folder, and waits until they are served.
    pub async fn install(&self, crds: &Path) -> Result<()> {
        let crds = crds.to_str().context("the path of the CRDs is not UTF-8")?;
        let apply = ["apply", "--server-side", "--force-conflicts", "--validate=false", "--filename", crds];
        self.cluster.kubectl(&apply, "").await?;
        self.cluster.kubectl(&["wait", "--for=condition=Established", "--filename", crds], "").await.map(drop)
    }

    /// Applies `crd`, and waits until its objects can be listed, which is refused while the server's cache fills.
    pub async fn define(&self, crd: &Json) -> Result<()> {
        let path = Resource::of_crd(crd).context("a CRD that serves nothing")?.collection("");
        self.apply(crd).await?;
        eventually("the kind to be served", async || self.fetch(&path).await).await;
        Ok(())
    }

    /// Applies server-side, which the API server does not hold back for a new kind as it does a create.
    pub async fn apply(&self, manifest: &Json) -> Result<()> {
        Handle::apply(&self.client, manifest).await.map(drop)
    }

    /// Creates an object with a plain POST, which costs the server less than to apply it.
    pub async fn create(&self, manifest: &Json) -> Result<()> {
        let mut collection = self.handle(manifest);
        collection.path.truncate(collection.path.len() - collection.name.len() - 1);
        collection.send(Method::POST, "?fieldManager=marline", "application/json", manifest).await?;
        Ok(())
    }

    /// Sends a merge patch to the object of `manifest`, or to its `subresource`, such as `/status`.
    pub async fn patch(&self, manifest: &Json, subresource: &str, patch: &Json) -> Result<()> {
        // Here and in `create`, another manager's name would make the operator's objects larger.
        let suffix = format!("{subresource}?fieldManager=marline");
        self.handle(manifest).send(Method::PATCH, &suffix, MERGE, patch).await?;
        Ok(())
    }

    /// Gives the object of `manifest` a new annotation, which makes any controller look at it.
    pub async fn nudge(&self, manifest: &Json) -> Result<()> {
        let annotations = json!({"force-sync": fastrand::u64(..).to_string()});
        self.patch(manifest, "", &json!({"metadata": {"annotations": annotations}})).await
    }

    /// Changes a Secret in [`NAMESPACE`] that was made from [`secret`](crate::lab::secret).
    pub async fn set_password(&self, name: &str, password: &str) -> Result<()> {
        self.set_password_in(NAMESPACE, name, password).await
    }

    pub async fn set_password_in(&self, namespace: &str, name: &str, password: &str) -> Result<()> {
        let patch = json!({"stringData": {"password": password}});
        let secret = Handle::new(&self.client, "v1", "Secret", namespace, name);
        secret.send(Method::PATCH, "?fieldManager=user", MERGE, &patch).await?;
        Ok(())
    }

    /// Watches a kind in [`NAMESPACE`].
    pub async fn watch(&self, api_version: &str, kind: &str) -> Result<Watch> {
        Watch::open(&self.client, &collection(api_version, kind, NAMESPACE)).await
    }

    /// The answer to a GET, undecoded.
    pub async fn fetch(&self, path: &str) -> Result<String> {
        Ok(self.client.request_text(Request::get(path).body(Vec::new())?).await?)
    }

    /// The object that `manifest` names.
    pub fn handle(&self, manifest: &Json) -> Handle {
        let [api_version, kind, namespace] =
            [&manifest["apiVersion"], &manifest["kind"], &manifest["metadata"]["namespace"]]
                .map(|field| field.as_str().unwrap_or_default());
        Handle::new(&self.client, api_version, kind, namespace, name_of(manifest))
    }
}

/// A client on the operator's own transport, so that the floor is spared the delays that the operator is.
async fn connect(kubeconfig: &Path) -> Result<Client> {
    Ok(marline_runtime::transport::open(&client_config(kubeconfig).await?)?)
}

/// The path of a kind's objects in `namespace`, or of all of them if that is empty.
pub fn collection(api_version: &str, kind: &str, namespace: &str) -> String {
    Resource::new(api_version, kind, Scope::Namespaced).collection(namespace)
}
