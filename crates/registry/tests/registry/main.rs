//! Downloads from servers on loopback.

mod install;
mod mirror;
mod registry;
mod server;
mod transfer;

use std::{
    fs,
    io::{Cursor, Write},
    path::PathBuf,
};

use marline_registry::{Error, Package, Request, download, downloaded, platform};
use marline_tfplugin::{Source, find};
use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::server::Server;

const VERSION: &str = "1.2.3";
const BINARY: (&str, &str) = ("terraform-provider-db_v1.2.3", "the program");

/// Where a mirror keeps the provider.
const INDEX: &str = "/mirror/registry.opentofu.org/acme/db/index.json";
const ARCHIVES: &str = "/mirror/registry.opentofu.org/acme/db/1.2.3.json";
const ZIP: &str = "/mirror/registry.opentofu.org/acme/db/db.zip";

/// A zip in which nothing is marked executable.
fn zip(files: &[(&str, &str)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in files {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(contents.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn zh(bytes: &[u8]) -> String {
    format!("zh:{}", sha256(bytes))
}

/// A server, an empty plugin folder and a request that joins them.
struct Scene {
    server: Server,
    plugins: TempDir,
    source: String,
    version: &'static str,
    mirror: Option<String>,
    checksum: Option<String>,
}

impl Scene {
    /// A request to the server as a registry, which serves nothing yet.
    async fn new() -> Self {
        let server = Server::start().await;
        let source = format!("{}/acme/db", server.host);
        Self {
            server,
            plugins: TempDir::new().unwrap(),
            source,
            version: VERSION,
            mirror: None,
            checksum: None,
        }
    }

    /// A request to the server as a mirror, which serves `zip` with the right hash.
    async fn mirror(zip: &[u8]) -> Self {
        let mut scene = Self::new().await;
        scene.source = "acme/db".into();
        scene.mirror = Some(format!("http://{}/mirror", scene.server.host));
        scene.server.file(INDEX, json!({"versions": {VERSION: {}, "1.10.0": {}}}).to_string());
        scene.server.file(ZIP, zip);
        scene.list(&[&zh(zip)]);
        scene
    }

    /// Sets the hashes that the mirror lists.
    fn list(&self, hashes: &[&str]) {
        self.server.file(
            ARCHIVES,
            json!({"archives": {platform(): {"url": "db.zip", "hashes": hashes}}}).to_string(),
        );
    }

    async fn download(&self) -> Result<Package, Error> {
        let source: Source = self.source.parse().unwrap();
        let (mirror, checksum) = (self.mirror.as_deref(), self.checksum.as_deref());
        download(Request { source: &source, version: self.version, mirror, checksum }, self.plugins.path())
            .await
    }

    fn binary(&self) -> PathBuf {
        find(&self.plugins, &self.source, self.version).unwrap()
    }

    /// Asserts that the download installs `zip`, and leaves nothing else.
    async fn installs(&self, zip: &[u8]) {
        let package = self.download().await.unwrap();
        assert_eq!(package, Package { checksum: zh(zip), platform: platform().into() });
        assert_eq!(fs::read_to_string(self.binary()).unwrap(), BINARY.1);
        assert_eq!(downloaded(&self.binary()), Some(package));
        assert_eq!(fs::read_dir(&self.plugins).unwrap().count(), 1);
    }

    /// Asserts that the download fails with these words, and leaves nothing.
    async fn fails(&self, words: &str) -> Error {
        let error = self.download().await.unwrap_err();
        assert!(error.to_string().contains(words), "{words:?} is not in: {error}");
        assert_eq!(fs::read_dir(&self.plugins).unwrap().count(), 0);
        error
    }
}
