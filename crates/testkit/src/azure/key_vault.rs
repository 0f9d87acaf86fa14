//! A vault's own host, which serves its secrets.

use serde_json::Value;

use super::call::{Answer, Call, Refusal};
use super::cloud::{Cloud, Secret, Vault, patch};

pub(super) const DOMAIN: &str = "vault.azure.net";

pub(super) fn answer(cloud: &mut Cloud, vault: &str, call: &Call) -> Answer {
    // Clients send no token until they are challenged.
    cloud.account.authenticate(call, DOMAIN)?;
    let (method, path) = (call.method.as_str(), call.segments());
    if let ("DELETE", ["deletedsecrets", _]) = (method, &path[..]) {
        cloud.purges += 1;
    }

    let vault = cloud.vault(vault)?;
    let body = match (method, &path[..]) {
        ("PUT", ["secrets", name]) => vault.put_secret(name, call.json()?)?.bundle.clone(),
        ("GET", ["secrets", name, version @ ..]) => bundle(live(vault, name)?, version)?.clone(),
        ("PATCH", ["secrets", name, version @ ..]) => {
            patch(bundle(live(vault, name)?, version)?, &call.json()?, "attributes")
        }
        ("DELETE", ["secrets", name]) => mark(live(vault, name)?, true)?,

        ("GET", ["deletedsecrets", name]) => summary(deleted(vault, name)?)?,
        ("POST", ["deletedsecrets", name, "recover"]) => mark(deleted(vault, name)?, false)?,
        ("DELETE", ["deletedsecrets", name]) => {
            deleted(vault, name)?;
            vault.allow_purge()?;
            vault.secrets.remove(&name.to_lowercase());
            return Ok(None);
        }

        ("GET", ["certificates", "contacts"]) => {
            return Err(Refusal::not_found("ContactsNotFound", "contacts"));
        }
        _ => return Err(call.unsupported()),
    };
    Ok(Some(body))
}

fn live<'a>(vault: &'a mut Vault, name: &str) -> Result<&'a mut Secret, Refusal> {
    let secret = vault.secrets.get_mut(&name.to_lowercase()).filter(|secret| !secret.deleted);
    secret.ok_or_else(|| Refusal::not_found("SecretNotFound", name))
}

fn deleted<'a>(vault: &'a mut Vault, name: &str) -> Result<&'a mut Secret, Refusal> {
    let secret = vault.secrets.get_mut(&name.to_lowercase()).filter(|secret| secret.deleted);
    secret.ok_or_else(|| Refusal::not_found("SecretNotFound", name))
}

/// The version that the rest of a path names, or else the latest.
fn bundle<'a>(secret: &'a mut Secret, rest: &[&str]) -> Result<&'a mut Value, Refusal> {
    let version = secret.versions.iter_mut().rfind(|version| rest.is_empty() || rest == [&version.name]);
    version
        .map(|version| &mut version.bundle)
        .ok_or_else(|| Refusal::not_found("SecretNotFound", "the version"))
}

/// Soft-deletes or recovers a secret.
fn mark(secret: &mut Secret, deleted: bool) -> Result<Value, Refusal> {
    secret.deleted = deleted;
    summary(secret)
}

/// The latest version without its value.
fn summary(secret: &mut Secret) -> Result<Value, Refusal> {
    let mut summary = bundle(secret, &[])?.clone();
    summary["value"].take();
    Ok(summary)
}
