//! Changing a Provider that has resources.

use std::{fs, os::unix::fs::symlink, path::Path};

use marline_testkit::{Scratch, programs};

use crate::lab::*;

const API: &str = "random.m.marline.dev/v1alpha1";

/// A plugin folder with versions 3.1.0 and 3.9.0 of the `random` provider.
fn plugins() -> Scratch {
    let (plugins, current) = (Scratch::new().unwrap(), programs::plugin_dir());
    let older = current.ancestors().nth(2).unwrap().join("older/plugins");
    for (from, version) in [(&older, "3.1.0"), (&current, "3.9.0")] {
        let binary = marline_tfplugin::find(from, "hashicorp/random", version).unwrap();
        let folder = Path::new("registry.opentofu.org/hashicorp/random")
            .join(version)
            .join(marline_tfplugin::platform());
        fs::create_dir_all(plugins.join(&folder)).unwrap();
        symlink(binary, plugins.join(folder).join("terraform-provider-random")).unwrap();
    }
    plugins
}

#[tokio::test]
async fn a_provider_changes_only_if_its_objects_fit_and_the_former_one_serves_meanwhile() {
    let (lab, plugins) = (Lab::bare().await, plugins());
    let start = async || lab.start_with(&lab.cluster.operator_kubeconfig(None), &plugins).await;
    start().await;
    let space = lab.space().await;
    let spec = json!({"source": "hashicorp/random", "version": "3.1.0", "resources": ["random_password", "random_string"]});
    let provider = space.provider("random", spec).await;
    provider.reason("Ready", "Available").await;
    space
        .global()
        .make(API, "ClusterProviderConfig", "default", json!({"credentials": {"source": "None"}}))
        .await;
    let spec = json!({"forProvider": {"length": 16}, "writeConnectionSecretToRef": {"name": "p"}});
    let password = space.make(API, "Password", "p", spec).await;
    synced(&password).await;
    let output = async || space.output("p").data().await.unwrap();
    let value = output().await["attribute.result"].clone();
    let state = async || {
        let names = lab
            .kubectl(
                "get secrets -n marline-system -l marline.dev/state -o jsonpath={.items[*].metadata.name}",
            )
            .await;
        let mut version = Json::Null;
        for name in names.split(' ') {
            let state = lab.within("marline-system").await.output(name).data().await.unwrap();
            let observed = serde_json::from_slice::<Json>(&state["state.json"]).unwrap()["observed"].take();
            if observed["attributes"]["length"] == 16 {
                version = observed["notes"]["schemaVersion"].clone();
            }
        }
        version
    };
    assert_eq!(state().await, 0);

    // The newer version has a newer form of state, and another attribute. The password stays.
    provider.patch(json!({"spec": {"version": "3.9.0"}})).await;
    provider.reason("Ready", "Available").await;
    space
        .output("p")
        .until("has the hash", |secret| secret["data"]["attribute.bcrypt_hash"].is_string())
        .await;
    synced(&password).await;
    assert_eq!((&output().await["attribute.result"], state().await), (&value, 3.into()));

    // The older one lacks `numeric`. No CRD changes, not even those of which no object is in the way.
    let text = space.make(API, "String", "s", json!({"forProvider": {"length": 4, "numeric": false}})).await;
    synced(&text).await;
    let before = lab.settle().await;
    provider.patch(json!({"spec": {"version": "3.1.0"}})).await;
    provider.says("Ready", "BreakingChange", "/s': spec.forProvider.numeric: would be erased").await;
    let is_served = async |name: &str| {
        let text = space.make(API, "String", name, json!({"forProvider": {"length": 4}})).await;
        synced(&text).await;
        assert_eq!(text.get().await["status"]["atProvider"]["numeric"], true);
    };
    is_served("before-a-restart").await;
    lab.stop().await;
    start().await;
    is_served("after-a-restart").await;
    provider.reason("Ready", "BreakingChange").await;
    assert_eq!(provider.get().await["status"]["serving"]["version"], "3.9.0");
    assert_eq!(text.get().await["spec"]["forProvider"]["numeric"], false);
    assert!(!lab.writes(before).iter().any(|write| write.contains("customresourcedefinitions")));

    // A mapping is judged the same way, and goes through by itself once the object is out of its way.
    let data = json!({"mapping.yaml": "{config: {tenants: {}}, resources: {'*': {repeatable: true}, random_string: {readOnly: [numeric]}}}"});
    space
        .apply(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "mapping"}, "data": data}),
        )
        .await;
    provider
        .patch(json!({"spec": {"version": "3.9.0", "mapping": {"namespace": space.name, "name": "mapping"}}}))
        .await;
    provider.says("Ready", "BreakingChange", "spec.forProvider.numeric").await;
    text.delete().await;
    provider.reason("Ready", "Available").await;
    assert!(
        space
            .refusal(API, "String", json!({"forProvider": {"length": 4, "numeric": true}}))
            .await
            .contains("numeric")
    );
    synced(&password).await;
    assert_eq!(output().await["attribute.result"], value);
}

#[tokio::test]
async fn a_schema_of_marlines_own_is_not_put_back_over_objects_that_need_another() {
    let lab = Lab::own().await;
    let space = lab.space().await;
    let crd = space.global().handle(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "templatedsecrets.k8s.basilfx.net",
    );
    // As a later release would leave it, before this one is rolled back to.
    lab.stop().await;
    let mut versions = crd.get().await["spec"]["versions"].take();
    versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["later"] =
        json!({"type": "string"});
    let generation =
        crd.patch(json!({"spec": {"versions": versions}})).await["metadata"]["generation"].take();
    let manifest = json!({"apiVersion": TEMPLATES, "kind": "TemplatedSecret", "metadata": {"name": "t"}, "spec": {"data": {"k": "v"}, "later": "x"}});
    let template = marline_testkit::eventually("the schema to be served", async || {
        space.try_apply(manifest.clone()).await
    })
    .await;
    lab.start().await;
    space.output("t").holds("k", "v").await;
    assert_eq!(template.get().await["spec"]["later"], "x");
    assert!(lab.operator().log().contains("/t': spec.later: would be erased"));
    template.patch(json!({"spec": {"later": null}})).await;
    crd.until("is put back", |crd| crd["metadata"]["generation"] != generation).await;
}
