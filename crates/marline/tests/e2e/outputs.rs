//! How an output is kept: restored, cleaned up, shared with other writers, and never stolen.

use std::time::Duration;

use anyhow::ensure;
use marline_testkit::eventually_within;

use crate::lab::*;

#[tokio::test]
async fn an_edited_or_deleted_output_is_restored() {
    let space = space().await;
    space.template("t", "right").await;
    let output = space.output("t");
    output.holds("k", "right").await;
    output.set("k", "wrong").await;
    output.holds("k", "right").await;
    output.delete().await;
    output.holds("k", "right").await;
    output.patch(json!({"immutable": true, "data": {"k": "d3Jvbmc="}})).await;
    output.holds("k", "right").await;
}

#[tokio::test]
async fn what_leaves_the_template_leaves_the_output_and_other_writers_entries_stay() {
    let space = space().await;
    let metadata = json!({"labels": {"x": "1"}, "annotations": {"example.com/note": "1"}});
    space.templated("t", json!({"data": {"A": "a", "B": "b"}, "template": {"metadata": metadata}})).await;
    let output = space.output("t");
    output.holds("B", "b").await;
    assert_eq!(output.get().await["metadata"]["annotations"]["example.com/note"], "1");
    output.patch(json!({"metadata": {"labels": {"y": "1"}}, "data": {"theirs": "eA=="}})).await;

    space.templated("t", json!({"data": {"A": "a"}})).await.reason("Ready", "UpToDate").await;
    let secret = output.get().await;
    assert_eq!(secret["data"], json!({"A": "YQ==", "theirs": "eA=="}));
    assert_eq!(secret["metadata"]["labels"], json!({"y": "1"}));
    assert!(secret["metadata"]["annotations"]["example.com/note"].is_null());

    space.templated("t", json!({"data": {"A": "a"}, "template": {"type": "example.com/other"}})).await;
    let retyped = output.until("has the new type", |secret| secret["type"] == "example.com/other").await;
    assert_eq!(
        (&retyped["data"], &retyped["metadata"]["labels"]),
        (&secret["data"], &secret["metadata"]["labels"])
    );
}

#[tokio::test]
async fn a_write_that_the_server_refuses_is_a_condition_and_the_old_output_stays() {
    let space = space().await;
    space.template("t", "good").await.reason("Ready", "UpToDate").await;
    let metadata = json!({"annotations": {"big": "x".repeat(300_000)}});
    for r#type in ["Opaque", "example.com/other"] {
        let template = space
            .templated("t", json!({"data": {"k": "new"}, "template": {"type": r#type, "metadata": metadata}}))
            .await;
        template.says("Ready", "ReconcileError", "422 Unprocessable Entity about metadata.annotations").await;
        space.output("t").holds("k", "good").await;
    }
}

#[tokio::test]
async fn a_renamed_output_moves_and_a_secret_with_the_objects_name_is_no_obstacle() {
    let space = space().await;
    let unrelated = space.secret("t", "k", "unrelated").await;
    let named =
        |name: &str, value: &str| json!({"data": {"k": value}, "template": {"metadata": {"name": name}}});
    for (name, value) in [("one", "1"), ("one", "2"), ("two", "3")] {
        space.templated("t", named(name, value)).await.reason("Ready", "UpToDate").await;
        space.output(name).holds("k", value).await;
    }
    space.output("one").gone().await;
    unrelated.holds("k", "unrelated").await;
}

#[tokio::test]
async fn a_secret_that_is_not_its_own_is_never_overwritten() {
    let space = space().await;
    let theirs = space.secret("t", "k", "theirs").await;
    let template = space.template("t", "mine").await;
    let expected =
        format!("Secret '{0}/t' is not owned by TemplatedSecret '{0}/t'. Not updating.", space.name);
    assert_eq!(template.reason("Ready", "Conflict").await, expected);
    theirs.holds("k", "theirs").await;

    theirs.delete().await;
    theirs.holds("k", "mine").await;
    let rival = json!({"data": {"k": "rival"}, "template": {"metadata": {"name": "t"}}});
    space.templated("rival", rival).await.reason("Ready", "Conflict").await;
    theirs.holds("k", "mine").await;
}

#[tokio::test]
async fn an_output_goes_with_its_object_unless_orphaned_and_is_then_owned_again() {
    let space = space().await;
    let (template, output) = (space.template("t", "1").await, space.output("t"));
    output.holds("k", "1").await;
    // The collector learns of new kinds only every 30 seconds.
    space
        .lab
        .kubectl(&format!("delete templatedsecret t -n {} --cascade=orphan --timeout=90s", space.name))
        .await;
    a_moment().await;
    assert!(output.get().await["metadata"]["ownerReferences"].is_null());

    space.template("t", "2").await;
    output.holds("k", "2").await;
    template.delete().await;
    eventually_within(Duration::from_secs(90), "the output to be collected", async || {
        ensure!(output.get().await.is_null());
        Ok(())
    })
    .await;
}
