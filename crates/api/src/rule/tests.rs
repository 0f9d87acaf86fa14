use serde_json::json;

use super::*;

const GROUP: &str = "vault.cloud.m.example.io";

fn object(fields: Json) -> Json {
    json!({"type": "object", "properties": fields})
}

fn list(items: Json) -> Json {
    json!({"type": "array", "items": items})
}

fn named() -> Json {
    object(json!({"name": {"type": "string"}}))
}

fn described(mut schema: Json, description: &str) -> Json {
    schema["description"] = description.into();
    schema
}

fn rule(mut spec: Json) -> Spec {
    spec["target"] = json!({"group": GROUP, "kind": "Thing"});
    Spec::deserialize(spec).unwrap()
}

fn crd(spec: Json) -> Json {
    let schema = object(json!({"spec": spec, "status": object(json!({"secretRef": named()}))}));
    let old = json!({"served": true, "storage": false, "schema": {"openAPIV3Schema": object(json!({}))}});
    json!({"spec": {"versions": [{"served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}, old]}})
}

fn installed() -> Installed {
    Installed::from([
        (Kind::new("cloud.m.example.io", "ProviderConfig"), Scope::Namespaced),
        (Kind::new("cloud.m.example.io", "ClusterProviderConfig"), Scope::Cluster),
        (Kind::new("example.io", "ProviderConfig"), Scope::Cluster),
        (Kind::new("cloud.m.example.io", "Group"), Scope::Namespaced),
        (Kind::new(GROUP, "Secret"), Scope::Namespaced),
    ])
}

/// Each reference as `field group/Kind namespace/name key`, with a `?` if it is optional.
fn references(paths: &Paths, namespace: &str, spec: Json) -> Vec<String> {
    let object = json!({"spec": spec, "status": {"secretRef": {"name": "output"}}});
    let show = |Reference { field, target, key, optional, .. }| {
        let (key, mark) =
            (key.map(|key| format!(" {key}")).unwrap_or_default(), if optional { "?" } else { "" });
        format!(
            "{field} {}/{} {}/{}{key}{mark}",
            target.kind.group, target.kind.name, target.namespace, target.name
        )
    };
    let owner = Kind::new(GROUP, "Thing").id(namespace, "t");
    let mut references: Vec<_> =
        paths.references(&owner, &object, &installed()).into_iter().map(show).collect();
    references.sort();
    references
}

#[test]
fn secrets_are_found_at_any_depth_with_a_schema_or_without() {
    let text = json!({"type": "string"});
    let typed = crd(object(json!({
        "passwordSecretRef": named(),
        "writeConnectionSecretToRef": named(),
        "tls": list(object(json!({"secretName": text}))),
        "env": {"type": "object", "additionalProperties": object(json!({"secretKeyRef": named()}))},
        "auth": object(json!({"secretRef": object(json!({"keysSecretRef": list(named())}))})),
        "secretRef": named(),
    })));
    let spec = json!({
        "passwordSecretRef": {"name": "a", "key": "k"},
        "writeConnectionSecretToRef": {"name": "output"},
        "tls": [{"secretName": ""}, {"secretName": "b"}, {"secretName": "c", "secretNamespace": "far"}],
        "env": {"x.y": {"secretKeyRef": {"name": "d", "key": "k", "optional": true}}},
        "auth": {"secretRef": {"keysSecretRef": [{"name": "e", "namespace": "far"}]}},
        "secretRef": {"name": "map", "kind": "ConfigMap"},
    });
    let free = crd(json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
    for crd in [Some(&typed), Some(&free), None] {
        let paths = rule(json!({})).paths(crd);
        let elsewhere =
            ["spec.auth.secretRef.keysSecretRef[0] /Secret far/e", "spec.tls[2].secretName /Secret far/c"];
        assert_eq!(
            references(&paths, "ns", spec.clone()),
            [
                elsewhere[0],
                "spec.env['x.y'].secretKeyRef /Secret ns/d k?",
                "spec.passwordSecretRef /Secret ns/a k",
                "spec.tls[1].secretName /Secret ns/b",
                elsewhere[1],
            ]
        );
        assert_eq!(references(&paths, "", spec.clone()), elsewhere);
    }
}

#[test]
fn a_rule_adds_and_ignores_paths_that_the_kind_has() {
    let crd = crd(object(
        json!({"login": named(), "secretRef": named(), "tls": list(object(json!({"secretRef": named()})))}),
    ));
    let spec =
        json!({"login": {"name": "a"}, "secretRef": {"name": "b"}, "tls": [{"secretRef": {"name": "c"}}]});
    let named = rule(json!({"paths": ["spec.login", "spec.secretRef"], "ignorePaths": ["spec.tls"]}));
    for crd in [Some(&crd), None] {
        let found = references(&named.paths(crd), "ns", spec.clone());
        assert_eq!(found, ["spec.login /Secret ns/a", "spec.secretRef /Secret ns/b"]);
    }
    let misspelt = rule(json!({"paths": ["metadata.annotations['a/b']", "spec.tls.secretRev"]}));
    let problem = misspelt.check(Some(&crd)).unwrap_err();
    assert_eq!(problem.to_string(), "spec.paths[1]: the kind has no field 'secretRev' there");
    assert_eq!(named.check(Some(&crd)), Ok(()));
    assert!(Spec { target: Kind::secret().clone(), ..named }.check(None).is_err());
}

#[test]
fn configs_and_resources_count_where_their_kind_is_installed() {
    let crd = crd(object(json!({
        "providerConfigRef": named(),
        "groupRefs": described(list(named()), "References to Group in cloud to populate groups."),
        "secretRef": described(named(), "Reference to a Secret in vault to\npopulate secret."),
        "keyRef": described(named(), "Reference to a Key in kms to populate key."),
    })));
    let rule = rule(json!({"protect": true}));
    let paths = rule.paths(Some(&crd));
    let spec = json!({
        "providerConfigRef": {"kind": "ClusterProviderConfig", "name": "default"},
        "groupRefs": [{"name": "g", "policy": {"resolution": "Optional"}}],
        "secretRef": {"name": "s"},
        "keyRef": {"name": "k"},
    });
    assert_eq!(
        references(&paths, "ns", spec),
        [
            "spec.groupRefs[0] cloud.m.example.io/Group ns/g?",
            "spec.providerConfigRef cloud.m.example.io/ClusterProviderConfig /default",
            "spec.secretRef vault.cloud.m.example.io/Secret ns/s",
        ]
    );
    let own = references(&paths, "ns", json!({"providerConfigRef": {"name": "own"}}));
    assert_eq!(own, ["spec.providerConfigRef cloud.m.example.io/ProviderConfig ns/own"]);

    let rights = rule.rights(paths.related(&installed()));
    let rights: Vec<_> = rights.iter().map(|(kind, verbs)| (&*kind.name, verbs.contains(&"patch"))).collect();
    let patched = [("ClusterProviderConfig", true), ("Group", false), ("ProviderConfig", true)];
    assert_eq!(rights, [&patched[..], &[("Secret", false), ("Thing", false)]].concat());
}

#[test]
fn a_value_in_the_place_of_a_name_is_not_quoted() {
    let (paths, owner) = (rule(json!({})).paths(None), Kind::new(GROUP, "Thing").id("ns", "t"));
    let found = paths.references(&owner, &json!({"secretName": "Hunter2!"}), &installed());
    assert_eq!(
        found[0].check().unwrap_err().to_string(),
        "secretName: the name is not one that a Secret can have"
    );
}

#[test]
fn a_selector_needs_all_of_its_parts_and_spares_the_cluster_scope() {
    let labels = Strings::from_iter([("team".into(), "a".into())]);
    let expression =
        |operator, key| json!({"matchExpressions": [{"key": key, "operator": operator, "values": ["a"]}]});
    for (selector, expected) in [
        (json!({}), true),
        (json!({"matchLabels": {"team": "a"}}), true),
        (json!({"matchLabels": {"team": "a", "tier": "b"}}), false),
        (expression("In", "team"), true),
        (expression("In", "tier"), false),
        (expression("NotIn", "team"), false),
        (expression("NotIn", "tier"), true),
        (expression("Exists", "tier"), false),
        (expression("DoesNotExist", "tier"), true),
    ] {
        let rule = rule(json!({"namespaceSelector": selector}));
        assert_eq!((rule.covers(Some(&labels)), rule.covers(None)), (expected, true), "{selector}");
    }
}
