//! Moto, as a test that checks the aws provider's work uses it.

use anyhow::Result;
use marline_testkit::Moto;
use serde_json::json;

#[tokio::test]
async fn moto_keeps_a_secret() -> Result<()> {
    let moto = Moto::start().await?;
    let get = || moto.call("secretsmanager", "secretsmanager.GetSecretValue", json!({"SecretId": "app"}));
    let error = get().await.unwrap_err();
    assert!(error.to_string().contains("ResourceNotFoundException"), "{error}");

    let secret = json!({"Name": "app", "SecretString": "value"});
    moto.call("secretsmanager", "secretsmanager.CreateSecret", secret).await?;

    assert_eq!(get().await?["SecretString"], "value");
    Ok(())
}
