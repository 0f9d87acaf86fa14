use super::*;

const SHA_256: &str = "SCRAM-SHA-256";
const SHA_512: &str = "SCRAM-SHA-512";

/// Applies a User with the connection Secret `name`, and `more` in its spec.
async fn user(space: &Space, name: &str, external_name: &str, more: Json) -> Handle {
    let spec = completed(
        more,
        &json!({"forProvider": {"mechanisms": [SHA_512]}, "writeConnectionSecretToRef": {"name": name}}),
    );
    space.make_with(USERS, "User", named(name, external_name), spec.into()).await
}

fn with_password() -> Json {
    json!({"forProvider": {"passwordSecretRef": {"name": "password", "key": "password"}}})
}

/// Whether the password logs in, with SCRAM-SHA-256 and with SCRAM-SHA-512.
async fn accepts(kafka: &Kafka, user: &str, password: &str) -> [bool; 2] {
    let accepts = async |mechanism| match visit(&kafka.credentials_of(mechanism, user, password), None).await
    {
        Ok(()) => true,
        Err(error) if error.to_string().starts_with("SASL_AUTHENTICATION_FAILED") => false,
        Err(error) => panic!("{error}"),
    };
    [accepts(SHA_256).await, accepts(SHA_512).await]
}

async fn published(space: &Space, name: &str) -> String {
    String::from_utf8(space.output(name).data().await.unwrap().remove("password").unwrap()).unwrap()
}

#[tokio::test]
async fn a_new_password_logs_in_before_anything_else_follows_it() {
    let (space, kafka) = shared().await;
    let (name, password) = (space.unique("app"), space.password("first pässword,=").await);
    let mut spec = with_password();
    spec["forProvider"]["mechanisms"] = json!([SHA_256, SHA_512]);
    let user = user(&space, "app", &name, spec).await;
    synced(&user).await;
    assert_eq!(accepts(kafka, &name, "first pässword,=").await, [true; 2]);
    let connection = space.output("app");
    connection.holds("username", &name).await;
    connection.holds("brokers", kafka.credentials()["brokers"][0].as_str().unwrap()).await;

    // While the broker cannot be told, readers of the Secret keep the password that works.
    let relay = marline_testkit::kafka::Relay::start(kafka).await.unwrap();
    space.kafka_config("relay", &relay.credentials()).await;
    user.patch(json!({"spec": own_config("relay")})).await;
    synced(&user).await;
    let reader = space.template("jaas", "$(password > password)").await;
    space.output("jaas").holds("k", "first pässword,=").await;
    relay.set_down(true);
    password.set("password", "second-password").await;
    reader.reason("Ready", "Waiting").await;
    assert_eq!(published(&space, "app").await, "first pässword,=");
    relay.set_down(false);
    space.output("jaas").holds("k", "second-password").await;
    assert_eq!(accepts(kafka, &name, "second-password").await, [true; 2]);
    assert_eq!(accepts(kafka, &name, "first pässword,=").await, [false; 2]);
    connection.holds("password", "second-password").await;

    edit(&user, json!({"mechanisms": [SHA_256]})).await;
    synced(&user).await;
    assert_eq!(accepts(kafka, &name, "second-password").await, [true, false]);
    assert_eq!(user.get().await["status"]["atProvider"]["mechanisms"], json!([SHA_256]));
    remove(&user).await;
    assert_eq!(accepts(kafka, &name, "second-password").await, [false; 2]);
    let log = space.lab.operator().log();
    assert!(!log.contains("second-password") && !log.contains(kafka.password()));
}

#[tokio::test]
async fn a_password_is_generated_once_and_only_for_a_new_user() {
    let (space, kafka) = shared().await;
    let [new, old, moved, watched] = ["new", "old", "moved", "watched"].map(|name| space.unique(name));
    let spec = json!({"forProvider": {}, "writeConnectionSecretToRef": {"name": "new"}});
    let generated = space.make(USERS, "User", &new, spec).await;
    synced(&generated).await;
    let password = published(&space, "new").await;
    assert!(password.len() == 32 && password.chars().all(|c| c.is_ascii_alphanumeric()));
    assert_eq!(accepts(kafka, &new, &password).await, [false, true]);
    edit(&generated, json!({"mechanisms": [SHA_256, SHA_512]})).await;
    synced(&generated).await;
    assert_eq!(
        (accepts(kafka, &new, &password).await, published(&space, "new").await),
        ([true; 2], password)
    );

    for name in [&old, &moved, &watched] {
        kafka.set_password(name, "as-it-was").await.unwrap();
    }
    let adopted = user(&space, "old", &old, json!({})).await;
    synced(&adopted).await;
    edit(&adopted, json!({"mechanisms": [SHA_256]})).await;
    adopted.says("Synced", "InvalidInput", "passwordSecretRef: adding a mechanism").await;
    assert_eq!(accepts(kafka, &old, "as-it-was").await, [false, true]);

    // Another controller has left the only copy in the connection Secret.
    let both = json!({"forProvider": {"mechanisms": [SHA_256, SHA_512]}, "managementPolicies": []});
    let heir = user(&space, "moved", &moved, both).await;
    let uid = heir.get().await["metadata"]["uid"].take();
    let owner = json!({"apiVersion": USERS, "kind": "User", "name": "moved", "uid": uid, "controller": true});
    space
        .apply(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "moved", "ownerReferences": [owner]},
            "type": marline_api::output::CONNECTION_TYPE,
            "stringData": {"password": "as-it-was"},
        }))
        .await;
    heir.patch(json!({"spec": {"managementPolicies": ["*"]}})).await;
    synced(&heir).await;
    assert_eq!(accepts(kafka, &moved, "as-it-was").await, [true; 2]);

    space.password("passed-on").await;
    synced(
        &user(
            &space,
            "watched",
            &watched,
            completed(with_password(), &json!({"managementPolicies": ["Observe"]})).into(),
        )
        .await,
    )
    .await;
    assert_eq!(published(&space, "watched").await, "passed-on");
    assert_eq!(accepts(kafka, &watched, "as-it-was").await, [false, true]);
}

#[tokio::test]
async fn a_user_that_could_not_log_in_is_refused() {
    let (space, kafka) = shared().await;
    let name = space.unique("Zoë");
    let user = user(&space, "zoe", &name, json!({})).await;
    user.says("Synced", "InvalidInput", "ASCII").await;
    assert_eq!(kafka.mechanisms(&name).await.unwrap(), [""; 0]);
    remove(&user).await;
}

#[tokio::test]
async fn an_administrator_rotates_the_password_that_its_own_config_logs_in_with() {
    let (space, kafka) = shared().await;
    let name = space.unique("admin");
    kafka.set_password(&name, "first-password").await.unwrap();
    for resource in [("kafka-cluster".into(), [4, 3, 2, 3]), (space.name.clone(), [2, 4, 2, 3])] {
        kafka.create_acl(&format!("User:{name}"), &resource).await.unwrap();
    }
    let password = space.password("first-password").await;
    let config = |password: Json| {
        let mut settings = kafka.credentials_of(SHA_512, &name, "");
        settings["sasl"].as_object_mut().unwrap().remove("password");
        settings["sasl"]["passwordSecretRef"] = password;
        json!({"credentials": {"source": "None"}, "config": settings})
    };
    space
        .make(CONFIGS, "ProviderConfig", "own", config(json!({"name": "password", "key": "password"})))
        .await;
    let admin = user(&space, "admin", &name, completed(own_config("own"), &with_password()).into()).await;
    synced(&admin).await;

    for (n, next) in ["second-password", "third-password"].into_iter().enumerate() {
        password.set("password", next).await;
        space.output("admin").holds("password", next).await;
        assert_eq!(accepts(kafka, &name, next).await, [false, true]);
        synced(&space.topic(&space.unique(&format!("after{n}")), own_config("own")).await).await;
    }
}
