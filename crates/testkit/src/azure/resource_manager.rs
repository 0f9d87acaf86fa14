//! The resource manager: groups and vaults. Every change is complete when it is answered.

use serde_json::{Value, json};

use super::call::{Answer, Call, Refusal};
use super::cloud::{Cloud, Vault, patch};

pub(super) const HOST: &str = "management.azure.com";
const KEY_VAULT: &str = "Microsoft.KeyVault";

pub(super) fn answer(cloud: &mut Cloud, call: &Call) -> Answer {
    cloud.account.authenticate(call, HOST)?;
    let ["subscriptions", subscription, ref path @ ..] = call.segments()[..] else {
        return Err(call.unsupported());
    };
    if !subscription.eq_ignore_ascii_case(&cloud.account.subscription_id) {
        return Err(Refusal::not_found("SubscriptionNotFound", subscription));
    }

    let body = match (call.method.as_str(), path) {
        // Vaults are the only resources, so the filter can be ignored.
        ("GET", ["resources"] | ["providers", KEY_VAULT, "vaults"]) => list(cloud, |_| true),
        ("GET", ["resourceGroups", group, "resources"]) => {
            cloud.group(group)?;
            list(cloud, |vault| vault.group == group.to_lowercase())
        }

        ("GET", ["resourceGroups", name]) => cloud.group(name)?.clone(),
        ("PUT", ["resourceGroups", name]) => cloud.put_group(name, call.json()?).clone(),
        ("PATCH", ["resourceGroups", name]) => patch(cloud.group(name)?, &call.json()?, "properties"),
        ("DELETE", ["resourceGroups", name]) => delete_group(cloud, name)?,

        (method, ["resourceGroups", group, "providers", KEY_VAULT, "vaults", name]) => match method {
            "GET" => vault(cloud, group, name)?.resource.clone(),
            "PUT" => cloud.put_vault(group, name, call.json()?)?.resource.clone(),
            "PATCH" => patch(&mut vault(cloud, group, name)?.resource, &call.json()?, "properties"),
            "DELETE" => {
                vault(cloud, group, name)?.deleted = true;
                json!({})
            }
            _ => return Err(call.unsupported()),
        },

        ("GET", ["providers", KEY_VAULT, "locations", _, "deletedVaults", name]) => {
            json!({"name": name, "properties": {"vaultId": deleted_vault(cloud, name)?.id()}})
        }
        ("POST", ["providers", KEY_VAULT, "locations", _, "deletedVaults", name, "purge"]) => {
            cloud.purges += 1;
            deleted_vault(cloud, name)?.allow_purge()?;
            cloud.vaults.remove(&name.to_lowercase());
            json!({})
        }
        _ => return Err(call.unsupported()),
    };
    Ok(Some(body))
}

fn list(cloud: &Cloud, wanted: impl Fn(&Vault) -> bool) -> Value {
    let vaults = cloud.vaults.values().filter(|vault| !vault.deleted && wanted(vault));
    json!({"value": vaults.map(|vault| &vault.resource).collect::<Vec<_>>()})
}

/// Deletes a group, and soft-deletes its vaults.
fn delete_group(cloud: &mut Cloud, name: &str) -> Result<Value, Refusal> {
    cloud.group(name)?;
    let name = name.to_lowercase();
    cloud.groups.remove(&name);
    cloud.vaults.values_mut().filter(|vault| vault.group == name).for_each(|vault| vault.deleted = true);
    Ok(json!({}))
}

fn vault<'a>(cloud: &'a mut Cloud, group: &str, name: &str) -> Result<&'a mut Vault, Refusal> {
    cloud.group(group)?;
    let vault = Some(cloud.vault(name)?).filter(|vault| vault.group == group.to_lowercase());
    vault.ok_or_else(|| Refusal::not_found("ResourceNotFound", name))
}

fn deleted_vault<'a>(cloud: &'a Cloud, name: &str) -> Result<&'a Vault, Refusal> {
    let vault = cloud.vaults.get(&name.to_lowercase()).filter(|vault| vault.deleted);
    vault.ok_or_else(|| Refusal::not_found("ResourceNotFound", name))
}
