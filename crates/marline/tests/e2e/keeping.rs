//! Deleting an object loses no data: what is kept, who gets it next, and `marline kept`.

use marline_testkit::{Handle, Postgres, eventually};

use crate::lab::*;

const EXTERNAL_NAME: &str = "crossplane.io/external-name";
const ALLOW_DELETE: &str = "marline.dev/allow-delete";

/// A Database object `object` for the database `name`, with those annotations and arguments.
async fn database(space: &Space, object: &str, annotations: Json, arguments: Json) -> Handle {
    let metadata = json!({"name": object, "annotations": annotations});
    space.make_with(PG, "Database", metadata, json!({"forProvider": arguments})).await
}

async fn fill(postgres: &Postgres, user: &str, password: &str, database: &str) {
    let session = postgres.login(user, password, database).await.unwrap();
    session.batch_execute("CREATE TABLE orders AS SELECT 'row' AS item").await.unwrap();
}

async fn fill_as_admin(postgres: &Postgres, database: &str) {
    fill(postgres, "postgres", postgres.admin_password(), database).await;
}

async fn has_rows(postgres: &Postgres, database: &str) -> bool {
    let Ok(session) = postgres.login("postgres", postgres.admin_password(), database).await else {
        return false;
    };
    session.query_one("SELECT item FROM orders", &[]).await.is_ok()
}

async fn remove(object: &Handle) {
    object.delete().await;
    object.gone().await;
}

/// What `marline kept` lists under the external `name`.
async fn kept(space: &Space, name: &str) -> Json {
    let all: Json = serde_json::from_str(&space.lab.marline("kept -o json").await.1).unwrap();
    all["kept"]
        .as_array()
        .unwrap()
        .iter()
        .find(|kept| kept["externalName"] == name)
        .cloned()
        .unwrap_or_default()
}

async fn comes_off_the_record(space: &Space, name: &str) {
    eventually("the record to go", async || {
        anyhow::ensure!(kept(space, name).await.is_null());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_namespace_goes_and_its_data_stays_for_it_alone() {
    let (space, stranger) = tokio::join!(space(), space());
    let (lab, postgres) = (&space.lab, space.lab.postgres().await);
    let [db, owner, writer, reader] = ["db", "owner", "writer", "reader"].map(|name| space.unique(name));
    let apply = async || {
        space.password("kept-password").await;
        for name in [&owner, &writer, &reader] {
            synced(&space.role(name, json!({})).await).await;
        }
        synced(&database(&space, &db, json!({}), json!({"owner": owner})).await).await;
    };
    apply().await;
    fill(postgres, &owner, "kept-password", &db).await;
    // No argument shows that this role owns a part of the data.
    let inside = postgres.login("postgres", postgres.admin_password(), &db).await.unwrap();
    inside
        .batch_execute(&format!(r#"CREATE TABLE log (); ALTER TABLE log OWNER TO "{writer}""#))
        .await
        .unwrap();

    let namespace = space.global().handle("v1", "Namespace", &space.name);
    namespace.delete().await;
    for (kind, name) in [("Database", &db), ("Role", &owner), ("Role", &writer)] {
        space.handle(PG, kind, name).gone().await;
    }
    namespace.gone().await;
    assert!(has_rows(postgres, &db).await && !postgres.has_role(&reader).await);
    for name in [&owner, &writer] {
        assert!(postgres.has_role(name).await && !postgres.accepts(name, "kept-password").await);
        assert_eq!(kept(&space, name).await["reason"], "Needed");
    }
    let (record, table) = (kept(&space, &db).await, lab.marline("kept").await.1);
    assert!(record["reason"] == "HoldsData" && table.contains(&format!("Database/{db}")), "{table}");
    let template = r#"go-template={{range .items}}{{index .data "state.json" | base64decode}}{{end}}"#;
    let list = ["get", "secrets", "-n", "marline-system", "-l", "marline.dev/kept", "-o", template];
    let documents = lab.cluster.kubectl(&list, "").await.unwrap();
    assert!(documents.contains(&owner) && !documents.contains("kept-password"));

    let intruder =
        database(&stranger, "db", json!({EXTERNAL_NAME: db, ALLOW_DELETE: "true"}), json!({})).await;
    intruder
        .says("Synced", "Conflict", &format!("marline kept --forget {}", record["id"].as_str().unwrap()))
        .await;
    remove(&intruder).await;

    space
        .global()
        .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": space.name}}))
        .await;
    apply().await;
    assert!(has_rows(postgres, &db).await && postgres.accepts(&owner, "kept-password").await);
    for name in [&db, &owner, &writer] {
        comes_off_the_record(&space, name).await;
    }
}

#[tokio::test]
async fn data_is_destroyed_where_the_object_or_its_config_plainly_allows_it() {
    let space = space().await;
    let postgres = space.lab.postgres().await;
    let (metadata, credentials) = (
        json!({"name": "careless", "annotations": {ALLOW_DELETE: "true"}}),
        space.credentials("admin", &postgres.credentials()).await,
    );
    space.make_with(PG, "ProviderConfig", metadata, credentials).await;
    for (n, (own, has_careless_config, stays)) in [
        (json!("true"), false, false),
        (Json::Null, true, false),
        (json!("false"), true, true),
        (json!("ture"), true, true),
    ]
    .into_iter()
    .enumerate()
    {
        let name = space.unique(&n.to_string());
        let mut spec = if has_careless_config { own_config("careless") } else { json!({}) };
        spec["forProvider"] = json!({});
        let object = space.make(PG, "Database", &name, spec).await;
        synced(&object).await;
        fill_as_admin(postgres, &name).await;
        object.annotate(ALLOW_DELETE, own).await;
        remove(&object).await;
        assert_eq!(has_rows(postgres, &name).await, stays, "case {n}");
    }
}

#[tokio::test]
async fn a_rename_in_git_hands_over_and_another_namespace_needs_consent() {
    let (space, other) = tokio::join!(space(), space());
    let (postgres, name) = (space.lab.postgres().await, space.unique("db"));
    let named = json!({EXTERNAL_NAME: name, ALLOW_DELETE: "true"});
    let first = database(&space, "first", named.clone(), json!({})).await;
    synced(&first).await;
    fill_as_admin(postgres, &name).await;
    let second = database(&space, "second", json!({ALLOW_DELETE: "true"}), json!({"name": name})).await;
    remove(&first).await;
    synced(&second).await;
    assert!(has_rows(postgres, &name).await);

    let moved = database(&other, "moved", named, json!({})).await;
    moved.reason("Synced", "Conflict").await;
    remove(&second).await;
    moved.says("Synced", "Conflict", "was kept").await;
    let id = kept(&space, &name).await["id"].take();
    assert_eq!(space.lab.marline(&format!("kept --forget {}", id.as_str().unwrap())).await.0, 0);
    synced(&moved).await;

    moved.annotate("marline.dev/allow-namespaces", space.name.as_str()).await;
    let back = database(&space, "back", json!({EXTERNAL_NAME: name}), json!({})).await;
    back.reason("Synced", "Conflict").await;
    remove(&moved).await;
    synced(&back).await;
    assert!(has_rows(postgres, &name).await);
    assert_eq!(space.lab.marline("kept --forget nothing").await.0, 2);

    // A login is handed over too, and works throughout.
    let login = space.unique("app");
    space.password("secret").await;
    let former = space.role(&login, json!({})).await;
    synced(&former).await;
    let oid = format!("SELECT oid::text FROM pg_roles WHERE rolname = '{login}'");
    let (before, heir) =
        (postgres.ask(&oid).await, space.role("heir", json!({"forProvider": {"name": login}})).await);
    remove(&former).await;
    assert!(postgres.accepts(&login, "secret").await);
    synced(&heir).await;
    assert_eq!(postgres.ask(&oid).await, before);

    // But not to an object that may never take it.
    let arguments = json!({"name": login, "passwordSecretRef": {"name": "mistyped"}});
    space.role("broken", json!({"forProvider": arguments})).await.reason("Synced", "SourceNotFound").await;
    remove(&heir).await;
    assert!(!postgres.has_role(&login).await);
}

#[tokio::test]
async fn what_never_matched_and_a_configs_own_login_are_never_deleted() {
    let lab = Lab::own().await;
    let (space, postgres) = (lab.space().await, lab.postgres().await);
    postgres.run("CREATE DATABASE old").await;
    fill_as_admin(postgres, "old").await;
    let annotations = json!({EXTERNAL_NAME: "old", ALLOW_DELETE: "true"});
    let mistaken = database(&space, "mistaken", annotations, json!({"encoding": "SQL_ASCII"})).await;
    mistaken.reason("Synced", "ReplacementRequired").await;
    lab.stop().await;
    mistaken.delete().await;
    lab.start().await;
    mistaken.gone().await;
    assert!(has_rows(postgres, "old").await);

    postgres.run("CREATE ROLE admin SUPERUSER LOGIN PASSWORD 'own'").await;
    let mut settings = postgres.credentials();
    (settings["username"], settings["password"]) = ("admin".into(), "own".into());
    space.make(PG, "ProviderConfig", "own", space.credentials("admin", &settings).await).await;
    let (metadata, mut spec) =
        (json!({"name": "admin", "annotations": {EXTERNAL_NAME: "admin"}}), own_config("own"));
    spec["forProvider"] = json!({});
    let admin = space.make_with(PG, "Role", metadata, spec).await;
    synced(&admin).await;
    remove(&admin).await;
    assert!(postgres.accepts("admin", "own").await);

    // At cluster scope a name is enough to take a database over, but not in silence.
    let namesake = space.global().make(PG_CLUSTER, "Database", "old", json!({"forProvider": {}})).await;
    synced(&namesake).await;
    lab.within("default").await.event("ImportedExternalResource").await;
    namesake.patch(json!({"spec": {"forProvider": {"connectionLimit": 77}}})).await;
    synced(&namesake).await;
    remove(&namesake).await;
    assert!(has_rows(postgres, "old").await);

    let log = lab.operator().log();
    let lines = log.lines().filter(|line| line.contains(" INFO ") && line.contains("object=Database 'old'"));
    let lines: Vec<&str> = lines.filter(|line| line.contains("the external resource")).collect();
    assert_eq!(lines.len(), 3, "{lines:#?}");
    for (line, says) in lines.iter().zip(["Imported", r#"fields="connectionLimit""#, "Kept"]) {
        assert!(line.contains(says) && line.contains(r#"name="old""#), "{line}");
    }
}

#[tokio::test]
async fn a_held_deletion_names_the_way_out_and_an_orphan_reconnects() {
    let space = space().await;
    let (postgres, [db, app]) = (space.lab.postgres().await, ["db", "app"].map(|name| space.unique(name)));
    space.password("secret").await;
    let orphaning = json!({"managementPolicies": ["Observe", "Create", "Update"]});
    let role = space.role(&app, orphaning.clone()).await;
    let held = database(&space, &db, json!({ALLOW_DELETE: "true"}), json!({})).await;
    let arguments = json!({"databaseRef": {"name": db}, "roleRef": {"name": app}, "objectType": "database", "privileges": ["CONNECT"]});
    let grant = space.make(PG, "Grant", "connect", json!({"forProvider": arguments})).await;
    synced(&grant).await;
    fill_as_admin(postgres, &db).await;

    held.delete().await;
    assert!(space.event("DeletionHeld").await.contains("managementPolicies"));
    held.patch(json!({"spec": {"managementPolicies": ["Observe"]}})).await;
    held.gone().await;
    remove(&role).await;
    assert!(postgres.accepts(&app, "secret").await);
    synced(&database(&space, &db, json!({}), json!({})).await).await;
    synced(&space.role(&app, orphaning).await).await;
    synced(&grant).await;
    assert!(has_rows(postgres, &db).await);
}

#[tokio::test]
async fn a_database_whose_server_is_down_does_not_hold_its_object() {
    let space = space().await;
    let (_, postgres) = (space.lab.postgres().await, Postgres::start().await.unwrap());
    space.make(PG, "ProviderConfig", "own", space.credentials("admin", &postgres.credentials()).await).await;
    let (name, mut spec) = (space.unique("db"), own_config("own"));
    spec["forProvider"] = json!({});
    let object = space.make(PG, "Database", &name, spec).await;
    synced(&object).await;
    postgres.stop().await;
    remove(&object).await;
    assert_eq!(kept(&space, &name).await["reason"], "HoldsData");
}

#[tokio::test]
async fn two_providers_of_one_source_know_of_each_others_resources() {
    let (space, other) = tokio::join!(space(), space());
    let (postgres, name, group) = (space.lab.postgres().await, space.unique("app"), space.unique("twin"));
    let spec = json!({"source": "cyrilgdn/postgresql", "version": "1.26.0", "resources": ["postgresql_role"], "group": format!("{group}.marline.dev")});
    space.provider(&group, spec).await.reason("Ready", "Available").await;
    let api = format!("{group}.m.marline.dev/v1alpha1");
    let credentials = other.credentials("admin", &postgres.credentials()).await;
    other.global().make(&api, "ClusterProviderConfig", "default", credentials).await;

    space.password("secret").await;
    synced(&space.role(&name, json!({})).await).await;
    let metadata = json!({"name": "rival", "annotations": {EXTERNAL_NAME: name}});
    let rival = other.make_with(&api, "Role", metadata, json!({"forProvider": {"login": false}})).await;
    rival.reason("Synced", "Conflict").await;
    remove(&rival).await;
    assert!(postgres.accepts(&name, "secret").await);
}

#[tokio::test]
async fn annotations_that_were_left_on_cost_no_data_for_a_spelling_a_typo_or_a_copy() {
    let (space, other) = tokio::join!(space(), space());
    let (postgres, name) = (space.lab.postgres().await, space.unique("db"));
    let careless = json!({ALLOW_DELETE: "true", "marline.dev/allow-replace": "true", EXTERNAL_NAME: name});
    let first = database(&space, "first", careless.clone(), json!({})).await;
    synced(&first).await;
    fill_as_admin(postgres, &name).await;
    database(&space, "first", careless.clone(), json!({"encoding": "utf-8"})).await;
    first.says("Synced", "ReplacementRequired", "another spelling").await;

    let mut spec = own_config("defualt");
    spec["forProvider"] = json!({"name": name});
    space.make(PG, "Database", "second", spec).await.reason("Synced", "SourceNotFound").await;
    remove(&first).await;

    // A copy of a live object has its finalizer, and no state.
    for (object, arguments) in [("copy", json!({})), ("waiting", json!({"ownerRef": {"name": "nobody"}}))] {
        let metadata = json!({"name": object, "annotations": careless, "finalizers": ["finalizer.managedresource.crossplane.io"]});
        remove(&other.make_with(PG, "Database", metadata, json!({"forProvider": arguments})).await).await;
    }
    assert!(has_rows(postgres, &name).await);
}
