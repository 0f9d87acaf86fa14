use anyhow::ensure;
use futures::future::join_all;
use marline_testkit::{eventually, kafka::Relay};

use super::*;

// The codes of Kafka's protocol.
const TOPIC: i8 = 2;
const LITERAL: i8 = 3;
const ALL: i8 = 2;
const READ: i8 = 3;
const WRITE: i8 = 4;
const DENY: i8 = 2;
const ALLOW: i8 = 3;

/// The spec of an ACL that lets the namespace's user read the topic `t`, unless `more` says otherwise.
fn spec(space: &Space, more: Json) -> Json {
    let binding = json!({
        "resourceName": "t",
        "resourceType": "Topic",
        "resourcePrincipal": principal(space),
        "resourceHost": "*",
        "resourceOperation": "Read",
        "resourcePermissionType": "Allow",
        "resourcePatternTypeFilter": "Literal",
    });
    json!({"forProvider": completed(more, &binding)})
}

fn principal(space: &Space) -> String {
    format!("User:{}", space.name)
}

fn external_name(space: &Space, operation: &str, permission: &str) -> String {
    format!(
        r#"{{"ResourceName":"t","ResourceType":"Topic","ResourcePrincipal":"{}","ResourceHost":"*","ResourceOperation":"{operation}","ResourcePermissionType":"{permission}","ResourcePatternTypeFilter":"Literal"}}"#,
        principal(space)
    )
}

async fn acl(space: &Space, name: &str, more: Json) -> Handle {
    space.make(ACLS, "AccessControlList", name, spec(space, more)).await
}

/// The operation and the permission of each binding of the namespace's user.
async fn standing(kafka: &Kafka, space: &Space) -> Vec<[i8; 2]> {
    kafka.acls(&principal(space)).await.unwrap().iter().map(|(_, codes)| [codes[2], codes[3]]).collect()
}

#[tokio::test]
async fn every_resource_pattern_and_operation_arrives_as_itself() {
    let (space, kafka) = shared().await;
    let operations = "All Read Write Create Delete Alter Describe ClusterAction DescribeConfigs AlterConfigs IdempotentWrite";
    let (mut specs, mut expected) = (Vec::new(), Vec::new());
    for (n, operation) in (0..).zip(operations.split(' ')) {
        let (resource, is_prefix) =
            (["Topic", "Group", "Cluster", "TransactionalID"][n as usize % 4], n % 4 != 2 && n > 3);
        let pattern = if is_prefix { "Prefixed" } else { "Literal" };
        specs.push(json!({"resourceName": "a\"<b", "resourceType": resource, "resourcePatternTypeFilter": pattern, "resourceOperation": operation}));
        let name = if resource == "Cluster" { "kafka-cluster" } else { "a\"<b" };
        expected.push((name.to_owned(), [TOPIC + n % 4, LITERAL + i8::from(is_prefix), ALL + n, ALLOW]));
    }
    let acls = join_all(
        specs.into_iter().enumerate().map(async |(n, more)| acl(&space, &format!("a{n}"), more).await),
    )
    .await;
    join_all(acls.iter().map(synced)).await;
    expected.sort();
    assert_eq!(kafka.acls(&principal(&space)).await.unwrap(), expected);
    join_all(acls.iter().map(remove)).await;
    assert!(standing(kafka, &space).await.is_empty());

    for (field, value) in [
        ("resourceType", "Any"),
        ("resourceOperation", "Unknown"),
        ("resourcePermissionType", "Any"),
        ("resourcePatternTypeFilter", "Match"),
    ] {
        assert!(
            space
                .refusal(ACLS, "AccessControlList", spec(&space, json!({field: value})))
                .await
                .contains(field)
        );
    }
}

#[tokio::test]
async fn a_deny_refuses_a_client_and_reports_the_allow_under_it() {
    let (space, kafka) = shared().await;
    kafka.set_password(&space.name, "secret").await.unwrap();
    kafka.create_acl(&principal(&space), &("t".into(), [TOPIC, LITERAL, ALL, ALLOW])).await.unwrap();
    let client = kafka.credentials_of("SCRAM-SHA-512", &space.name, "secret");
    visit(&client, Some("t")).await.unwrap();

    let deny = spec(&space, json!({"resourceOperation": "All", "resourcePermissionType": "Deny"}));
    let deny = space
        .make_with(ACLS, "AccessControlList", named("deny", &external_name(&space, "All", "Deny")), deny)
        .await;
    deny.says("Synced", "ReconcileSuccess", "an Allow binding stands").await;
    assert!(space.event("ExternalResourceWarning").await.contains("an Allow binding stands"));
    assert_eq!(visit(&client, Some("t")).await.unwrap_err().to_string(), "TOPIC_AUTHORIZATION_FAILED");

    assert_eq!(standing(kafka, &space).await, [[ALL, DENY], [ALL, ALLOW]]);
    remove(&deny).await;
    assert_eq!(standing(kafka, &space).await, [[ALL, ALLOW]]);
}

#[tokio::test]
async fn an_edit_adds_before_it_removes_and_a_binding_goes_with_its_last_user() {
    let (space, kafka) = shared().await;
    let relay = Relay::start(kafka).await.unwrap();
    space.kafka_config("relay", &relay.credentials()).await;
    let first = space
        .make(
            ACLS,
            "AccessControlList",
            "first",
            completed(own_config("relay"), &spec(&space, json!({}))).into(),
        )
        .await;
    synced(&first).await;
    assert_eq!(
        first.get().await["metadata"]["annotations"][EXTERNAL_NAME],
        external_name(&space, "Read", "Allow")
    );

    edit(&first, json!({"resourcePrincipal": "nobody"})).await;
    first.says("Synced", "InvalidInput", "principal").await;
    assert_eq!(standing(kafka, &space).await, [[READ, ALLOW]]);
    let asked = relay.requests().len();
    edit(&first, json!({"resourcePrincipal": principal(&space), "resourceOperation": "Write"})).await;
    synced(&first).await;
    assert_eq!(standing(kafka, &space).await, [[WRITE, ALLOW]]);
    let mut changes = relay.requests().split_off(asked);
    changes.retain(|name| !name.starts_with("Describe"));
    // The refused binding may have been tried once more.
    changes.dedup();
    assert_eq!(changes, ["CreateAcls", "DeleteAcls"]);

    let [second, third, fourth] =
        ["second", "third", "fourth"].map(|name| acl(&space, name, json!({"resourceOperation": "Write"})));
    let (second, third, fourth) = tokio::join!(second, third, fourth);
    join_all([&second, &third, &fourth].map(synced)).await;
    remove(&first).await;
    edit(&second, json!({"resourceOperation": "Read"})).await;
    synced(&second).await;
    assert_eq!(standing(kafka, &space).await, [[READ, ALLOW], [WRITE, ALLOW]]);
    join_all([&third, &fourth].map(remove)).await;
    assert_eq!(standing(kafka, &space).await, [[READ, ALLOW]]);
}

#[tokio::test]
async fn a_binding_is_adopted_by_its_name_even_if_the_spec_has_moved_on() {
    let (space, kafka) = shared().await;
    for operation in [READ, WRITE] {
        kafka
            .create_acl(&principal(&space), &("t".into(), [TOPIC, LITERAL, operation, ALLOW]))
            .await
            .unwrap();
    }
    let (name, read) = (external_name(&space, "Read", "Allow"), acl(&space, "read", json!({})).await);
    read.says("Synced", "Conflict", &name).await;
    read.annotate(EXTERNAL_NAME, name).await;
    synced(&read).await;

    let edited = named("edited", &external_name(&space, "Write", "Allow"));
    synced(
        &space
            .make_with(ACLS, "AccessControlList", edited, spec(&space, json!({"resourceOperation": "All"})))
            .await,
    )
    .await;
    eventually("the former binding to go", async || {
        ensure!(standing(kafka, &space).await == [[ALL, ALLOW], [READ, ALLOW]], "it stands");
        Ok(())
    })
    .await;
}
