//! Crossplane's contract for a managed resource: policies, adoption, drift, replacement and validation.

use crate::lab::*;

const EXTERNAL_NAME: &str = "crossplane.io/external-name";

fn limit(role: &str) -> String {
    format!("SELECT rolconnlimit::text FROM pg_roles WHERE rolname = '{role}'")
}

#[tokio::test]
async fn a_database_is_managed_at_cluster_scope_and_replaced_only_when_allowed() {
    let space = space().await;
    let (postgres, name) = (space.lab.postgres().await, space.unique("db"));
    let apply = async |arguments: Json| {
        space.global().make(PG_CLUSTER, "Database", &name, json!({"forProvider": arguments})).await
    };
    let column = |column: &str| format!("SELECT {column}::text FROM pg_database WHERE datname = '{name}'");
    let database = apply(json!({"encoding": "UTF8"})).await;
    synced(&database).await;
    let oid = postgres.ask(&column("oid")).await;
    apply(json!({"encoding": "UTF8", "connectionLimit": 3})).await;
    postgres.comes_to_answer(&column("datconnlimit"), "3").await;

    apply(json!({"encoding": "SQL_ASCII", "connectionLimit": 4})).await;
    database.says("Synced", "ReplacementRequired", "spec.forProvider.encoding").await;
    assert_eq!(
        (postgres.ask(&column("oid")).await, postgres.ask(&column("datconnlimit")).await),
        (oid, Some("3".into()))
    );
    database.annotate("marline.dev/allow-replace", "true").await;
    postgres.comes_to_answer(&column("pg_encoding_to_char(encoding)"), "SQL_ASCII").await;
    synced(&database).await;
    let table = space.lab.kubectl(&format!("get databases.postgresql.marline.dev {name}")).await;
    assert!(
        table.split_whitespace().take(5).eq(["NAME", "SYNCED", "READY", "EXTERNAL-NAME", "AGE"]),
        "{table}"
    );
    let categories = space
        .lab
        .kubectl("get crd databases.postgresql.marline.dev -o jsonpath={.spec.names.categories}")
        .await;
    assert_eq!(categories, r#"["crossplane","managed","marline","postgresql"]"#);

    database.delete().await;
    database.gone().await;
    assert_eq!(postgres.ask(&column("oid")).await, None);
}

#[tokio::test]
async fn adopting_resets_nothing_and_an_orphan_stays() {
    let space = space().await;
    let (postgres, name) = (space.lab.postgres().await, space.unique("old"));
    postgres
        .run(&format!(
            r#"CREATE ROLE "{name}" LOGIN CREATEDB CONNECTION LIMIT 5 PASSWORD 'kept' IN ROLE pg_monitor"#
        ))
        .await;
    let metadata = json!({"name": "other", "annotations": {EXTERNAL_NAME: name}});
    let spec = json!({"managementPolicies": ["Observe", "Create", "Update", "LateInitialize"], "forProvider": {"connectionLimit": 6}});
    let role = space.make_with(PG, "Role", metadata, spec.clone()).await;
    synced(&role).await;
    let object = role.get().await;
    let observed = &object["status"]["atProvider"];
    assert_eq!(
        json!([observed["createDatabase"], observed["roles"], observed["connectionLimit"]]),
        json!([true, ["pg_monitor"], 6])
    );
    assert_eq!(object["spec"]["forProvider"], spec["forProvider"]);
    role.delete().await;
    role.gone().await;

    let connection = json!({"namespace": space.name, "name": "connection"});
    let spec =
        json!({"deletionPolicy": "Orphan", "forProvider": {}, "writeConnectionSecretToRef": connection});
    let role = space.global().make(PG_CLUSTER, "Role", &name, spec).await;
    space.output("connection").holds("username", &name).await;
    role.delete().await;
    role.gone().await;
    assert!(postgres.accepts(&name, "kept").await);
}

#[tokio::test]
async fn an_observer_changes_nothing() {
    let space = space().await;
    let (postgres, name) = (space.lab.postgres().await, space.unique("seen"));
    let metadata = json!({"name": "observer", "annotations": {EXTERNAL_NAME: name}});
    let role = space
        .make_with(
            PG,
            "Role",
            metadata,
            json!({"managementPolicies": ["Observe"], "forProvider": {"connectionLimit": 1}}),
        )
        .await;
    role.says("Synced", "ReconcileError", "external resource does not exist").await;
    postgres.run(&format!(r#"CREATE ROLE "{name}" CONNECTION LIMIT 5"#)).await;
    role.annotate("crossplane.io/reconcile-requested-at", "now").await;
    synced(&role).await;
    let status = &role.get().await["status"];
    assert_eq!(
        json!([status["atProvider"]["connectionLimit"], status["lastHandledReconcileAt"]]),
        json!([5, "now"])
    );
    role.delete().await;
    role.gone().await;
    assert_eq!(postgres.ask(&limit(&name)).await.unwrap(), "5");
}

#[tokio::test]
async fn drift_is_repaired_except_while_paused_and_in_what_is_only_initial() {
    let space = space().await;
    let (postgres, name) = (space.lab.postgres().await, space.unique("app"));
    let password = space.password("initial").await;
    let metadata = json!({"name": name, "annotations": {"crossplane.io/poll-interval": "1s"}});
    let initial = json!({"createDatabase": true, "connectionLimit": 9, "passwordSecretRef": {"name": "password", "key": "password"}});
    let role = space
        .make_with(
            PG,
            "Role",
            metadata,
            json!({"forProvider": {"login": true, "connectionLimit": 2}, "initProvider": initial}),
        )
        .await;
    synced(&role).await;
    let both = format!("SELECT concat(rolconnlimit, rolcreatedb) FROM pg_roles WHERE rolname = '{name}'");
    assert_eq!(postgres.ask(&both).await.unwrap(), "2t");

    password.set("password", "later").await;
    postgres.run(&format!(r#"ALTER ROLE "{name}" NOCREATEDB CONNECTION LIMIT 3"#)).await;
    postgres.comes_to_answer(&both, "2f").await;
    assert!(postgres.accepts(&name, "initial").await);
    postgres.run(&format!(r#"DROP ROLE "{name}""#)).await;
    postgres.comes_to_answer(&both, "2t").await;

    role.annotate("crossplane.io/paused", "true").await;
    role.reason("Synced", "ReconcilePaused").await;
    postgres.run(&format!(r#"ALTER ROLE "{name}" CONNECTION LIMIT 3"#)).await;
    role.delete().await;
    tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
    assert_eq!(postgres.ask(&limit(&name)).await.unwrap(), "3");
    role.annotate("crossplane.io/paused", Json::Null).await;
    role.gone().await;
    assert!(!postgres.has_role(&name).await);
}

#[tokio::test]
async fn a_new_name_renames_and_a_new_external_name_leaves_the_former_alone() {
    let space = space().await;
    let (postgres, [a, b, c]) = (space.lab.postgres().await, ["a", "b", "c"].map(|name| space.unique(name)));
    space.password("secret").await;
    let role = space.role(&a, json!({})).await;
    synced(&role).await;
    space.role(&a, json!({"forProvider": {"name": b}})).await;
    role.until("has its new external name", |role| role["metadata"]["annotations"][EXTERNAL_NAME] == b).await;
    assert!(postgres.accepts(&b, "secret").await && !postgres.has_role(&a).await);

    synced(&space.role(&a, json!({})).await).await;
    role.annotate(EXTERNAL_NAME, c.as_str()).await;
    postgres.comes_to_accept(&c, "secret").await;
    role.delete().await;
    role.gone().await;
    assert!(postgres.has_role(&b).await && !postgres.has_role(&c).await);
}

#[tokio::test]
async fn incomplete_manifests_are_refused_when_applied() {
    let space = space().await;
    space.lab.postgres().await;
    let grant = json!({"role": "r", "databaseRef": {"name": "d"}, "privileges": []});
    for (kind, spec, expected) in [
        ("Grant", json!({"forProvider": grant}), "spec.forProvider.objectType is a required parameter"),
        (
            "Role",
            json!({"forProvider": {"passwordSecretRef": {"name": "s"}}}),
            "spec.forProvider.passwordSecretRef.key: Required",
        ),
        (
            "Role",
            json!({"forProvider": {"passwordSecretRef": {"name": "", "key": "k"}}}),
            "passwordSecretRef.name",
        ),
        (
            "Role",
            json!({"forProvider": {}, "initProvider": {"passwordSecretRef": {"key": "k"}}}),
            "passwordSecretRef.name: Required",
        ),
        ("Role", json!({"forProvider": {"password": "plain"}}), "forProvider.password: field not declared"),
        ("Role", json!({"forProvider": {}, "managementPolicies": ["Create"]}), "must include Observe"),
        ("ProviderConfig", json!({"credentials": {"source": "Secret"}}), "the source Secret needs secretRef"),
    ] {
        let refusal = space.refusal(PG, kind, spec).await;
        assert!(refusal.contains(expected), "{refusal}");
    }
    space
        .make(
            PG,
            "Grant",
            "initial",
            json!({"forProvider": grant, "initProvider": {"objectType": "database"}}),
        )
        .await;
    space
        .make(
            PG,
            "Grant",
            "observer",
            json!({"forProvider": {}, "initProvider": {}, "managementPolicies": ["Observe"]}),
        )
        .await;

    let role =
        space.make(PG, "Role", &space.unique("r"), json!({"forProvider": {"connectionLimit": -5}})).await;
    role.says("Synced", "InvalidInput", "create failed: spec.forProvider.connectionLimit: ").await;
}

#[tokio::test]
async fn calls_that_hang_hold_up_no_other_resource() {
    let space = space().await;
    let postgres = space.lab.postgres().await;
    space.password("first").await;
    let names: Vec<String> = (0..12).map(|n| space.unique(&n.to_string())).collect();
    for name in &names {
        synced(&space.role(name, json!({})).await).await;
    }
    // The provider takes this lock on a role before it changes it.
    let (lock, (last, stuck)) = (postgres.admin().await.unwrap(), names.split_last().unwrap());
    lock.execute("SELECT pg_advisory_lock(oid::bigint) FROM pg_roles WHERE rolname = ANY($1)", &[&stuck])
        .await
        .unwrap();
    for name in stuck {
        space.role(name, json!({"forProvider": {"connectionLimit": 1}})).await;
    }
    space.role(last, json!({"forProvider": {"connectionLimit": 1}})).await;
    postgres.comes_to_answer(&limit(last), "1").await;
    space.handle(PG, "Role", &stuck[0]).reason("Synced", "Waiting").await;
    drop(lock);
    postgres.comes_to_answer(&limit(&stuck[0]), "1").await;
}

#[tokio::test]
async fn an_import_never_costs_the_resource_even_where_replacing_is_allowed() {
    let space = space().await;
    let (postgres, name) = (space.lab.postgres().await, space.unique("db"));
    postgres.run(&format!(r#"CREATE DATABASE "{name}" TEMPLATE template1"#)).await;
    let oid = format!("SELECT oid::text FROM pg_database WHERE datname = '{name}'");
    let before = postgres.ask(&oid).await;
    let metadata =
        json!({"name": "db", "annotations": {EXTERNAL_NAME: name, "marline.dev/allow-replace": "true"}});
    let apply = async |encoding| {
        space
            .make_with(
                PG,
                "Database",
                metadata.clone(),
                json!({"forProvider": {"template": "template1", "encoding": encoding}}),
            )
            .await
    };
    apply("SQL_ASCII").await.says("Synced", "ReplacementRequired", "spec.forProvider.encoding: ").await;
    synced(&apply("UTF8").await).await;
    assert_eq!(postgres.ask(&oid).await, before);
}

#[tokio::test]
async fn a_failed_create_keeps_no_right_to_the_name() {
    let space = space().await;
    let (postgres, name) = (space.lab.postgres().await, space.unique("app"));
    let role = space.make(PG, "Role", &name, json!({"forProvider": {"roles": ["no-such-role"]}})).await;
    role.says("Synced", "ReconcileError", "create failed").await;
    role.annotate("crossplane.io/paused", "true").await;
    role.reason("Synced", "ReconcilePaused").await;
    postgres.run(&format!(r#"CREATE ROLE "{name}""#)).await;
    role.annotate("crossplane.io/paused", Json::Null).await;
    role.reason("Synced", "Conflict").await;
    role.delete().await;
    role.gone().await;
    assert!(postgres.has_role(&name).await);
}

#[tokio::test]
async fn a_held_deletion_waits_quietly() {
    let lab = Lab::own().await;
    let (space, postgres) = (lab.space().await, lab.postgres().await);
    let metadata = json!({"name": "app", "finalizers": ["example.com/hold"], "annotations": {"crossplane.io/poll-interval": "1s"}});
    let role = space.make_with(PG, "Role", metadata, json!({"forProvider": {}})).await;
    synced(&role).await;
    role.delete().await;
    role.says("Synced", "Waiting", "the finalizer example.com/hold").await;
    let before = lab.reconciles("Role").await;
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    assert!(lab.reconciles("Role").await - before < 10 && postgres.has_role("app").await);
}
