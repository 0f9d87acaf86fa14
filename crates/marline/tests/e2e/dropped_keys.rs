//! What leaves a template or a resource stays in its output while a workload names it.

use std::path::Path;

use marline_api::{output::CONNECTION_TYPE, rule::PROTECT, workload::RELOAD};
use marline_testkit::{Handle, Operator, fault_proxy::FaultProxy, programs};

use crate::{
    lab::*,
    workloads::{Workload, manifest, reading},
};

/// Applies the Deployment `web`, which opts in and names those `keys` of `secret`.
async fn naming(space: &Space, secret: &str, keys: &[&str]) -> Handle {
    let variable = |key| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}});
    let pod = json!({"containers": [{"env": keys.iter().map(variable).collect::<Json>()}]});
    space.apply(manifest("Deployment", "web", json!({RELOAD: "true"}), pod)).await
}

async fn keys(secret: &Handle) -> String {
    Vec::from_iter(secret.data().await.unwrap().into_keys()).join(" ")
}

#[tokio::test]
async fn a_dropped_key_stays_while_a_workload_names_it_also_across_a_restart() {
    let lab = Lab::own().await;
    let space = lab.space().await;
    let (source, output) = (space.secret("source", "k", "1").await, space.output("t"));
    let template = async |keys: &[&str]| {
        let data: Json = keys.iter().map(|key| (*key, "$(source > k)")).collect();
        space.templated("t", json!({"data": data})).await
    };
    let t = template(&["A", "B", "C", "D"]).await;
    output.holds("D", "1").await;
    Workload::seen(&space, naming(&space, "t", &["B", "C"]).await).await;

    lab.stop().await;
    template(&["A"]).await;
    let proxy = FaultProxy::new(&lab.cluster).await.unwrap();
    let (door, list) =
        (proxy.door(&lab.cluster).await.unwrap(), proxy.trap(|call| call.path.ends_with("/deployments")));
    let plugins = programs::plugin_dir();
    let arguments = ["--plugin-dir".as_ref(), plugins.as_os_str()];
    lab.set_operator(Operator::spawn(Path::new(MARLINE), door.kubeconfig(), "info", &arguments).unwrap());
    let list = list.await.unwrap();
    t.says("Ready", "InUse", "until the workloads that may use it are listed").await;
    assert_eq!(keys(&output).await, "A B C D");
    list.answer().await;
    let message = t.says("Ready", "InUse", &format!("Deployment '{}/web'", space.name)).await;
    assert!(message.contains("'B'") && message.contains("'C'"), "{message}");
    assert_eq!(keys(&output).await, "A B C");
    source.set("k", "2").await;
    output.holds("A", "2").await;
    output.holds("B", "1").await;
    let (code, text) = lab.marline(&format!("wait secret/source -n {} --timeout 1s", space.name)).await;
    assert!(code == 1 && text.contains("InUse"), "{text}");

    naming(&space, "t", &["A", "C"]).await;
    output.until("has lost B", |secret| secret["data"]["B"].is_null()).await;
    assert_eq!(keys(&output).await, "A C");
    output.annotate(PROTECT, "false").await;
    t.reason("Ready", "UpToDate").await;
    assert_eq!(keys(&output).await, "A");
}

#[tokio::test]
async fn a_renamed_output_stays_and_follows_while_a_workload_names_it() {
    let space = space().await;
    let source = space.secret("source", "k", "1").await;
    let named = async |name: &str| {
        let spec = json!({"data": {"k": "$(source > k)"}, "template": {"metadata": {"name": name}}});
        space.templated("t", spec).await
    };
    let t = named("one").await;
    t.reason("Ready", "UpToDate").await;
    let web = Workload::new(&space, "web", reading(&["one"])).await;
    for name in ["two", "three"] {
        named(name).await.says("Ready", "InUse", &format!("Secret '{}/one' stays", space.name)).await;
    }
    space.output("two").gone().await;
    source.set("k", "2").await;
    space.output("three").holds("k", "2").await;
    space.output("one").holds("k", "2").await;

    web.handle.delete().await;
    space.output("one").gone().await;
    t.reason("Ready", "UpToDate").await;
}

#[tokio::test]
async fn a_connection_secret_keeps_a_key_and_a_name_that_a_workload_uses() {
    let space = space().await;
    space.lab.postgres().await;
    let password = space.password("one").await;
    let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "old"}});
    (secret["type"], secret["stringData"]) = (CONNECTION_TYPE.into(), json!({"legacy": "x"}));
    let old = space.apply(secret).await;
    Workload::seen(&space, naming(&space, "old", &["legacy", "password"]).await).await;
    let role = async |secret: &str| {
        space.role(&space.unique("app"), json!({"writeConnectionSecretToRef": {"name": secret}})).await
    };
    role("old").await.says("Synced", "InUse", "the key 'legacy' stays").await;
    old.holds("password", "one").await;
    old.holds("legacy", "x").await;

    let role = role("new").await;
    role.says("Synced", "InUse", "the former output").await;
    password.set("password", "two").await;
    old.holds("password", "two").await;
    naming(&space, "new", &["password"]).await;
    old.gone().await;
    synced(&role).await;
}
