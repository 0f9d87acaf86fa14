//! The vault provider against Vault.

use anyhow::Result;
use marline_testkit::Vault;
use serde_json::json;

use crate::Provider;

const SECRET: &str = "vault_kv_secret_v2";

#[tokio::test]
async fn a_secret_reaches_vault() -> Result<()> {
    let vault = Vault::start().await?;
    let provider = Provider::start(("vault", "5.9.0"), &[SECRET], &[], &vault.credentials()).await?;
    let error = vault.request("GET", "secret/data/app", None).await.unwrap_err();
    assert!(error.to_string().contains("404"), "{error}");

    let config = json!({"mount": "secret", "name": "app", "data_json": r#"{"key":"value"}"#});
    provider.write(SECRET, None, config).await?;

    assert_eq!(vault.request("GET", "secret/data/app", None).await?["data"]["data"], json!({"key": "value"}));
    Ok(())
}
