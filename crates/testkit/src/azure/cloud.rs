//! What the subscription holds, and the rules for adding to it. Maps are keyed by names in lower case.

use std::collections::BTreeMap;

use http::StatusCode;
use serde_json::{Value, json};

use super::call::Refusal;
use super::key_vault::DOMAIN;
use super::login::Account;

#[derive(Default)]
pub(super) struct Cloud {
    pub(super) account: Account,
    pub(super) groups: BTreeMap<String, Value>,
    /// Soft-deleted ones too, which keep their names taken.
    pub(super) vaults: BTreeMap<String, Vault>,
    pub(super) purges: usize,
}

#[derive(Default)]
pub(super) struct Vault {
    pub(super) group: String,
    pub(super) resource: Value,
    pub(super) deleted: bool,
    /// Soft-deleted ones too.
    pub(super) secrets: BTreeMap<String, Secret>,
}

pub(super) struct Secret {
    /// Without a version, and spelled as at the first write.
    id: String,
    /// Oldest first, and never empty.
    pub(super) versions: Vec<Version>,
    pub(super) deleted: bool,
}

pub(super) struct Version {
    pub(super) name: String,
    /// As the vault shows it.
    pub(super) bundle: Value,
}

impl Cloud {
    pub(super) fn group(&mut self, name: &str) -> Result<&mut Value, Refusal> {
        let group = self.groups.get_mut(&name.to_lowercase());
        group.ok_or_else(|| Refusal::not_found("ResourceGroupNotFound", name))
    }

    pub(super) fn put_group(&mut self, name: &str, mut group: Value) -> &Value {
        group["id"] = json!(format!("/subscriptions/{}/resourceGroups/{name}", self.account.subscription_id));
        group["name"] = json!(name);
        group["properties"] = json!({"provisioningState": "Succeeded"});
        self.groups.entry(name.to_lowercase()).insert_entry(group).into_mut()
    }

    /// A vault that is not deleted.
    pub(super) fn vault(&mut self, name: &str) -> Result<&mut Vault, Refusal> {
        let vault = self.vaults.get_mut(&name.to_lowercase()).filter(|vault| !vault.deleted);
        vault.ok_or_else(|| Refusal::not_found("ResourceNotFound", name))
    }

    /// Creates, overwrites or recovers a vault. Its secrets stay.
    pub(super) fn put_vault(
        &mut self,
        group: &str,
        name: &str,
        mut resource: Value,
    ) -> Result<&Vault, Refusal> {
        let group_id = self.group(group)?["id"].as_str().expect("a group has an id").to_owned();
        let (group, key) = (group.to_lowercase(), name.to_lowercase());
        let recover = resource["properties"]["createMode"] == "recover";
        if self.vaults.get(&key).is_some_and(|vault| vault.group != group || (vault.deleted && !recover)) {
            let message = format!("the name {name} is in use, or belongs to a soft-deleted vault");
            return Err(Refusal::new(StatusCode::CONFLICT, "VaultAlreadyExists", message));
        }

        resource["id"] = json!(format!("{group_id}/providers/Microsoft.KeyVault/vaults/{name}"));
        resource["name"] = json!(name);
        resource["type"] = json!("Microsoft.KeyVault/vaults");
        resource["properties"]["vaultUri"] = json!(format!("https://{key}.{DOMAIN}/"));
        let secrets = self.vaults.remove(&key).unwrap_or_default().secrets;
        Ok(self.vaults.entry(key).or_insert(Vault { group, resource, deleted: false, secrets }))
    }
}

impl Vault {
    pub(super) fn id(&self) -> &str {
        self.resource["id"].as_str().expect("a vault has an id")
    }

    /// Adds a version to a secret, which it creates if need be.
    pub(super) fn put_secret(&mut self, name: &str, mut bundle: Value) -> Result<&Version, Refusal> {
        let uri = self.resource["properties"]["vaultUri"].as_str().expect("a vault has a URI");
        let new = Secret { id: format!("{uri}secrets/{name}"), versions: Vec::new(), deleted: false };
        let secret = self.secrets.entry(name.to_lowercase()).or_insert(new);
        if secret.deleted {
            let message = format!("Secret {name} is currently in a deleted but recoverable state");
            return Err(Refusal::new(StatusCode::CONFLICT, "Conflict", message));
        }

        let name = format!("{:032x}", fastrand::u128(..));
        bundle["id"] = json!(format!("{}/{name}", secret.id));
        bundle["attributes"]["enabled"] = json!(true);
        Ok(secret.versions.push_mut(Version { name, bundle }))
    }

    /// Refuses if the vault has purge protection, which covers its secrets too.
    pub(super) fn allow_purge(&self) -> Result<(), Refusal> {
        if self.resource["properties"]["enablePurgeProtection"] == true {
            return Err(Refusal::new(StatusCode::FORBIDDEN, "Forbidden", "purge protection is enabled"));
        }
        Ok(())
    }
}

/// Applies a PATCH, and returns the outcome. It amends the object `nested`, and replaces other fields whole.
pub(super) fn patch(target: &mut Value, changes: &Value, nested: &str) -> Value {
    for (key, value) in changes.as_object().into_iter().flatten() {
        match value.as_object() {
            Some(fields) if key == nested => fields.iter().for_each(|(k, v)| target[key][k] = v.clone()),
            _ => target[key] = value.clone(),
        }
    }
    target.clone()
}
