//! Reading across namespaces.

use crate::lab::*;

const ALLOW: &str = "marline.dev/allow-namespaces";

#[tokio::test]
async fn an_annotation_gives_and_withdraws_consent_at_once() {
    let (admin, app) = tokio::join!(space(), space());
    let template = app.template("t", &format!("$({} > shared > k)", admin.name)).await;
    let while_absent = template.reason("Ready", "NotGranted").await;
    let source = admin.secret("shared", "k", "1").await;
    source.annotate(ALLOW, "someone-else").await;
    a_moment().await;
    assert_eq!(template.reason("Ready", "NotGranted").await, while_absent);
    assert!(app.output("t").get().await.is_null());

    source.annotate(ALLOW, "someone-else, test*").await;
    app.output("t").holds("k", "1").await;
    source.patch(json!({"metadata": {"annotations": {ALLOW: null}}, "stringData": {"k": "2"}})).await;
    template.reason("Ready", "NotGranted").await;
    app.output("t").holds("k", "1").await;
}

#[tokio::test]
async fn a_reference_grant_counts_even_if_its_kind_arrives_later_and_until_it_goes() {
    let (admin, app) = tokio::join!(space(), space());
    admin.secret("shared", "k", "1").await;
    let template = app.template("t", &format!("$({} > shared > k)", admin.name)).await;
    template.reason("Ready", "NotGranted").await;

    let metadata = json!({"annotations": {"api-approved.kubernetes.io": "unapproved"}});
    let crd = foreign_crd(
        &admin.global(),
        "gateway.networking.k8s.io/v1beta1",
        "ReferenceGrant",
        "Namespaced",
        metadata,
    )
    .await;
    let grant = async |secret: &str| {
        let from = json!([{"group": "k8s.basilfx.net", "kind": "TemplatedSecret", "namespace": app.name}]);
        let spec = json!({"from": from, "to": [{"group": "", "kind": "Secret", "name": secret}]});
        admin.make("gateway.networking.k8s.io/v1beta1", "ReferenceGrant", "g", spec).await
    };
    grant("shared").await;
    app.output("t").holds("k", "1").await;
    grant("another").await;
    template.reason("Ready", "NotGranted").await;
    grant("shared").await;
    template.reason("Ready", "UpToDate").await;
    crd.delete().await;
    template.reason("Ready", "NotGranted").await;
}

#[tokio::test]
async fn a_role_needs_consent_too_and_no_consent_opens_marlines_own_state() {
    let (admin, app) = tokio::join!(space(), space());
    let (postgres, name) = (app.lab.postgres().await, app.unique("app"));
    let source = admin.password("borrowed").await;
    let role =
        app.role(&name, json!({"forProvider": {"passwordSecretRef": {"namespace": admin.name}}})).await;
    role.says("Synced", "NotGranted", "spec.forProvider.passwordSecretRef").await;
    source.annotate(ALLOW, app.name.as_str()).await;
    postgres.comes_to_accept(&name, "borrowed").await;

    let state = json!({"name": "state", "annotations": {ALLOW: "*"}});
    admin.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": state, "type": "marline.dev/state", "data": {"k": "eA=="}})).await;
    app.template("t", &format!("$({} > state > k)", admin.name)).await.reason("Ready", "NotGranted").await;
}

#[tokio::test]
async fn withdrawn_credentials_delete_nothing_but_lost_ones_still_do() {
    let (admin, app) = tokio::join!(space(), space());
    let (postgres, name) = (app.lab.postgres().await, app.unique("app"));
    app.make(PG, "ProviderConfig", "own", admin.credentials("shared", &postgres.credentials()).await).await;
    admin.output("shared").annotate(ALLOW, app.name.as_str()).await;
    app.password("secret").await;
    let role = app.role(&name, own_config("own")).await;
    synced(&role).await;
    admin.output("shared").annotate(ALLOW, Json::Null).await;
    role.reason("Synced", "NotGranted").await;
    role.delete().await;
    role.reason("Synced", "NotGranted").await;
    assert!(postgres.has_role(&name).await);
    admin.output("shared").delete().await;
    role.gone().await;
    assert!(!postgres.has_role(&name).await);
}
