//! ProviderConfigs: counted, protected while in use, and no more powerful than their namespace.

use marline_testkit::{Handle, Scratch};

use crate::lab::*;

async fn has_users(config: &Handle, users: usize) {
    config.until(&format!("has {users} users"), |config| config["status"]["users"] == users).await;
}

#[tokio::test]
async fn a_config_in_use_is_counted_and_held_in_every_pairing() {
    let (space, other) = tokio::join!(space(), space());
    let (postgres, global, name) = (space.lab.postgres().await, space.global(), space.unique("config"));
    let spec = space.credentials("admin", &postgres.credentials()).await;
    // The same name in every kind, so that a user counted for the wrong one would show.
    let pairings = [
        (
            global.make(PG_CLUSTER, "ProviderConfig", &name, spec.clone()).await,
            &global,
            PG_CLUSTER,
            json!({"name": name}),
        ),
        (
            global.make(PG, "ClusterProviderConfig", &name, spec.clone()).await,
            &other,
            PG,
            json!({"kind": "ClusterProviderConfig", "name": name}),
        ),
        (
            space.make(PG, "ProviderConfig", &name, spec.clone()).await,
            &space,
            PG,
            json!({"kind": "ProviderConfig", "name": name}),
        ),
    ];
    other
        .make(PG, "Role", "elsewhere", json!({"forProvider": {}, "providerConfigRef": pairings[2].3}))
        .await
        .reason("Synced", "SourceNotFound")
        .await;
    for (n, (config, home, api_version, reference)) in pairings.iter().enumerate() {
        has_users(config, 0).await;
        let role = home
            .make(
                api_version,
                "Role",
                &space.unique(&n.to_string()),
                json!({"forProvider": {}, "providerConfigRef": reference}),
            )
            .await;
        let paused = home
            .make(
                api_version,
                "Database",
                &name,
                json!({"forProvider": {}, "providerConfigRef": reference, "managementPolicies": []}),
            )
            .await;
        config.delete().await;
        has_users(config, 2).await;
        config.reason("Terminating", "InUse").await;
        synced(&role).await;
        role.delete().await;
        has_users(config, 1).await;
        assert!(!postgres.has_role(&role.name).await);
        paused.delete().await;
        config.gone().await;
    }
}

#[tokio::test]
async fn deleting_a_namespace_cleans_up_outside_and_finishes() {
    let lab = Lab::own().await;
    let (space, postgres) = (lab.space().await, lab.postgres().await);
    space.make(PG, "ProviderConfig", "own", space.credentials("admin", &postgres.credentials()).await).await;
    space.password("secret").await;
    for name in ["a", "b", "c"] {
        let mut more = own_config("own");
        more["writeConnectionSecretToRef"] = json!({"name": name});
        synced(&space.role(name, more).await).await;
    }
    lab.settle().await;
    // With the operator down, the credentials are sure to go before the roles.
    lab.stop().await;
    let namespace = space.global().handle("v1", "Namespace", &space.name);
    namespace.delete().await;
    space.output("admin").gone().await;
    let start = lab.cluster.operator_requests().len();
    lab.start().await;
    namespace.gone().await;
    assert_eq!(postgres.ask("SELECT '' FROM pg_roles WHERE rolname IN ('a', 'b', 'c') LIMIT 1").await, None);
    assert!(!lab.writes(start).iter().any(|write| write.starts_with("create")), "{:?}", lab.writes(start));
    assert_eq!(lab.kubectl("get secrets -n marline-system -l marline.dev/state -o name").await, "");
}

#[tokio::test]
async fn a_cluster_config_can_be_narrowed_to_some_namespaces() {
    let space = space().await;
    let (postgres, name) = (space.lab.postgres().await, space.unique("narrow"));
    let metadata = json!({"name": name, "annotations": {"marline.dev/allow-namespaces": "prod-*"}});
    let config = space
        .global()
        .make_with(
            PG,
            "ClusterProviderConfig",
            metadata,
            space.credentials("admin", &postgres.credentials()).await,
        )
        .await;
    let role = space
        .make(
            PG,
            "Role",
            &name,
            json!({"forProvider": {}, "providerConfigRef": {"kind": "ClusterProviderConfig", "name": name}}),
        )
        .await;
    role.says("Synced", "NotGranted", "spec.providerConfigRef").await;
    a_moment().await;
    has_users(&config, 0).await;
    config.annotate("marline.dev/allow-namespaces", space.name.as_str()).await;
    synced(&role).await;
    has_users(&config, 1).await;
}

#[tokio::test]
async fn a_namespaced_config_gets_nothing_of_the_operators() {
    let space = space().await;
    let postgres = space.lab.postgres().await;
    let role = space
        .make(
            PG,
            "Role",
            &space.unique("app"),
            json!({"forProvider": {}, "providerConfigRef": own_config("own")["providerConfigRef"]}),
        )
        .await;
    let own = space.credentials("admin", &postgres.credentials()).await["credentials"].clone();
    let borrowed = json!({"source": "Secret", "secretRef": {"namespace": "marline-system", "name": "postgres", "key": "credentials"}});
    for (spec, reason, expected) in [
        (
            json!({"credentials": {"source": "Environment", "env": {"name": "PATH"}}}),
            "InvalidInput",
            "Environment would use",
        ),
        (
            json!({"credentials": {"source": "Filesystem", "fs": {"path": "/nonexistent"}}}),
            "InvalidInput",
            "Filesystem would use",
        ),
        (
            json!({"credentials": {"source": "InjectedIdentity"}}),
            "InvalidInput",
            "InjectedIdentity would use",
        ),
        (
            json!({"credentials": own, "config": {"sslrootcert": "/nonexistent"}}),
            "InvalidInput",
            "sslrootcert is not allowed",
        ),
        (json!({"credentials": borrowed}), "NotGranted", "spec.credentials.secretRef"),
    ] {
        space.make(PG, "ProviderConfig", "own", spec).await.says("Ready", reason, expected).await;
        role.says("Synced", reason, expected).await;
    }
    let unqualified = json!({"source": "Secret", "secretRef": {"name": "admin", "key": "credentials"}});
    space.make(PG, "ProviderConfig", "own", json!({"credentials": unqualified})).await;
    synced(&role).await;
    let environments = space
        .lab
        .operator()
        .children()
        .into_iter()
        .filter_map(|pid| std::fs::read_to_string(format!("/proc/{pid}/environ")).ok());
    let environments: Vec<String> = environments.collect();
    assert!(
        !environments.is_empty()
            && environments.iter().all(|all| !all.contains("KUBECONFIG=") && !all.contains("PATH="))
    );
}

#[tokio::test]
async fn a_cluster_config_may_use_the_operators_files_and_environment() {
    let lab = Lab::own().await;
    let (space, postgres, folder) = (lab.space().await, lab.postgres().await, Scratch::new().unwrap());
    std::fs::write(folder.join("credentials"), postgres.credentials().to_string()).unwrap();
    let apply = async |spec| space.global().make(PG, "ClusterProviderConfig", "ambient", spec).await;
    apply(json!({"credentials": {"source": "Filesystem", "fs": {"path": folder.join("credentials")}}})).await;
    let reference = json!({"kind": "ClusterProviderConfig", "name": "ambient"});
    let role =
        space.make(PG, "Role", "app", json!({"forProvider": {}, "providerConfigRef": reference})).await;
    synced(&role).await;

    apply(json!({"credentials": {"source": "Environment", "env": {"name": "RUST_LOG"}}})).await;
    role.says("Synced", "InvalidInput", "spec.credentials.env: not valid JSON").await;
    let settings = json!({"host": "127.0.0.1", "port": postgres.port(), "sslmode": "disable"});
    apply(json!({"credentials": {"source": "InjectedIdentity"}, "config": settings})).await;
    role.says("Synced", "ReconcileError", "observe failed").await;
    let environment = |pid| std::fs::read_to_string(format!("/proc/{pid}/environ")).unwrap_or_default();
    assert!(lab.operator().children().into_iter().any(|pid| environment(pid).contains("RUST_LOG=trace")));
}
