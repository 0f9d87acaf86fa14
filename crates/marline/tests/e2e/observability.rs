//! Metrics, logs and events.

use std::{fs, path::Path};

use anyhow::ensure;
use marline_testkit::{eventually, programs};
use tokio::process::Command;

use crate::{
    lab::*,
    order::{Shop, own_server},
};

const MONITORING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../monitoring");

/// Waits until the series that have all of `parts` add up to something that `holds`.
async fn comes_to(lab: &Lab, parts: &[&str], holds: impl Fn(f64) -> bool) {
    let sum = async || {
        let metrics = lab.operator().metrics().await;
        let lines = metrics
            .lines()
            .filter(|line| !line.starts_with('#') && parts.iter().all(|part| line.contains(part)));
        let sum: f64 = lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum();
        ensure!(holds(sum), "they add up to {sum}");
        Ok(())
    };
    eventually(&parts.join(" "), sum).await;
}

#[tokio::test]
async fn metrics_follow_a_rotation_that_is_held_up_and_repeated_events_are_counted() {
    let lab = Lab::own().await;
    let space = lab.space().await;
    let postgres = own_server(&space, "db").await;
    let Shop { password, web, .. } = Shop::open(&space, "db").await;
    let (template, deployment) = (r#"kind="TemplatedSecret""#, r#"kind="Deployment""#);

    postgres.stop().await;
    password.set("password", "two").await;
    comes_to(&lab, &["marline_failing_objects", template, "Waiting"], |count| count == 1.0).await;
    comes_to(&lab, &["marline_oldest_change_seconds", deployment], |age| age > 1.0).await;
    comes_to(&lab, &["marline_provider_call_duration_seconds_count", "Role", "failed"], |count| count > 0.0)
        .await;
    let held_up = lab.operator().metrics().await;

    postgres.resume().await.unwrap();
    web.has_rolled(1).await;
    comes_to(&lab, &["marline_propagation_seconds_sum", deployment], |time| time > 1.0).await;
    comes_to(&lab, &["marline_failing_objects"], |count| count == 0.0).await;
    comes_to(&lab, &["marline_oldest_change_seconds"], |age| age == 0.0).await;
    for process in ["operator", "provider"] {
        comes_to(&lab, &["marline_resident_memory_bytes", process], |bytes| bytes > 1e6).await;
    }

    // A metric that is renamed must not leave an alert or a panel blind.
    let metrics = held_up + &lab.operator().metrics().await;
    for file in ["alerts.yaml", "dashboard.json"] {
        let text = fs::read_to_string(Path::new(MONITORING).join(file)).unwrap();
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        for name in words.filter(|word| word.starts_with("marline_") && *word != "marline_broken_references")
        {
            assert!(
                metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name)),
                "{file} uses {name}"
            );
        }
    }

    password.set("password", "three").await;
    let restarts = |events: &Json| -> Vec<Json> {
        let events = events["items"].as_array().unwrap().iter();
        events.filter(|event| event["reason"] == "Restarted").map(|event| event["count"].clone()).collect()
    };
    space
        .handle("v1", "Event", "")
        .until("one event has both restarts", |events| restarts(events) == [2])
        .await;
}

#[tokio::test]
async fn logs_can_be_json() {
    use tokio::io::{AsyncBufReadExt, BufReader};

    let mut operator = Command::new(MARLINE);
    operator.args(["run", "--http-address", "127.0.0.1:0", "--plugin-dir"]).arg(programs::plugin_dir());
    // It only stands by for the operator that is there.
    operator
        .env_clear()
        .env("KUBECONFIG", Lab::shared().await.cluster.kubeconfig())
        .env("MARLINE_LOG_FORMAT", "json");
    let mut operator = operator.stderr(std::process::Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let line = BufReader::new(operator.stderr.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    let line: Json = serde_json::from_str(&line).unwrap();
    assert!(
        line["level"] == "INFO" && line["message"].as_str().unwrap().starts_with("standing by"),
        "{line}"
    );
}
