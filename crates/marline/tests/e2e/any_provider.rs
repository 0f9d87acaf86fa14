//! Providers that Marline has no code for, each against its real service or, for AWS, against moto.

use marline_testkit::{Moto, Scratch, Vault};

use crate::lab::*;

/// Serves `resources` of a provider, with a default config of those `settings`. Returns the API version.
async fn serve(space: &Space, name: &str, mut spec: Json, settings: Json) -> String {
    spec["source"] = format!("hashicorp/{name}").into();
    space.provider(name, spec).await.reason("Ready", "Available").await;
    let api = format!("{name}.m.marline.dev/v1alpha1");
    space
        .global()
        .make(&api, "ClusterProviderConfig", "default", space.credentials(name, &settings).await)
        .await;
    api
}

fn with_connection(arguments: Json, secret: &str) -> Json {
    json!({"forProvider": arguments, "writeConnectionSecretToRef": {"name": secret}})
}

#[tokio::test]
async fn a_random_password_is_replaced_only_when_allowed_and_outlives_a_restart() {
    let lab = Lab::own().await;
    let space = lab.space().await;
    let api =
        serve(&space, "random", json!({"version": "3.9.0", "resources": ["random_password"]}), json!({}))
            .await;
    let apply = async |length| {
        space
            .make(
                &api,
                "Password",
                "p",
                with_connection(json!({"length": length, "keepers": {"a/b": "c"}}), "p"),
            )
            .await
    };
    let value = async || space.output("p").data().await.unwrap()["attribute.result"].clone();
    let password = apply(16).await;
    synced(&password).await;
    let first = value().await;
    assert_eq!(first.len(), 16);
    assert!(password.get().await["status"]["atProvider"]["result"].is_null());

    apply(20).await.says("Synced", "ReplacementRequired", "spec.forProvider.length").await;
    assert_eq!(value().await, first);
    let start = lab.settle().await;
    password.annotate("marline.dev/allow-replace", "true").await;
    synced(&password).await;
    let second = value().await;
    assert_eq!(second.len(), 20);

    // A state Secret that is deleted is written again, and a restart finds the value there.
    lab.kubectl("delete secrets -n marline-system -l marline.dev/state").await;
    lab.settle().await;
    assert_eq!(lab.writes(start).iter().filter(|write| *write == "update secrets p").count(), 1);
    lab.stop().await;
    space.output("p").delete().await;
    // Make it the state of an older release of the provider, which did not yet have the hash.
    let name = lab
        .kubectl("get secrets -n marline-system -l marline.dev/state -o jsonpath={.items[0].metadata.name}")
        .await;
    let state = lab.within("marline-system").await.output(&name);
    let read_state =
        async || serde_json::from_slice::<Json>(&state.data().await.unwrap()["state.json"]).unwrap();
    let mut old = read_state().await;
    old["observed"]["notes"]["schemaVersion"] = 0.into();
    old["observed"]["attributes"]
        .as_object_mut()
        .unwrap()
        .retain(|name, _| name != "bcrypt_hash" && name != "numeric");
    state.set("state.json", old.to_string()).await;
    lab.start().await;
    space.output("p").holds("attribute.result", &second).await;
    assert_eq!(read_state().await["observed"]["notes"]["schemaVersion"], 3);
    assert!(space.output("p").data().await.unwrap()["attribute.bcrypt_hash"].starts_with(b"$2"));

    // Lost for good, it stops rather than make another.
    lab.stop().await;
    lab.kubectl("delete secrets -n marline-system -l marline.dev/state").await;
    lab.start().await;
    password.says("Synced", "ReconcileError", "state is lost").await;
    // Also after a restore, which drops the status.
    let no_status = json!({"status": null});
    password.send(http::Method::PATCH, "/status", "application/merge-patch+json", &no_status).await.unwrap();
    password.says("Synced", "ReconcileError", "state is lost").await;
    assert_eq!(value().await, second);
}

#[tokio::test]
async fn a_certificate_is_made_from_a_generated_key() {
    let space = space().await;
    let api = serve(
        &space,
        "tls",
        json!({"version": "4.3.0", "resources": ["tls_private_key", "tls_self_signed_cert"]}),
        json!({}),
    )
    .await;
    let arguments = json!({
        "privateKeyPemSecretRef": {"name": "key", "key": "attribute.private_key_pem"},
        "subject": [{"commonName": "example.test", "streetAddress": ["a", "b"]}],
        "allowedUses": ["server_auth"],
        "validityPeriodHours": 1,
    });
    let certificate = space.make(&api, "SelfSignedCert", "c", json!({"forProvider": arguments})).await;
    space.make(&api, "PrivateKey", "k", with_connection(json!({"algorithm": "ED25519"}), "key")).await;
    synced(&certificate).await;
    let object = certificate.get().await;
    let observed = &object["status"]["atProvider"];
    assert!(observed["certPem"].as_str().unwrap().starts_with("-----BEGIN CERTIFICATE"));
    assert_eq!(observed["subject"], arguments["subject"]);
    assert!(!object.to_string().contains("PRIVATE KEY"));

    certificate.patch(json!({"spec": {"forProvider": {"subject": [{"commonName": "other.test"}]}}})).await;
    certificate.says("Synced", "ReplacementRequired", "spec.forProvider.subject").await;
}

#[tokio::test]
async fn a_secret_follows_into_vault() {
    let (space, vault) = (space().await, Vault::start().await.unwrap());
    let spec =
        json!({"version": "5.9.0", "resources": ["vault_mount", "vault_kv_secret_v2", "vault_policy"]});
    let api = serve(&space, "vault", spec, vault.credentials()).await;
    let stored = async |name: &str| {
        vault
            .request("GET", &format!("apps/data/{name}"), None)
            .await
            .ok()
            .map(|reply| reply["data"]["data"]["v"].clone())
    };
    let source = space.secret("source", "json", r#"{"v": "1"}"#).await;
    let mut secrets = Vec::new();
    for (name, field) in [("plain", "dataJsonSecretRef"), ("write-only", "dataJsonWoSecretRef")] {
        let arguments = json!({"mountRef": {"name": "apps"}, field: {"name": "source", "key": "json"}, "customMetadata": {"maxVersions": 5}});
        secrets.push(space.make(&api, "KvSecretV2", name, json!({"forProvider": arguments})).await);
    }
    let mount = space
        .make(&api, "Mount", "apps", json!({"forProvider": {"type": "kv", "options": {"version": "2"}}}))
        .await;
    let policy = space
        .make(
            &api,
            "Policy",
            "read",
            json!({"forProvider": {"policy": "path \"apps/*\" { capabilities = [\"read\"] }"}}),
        )
        .await;
    synced(&policy).await;
    assert!(vault.request("GET", "sys/policies/acl/read", None).await.is_ok());
    for secret in &secrets {
        synced(secret).await;
        assert_eq!(stored(&secret.name).await.unwrap(), "1");
    }
    let stamp = secrets[0].get().await["status"]["stamp"].clone();
    source.set("json", r#"{"v": "2"}"#).await;
    for secret in &secrets {
        secret.until("has a new stamp", |secret| secret["status"]["stamp"] != stamp).await;
        assert_eq!(stored(&secret.name).await.unwrap(), "2");
    }
    mount.delete().await;
    secrets[0].delete().await;
    secrets[0].gone().await;
    assert_eq!((stored("plain").await, stored("write-only").await), (None, Some("2".into())));
    secrets[1].delete().await;
    mount.gone().await;
}

#[tokio::test]
async fn aws_resources_are_created_rotated_imported_and_deleted() {
    let (space, moto) = (space().await, Moto::start().await.unwrap());
    let spec = json!({"version": "6.46.0", "resources": ["aws_ssm_parameter", "aws_s3_bucket", "aws_s3_object"], "env": variables(moto.env())});
    let api = serve(&space, "aws", spec, moto.credentials()).await;
    let stored = async |name: &str| {
        let reply =
            moto.call("ssm", "AmazonSSM.GetParameter", json!({"Name": name, "WithDecryption": true})).await;
        reply.ok().map(|reply| reply["Parameter"]["Value"].clone())
    };
    let source = space.secret("source", "k", "1").await;
    let spec = json!({"forProvider": {"type": "SecureString", "valueWoSecretRef": {"name": "source", "key": "k"}, "tags": {"a": "b"}}});
    let parameter = space.make(&api, "SsmParameter", "token", spec.clone()).await;
    synced(&parameter).await;
    let before = parameter.get().await;
    source.set("k", "2").await;
    parameter.until("has a new stamp", |now| now["status"]["stamp"] != before["status"]["stamp"]).await;
    assert_eq!(stored("token").await.unwrap(), "2");

    let named =
        |name: &str, id: &str| json!({"name": name, "annotations": {"crossplane.io/external-name": id}});
    space
        .make_with(&api, "SsmParameter", named("rival", "token"), spec.clone())
        .await
        .reason("Synced", "Conflict")
        .await;
    space.handle(&api, "SsmParameter", "rival").delete().await;
    // Watching it first is no way in.
    let mut watching = spec.clone();
    watching["managementPolicies"] = json!(["Observe"]);
    synced(&space.make_with(&api, "SsmParameter", named("watcher", "token"), watching).await).await;
    let watcher = space.make_with(&api, "SsmParameter", named("watcher", "token"), spec.clone()).await;
    watcher.reason("Synced", "Conflict").await;
    watcher.delete().await;
    watcher.gone().await;
    assert_eq!(stored("token").await.unwrap(), "2");
    let put = json!({"Name": "/old/one", "Value": "0", "Type": "SecureString", "Description": "kept"});
    moto.call("ssm", "AmazonSSM.PutParameter", put).await.unwrap();
    let imported = space.make_with(&api, "SsmParameter", named("imported", "/old/one"), spec).await;
    synced(&imported).await;
    assert_eq!(imported.get().await["status"]["atProvider"]["description"], "kept");
    assert_eq!(stored("/old/one").await.unwrap(), "2");

    parameter.annotate("marline.dev/allow-delete", "true").await;
    parameter.delete().await;
    parameter.gone().await;
    assert_eq!(stored("token").await, None);

    // Creating an object overwrites, so the second claimant must be stopped before it gets that far.
    synced(&space.make(&api, "S3Bucket", "b", json!({"forProvider": {"bucket": "files"}})).await).await;
    let object = |content| json!({"forProvider": {"bucket": "files", "key": "k", "content": content}});
    synced(&space.make(&api, "S3Object", "first", object("1")).await).await;
    space.make(&api, "S3Object", "second", object("2")).await.reason("Synced", "Conflict").await;

    // Without settings it would look for the machine's own credentials, so a tenant may not have it.
    space
        .make(&api, "ProviderConfig", "own", json!({"credentials": {"source": "None"}}))
        .await
        .says("Ready", "InvalidInput", "tenantSettings")
        .await;
}

#[tokio::test]
async fn a_helm_release_works_over_protocol_6_with_secrets_in_nested_attributes() {
    let (space, chart) = (space().await, Scratch::new().unwrap());
    std::fs::create_dir(chart.join("templates")).unwrap();
    std::fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: chart, version: 1.0.0}").unwrap();
    let template = "{apiVersion: v1, kind: Secret, metadata: {name: made}, stringData: {k: '{{ .Values.a }}{{ .Values.b }}'}}";
    std::fs::write(chart.join("templates/secret.yaml"), format!("# A Secret.\n{template}")).unwrap();
    let settings = json!({"kubernetes": {"config_path": space.lab.cluster.kubeconfig()}});
    let api =
        serve(&space, "helm", json!({"version": "3.1.2", "resources": ["helm_release"]}), settings).await;

    let source = space.secret("source", "k", "hidden-one").await;
    let arguments = json!({
        "chart": *chart,
        "namespace": space.name,
        "set": [{"name": "a", "value": "plain-"}],
        "setSensitive": [{"name": "b", "valueSecretRef": {"name": "source", "key": "k"}}],
    });
    let release = space.make(&api, "Release", "r", with_connection(arguments, "connection")).await;
    synced(&release).await;
    space.output("made").holds("k", "plain-hidden-one").await;
    source.set("k", "hidden-two").await;
    space.output("connection").holds("attribute.set_sensitive.0.value", "hidden-two").await;
    space.output("made").holds("k", "plain-hidden-two").await;
    assert!(!release.get().await.to_string().contains("hidden-"));
    release.delete().await;
    release.gone().await;
    assert!(space.output("made").get().await.is_null());
}

#[tokio::test]
async fn a_kubernetes_manifest_is_an_argument_of_dynamic_type() {
    let space = space().await;
    let settings = json!({"config_path": space.lab.cluster.kubeconfig()});
    let api = serve(
        &space,
        "kubernetes",
        json!({"version": "3.1.0", "resources": ["kubernetes_manifest"]}),
        settings,
    )
    .await;
    let made = space.handle("v1", "LimitRange", "made");
    let manifest = space.handle(&api, "Manifest", "m");
    for limits in
        [json!([{"type": "Pod", "max": {"cpu": "1"}}]), json!([{"type": "Pod", "max": {"cpu": "2"}}])]
    {
        let metadata = json!({"name": "made", "namespace": space.name});
        let object = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": limits}});
        synced(&space.make(&api, "Manifest", "m", json!({"forProvider": {"manifest": object}})).await).await;
        assert_eq!(made.get().await["spec"]["limits"], limits);
        assert_eq!(manifest.get().await["status"]["atProvider"]["manifest"], object);
    }
    manifest.delete().await;
    manifest.gone().await;
    assert!(made.get().await.is_null());
}
