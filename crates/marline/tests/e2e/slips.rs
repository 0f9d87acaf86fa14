//! Annotations and values that are nearly right: obeyed where that is safe, and always reported.

use marline_api::workload::{BASELINE, RELOAD};

use crate::{
    check::{announced, brief, findings, piped},
    lab::*,
    workloads::{Workload, manifest, reading},
};

const SLIPS: &str = include_str!("check/slips.yaml");

/// Waits for a Warning about the object `name` that contains `text`, and checks that it came once.
async fn warned(space: &Space, name: &str, text: &str) {
    let matching = |list: &Json| -> Vec<Json> {
        let is_it = |event: &&Json| {
            event["involvedObject"]["name"] == name && event["message"].as_str().unwrap().contains(text)
        };
        list["items"].as_array().unwrap().iter().filter(is_it).cloned().collect()
    };
    let list = space.handle("v1", "Event", "").until(text, |list| !matching(list).is_empty()).await;
    let events = matching(&list);
    assert!(events.len() == 1 && events[0]["count"] == 1 && events[0]["type"] == "Warning", "{events:?}");
    assert!(!list.to_string().contains("hunter2"));
}

#[tokio::test]
async fn check_warns_of_each_slip_at_its_line_and_shows_no_value() {
    let (code, text, _) = piped("check -", SLIPS).await;
    assert_eq!((code, brief(&findings("", SLIPS).await)), (0, announced(SLIPS)), "{text}");
    assert!(!text.contains("hunter2"), "{text}");
}

#[tokio::test]
async fn a_pause_in_other_words_still_holds_a_deletion() {
    let space = space().await;
    let postgres = space.lab.postgres().await;
    space.password("first").await;
    for (n, (key, value)) in
        [("crossplane.io/paused", "True"), ("crossplane.io/paused", "for now"), ("marline.io/pause", "true")]
            .into_iter()
            .enumerate()
    {
        let role = space.role(&space.unique(&n.to_string()), json!({})).await;
        synced(&role).await;
        role.annotate(key, value).await;
        role.delete().await;
        role.reason("Synced", "ReconcilePaused").await;
        assert!(postgres.has_role(&role.name).await);
        if n > 0 {
            warned(&space, &role.name, "The resource is paused").await;
        }
        role.annotate(key, "No").await;
        role.gone().await;
    }
}

#[tokio::test]
async fn a_config_with_mistyped_consent_is_not_open_to_all() {
    let space = space().await;
    let (postgres, name) = (space.lab.postgres().await, space.unique("narrow"));
    let spec = space.credentials("admin", &postgres.credentials()).await;
    let metadata = json!({"name": name, "annotations": {"marline.dev/allowed-namespaces": "other"}});
    let config = space.global().make_with(PG, "ClusterProviderConfig", metadata, spec).await;
    space.password("first").await;
    let role = space
        .role(&name, json!({"providerConfigRef": {"kind": "ClusterProviderConfig", "name": name}}))
        .await;
    role.reason("Synced", "NotGranted").await;
    warned(&space.lab.within("default").await, &name, "did you mean marline.dev/allow-namespaces?").await;
    assert!(!postgres.has_role(&name).await);

    config.annotate("marline.dev/allowed-namespaces", space.name.as_str()).await;
    synced(&role).await;
}

#[tokio::test]
async fn a_secret_opens_only_as_far_as_is_plainly_meant() {
    let (owner, reader) = (space().await, space().await);
    let secret = owner.secret("db", "k", "hunter2").await;
    secret.annotate("marline.dev/disallow-namespaces", reader.name.as_str()).await;
    let template = reader.template("copy", &format!("$({} > db > k)", owner.name)).await;
    template.reason("Ready", "NotGranted").await;
    warned(&owner, "db", "It lets no namespace in").await;

    secret.annotate("marline.dev/allowed-namespaces", reader.name.as_str()).await;
    reader.output("copy").holds("k", "hunter2").await;
}

#[tokio::test]
async fn a_workload_opts_in_with_any_plain_yes_and_on_its_pod_template() {
    let space = space().await;
    let secret = space.secret("s", "k", "1").await;
    let deployment = |name, annotations| manifest("Deployment", name, annotations, reading(&["s"]));
    let mut on_pod = deployment("on-pod", json!({}));
    on_pod["spec"]["template"]["metadata"]["annotations"] = json!({RELOAD: "true"});
    let on_pod = Workload::seen(&space, space.apply(on_pod).await).await;
    let yes = Workload::seen(&space, space.apply(deployment("yes", json!({RELOAD: "yes"}))).await).await;
    let unclear = space.apply(deployment("unclear", json!({RELOAD: "sometimes"}))).await;

    secret.set("k", "2").await;
    tokio::join!(on_pod.has_rolled(1), yes.has_rolled(1));
    warned(&space, "unclear", r#"it must be "true" or "false""#).await;
    assert!(unclear.get().await["metadata"]["annotations"][BASELINE].is_null());
}

#[tokio::test]
async fn a_template_tells_of_text_that_looks_like_a_reference_and_a_secret_of_its_values() {
    let space = space().await;
    let password = space.password("hunter2\n").await;
    let template = space.template("dsn", "$(password > password) $(a > t )").await;
    template.says("Ready", "UpToDate", "spec.data[k]: line 1: this looks like a reference").await;
    warned(&space, "password", "data[password]: the value ends in a line break").await;

    password.set("password", "ENC[AES256_GCM,data:hunter2]").await;
    warned(&space, "password", "still encrypted").await;
    warned(&space, "dsn", "this looks like a reference").await;
}

#[tokio::test]
async fn an_error_keeps_the_host_the_port_and_the_user_of_the_credentials() {
    let space = space().await;
    let mut credentials = space.lab.postgres().await.credentials();
    credentials["username"] = "nobody".into();
    credentials["password"] = "hunter2".into();
    credentials["max_connections"] = 1.into();
    let spec = space.credentials("wrong", &credentials).await;
    let name = space.unique("wrong");
    space.global().make(PG, "ClusterProviderConfig", &name, spec).await;
    space.password("first").await;
    let role = space
        .role(&name, json!({"providerConfigRef": {"kind": "ClusterProviderConfig", "name": name}}))
        .await;
    let message = role.says("Synced", "ReconcileError", r#"for user "nobody""#).await;
    assert!(message.contains("127.0.0.1") && !message.contains("hunter2"), "{message}");
}

#[tokio::test]
async fn a_role_tells_that_its_password_ends_in_a_line_break_until_that_is_mended() {
    let space = space().await;
    space.lab.postgres().await;
    let password = space.password("hunter2\n").await;
    let role = space.role(&space.unique("echoed"), json!({})).await;
    let warning = "spec.forProvider.passwordSecretRef: the value ends in a line break";
    role.says("Synced", "ReconcileSuccess", warning).await;
    warned(&space, &role.name, warning).await;

    password.set("password", "hunter2").await;
    role.until("has no warning", |role| !role["status"].to_string().contains("line break")).await;
}
