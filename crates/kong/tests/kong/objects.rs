use marline_api::{Json, status::Reason};
use marline_kong::{KongKind, Object, violations};
use serde_json::json;

use crate::{resolve, secrets, source, texts};

fn references(kind: KongKind, object: &Json) -> Vec<String> {
    let references = Object::parse(kind, "shop", object).references().into_iter();
    let lines = references.map(|reference| {
        let targets: Vec<_> = reference.targets.iter().map(ToString::to_string).collect();
        format!("{} {} {}", reference.field, targets.join(" or "), reference.key.as_deref().unwrap_or("*"))
    });
    lines.collect()
}

#[test]
fn each_kind_is_found_by_its_name() {
    for kind in KongKind::ALL {
        assert_eq!(KongKind::of(kind.kind()), Some(kind));
    }
    assert_eq!(KongKind::Ingress.resource().collection(""), "/apis/networking.k8s.io/v1/ingresses");
}

#[test]
fn only_a_cluster_plugin_chooses_the_namespace() {
    let source = json!({"secretKeyRef": {"namespace": "other", "name": "s", "key": "k"}});
    let plugin = json!({"configPatches": [{"valueFrom": {}}, {"path": "/p", "valueFrom": source}]});
    assert_eq!(
        references(KongKind::Plugin, &plugin),
        ["configPatches[1].valueFrom.secretKeyRef Secret 'shop/s' k"]
    );
    assert_eq!(
        references(KongKind::ClusterPlugin, &json!({"configFrom": source})),
        ["configFrom.secretKeyRef Secret 'other/s' k"]
    );
}

#[test]
fn an_attached_name_means_a_plugin_or_else_a_cluster_plugin() {
    let object =
        json!({"metadata": {"annotations": {"konghq.com/plugins": " a,,edge:b "}}, "credentials": ["s"]});
    let attached = [
        "metadata.annotations[konghq.com/plugins] KongPlugin 'shop/a' or KongClusterPlugin 'a' *",
        "metadata.annotations[konghq.com/plugins] KongPlugin 'edge/b' or KongClusterPlugin 'b' *",
    ];
    assert_eq!(references(KongKind::HttpRoute, &object), attached);
    assert_eq!(
        references(KongKind::Consumer, &object),
        ["credentials[0] Secret 'shop/s' *", attached[0], attached[1]]
    );
    let missing = Object::parse(KongKind::Service, "shop", &object).references()[0].missing();
    assert_eq!(missing.reason, Reason::SourceNotFound);
    assert!(missing.cause.starts_with("neither KongPlugin 'shop/a' nor KongClusterPlugin 'a' exists"));
}

#[test]
fn half_written_plugins_are_refused_by_field() {
    use KongKind::{ClusterPlugin, Ingress, Plugin};
    let blank = json!({"secretKeyRef": {"name": ""}});
    for (kind, object, fields) in [
        (Plugin, json!({"plugin": "acl", "configFrom": source("k")}), &[][..]),
        (Ingress, json!({}), &[]),
        (Plugin, json!({"plugin": ""}), &["plugin"]),
        (Plugin, json!({"plugin": "acl", "configFrom": {}}), &["configFrom.secretKeyRef"]),
        (Plugin, json!({"plugin": "acl", "config": {}, "configFrom": source("k")}), &["configFrom"]),
        (
            ClusterPlugin,
            json!({"plugin": "acl", "configFrom": source("k")}),
            &["configFrom.secretKeyRef.namespace"],
        ),
        (
            Plugin,
            json!({"plugin": "acl", "configPatches": [{"path": "/p", "valueFrom": blank}]}),
            &["configPatches[0].valueFrom.secretKeyRef.name", "configPatches[0].valueFrom.secretKeyRef.key"],
        ),
    ] {
        let found = violations(kind, &object);
        assert_eq!(found.iter().flat_map(|problem| &problem.field).collect::<Vec<_>>(), fields);
        assert_eq!(Object::parse(kind, "shop", &object).violations(), found);
    }
    assert_eq!(resolve(&json!({"configFrom": {}}), &[]), (None, vec![]));
}

#[test]
fn a_missing_secret_or_key_is_named() {
    let plugin = json!({"configFrom": {"secretKeyRef": {"name": "gone", "key": "k"}}});
    assert_eq!(resolve(&plugin, &[]).1, ["configFrom.secretKeyRef: Secret 'shop/gone' does not exist"]);
    let plugin = json!({"configFrom": source("k")});
    assert_eq!(resolve(&plugin, &[]).1, ["configFrom.secretKeyRef: Secret 'shop/s' has no key 'k'"]);
}

#[test]
fn a_credential_needs_its_type_and_that_types_keys() {
    let consumer = Object::parse(KongKind::Consumer, "shop", &json!({"credentials": ["s"]}));
    let problems = |label, values: &[(&str, &[u8])]| texts(&consumer.problems(&secrets(label, values)));
    for (label, keys) in [
        ("key-auth", &["key"][..]),
        ("basic-auth", &["username", "password"]),
        ("hmac-auth", &["username", "secret"]),
        ("jwt", &["key", "algorithm", "secret"]),
        ("oauth2", &["name", "client_id", "client_secret", "redirect_uris"]),
        ("acl", &["group"]),
        ("mtls-auth", &["subject_name"]),
    ] {
        let missing = keys.iter().map(|key| format!("credentials[0]: Secret 'shop/s' has no key '{key}'"));
        assert_eq!(problems(Some(label), &[]), missing.collect::<Vec<_>>());
        let values: Vec<_> = keys.iter().map(|key| (*key, &b"HS256"[..])).collect();
        assert_eq!(problems(Some(label), &values), [""; 0]);
    }
    assert_eq!(
        problems(Some("jwt"), &[("key", b""), ("algorithm", b"RS256")]),
        [
            "credentials[0]: key 'key' of Secret 'shop/s' is empty",
            "credentials[0]: Secret 'shop/s' has no key 'rsa_public_key'"
        ]
    );
    for label in [None, Some("keyauth")] {
        assert!(problems(label, &[("key", b"k")])[0].contains("needs the label konghq.com/credential"));
    }
    let lost = Object::parse(KongKind::Consumer, "shop", &json!({"credentials": ["gone", ""]}));
    assert_eq!(
        texts(&lost.problems(&secrets(None, &[]))),
        ["credentials[0]: Secret 'shop/gone' does not exist", "credentials[1]: must name a Secret"]
    );
}
