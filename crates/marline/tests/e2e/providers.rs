//! The Provider object: bad input, downloads, mappings, changes and removal.

mod upgrades;

use std::{
    io::{Cursor, Write},
    sync::Arc,
};

use axum::{Router, routing::get};
use marline_testkit::{Scratch, programs};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use crate::lab::*;

fn random(group: &str, resources: &[&str]) -> Json {
    json!({"source": "hashicorp/random", "version": "3.9.0", "group": group, "resources": resources})
}

/// Serves the real `random` provider as `acme/random`, by the registry protocol and as a mirror under
/// `/mirror`. Returns the host and the package's checksum.
async fn registry() -> (String, String) {
    let binary = marline_tfplugin::find(programs::plugin_dir(), "hashicorp/random", "3.9.0").unwrap();
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    zip.start_file("terraform-provider-random_v3.9.0", options).unwrap();
    zip.write_all(&std::fs::read(binary).unwrap()).unwrap();
    let zip = Arc::new(zip.finish().unwrap().into_inner());
    let sum: String = Sha256::digest(&*zip).iter().map(|byte| format!("{byte:02x}")).collect();

    let platform = marline_tfplugin::platform();
    let release =
        json!({"filename": "p.zip", "download_url": "/p.zip", "shasum": sum, "shasums_url": "/sums"});
    let archives = json!({"archives": {platform: {"url": "/p.zip", "hashes": [format!("zh:{sum}")]}}});
    let (os, arch) = platform.split_once('_').unwrap();
    let versions = json!({"versions": [{"version": "3.9.0", "platforms": [{"os": os, "arch": arch}]}]});
    let routes = Router::new()
        .route("/.well-known/terraform.json", get(json!({"providers.v1": "/v1/"}).to_string()))
        .route("/v1/acme/random/versions", get(versions.to_string()))
        .route("/v1/acme/random/3.9.0/download/{os}/{arch}", get(release.to_string()))
        .route(
            "/mirror/registry.opentofu.org/acme/random/index.json",
            get(json!({"versions": {"3.9.0": {}}}).to_string()),
        )
        .route("/mirror/registry.opentofu.org/acme/random/3.9.0.json", get(archives.to_string()))
        .route("/sums", get(format!("{sum}  p.zip\n")))
        .route("/p.zip", get(async move || zip.to_vec()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, routes).into_future());
    (host, format!("zh:{sum}"))
}

#[tokio::test]
async fn a_missing_provider_is_downloaded_verified_and_held_to_its_first_checksum() {
    let (lab, plugins, (host, checksum)) = (Lab::bare().await, Scratch::new().unwrap(), registry().await);
    lab.start_with(&lab.cluster.operator_kubeconfig(None), &plugins).await;
    let global = lab.within("").await;
    let wrong = format!("zh:{}", "0".repeat(64));
    let mirrored = json!({"source": "acme/random", "mirror": format!("http://{host}/mirror/")});
    for (name, place) in
        [("mirrored", mirrored), ("registered", json!({"source": format!("{host}/acme/random")}))]
    {
        let spec = random(&format!("{name}.example.com"), &["random_pet"]);
        let mut spec = Json::from(marline_api::form::completed(place, &spec));
        spec["version"] = "9.9.9".into();
        global.provider(name, spec.clone()).await.says("Ready", "InvalidInput", "cannot find provider").await;
        (spec["version"], spec["checksum"]) = ("3.9.0".into(), wrong.as_str().into());
        global.provider(name, spec.clone()).await.says("Ready", "InvalidInput", &checksum[3..]).await;
        spec.as_object_mut().unwrap().remove("checksum");
        let provider = global.provider(name, spec).await;
        provider.reason("Ready", "Available").await;
        assert_eq!(provider.get().await["status"]["package"]["checksum"], checksum);
    }

    // As if the registry now served other bytes to a new pod than it did to the first.
    lab.stop().await;
    let pin = json!({"status": {"package": {"checksum": wrong}}}).to_string();
    lab.kubectl(&format!("patch provider registered --subresource=status --type=merge -p {pin}")).await;
    let fresh = Scratch::new().unwrap();
    lab.start_with(&lab.cluster.operator_kubeconfig(None), &fresh).await;
    global
        .handle("marline.dev/v1alpha1", "Provider", "registered")
        .says("Ready", "InvalidInput", &wrong[3..])
        .await;
}

#[tokio::test]
async fn a_users_mapping_is_followed_and_its_mistakes_are_named() {
    let space = space().await;
    let mut spec = random("mapped.example.com", &["random_pet", "random_nothing*"]);
    space
        .provider("mapped", spec.clone())
        .await
        .says("Ready", "InvalidInput", "spec.resources[1]: hashicorp/random 3.9.0 has no")
        .await;
    (spec["resources"], spec["mapping"]) =
        (json!(["random_pet"]), json!({"namespace": space.name, "name": "mapping"}));
    let provider = space.provider("mapped", spec).await;
    provider.says("Ready", "SourceNotFound", "spec.mapping: ConfigMap").await;

    let mapping = async |text: &str| {
        space.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "mapping"}, "data": {"mapping.yaml": text}})).await
    };
    mapping("resources: {random_pet: {knd: Animal}}").await;
    provider.says("Ready", "InvalidInput", "knd").await;
    mapping(
        "\u{feff}resources:\r\n  random_pet:\r\n    kind: Animal\r\n    connection: {pet: '{{ id }}'}\r\n",
    )
    .await;
    provider.reason("Ready", "Available").await;
    space
        .provider("rival", random("mapped.example.com", &["random_id"]))
        .await
        .says("Ready", "Conflict", "Provider 'mapped'")
        .await;

    let api = "mapped.m.example.com/v1alpha1";
    space
        .global()
        .make(api, "ClusterProviderConfig", "default", json!({"credentials": {"source": "None"}}))
        .await;
    let spec = json!({"forProvider": {"prefix": "mr"}, "writeConnectionSecretToRef": {"name": "pet"}});
    let animal = space.make(api, "Animal", "a", spec).await;
    synced(&animal).await;
    // This mapping does not call it repeatable, so its id is the provider's to assign.
    let annotations = &animal.get().await["metadata"]["annotations"];
    assert!(annotations["crossplane.io/external-create-succeeded"].is_string());
    space.output("pet").holds("pet", annotations["crossplane.io/external-name"].as_str().unwrap()).await;

    let metadata = json!({"name": "b", "annotations": {"crossplane.io/external-create-pending": "2030-01-01T00:00:00Z"}});
    let interrupted = space.make_with(api, "Animal", metadata, json!({"forProvider": {}})).await;
    interrupted.says("Synced", "ReconcileError", "cannot determine creation result").await;
    interrupted.annotate("crossplane.io/external-create-pending", Json::Null).await;
    synced(&interrupted).await;
}

#[tokio::test]
async fn neither_a_provider_nor_a_kind_goes_while_it_has_resources() {
    let lab = Lab::own().await;
    let (space, postgres) = (lab.space().await, lab.postgres().await);
    let provider = space.global().handle("marline.dev/v1alpha1", "Provider", "postgresql");
    space.password("first").await;
    synced(&space.role("app", json!({})).await).await;
    assert!(
        lab.kubectl("explain role.spec.forProvider.login --api-version=postgresql.m.marline.dev/v1alpha1")
            .await
            .contains("allowed to log in")
    );

    // Deleting the CRD takes the object, and leaves the role for when it is applied again.
    let crd = space.global().handle(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "roles.postgresql.m.marline.dev",
    );
    let uid = crd.get().await["metadata"]["uid"].clone();
    lab.stop().await;
    crd.delete().await;
    lab.start().await;
    crd.until("is back", |crd| {
        crd["status"]["conditions"][1]["status"] == "True" && crd["metadata"]["uid"] != uid
    })
    .await;
    assert!(postgres.accepts("app", "first").await);
    postgres.run("ALTER ROLE app PASSWORD 'changed meanwhile'").await;
    let role = space.role("app", json!({})).await;
    synced(&role).await;
    assert!(postgres.accepts("app", "first").await);

    provider.patch(json!({"spec": {"resources": ["postgresql_database"]}})).await;
    provider.says("Ready", "BreakingChange", "/app' would no longer be served").await;
    space.password("second").await;
    postgres.comes_to_accept("app", "second").await;
    // A restart changes nothing: both the kind that was dropped and those still listed are served.
    lab.stop().await;
    space.password("third").await;
    lab.start().await;
    postgres.comes_to_accept("app", "third").await;
    let database = space.make(PG, "Database", "db", json!({"forProvider": {}})).await;
    synced(&database).await;
    provider.reason("Ready", "BreakingChange").await;
    database.delete().await;
    database.gone().await;
    provider.patch(json!({"spec": {"resources": ["postgresql_role"]}})).await;
    provider.reason("Ready", "Available").await;

    provider.delete().await;
    provider.says("Ready", "InUse", "/app'").await;
    lab.stop().await;
    lab.start().await;
    role.delete().await;
    provider.gone().await;
    assert!(!postgres.has_role("app").await && lab.operator().children().is_empty());
    let config = space.global().handle(PG, "ClusterProviderConfig", "default");
    config.delete().await;
    config.gone().await;
}

#[tokio::test]
async fn a_config_has_a_process_only_while_it_has_users() {
    let lab = Lab::own().await;
    let (space, _) = (lab.space().await, lab.postgres().await);
    let roles = [
        space.make(PG, "Role", "a", json!({"forProvider": {}})).await,
        space.make(PG, "Role", "b", json!({"forProvider": {}})).await,
    ];
    tokio::join!(synced(&roles[0]), synced(&roles[1]));
    assert_eq!(lab.operator().children().len(), 1);
    tokio::join!(roles[0].delete(), roles[1].delete());
    space
        .global()
        .handle(PG, "ClusterProviderConfig", "default")
        .until("is unused", |config| config["status"]["users"] == 0)
        .await;
    assert_eq!(lab.operator().children(), [0; 0]);
}
