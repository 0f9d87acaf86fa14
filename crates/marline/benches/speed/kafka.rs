//! 1,000 Kafka topics: how fast they are Ready, and what they cost afterwards.
//!
//! Every round has servers of its own, since a broker slows down as it fills.

use std::{
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use http::Method;
use kube::Client;
use marline_api::{
    Json,
    managed::{EXTERNAL_NAME, FINALIZER, POLL_INTERVAL},
    mapping::Mapping,
    provider,
    resource::{Resource, Scope},
};
use marline_testkit::{
    Cluster, Handle, Process, Scratch, eventually,
    kafka::{Kafka, Relay},
};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    Setup,
    lab::{Lab, NAMESPACE, concurrently, object, secret},
    roles::watch_providers,
    samples::Samples,
    table::{Row, Target},
    watch::Watch,
};

const TOPICS: &str = "topic.kafka.m.crossplane.io/v1alpha1";
const CONFIGS: &str = "kafka.m.crossplane.io/v1alpha1";
const ROUNDS: usize = 3;
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);
const HANDFUL: usize = 5;

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let (count, peer) = (setup.size(1000), setup.peer("provider-kafka"));
    let [mut marline, mut floor, mut lifted, mut default] = std::array::from_fn(|_| Samples::default());
    let (costs, written) =
        Lab::measure_on(Cluster::start_audited().await?, async |lab| at_rest(lab, count).await).await?;
    for round in 1..=ROUNDS {
        marline.record(round, Lab::measure(async |lab| with_marline(lab, count).await).await?);
        floor.record(round, bare(&written, count).await?);
        if let Some(peer) = peer {
            lifted.record(round, with_peer(peer, &["--max-reconcile-rate=1000"], count).await?);
        }
    }
    let work = format!("{count} Topics applied until Ready");
    let mut rows = vec![Row::timed(&work, &marline, ("the same writes, bare", &floor), Target::Within(2.0))];
    if let Some(peer) = peer {
        // Its rate limit sets the pace, so one round tells all.
        default.record(1, with_peer(peer, &[], count).await?);
        rows.push(Row::timed(&work, &marline, ("provider-kafka", &default), Target::Faster(10.0)));
        rows.push(Row::timed(
            &work,
            &marline,
            ("provider-kafka, limits lifted", &lifted),
            Target::Faster(2.0),
        ));
    }
    rows.extend(costs);
    Ok(rows)
}

/// What the operator wrote for one Topic.
struct Written {
    status: Json,
    state: Json,
}

async fn at_rest(lab: &Lab, count: usize) -> Result<(Vec<Row>, Written)> {
    let kafka = Kafka::start().await?;
    let relay = Relay::start(&kafka).await?;
    serve(lab, &relay.credentials()).await?;
    let (names, annotations) = (names("topic", count), json!({POLL_INTERVAL: format!("{SWEEP_INTERVAL:?}")}));
    until_ready(&lab.client, &kafka, &names, apply(&lab.client, &names, &annotations)).await?;

    // From midway between two sweeps to the same point after the next.
    sleep(SWEEP_INTERVAL * 3 / 2).await;
    lab.settle().await?;
    let seen = relay.requests().len();
    eventually("a sweep", async || relay.requests().get(seen).map(drop).context("none yet")).await;
    sleep(SWEEP_INTERVAL / 2).await;
    let (asked, earlier) = (relay.requests().len(), lab.cluster.operator_requests().len());
    sleep(SWEEP_INTERVAL).await;
    let requests = relay.requests().len() - asked;
    let writes = lab.cluster.operator_requests().into_iter().skip(earlier);
    let writes = writes.filter(|request| {
        !["get", "list", "watch"].contains(&&*request.verb) && request.resource != "leases"
    });
    let rows = vec![
        Row::at_most(&format!("Requests to Kafka for a drift sweep of {count} topics"), requests, HANDFUL),
        Row::none("… and API writes", writes.count()),
        Row::memory(&format!("Memory with {count} Topics, after sweeps"), lab.operator.resident(), 60.0),
    ];

    // A sweep that saw nothing would be cheap too.
    let last = Handle::new(&lab.client, TOPICS, "Topic", NAMESPACE, &names[count - 1]);
    kafka.configure(&last.name, "segment.ms", "77777777").await?;
    let mut topic = last
        .until("shows drift", |topic| topic["status"]["atProvider"]["config"]["segment.ms"] == "77777777")
        .await;
    let states = Handle::new(&lab.client, "v1", "Secret", "marline-system", "").get().await;
    let is_of_topic = |state: &&Json| state["metadata"]["annotations"].to_string().contains(&last.name);
    let state = states["items"].as_array().into_iter().flatten().find(is_of_topic).context("no state")?;
    Ok((rows, Written { status: topic["status"].take(), state: state.clone() }))
}

async fn with_marline(lab: &Lab, count: usize) -> Result<Duration> {
    let kafka = Kafka::start().await?;
    serve(lab, &kafka.credentials()).await?;
    warmed_up(&lab.client, &kafka, count, async |names| apply(&lab.client, names, &json!({})).await).await
}

async fn with_peer(program: &Path, arguments: &[&str], count: usize) -> Result<Duration> {
    let ((cluster, client, kafka), folder) = (without_operator().await?, Scratch::new()?);
    let mut command = Command::new(program);
    command.args(arguments).env_clear().env("KUBECONFIG", cluster.operator_kubeconfig(None));
    let peer = Process::spawn(command, &folder.join("log"))?;
    let time = warmed_up(&client, &kafka, count, async |names| apply(&client, names, &json!({})).await).await;
    time.with_context(|| format!("provider-kafka's log: {:.2000}", peer.log()))
}

/// The operator's writes for each Topic, after one request that creates them all. Its events are left out,
/// since nothing waits for them.
async fn bare(written: &Written, count: usize) -> Result<Duration> {
    let (_cluster, client, kafka) = without_operator().await?;
    let write = async |name: &String| {
        let at = |api_version, kind, name| Handle::new(&client, api_version, kind, NAMESPACE, name);
        let (topic, merge) = (at(TOPICS, "Topic", name), "application/merge-patch+json");
        let mut state = written.state.clone();
        state["metadata"] = json!({"name": name, "annotations": state["metadata"]["annotations"]});
        let intent =
            json!({"metadata": state["metadata"], "type": state["type"], "stringData": {"state.json": name}});

        topic.send(Method::PATCH, "", merge, &json!({"metadata": {"finalizers": [FINALIZER]}})).await?;
        at("v1", "Secret", "").send(Method::POST, "", "application/json", &intent).await?;
        at("v1", "Secret", name).send(Method::PATCH, "", merge, &state).await?;
        topic
            .send(Method::PATCH, "", merge, &json!({"metadata": {"annotations": {EXTERNAL_NAME: name}}}))
            .await?;
        topic.send(Method::PATCH, "/status", merge, &json!({"status": written.status})).await?;
        Ok(())
    };
    let work = async |names: &[String]| {
        tokio::try_join!(apply(&client, names, &Json::Null), kafka.create_topics(names, 1))?;
        concurrently(names.iter().map(write)).await
    };
    warmed_up(&client, &kafka, count, work).await
}

/// The time that `work` takes to make `count` Topics Ready, after a few that do not count.
async fn warmed_up(
    client: &Client,
    kafka: &Kafka,
    count: usize,
    work: impl AsyncFn(&[String]) -> Result<()>,
) -> Result<Duration> {
    let (first, names) = (names("first", count.div_ceil(50)), names("topic", count));
    until_ready(client, kafka, &first, work(&first)).await?;
    sleep(Duration::from_secs(2)).await;
    until_ready(client, kafka, &names, work(&names)).await
}

async fn until_ready(
    client: &Client,
    kafka: &Kafka,
    names: &[String],
    work: impl Future<Output = Result<()>>,
) -> Result<Duration> {
    let mut watch =
        Watch::open(client, &Resource::new(TOPICS, "Topic", Scope::Namespaced).collection(NAMESPACE)).await?;
    let start = Instant::now();
    work.await?;
    let end = watch.ready(names.len(), names[0].trim_end_matches('0')).await?;
    let made = kafka.topics().await?;
    ensure!(names.iter().all(|name| made.contains(name)), "a Topic is Ready, but the broker lacks it");
    Ok(end - start)
}

async fn apply(client: &Client, names: &[String], annotations: &Json) -> Result<()> {
    let apply = async |name: &String| {
        let arguments =
            json!({"partitions": 1, "replicationFactor": 1, "config": {"retention.ms": "86400000"}});
        let mut topic = object(TOPICS, "Topic", name, json!({"forProvider": arguments}));
        topic["metadata"]["annotations"] = annotations.clone();
        Handle::apply(client, &topic).await.map(drop)
    };
    concurrently(names.iter().map(apply)).await
}

fn names(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("{prefix}-{n}")).collect()
}

async fn serve(lab: &Lab, credentials: &Json) -> Result<()> {
    let mut providers = watch_providers(lab).await?;
    let spec = json!({"source": "builtin/kafka"});
    lab.apply(&json!({"apiVersion": "marline.dev/v1alpha1", "kind": "Provider", "metadata": {"name": "kafka"}, "spec": spec})).await?;
    providers.ready(1, "kafka").await?;
    configure(&lab.client, credentials).await
}

async fn configure(client: &Client, credentials: &Json) -> Result<()> {
    Handle::apply(client, &secret("kafka", &credentials.to_string())).await?;
    let reference = json!({"namespace": NAMESPACE, "name": "kafka", "key": "password"});
    let spec = json!({"credentials": {"source": "Secret", "secretRef": reference}});
    let config = json!({"apiVersion": CONFIGS, "kind": "ClusterProviderConfig", "metadata": {"name": "default"}, "spec": spec});
    Handle::apply(client, &config).await.map(drop)
}

/// A broker, and a control plane with Marline's CRDs, so that a write costs everyone the same. provider-kafka
/// also needs kinds for its usages.
async fn without_operator() -> Result<(Cluster, Client, Kafka)> {
    let (cluster, kafka) = tokio::try_join!(Cluster::start(), Kafka::start())?;
    let spec = provider::Spec::new("builtin/kafka", "", Vec::new());
    let mapping = Mapping::parse(spec.shipped_mapping())?;
    let (client, (catalog, _)) = (cluster.client().await, marline_kafka::load(spec, mapping)?);
    for resource in catalog.resources() {
        let mut crd = marline_schema::provider_crd(&catalog, resource);
        Handle::apply(&client, &crd).await?;
        if catalog.configs.contains(resource) {
            let usage = Resource::new(
                &resource.api_version(),
                &format!("{}Usage", resource.kind.name),
                resource.scope,
            );
            crd["metadata"]["name"] = json!(usage.crd().name);
            crd["spec"]["names"] = json!({"kind": usage.kind.name, "plural": usage.plural});
            crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
                json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
            Handle::apply(&client, &crd).await?;
        }
    }
    cluster.kubectl(&["wait", "--for=condition=Established", "crds", "--all"], "").await?;
    configure(&client, &kafka.credentials()).await?;
    Ok((cluster, client, kafka))
}
