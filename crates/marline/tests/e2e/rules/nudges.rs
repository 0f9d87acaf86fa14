//! Finding references, nudging, and reporting.

use super::*;

#[tokio::test]
async fn only_a_change_to_a_referenced_key_nudges_and_it_writes_one_annotation() {
    let space = space().await;
    let (apps, secret) = (Apps::of(&space), space.secret("s", "k", "hunter2").await);
    apps.install(json!({})).await;
    let (app, tls) = (apps.reading("app", "s").await, space.secret("tls", "crt", "1").await);
    let whole = apps.make("whole", json!({"tls": [{"secretName": "s"}, {"secretName": "tls"}]})).await;
    let rule = apps.rule("r", json!({"nudge": true})).await;
    counts(&rule, 2, 0).await;
    untouched_by(&app, nudged_by(&whole, secret.set("other", "x"))).await;
    untouched_by(&whole, secret.annotate("note", "x")).await;
    nudged_by(&whole, tls.set("key", "2")).await;
    assert!(nudge(&app).await.is_null());

    let mut before = app.get().await;
    nudged_by(&app, secret.set("k", "hunter3")).await;
    let after = app.get().await;
    before["metadata"]["annotations"] = json!({NUDGE: after["metadata"]["annotations"][NUDGE]});
    for field in ["resourceVersion", "managedFields"] {
        before["metadata"][field] = after["metadata"][field].clone();
    }
    assert_eq!(after, before);

    untouched_by(&app, async {
        secret.delete().await;
        counts(&rule, 2, 2).await;
        space.secret("s", "k", "hunter3").await;
    })
    .await;
    nudged_by(&app, secret.set("k", "hunter2")).await;
    space.secret("other", "k", "1").await;
    let last = nudge(&app).await;
    apps.reading("app", "other").await;
    a_moment().await;
    assert_eq!(nudge(&app).await, last);
    assert!(!space.lab.operator().log().contains("hunter3"));
}

#[tokio::test]
async fn a_rule_follows_its_crd_its_paths_and_the_labels_of_namespaces() {
    let space = space().await;
    let (apps, secret) = (Apps::of(&space), space.secret("s", "k", "1").await);
    let mut spec = json!({"nudge": true, "namespaceSelector": {"matchLabels": {"team": space.name}}});
    let rule = apps.rule("r", spec.clone()).await;
    rule.says("Ready", "SourceNotFound", "has no kind App").await;
    apps.install(json!({})).await;
    let reference = json!({"name": "s", "key": "k"});
    let named = apps.make("named", json!({"login": reference})).await;
    counts(&rule, 0, 0).await;
    let namespace = space.global().handle("v1", "Namespace", &space.name);
    namespace.patch(json!({"metadata": {"labels": {"team": space.name}}})).await;
    counts(&rule, 1, 0).await;
    untouched_by(&named, secret.set("k", "2")).await;

    spec["paths"] = json!([".spec.login", "spec.tokenSecretRef"]);
    apps.rule("r", spec.clone())
        .await
        .says("Ready", "InvalidInput", "spec.paths[1]: the kind has no field")
        .await;
    nudged_by(&named, secret.set("k", "3")).await;
    let crd = apps
        .install(json!({"tokenSecretRef": strings(&["name", "key"]), "newSecretRef": strings(&["name"])}))
        .await;
    let spec = json!({"apiVersion": apps.api, "kind": "App", "metadata": {"name": "new"}, "spec": {"newSecretRef": {"name": "s"}}});
    let new = eventually("the new field", async || space.try_apply(spec.clone()).await).await;
    counts(&rule, 2, 0).await;
    nudged_by(&new, secret.set("k", "4")).await;

    namespace.patch(json!({"metadata": {"labels": {"team": null}}})).await;
    counts(&rule, 0, 0).await;
    untouched_by(&new, secret.set("k", "5")).await;
    crd.delete().await;
    rule.reason("Ready", "SourceNotFound").await;
}

#[tokio::test]
async fn each_broken_reference_is_counted_and_gets_one_warning() {
    let (space, closed) = tokio::join!(space(), space());
    let apps = Apps::of(&space);
    let mut parent = strings(&["name"]);
    parent["description"] = "Reference to a App in apps to populate parent.".into();
    apps.install(json!({"parentRef": parent})).await;
    let foreign = closed.secret("s", "k", "1").await;
    let spec = json!({
        "passwordSecretRef": {"name": "s", "key": "k"},
        "tls": [{"secretName": format!("{}/s", closed.name)}],
        "providerConfigRef": {"name": "default"},
        "parentRef": {"name": "parent"},
    });
    let (app, rule) = (apps.make("app", spec).await, apps.rule("r", json!({"nudge": true})).await);
    let status = counts(&rule, 1, 3).await;
    let missing = format!("spec.passwordSecretRef: Secret '{}/s' does not exist", space.name);
    assert_eq!(status["broken"][1], format!("App '{}/app': {missing}", space.name));
    define(&space, &apps.config_api, "ProviderConfig", "Cluster", json!({})).await;
    counts(&rule, 1, 4).await;
    metric(&space.lab, &apps.api, "App", 4).await;
    let secret = space.secret("s", "other", "1").await;
    warned(&space, "app", "ProviderConfig 'default' does not exist").await;
    let mut warnings = warned(&space, "app", "has no key 'k'").await;
    warnings.sort();
    let reasons: Vec<_> = warnings.iter().map(|warning| warning.split(':').next().unwrap()).collect();
    assert_eq!(reasons, ["KeyNotFound", "NotGranted", "SourceNotFound", "SourceNotFound", "SourceNotFound"]);

    untouched_by(&app, foreign.set("k", "2")).await;
    nudged_by(&app, secret.set("k", "1")).await;
    foreign.annotate("marline.dev/allow-namespaces", space.name.as_str()).await;
    apps.make("parent", json!({})).await;
    space
        .global()
        .apply(
            json!({"apiVersion": apps.config_api, "kind": "ProviderConfig", "metadata": {"name": "default"}}),
        )
        .await;
    assert!(counts(&rule, 2, 0).await["broken"].is_null());
    metric(&space.lab, &apps.api, "App", 0).await;

    apps.make("large", json!({"tls": vec![json!({"secretName": "s"}); 1001]})).await;
    warned(&space, "large", "more than 1000 references").await;
}

#[tokio::test]
async fn an_object_that_refuses_its_nudge_is_named_holds_up_no_other_and_gets_it_later() {
    let space = space().await;
    let (apps, secret) = (Apps::of(&space), space.secret("s", "k", "1").await);
    apps.install(json!({})).await;
    let (frozen, other) = (apps.reading("frozen", "s").await, apps.reading("other", "s").await);
    let rule = apps.rule("r", json!({"nudge": true})).await;
    counts(&rule, 2, 0).await;
    let (global, admission) = (space.global(), "admissionregistration.k8s.io/v1");
    let updates = json!({
        "apiGroups": [apps.api.trim_end_matches("/v1")],
        "apiVersions": ["*"],
        "resources": ["apps"],
        "operations": ["UPDATE"],
    });
    let validations = json!([{"expression": "request.name != 'frozen'"}]);
    let spec = json!({"matchConstraints": {"resourceRules": [updates]}, "validations": validations});
    let freeze = global.make(admission, "ValidatingAdmissionPolicy", &space.name, spec).await;
    let binding = json!({"policyName": space.name, "validationActions": ["Deny"]});
    global.make(admission, "ValidatingAdmissionPolicyBinding", &space.name, binding).await;
    eventually("the freeze", async || {
        let trial =
            frozen.send(Method::PATCH, "?dryRun=All", "application/merge-patch+json", &json!({})).await;
        ensure!(trial.is_err());
        Ok(())
    })
    .await;

    nudged_by(&other, secret.set("k", "2")).await;
    rule.says("Ready", "ReconcileError", &format!("App '{}/frozen'", space.name)).await;
    nudged_by(&frozen, freeze.delete()).await;
    counts(&rule, 2, 0).await;
}

#[tokio::test]
async fn a_nudge_waits_until_the_database_has_the_password() {
    let space = space().await;
    let (apps, postgres, name) = (Apps::of(&space), space.lab.postgres().await, space.unique("app"));
    apps.install(json!({})).await;
    let (password, role) = (space.password("first").await, space.role(&name, json!({})).await);
    let app = apps.make("app", json!({"passwordSecretRef": {"name": "password", "key": "password"}})).await;
    synced(&role).await;
    counts(&apps.rule("r", json!({"nudge": true})).await, 1, 0).await;
    untouched_by(&app, async {
        password.set("password", "").await;
        role.reason("Synced", "InvalidInput").await;
    })
    .await;
    nudged_by(&app, password.set("password", "second")).await;
    assert!(postgres.accepts(&name, "second").await);
}

#[tokio::test]
async fn a_rule_that_cannot_work_is_refused_or_says_why() {
    let space = space().await;
    for (spec, expected) in [
        (json!({"nudge": true}), "spec.target: Required"),
        (json!({"target": {"group": "a.io/v1", "kind": "App"}}), "spec.target.group"),
        (
            json!({"target": {"kind": "Pod"}, "namespaceSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}),
            "In and NotIn need values",
        ),
    ] {
        let refusal = space.global().refusal(RULES, "ReferenceRule", spec).await;
        assert!(refusal.contains(expected), "{refusal}");
    }
    let rule =
        space.global().make(RULES, "ReferenceRule", &space.name, json!({"target": {"kind": "Secret"}})).await;
    rule.says("Ready", "InvalidInput", "spec.target").await;
}
