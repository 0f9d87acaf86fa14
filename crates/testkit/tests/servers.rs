//! The kit's servers behave like the real things that they are.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use marline_testkit::{Cluster, Postgres, Proxy, Request, client_config, eventually};
use serde_json::json;
use tokio::sync::OnceCell;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;

/// Long enough for an answer to arrive, if one were coming.
const SILENCE: Duration = Duration::from_millis(300);

async fn cluster() -> Result<&'static Cluster> {
    static CLUSTER: OnceCell<Cluster> = OnceCell::const_new();
    CLUSTER.get_or_try_init(Cluster::start_audited).await
}

async fn client(kubeconfig: &Path) -> Result<Client> {
    Ok(client_config(kubeconfig).await?.try_into()?)
}

#[tokio::test]
async fn a_secret_survives_a_restart_of_the_api_server() -> Result<()> {
    let cluster = Cluster::start().await?;
    let manifest = "{apiVersion: v1, kind: Secret, metadata: {name: kept}, stringData: {key: value}}";
    cluster.kubectl(&["apply", "-f", "-"], &format!("---\n{manifest}")).await?;

    cluster.restart_api_server().await?;

    let secret = Api::<Secret>::default_namespaced(cluster.client().await).get("kept").await?;
    assert_eq!(secret.data.unwrap_or_default()["key"].0, b"value");
    Ok(())
}

#[tokio::test]
async fn a_failure_of_kubectl_says_why() -> Result<()> {
    let error = cluster().await?.kubectl(&["get", "secret", "absent"], "").await.unwrap_err();
    assert!(error.to_string().contains(r#"secrets "absent" not found"#), "{error}");
    Ok(())
}

#[tokio::test]
async fn a_secret_goes_with_its_owner() -> Result<()> {
    let secrets = Api::<Secret>::default_namespaced(cluster().await?.client().await);
    let create = async |metadata| {
        let secret = serde_json::from_value(json!({"metadata": metadata}))?;
        anyhow::Ok(secrets.create(&Default::default(), &secret).await?)
    };
    let uid = create(json!({"name": "owner"})).await?.metadata.uid;
    let owner = json!({"apiVersion": "v1", "kind": "Secret", "name": "owner", "uid": uid});
    create(json!({"name": "owned", "ownerReferences": [owner]})).await?;

    secrets.delete("owner", &Default::default()).await?;

    eventually("garbage collection", async || {
        ensure!(secrets.get_opt("owned").await?.is_none(), "the Secret is still there");
        Ok(())
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn only_the_operators_requests_are_recorded() -> Result<()> {
    let cluster = cluster().await?;
    let operator = client(&cluster.operator_kubeconfig(None)).await?;
    Api::<Secret>::namespaced(cluster.client().await, "audited").get_opt("by-admin").await?;
    Api::<Secret>::namespaced(operator, "audited").get_opt("by-operator").await?;

    let mut requests = cluster.operator_requests();
    requests.retain(|request| request.namespace == "audited");
    let expected = Request {
        verb: "get".into(),
        resource: "secrets".into(),
        subresource: String::new(),
        namespace: "audited".into(),
        name: "by-operator".into(),
        code: 404,
    };
    assert_eq!(requests, [expected]);
    Ok(())
}

#[tokio::test]
async fn a_frozen_proxy_hangs_old_connections_and_passes_new_ones() -> Result<()> {
    let cluster = cluster().await?;
    let proxy = Proxy::start(cluster).await?;
    let kubeconfig = cluster.operator_kubeconfig(Some(&proxy));
    let old = client(&kubeconfig).await?;
    old.apiserver_version().await?;

    proxy.freeze();

    assert!(timeout(SILENCE, old.apiserver_version()).await.is_err(), "the old connection still works");
    assert_eq!(client(&kubeconfig).await?.apiserver_version().await?.major, "1");
    Ok(())
}

#[tokio::test]
async fn a_blocked_proxy_holds_new_connections_until_unblocked() -> Result<()> {
    let cluster = cluster().await?;
    let proxy = Proxy::start(cluster).await?;
    let client = client(&cluster.operator_kubeconfig(Some(&proxy))).await?;

    proxy.block();
    let mut request = Box::pin(client.apiserver_version());
    assert!(timeout(SILENCE, &mut request).await.is_err(), "the request got through");

    proxy.unblock();
    assert_eq!(request.await?.major, "1");
    Ok(())
}

#[tokio::test]
async fn postgres_checks_passwords_and_keeps_them_while_stopped() -> Result<()> {
    let postgres = Postgres::start().await?;
    let admin = postgres.admin().await?;
    admin.batch_execute("CREATE ROLE app LOGIN PASSWORD 'right'").await?;

    postgres.stop().await;
    assert!(postgres.admin().await.is_err(), "the server still runs");
    postgres.resume().await?;

    let refusal: tokio_postgres::Error =
        postgres.login("app", "wrong", "postgres").await.unwrap_err().downcast()?;
    assert_eq!(refusal.code(), Some(&SqlState::INVALID_PASSWORD));
    let app = postgres.login("app", "right", "postgres").await?;
    assert_eq!(app.query_one("SHOW server_encoding", &[]).await?.get::<_, &str>(0), "UTF8");
    Ok(())
}
