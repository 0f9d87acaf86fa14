//! What Flux, Argo CD and `kubectl wait` make of real statuses.

use marline_testkit::{Handle, programs};
use tokio::process::Command;

use super::file;
use crate::lab::*;

/// `value` as a Lua literal.
fn lua(value: &Json) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(", "));
    match value {
        Json::Null => "nil".to_owned(),
        Json::Array(items) => table(items.iter().map(lua).collect()),
        Json::Object(fields) => {
            table(fields.iter().map(|(name, value)| format!("[{name:?}] = {}", lua(value))).collect())
        }
        Json::String(text) => format!("{text:?}"),
        plain => plain.to_string(),
    }
}

/// The health that the shipped check gives `object`. As in Argo CD, it has no library of strings.
async fn health(object: &Json) -> String {
    let checks = &file("deploy/argocd-health.yaml")[0]["data"]["resource.customizations"];
    let checks: Json = serde_saphyr::from_str(checks.as_str().unwrap()).unwrap();
    let check = checks["marline.dev/*"]["health.lua"].as_str().unwrap();
    let script = format!("obj, string = {}, nil\nio.write((function()\n{check}\nend)().status)", lua(object));
    let output = Command::new(programs::bin("lua")).args(["-e", &script]).output().await.unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// Once the condition has `reason`: the condition that kstatus would heed, and Argo CD's health.
async fn verdicts(object: &Handle, r#type: &str, reason: &str) -> String {
    object.reason(r#type, reason).await;
    let object = object.get().await;
    assert_eq!(object["status"]["observedGeneration"], object["metadata"]["generation"]);
    let conditions = object["status"]["conditions"].as_array().unwrap().iter();
    let further =
        conditions.filter(|it| it["type"] != "Ready" && it["type"] != "Synced" && it["status"] == "True");
    further.map(|it| format!("{} ", it["type"].as_str().unwrap())).collect::<String>()
        + &health(&object).await
}

#[tokio::test]
async fn conditions_tell_progress_from_failure_on_every_kind() {
    let space = space().await;
    let (lab, global) = (&space.lab, space.global());
    lab.postgres().await;
    let template = space.template("t", "$(password > password)").await;
    let role = space.role(&space.unique("app"), json!({})).await;
    let credentials = json!({"source": "Secret", "secretRef": {"name": "absent", "key": "k"}});
    let config = space.make(PG, "ProviderConfig", "own", json!({"credentials": credentials})).await;
    let target = json!({"target": {"group": "gitops.example.com", "kind": "Absent"}});
    let rule = global.make("marline.dev/v1alpha1", "ReferenceRule", &space.unique("rule"), target).await;
    for (object, r#type) in [(&template, "Ready"), (&role, "Synced"), (&config, "Ready"), (&rule, "Ready")] {
        assert_eq!(verdicts(object, r#type, "SourceNotFound").await, "Reconciling Progressing");
    }
    rule.delete().await;
    let provider = space.provider(&space.unique("none"), json!({"source": "builtin/none"})).await;
    assert_eq!(verdicts(&provider, "Ready", "InvalidInput").await, "Stalled Degraded");
    provider.delete().await;

    space.password("one").await;
    let (namespace, name) = (&space.name, &role.name);
    lab.kubectl(&format!(
        "wait -n {namespace} --for=condition=Ready templatedsecret/t role.postgresql.m.marline.dev/{name}"
    ))
    .await;
    assert_eq!(verdicts(&template, "Ready", "UpToDate").await, "Healthy");
    assert_eq!(verdicts(&role, "Synced", "ReconcileSuccess").await, "Healthy");

    // A resource whose change is refused is still Ready, and must not pass for current.
    let changed = role.patch(json!({"spec": {"forProvider": {"name": "x".repeat(64)}}})).await;
    assert_eq!(health(&changed).await, "Progressing");
    assert_eq!(verdicts(&role, "Synced", "InvalidInput").await, "Stalled Degraded");
    role.reason("Ready", "Available").await;
    role.annotate("crossplane.io/paused", "true").await;
    assert_eq!(verdicts(&role, "Synced", "ReconcilePaused").await, "Suspended");

    let new = space.handle(TEMPLATES, "TemplatedSecret", "new");
    let manifest = json!({"apiVersion": TEMPLATES, "kind": "TemplatedSecret", "metadata": {"name": "new"}, "spec": {"data": {"k": "v"}}});
    let new =
        new.send(http::Method::PATCH, "?fieldManager=user", "application/apply-patch+yaml", &manifest).await;
    let new = new.unwrap();
    assert_eq!((&new["status"], &*health(&new).await), (&json!({"observedGeneration": -1}), "Progressing"));
}
