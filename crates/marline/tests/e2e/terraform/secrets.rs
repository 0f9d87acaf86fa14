//! A new secret value reaches the outside, or is not confirmed.

use super::{keycloak::Keycloak, *};

/// The value that Secrets Manager serves under `name`, and how many versions it has.
pub async fn stored(moto: &Moto, name: &str) -> Json {
    let call = async |action: &str| {
        let target = format!("secretsmanager.{action}");
        moto.call("secretsmanager", &target, json!({"SecretId": name})).await.unwrap()
    };
    let versions = call("ListSecretVersionIds").await["Versions"].as_array().unwrap().len();
    json!([call("GetSecretValue").await["SecretString"], versions])
}

#[tokio::test]
async fn secrets_manager_has_each_new_value_before_it_is_published_and_gets_no_other_version() {
    let (space, moto) = (space().await, Moto::start().await.unwrap());
    let api = Plugin::aws(&moto).serve(&space, &["aws_secretsmanager_secret_version"]).await;
    for (name, arguments, field, key) in [
        ("counted", json!({}), "secretStringWoSecretRef", "attribute.secret_string_wo"),
        (
            "given",
            json!({"secretStringWoVersion": 1}),
            "secretStringWoSecretRef",
            "attribute.secret_string_wo",
        ),
        ("plain", json!({}), "secretStringSecretRef", "attribute.secret_string"),
    ] {
        moto.call("secretsmanager", "secretsmanager.CreateSecret", json!({"Name": name})).await.unwrap();
        let (source, output) = (space.secret(name, "k", "one").await, format!("{name}-output"));
        let mut spec = json!({"forProvider": arguments, "writeConnectionSecretToRef": {"name": output}});
        spec["forProvider"]["secretId"] = name.into();
        spec["forProvider"][field] = json!({"name": name, "key": "k"});
        let version = space.make(&api, "SecretsmanagerSecretVersion", name, spec).await;

        for (count, value) in (1..).zip(["one", "two", "one"]) {
            source.set("k", value).await;
            space.output(&output).holds(key, value).await;
            assert_eq!(stored(&moto, name).await, json!([value, count]), "{name}");
            look_again(&version, &count.to_string()).await;
            synced(&version).await;
            assert_eq!(stored(&moto, name).await, json!([value, count]), "{name}");
        }
        // Only a new value is a mere version.
        version.patch(json!({"spec": {"forProvider": {"secretId": "other"}}})).await;
        version.says("Synced", "ReplacementRequired", "spec.forProvider.secretId").await;
    }
}

#[tokio::test]
async fn a_password_that_the_provider_sends_only_at_creation_is_not_confirmed_later() {
    let (space, keycloak) = (space().await, Keycloak::start().await);
    let api = keycloak.plugin().serve(&space, &["keycloak_user"]).await;
    let source = space.password("first").await;
    let password = json!({"valueSecretRef": {"name": "password", "key": "password"}});
    let arguments = json!({"realmId": "shop", "username": "app", "initialPassword": password});
    let spec = json!({"forProvider": arguments, "writeConnectionSecretToRef": {"name": "login"}});
    let user = space.make(&api, "User", "app", spec).await;
    synced(&user).await;
    let stamp = user.get().await["status"]["stamp"].take();

    source.set("password", "second").await;
    user.says("Synced", "NotApplied", "spec.forProvider.initialPassword").await;
    look_again(&user, "now").await;
    user.reason("Synced", "NotApplied").await;
    assert_eq!(user.get().await["status"]["stamp"], stamp);
    space.output("login").holds("attribute.initial_password.0.value", "first").await;

    source.set("password", "first").await;
    synced(&user).await;
    assert_eq!(keycloak.passwords(), ["first"]);
}
