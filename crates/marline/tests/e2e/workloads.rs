//! Restarting workloads. No pod runs, so a rollout is a change to the pod template.

use std::{collections::BTreeSet, pin::pin};

use futures::TryStreamExt;
use kube::api::WatchEvent;
use marline_api::workload::{BASELINE, RELOAD, RESTARTED_AT};
use marline_testkit::Handle;

use crate::lab::*;

/// A workload, and the version at which Marline had first seen it.
pub struct Workload {
    pub handle: Handle,
    space: Space,
    since: String,
}

pub fn manifest(kind: &str, name: &str, annotations: Json, mut pod: Json) -> Json {
    pod["containers"] = json!([marline_api::form::completed(
        pod["containers"][0].take(),
        &json!({"name": "app", "image": "app"})
    )]);
    let labels = json!({"app": name});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "annotations": annotations}, "spec": spec})
}

/// A pod that has all of each Secret in its environment.
pub fn reading(secrets: &[&str]) -> Json {
    json!({"containers": [{"envFrom": secrets.iter().map(|name| json!({"secretRef": {"name": name}})).collect::<Json>()}]})
}

impl Workload {
    /// Applies a Deployment that opts in, and waits until Marline has seen it.
    pub async fn new(space: &Space, name: &str, pod: Json) -> Self {
        Self::seen(space, space.apply(manifest("Deployment", name, json!({RELOAD: "true"}), pod)).await).await
    }

    pub async fn seen(space: &Space, handle: Handle) -> Self {
        let seen =
            handle.until("has a baseline", |it| it["metadata"]["annotations"][BASELINE].is_string()).await;
        assert!(restarted_at(&seen).is_none(), "it rolled at first sight");
        Self {
            handle,
            space: space.clone(),
            since: seen["metadata"]["resourceVersion"].as_str().unwrap().to_owned(),
        }
    }

    /// Waits for its `count`th rollout, and then a moment for one too many.
    pub async fn has_rolled(&self, count: usize) {
        if count > 0 {
            marline_testkit::eventually("a rollout", async || {
                anyhow::ensure!(self.rollouts().await >= count, "too few");
                Ok(())
            })
            .await;
        }
        a_moment().await;
        assert_eq!(self.rollouts().await, count, "rollouts of {}", self.handle.name);
    }

    /// Replays its history, so that two rollouts in quick succession count as two.
    pub async fn rollouts(&self) -> usize {
        let version = self.handle.get().await["metadata"]["resourceVersion"].take();
        let (collection, name) = self.handle.path.rsplit_once('/').unwrap();
        let query = format!("watch=1&fieldSelector=metadata.name={name}&resourceVersion={}", self.since);
        let request = http::Request::get(format!("{collection}?{query}")).body(Vec::new()).unwrap();
        let client = self.space.lab.cluster.client().await;
        let mut events = pin!(client.request_events::<Json>(request).await.unwrap());
        let (mut marks, mut reached) = (BTreeSet::new(), Json::from(self.since.as_str()));
        while reached != version {
            let Some(WatchEvent::Modified(object)) = events.try_next().await.unwrap() else {
                panic!("history is lost")
            };
            marks.extend(restarted_at(&object));
            reached = object["metadata"]["resourceVersion"].clone();
        }
        marks.len()
    }
}

fn restarted_at(workload: &Json) -> Option<String> {
    workload["spec"]["template"]["metadata"]["annotations"][RESTARTED_AT].as_str().map(str::to_owned)
}

async fn config_map(space: &Space, name: &str, value: &str) -> Handle {
    space.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"k": value}})).await
}

#[tokio::test]
async fn each_kind_rolls_for_the_data_that_it_uses_and_for_nothing_else() {
    let space = space().await;
    let (secret, pull) = (space.secret("db", "used", "1").await, space.secret("pull", "k", "1").await);
    config_map(&space, "settings", "1").await;
    let variable = json!({"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": "used"}}});
    let pod = json!({
        "initContainers": [{"name": "init", "image": "init", "env": [variable]}],
        "containers": [{"volumeMounts": [{"name": "all", "mountPath": "/all"}]}],
        "volumes": [{"name": "all", "projected": {"sources": [{"configMap": {"name": "settings"}}]}}],
        "imagePullSecrets": [{"name": "pull"}],
    });
    let manifests = ["Deployment", "StatefulSet", "DaemonSet"]
        .map(|kind| manifest(kind, "web", json!({RELOAD: "true"}), pod.clone()));
    let mut workloads = Vec::new();
    for manifest in &manifests {
        workloads.push(Workload::seen(&space, space.apply(manifest.clone()).await).await);
    }
    let bystander = space
        .apply(manifest("Deployment", "other", json!({"reloader.stakater.com/auto": "true"}), pod))
        .await;
    let all_have_rolled =
        async |count| futures::future::join_all(workloads.iter().map(|it| it.has_rolled(count))).await;

    secret.set("unused", "1").await;
    secret.annotate("note", "new").await;
    secret.delete().await;
    let secret = space.secret("db", "used", "1").await;
    all_have_rolled(0).await;

    secret.set("used", "2").await;
    all_have_rolled(1).await;
    assert!(space.event("Restarted").await.contains("/db'"));
    config_map(&space, "settings", "2").await;
    all_have_rolled(2).await;
    pull.set("k", "2").await;
    all_have_rolled(3).await;

    let template = workloads[0].handle.get().await["spec"]["template"].take();
    for manifest in &manifests {
        space.apply(manifest.clone()).await;
        let apply = ["apply", "--namespace", &space.name, "--filename", "-"];
        space.lab.cluster.kubectl(&apply, &manifest.to_string()).await.unwrap();
    }
    all_have_rolled(3).await;
    assert_eq!(workloads[0].handle.get().await["spec"]["template"], template);
    assert_eq!(bystander.get().await["metadata"]["generation"], 1);
}

#[tokio::test]
async fn pods_that_could_not_start_again_are_left_running() {
    let space = space().await;
    let (lost, changed) = (space.secret("lost", "k", "1").await, space.secret("changed", "k", "1").await);
    let web = Workload::new(&space, "web", reading(&["lost", "changed"])).await;
    lost.delete().await;
    changed.set("k", "2").await;
    assert!(space.event("SourceNotFound").await.contains("new pods could not start"));
    web.has_rolled(0).await;
    space.secret("lost", "k", "2").await;
    web.has_rolled(1).await;
}

#[tokio::test]
async fn one_write_rolls_once_through_any_number_of_templates() {
    let space = space().await;
    let source = space.secret("source", "k", "0").await;
    let chain = ["source", "a", "b", "c", "d"];
    for pair in chain.windows(2) {
        space.template(pair[1], &format!("$({} > k)", pair[0])).await;
    }
    space.template("both", "$(source > k) $(d > k)").await;
    space.template("broken", "$(source > k)").await.reason("Ready", "UpToDate").await;
    space.template("broken", "$(source > k) $(missing > k)").await.reason("Ready", "SourceNotFound").await;
    space.output("both").holds("k", "0 0").await;
    let web = Workload::new(&space, "web", reading(&["source", "b", "d", "both", "broken"])).await;
    for round in 1..=3 {
        source.set("k", round.to_string()).await;
        space.output("both").holds("k", format!("{round} {round}")).await;
        web.has_rolled(round).await;
    }
}

#[tokio::test]
async fn restarts_of_the_operator_roll_only_what_changed_meanwhile_and_reloaders_annotations_count() {
    let lab = Lab::bare().await;
    let space = lab.space().await;
    let (secret, _) = (space.secret("db", "k", "1").await, space.secret("still", "k", "1").await);
    config_map(&space, "app-one", "1").await;
    let apply = async |name: &str, annotations, secret| {
        space.apply(manifest("Deployment", name, annotations, reading(&[secret]))).await
    };
    let mut handles = Vec::new();
    for n in 0..20 {
        handles.push(
            apply(&format!("web{n}"), json!({RELOAD: "true"}), if n == 0 { "db" } else { "still" }).await,
        );
    }
    let pattern = json!({"configmap.reloader.stakater.com/reload": "app-config[, app-.*"});
    let pause =
        json!({"reloader.stakater.com/auto": "true", "deployment.reloader.stakater.com/pause-period": "3s"});
    handles.extend([apply("searching", pattern, "still").await, apply("pausing", pause, "db").await]);
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "job", "image": "job", "envFrom": [{"configMapRef": {"name": "app-one"}}]}]});
    let nightly = json!({"schedule": "0 0 * * *", "suspend": true, "jobTemplate": {"spec": {"template": {"spec": pod}}}});
    let opted_in =
        json!({"name": "nightly", "annotations": {RELOAD: "true", "reloader.stakater.com/auto": "true"}});
    space.make_with("batch/v1", "CronJob", opted_in, nightly).await;

    let start = async || lab.start_flagged("--reloader-annotations").await;
    start().await;
    let all =
        futures::future::join_all(handles.into_iter().map(|handle| Workload::seen(&space, handle))).await;
    let [web, still @ .., searching, pausing] = &all[..] else { unreachable!() };
    assert!(space.event("InvalidInput").await.contains("'app-config[' is not a usable regular expression"));
    let before = lab.settle().await;
    for _ in 0..2 {
        lab.stop().await;
        start().await;
        lab.settle().await;
    }
    assert_eq!(lab.writes(before).iter().find(|write| !write.contains("events")), None);

    lab.stop().await;
    secret.set("k", "2").await;
    secret.set("k", "3").await;
    start().await;
    pausing
        .handle
        .until("is put off", |it| {
            it["metadata"]["annotations"][BASELINE].to_string().contains("due") || restarted_at(it).is_some()
        })
        .await;
    lab.crash().await;
    start().await;
    tokio::join!(web.has_rolled(1), pausing.has_rolled(1));
    assert_eq!(pausing.handle.get().await["spec"]["paused"], Json::Null);

    config_map(&space, "app-one", "2").await;
    searching.has_rolled(1).await;
    config_map(&space, "app-two", "1").await;
    searching
        .handle
        .until("follows the new one", |it| {
            it["metadata"]["annotations"][BASELINE].to_string().contains("app-two")
        })
        .await;
    config_map(&space, "app-two", "2").await;
    searching.has_rolled(2).await;
    for workload in still {
        assert_eq!(restarted_at(&workload.handle.get().await), None);
    }
    assert_eq!(space.handle("batch/v1", "Job", "").get().await["items"], json!([]));
}
