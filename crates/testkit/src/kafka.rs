//! Apache Kafka in KRaft mode, with logins, TLS and the standard authorizer.

mod admin;
mod node;
mod relay;
mod wire;

use std::fs;

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use rcgen::{CertifiedIssuer, KeyPair};
use serde_json::{Value, json};

pub use self::admin::{Acl, Topic};
use self::node::{Listener, Node};
pub use self::relay::Relay;
use crate::{Scratch, authority, random_secret};

/// The user that may do anything, by any login.
pub const ADMIN: &str = "admin";

/// A cluster on loopback. Its brokers create any topic that a client asks about and lets them.
///
/// It belongs to no async runtime.
pub struct Kafka {
    // Fields drop in this order: the servers before the folder that they use.
    nodes: Vec<Node>,
    password: String,
    authority: CertifiedIssuer<'static, KeyPair>,
    _folder: Scratch,
}

impl Kafka {
    /// Starts one empty broker and waits until it serves.
    pub async fn start() -> Result<Self> {
        Self::start_with(1, &[]).await
    }

    /// Starts that many brokers, which are controllers too, with further `properties`.
    pub async fn start_with(brokers: usize, properties: &[&str]) -> Result<Self> {
        let (folder, password, authority) = (Scratch::new()?, random_secret(), authority::generate()?);
        let (certificate, key) = authority::issue(&authority, "broker")?;
        fs::write(folder.join(node::KEY_STORE), key + &certificate)?;
        fs::write(folder.join(node::TRUST_STORE), authority.pem())?;

        let nodes = (0..brokers).map(|id| Node::reserve(id, &folder)).collect::<Result<Vec<_>>>()?;
        let id = BASE64_URL_SAFE_NO_PAD.encode(&random_secret()[..16]);
        for node in &nodes {
            node.configure(&nodes, &id, &password, properties)?;
            node.launch()?;
        }
        let kafka = Self { nodes, password, authority, _folder: folder };
        for node in &kafka.nodes {
            node.ready(async || {
                ensure!(admin::brokers(node).await? == brokers, "a broker is missing");
                Ok(())
            })
            .await?;
        }
        kafka.set_password(ADMIN, &kafka.password).await?;
        Ok(kafka)
    }

    /// The credentials JSON of [`ADMIN`], with SCRAM-SHA-512.
    pub fn credentials(&self) -> Value {
        self.credentials_of("SCRAM-SHA-512", ADMIN, &self.password)
    }

    /// The credentials JSON of any user, without TLS. Only [`ADMIN`] has the mechanism PLAIN.
    pub fn credentials_of(&self, mechanism: &str, username: &str, password: &str) -> Value {
        let sasl = json!({"mechanism": mechanism, "username": username, "password": password});
        json!({"brokers": self.addresses(Listener::Sasl), "sasl": sasl})
    }

    /// The password of [`ADMIN`].
    pub fn password(&self) -> &str {
        &self.password
    }

    /// Where the brokers take a SASL login inside TLS.
    pub fn tls_brokers(&self) -> Vec<String> {
        self.addresses(Listener::SaslTls)
    }

    /// Where the brokers demand a client certificate, whose common name is the user.
    pub fn mutual_tls_brokers(&self) -> Vec<String> {
        self.addresses(Listener::MutualTls)
    }

    /// The certificate of the authority behind brokers and clients, in PEM.
    pub fn authority(&self) -> String {
        self.authority.pem()
    }

    /// A client certificate for `user` and its key, in PEM.
    pub fn certificate(&self, user: &str) -> Result<(String, String)> {
        authority::issue(&self.authority, user)
    }

    /// Kills the broker `id`, as a crash would.
    pub async fn kill(&self, id: usize) {
        self.nodes[id].kill().await;
    }

    /// Starts the broker `id` again, and waits until it serves.
    pub async fn revive(&self, id: usize) -> Result<()> {
        let node = &self.nodes[id];
        node.launch()?;
        node.ready(|| admin::brokers(node)).await.map(drop)
    }

    fn addresses(&self, listener: Listener) -> Vec<String> {
        self.nodes.iter().map(|node| node.address(listener).to_string()).collect()
    }
}
