//! A stand-in for the plugins of Kong's Admin API, written from its OpenAPI description.

mod gateway;
mod schema;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Result;
use http::header::CONTENT_TYPE;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rcgen::{CertificateParams, KeyPair};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

use self::gateway::Gateway;
use crate::{authority, random_secret};

/// A gateway that asks for a token and a client certificate, and lists two plugins to a page. It has the
/// plugins `rate-limiting`, `ip-restriction`, `key-auth` and `session`, with a few fields each.
///
/// It runs on the runtime that started it, and closes its connections on drop.
pub struct Kong {
    /// The token that it asks for.
    pub token: String,
    /// Its authority, as PEM.
    pub authority: String,
    /// A client's certificate, as PEM.
    pub certificate: String,
    /// The key of that, as PEM.
    pub key: String,
    address: SocketAddr,
    gateway: Arc<Mutex<Gateway>>,
    listener: JoinHandle<()>,
}

impl Kong {
    /// Starts a gateway with a database and no plugins.
    pub async fn start() -> Result<Self> {
        let authority = authority::generate()?;
        let (server_key, client_key) = (KeyPair::generate()?, KeyPair::generate()?);
        let issue = |name: &str, key| CertificateParams::new([name.to_owned()])?.signed_by(key, &authority);
        let (provider, mut roots) = (Arc::new(aws_lc_rs::default_provider()), RootCertStore::empty());
        roots.add(authority.der().clone())?;
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
        let (server, client) = (issue("127.0.0.1", &server_key)?, issue("client", &client_key)?);
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_single_cert(vec![server.into()], server_key.into())?;

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let token = random_secret();
        let gateway = Arc::new(Mutex::new(Gateway { token: token.clone(), ..Gateway::default() }));
        Ok(Self {
            token,
            authority: authority.pem(),
            certificate: client.pem(),
            key: client_key.serialize_pem(),
            address: listener.local_addr()?,
            listener: tokio::spawn(accept(listener, Arc::new(config).into(), gateway.clone())),
            gateway,
        })
    }

    /// The URL of its Admin API.
    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// The global plugin `name`; null if there is none.
    pub fn global(&self, name: &str) -> Value {
        let gateway = self.gateway.lock();
        let found =
            gateway.plugins.values().find(|plugin| plugin["name"] == name && plugin["route"].is_null());
        found.cloned().unwrap_or_default()
    }

    /// Stores `plugin` under its `id`, as somebody else would.
    pub fn store(&self, plugin: Value) {
        self.gateway.lock().plugins.insert(plugin["id"].as_str().unwrap_or_default().to_owned(), plugin);
    }

    /// Removes the plugin `id`, as somebody else would.
    pub fn remove(&self, id: &str) {
        self.gateway.lock().plugins.remove(id);
    }

    /// Takes its database away, or gives it back.
    pub fn set_database(&self, has_database: bool) {
        self.gateway.lock().is_read_only = !has_database;
    }

    /// The writes that were asked for, granted or not, as `VERB name`.
    pub fn writes(&self) -> Vec<String> {
        self.gateway.lock().writes.clone()
    }
}

impl Drop for Kong {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn accept(listener: TcpListener, tls: TlsAcceptor, gateway: Arc<Mutex<Gateway>>) {
    let mut connections = JoinSet::new();
    loop {
        let (client, _) = listener.accept().await.expect("the stand-in can accept connections");
        connections.spawn(serve(client, tls.clone(), gateway.clone()));
        while connections.try_join_next().is_some() {}
    }
}

async fn serve(client: TcpStream, tls: TlsAcceptor, gateway: Arc<Mutex<Gateway>>) -> Result<()> {
    client.set_nodelay(true)?;
    let service = service_fn(|request: Request<Incoming>| async {
        let (head, body) = request.into_parts();
        let body = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or(json!({}));
        let (status, body) = gateway.lock().answer(&head, body);
        let body = if body.is_null() { String::new() } else { body.to_string() };
        anyhow::Ok(Response::builder().status(status).header(CONTENT_TYPE, "application/json").body(body)?)
    });
    Ok(http1::Builder::new().serve_connection(TokioIo::new(tls.accept(client).await?), service).await?)
}
