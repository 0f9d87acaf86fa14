//! The azurerm provider against the stand-in, in the calls that it finishes without waiting.

use anyhow::{Context, Result, bail};
use marline_testkit::Azure;
use marline_tfplugin::Error;
use serde_json::{Value, json};

use crate::Provider;

const VAULT: &str = "azurerm_key_vault";
const SECRET: &str = "azurerm_key_vault_secret";

async fn start(azure: &Azure, client_secret: &Value) -> Result<Provider> {
    let credentials = azure.credentials();
    let settings = json!({
        "client_id": credentials["clientId"],
        "client_secret": client_secret,
        "tenant_id": credentials["tenantId"],
        "subscription_id": credentials["subscriptionId"],
        "use_cli": false,
        "resource_provider_registrations": "none",
        "features": [{"key_vault": [{
            "purge_soft_delete_on_destroy": false,
            "purge_soft_deleted_secrets_on_destroy": false,
            "purge_soft_deleted_keys_on_destroy": false,
            "purge_soft_deleted_certificates_on_destroy": false,
        }]}],
    });
    let mut env = azure.env();
    env.push(("ARM_PROVIDER_ENHANCED_VALIDATION".into(), "false".into()));
    Provider::start(("azurerm", "4.74.0"), &[VAULT, SECRET], &env, &settings).await
}

#[tokio::test]
async fn a_wrong_client_secret_is_refused() -> Result<()> {
    let azure = Azure::start().await?;

    let error = start(&azure, &json!("wrong")).await.err().context("the login succeeded")?;

    let Some(Error::Diagnostics(diagnostics)) = error.downcast_ref() else { bail!(error) };
    assert!(diagnostics[0].summary.contains("invalid_client"), "{}", diagnostics[0].summary);
    Ok(())
}

#[tokio::test]
async fn a_secret_is_imported_and_rotated_and_outlasts_its_soft_deleted_vault() -> Result<()> {
    let azure = Azure::start().await?;
    azure.add_group("Team");
    let vault_id = azure.add_vault("team", "Keys");
    let first = azure.put_secret("KEYS", "token", "first");
    let provider = start(&azure, &azure.credentials()["clientSecret"]).await?;

    let id = format!("https://keys.vault.azure.net/secrets/token/{:032}", 0);
    let secret = provider.import(SECRET, &id).await?.context("no secret")?;
    let config = json!({"name": "token", "key_vault_id": vault_id, "value": "second", "tags": {"a": "b"}});
    let secret = provider.write(SECRET, Some(&secret), config).await?;
    let vault = provider.import(VAULT, &vault_id).await?.context("no vault")?;
    provider.destroy(VAULT, &vault).await?;

    let second = secret.value.attribute("version").as_str().context("no version")?;
    let stored = azure.secret("keys", "TOKEN").context("the secret is gone")?;
    assert_eq!(stored.versions, [(first, "first".into()), (second.into(), "second".into())]);
    assert_eq!(stored.tags["a"], "b");
    assert_eq!((azure.vault("keys"), azure.purges()), (None, 0));
    Ok(())
}
