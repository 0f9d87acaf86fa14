//! Upjet's Key Vault manifests, with the real azurerm provider against a stand-in for Azure.

use std::time::Duration;

use anyhow::ensure;
use marline_testkit::{Azure, Handle, eventually_within};

use crate::lab::*;

pub const ROOT: &str = "azure.upbound.io/v1beta1";
pub const KEY_VAULT: &str = "keyvault.azure.upbound.io/v1beta1";

pub async fn provider(space: &Space, azure: &Azure, resources: &[&str]) -> Handle {
    let spec = json!({"source": "hashicorp/azurerm", "version": "4.74.0", "resources": resources, "env": variables(azure.env())});
    space.provider("azurerm", spec).await
}

pub fn values(azure: &Azure, vault: &str, secret: &str) -> Vec<String> {
    azure.secret(vault, secret).unwrap().versions.into_iter().map(|(_, value)| value).collect()
}

/// The provider takes 20 seconds over a resource group, and 10 over deleting a secret.
async fn patiently(object: &Handle, holds: impl Fn(&Json) -> bool) -> Json {
    eventually_within(Duration::from_secs(120), &object.path, async || {
        let object = object.get().await;
        ensure!(holds(&object), "{}", object["status"]);
        Ok(object)
    })
    .await
}

#[tokio::test]
async fn a_group_a_vault_and_a_secret_apply_as_upjet_has_them() {
    let (space, azure) = (space().await, Azure::start().await.unwrap());
    let (global, types) =
        (space.global(), ["azurerm_key_vault_secret", "azurerm_key_vault", "azurerm_resource_group"]);
    provider(&space, &azure, &types).await.reason("Ready", "Available").await;
    let mut wrong = azure.credentials();
    wrong["clientSecret"] = "not-the-client-secret".into();
    global.make(ROOT, "ProviderConfig", "default", space.credentials("azure", &wrong).await).await;

    let (labelled, selector) =
        (|name: &str| json!({"name": name, "labels": {"x": "y"}}), json!({"matchLabels": {"x": "y"}}));
    let source = space.secret("source", "value", "one").await;
    let arguments = json!({"keyVaultIdSelector": selector, "valueSecretRef": {"namespace": space.name, "name": "source", "key": "value"}});
    let secret = global.make(KEY_VAULT, "Secret", "unnamed", json!({"forProvider": arguments})).await;
    let mut spec = json!({"forProvider": arguments, "initProvider": {"tags": {"a": "b"}}});
    spec["forProvider"]["name"] = "Custom-Name".into();
    let named = global.make(KEY_VAULT, "Secret", "named", spec).await;
    let acls = json!({"bypass": "None", "defaultAction": "Deny", "ipRules": ["192.0.2.0/24"]});
    let mut arguments = json!({"location": "West Europe", "resourceGroupNameSelector": selector, "skuName": "standard", "tenantId": azure.tenant_id()});
    (arguments["networkAcls"], arguments["publicNetworkAccessEnabled"]) = (json!([acls]), false.into());
    let vault =
        global.make_with(KEY_VAULT, "Vault", labelled("vault"), json!({"forProvider": arguments})).await;
    let group = global
        .make_with(
            ROOT,
            "ResourceGroup",
            labelled("group"),
            json!({"forProvider": {"location": "West Europe"}}),
        )
        .await;
    assert!(
        !group.says("Synced", "ReconcileError", "connect failed").await.contains("not-the-client-secret")
    );
    space.credentials("azure", &azure.credentials()).await;

    let external_name =
        |secret: &Json| secret["metadata"]["annotations"]["crossplane.io/external-name"].clone();
    let first = external_name(&patiently(&secret, |secret| external_name(secret).is_string()).await);
    synced(&named).await;
    assert_eq!(first, format!("unnamed/{}", azure.secret("vault", "unnamed").unwrap().versions[0].0));
    assert_eq!(azure.secret("vault", "custom-name").unwrap().tags["a"], "b");
    source.set("value", "two").await;
    secret.until("has a new version", |secret| external_name(secret) != first).await;
    assert_eq!(values(&azure, "vault", "unnamed"), ["one", "two"]);

    // Each version keeps the block as it was written, and both shapes mean the same outside.
    let outside = || azure.vault("vault").unwrap()["properties"]["networkAcls"].clone();
    assert_eq!(outside()["ipRules"][0]["value"], "192.0.2.0/24");
    let newer = global.handle("keyvault.azure.upbound.io/v1beta2", "Vault", "vault");
    assert_eq!(newer.get().await["spec"]["forProvider"]["networkAcls"], json!([acls]));
    newer.patch(json!({"spec": {"forProvider": {"networkAcls": {"bypass": "AzureServices", "defaultAction": "Deny", "ipRules": ["192.0.2.0/24"]}}}})).await;
    synced(&vault).await;
    assert_eq!(
        json!([outside()["bypass"], outside()["ipRules"][0]["value"]]),
        json!(["AzureServices", "192.0.2.0/24"])
    );
    assert_eq!(vault.get().await["spec"]["forProvider"]["networkAcls"]["bypass"], "AzureServices");

    // A tenant, with a config of its own, can use the vault but not what others have there.
    space
        .make(
            "azure.m.upbound.io/v1beta1",
            "ProviderConfig",
            "own",
            space.credentials("azure", &azure.credentials()).await,
        )
        .await;
    let mut spec = own_config("own");
    spec["forProvider"] = json!({"keyVaultId": vault.get().await["status"]["atProvider"]["id"], "valueSecretRef": {"name": "source", "key": "value"}});
    let tenants =
        space.make("keyvault.azure.m.upbound.io/v1beta1", "Secret", "custom-name", spec.clone()).await;
    tenants.reason("Synced", "Conflict").await;
    spec["forProvider"]["name"] = "tenants".into();
    synced(&space.make("keyvault.azure.m.upbound.io/v1beta1", "Secret", "custom-name", spec).await).await;
    assert_eq!(values(&azure, "vault", "tenants"), ["two"]);

    for holder in [&group, &vault] {
        holder.annotate("marline.dev/allow-delete", "true").await;
    }
    tokio::join!(group.delete(), vault.delete(), secret.delete(), named.delete());
    patiently(&group, Json::is_null).await;
    assert!(azure.secret("vault", "unnamed").unwrap().deleted && azure.group("group").is_none());
    assert_eq!(azure.purges(), 0);
}
