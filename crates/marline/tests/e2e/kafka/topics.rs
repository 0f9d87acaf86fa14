use std::collections::BTreeMap;

use futures::future::join_all;
use marline_testkit::kafka::Relay;

use super::*;

async fn overrides(kafka: &Kafka, name: &str) -> Json {
    json!(kafka.topic(name).await.unwrap().unwrap().overrides)
}

#[tokio::test]
async fn a_topic_follows_its_spec_and_is_never_made_anew() {
    let (space, kafka) = shared().await;
    let name = space.unique("orders");
    let topic = space
        .topic(&name, json!({"forProvider": {"partitions": 2, "config": {"retention.ms": "1000000"}}}))
        .await;
    synced(&topic).await;
    let (made, object) = (kafka.topic(&name).await.unwrap().unwrap(), look(&topic).await);
    assert_eq!(made.overrides, BTreeMap::from([("retention.ms".into(), "1000000".into())]));
    let shown = &object["status"]["atProvider"];
    assert_eq!(
        json!([
            shown["id"],
            shown["partitions"],
            shown["replicationFactor"],
            shown["config"]["cleanup.policy"]
        ]),
        json!([made.id, 2, 1, "delete"])
    );
    assert_eq!(
        (&object["metadata"]["generation"], &object["metadata"]["annotations"][EXTERNAL_NAME]),
        (&json!(1), &json!(name))
    );

    // Drift in its own keys is repaired, and others' keys stay.
    kafka.configure(&name, "retention.ms", "5").await.unwrap();
    kafka.configure(&name, "segment.ms", "77777777").await.unwrap();
    marline_testkit::eventually("the drift to be repaired", async || {
        look(&topic).await;
        let now = overrides(kafka, &name).await;
        anyhow::ensure!(now == json!({"retention.ms": "1000000", "segment.ms": "77777777"}), "{now}");
        Ok(())
    })
    .await;

    edit(&topic, json!({"partitions": 3, "config": {"retention.ms": null, "compression.type": "zstd"}}))
        .await;
    synced(&topic).await;
    assert_eq!(overrides(kafka, &name).await, json!({"compression.type": "zstd", "segment.ms": "77777777"}));

    // What is refused holds nothing else up.
    edit(&topic, json!({"partitions": 1, "config": {"compression.type": "lz4"}})).await;
    topic.says("Synced", "InvalidInput", "spec.forProvider.partitions: the topic has 3 partitions").await;
    topic.reason("Ready", "Available").await;
    assert_eq!(topic.get().await["status"]["atProvider"]["config"]["compression.type"], "lz4");
    edit(&topic, json!({"partitions": 4, "replicationFactor": 2, "config": null})).await;
    topic.says("Synced", "ReconcileError", "spec.forProvider.replicationFactor: 2 replicas need").await;
    assert_eq!(overrides(kafka, &name).await, json!({"segment.ms": "77777777"}));
    edit(&topic, json!({"replicationFactor": 1, "config": {"no.such.key": "1"}})).await;
    topic.says("Synced", "InvalidInput", "Unknown topic config name: no.such.key").await;
    edit(&topic, json!({"config": null})).await;
    synced(&topic).await;
    let kept = kafka.topic(&name).await.unwrap().unwrap();
    assert_eq!((kept.id, kept.replicas.len()), (made.id.clone(), 4));

    kafka.delete_topic(&name).await.unwrap();
    marline_testkit::eventually("the topic to be back", async || {
        anyhow::ensure!(look(&topic).await["status"]["atProvider"]["id"] != made.id, "it has its former id");
        Ok(())
    })
    .await;
    remove(&topic).await;
    assert_eq!(kafka.topic(&name).await.unwrap(), None);
}

#[tokio::test]
async fn what_exists_is_adopted_by_name_and_outlives_one_of_two_claimants() {
    let (space, kafka) = shared().await;
    let [name, other, absent] = ["old", "other", "absent"].map(|name| space.unique(name));
    kafka.create_topics(&[name.clone(), other.clone()], 1).await.unwrap();
    let first = space.topic(&name, json!({})).await;
    first.says("Synced", "Conflict", EXTERNAL_NAME).await;
    first.annotate(EXTERNAL_NAME, &*name).await;
    synced(&first).await;
    let id = kafka.topic(&name).await.unwrap().unwrap().id;
    assert_eq!(first.get().await["status"]["atProvider"]["id"], id);
    assert_eq!(kafka.produce(&name).await.unwrap(), 0);

    // Another address and another login lead to the same cluster.
    space.kafka_config("tls", &connections::over_tls(kafka, json!({"ca": kafka.authority()}))).await;
    let second = space.topic_with(named("second", &name), own_config("tls")).await;
    second.says("Synced", "Conflict", "belongs to Topic").await;
    remove(&first).await;
    synced(&second).await;
    assert_eq!(second.get().await["status"]["atProvider"]["id"], id);
    assert_eq!(kafka.produce(&name).await.unwrap(), 1);
    second.annotate(ALLOW_DELETE, "true").await;
    remove(&second).await;
    assert_eq!(kafka.topic(&name).await.unwrap(), None);

    let orphan = space.global().topic(&other, json!({"deletionPolicy": "Orphan"})).await;
    synced(&orphan).await;
    remove(&orphan).await;
    assert!(kafka.topic(&other).await.unwrap().is_some());

    let observer = space.topic(&absent, json!({"managementPolicies": ["Observe"]})).await;
    observer.says("Synced", "ReconcileError", "does not exist").await;
    remove(&observer).await;
    assert_eq!(kafka.topic(&absent).await.unwrap(), None);
}

#[tokio::test]
async fn a_bad_topic_fails_alone_with_the_brokers_reason() {
    let (space, kafka) = shared().await;
    let name = |name| space.unique(name);
    let cases = [
        ("no spaces".to_owned(), json!({}), "InvalidInput", "INVALID_TOPIC_EXCEPTION: Topic name is invalid"),
        (
            name("key"),
            json!({"config": {"no.such": "1"}}),
            "InvalidInput",
            "config: INVALID_CONFIG: Unknown topic config name",
        ),
        (name("value"), json!({"config": {"retention.ms": "soon"}}), "InvalidInput", "Invalid value soon"),
        (
            name("long"),
            json!({"config": {"cleanup.policy": "x".repeat(40_000)}}),
            "InvalidInput",
            "more than 32767 bytes",
        ),
        (
            name("factor"),
            json!({"replicationFactor": 3}),
            "ReconcileError",
            "replicationFactor: INVALID_REPLICATION_FACTOR",
        ),
        (name("wide"), json!({"partitions": 20_000}), "InvalidInput", "POLICY_VIOLATION"),
        (name("good"), json!({}), "ReconcileSuccess", ""),
    ];
    let check = async |(n, (name, arguments, reason, text)): (usize, &(String, Json, &str, &str))| {
        let topic = space.topic_with(named(&format!("t{n}"), name), json!({"forProvider": arguments})).await;
        topic.says("Synced", reason, text).await;
        assert_eq!(kafka.topics().await.unwrap().contains(name), text.is_empty());
        remove(&topic).await;
    };
    join_all(cases.iter().enumerate().map(check)).await;

    for (partitions, factor, field) in
        [(json!(1), 65_537, "replicationFactor"), (json!(0), 1, "partitions"), (json!(1.5), 1, "partitions")]
    {
        let spec = json!({"forProvider": {"partitions": partitions, "replicationFactor": factor}});
        assert!(space.refusal(TOPICS, "Topic", spec).await.contains(field));
    }
}

#[tokio::test]
async fn a_topic_that_matches_is_left_alone_even_by_a_broker_that_is_behind() {
    let (space, kafka) = shared().await;
    let (relay, name) = (Relay::start(kafka).await.unwrap(), space.unique("still"));
    space.kafka_config("relay", &relay.credentials()).await;
    let mut spec = own_config("relay");
    spec["forProvider"]["config"] = json!({"min.cleanable.dirty.ratio": "0.00010", "cleanup.policy": "compact, delete", "preallocate": "FALSE"});
    let topic = space.topic(&name, spec).await;
    synced(&topic).await;
    let before = look(&topic).await["status"]["conditions"].take();

    relay.set_behind(true);
    let asked = relay.requests().len();
    let catch_up = async {
        tokio::time::sleep(std::time::Duration::from_secs(5)).await;
        relay.set_behind(false);
    };
    assert_eq!(tokio::join!(look(&topic), catch_up).0["status"]["conditions"], before);
    assert!(relay.requests()[asked..].contains(&"CreateTopics".into()), "the controller was not asked");
    assert!(!relay.requests().contains(&"IncrementalAlterConfigs".into()));
    let events = space.handle("v1", "Event", "").get().await;
    assert!(events["items"].as_array().unwrap().iter().all(|event| event["type"] == "Normal"), "{events}");
    remove(&topic).await;
}
