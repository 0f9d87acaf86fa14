//! Keeping what is in use from being deleted.

use marline_api::rule::PROTECT;

use super::*;

/// Apps under a protecting rule, in a new namespace.
async fn guarded() -> (Space, Apps, Handle) {
    let space = space().await;
    let apps = Apps::of(&space);
    define(&space, &apps.config_api, "ProviderConfig", "Cluster", json!({})).await;
    apps.install(json!({})).await;
    let rule = apps.rule("r", json!({"protect": true})).await;
    (space, apps, rule)
}

#[tokio::test]
async fn what_is_used_stays_until_its_last_user_goes_but_can_always_be_changed() {
    let (space, apps, rule) = guarded().await;
    let (secret, ns) = (space.secret("s", "k", "1").await, &space.name);
    let config =
        json!({"apiVersion": apps.config_api, "kind": "ProviderConfig", "metadata": {"name": "default"}});
    let config = space.global().apply(config).await;
    let first = apps
        .make("first", json!({"tls": [{"secretName": "s"}], "providerConfigRef": {"name": "default"}}))
        .await;
    let second = apps.reading("second", "s").await;
    counts(&rule, 2, 0).await;
    protected(&config, &format!("ProviderConfig 'default' is used by App '{ns}/first'")).await;
    let kubectl = async |args: &str, manifest: Json| {
        let args: Vec<_> = args.split(' ').chain(["-n", ns]).collect();
        space.lab.cluster.kubectl(&args, &manifest.to_string()).await.map_err(|error| error.to_string())
    };
    for args in ["delete secret s", "delete secrets --all", "delete secret s --force"] {
        let refusal = kubectl(args, Json::Null).await.unwrap_err();
        assert!(refusal.contains(&format!("Secret '{ns}/s' is used by App '{ns}/")), "{refusal}");
    }

    let plain =
        |data| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": data});
    let refusal = kubectl("replace -f-", plain(json!({"l": "2"}))).await.unwrap_err();
    assert!(
        refusal.contains(&format!("the key 'k' of Secret '{ns}/s' is used by App '{ns}/second'")),
        "{refusal}"
    );
    assert!(
        kubectl(r#"patch secret s -p {"data":null}"#, Json::Null).await.unwrap_err().contains("the key 'k'")
    );
    kubectl("replace -f-", plain(json!({"k": "2", "l": "2"}))).await.unwrap();
    protected(&secret, "is used by App").await;
    secret.patch(json!({"data": {"k": "", "l": null}})).await;

    let mut copy = secret.get().await;
    copy["metadata"] = json!({"name": "copy", "labels": copy["metadata"]["labels"], "annotations": copy["metadata"]["annotations"]});
    assert_eq!(objection(&space.apply(copy).await).await, "");
    secret.annotate(PROTECT, "false").await;
    assert_eq!(objection(&secret).await, "");
    released(&secret).await;
    secret.annotate(PROTECT, Json::Null).await;
    protected(&secret, "is used by App").await;

    first.delete().await;
    protected(&secret, &format!("App '{ns}/second'")).await;
    released(&config).await;
    second.delete().await;
    released(&secret).await;

    apps.make("third", json!({"providerConfigRef": {"name": "default"}})).await;
    protected(&config, "/third'").await;
    rule.delete().await;
    released(&config).await;
}

#[tokio::test]
async fn nothing_is_pinned_without_consent_or_against_its_namespace_or_owner() {
    let ((tenant, apps, rule), admin) = tokio::join!(guarded(), space());
    let secret = admin.secret("s", "k", "1").await;
    untouched_by(&secret, async {
        apps.make("app", json!({"passwordSecretRef": {"namespace": admin.name, "name": "s", "key": "k"}}))
            .await;
        counts(&rule, 1, 1).await;
    })
    .await;
    for _ in 0..2 {
        secret.annotate("marline.dev/allow-namespaces", "nobody").await;
        released(&secret).await;
        secret.annotate("marline.dev/allow-namespaces", tenant.name.as_str()).await;
        protected(&secret, &format!("App '{}/app'", tenant.name)).await;
    }

    let (owned, owner) = (tenant.secret("owned", "k", "1").await, apps.reading("owner", "owned").await);
    let uid =
        owner.patch(json!({"metadata": {"finalizers": ["example.io/slow"]}})).await["metadata"]["uid"].take();
    owner.delete().await;
    protected(&owned, "/owner'").await;
    let link = json!({"apiVersion": apps.api, "kind": "App", "name": "owner", "uid": uid});
    owned.patch(json!({"metadata": {"ownerReferences": [link]}})).await;
    released(&owned).await;

    let namespace = admin.global().handle("v1", "Namespace", &admin.name);
    namespace.delete().await;
    namespace.gone().await;
}

#[tokio::test]
async fn marline_changes_and_replaces_its_own_outputs_but_keeps_what_is_used_of_them() {
    let (space, apps, rule) = guarded().await;
    let (source, output) = (space.secret("source", "k", "1").await, space.output("out"));
    let template = async |name: &str, r#type: &str, key: &str| {
        let spec =
            json!({"template": {"metadata": {"name": name}, "type": r#type}, "data": {key: "$(source > k)"}});
        space.templated("t", spec).await
    };
    template("out", "Opaque", "k").await.reason("Ready", "UpToDate").await;
    let app = apps.reading("app", "out").await;
    counts(&rule, 1, 0).await;
    protected(&output, "is used by App").await;
    untouched_by(&output, source.annotate("note", "x")).await;
    source.set("k", "2").await;
    output.holds("k", "2").await;

    template("out", "example.io/other", "k").await.reason("Ready", "UpToDate").await;
    protected(&output, "is used by App").await;
    let (t, user) = (template("out", "example.io/other", "l").await, format!("App '{}/app'", space.name));
    t.says("Ready", "InUse", &user).await;
    source.set("k", "3").await;
    output.holds("l", "3").await;
    output.holds("k", "2").await;
    app.patch(json!({"spec": {"passwordSecretRef": {"key": "l"}}})).await;
    t.reason("Ready", "UpToDate").await;
    assert!(!output.data().await.unwrap().contains_key("k"));

    template("renamed", "Opaque", "l").await.says("Ready", "InUse", &user).await;
    output.holds("l", "3").await;
    t.annotate(PROTECT, "false").await;
    output.gone().await;
}
