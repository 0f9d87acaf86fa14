//! `Synced` stands for what a read has shown after the write.

use anyhow::ensure;
use marline_testkit::{Handle, Postgres, SqlRelay, eventually};

use crate::lab::*;

const POLL_INTERVAL: &str = "crossplane.io/poll-interval";

/// How many calls of that `name` the operator has made about resources of `kind`.
async fn calls(lab: &Lab, kind: &str, name: &str) -> u64 {
    let (metrics, labels) = (lab.operator().metrics().await, format!(r#"kind="{kind}",call="{name}""#));
    let lines =
        metrics.lines().filter(|line| line.contains("duration_seconds_count") && line.contains(&labels));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

/// Waits for three polls of `kind`, and returns how many writes came with them.
async fn writes_during_polls(lab: &Lab, kind: &str) -> u64 {
    let (reads, writes) = (calls(lab, kind, "read").await, calls(lab, kind, "apply").await);
    eventually("three polls", async || {
        ensure!(calls(lab, kind, "read").await > reads + 3);
        Ok(())
    })
    .await;
    calls(lab, kind, "apply").await - writes
}

async fn polled(space: &Space, kind: &str, name: &str, arguments: Json) -> Handle {
    let metadata = json!({"name": name, "annotations": {POLL_INTERVAL: "1s"}});
    space.make_with(PG, kind, metadata, json!({"forProvider": arguments})).await
}

#[tokio::test]
async fn a_value_is_written_once_whether_it_reads_in_another_spelling_or_has_no_effect() {
    let lab = Lab::own().await;
    let (space, postgres) = (lab.space().await, lab.postgres().await);
    synced(&polled(&space, "Role", "app", json!({"validUntil": "2040-01-01T01:00:00+01:00"})).await).await;
    let all = json!({"role": "app", "database": "postgres", "objectType": "database", "privileges": ["ALL"]});
    let grant = polled(&space, "Grant", "all", all).await;
    synced(&grant).await;
    assert_eq!(tokio::join!(writes_during_polls(&lab, "Role"), writes_during_polls(&lab, "Grant")), (0, 0));
    postgres.run("REVOKE CREATE ON DATABASE postgres FROM app").await;
    postgres
        .comes_to_answer("SELECT has_database_privilege('app', 'postgres', 'CREATE')::text", "true")
        .await;
    grant.delete().await;
    grant.gone().await;

    // With this trigger PostgreSQL takes a grant, and grants nothing.
    postgres
        .run(
            "CREATE TABLE orders (); \
             CREATE FUNCTION undo() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN \
                 UPDATE pg_class SET relacl = NULL WHERE relname = 'orders'; END $$; \
             CREATE EVENT TRIGGER undo ON ddl_command_end WHEN TAG IN ('GRANT') EXECUTE FUNCTION undo()",
        )
        .await;
    let select = json!({"role": "app", "database": "postgres", "schema": "public", "objectType": "table", "privileges": ["SELECT"]});
    let grant = polled(&space, "Grant", "select", select).await;
    grant.says("Synced", "NotApplied", "spec.forProvider.privileges").await;
    assert_eq!(writes_during_polls(&lab, "Grant").await, 0);
    postgres.run("DROP EVENT TRIGGER undo").await;
    grant.annotate("crossplane.io/reconcile-requested-at", "now").await;
    synced(&grant).await;
    assert_eq!(
        postgres.ask("SELECT has_table_privilege('app', 'orders', 'SELECT')::text").await.unwrap(),
        "true"
    );
}

#[tokio::test]
async fn an_argument_that_something_else_keeps_undoing_is_not_in_sync() {
    let space = space().await;
    let (postgres, name) = (space.lab.postgres().await, space.unique("app"));
    let role = polled(&space, "Role", &name, json!({"connectionLimit": 1})).await;
    synced(&role).await;
    let session = postgres.admin().await.unwrap();
    let undo = format!(r#"ALTER ROLE "{name}" CONNECTION LIMIT 2"#);
    let rival = async {
        loop {
            session.batch_execute(&undo).await.ok();
            tokio::time::sleep(std::time::Duration::from_millis(400)).await;
        }
    };
    // A rival that is quicker than the read after the write makes that write look ignored.
    let is_reported = |it: &Json| {
        let conditions = it["status"]["conditions"].as_array().unwrap();
        conditions.iter().any(|it| {
            it["type"] == "Synced" && ["Conflict", "NotApplied"].map(Json::from).contains(&it["reason"])
        })
    };
    tokio::select! { () = rival => {}, _ = role.until("reports its rival", is_reported) => {} }
    postgres.run(&format!(r#"ALTER ROLE "{name}" CONNECTION LIMIT 1"#)).await;
    synced(&role).await;
}

#[tokio::test]
async fn a_password_change_whose_reply_is_held_is_given_up_and_found_out() {
    let space = space().await;
    let (_, postgres) = (space.lab.postgres().await, Postgres::start().await.unwrap());
    let relay = SqlRelay::start(&postgres).await.unwrap();
    space.make(PG, "ProviderConfig", "own", space.credentials("admin", &relay.credentials()).await).await;
    let (password, mut more) = (space.password("first").await, own_config("own"));
    more["writeConnectionSecretToRef"] = json!({"name": "connection"});
    let role = space.role("app", more).await;
    synced(&role).await;

    let trap = relay.trap(|sql| sql.contains("PASSWORD"));
    password.set("password", "second").await;
    let _held = trap.await.unwrap();
    space.event("CannotUpdateExternalResource").await;
    space.output("connection").holds("password", "second").await;
    assert!(postgres.accepts("app", "second").await);
}

#[tokio::test]
async fn a_password_that_the_policies_keep_from_being_sent_is_not_in_sync() {
    let space = space().await;
    let (postgres, name) = (space.lab.postgres().await, space.unique("app"));
    let password = space.password("first").await;
    let role = space.role(&name, json!({"managementPolicies": ["Observe", "Create", "Delete"]})).await;
    synced(&role).await;
    password.set("password", "second").await;
    role.says("Synced", "NotApplied", "passwordSecretRef: the new value is not sent").await;
    postgres.run(&format!(r#"ALTER ROLE "{name}" PASSWORD 'second'"#)).await;
    role.annotate("crossplane.io/reconcile-requested-at", "now").await;
    synced(&role).await;
}
