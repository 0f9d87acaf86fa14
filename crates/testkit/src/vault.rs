//! A HashiCorp Vault server in development mode.

use std::fs;
use std::process::Command;

use anyhow::Result;
use http::Request;
use serde_json::{Value, json};

use crate::{Port, Process, Scratch, json_api, programs, random_secret};

const CONFIG: &str = "vault.hcl";

/// Vault on loopback: in memory, unsealed, and with a version 2 key-value engine at `secret/`.
pub struct Vault {
    // Fields drop in this order: the server before the port and the folder that it uses.
    server: Process,
    port: Port,
    token: String,
    _folder: Scratch,
}

impl Vault {
    /// Starts an empty server and waits until it serves.
    pub async fn start() -> Result<Self> {
        let (folder, port, token) = (Scratch::new()?, Port::reserve()?, random_secret());
        // Otherwise it would also listen on the next port, which may be taken.
        fs::write(folder.join(CONFIG), "disable_clustering = true")?;
        let mut command = Command::new(programs::bin("vault"));
        command
            .args(["server", "-dev", "-dev-no-store-token", "-dev-root-token-id", &token])
            .args(["-config", CONFIG, "-dev-listen-address", &port.address().to_string()])
            .current_dir(&*folder)
            .env_clear()
            .envs([("HOME", &*folder), ("TMPDIR", &*folder)]);
        let server = Process::spawn(command, &folder.join("vault.log"))?;

        let vault = Self { server, port, token, _folder: folder };
        // The engine is the last thing that it sets up.
        vault.server.ready(|| vault.request("GET", "secret/config", None)).await?;
        Ok(vault)
    }

    /// The root login, as settings of the Terraform provider.
    pub fn credentials(&self) -> Value {
        json!({"address": format!("http://{}", self.port.address()), "token": self.token})
    }

    /// Calls the HTTP API as root. `path` follows `/v1/`, as in `secret/data/app`.
    ///
    /// An empty answer is null, and any status but 2xx is an error.
    pub async fn request(&self, method: &str, path: &str, body: Option<Value>) -> Result<Value> {
        let uri = format!("http://{}/v1/{path}", self.port.address());
        json_api::send(Request::builder().method(method).uri(uri).header("X-Vault-Token", &self.token), body)
            .await
    }
}
