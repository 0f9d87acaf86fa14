//! The probe for the provider hashicorp/vault.

use std::sync::Arc;

use async_trait::async_trait;
use marline_api::Json;
use marline_managed::driver::{Fault, FaultClass};
use reqwest::{Client, RequestBuilder, redirect::Policy};
use tokio::task::spawn_blocking;
use url::Url;

use crate::{
    Probe,
    setup::{LIMIT, Setup, dial},
    tls::{self, Verify},
};

/// Settings that change the way to the server, and that the probe does not follow.
const UNFOLLOWED: [&str; 4] = ["ca_cert_dir", "client_auth", "headers", "tls_server_name"];
const LARGEST_ANSWER: usize = 64 << 10;

pub struct Vault(Arc<Setup>);

struct Api {
    client: Client,
    address: Url,
}

#[async_trait]
impl Probe for Vault {
    async fn identify(&self) -> Option<String> {
        let health = answer(self.api().await?.get("sys/health")).await?;
        let cluster = health["cluster_id"].as_str().filter(|id| !id.is_empty())?;
        // Each of Vault's namespaces has paths of its own.
        Some(format!("{cluster} {}", self.0.text("namespace").unwrap_or_default().trim_matches('/')))
    }

    async fn check(&self) -> Result<(), Fault> {
        let Some(api) = self.api().await else { return Ok(()) };
        if let Some((host, port)) = api.address.host_str().zip(api.address.port_or_known_default()) {
            dial(host, port).await?;
        }
        if answer(api.get("sys/health")).await.is_some_and(|health| health["sealed"] == true) {
            return Err(FaultClass::Failed.because("Vault is sealed"));
        }
        match self.refuses_token(&api).await {
            Some(true) => Err(FaultClass::Failed.because("Vault refuses the token as invalid")),
            _ => Ok(()),
        }
    }
}

impl Vault {
    pub fn new(setup: Setup) -> Self {
        Self(Arc::new(setup))
    }

    async fn api(&self) -> Option<Api> {
        let setup = self.0.clone();
        spawn_blocking(move || Api::of(&setup)).await.ok()?
    }

    async fn refuses_token(&self, api: &Api) -> Option<bool> {
        let setup = &self.0;
        if setup.values().keys().any(|name| name.starts_with("auth_login") && setup.is_set(name)) {
            return None;
        }
        let mut request = api.get("auth/token/lookup-self").header("X-Vault-Token", setup.text("token")?);
        if let Some(namespace) = setup.text("namespace") {
            request = request.header("X-Vault-Namespace", namespace);
        }
        // A token that merely may not look itself up gets "permission denied" alone.
        Some(answer(request).await?["errors"].to_string().contains("invalid token"))
    }
}

impl Api {
    /// `None` unless the provider is sure to go the same way. It blocks.
    fn of(setup: &Setup) -> Option<Self> {
        let steers = |name: &str| {
            let is_service_link = name.contains("_PORT") || name.contains("_SERVICE_");
            (name.starts_with("VAULT_") && !is_service_link) || ["HTTP_PROXY", "HTTPS_PROXY"].contains(&name)
        };
        if setup.has_variable(steers) || UNFOLLOWED.iter().any(|setting| setup.is_set(setting)) {
            return None;
        }
        let address = Url::parse(setup.text("address")?).ok()?;
        let verify = match (address.scheme(), setup.text("ca_cert_file")) {
            ("http", _) => Verify::Nothing,
            ("https", _) if setup.is_set("skip_tls_verify") => Verify::Nothing,
            ("https", Some(path)) => Verify::IssuerAndName(tls::roots(setup, Some(&setup.file(path)?))?),
            ("https", None) => Verify::IssuerAndName(tls::roots(setup, None)?),
            _ => return None,
        };
        let builder = Client::builder().tls_backend_preconfigured(tls::config(verify, None)?);
        let client = builder.no_proxy().redirect(Policy::none()).timeout(LIMIT).build().ok()?;
        Some(Self { client, address })
    }

    fn get(&self, path: &str) -> RequestBuilder {
        let mut url = self.address.clone();
        url.set_path(&format!("{}/v1/{path}", self.address.path().trim_end_matches('/')));
        self.client.get(url)
    }
}

/// The answer's JSON whatever its status, since a standby reports its health with 429.
async fn answer(request: RequestBuilder) -> Option<Json> {
    let (mut response, mut body) = (request.send().await.ok()?, Vec::new());
    while let Some(chunk) = response.chunk().await.ok()? {
        body.extend_from_slice(&chunk);
        if body.len() > LARGEST_ANSWER {
            return None;
        }
    }
    serde_json::from_slice(&body).ok()
}
