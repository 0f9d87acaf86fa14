//! Passwords in PostgreSQL.

use marline_testkit::Postgres;

use crate::lab::*;

#[tokio::test]
async fn a_role_is_created_rotated_updated_and_dropped() {
    let space = space().await;
    let (postgres, name) = (space.lab.postgres().await, space.unique("app"));
    let role = space.role(&name, json!({"writeConnectionSecretToRef": {"name": "connection"}})).await;
    role.says(
        "Synced",
        "SourceNotFound",
        &format!("spec.forProvider.passwordSecretRef: Secret '{}/password'", space.name),
    )
    .await;
    assert!(!postgres.has_role(&name).await);

    let password = space.password("first").await;
    synced(&role).await;
    assert!(postgres.accepts(&name, "first").await);
    let (object, connection) = (role.get().await, space.output("connection"));
    assert_eq!(object["metadata"]["annotations"]["crossplane.io/external-name"], name);
    assert_eq!(object["status"]["atProvider"]["connectionLimit"], -1);
    assert!(!object.to_string().contains("first"));
    assert_eq!(connection.get().await["type"], "connection.crossplane.io/v1alpha1");
    let keys: Vec<String> = connection.data().await.unwrap().into_keys().collect();
    assert_eq!(keys, ["attribute.password", "endpoint", "password", "port", "username"]);
    space.event("CreatedExternalResource").await;

    password.set("password", "second").await;
    connection.holds("attribute.password", "second").await;
    assert!(postgres.accepts(&name, "second").await && !postgres.accepts(&name, "first").await);
    role.until("has a new stamp", |now| now["status"]["stamp"] != object["status"]["stamp"]).await;

    let limit = format!("SELECT rolconnlimit::text FROM pg_roles WHERE rolname = '{name}'");
    space.role(&name, json!({"forProvider": {"connectionLimit": 7}})).await;
    postgres.comes_to_answer(&limit, "7").await;
    connection.gone().await;
    space.role(&name, json!({})).await;
    postgres.comes_to_answer(&limit, "-1").await;

    password.delete().await;
    role.reason("Synced", "SourceNotFound").await;
    assert!(postgres.accepts(&name, "second").await);
    role.delete().await;
    role.gone().await;
    assert!(!postgres.has_role(&name).await);
    space.event("DeletedExternalResource").await;
}

#[tokio::test]
async fn a_rotation_changes_the_password_and_nothing_else() {
    let space = space().await;
    let postgres = space.lab.postgres().await;
    let password = space.password("first").await;
    for (name, more) in
        [("silent", json!({})), ("listing", json!({"forProvider": {"roles": ["pg_monitor"]}}))]
    {
        let name = space.unique(name);
        synced(&space.role(&name, more).await).await;
        postgres.run(&format!(r#"GRANT pg_read_all_data TO "{name}"; ALTER ROLE "{name}" CREATEDB; ALTER ROLE "{name}" SET search_path TO a, b"#)).await;
        let all = format!(
            "SELECT concat(r, pg_has_role(oid, 'pg_read_all_data', 'member')) FROM pg_roles r WHERE rolname = '{name}'"
        );
        let before = postgres.ask(&all).await;
        password.set("password", &name).await;
        postgres.comes_to_accept(&name, &name).await;
        a_moment().await;
        assert_eq!(postgres.ask(&all).await, before);
    }
}

#[tokio::test]
async fn exactly_the_given_password_logs_in_or_it_is_refused() {
    let space = space().await;
    let (postgres, name) = (space.lab.postgres().await, space.unique("app"));
    let (password, role) = (space.password("plain").await, space.role(&name, json!({})).await);
    for text in
        ["it's \"quoted\"; DROP ROLE x; --", "crème brûlée", "${upper(\"x\")} %{a}", "with a newline\n"]
    {
        password.set("password", text).await;
        postgres.comes_to_accept(&name, text).await;
    }
    for (text, cause) in [
        (&b""[..], "is empty"),
        (br"back\slash", "backslash"),
        (b"\xff", "not UTF-8"),
        (b"NULL", "no password"),
        ("cre\u{300}me".as_bytes(), "normal form"),
    ] {
        password.set("password", text).await;
        assert!(
            role.says("Synced", "InvalidInput", cause).await.contains("spec.forProvider.passwordSecretRef")
        );
        role.reason("Ready", "Unavailable").await;
        assert!(postgres.accepts(&name, "with a newline\n").await);
    }
}

#[tokio::test]
async fn a_write_only_password_rotates_too() {
    let space = space().await;
    let (postgres, name) = (space.lab.postgres().await, space.unique("app"));
    let arguments = json!({"login": true, "passwordWoSecretRef": {"name": "password", "key": "password"}});
    space
        .make(
            PG,
            "Role",
            &name,
            json!({"forProvider": arguments, "writeConnectionSecretToRef": {"name": "connection"}}),
        )
        .await;
    for text in ["first", "second", "third"] {
        space.password(text).await;
        space.output("connection").holds("password", text).await;
        assert!(postgres.accepts(&name, text).await);
    }
}

#[tokio::test]
async fn a_failed_rotation_is_never_reported_as_applied_and_completes_by_itself() {
    let space = space().await;
    let (_, postgres) = (space.lab.postgres().await, Postgres::start().await.unwrap());
    space.make(PG, "ProviderConfig", "own", space.credentials("admin", &postgres.credentials()).await).await;
    let (password, mut more) = (space.password("first").await, own_config("own"));
    more["writeConnectionSecretToRef"] = json!({"name": "connection"});
    let role = space.role("app", more).await;
    synced(&role).await;
    let stamp = role.get().await["status"]["stamp"].clone();

    postgres.stop().await;
    password.set("password", "second").await;
    role.says("Synced", "ReconcileError", "observe failed").await;
    space.event("CannotObserveExternalResource").await;
    postgres.resume().await.unwrap();
    postgres.comes_to_accept("app", "second").await;
    synced(&role).await;
    let confirmed = role.get().await["status"]["stamp"].clone();
    assert_ne!(confirmed, stamp);

    // Now reads work and only the write fails, which the provider reports with the new value in its state.
    postgres.run("ALTER SYSTEM SET lock_timeout = '50ms'").await;
    postgres.run("SELECT pg_reload_conf()").await;
    let lock = postgres.admin().await.unwrap();
    lock.batch_execute("BEGIN; LOCK pg_authid IN SHARE MODE").await.unwrap();
    password.set("password", "third").await;
    role.says("Synced", "ReconcileError", "update failed").await;
    a_moment().await;
    role.reason("Ready", "Unavailable").await;
    assert_eq!(role.get().await["status"]["stamp"], confirmed);
    space.output("connection").holds("password", "second").await;
    // Going back is not confirmed either, since for all that is known the third has arrived.
    password.set("password", "second").await;
    role.until("has no confirmed value", |role| role["status"]["stamp"]["inputs"] == json!({})).await;
    password.set("password", "third").await;
    lock.batch_execute("COMMIT").await.unwrap();
    space.output("connection").holds("password", "third").await;
    assert!(postgres.accepts("app", "third").await);
}

#[tokio::test]
async fn changing_the_configs_credentials_reconnects() {
    let space = space().await;
    let (postgres, admin, name) = (space.lab.postgres().await, space.unique("admin"), space.unique("app"));
    postgres.run(&format!(r#"CREATE ROLE "{admin}" SUPERUSER LOGIN PASSWORD 'one'"#)).await;
    let mut settings = postgres.credentials();
    (settings["username"], settings["password"]) = (admin.as_str().into(), "one".into());
    space.make(PG, "ProviderConfig", "own", space.credentials("admin", &settings).await).await;
    let (password, role) = (space.password("first").await, space.role(&name, own_config("own")).await);
    synced(&role).await;

    postgres.run(&format!(r#"ALTER ROLE "{admin}" PASSWORD 'two'"#)).await;
    password.set("password", "second").await;
    role.says("Synced", "ReconcileError", "authentication failed").await;
    settings["password"] = "two".into();
    space.credentials("admin", &settings).await;
    postgres.comes_to_accept(&name, "second").await;
    synced(&role).await;
}

#[tokio::test]
async fn a_name_has_one_owner_and_what_exists_is_taken_only_when_named() {
    let (first, second, third) = tokio::join!(space(), space(), space());
    let (postgres, name) = (first.lab.postgres().await, first.unique("app"));
    tokio::join!(first.password("first"), second.password("second"), third.password("third"));
    let owner = first.role(&name, json!({})).await;
    synced(&owner).await;

    // Another config for the same server is no way around it, nor is naming the role.
    second
        .make(PG, "ProviderConfig", "own", second.credentials("admin", &postgres.credentials()).await)
        .await;
    let rival = second.role(&name, own_config("own")).await;
    rival.says("Synced", "Conflict", "belongs to an object outside this namespace").await;
    rival.annotate("crossplane.io/external-name", name.as_str()).await;
    let intruder = third.role("postgres", json!({})).await;
    intruder.says("Synced", "Conflict", "already exists").await;
    let renamer = third.role(&third.unique("renamer"), json!({})).await;
    synced(&renamer).await;
    renamer.patch(json!({"spec": {"forProvider": {"name": "postgres"}}})).await;
    renamer.reason("Synced", "Conflict").await;
    for object in [&intruder, &renamer] {
        object.delete().await;
        object.gone().await;
    }
    rival.reason("Synced", "Conflict").await;
    assert!(
        postgres.accepts(&name, "first").await
            && postgres.accepts("postgres", postgres.admin_password()).await
    );

    owner.delete().await;
    postgres.comes_to_accept(&name, "second").await;
}

#[tokio::test]
async fn removing_a_password_is_not_reported_as_done() {
    let space = space().await;
    let (postgres, name) = (space.lab.postgres().await, space.unique("app"));
    space.password("secret").await;
    let role = space.role(&name, json!({})).await;
    synced(&role).await;
    space.make(PG, "Role", &name, json!({"forProvider": {"login": false}})).await;
    role.says("Synced", "InvalidInput", "spec.forProvider.passwordSecretRef: removing it does not stop")
        .await;
    assert!(!postgres.accepts(&name, "secret").await);
    role.patch(
        json!({"spec": {"initProvider": {"passwordSecretRef": {"name": "password", "key": "password"}}}}),
    )
    .await;
    synced(&role).await;
}

#[tokio::test]
async fn naming_a_config_for_another_server_leaves_its_role_of_that_name_alone() {
    let space = space().await;
    let (home, other, name) =
        (space.lab.postgres().await, Postgres::start().await.unwrap(), space.unique("app"));
    other.run(&format!(r#"CREATE ROLE "{name}" LOGIN PASSWORD 'theirs'"#)).await;
    space.make(PG, "ProviderConfig", "other", space.credentials("admin", &other.credentials()).await).await;
    space.password("ours").await;
    let former =
        space.make(PG, "ProviderConfig", "home", space.credentials("home", &home.credentials()).await).await;
    synced(&space.role(&name, own_config("home")).await).await;
    let role = space.role(&name, own_config("other")).await;
    role.says("Synced", "Conflict", "spec.providerConfigRef").await;
    former.delete().await;
    former.reason("Terminating", "InUse").await;
    role.delete().await;
    role.gone().await;
    assert!(other.accepts(&name, "theirs").await && !home.has_role(&name).await);
}
