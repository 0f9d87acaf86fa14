//! A stand-in for the part of Azure that manages resource groups, key vaults and their secrets.

mod call;
mod cloud;
mod key_vault;
mod login;
mod proxy;
mod resource_manager;
mod tls;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use self::cloud::Cloud;
use crate::Scratch;

const AUTHORITY: &str = "ca.crt";
const LOCATION: &str = "westeurope";

/// An HTTPS proxy that itself answers for the hosts of Azure's public cloud, and forwards nothing.
///
/// It runs on the runtime that started it, and closes its connections on drop. Names are
/// case-insensitive. Every vault's secrets are reachable, as through a private endpoint.
pub struct Azure {
    address: SocketAddr,
    cloud: Arc<Mutex<Cloud>>,
    listener: JoinHandle<()>,
    folder: Scratch,
}

/// A secret in a key vault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredSecret {
    /// Each version with its value, oldest first.
    pub versions: Vec<(String, String)>,
    /// It is soft-deleted, and can be recovered.
    pub deleted: bool,
    /// The tags of the latest version.
    pub tags: BTreeMap<String, String>,
}

impl Azure {
    /// Starts an empty subscription.
    pub async fn start() -> Result<Self> {
        let folder = Scratch::new()?;
        let tls = tls::acceptor(&folder.join(AUTHORITY))?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let cloud = Arc::new(Mutex::new(Cloud::default()));
        let listener = tokio::spawn(proxy::accept(listener, tls, cloud.clone()));
        Ok(Self { address, cloud, listener, folder })
    }

    /// The variables that send a provider here. Never run one without them.
    pub fn env(&self) -> Vec<(String, String)> {
        vec![
            ("HTTPS_PROXY".into(), format!("http://{}", self.address)),
            ("SSL_CERT_FILE".into(), self.folder.join(AUTHORITY).display().to_string()),
        ]
    }

    /// The service principal's login, as Upjet's credentials JSON.
    pub fn credentials(&self) -> Value {
        let account = &self.cloud.lock().account;
        json!({
            "clientId": account.client_id,
            "clientSecret": account.client_secret,
            "tenantId": account.tenant_id,
            "subscriptionId": account.subscription_id,
        })
    }

    /// The tenant, which a vault must name.
    pub fn tenant_id(&self) -> String {
        self.cloud.lock().account.tenant_id.clone()
    }

    /// Makes a resource group in `westeurope`.
    pub fn add_group(&self, name: &str) {
        self.cloud.lock().put_group(name, json!({"location": LOCATION}));
    }

    /// Makes a standard vault in `westeurope` without public network access, and returns its resource id.
    ///
    /// # Panics
    ///
    /// If the group is missing or the name is taken.
    pub fn add_vault(&self, group: &str, name: &str) -> String {
        let properties = json!({
            "tenantId": self.tenant_id(),
            "sku": {"family": "A", "name": "standard"},
            "accessPolicies": [],
            "publicNetworkAccess": "Disabled",
        });
        let mut cloud = self.cloud.lock();
        let vault = cloud.put_vault(group, name, json!({"location": LOCATION, "properties": properties}));
        vault.expect("the vault can be made").id().to_owned()
    }

    /// Writes a secret, and returns the new version.
    ///
    /// # Panics
    ///
    /// If the vault is missing or the secret is soft-deleted.
    pub fn put_secret(&self, vault: &str, name: &str, value: &str) -> String {
        let mut cloud = self.cloud.lock();
        let vault = cloud.vault(vault).expect("the vault exists");
        vault.put_secret(name, json!({"value": value})).expect("the secret can be written").name.clone()
    }

    /// A resource group, as the resource manager shows it.
    pub fn group(&self, name: &str) -> Option<Value> {
        self.cloud.lock().group(name).ok().cloned()
    }

    /// A vault, as the resource manager shows it; none once it is soft-deleted.
    pub fn vault(&self, name: &str) -> Option<Value> {
        self.cloud.lock().vault(name).ok().map(|vault| vault.resource.clone())
    }

    /// A secret; none once it or its vault is purged.
    pub fn secret(&self, vault: &str, name: &str) -> Option<StoredSecret> {
        let cloud = self.cloud.lock();
        let secret = cloud.vaults.get(&vault.to_lowercase())?.secrets.get(&name.to_lowercase())?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let versions = secret.versions.iter();
        let tags = secret.versions.last()?.bundle["tags"].as_object().into_iter().flatten();
        Some(StoredSecret {
            versions: versions
                .map(|version| (version.name.clone(), text(&version.bundle["value"])))
                .collect(),
            deleted: secret.deleted,
            tags: tags.map(|(key, value)| (key.clone(), text(value))).collect(),
        })
    }

    /// How often the purge of a secret or a vault was asked for, granted or not.
    pub fn purges(&self) -> usize {
        self.cloud.lock().purges
    }
}

impl Drop for Azure {
    fn drop(&mut self) {
        self.listener.abort();
    }
}
