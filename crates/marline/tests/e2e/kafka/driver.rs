//! What the driver answers, with no operator around it.

use std::time::Duration;

use futures::future::join_all;
use marline_managed::driver::{Desired, FaultClass, Observed};
use marline_testkit::{eventually, kafka::Relay};

use super::*;

/// Creates or changes a resource, and sends its password whatever a read shows.
pub async fn write(
    connection: &dyn Connection,
    type_name: &str,
    current: Option<&Observed>,
    arguments: Json,
) -> Result<Observed, Fault> {
    let arguments = arguments.as_object().unwrap();
    let all = arguments.keys().cloned().collect();
    let desired = Desired { arguments, enforce: &all, resend: &all };
    let applied = connection.plan(type_name, current, desired).await?.apply.await;
    applied.fault.map_or_else(|| Ok(applied.observed.unwrap()), Err)
}

async fn set_password(
    connection: &dyn Connection,
    current: Option<&Observed>,
    name: &str,
    password: &str,
) -> Observed {
    let arguments = json!({"name": name, "password": password});
    write(connection, "kafka_user", current, arguments).await.map_err(error).unwrap()
}

pub async fn is_unused(connection: &dyn Connection, topic: &str) -> bool {
    let found = connection.import("kafka_topic", topic).await.map_err(error).unwrap().unwrap();
    connection.is_unused("kafka_topic", &found).await
}

fn count(relay: &Relay, request: &str) -> usize {
    relay.requests().iter().filter(|other| *other == request).count()
}

#[tokio::test]
async fn only_a_topic_that_never_had_a_record_is_unused_and_many_are_asked_about_at_once() {
    let kafka = broker().await;
    let relay = Relay::start(kafka).await.unwrap();
    let connection = connect(&relay.credentials()).await.unwrap();
    let names: Vec<String> = (0..20).map(|n| format!("unused-{n}")).collect();
    kafka.create_topics(&names, 2).await.unwrap();
    kafka.produce_to(&names[19], 1).await.unwrap();

    let answers = join_all(names.iter().map(|name| is_unused(&*connection, name))).await;
    assert_eq!(answers, [&[true; 19][..], &[false]].concat());
    assert!(count(&relay, "ListOffsets") < 10, "{:?}", relay.requests());

    let empty = connection.import("kafka_topic", &names[0]).await.map_err(error).unwrap().unwrap();
    assert!(connection.check().await.is_ok());
    relay.set_down(true);
    assert!(!connection.is_unused("kafka_topic", &empty).await && connection.check().await.is_err());
}

#[tokio::test]
async fn a_read_shows_that_another_has_set_the_password() {
    let (kafka, name) = (broker().await, "overwritten");
    let connection = &*connect(&kafka.credentials()).await.unwrap();
    let read = async |known| connection.read("kafka_user", known).await.map_err(error).unwrap().unwrap();
    let has = async |current: &Observed, password: &str| {
        connection.has_login("kafka_user", current, json!({"password": password}).as_object().unwrap()).await
    };
    let first = set_password(connection, None, name, "first").await;
    assert!(read(&first).await == first);
    assert_eq!((has(&first, "first").await, has(&first, "other").await), (Some(true), Some(false)));

    // As after a restore of the record, and then after a change by another tool.
    let second = set_password(connection, Some(&first), name, "second").await;
    assert_eq!(has(&read(&first).await, "first").await, Some(false));
    kafka.set_password(name, "third").await.unwrap();
    let now = read(&second).await;
    assert!(now != second && has(&now, "second").await == Some(false));

    let without_notes = Observed { notes: Json::Null, ..second.clone() };
    assert!(read(&without_notes).await == without_notes && has(&without_notes, "second").await.is_none());
}

#[tokio::test]
async fn every_name_and_password_that_is_taken_logs_in() {
    let kafka = broker().await;
    let connection = &*connect(&kafka.credentials()).await.unwrap();
    let logs_in =
        async |name, password| visit(&kafka.credentials_of("SCRAM-SHA-512", name, password), None).await;
    for (name, password) in [("odd, =2C\t\"name\"", "e\u{301}\u{a0}🔑"), ("CN=odd/name@x", " \\\"\0\n")] {
        set_password(connection, None, name, password).await;
        logs_in(name, password).await.unwrap();
    }

    kafka.set_password("Zoë", "password").await.unwrap();
    assert!(logs_in("Zoë", "password").await.is_err());
    for (name, password) in [("Zoë", "password"), ("nul\0", "password"), ("empty", "")] {
        let written =
            write(connection, "kafka_user", None, json!({"name": name, "password": password})).await;
        assert!(written.is_err_and(|fault| fault.class == FaultClass::Invalid), "{name}");
    }
}

#[tokio::test]
async fn a_throttle_on_topics_holds_up_no_login_and_no_acl() {
    let (kafka, name) = (broker().await, "throttled");
    kafka.throttle(name).await.unwrap();
    kafka.set_password(name, "password").await.unwrap();
    for resource in [("kafka-cluster".into(), [4, 3, 2, 3]), (name.into(), [2, 4, 2, 3])] {
        kafka.create_acl(&format!("User:{name}"), &resource).await.unwrap();
    }
    let relay = Relay::start(kafka).await.unwrap();
    let mut credentials = kafka.credentials_of("SCRAM-SHA-512", name, "password");
    credentials["brokers"] = relay.credentials()["brokers"].take();
    let connection = &*connect(&credentials).await.unwrap();
    let create = |name, partitions| {
        let arguments = json!({"name": name, "partitions": partitions, "replication_factor": 1});
        write(connection, "kafka_topic", None, arguments)
    };

    // This uses up the quota for over a minute.
    create("throttled-large", 100).await.map_err(error).unwrap();
    let others = async {
        eventually("the next create", async || {
            anyhow::ensure!(count(&relay, "CreateTopics") == 2, "not yet");
            Ok(())
        })
        .await;
        set_password(connection, None, "not-throttled", "password").await;
        let acl = json!({"resource_name": "t", "resource_type": "Topic", "resource_principal": "User:not-throttled",
            "resource_host": "*", "resource_operation": "Read", "resource_permission_type": "Allow",
            "resource_pattern_type_filter": "Literal"});
        write(connection, "kafka_acl", None, acl).await.map_err(error).unwrap();
    };
    // After 30 s the driver would give up a connection that the broker has stopped reading.
    tokio::select! {
        _ = create("throttled-next", 1) => panic!("the topic did not wait, or the others waited with it"),
        done = tokio::time::timeout(Duration::from_secs(25), others) => done.unwrap(),
    }
    assert_eq!(count(&relay, "CreateTopics"), 2);
}
