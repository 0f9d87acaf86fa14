//! What it costs to rotate in order, and to see it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use marline_api::{
    Json,
    workload::{BASELINE, RELOAD, RESTARTED_AT},
};
use serde_json::json;
use tokio::{process::Command, time::sleep};

use crate::{
    lab::{Lab, MARLINE, new_password, object, secret},
    passwords::time_change,
    roles::{self, Roles, start_postgres},
    samples::Samples,
    table::{Row, Target},
    templates::Templates,
};

const CHAIN: usize = 10;

/// A password that goes through a role and a template to a Deployment, against one that only a role reads.
pub async fn workload(lab: &Lab, rounds: usize) -> Result<Vec<Row>> {
    let postgres = start_postgres(lab).await?;
    let [mut chained, mut alone] = ["chained", "alone"].map(|prefix| Roles::new(prefix, 1));
    chained.apply(lab).await?;
    alone.apply(lab).await?;
    lab.apply(&template("dsn", "chained-0")).await?;
    let mut deployments = lab.watch("apps/v1", "Deployment").await?;
    lab.apply(&deployment("dsn")).await?;
    deployments.until(1, |it| it["metadata"]["annotations"][BASELINE].is_string()).await?;

    let [mut patched, mut confirmed, mut accepted] = <[Samples; 3]>::default();
    for round in 0..=rounds {
        lab.settle().await?;
        let (mut deployments, (role, password)) =
            (lab.watch("apps/v1", "Deployment").await?, chained.change_one());
        let is_restarted =
            |it: &Json| it["spec"]["template"]["metadata"]["annotations"][RESTARTED_AT].is_string();
        let change = async {
            let start = Instant::now();
            lab.set_password(&role, &password).await?;
            Ok(deployments.until(1, is_restarted).await?.at - start)
        };
        // Both sides pay for the polling of PostgreSQL.
        patched.record(round, time_change(&postgres, &role, &password, change).await?.1);

        lab.settle().await?;
        let (mut roles, (role, password)) = (lab.watch(roles::API, "Role").await?, alone.change_one());
        let change = async {
            let start = Instant::now();
            lab.set_password(&role, &password).await?;
            Ok(roles.ready(1, "alone").await? - start)
        };
        let times = time_change(&postgres, &role, &password, change).await?;
        accepted.record(round, times.0);
        confirmed.record(round, times.1);
    }
    let work = "Source written until a Deployment is patched, through a role and a template";
    Ok(vec![
        Row::timed(work, &patched, ("a role alone, until confirmed", &confirmed), Target::Within(1.5)),
        Row::timed(
            "… against the moment of the change",
            &patched,
            ("until PostgreSQL accepts it", &accepted),
            Target::None,
        ),
    ])
}

/// A chain of templates against a single one.
pub async fn templates(lab: &Lab, samples: usize) -> Result<Vec<Row>> {
    let (mut secrets, lengths) = (lab.watch("v1", "Secret").await?, [CHAIN, 1]);
    let name = |length, link| format!("chain{length}-{link}");
    for length in lengths {
        lab.apply(&secret(&name(length, 0), "")).await?;
        for link in 1..=length {
            lab.apply(&template(&name(length, link), &name(length, link - 1))).await?;
        }
    }
    lab.settle().await?;

    let mut times = <[Samples; 2]>::default();
    for round in 0..=samples {
        for (length, times) in lengths.into_iter().zip(&mut times) {
            // Lets each write meet an idle server.
            sleep(Duration::from_millis(5)).await;
            let (password, start) = (new_password(), Instant::now());
            lab.set_password(&name(length, 0), &password).await?;
            let seen = secrets
                .until(length + 1, |it| it["data"]["password"] == BASE64_STANDARD.encode(&password))
                .await?;
            times.record(round, seen.at - start);
        }
    }
    let work = format!("Source written until the end of a chain of {CHAIN} templates is seen");
    Ok(vec![Row::timed(&work, &times[0], ("one template", &times[1]), Target::Within(10.0))])
}

/// `marline graph` on `count` objects, half of them templates and half their outputs.
pub async fn graph(lab: &Lab, count: usize) -> Result<Vec<Row>> {
    let templates = count.div_ceil(2);
    Templates::create(lab, templates).await?;
    let [mut marline, mut kubectl] = <[Samples; 2]>::default();
    for round in 0..=5 {
        let start = Instant::now();
        let mut graph = Command::new(MARLINE);
        let output = graph
            .args(["graph", "secret/source"])
            .env_clear()
            .env("KUBECONFIG", lab.cluster.kubeconfig())
            .output()
            .await?;
        marline.record(round, start.elapsed());
        let current =
            String::from_utf8(output.stdout)?.lines().filter(|line| line.ends_with("Current")).count();
        ensure!(current == 2 * templates + 1, "the graph has {current} current objects");

        let start = Instant::now();
        let table = lab.cluster.kubectl(&["get", "templatedsecrets,secrets"], "").await?;
        kubectl.record(round, start.elapsed());
        ensure!(table.lines().count() > 2 * templates, "kubectl has not listed them all");
    }
    let work = format!("`marline graph` on {} objects", 2 * templates);
    Ok(vec![Row::timed(&work, &marline, ("`kubectl get` of them", &kubectl), Target::Within(2.0))])
}

fn template(name: &str, source: &str) -> Json {
    let data = json!({"password": format!("$({source} > password)")});
    object("k8s.basilfx.net/v1alpha1", "TemplatedSecret", name, json!({"data": data}))
}

fn deployment(secret: &str) -> Json {
    let (labels, container) = (
        json!({"app": "web"}),
        json!({"name": "web", "image": "web", "envFrom": [{"secretRef": {"name": secret}}]}),
    );
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let mut deployment =
        object("apps/v1", "Deployment", "web", json!({"selector": {"matchLabels": labels}, "template": pod}));
    deployment["metadata"]["annotations"] = json!({RELOAD: "true"});
    deployment
}
