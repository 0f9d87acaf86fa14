//! What Marline asks PostgreSQL and Vault itself, with no operator around it.

use std::{collections::BTreeSet, fs};

use marline_api::{
    config::{Settings, Trust},
    form::completed,
    mapping::Mapping,
    provider::Spec,
};
use marline_controllers::drivers;
use marline_managed::driver::{Connection, Desired, FaultClass, Observed};
use marline_testkit::{Port, Postgres, Scratch, Vault, eventually, programs};

use crate::lab::*;

const ROLE: &str = "postgresql_role";

/// A connection of the provider of `spec`, with `changes` to the settings in `credentials`.
async fn connect(spec: Spec, credentials: Json, changes: Json) -> Box<dyn Connection> {
    let mapping = Mapping::parse(spec.shipped_mapping()).unwrap();
    let loaded = drivers::load(&programs::plugin_dir(), spec, mapping, None).await.unwrap();
    let values = completed(changes, &credentials);
    let settings = Settings { values, trust: Trust::Administrator, ..Settings::default() };
    loaded.driver.connect(&settings).await.unwrap_or_else(|fault| panic!("{}", fault.message))
}

async fn to_postgres(postgres: &Postgres, changes: Json) -> Box<dyn Connection> {
    let spec = Spec::new("cyrilgdn/postgresql", "1.26.0", vec![ROLE.into()]);
    connect(spec, postgres.credentials(), changes).await
}

/// Makes an administrator like that of a cloud's server, and returns its settings.
pub async fn without_superuser(postgres: &Postgres, name: &str) -> Json {
    postgres.run(&format!("CREATE ROLE \"{name}\" LOGIN CREATEROLE CREATEDB PASSWORD 'administrator'")).await;
    json!({"username": name, "password": "administrator", "superuser": false})
}

fn observed(attributes: Json) -> Observed {
    Observed { attributes: serde_json::from_value(attributes).unwrap(), notes: Json::Null }
}

async fn has_login(connection: &dyn Connection, role: &str, password: &str) -> Option<bool> {
    let arguments = json!({"name": role, "password": password});
    connection.has_login(ROLE, &observed(json!({"name": role})), arguments.as_object().unwrap()).await
}

async fn complaint(connection: &dyn Connection) -> String {
    connection.check().await.err().map(|fault| fault.message).unwrap_or_default()
}

#[tokio::test]
async fn a_password_is_called_wrong_only_if_it_is() {
    let postgres = Postgres::start().await.unwrap();
    postgres
        .admit("host all trusted all trust\nhost all old all md5\nhost all barred all reject")
        .await
        .unwrap();
    let roles = r#"
        CREATE ROLE "it's \ odd" LOGIN PASSWORD 'right';
        CREATE ROLE trusted LOGIN PASSWORD 'right';
        CREATE ROLE barred LOGIN PASSWORD 'right';
        CREATE ROLE expired LOGIN PASSWORD 'right' VALID UNTIL '2001-01-01';
        CREATE ROLE nologin PASSWORD 'right';
        CREATE ROLE cleared LOGIN;
        CREATE ROLE prepared LOGIN PASSWORD U&'a\00A0b';
        CREATE ROLE raw LOGIN PASSWORD U&'\+01F130';
        SET password_encryption = md5;
        CREATE ROLE old LOGIN PASSWORD 'right'"#;
    postgres.run(roles).await;
    let limited = without_superuser(&postgres, "limited").await;
    let (superuser, limited) =
        tokio::join!(to_postgres(&postgres, json!({})), to_postgres(&postgres, limited));
    let (yes, no) = (Some(true), Some(false));
    for (role, password, with_verifier, without) in [
        (r"it's \ odd", "right", yes, yes),
        (r"it's \ odd", "wrong", no, no),
        ("old", "right", yes, yes),
        ("old", "wrong", no, no),
        ("cleared", "right", no, no),
        ("trusted", "wrong", no, None),
        ("barred", "right", yes, None),
        ("expired", "right", yes, None),
        ("nologin", "wrong", no, None),
        ("prepared", "a\u{a0}b", yes, yes),
        ("raw", "\u{1f130}", yes, None),
        ("absent", "right", None, None),
    ] {
        let answers =
            (has_login(&*superuser, role, password).await, has_login(&*limited, role, password).await);
        assert_eq!(answers, (with_verifier, without), "{role} with {password}");
    }
    postgres.run("ALTER ROLE old PASSWORD 'changed'").await;
    assert_eq!(has_login(&*superuser, "old", "right").await, no);
    let sessions = "SELECT count(*)::text FROM pg_stat_activity WHERE application_name = 'marline'";
    postgres.comes_to_answer(sessions, "0").await;
}

#[tokio::test]
async fn a_server_is_known_at_any_address_and_told_from_its_copy() {
    let postgres = Postgres::start().await.unwrap();
    let mut limited = without_superuser(&postgres, "limited").await;
    limited["host"] = "localhost".into();
    postgres.run("ALTER ROLE limited SET timezone = 'Asia/Tokyo'").await;
    let copy = postgres.copy().await.unwrap();
    let identify = async |server, changes| to_postgres(server, changes).await.identify().await.unwrap();
    let (one, same, other) = tokio::join!(
        identify(&postgres, json!({})),
        identify(&postgres, limited),
        identify(&copy, json!({}))
    );
    assert!(one == same && one != other, "{one}, {same}, {other}");
}

#[tokio::test]
async fn a_config_is_blamed_for_its_own_mistakes_and_its_tls_settings_are_kept() {
    let (postgres, closed) = (Postgres::start().await.unwrap(), Port::reserve().unwrap());
    for (changes, expected) in [
        (json!({"password": "wrong"}), "password authentication failed"),
        (json!({"port": closed.number()}), "Connection refused"),
        (json!({"database": "absent"}), "does not exist"),
        (json!({"sslmode": "require"}), "has no TLS"),
    ] {
        let complaint = complaint(&*to_postgres(&postgres, changes).await).await;
        assert!(complaint.contains(expected), "{expected}: {complaint}");
    }

    postgres.run("CREATE ROLE certified LOGIN").await;
    let (former, tls) =
        (postgres.offer_tls("nobody").await.unwrap(), postgres.offer_tls("certified").await.unwrap());
    let folder = Scratch::new().unwrap();
    let [ca, other_ca, cert, key] =
        [("ca", &tls.authority), ("other", &former.authority), ("cert", &tls.certificate), ("key", &tls.key)]
            .map(|(name, text)| {
                fs::write(folder.join(name), text).unwrap();
                folder.join(name)
            });
    let certified = |authority: Json, client: Json| json!({"sslmode": "verify-full", "sslrootcert": authority, "username": "certified", "clientcert": [client]});
    for (changes, connects) in [
        (json!({"sslmode": "require"}), true),
        (json!({"sslmode": "require", "sslrootcert": other_ca}), false),
        (json!({"sslmode": "verify-ca", "sslrootcert": ca, "host": "localhost"}), true),
        (json!({"sslmode": "verify-ca", "sslrootcert": other_ca}), false),
        (json!({"sslmode": "verify-full", "sslrootcert": ca, "host": "localhost"}), false),
        (json!({"sslmode": "verify-full"}), false),
        (certified(json!(ca), json!({"cert": cert, "key": key})), true),
        (
            certified(
                json!(tls.authority),
                json!({"cert": tls.certificate, "key": tls.key, "sslinline": true}),
            ),
            true,
        ),
    ] {
        let connection = to_postgres(&postgres, changes.clone()).await;
        assert_eq!(connection.identify().await.is_some(), connects, "{changes}");
        assert_eq!(complaint(&*connection).await, "", "{changes}");
    }
}

#[tokio::test]
async fn only_a_database_or_schema_with_nothing_and_nobody_in_it_is_unused() {
    let postgres = Postgres::start().await.unwrap();
    let limited = without_superuser(&postgres, "limited").await;
    let (superuser, limited) =
        tokio::join!(to_postgres(&postgres, json!({})), to_postgres(&postgres, limited));
    postgres.run("CREATE DATABASE shop").await;
    let answers = async |type_name, attributes: Json| {
        let current = observed(attributes);
        [superuser.is_unused(type_name, &current).await, limited.is_unused(type_name, &current).await]
    };
    let database = |name| answers("postgresql_database", json!({"name": name}));
    let schema = |name| answers("postgresql_schema", json!({"name": name, "database": "shop"}));
    let enter = async || postgres.login("postgres", postgres.admin_password(), "shop").await.unwrap();
    let run = async |statement: &str| {
        enter().await.batch_execute(statement).await.unwrap();
        let others = "SELECT count(*)::text FROM pg_stat_activity WHERE datname = 'shop'";
        postgres.comes_to_answer(others, "0").await;
    };

    assert_eq!(database("shop").await, [true; 2]);
    for name in ["postgres", "template1", "template0", "absent"] {
        assert_eq!(database(name).await, [false; 2], "{name}");
    }
    for (create, undo) in [
        ("CREATE TABLE t ()", "DROP TABLE t"),
        ("CREATE FUNCTION pg_catalog.f() RETURNS int RETURN 1", "DROP FUNCTION pg_catalog.f"),
        ("CREATE TYPE e AS ENUM ()", "DROP TYPE e"),
        ("SELECT lo_create(7)", "SELECT lo_unlink(7)"),
        ("CREATE SCHEMA s", "DROP SCHEMA s"),
        ("CREATE EXTENSION citext", "DROP EXTENSION citext"),
        ("CREATE PUBLICATION p", "DROP PUBLICATION p"),
    ] {
        run(create).await;
        assert_eq!(database("shop").await, [false; 2], "{create}");
        run(undo).await;
    }
    assert_eq!(database("shop").await, [true; 2]);
    let guest = enter().await;
    assert_eq!(database("shop").await, [false; 2]);
    drop(guest);

    // The owner's own operator must not run with the administrator's rights.
    run("CREATE SCHEMA empty; CREATE SCHEMA used; CREATE FUNCTION used.no(oid, int) RETURNS bool RETURN false;
         CREATE OPERATOR used.>= (FUNCTION = used.no, LEFTARG = oid, RIGHTARG = int);
         ALTER DATABASE shop SET search_path = used, pg_catalog")
    .await;
    assert_eq!((database("shop").await, schema("empty").await), ([false; 2], [true; 2]));
    for name in ["used", "pg_catalog", "absent"] {
        assert_eq!(schema(name).await, [false; 2], "{name}");
    }
    postgres.run("DROP DATABASE shop").await;
}

#[tokio::test]
async fn a_name_that_would_arrive_changed_is_refused() {
    let postgres = Postgres::start().await.unwrap();
    let (connection, none) = (to_postgres(&postgres, json!({})).await, BTreeSet::new());
    let (longest, long) = (format!("{}x", "ö".repeat(31)), "ö".repeat(32));
    for (type_name, arguments, blamed) in [
        (ROLE, json!({"name": longest}), None),
        (ROLE, json!({"name": long}), Some("name")),
        (ROLE, json!({"name": "e\u{301}"}), Some("name")),
        ("postgresql_database", json!({"name": long}), Some("name")),
        ("postgresql_schema", json!({"name": "e\u{301}"}), Some("name")),
    ] {
        let desired = Desired { arguments: arguments.as_object().unwrap(), enforce: &none, resend: &none };
        let fault = connection.plan(type_name, None, desired).await.err();
        let expected = blamed.map(|argument| (FaultClass::Invalid, argument.to_owned()));
        assert_eq!(fault.map(|fault| (fault.class, fault.path.join("."))), expected, "{arguments}");
    }
}

#[tokio::test]
async fn a_vault_is_known_at_any_address_and_a_dead_token_is_blamed() {
    let (vault, other) = tokio::try_join!(Vault::start(), Vault::start()).unwrap();
    let to = |vault: &Vault, mut changes: Json| {
        changes["skip_child_token"] = true.into();
        connect(
            Spec::new("hashicorp/vault", "5.9.0", vec!["vault_policy".into()]),
            vault.credentials(),
            changes,
        )
    };
    let address = vault.credentials()["address"].as_str().unwrap().replace("127.0.0.1", "localhost");
    let token = async |request| {
        vault.request("POST", "auth/token/create", Some(request)).await.unwrap()["auth"]["client_token"]
            .take()
    };
    let (weak, dead) =
        (token(json!({"policies": ["none"], "no_default_policy": true})).await, token(json!({})).await);
    let (one, same, different) = tokio::join!(
        to(&vault, json!({"token": dead})),
        to(&vault, json!({"address": format!("{address}/"), "token": weak})),
        to(&other, json!({}))
    );
    let identity = one.identify().await.unwrap();
    assert_eq!(same.identify().await.unwrap(), identity);
    assert_ne!(different.identify().await.unwrap(), identity);

    assert_eq!([complaint(&*one).await, complaint(&*same).await], [""; 2]);
    vault.request("POST", "auth/token/revoke", Some(json!({"token": dead}))).await.unwrap();
    assert!(complaint(&*one).await.contains("token"));
    other.request("POST", "sys/seal", None).await.unwrap();
    assert!(complaint(&*different).await.contains("sealed"));
    drop(other);
    eventually("the server to go", async || {
        anyhow::ensure!(complaint(&*different).await.contains("cannot reach"), "not yet");
        Ok(())
    })
    .await;
}
