//! What OpenTofu's core does around a provider, as Marline does it.

mod cycles;
mod driver;
mod failures;
mod keycloak;
mod ownership;
mod secrets;
mod twins;

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use anyhow::ensure;
use marline_testkit::{Handle, Moto, eventually};

use crate::lab::*;

/// A provider, and the settings of its config.
struct Plugin {
    name: &'static str,
    version: &'static str,
    settings: Json,
    env: Vec<(String, String)>,
}

impl Plugin {
    fn new(name: &'static str, version: &'static str, settings: Json) -> Self {
        Self { name, version, settings, env: Vec::new() }
    }

    fn aws(moto: &Moto) -> Self {
        Self { env: moto.env(), ..Self::new("aws", "6.46.0", moto.credentials()) }
    }

    fn kubernetes(space: &Space) -> Self {
        Self::new("kubernetes", "3.1.0", json!({"config_path": space.lab.cluster.kubeconfig()}))
    }

    fn spec(&self, types: &[&str]) -> Json {
        let source = format!("hashicorp/{}", self.name);
        json!({"source": source, "version": self.version, "resources": types, "env": variables(self.env.clone())})
    }

    /// Serves `types` in a group of the test's own, with a default config. Returns the API version.
    async fn serve(&self, space: &Space, types: &[&str]) -> String {
        let (name, mut spec) = (space.unique(self.name), self.spec(types));
        spec["group"] = format!("{name}.marline.dev").into();
        space.provider(&name, spec).await.reason("Ready", "Available").await;
        let api = format!("{name}.m.marline.dev/v1alpha1");
        let metadata = json!({"name": "default", "annotations": {"marline.dev/allow-delete": "true"}});
        let credentials = space.credentials(self.name, &self.settings).await;
        space.global().make_with(&api, "ClusterProviderConfig", metadata, credentials).await;
        api
    }
}

/// Has the resource compared with the outside, and waits until that is done.
async fn look_again(resource: &Handle, request: &str) {
    resource.annotate("crossplane.io/reconcile-requested-at", request).await;
    resource.until("has been looked at", |it| it["status"]["lastHandledReconcileAt"] == request).await;
}

#[tokio::test]
async fn a_process_has_an_empty_private_home_that_goes_with_it() {
    let lab = Lab::own().await;
    let space = lab.space().await;
    let api = Plugin::new("time", "0.14.0", json!({})).serve(&space, &["time_static"]).await;
    let time = space.make(&api, "Static", "t", json!({"forProvider": {}})).await;
    synced(&time).await;

    let environment = fs::read_to_string(format!("/proc/{}/environ", lab.operator().children()[0])).unwrap();
    let home = Path::new(environment.split('\0').find_map(|pair| pair.strip_prefix("HOME=")).unwrap());
    assert_eq!(fs::metadata(home).unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(fs::read_dir(home).unwrap().count(), 0);
    fs::write(home.join("cache"), "").unwrap();
    time.delete().await;
    eventually("the home to go", async || {
        ensure!(!home.exists());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_kind_is_served_beside_its_list_and_another_clash_is_named() {
    let space = space().await;
    let mapping = async |kind: &str| {
        let text = json!({"resources": {"random_pet": {"kind": kind, "repeatable": true}}}).to_string();
        let (metadata, data) = (json!({"name": "mapping"}), json!({"mapping.yaml": text}));
        space
            .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))
            .await;
    };
    mapping("UUID").await;
    let name = space.unique("random");
    let mut spec = Plugin::new("random", "3.9.0", Json::Null).spec(&["random_uuid", "random_pet"]);
    spec["group"] = format!("{name}.marline.dev").into();
    spec["mapping"] = json!({"namespace": space.name, "name": "mapping"});
    let provider = space.provider(&name, spec).await;
    provider.says("Ready", "InvalidInput", "random_pet and random_uuid would both be called 'uuids'").await;

    mapping("UuidList").await;
    provider.reason("Ready", "Available").await;
    let api = format!("{name}.m.marline.dev/v1alpha1");
    space
        .global()
        .make(&api, "ClusterProviderConfig", "default", json!({"credentials": {"source": "None"}}))
        .await;
    for kind in ["Uuid", "UuidList"] {
        synced(&space.make(&api, kind, "one", json!({"forProvider": {}})).await).await;
        let get =
            format!("get {}.{name}.m.marline.dev -n {} -o jsonpath={{.items[*].kind}}", kind, space.name);
        assert_eq!(space.lab.kubectl(&get).await, kind);
    }
}
