//! Other writes that get in before the operator's own.

use marline_testkit::{fault_proxy::Call, process::Signal};

use super::{comes_to_log, start_behind_proxy};
use crate::lab::*;

fn writes(text: &'static str) -> impl Fn(&Call) -> bool {
    move |call| call.is_write() && call.body.to_string().contains(text)
}

#[tokio::test]
async fn a_create_that_ends_during_a_drain_is_reported_whatever_was_written_meanwhile() {
    let lab = Lab::bare().await;
    let (proxy, _door) = start_behind_proxy(&lab).await;
    let (space, postgres) = (lab.space().await, lab.postgres().await);
    space.password("one").await;
    let lock = postgres.admin().await.unwrap();
    lock.batch_execute("BEGIN; LOCK pg_authid IN SHARE MODE").await.unwrap();
    let edited = space.role("edited", json!({})).await;
    edited.reason("Synced", "Waiting").await;
    let waiting = proxy.trap(|call| call.is_of("slow") && writes("has not confirmed")(call));
    let slow = space.role("slow", json!({})).await;
    let mut waiting = waiting.await.unwrap();

    // No watch tells of these two writes: one is the operator's own, and its reply is late.
    lab.operator().signal(Signal::TERM);
    comes_to_log(&lab.operator(), "stopping").await;
    waiting.forward().await;
    edited.annotate("crossplane.io/poll-interval", "5m").await;
    let name = proxy.trap(|call| call.is_of("slow") && writes("external-name")(call));
    lock.batch_execute("COMMIT").await.unwrap();
    name.await.unwrap().answer().await;
    waiting.answer().await;

    assert!(lab.operator().wait().await.success());
    tokio::join!(synced(&slow), synced(&edited));
}

#[tokio::test]
async fn a_refused_create_is_recorded_although_another_writer_edits_the_labels() {
    let lab = Lab::bare().await;
    let (proxy, _door) = start_behind_proxy(&lab).await;
    let space = lab.space().await;
    // Unlike the built-in mapping, this one leaves it to the provider to name what it creates.
    let data = json!({"mapping.yaml": "resources: {random_integer: {kind: Number}}"});
    space
        .apply(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "mapping"}, "data": data}),
        )
        .await;
    let spec = json!({
        "source": "hashicorp/random",
        "version": "3.9.0",
        "group": "numbers.example.com",
        "resources": ["random_integer"],
        "mapping": {"namespace": space.name, "name": "mapping"},
    });
    space.provider("numbers", spec).await.reason("Ready", "Available").await;
    let (api, config) = ("numbers.m.example.com/v1alpha1", json!({"credentials": {"source": "None"}}));
    space.global().make(api, "ClusterProviderConfig", "default", config).await;

    let mut failure = proxy.trap(writes("external-create-failed"));
    let number = space.make(api, "Number", "n", json!({"forProvider": {"min": 2, "max": 1}})).await;
    for label in ["a", "b", "c"] {
        let held = tokio::select! {
            held = failure => held.unwrap(),
            message = number.says("Synced", "ReconcileError", "cannot determine") => panic!("{message}"),
        };
        number
            .patch(
                json!({"metadata": {"labels": {"other": label}, "annotations": {"example.io/other": label}}}),
            )
            .await;
        failure = proxy.trap(writes("external-create-failed"));
        held.answer().await;
    }
    drop(failure);
    number.says("Synced", "ReconcileError", "minimum").await;
}
