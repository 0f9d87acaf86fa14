//! The keys, certificates and tokens by which the API server and its users know each other.

use std::fs;
use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rcgen::{CertificateParams, KeyPair};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::{authority, random_secret};

pub(super) const ADMIN: &str = "admin";
pub(super) const OPERATOR: &str = "marline";

pub(super) const SERVER_CERTIFICATE: &str = "server.crt";
pub(super) const SERVER_KEY: &str = "server.key";
pub(super) const SIGNING_KEY: &str = "service-accounts.key";
pub(super) const VERIFYING_KEY: &str = "service-accounts.pub";
pub(super) const TOKENS: &str = "tokens.csv";
const AUTHORITY: &str = "ca.crt";

/// A folder with the files named above.
pub(super) struct Access {
    folder: PathBuf,
    secret: String,
}

impl Access {
    /// Writes fresh credentials into `folder`.
    pub(super) fn generate(folder: &Path) -> Result<Self> {
        let authority = authority::generate()?;
        fs::write(folder.join(AUTHORITY), authority.pem())?;

        let key = KeyPair::generate()?;
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &authority)?;
        fs::write(folder.join(SERVER_CERTIFICATE), certificate.pem())?;
        fs::write(folder.join(SERVER_KEY), key.serialize_pem())?;

        let key = KeyPair::generate()?;
        fs::write(folder.join(SIGNING_KEY), key.serialize_pem())?;
        fs::write(folder.join(VERIFYING_KEY), key.public_key_pem())?;

        let access = Self { folder: folder.to_owned(), secret: random_secret() };
        let row = |user| format!("{},{user},{user},system:masters\n", access.token(user));
        fs::write(folder.join(TOKENS), row(ADMIN) + &row(OPERATOR))?;
        Ok(access)
    }

    /// Writes a kubeconfig by which `user` reaches the API server at `server`.
    pub(super) fn write_kubeconfig(&self, user: &str, scheme: &str, server: SocketAddr) -> Result<PathBuf> {
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": {
                "server": format!("{scheme}://{server}"),
                "certificate-authority": self.folder.join(AUTHORITY),
            }}],
            "users": [{"name": user, "user": {"token": self.token(user)}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user}}],
            "current-context": "lab",
        });
        // Renamed into place, because another test may be reading the same file.
        let mut file = NamedTempFile::new_in(&self.folder)?;
        writeln!(file, "{kubeconfig:#}")?;
        let path = self.folder.join(format!("{user}-{}.kubeconfig", server.port()));
        file.persist(&path)?;
        Ok(path)
    }

    fn token(&self, user: &str) -> String {
        format!("{user}-{}", self.secret)
    }
}
