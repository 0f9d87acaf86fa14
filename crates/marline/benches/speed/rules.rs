//! Nudges, against a bare client that sends the same patches, and memory with a ReferenceRule.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use http::Method;
use marline_api::{
    Json,
    rule::{NUDGE, Nudge},
};
use marline_testkit::{Handle, eventually_within};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    Setup,
    lab::{Lab, NAMESPACE, concurrently, new_password, object, secret},
    samples::Samples,
    table::{Row, Target},
    watch::{PATIENCE, Watch},
};

const GROUP: &str = "apps.example.io";
const API: &str = "apps.example.io/v1";
const ROUNDS: usize = 5;
/// In the scenario for memory, so many objects share a Secret.
const SHARERS: usize = 100;

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let (samples, many, all) = (setup.size(200), setup.size(1000), setup.size(10_000));
    let (marline, bare) = Lab::measure(async |lab| alternate(lab, 1, samples).await).await?;
    let work = "Secret written until the nudge of its one object is seen";
    let latency = Row::timed(work, &marline, ("one bare write", &bare), Target::Within(3.0));
    let (marline, bare) = Lab::measure(async |lab| alternate(lab, many, 1).await).await?;
    let work = format!("Secret written until the last of {many} nudges is seen");
    let fan_out = Row::timed(&work, &marline, ("bare patches", &bare), Target::Within(1.25));
    Ok(vec![latency, fan_out, Lab::measure(async |lab| memory(lab, all).await).await?])
}

/// The timings of Marline and of the bare client for `count` objects, `samples` of each in every round.
async fn alternate(lab: &mut Lab, count: usize, samples: usize) -> Result<(Samples, Samples)> {
    create(lab, count, count).await?;
    cover(lab, count, json!({"nudge": true})).await?;
    let mut apps = lab.watch(API, "App").await?;
    // Lets each write meet an idle server.
    let pause = || sleep(Duration::from_millis(5));
    let (mut marline, mut bare) = (Samples::default(), Samples::default());
    for round in 0..=ROUNDS {
        for _ in 0..samples {
            pause().await;
            marline.record(round, rotate(lab, &mut apps, count).await?);
        }
        lab.stop_operator().await?;
        for _ in 0..samples {
            pause().await;
            bare.record(round, patch_bare(lab, &mut apps, count).await?);
        }
        // The new operator finds annotations that are not its own and replaces them, which also warms it up.
        lab.restart_operator().await?;
        apps.until(count, is_nudged).await?;
        // Until it has stored that.
        sleep(Duration::from_secs(3)).await;
    }
    Ok((marline, bare))
}

async fn memory(lab: &mut Lab, count: usize) -> Result<Row> {
    create(lab, count, SHARERS).await?;
    lab.restart_operator().await?;
    let before = lab.operator.resident();
    cover(lab, count, json!({"nudge": true, "protect": true})).await?;
    rotate(lab, &mut lab.watch(API, "App").await?, count.min(SHARERS)).await?;
    lab.settle().await?;
    let work = format!("Memory for {count} objects of 2 KiB under a rule that nudges and protects");
    Ok(Row::growth(&work, before, lab.operator.resident(), 20.0))
}

/// Applies `count` Apps that use one ProviderConfig. So many `sharers` read each Secret.
async fn create(lab: &Lab, count: usize, sharers: usize) -> Result<()> {
    let (text, fields) =
        (json!({"type": "string"}), |fields| json!({"type": "object", "properties": fields}));
    let reference = fields(json!({"name": text, "key": text}));
    define(lab, "ProviderConfig", "Cluster", fields(json!({}))).await?;
    lab.apply(&global(API, "ProviderConfig", "default", json!({}))).await?;
    let spec = fields(json!({"passwordSecretRef": reference, "providerConfigRef": reference, "notes": text}));
    define(lab, "App", "Namespaced", spec).await?;
    let apply = async |n: usize| {
        let source = format!("source-{}", n / sharers);
        if n.is_multiple_of(sharers) {
            lab.apply(&secret(&source, &new_password())).await?;
        }
        let spec = json!({
            "passwordSecretRef": {"name": source, "key": "password"},
            "providerConfigRef": {"name": "default"},
            "notes": "x".repeat(2048),
        });
        lab.apply(&object(API, "App", &format!("app-{n}"), spec)).await
    };
    concurrently((0..count).map(apply)).await
}

async fn define(lab: &Lab, kind: &str, scope: &str, spec: Json) -> Result<()> {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let spec = json!({
        "group": GROUP,
        "names": {"kind": kind, "singular": kind.to_lowercase(), "plural": plural},
        "scope": scope,
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let name = format!("{plural}.{GROUP}");
    lab.define(&global("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name, spec)).await
}

/// Applies a rule for Apps, and waits until it has all `count` of them.
async fn cover(lab: &Lab, count: usize, mut spec: Json) -> Result<()> {
    spec["target"] = json!({"group": GROUP, "kind": "App"});
    let rule =
        Handle::apply(&lab.client, &global("marline.dev/v1alpha1", "ReferenceRule", "apps", spec)).await?;
    eventually_within(PATIENCE, "the rule", async || {
        let status = rule.get().await["status"].take();
        let is_ready = status["conditions"][0]["status"] == "True";
        ensure!(is_ready && status["objects"] == count && status["brokenReferences"] == 0, "{status}");
        Ok(())
    })
    .await;
    lab.settle().await
}

/// Changes the first Secret; the time is from just before that until the last of `count` nudges is seen.
async fn rotate(lab: &Lab, apps: &mut Watch, count: usize) -> Result<Duration> {
    let (password, start) = (new_password(), Instant::now());
    lab.set_password("source-0", &password).await?;
    Ok(apps.until(count, is_nudged).await?.at - start)
}

/// Sends the patches that the operator would send. One is timed until it is answered, many until they are seen.
async fn patch_bare(lab: &Lab, apps: &mut Watch, count: usize) -> Result<Duration> {
    let annotation = format!("2000-01-01T00:00:00.000Z {:016x}", fastrand::u64(..));
    let patch = json!({"metadata": {"annotations": {NUDGE: annotation}}});
    let send = async |n| {
        let app = Handle::new(&lab.client, API, "App", NAMESPACE, &format!("app-{n}"));
        // Another manager's name would make the objects larger.
        app.send(Method::PATCH, "?fieldManager=marline", "application/merge-patch+json", &patch).await?;
        Ok(())
    };
    let start = Instant::now();
    concurrently((0..count).map(send)).await?;
    let answered = start.elapsed();
    let seen = apps.until(count, |app| app["metadata"]["annotations"][NUDGE] == annotation).await?.at - start;
    Ok(if count == 1 { answered } else { seen })
}

fn is_nudged(app: &Json) -> bool {
    app["metadata"]["annotations"][NUDGE].as_str().and_then(Nudge::parse).is_some()
}

fn global(api_version: &str, kind: &str, name: &str, spec: Json) -> Json {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}
