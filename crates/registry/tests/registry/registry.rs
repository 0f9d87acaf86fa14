//! The registry protocol.

use serde_json::json;

use crate::{BINARY, Scene, VERSION, platform, sha256, zh, zip};

const DISCOVERY: &str = "/.well-known/terraform.json";

fn build_path(version: &str) -> String {
    format!("/v1/acme/db/{version}/download/{}", platform().replace('_', "/"))
}

/// A registry that serves `zip` and gives `shasum` for it. Only `VERSION` has a build.
async fn registry(zip: &[u8], shasum: &str) -> Scene {
    let scene = Scene::new().await;
    let versions = ["1.9.0", "0.1.0", "1.10.0", VERSION, "0.2.0", "0.3.0"]
        .map(|version| json!({"version": version, "platforms": [{"os": "plan9", "arch": "arm"}]}));
    let build = json!({
        "filename": "db.zip",
        "download_url": format!("http://{}/files/db.zip", scene.server.host),
        "shasum": shasum,
        "shasums_url": "/files/SUMS",
    });
    scene.server.file(DISCOVERY, json!({"providers.v1": "../v1/", "login.v1": {}}).to_string());
    scene.server.file("/v1/acme/db/versions", json!({"versions": versions}).to_string());
    scene.server.file(&build_path(VERSION), build.to_string());
    scene.server.file("/files/SUMS", format!("{}  old-db.zip\n{}  db.zip\n", sha256(b"old"), sha256(zip)));
    scene.server.file("/files/db.zip", zip);
    scene
}

#[tokio::test]
async fn a_provider_is_discovered_downloaded_and_found() {
    let zip = zip(&[BINARY]);
    registry(&zip, &sha256(&zip)).await.installs(&zip).await;
}

#[tokio::test]
async fn the_shasum_the_sums_file_and_the_pin_must_each_match() {
    let zip = zip(&[BINARY]);
    let mismatch = |origin| format!("expected {} ({origin}), but the download is {}", zh(b"other"), zh(&zip));
    let error = registry(&zip, &sha256(b"other")).await.fails(&mismatch("the registry's shasum")).await;
    assert!(!error.is_transient());

    let mut scene = registry(&zip, &sha256(&zip)).await;
    scene.checksum = Some(zh(b"other"));
    scene.fails(&mismatch("pinned")).await;

    scene.checksum = Some(zh(&zip));
    scene.server.file("/files/SUMS", format!("{}  db.zip\n", sha256(b"other")));
    scene.fails(&mismatch("the registry's sums file")).await;
    scene.server.file("/files/SUMS", format!("{}  old-db.zip\n", sha256(&zip)));
    scene.fails("/files/SUMS: it has no SHA-256 for \"db.zip\"").await;
}

#[tokio::test]
async fn what_is_missing_is_named() {
    let mut scene = registry(b"", &sha256(b"")).await;
    scene.version = "2.0.0";
    let error = scene.fails("has no version 2.0.0").await;
    assert!(error.to_string().ends_with("its newest are: 1.10.0, 1.9.0, 1.2.3, 0.3.0, 0.2.0"), "{error}");

    scene.version = "1.9.0";
    scene.fails(&format!("acme/db 1.9.0 has no build for {}; it has: plan9_arm", platform())).await;

    scene.source.push('x');
    scene.fails(&format!("unknown provider {}", scene.source)).await;

    scene.server.file(DISCOVERY, "{}");
    scene.fails("this host has no provider registry").await;
}

#[tokio::test]
async fn a_malformed_version_or_pin_is_refused() {
    let mut scene = Scene::new().await;
    for version in ["", "../1.2.3", "~> 1.2", "v1.2.3"] {
        scene.version = version;
        scene.fails("invalid provider version").await;
    }
    scene.version = VERSION;
    for checksum in ["", "zh:abc", "h1:abc", &sha256(b"")] {
        scene.checksum = Some(checksum.into());
        scene.fails("invalid provider checksum").await;
    }
}
