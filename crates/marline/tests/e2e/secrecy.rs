//! Plants a marker in every secret input, forces each way to fail, and looks for it wherever Marline writes.

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};

use crate::lab::*;

const MARKER: &str = "Zq9marker7Xw";

#[tokio::test]
async fn no_secret_value_reaches_logs_status_events_or_metrics() {
    let lab = Lab::own().await;
    let (space, postgres) = (lab.space().await, lab.postgres().await);
    let awkward = format!("p@ss/{MARKER} \"%");
    let password = space.password(&awkward).await;

    // Templates: the marker is in their text as well as in their source.
    let text = format!("{MARKER}$(password > password)");
    space.template("good", &text).await.reason("Ready", "UpToDate").await;
    for (name, spec, reason) in [
        ("missing", json!({"data": {"k": format!("{text}$(a > b)")}}), "SourceNotFound"),
        ("malformed", json!({"data": {"k": format!("{text}$(a > b > c > d)")}}), "InvalidTemplate"),
        (
            "docker",
            json!({"data": {".dockerconfigjson": text}, "template": {"type": "kubernetes.io/dockerconfigjson"}}),
            "InvalidTemplate",
        ),
        ("password", json!({"data": {"k": text}}), "Conflict"),
    ] {
        space.templated(name, spec).await.reason("Ready", reason).await;
    }
    // An admission policy that quotes what it refuses.
    let admission = async |kind, spec| {
        space.global().make("admissionregistration.k8s.io/v1", kind, "quoting", spec).await
    };
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["CREATE", "UPDATE"]});
    let check = json!({"expression": "object.metadata.name != 'denied'", "messageExpression": "string(object.data['k'])"});
    admission(
        "ValidatingAdmissionPolicy",
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}),
    )
    .await;
    admission(
        "ValidatingAdmissionPolicyBinding",
        json!({"policyName": "quoting", "validationActions": ["Deny"]}),
    )
    .await;

    // Configs: unreadable credentials, and providers' errors that quote them.
    let with = |key: &str, value: Json| {
        let mut settings = postgres.credentials();
        (settings["password"], settings[key]) = (awkward.as_str().into(), value);
        settings.to_string()
    };
    for (name, credentials, reason) in [
        ("unparsable", format!("{{\"password\": {MARKER}}}"), "InvalidInput"),
        ("unknown-key", with(MARKER, 1.into()), "InvalidInput"),
        ("wrong-type", with("port", MARKER.into()), "InvalidInput"),
        ("wrong-choice", with("scheme", MARKER.into()), "ReconcileError"),
        ("wrong-database", with("database", "no%such".into()), "ReconcileError"),
        ("wrong-login", with("username", "nobody".into()), "ReconcileError"),
    ] {
        let spec = space.credentials(name, &Json::Null).await;
        space.secret(name, "credentials", credentials).await;
        space.global().make(PG, "ClusterProviderConfig", name, spec).await;
        let role = space
            .role(name, json!({"providerConfigRef": {"kind": "ClusterProviderConfig", "name": name}}))
            .await;
        assert!(!role.reason("Synced", reason).await.is_empty());
    }

    // Roles: a refused value, a failed create, and a failed update.
    let role = space.role("app", json!({"writeConnectionSecretToRef": {"name": "connection"}})).await;
    synced(&role).await;
    let failing = json!({"forProvider": {"roles": ["no-such-role"]}});
    space.role("failing", failing.clone()).await.says("Synced", "ReconcileError", "create failed").await;
    space.role("app", failing).await.says("Synced", "ReconcileError", "update failed").await;
    space
        .template("denied", &text)
        .await
        .says("Ready", "ReconcileError", "the details could show values")
        .await;
    a_moment().await;
    let mut written = everything(&space).await;
    password.set("password", format!("{MARKER}\\")).await;
    role.reason("Synced", "InvalidInput").await;
    a_moment().await;
    written += &everything(&space).await;

    assert!(
        written.contains("<password>")
            && written.contains("DEBUG")
            && written.contains("CannotObserveExternalResource")
    );
    let encoded = (0..3).map(|skip| BASE64_STANDARD_NO_PAD.encode(&MARKER[skip..skip + 9]));
    for trace in encoded.chain([MARKER, "p@ss", "p%40ss", postgres.admin_password()].map(String::from)) {
        let leak = written.find(&trace).map(|at| &written[at.saturating_sub(200)..at + trace.len()]);
        assert_eq!(leak, None);
    }
}

/// The log, the metrics, every event and status, and the metadata of every Secret.
async fn everything(space: &Space) -> String {
    let (lab, operator) = (&space.lab, space.lab.operator());
    let statuses = lab.kubectl("get templatedsecrets,providers,managed,providerconfig -A -o jsonpath={.items[*].status}{.items[*].metadata}").await;
    let (events, secrets) = (
        lab.kubectl("get events -A -o json").await,
        lab.kubectl("get secrets -A -o jsonpath={.items[*].metadata}").await,
    );
    [operator.log(), operator.metrics().await, statuses, events, secrets].concat()
}
