//! An installation for one namespace, and then a second beside it.

use std::sync::Arc;

use anyhow::ensure;
use futures::future::join_all;
use marline_testkit::{Handle, Postgres, eventually};

use super::{ACCOUNT, Pod, grant_rights, helm, may};
use crate::lab::*;

const GUEST: &str = "system:serviceaccount:ops-b:marline";

async fn namespace(lab: &Arc<Lab>, name: &str) -> Space {
    let space = lab.within(name).await;
    space.global().apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await;
    space
}

async fn release(lab: &Lab, namespace: &str, values: &str) {
    let args = format!("upgrade --install marline charts/marline -n {namespace} --set {values}");
    helm(Some(lab), &args).await.unwrap();
}

async fn states(lab: &Lab, namespace: &str) -> String {
    lab.kubectl(&format!("get secrets -n {namespace} -l marline.dev/state -o jsonpath={{..annotations}}"))
        .await
}

async fn finalizers(object: &Handle) -> Json {
    object.get().await["metadata"]["finalizers"].take()
}

#[tokio::test]
async fn installations_keep_to_their_namespaces_and_share_a_cluster() {
    let lab = Lab::bare().await;
    let spaces = join_all(["ops", "a", "b", "ops-b", "doomed"].map(|name| namespace(&lab, name))).await;
    let [ops, a, b, ..] = &spaces[..] else { unreachable!() };
    let global = ops.global();
    let postgres = Postgres::start().await.unwrap();

    // One namespace needs no right on any namespaced kind beyond it.
    release(&lab, "ops", "namespaces={a},kong.protect=true").await;
    let role = global.handle("rbac.authorization.k8s.io/v1", "ClusterRole", "marline");
    role.until("has rules", |role| role["rules"].is_array()).await;
    let host = Pod::start(&lab, "ops").await;
    let (password_a, password_b) = (a.password("a1").await, b.password("b1").await);
    password_b.annotate("marline.dev/allow-namespaces", "*").await;
    let dsn_b = b.template("dsn", "$(password > password)").await;
    a.template("dsn", "$(password > password)").await;
    a.output("dsn").holds("k", "a1").await;
    let across = a.template("across", "$(b > password > password)").await;
    across.says("Ready", "OutOfScope", "Secret 'b/password' is in a namespace that this installation").await;
    let rule = global.handle("marline.dev/v1alpha1", "ReferenceRule", "marline-service");
    rule.says("Ready", "Available", "only in the namespaces a, ops").await;

    let spec =
        json!({"source": "cyrilgdn/postgresql", "version": "1.26.0", "resources": ["postgresql_role"]});
    let provider = global.provider("postgresql", spec).await;
    provider.says("Ready", "Forbidden", "marline rbac").await;
    lab.within("default").await.event("Forbidden").await;
    grant_rights(&lab).await;
    provider.reason("Ready", "Available").await;
    let spec = ops.credentials("postgres", &postgres.credentials()).await;
    let shared = global.make(PG, "ClusterProviderConfig", "default", spec).await;
    let role_a = a.role("a", json!({})).await;
    synced(&role_a).await;
    let namespaced = lab.kubectl("api-resources --namespaced -o name").await;
    for rule in role.get().await["rules"].as_array().unwrap() {
        for resource in rule["resources"].as_array().unwrap() {
            let name = format!("{}.{}", resource.as_str().unwrap(), rule["apiGroups"][0].as_str().unwrap());
            assert!(!namespaced.lines().any(|line| line == name.trim_end_matches('.')), "{name}");
        }
    }
    assert!(!may(&lab, ACCOUNT, "get secrets -n b").await && may(&lab, ACCOUNT, "get secrets -n a").await);
    assert_eq!(dsn_b.get().await["status"], json!({"observedGeneration": -1}));

    // A second host is refused, and a guest waits until the host names it.
    let (code, refusal) = lab.marline("run --system-namespace other --http-address 127.0.0.1:0").await;
    assert!(code == 2 && refusal.contains("namespace ops is the host of this cluster"), "{refusal}");
    release(&lab, "ops-b", "namespaces={b},asGuest=true").await;
    let guest = Pod::spawn(&lab, "ops-b").await;
    guest.logs("does not give b to the guest ops-b").await;
    assert!(!guest.is_ready().await);

    // The host is rolled. Its new pod is ready only once it has the rights to sync its caches.
    let values = "namespaces={a,doomed},guests.ops-b={b}";
    release(&lab, "ops", values).await;
    lab.kubectl("delete rolebinding marline:core -n doomed").await;
    let next = Pod::spawn(&lab, "ops").await;
    next.logs("watch is not allowed").await;
    assert!(!next.is_ready().await);
    // A namespace that is gone has no objects, and holds nothing up.
    lab.kubectl("delete namespace doomed").await;
    next.logs("ready to take over").await;
    assert!(next.is_ready().await && host.process.terminate().await.success());
    let host = next;
    guest.logs(" ready\n").await;
    guest.logs("no right to list").await;
    namespace(&lab, "doomed").await;
    release(&lab, "ops", values).await;
    grant_rights(&lab).await;

    // Each works in its own namespaces, and a config has one installation.
    let role_b = b.role("b", json!({})).await;
    role_b.says("Synced", "OutOfScope", "ClusterProviderConfig 'default' is at cluster scope").await;
    let spec = b.credentials("postgres", &postgres.credentials()).await;
    let config_b = b.make(PG, "ProviderConfig", "own", spec).await;
    synced(&b.role("b", own_config("own")).await).await;
    let mut twin = own_config("own");
    twin["forProvider"] = json!({"name": "a"});
    let twin = b.role("twin", twin).await;
    twin.says("Synced", "Conflict", "already exists outside").await;
    twin.delete().await;
    for (space, password, value) in [(a, &password_a, "a2"), (b, &password_b, "b2")] {
        password.set("password", value).await;
        space.output("dsn").holds("k", value).await;
        postgres.comes_to_accept(&space.name, value).await;
    }
    assert!(states(&lab, "ops-b").await.contains("Role") && !states(&lab, "ops").await.contains(r#"\"b\""#));
    assert_eq!(shared.get().await["status"]["users"], 1);
    for request in ["patch providers", "update crds", "list clusterproviderconfigs", "get secrets -n a"] {
        assert!(!may(&lab, GUEST, request).await, "{request}");
    }

    // Without the right to see who has to confirm a password, it is not passed on.
    assert!(guest.process.terminate().await.success());
    lab.kubectl("delete rolebinding marline:provider:postgresql -n b").await;
    password_b.set("password", "b3").await;
    let guest = Pod::start(&lab, "ops-b").await;
    dsn_b.says("Ready", "Forbidden", "may have to confirm the new value").await;
    b.output("dsn").holds("k", "b2").await;
    grant_rights(&lab).await;
    postgres.comes_to_accept("b", "b3").await;
    b.output("dsn").holds("k", "b3").await;

    // The host lets go of nothing that the guest uses.
    for object in [&role_a, &shared] {
        object.delete().await;
        object.gone().await;
    }
    provider.patch(json!({"spec": {"resources": []}})).await;
    provider.says("Ready", "BreakingChange", "Role 'b/b' would no longer be served").await;
    provider.patch(json!({"spec": {"resources": ["postgresql_role"]}})).await;
    provider.delete().await;
    provider.says("Ready", "InUse", "Role 'b/b'").await;
    let (code, refusal) = lab.marline("uninstall").await;
    assert!(code == 2 && refusal.contains("--system-namespace ops-b"), "{refusal}");
    let (code, refusal) = lab.marline("uninstall --system-namespace ops-b").await;
    assert!(code == 2 && refusal.contains("still running"), "{refusal}");

    // Uninstalling the guest frees its objects alone, and installing it again carries on.
    assert!(guest.process.terminate().await.success());
    let (code, report) = lab.marline("uninstall --system-namespace ops-b").await;
    assert!(code == 0 && report.contains("Objects freed of finalizers: 2"), "{report}");
    assert!(finalizers(&role_b).await.is_null() && finalizers(&provider).await.is_array());
    let guest = Pod::start(&lab, "ops-b").await;
    role_b.until("is held again", |role| role["metadata"]["finalizers"].is_array()).await;
    role_b.delete().await;
    provider.gone().await;
    assert!(!postgres.has_role("b").await && finalizers(&config_b).await.is_null());

    // A guest that the host no longer names stops.
    release(&lab, "ops", "namespaces={a}").await;
    // A role without ReferenceRules does not hold up a start.
    let rules = r#"[{"op":"replace","path":"/rules/2/resources","value":["providers"]}]"#;
    lab.kubectl(&format!("patch clusterrole marline:core --type json -p {rules}")).await;
    eventually("the right to go", async || {
        ensure!(!may(&lab, ACCOUNT, "list referencerules").await);
        Ok(())
    })
    .await;
    assert!(host.process.terminate().await.success());
    let _host = Pod::start(&lab, "ops").await;
    assert_eq!(guest.process.wait().await.code(), Some(2));
}
