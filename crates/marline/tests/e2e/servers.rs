//! What the operator makes of a PostgreSQL server's own answers.

use marline_api::{form::completed, managed::EXTERNAL_NAME};
use marline_testkit::Port;

use crate::lab::*;

#[tokio::test]
async fn a_config_is_not_ready_while_its_connection_fails() {
    let space = space().await;
    let (postgres, closed) = (space.lab.postgres().await, Port::reserve().unwrap());
    space.password("password").await;
    for (name, mistake, cause) in [
        ("password", json!({"password": "not-the-password"}), "password authentication failed"),
        ("port", json!({"port": closed.number()}), "Connection refused"),
    ] {
        let name = space.unique(name);
        let settings = completed(mistake, &postgres.credentials()).into();
        let config = space.make(PG, "ProviderConfig", &name, space.credentials(&name, &settings).await).await;
        let role = space.role(&name, own_config(&name)).await;
        let is_blamed = |condition: &Json| {
            let message = condition["message"].as_str().unwrap_or_default();
            condition["type"] == "Ready" && condition["status"] == "False" && message.contains(cause)
        };
        let has_cause = |config: &Json| {
            config["status"]["conditions"].as_array().is_some_and(|all| all.iter().any(is_blamed))
        };
        assert!(!config.until(cause, has_cause).await.to_string().contains("not-the-password"));
        space.credentials(&name, &postgres.credentials()).await;
        synced(&role).await;
        config.reason("Ready", "Available").await;
    }
}

#[tokio::test]
async fn a_role_has_one_owner_at_whichever_address_its_server_is_reached() {
    let (space, other) = tokio::join!(space(), space());
    let (postgres, name) = (space.lab.postgres().await, space.unique("app"));
    tokio::join!(space.password("the-owners"), other.password("the-others"));
    synced(&space.role(&name, json!({})).await).await;

    let settings = completed(json!({"host": "localhost"}), &postgres.credentials()).into();
    other.make(PG, "ProviderConfig", "alias", other.credentials("alias", &settings).await).await;
    let mut spec = own_config("alias");
    spec["forProvider"] =
        json!({"login": true, "passwordSecretRef": {"name": "password", "key": "password"}});
    let second =
        other.make_with(PG, "Role", json!({"name": "app", "annotations": {EXTERNAL_NAME: name}}), spec).await;
    second.says("Synced", "Conflict", "belongs to").await;
    second.delete().await;
    second.gone().await;
    assert!(postgres.accepts(&name, "the-owners").await);
}

#[tokio::test]
async fn an_empty_database_or_schema_goes_with_its_object_and_one_with_a_table_stays() {
    let space = space().await;
    let postgres = space.lab.postgres().await;
    let [empty, used] = ["empty", "used"].map(|name| space.unique(name));
    let mut objects = Vec::new();
    for name in [&empty, &used] {
        objects.push(space.make(PG, "Database", name, json!({"forProvider": {}})).await);
        synced(objects.last().unwrap()).await;
    }
    for name in ["empty", "used"] {
        let spec = json!({"forProvider": {"database": used, "dropCascade": true}});
        objects.push(space.make(PG, "Schema", name, spec).await);
        synced(objects.last().unwrap()).await;
    }
    let enter = async || postgres.login("postgres", postgres.admin_password(), &used).await.unwrap();
    enter().await.batch_execute("CREATE TABLE used.orders ()").await.unwrap();
    postgres
        .comes_to_answer(
            &format!("SELECT count(*)::text FROM pg_stat_activity WHERE datname = '{used}'"),
            "0",
        )
        .await;

    for object in objects.iter().rev() {
        object.delete().await;
        object.gone().await;
    }
    let databases =
        format!("SELECT string_agg(datname, ' ') FROM pg_database WHERE datname IN ('{empty}', '{used}')");
    assert_eq!(postgres.ask(&databases).await.unwrap(), used);
    let schemas = "SELECT string_agg(nspname, ' ') FROM pg_namespace WHERE nspname IN ('empty', 'used')";
    assert_eq!(enter().await.query_one(schemas, &[]).await.unwrap().get::<_, String>(0), "used");
}
