use std::sync::Arc;

use marline_cty::{Path, Value};
use marline_tfplugin::{Error, Instance};
use serde_json::json;
use tokio::task::JoinSet;

use crate::{POSTGRESQL, RANDOM, Subject, TLS};

fn result(instance: &Instance) -> &str {
    instance.value.attribute("result").as_str().unwrap()
}

#[tokio::test]
async fn a_created_resource_survives_storage_and_a_new_process() {
    let first = Subject::new(RANDOM, "random_string").await;
    let plan = first.plan(None, json!({"length": "12"})).await;
    assert_eq!(plan.planned.attribute("result"), &Value::Unknown);
    let created = first.apply(&plan).await.unwrap();
    assert_eq!(result(&created).len(), 12);
    let schema = first.resource().schema;
    let stored = schema.block.ty().encode_state(&created.value).unwrap();

    // This provider lets a process do without the schema call.
    assert!(first.schema.schema_optional);
    let second = Subject { plugin: crate::launch(RANDOM, &[]).await, schema: first.schema.clone(), ..first };
    second.configure(json!({})).await.unwrap();
    let resource = second.resource();
    let value = second.plugin.upgrade(resource, resource.schema.version, stored.as_bytes()).await.unwrap();
    let read = second.plugin.read(resource, &Instance { value, ..created.clone() }).await.unwrap().unwrap();

    assert_eq!(read, created);
    let plan = second.plan(Some(&read), json!({"length": 12})).await;
    assert_eq!(second.changed(&read, &plan), [""; 0]);
    assert_eq!(plan.requires_replace, []);
}

#[tokio::test]
async fn old_state_is_upgraded_and_newer_state_refused() {
    let random = Subject::new(RANDOM, "random_string").await;
    let resource = random.resource();
    let old = br#"{"id": "abc", "result": "abc", "length": 3, "number": false}"#;

    let value = random.plugin.upgrade(resource, 1, old).await.unwrap();
    assert_eq!(value.attribute("numeric"), &Value::Bool(false));
    let error = random.plugin.upgrade(resource, 3, old).await.unwrap_err();
    assert_eq!(error.to_string(), "the state has schema version 3, but this provider only knows up to 2");
}

#[tokio::test]
async fn an_update_keeps_what_was_computed() {
    let random = Subject::new(RANDOM, "random_string").await;
    let created = random.create(json!({"length": 12})).await;

    // A keeper that is null changes the state without forcing a new result.
    let plan = random.plan(Some(&created), json!({"length": 12, "keepers": {"k": null}})).await;
    assert_eq!(random.changed(&created, &plan), ["keepers"]);
    assert_eq!(plan.requires_replace, []);
    let updated = random.apply(&plan).await.unwrap();
    assert_eq!(updated.value.attribute("keepers").to_plain_json(), json!({"k": null}));
    assert_eq!(result(&updated), result(&created));
}

#[tokio::test]
async fn a_replacement_is_a_destroy_and_a_create() {
    let random = Subject::new(RANDOM, "random_string").await;
    let created = random.create(json!({"length": 12})).await;

    let plan = random.plan(Some(&created), json!({"length": 13})).await;
    assert_eq!(plan.requires_replace, [Path::default().attribute("length")]);
    let in_place = random.plugin.apply(random.resource(), &plan).await;
    assert!(matches!(in_place.error, Some(Error::RequiresReplace(_))), "{in_place:?}");

    assert!(random.schema.plan_destroy);
    let destroy = random.plugin.plan(random.resource(), Some(&created), None).await.unwrap();
    assert_eq!(random.apply(&destroy).await, None);
    assert_eq!(result(&random.create(json!({"length": 13})).await).len(), 13);
}

#[tokio::test]
async fn a_destroy_is_planned_without_a_provider_that_has_no_say() {
    let postgresql = Subject::unconfigured(POSTGRESQL, "postgresql_role").await;
    let resource = postgresql.resource();
    let value = resource.schema.block.conform(&json!({"id": "app", "name": "app"})).unwrap();
    let prior = Instance { value, private: Vec::new(), identity: None };
    let pid = rustix::process::Pid::from_raw(postgresql.plugin.pid() as i32).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();

    let plan = postgresql.plugin.plan(resource, Some(&prior), None).await.unwrap();
    assert_eq!(plan.planned, Value::Null);
}

#[tokio::test]
async fn an_import_gives_the_full_state() {
    let random = Subject::new(RANDOM, "random_integer").await;
    let id = "9007199254740993,1,9223372036854775807";
    let imported = random.plugin.import(random.resource(), id).await.unwrap().unwrap();

    let state = imported.value.to_plain_json();
    assert_eq!(state["result"], json!(9007199254740993_i64));
    assert_eq!(state["max"], json!(i64::MAX));
}

#[tokio::test]
async fn nested_blocks_go_through_a_whole_plan() {
    let keys = Subject::new(TLS, "tls_private_key").await;
    let key = keys.create(json!({"algorithm": "ED25519"})).await;
    let key = key.value.attribute("private_key_pem").as_str().unwrap();
    let config = |name| json!({"private_key_pem": key, "subject": [{"common_name": name}]});

    let tls = Subject::new(TLS, "tls_cert_request").await;
    let created = tls.create(config("a.example")).await;
    let name = Path::default().attribute("subject").index(0).attribute("common_name");
    assert_eq!(created.value.get(&name).and_then(Value::as_str), Some("a.example"));
    assert!(created.value.attribute("cert_request_pem").as_str().unwrap().contains("CERTIFICATE REQUEST"));

    assert_eq!(tls.changed(&created, &tls.plan(Some(&created), config("a.example")).await), [""; 0]);
    let plan = tls.plan(Some(&created), config("b.example")).await;
    assert!(plan.requires_replace.contains(&name), "{:?}", plan.requires_replace);
}

#[tokio::test]
async fn concurrent_calls_get_their_own_answers() {
    let random = Arc::new(Subject::new(RANDOM, "random_string").await);
    let creates = (1..=50).map(|length| {
        let random = random.clone();
        async move { (length, random.create(json!({"length": length})).await) }
    });
    for (length, created) in creates.collect::<JoinSet<_>>().join_all().await {
        assert_eq!(result(&created).len(), length);
    }
}
