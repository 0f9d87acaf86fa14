//! Whole life cycles through `tofu` and through Marline, with the outside compared after each step.

use marline_testkit::{Scratch, Vault};

use super::{
    twins::{SIDES, Twins, secret},
    *,
};

#[tokio::test]
async fn on_aws() {
    const PARAMETER: &str = "aws_ssm_parameter";
    const VERSION: &str = "aws_secretsmanager_secret_version";
    let (space, moto) = (space().await, Moto::start().await.unwrap());
    let mut twins = Twins::new(&space, Plugin::aws(&moto), &[PARAMETER, VERSION]).await;
    for side in SIDES {
        moto.call("secretsmanager", "secretsmanager.CreateSecret", json!({"Name": side})).await.unwrap();
    }
    let look = async |side: &str| {
        let query = json!({"Path": format!("/{side}"), "WithDecryption": true});
        let found = moto.call("ssm", "AmazonSSM.GetParametersByPath", query).await.unwrap();
        let parameters = found["Parameters"].as_array().unwrap().iter();
        let parameters: Json = parameters.map(|it| json!([it["Name"], it["Value"], it["Version"]])).collect();
        json!([parameters, secrets::stored(&moto, side).await])
    };

    let mut all = json!({
        PARAMETER: {"name": "/SIDE/a", "type": "SecureString", "value_wo": secret("one")},
        VERSION: {"secret_id": "SIDE", "secret_string_wo": secret("one")},
    });
    twins.apply(&all).await;
    assert_eq!(twins.outside(look).await, json!([[["/SIDE/a", "one", 1]], ["one", 1]]));

    all[PARAMETER]["tags"] = json!({"team": "shop"});
    all[VERSION]["secret_string_wo"] = secret("two");
    twins.apply(&all).await;
    assert_eq!(twins.outside(look).await, json!([[["/SIDE/a", "one", 1]], ["two", 2]]));
    assert_eq!(twins.attribute(PARAMETER, "tags_all").await, json!({"team": "shop"}));
    assert_eq!(twins.attribute(VERSION, "secret_string_wo_version").await, 2);

    all[PARAMETER]["value_wo"] = secret("two");
    twins.apply(&all).await;
    assert_eq!(twins.outside(look).await, json!([[["/SIDE/a", "two", 2]], ["two", 2]]));

    all[PARAMETER]["name"] = "/SIDE/b".into();
    all[VERSION]["secret_id"] = "absent-SIDE".into();
    twins.fail(&all, VERSION, "ResourceNotFoundException").await;
    all.as_object_mut().unwrap().remove(VERSION);
    twins.apply(&all).await;
    assert_eq!(twins.outside(look).await, json!([[["/SIDE/b", "two", 1]], ["two", 2]]));

    twins.apply(&json!({})).await;
    assert_eq!(twins.outside(look).await, json!([[], ["two", 2]]));
}

#[tokio::test]
async fn on_vault_with_a_write_only_value_in_a_block() {
    const ENTRY: &str = "vault_kv_secret_v2";
    const DATABASE: &str = "vault_database_secret_backend_connection";
    let (space, vault) = (space().await, Vault::start().await.unwrap());
    let mut twins =
        Twins::new(&space, Plugin::new("vault", "5.9.0", vault.credentials()), &[ENTRY, DATABASE]).await;
    let (postgres, role) = (space.lab.postgres().await, space.unique("vault"));
    postgres.run(&format!(r#"CREATE ROLE "{role}" LOGIN PASSWORD 'first'"#)).await;
    vault.request("POST", "sys/mounts/db", Some(json!({"type": "database"}))).await.unwrap();
    let look = async |side: &str| {
        let mut entries = Vec::new();
        for name in ["a", "b"] {
            let entry = vault.request("GET", &format!("secret/data/{side}/{name}"), None).await;
            entries.push(entry.map_or(Json::Null, |entry| entry["data"]["data"]["v"].clone()));
        }
        let config = vault.request("GET", &format!("db/config/{side}"), None).await.unwrap_or_default();
        let logs_in = vault.request("POST", &format!("db/reset/{side}"), None).await.is_ok();
        json!([entries, config["data"]["allowed_roles"], logs_in])
    };

    let port = &postgres.credentials()["port"];
    let url =
        format!("postgresql://{{{{username}}}}:{{{{password}}}}@127.0.0.1:{port}/postgres?sslmode=disable");
    let login = json!({"connection_url": url, "username": role, "password_wo": secret("first")});
    let mut all = json!({
        ENTRY: {"mount": "secret", "name": "SIDE/a", "data_json_wo": secret(r#"{"v": "one"}"#)},
        DATABASE: {"backend": "db", "name": "SIDE", "allowed_roles": ["a"], "postgresql": login},
    });
    twins.apply(&all).await;
    assert_eq!(twins.outside(look).await, json!([["one", null], ["a"], true]));

    all[DATABASE]["allowed_roles"] = json!(["b"]);
    twins.apply(&all).await;
    postgres.run(&format!(r#"ALTER ROLE "{role}" PASSWORD 'second'"#)).await;
    assert_eq!(twins.outside(look).await, json!([["one", null], ["b"], false]));

    all[ENTRY]["data_json_wo"] = secret(r#"{"v": "two"}"#);
    all[DATABASE]["postgresql"]["password_wo"] = secret("second");
    twins.apply(&all).await;
    assert_eq!(twins.outside(look).await, json!([["two", null], ["b"], true]));

    all[ENTRY]["name"] = "SIDE/b".into();
    twins.apply(&all).await;
    all[DATABASE]["postgresql"]["username"] = "nobody".into();
    twins.fail(&all, DATABASE, "error verifying connection").await;
    assert_eq!(twins.outside(look).await, json!([[null, "two"], ["b"], true]));

    twins.apply(&json!({})).await;
    assert_eq!(twins.outside(look).await, json!([[null, null], null, false]));
}

#[tokio::test]
async fn on_kubernetes() {
    const SECRET: &str = "kubernetes_secret_v1";
    let space = space().await;
    let mut twins = Twins::new(&space, Plugin::kubernetes(&space), &[SECRET]).await;
    let look = async |side: &str| {
        let made = space.output(side).get().await;
        json!([made["data"]["v"], made["type"], made["metadata"]["labels"]])
    };

    let metadata = json!({"name": "SIDE", "namespace": space.name});
    let mut all = json!({SECRET: {"metadata": metadata, "data_wo": secret(json!({"v": "one"}))}});
    twins.apply(&all).await;
    assert_eq!(twins.outside(look).await, json!(["b25l", "Opaque", null]));

    all[SECRET]["metadata"]["labels"] = json!({"team": "shop"});
    twins.apply(&all).await;
    assert_eq!(twins.outside(look).await, json!(["b25l", "Opaque", {"team": "shop"}]));

    all[SECRET]["data_wo"] = secret(json!({"v": "two"}));
    twins.apply(&all).await;
    assert_eq!(twins.outside(look).await, json!(["dHdv", "Opaque", {"team": "shop"}]));

    all[SECRET]["type"] = "kubernetes.io/tls".into();
    twins.fail(&all, SECRET, "Required value").await;
    assert_eq!(twins.outside(look).await, json!([null, null, null]));

    all[SECRET]["type"] = "example.com/other".into();
    twins.apply(&all).await;
    assert_eq!(twins.outside(look).await, json!(["dHdv", "example.com/other", {"team": "shop"}]));

    twins.apply(&json!({})).await;
    assert_eq!(twins.outside(look).await, json!([null, null, null]));
}

#[tokio::test]
async fn on_local() {
    const FILE: &str = "local_sensitive_file";
    let (space, folder) = (space().await, Scratch::new().unwrap());
    let mut twins = Twins::new(&space, Plugin::new("local", "2.9.0", json!({})), &[FILE]).await;
    let look = async |side: &str| {
        let mode = fs::metadata(folder.join(side)).map(|file| file.permissions().mode() & 0o777);
        json!([fs::read_to_string(folder.join(side)).ok(), mode.ok()])
    };

    let mut all = json!({FILE: {"filename": folder.join("SIDE"), "content": secret("one")}});
    twins.apply(&all).await;
    assert_eq!(twins.outside(look).await, json!(["one", 0o700]));

    all[FILE]["file_permission"] = "0600".into();
    twins.apply(&all).await;
    all[FILE]["content"] = secret("two");
    twins.apply(&all).await;
    assert_eq!(twins.outside(look).await, json!(["two", 0o600]));

    fs::write(folder.join("file"), "").unwrap();
    let mut misplaced = all.clone();
    misplaced[FILE]["filename"] = json!(folder.join("file/SIDE"));
    twins.fail(&misplaced, FILE, "not a directory").await;
    assert_eq!(twins.outside(look).await, json!([null, null]));
    twins.apply(&all).await;
    assert_eq!(twins.outside(look).await, json!(["two", 0o600]));

    twins.apply(&json!({})).await;
    assert_eq!(twins.outside(look).await, json!([null, null]));
}

#[tokio::test]
async fn on_time() {
    const OFFSET: &str = "time_offset";
    let mut twins = Twins::new(&space().await, Plugin::new("time", "0.14.0", json!({})), &[OFFSET]).await;
    for (arguments, expected) in [
        (json!({"offset_days": 1, "offset_hours": 2}), "2030-01-02T02:00:00Z"),
        (json!({"offset_days": 3, "offset_hours": 2}), "2030-01-04T02:00:00Z"),
        (json!({"offset_days": 3}), "2030-01-04T00:00:00Z"),
        (json!({"offset_days": 4, "triggers": {"run": "2"}}), "2030-01-05T00:00:00Z"),
    ] {
        let mut all = json!({OFFSET: arguments});
        all[OFFSET]["base_rfc3339"] = "2030-01-01T00:00:00Z".into();
        twins.apply(&all).await;
        assert_eq!(twins.attribute(OFFSET, "rfc3339").await, expected);
    }
    twins.apply(&json!({})).await;
}
