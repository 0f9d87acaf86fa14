//! Redirects, limits and failures on the way.

use serde_json::json;
use tokio::net::TcpSocket;

use crate::{ARCHIVES, BINARY, INDEX, Scene, ZIP, platform, zh, zip};

#[tokio::test]
async fn links_are_relative_to_where_a_redirect_ended() {
    let zip = zip(&[BINARY]);
    let scene = Scene::mirror(b"not this one").await;
    let archives = json!({"archives": {platform(): {"url": "db.zip", "hashes": [zh(&zip)]}}});
    scene.server.redirect(ARCHIVES, "/moved/archives.json");
    scene.server.file("/moved/archives.json", archives.to_string());
    scene.server.file("/moved/db.zip", &zip);
    scene.installs(&zip).await;
}

#[tokio::test]
async fn redirects_must_be_secure_and_come_to_an_end() {
    let scene = Scene::mirror(b"").await;
    scene.server.redirect(ZIP, &format!("ftp://{}/db.zip", scene.server.host));
    scene.fails("only https is allowed").await;
    scene.server.redirect(ZIP, ZIP);
    scene.fails("more than 10 redirects").await;
}

#[tokio::test]
async fn a_truncated_download_can_be_retried() {
    let zip = zip(&[BINARY]);
    let scene = Scene::mirror(&zip).await;
    scene.server.answer(ZIP, &format!("200 OK\r\ncontent-length: {}", zip.len()), &zip[..zip.len() / 2]);
    assert!(scene.fails("db.zip: end of file before message length reached").await.is_transient());

    scene.server.file(ZIP, &zip);
    scene.installs(&zip).await;
}

#[tokio::test]
async fn an_oversized_answer_is_refused_whether_announced_or_not() {
    let scene = Scene::mirror(b"").await;
    scene.server.answer(ZIP, "200 OK\r\ncontent-length: 2000000000", b"");
    scene.fails("db.zip: it is larger than 1024 MiB").await;
    scene.server.answer(INDEX, "200 OK", &vec![b' '; (16 << 20) + 1]);
    scene.fails("index.json: it is larger than 16 MiB").await;
}

#[tokio::test]
async fn the_status_decides_whether_to_retry() {
    let scene = Scene::mirror(b"").await;
    for (status, transient) in
        [("503 Service Unavailable", true), ("429 Too Many Requests", true), ("403 Forbidden", false)]
    {
        scene.server.answer(INDEX, status, b"");
        assert_eq!(scene.fails(&format!("index.json: HTTP {status}")).await.is_transient(), transient);
    }
}

#[tokio::test]
async fn an_unreachable_host_shows_the_root_cause() {
    // Bound but not listening, so that nobody else can take the port.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let mut scene = Scene::new().await;
    scene.source = format!("{}/acme/db", socket.local_addr().unwrap());
    assert!(scene.fails("terraform.json: Connection refused").await.is_transient());
}
