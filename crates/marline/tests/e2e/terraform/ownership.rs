//! Who has what, and what may be shown of it, with providers whose types say little about themselves.

use std::fs;

use marline_testkit::{Moto, Scratch, Vault};

use super::{Plugin, look_again};
use crate::lab::*;

const EXTERNAL_NAME: &str = "crossplane.io/external-name";

/// As [`Plugin::serve`], with a config that allows no data to be destroyed.
async fn serve_with_care(plugin: Plugin, space: &Space, types: &[&str]) -> String {
    let api = plugin.serve(space, types).await;
    let config = space.global().handle(&api, "ClusterProviderConfig", "default");
    config.annotate("marline.dev/allow-delete", Json::Null).await;
    api
}

#[tokio::test]
async fn a_vault_path_has_one_owner_as_any_type_and_what_is_issued_has_many() {
    let (space, other, vault) = (space().await, space().await, Vault::start().await.unwrap());
    let types = ["vault_kv_secret_v2", "vault_generic_secret", "vault_approle_auth_backend_role_secret_id"];
    let api = serve_with_care(Plugin::new("vault", "5.9.0", vault.credentials()), &space, &types).await;
    let stored =
        async || vault.request("GET", "secret/data/app", None).await.unwrap()["data"]["data"]["v"].take();
    let value = json!({"name": "value", "key": "json"});
    tokio::join!(
        space.secret("value", "json", r#"{"v":"ours"}"#),
        other.secret("value", "json", r#"{"v":"theirs"}"#)
    );

    let generic = json!({"forProvider": {"path": "secret/app", "dataJsonSecretRef": value}});
    let owner = space.make(&api, "GenericSecret", "app", generic.clone()).await;
    synced(&owner).await;
    let named = json!({"name": "app", "annotations": {EXTERNAL_NAME: "app"}});
    let spec = json!({"forProvider": {"mount": "secret", "dataJsonSecretRef": value}});
    let rival = other.make_with(&api, "KvSecretV2", named.clone(), spec).await;
    rival.says("Synced", "Conflict", "outside this namespace").await;
    owner.delete().await;
    rival.says("Synced", "Conflict", "was kept").await;
    synced(&space.make(&api, "GenericSecret", "app", generic).await).await;
    assert_eq!(stored().await, "ours");

    // The provider reads no values of this type.
    let spec = json!({"managementPolicies": ["Observe"], "forProvider": {"mount": "secret"}, "writeConnectionSecretToRef": {"name": "seen"}});
    let observer = space.make_with(&api, "KvSecretV2", named, spec).await;
    observer.says("Synced", "Unavailable", "none of its secret values").await;

    vault.request("POST", "sys/auth/approle", Some(json!({"type": "approle"}))).await.unwrap();
    vault.request("POST", "auth/approle/role/app", Some(json!({"token_ttl": 60}))).await.unwrap();
    for name in ["a", "b"] {
        let spec = json!({"forProvider": {"roleName": "app"}});
        synced(&space.make(&api, "ApproleAuthBackendRoleSecretId", name, spec).await).await;
    }
}

#[tokio::test]
async fn a_type_without_an_import_id_is_kept_and_found_again_and_an_import_is_not_deleted() {
    let (space, moto) = (space().await, Moto::start().await.unwrap());
    let api = serve_with_care(Plugin::aws(&moto), &space, &["aws_ssm_parameter", "aws_ssm_document"]).await;
    let remove = async |kind: &str| {
        space.handle(&api, kind, "item").delete().await;
        space.handle(&api, kind, "item").gone().await;
    };
    let value = async || {
        let reply =
            moto.call("ssm", "AmazonSSM.GetParameter", json!({"Name": "item", "WithDecryption": true})).await;
        reply.unwrap()["Parameter"]["Value"].take()
    };
    let spec =
        json!({"forProvider": {"type": "SecureString", "valueSecretRef": {"name": "value", "key": "k"}}});
    for text in ["first", "second"] {
        space.secret("value", "k", text).await;
        synced(&space.make(&api, "SsmParameter", "item", spec.clone()).await).await;
        remove("SsmParameter").await;
        assert_eq!(value().await, text);
    }

    // Nothing describes this type.
    let content = r#"{"schemaVersion":"2.2","mainSteps":[{"action":"aws:runShellScript","name":"a","inputs":{"runCommand":["true"]}}]}"#;
    let exists =
        async || moto.call("ssm", "AmazonSSM.DescribeDocument", json!({"Name": "item"})).await.is_ok();
    let spec = json!({"forProvider": {"content": content, "documentType": "Command"}});
    synced(&space.make(&api, "SsmDocument", "item", spec.clone()).await).await;
    remove("SsmDocument").await;
    assert!(!exists().await);
    let document =
        json!({"Name": "item", "Content": content, "DocumentType": "Command", "DocumentFormat": "JSON"});
    moto.call("ssm", "AmazonSSM.CreateDocument", document).await.unwrap();
    let named = json!({"name": "item", "annotations": {EXTERNAL_NAME: "item"}});
    synced(&space.make_with(&api, "SsmDocument", named, spec).await).await;
    remove("SsmDocument").await;
    assert!(exists().await);
}

#[tokio::test]
async fn no_digest_of_a_secret_is_shown_and_a_refused_create_is_retried_while_labels_change() {
    let (space, folder) = (space().await, Scratch::new().unwrap());
    let api = Plugin::new("local", "2.9.0", json!({})).serve(&space, &["local_sensitive_file"]).await;
    space.secret("value", "k", "hunter2").await;
    let (obstacle, path) = (folder.join("obstacle"), folder.join("obstacle/file"));
    fs::write(&obstacle, "").unwrap();
    let spec = json!({"forProvider": {"filename": path, "contentSecretRef": {"name": "value", "key": "k"}}});
    let file = space.make(&api, "SensitiveFile", "file", spec).await;
    for n in 0..100 {
        file.patch(json!({"metadata": {"labels": {"n": n.to_string()}}})).await;
    }
    file.says("Synced", "ReconcileError", "create failed").await;
    fs::remove_file(obstacle).unwrap();
    synced(&file).await;
    assert_eq!(fs::read_to_string(&path).unwrap(), "hunter2");

    let shown = file.get().await.to_string() + &space.lab.operator().log();
    // How its MD5, SHA-1 and SHA-256 begin.
    for digest in ["2ab96390c7dbe343", "f3bbbd66a63d4bf1", "f52fbd32b2b3b86f", "9S+9MrKzuG/4jvbE"] {
        assert!(!shown.contains(digest), "{digest}");
    }
    file.delete().await;
    file.gone().await;
    assert!(!path.exists());
}

#[tokio::test]
async fn a_vault_secret_overwrites_nothing_unasked_and_is_put_right_although_no_read_shows_it() {
    let (space, vault) = (space().await, Vault::start().await.unwrap());
    let types = ["vault_kv_secret_v2", "vault_kv_secret", "vault_generic_endpoint", "vault_mount"];
    let api = serve_with_care(Plugin::new("vault", "5.9.0", vault.credentials()), &space, &types).await;
    space.secret("value", "json", r#"{"v":"ours"}"#).await;
    let value = json!({"name": "value", "key": "json"});

    let careless = json!({"name": "old", "annotations": {"marline.dev/allow-delete": "true"}});
    let mount = space.make_with(&api, "Mount", careless, json!({"forProvider": {"type": "kv"}})).await;
    synced(&mount).await;
    for kind in ["KvSecret", "GenericEndpoint"] {
        let path = format!("old/{kind}");
        vault.request("POST", &path, Some(json!({"v": "theirs"}))).await.unwrap();
        let object = space
            .make(&api, kind, "it", json!({"forProvider": {"path": path, "dataJsonSecretRef": value}}))
            .await;
        object.says("Synced", "Conflict", "already exists").await;
        assert_eq!(vault.request("GET", &path, None).await.unwrap()["data"]["v"], "theirs");
        object.annotate(EXTERNAL_NAME, path.as_str()).await;
        synced(&object).await;
        object.delete().await;
        object.gone().await;
    }
    mount.delete().await;
    mount.gone().await;
    for path in ["old/KvSecret", "old/GenericEndpoint"] {
        assert_eq!(vault.request("GET", path, None).await.unwrap()["data"]["v"], "ours");
    }

    let spec = json!({"forProvider": {"mount": "secret", "dataJsonSecretRef": value}});
    let stored = async || vault.request("GET", "secret/data/app", None).await.unwrap()["data"].take();
    let secret = space.make(&api, "KvSecretV2", "app", spec.clone()).await;
    synced(&secret).await;
    for (verb, body, version) in
        [("GET", None, 1), ("POST", Some(json!({"data": {"v": "theirs"}})), 3), ("DELETE", None, 4)]
    {
        vault.request(verb, "secret/data/app", body).await.unwrap();
        look_again(&secret, verb).await;
        let now = stored().await;
        assert_eq!(json!([now["data"]["v"], now["metadata"]["version"]]), json!(["ours", version]), "{verb}");
    }
    secret.delete().await;
    secret.gone().await;
    synced(&space.make(&api, "KvSecretV2", "app", spec).await).await;
    assert_eq!(stored().await["data"]["v"], "ours");
}
