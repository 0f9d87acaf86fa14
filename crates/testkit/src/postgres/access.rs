//! Other ways in than a password without TLS, and a second server with the same data.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;

use super::Postgres;
use crate::authority;

/// The files of a client's side of TLS, in PEM.
pub struct ClientTls {
    /// The authority behind the server and the client.
    pub authority: String,
    /// The client's certificate.
    pub certificate: String,
    /// The client's key.
    pub key: String,
}

impl Postgres {
    /// Restarts the server with `rule` as the first line of `pg_hba.conf`.
    pub async fn admit(&self, rule: &str) -> Result<()> {
        let path = self.folder.join("data/pg_hba.conf");
        fs::write(&path, format!("{rule}\n{}", fs::read_to_string(&path)?))?;
        self.stop().await;
        self.resume().await
    }

    /// Restarts the server with a certificate for 127.0.0.1. `user` can then log in by its certificate alone.
    pub async fn offer_tls(&self, user: &str) -> Result<ClientTls> {
        let authority = authority::generate()?;
        let (certificate, key) = authority::issue(&authority, "server")?;
        for (name, text) in [("server.crt", certificate), ("server.key", key), ("ca.crt", authority.pem())] {
            let path = self.folder.join("data").join(name);
            fs::write(&path, text)?;
            fs::set_permissions(&path, Permissions::from_mode(0o600))?;
            self.installation.hand_over(&path)?;
        }
        fs::write(self.folder.join("data/postgresql.auto.conf"), "ssl = on\nssl_ca_file = 'ca.crt'\n")?;
        self.admit(&format!("hostssl all {user} all cert")).await?;
        let (certificate, key) = authority::issue(&authority, user)?;
        Ok(ClientTls { authority: authority.pem(), certificate, key })
    }

    /// Starts another server from a copy of this one's files.
    pub async fn copy(&self) -> Result<Self> {
        let mut copy = Self::start().await?;
        tokio::join!(self.stop(), copy.stop());
        let data = copy.folder.join("data");
        fs::remove_dir_all(&data)?;
        let status =
            std::process::Command::new("cp").arg("-a").arg(self.folder.join("data")).arg(data).status()?;
        anyhow::ensure!(status.success(), "cp failed");
        copy.admin_password = self.admin_password.clone();
        tokio::try_join!(self.resume(), copy.resume())?;
        Ok(copy)
    }
}
