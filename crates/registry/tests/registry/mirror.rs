//! The network mirror protocol.

use serde_json::json;

use crate::{ARCHIVES, BINARY, INDEX, Scene, ZIP, platform, server::Server, sha256, zh, zip};

const FILES: [(&str, &str); 3] = [BINARY, ("docs/", ""), ("docs/README", "read me")];

/// The `h1:` of `FILES`, without and with the folder's entry.
const H1: [&str; 2] =
    ["h1:O2SLz4LQ6L8aea9+48gIdsSlDpTCLB6pd90JYz99cAc=", "h1:sobfZhhN5BYNgo+8mkrYZqeqsJEMbEFEYXA7+MNfTlg="];

#[tokio::test]
async fn a_hash_of_either_scheme_is_enough() {
    let zip = zip(&FILES);
    for hash in [&zh(&zip), H1[0], H1[1]] {
        let scene = Scene::mirror(&zip).await;
        scene.list(&["h9:future", hash]);
        scene.installs(&zip).await;
    }
}

#[tokio::test]
async fn each_scheme_and_the_pin_must_match() {
    let zip = zip(&FILES);
    let (right, wrong) = (zh(&zip), zh(b"other"));
    let mut scene = Scene::mirror(&zip).await;
    scene.checksum = Some(wrong.clone());
    scene.fails(&format!("expected {wrong} (pinned), but the download is {right}")).await;

    scene.checksum = Some(right.clone());
    scene.list(&[&wrong, H1[0]]);
    scene.fails(&format!("expected {wrong} (listed by the mirror), but the download is {right}")).await;
    scene.list(&[&right, "h1:other"]);
    scene.fails(&format!("expected h1:other (listed by the mirror), but the download is {}", H1[0])).await;
}

#[tokio::test]
async fn a_package_without_a_usable_hash_needs_a_pin() {
    let zip = zip(&FILES);
    let mut scene = Scene::mirror(&zip).await;
    scene.list(&["h9:future"]);
    scene.fails("pin its checksum").await;
    scene.server.file(ARCHIVES, json!({"archives": {platform(): {"url": "db.zip"}}}).to_string());
    scene.fails("pin its checksum").await;

    scene.checksum = Some(format!("zh:{}", sha256(&zip).to_uppercase()));
    scene.installs(&zip).await;
}

#[tokio::test]
async fn what_is_missing_is_named() {
    let mut scene = Scene::mirror(b"").await;
    scene.server.file(ARCHIVES, json!({"archives": {"plan9_arm": {"url": "db.zip"}}}).to_string());
    scene.fails(&format!("has no build for {}; it has: plan9_arm", platform())).await;

    scene.version = "2.0.0";
    scene.fails("has no version 2.0.0; its newest are: 1.10.0, 1.2.3").await;

    scene.source = "acme/other".into();
    scene.fails("unknown provider registry.opentofu.org/acme/other").await;
}

#[tokio::test]
async fn credentials_go_to_the_mirrors_documents_only() {
    let zip = zip(&FILES);
    let mut scene = Scene::mirror(&zip).await;
    scene.mirror = Some(format!("http://me:s%2Fcret@{}/mirror/", scene.server.host));
    let elsewhere = Server::start().await;
    scene.server.redirect(INDEX, &format!("http://{}/first", elsewhere.host));
    elsewhere.redirect("/first", "/second");
    elsewhere.file("/second", json!({"versions": {scene.version: {}}}).to_string());

    scene.installs(&zip).await;
    let expected = [INDEX, ARCHIVES].map(|path| (path.to_owned(), "Basic bWU6cy9jcmV0".to_owned()));
    assert_eq!(scene.server.logins(), expected);
    assert_eq!(elsewhere.logins(), []);
}

#[tokio::test]
async fn errors_show_no_credentials() {
    let mut scene = Scene::mirror(b"").await;
    scene.server.redirect(ZIP, "/signed?token=hunter2");
    let host = scene.server.host.clone();
    for (mirror, words) in [
        (format!("http://me:hunter2@{host}/mirror"), "/signed: HTTP 404"),
        (format!("http://me:hunter2@{host}/wrong"), "unknown provider"),
        (format!("ftp://me:hunter2@{host}"), "only https"),
        (format!("me:hunter2@{host}"), "invalid provider mirror"),
        (format!("http://{host}/hunter2@{host}"), "invalid provider mirror"),
    ] {
        scene.mirror = Some(mirror);
        let error = scene.fails(words).await;
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
    }
}
