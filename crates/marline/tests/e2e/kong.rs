//! Kong's kinds, from CRDs as lax as its older ones. Neither Kong nor its controller runs.

use std::sync::Arc;

use anyhow::ensure;
use marline_kong::{KongKind, PLUGINS, violations};
use marline_testkit::{Handle, eventually};

use crate::{lab::*, rules::*};

const KONG: &str = "configuration.konghq.com/v1";
const ROUTES: &str = "gateway.networking.k8s.io/v1";
const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/kong-protection.yaml");

async fn install(space: &Space) {
    let list = |items| json!({"type": "array", "items": items});
    let (from, text) =
        (fields(json!({"secretKeyRef": strings(&["name", "key", "namespace"])})), json!({"type": "string"}));
    let plugin = json!({
        "plugin": text,
        "config": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        "configFrom": from,
        "configPatches": list(fields(json!({"path": text, "valueFrom": from}))),
    });
    tokio::join!(
        define(space, KONG, "KongPlugin", "Namespaced", plugin.clone()),
        define(space, KONG, "KongClusterPlugin", "Cluster", plugin),
        define(space, KONG, "KongConsumer", "Namespaced", json!({"credentials": list(text)})),
        define(space, ROUTES, "HTTPRoute", "Namespaced", json!({})),
    );
}

fn manifest(kind: KongKind, name: &str, mut fields: Json) -> Json {
    let resource = kind.resource();
    (fields["apiVersion"], fields["kind"]) = (resource.api_version().into(), json!(resource.kind.name));
    fields["metadata"]["name"] = name.into();
    fields
}

fn from(secret: &str) -> Json {
    json!({"secretKeyRef": {"name": secret, "key": "k"}})
}

async fn plugin(space: &Space, name: &str, mut fields: Json) -> Handle {
    fields["plugin"] = "key-auth".into();
    space.apply(manifest(KongKind::Plugin, name, fields)).await
}

/// An object of that `kind` with those `plugins` attached.
async fn attach(space: &Space, kind: KongKind, name: &str, plugins: &str) -> Handle {
    let mut fields = json!({"metadata": {"annotations": {PLUGINS: plugins}}});
    match kind {
        KongKind::Service => fields["spec"] = json!({"type": "ExternalName", "externalName": "example.io"}),
        KongKind::Ingress => {
            fields["spec"] = json!({"rules": [{"host": "example.io"}], "tls": [{"secretName": "tls"}]})
        }
        _ => {}
    }
    space.apply(manifest(kind, name, fields)).await
}

#[tokio::test]
async fn kong_is_validated_and_reported_at_once_and_protected_on_request() {
    let lab = Lab::bare().await;
    let space = lab.space().await;
    install(&space).await;
    let stored =
        plugin(&space, "stored", json!({"configFrom": {}, "metadata": {"finalizers": ["example.io/hold"]}}))
            .await;
    lab.start().await;
    half_written_plugins_are_refused(&space).await;
    warned(&space, "stored", "configFrom.secretKeyRef: is required").await;
    stored.patch(json!({"metadata": {"labels": {"a": "b"}}})).await;
    stored.delete().await;
    stored.patch(json!({"metadata": {"finalizers": null}})).await;
    stored.gone().await;

    what_kong_would_drop_is_reported(&lab.space().await).await;
    assert!(policy(&space, "marline-in-use").get().await.is_null());
    the_example_protects_every_edge(&lab).await;

    lab.settle().await;
    lab.stop().await;
    let from = lab.cluster.operator_requests().len();
    lab.start().await;
    lab.settle().await;
    assert_eq!(lab.writes(from), [""; 0]);
    lab.kubectl(
        "delete crd kongplugins.configuration.konghq.com kongclusterplugins.configuration.konghq.com",
    )
    .await;
    policy(&space, "marline-kong-plugins").gone().await;
}

async fn half_written_plugins_are_refused(space: &Space) {
    let refusal = async |kind: KongKind, fields: &Json| {
        let space = if kind == KongKind::Plugin { space.clone() } else { space.global() };
        match space.try_apply(manifest(kind, "trial", fields.clone())).await {
            Ok(plugin) => {
                plugin.delete().await;
                String::new()
            }
            Err(error) => error.to_string(),
        }
    };
    eventually("the policy", async || {
        ensure!(refusal(KongKind::Plugin, &json!({})).await.contains("plugin: is required"));
        Ok(())
    })
    .await;
    let whole = json!({"secretKeyRef": {"namespace": "n", "name": "s", "key": "k"}});
    let with = |reference: Json| json!({"plugin": "p", "configFrom": {"secretKeyRef": reference}});
    let patched = |from: Json| json!({"plugin": "p", "config": {}, "configPatches": [{"path": "/a", "valueFrom": whole}, {"path": "/b", "valueFrom": from}]});
    let cases = [
        json!({"plugin": ""}),
        json!({"plugin": "p", "configFrom": {}}),
        json!({"plugin": "p", "config": {}, "configFrom": whole}),
        with(json!({"namespace": "n", "key": "k"})),
        with(json!({"namespace": "n", "name": "s", "key": ""})),
        with(json!({"name": "s", "key": "k"})),
        patched(json!({"secretKeyRef": {"namespace": "n", "name": "s"}})),
        patched(json!({})),
        patched(whole.clone()),
        json!({"plugin": "p", "configFrom": whole}),
        json!({"plugin": "p"}),
    ];
    let mut refused = 0;
    for kind in [KongKind::Plugin, KongKind::ClusterPlugin] {
        for fields in &cases {
            let refusal = refusal(kind, fields).await;
            match violations(kind, fields).first() {
                Some(problem) => assert!(refusal.contains(&problem.to_string()), "{problem}, but: {refusal}"),
                None => assert_eq!(refusal, "", "{fields}"),
            }
            refused += usize::from(!refusal.is_empty());
        }
    }
    assert_eq!(refused, 15);
    let sound = plugin(space, "sound", json!({})).await;
    let edit =
        sound.send(http::Method::PATCH, "", "application/merge-patch+json", &json!({"configFrom": {}})).await;
    assert!(edit.unwrap_err().to_string().contains("configFrom.secretKeyRef: is required"));
}

async fn what_kong_would_drop_is_reported(space: &Space) {
    plugin(space, "whole", json!({"configFrom": from("s")})).await;
    warned(space, "whole", &format!("configFrom.secretKeyRef: Secret '{}/s' does not exist", space.name))
        .await;
    let secret = space.secret("s", "other", "x").await;
    warned(space, "whole", "has no key 'k'").await;
    secret.set("k", "").await;
    warned(space, "whole", "empty").await;
    secret.set("k", "[hunter2").await;
    warned(space, "whole", "YAML").await;
    metric(&space.lab, KONG, "KongPlugin", 1).await;
    secret.set("k", "key_names: [hunter2]").await;
    metric(&space.lab, KONG, "KongPlugin", 0).await;

    let value = space.secret("value", "k", "hunter2").await;
    let patch = |path| json!({"configPatches": [{"path": path, "valueFrom": from("value")}]});
    plugin(space, "patched", patch("/password")).await;
    let warnings = warned(space, "patched", "JSON").await;
    assert!(warnings[0].contains("'k'") && warnings[0].contains("/value'"), "{warnings:?}");
    value.set("k", "\"hunter2\"").await;
    plugin(space, "patched", patch("password")).await;
    warned(space, "patched", "/password").await;

    for (kind, name) in
        [(KongKind::Ingress, "ingress"), (KongKind::Service, "service"), (KongKind::HttpRoute, "route")]
    {
        attach(space, kind, name, "whole, typo, elsewhere:whole").await;
        warned(space, name, "no ReferenceGrant").await;
        assert_eq!(warned(space, name, "/typo' nor KongClusterPlugin 'typo' exists").await.len(), 2);
    }
    plugin(space, "typo", json!({})).await;
    metric(&space.lab, "v1", "Service", 1).await;
    space.apply(manifest(KongKind::Consumer, "consumer", json!({"credentials": ["lost"]}))).await;
    warned(space, "consumer", "credentials[0]: Secret").await;

    let events = space.handle("v1", "Event", "").get().await.to_string();
    assert!(!events.contains("hunter2") && !space.lab.operator().log().contains("hunter2"));
    assert_eq!(objection(&secret).await, "");
}

async fn the_example_protects_every_edge(lab: &Arc<Lab>) {
    let space = lab.space().await;
    let [config, patch, global, key, tls] = [
        space.secret("config", "k", "{}").await,
        space.secret("patch", "k", "1").await,
        space.secret("global", "k", "{}").await,
        space.secret("key", "key", "1").await,
        space.secret("tls", "k", "1").await,
    ];
    key.patch(json!({"metadata": {"labels": {"konghq.com/credential": "key-auth"}}})).await;
    let first = plugin(&space, "first", json!({"configFrom": from("config")})).await;
    let second =
        plugin(&space, "second", json!({"configPatches": [{"path": "/a", "valueFrom": from("patch")}]}))
            .await;
    let mut fields = json!({"plugin": "p", "configFrom": from("global")});
    fields["configFrom"]["secretKeyRef"]["namespace"] = space.name.as_str().into();
    let third = space.global().apply(manifest(KongKind::ClusterPlugin, "third", fields)).await;
    space.apply(manifest(KongKind::Consumer, "consumer", json!({"credentials": ["key"]}))).await;
    let ingress = attach(&space, KongKind::Ingress, "ingress", "first").await;
    attach(&space, KongKind::Service, "service", "second").await;
    attach(&space, KongKind::HttpRoute, "route", "third").await;

    lab.cluster.kubectl(&["apply", "-f", EXAMPLE], "").await.unwrap();
    lab.kubectl("wait referencerules --all --for condition=Ready").await;
    for (object, user) in [
        (&config, "KongPlugin"),
        (&patch, "KongPlugin"),
        (&global, "KongClusterPlugin"),
        (&key, "KongConsumer"),
        (&first, "Ingress"),
        (&second, "Service"),
        (&third, "HTTPRoute"),
    ] {
        protected(object, &format!("is used by {user} '")).await;
    }
    let loss =
        key.send(http::Method::PATCH, "", "application/merge-patch+json", &json!({"data": null})).await;
    assert!(loss.unwrap_err().to_string().contains("the key 'key'"));
    assert_eq!(objection(&tls).await, "");

    let (tenant, grants) = (lab.space().await, "gateway.networking.k8s.io/v1beta1");
    let shared = plugin(&space, "shared", json!({})).await;
    attach(&tenant, KongKind::Service, "borrower", &format!("{}:shared", space.name)).await;
    warned(&tenant, "borrower", "no ReferenceGrant").await;
    assert_eq!(objection(&shared).await, "");
    let any = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    define(&space, grants, "ReferenceGrant", "Namespaced", json!({"spec": any})).await;
    let from = json!([{"group": "", "kind": "Service", "namespace": tenant.name}]);
    let to = json!([{"group": marline_kong::GROUP, "kind": "KongPlugin"}]);
    space.make(grants, "ReferenceGrant", "g", json!({"from": from, "to": to})).await;
    protected(&shared, "/borrower'").await;

    // A KongPlugin hides the KongClusterPlugin of its name.
    protected(&plugin(&space, "third", json!({})).await, "HTTPRoute").await;
    released(&third).await;
    ingress.annotate(PLUGINS, Json::Null).await;
    released(&first).await;
    first.delete().await;
    released(&config).await;
}
