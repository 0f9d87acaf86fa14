use std::fs;

use futures::future::join_all;
use marline_api::managed::POLL_INTERVAL;
use marline_testkit::{
    Port, Scratch, eventually,
    kafka::{ADMIN, Relay},
};

use super::*;

/// The administrator's credentials for the listener that takes a login inside TLS.
pub fn over_tls(kafka: &Kafka, tls: Json) -> Json {
    json!({"brokers": kafka.tls_brokers(), "sasl": kafka.credentials()["sasl"], "tls": tls})
}

#[tokio::test]
async fn each_way_to_connect_works_and_each_mistake_is_named() {
    let (space, kafka) = shared().await;
    let (closed, silent) = (Port::reserve().unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    space.secret("ca", "ca.crt", format!("\u{feff}{}", kafka.authority().replace('\n', "\r\n"))).await;
    let tls =
        |more| over_tls(kafka, completed(more, &json!({"caCertificateSecretRef": {"name": "ca"}})).into());
    let at = |brokers: Json| json!({"brokers": brokers, "sasl": kafka.credentials()["sasl"]});
    let (brokers, password) = (&kafka.credentials()["brokers"], kafka.password());
    let suites = ["TLS_RSA_WITH_AES_128_CBC_SHA", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"];
    let works = "ReconcileSuccess";
    let cases = [
        (kafka.credentials_of("plain", ADMIN, password), works, ""),
        (
            json!({"Brokers": brokers, "SASL": {"Mechanism": "PLAIN", "userName": ADMIN, "PASSWORD": password, "roleArn": null}, "x": 1}),
            works,
            "",
        ),
        (at(json!([silent.local_addr().unwrap(), closed.address(), brokers[0]])), works, ""),
        (
            tls(json!({"serverName": "kafka.test", "minVersion": "TLS13", "sessionTicketsDisabled": true})),
            works,
            "",
        ),
        (
            tls(json!({"maxVersion": "TLS12", "cipherSuites": suites, "curvePreferences": ["P521", "P256"]})),
            works,
            "",
        ),
        (over_tls(kafka, json!({"insecureSkipVerify": true})), works, ""),
        (over_tls(kafka, json!({})), "ReconcileError", "invalid peer certificate"),
        (tls(json!({"serverName": "other.test"})), "ReconcileError", "not valid for name"),
        (at(json!(kafka.tls_brokers())), "ReconcileError", "may expect TLS"),
        (json!({"brokers": brokers, "tls": {}}), "ReconcileError", "may not speak TLS"),
        (json!({"brokers": brokers}), "ReconcileError", "may expect a SASL login"),
        (
            kafka.credentials_of("SCRAM-SHA-512", ADMIN, "not-the-password"),
            "ReconcileError",
            "SASL_AUTHENTICATION_FAILED: Authentication failed",
        ),
        (
            at(json!([closed.address()])),
            "ReconcileError",
            &format!("cannot reach {}: Connection refused", closed.address()),
        ),
        (json!({"brokers": []}), "InvalidInput", "the setting brokers"),
        (over_tls(kafka, json!({"CACertificateFile": "ca.crt"})), "InvalidInput", "operator's own files"),
        (
            json!({"brokers": brokers, "sasl": {"mechanism": "AWS-MSK-IAM"}}),
            "InvalidInput",
            "operator's own files or identity",
        ),
    ];
    let check = async |(n, (credentials, reason, text)): (usize, &(Json, &str, &str))| {
        let name = space.unique(&n.to_string());
        space.kafka_config(&name, credentials).await;
        let topic = space.topic_with(named(&name, &name), own_config(&name)).await;
        let message = topic.says("Synced", reason, text).await;
        assert!(!message.contains(password) && !message.contains("not-the-password"), "{message}");
        // Mending the credentials is all it takes.
        space.credentials(&name, &kafka.credentials()).await;
        synced(&topic).await;
        remove(&topic).await;
    };
    join_all(cases.iter().enumerate().map(check)).await;
}

#[tokio::test]
async fn a_client_certificate_needs_consent_and_is_followed_like_any_secret() {
    let (space, kafka) = shared().await;
    let vault = space.lab.space().await;
    let store = async |user| {
        let (certificate, key) = kafka.certificate(user).unwrap();
        let data = json!({"crt": certificate, "tls.key": key, "ca.crt": kafka.authority()});
        vault.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "client"}, "stringData": data})).await
    };
    let secret = store("nobody").await;
    let reference = json!({"name": "client", "namespace": vault.name, "certField": "crt"});
    let tls = json!({"clientCertificateSecretRef": reference, "caCertificateSecretRef": reference});
    let config =
        space.kafka_config("mutual", &json!({"brokers": kafka.mutual_tls_brokers(), "tls": tls})).await;
    let topic = space.topic(&space.unique("mutual"), own_config("mutual")).await;
    topic.says("Synced", "NotGranted", "caCertificateSecretRef").await;
    config.reason("Ready", "NotGranted").await;

    secret.annotate("marline.dev/allow-namespaces", &*space.name).await;
    topic.says("Synced", "ReconcileError", "TOPIC_AUTHORIZATION_FAILED").await;
    store(ADMIN).await;
    synced(&topic).await;
    config.until("names the Secret", |config| config["status"]["namedSecrets"].is_array()).await;
    let (_, graph) = space.lab.marline(&format!("graph secret/client -n {}", vault.name)).await;
    assert!(graph.contains("ProviderConfig") && graph.contains("Topic"), "{graph}");
    // Nothing is retrying now, so only the edge can bring these about.
    store("nobody").await;
    topic.says("Synced", "ReconcileError", "TOPIC_AUTHORIZATION_FAILED").await;
    topic.reason("Ready", "Available").await;
    secret.set("tls.key", kafka.certificate(ADMIN).unwrap().1).await;
    topic.says("Synced", "ReconcileError", "does not belong to the client certificate").await;
    store(ADMIN).await;
    synced(&topic).await;

    secret.annotate("marline.dev/allow-namespaces", Json::Null).await;
    topic.reason("Synced", "NotGranted").await;
    topic.annotate(ALLOW_DELETE, "true").await;
    topic.delete().await;
    topic.reason("Ready", "Deleting").await;
    secret.delete().await;
    topic.gone().await;
    assert_eq!(kafka.topic(&topic.name).await.unwrap(), None);

    // An administrator may name files.
    let (folder, (certificate, key)) = (Scratch::new().unwrap(), kafka.certificate(ADMIN).unwrap());
    let [ca, certificate, key] =
        [("ca", kafka.authority()), ("crt", certificate), ("key", key)].map(|(name, text)| {
            fs::write(folder.join(name), text).unwrap();
            folder.join(name)
        });
    let tls =
        json!({"caCertificateFile": ca, "clientCertificatePath": {"certFile": certificate, "keyFile": key}});
    let spec = space.credentials("files", &json!({"brokers": kafka.mutual_tls_brokers(), "tls": tls})).await;
    space.global().make(CLUSTER_CONFIGS, "ProviderConfig", &space.name, spec).await;
    let topic = space
        .global()
        .topic(&space.unique("files"), json!({"providerConfigRef": {"name": space.name}}))
        .await;
    synced(&topic).await;
    remove(&topic).await;
}

#[tokio::test]
async fn a_config_in_use_stays_and_polls_cost_a_few_requests() {
    let (lab, kafka) = tokio::join!(Lab::own(), broker());
    serve(&lab).await;
    let (space, relay) = (lab.space().await, Relay::start(kafka).await.unwrap());
    let (global, spec) = (space.global(), space.credentials("relay", &relay.credentials()).await);

    // 50 Topics on two configs.
    let (shared, own) = (
        json!({"providerConfigRef": {"kind": "ClusterProviderConfig", "name": "relay"}}),
        own_config("relay"),
    );
    let configs = [
        global.make(CONFIGS, "ClusterProviderConfig", "relay", spec.clone()).await,
        space.make(CONFIGS, "ProviderConfig", "relay", spec.clone()).await,
        global.make(CLUSTER_CONFIGS, "ProviderConfig", "relay", spec.clone()).await,
    ];
    let make = async |n: usize| {
        let metadata = json!({"name": space.unique(&n.to_string()), "annotations": {POLL_INTERVAL: "2s"}});
        space.topic_with(metadata, [&shared, &own][n % 2].clone()).await
    };
    let topics = join_all((0..50).map(make)).await;
    for topic in &topics {
        synced(topic).await;
    }
    join_all(
        configs[..2]
            .iter()
            .map(|config| config.until("has its users", |config| config["status"]["users"] == 25)),
    )
    .await;
    let count = |name: &str| relay.requests().iter().filter(|other| *other == name).count();
    let polls = async |polls: u64| {
        let before = lab.reconciles("Topic").await;
        eventually("the polls", async || {
            anyhow::ensure!(lab.reconciles("Topic").await >= before + polls * 50, "not yet");
            Ok(())
        })
        .await;
    };
    polls(2).await;
    let (asked, from) = (relay.requests().len(), lab.cluster.operator_requests().len());
    polls(5).await;
    assert!(relay.requests().len() - asked <= 7 * 2 * 2, "{:?}", &relay.requests()[asked..]);
    assert_eq!(count("SaslHandshake"), 2);
    assert_eq!(
        Vec::from_iter(lab.writes(from).into_iter().filter(|write| !write.contains("events"))),
        [""; 0]
    );
    kafka.configure(&topics[7].name, "retention.ms", "12345").await.unwrap();
    topics[7]
        .until("shows the drift", |topic| topic["status"]["atProvider"]["config"]["retention.ms"] == "12345")
        .await;
    join_all(topics.iter().map(Handle::delete)).await;
    for topic in &topics {
        topic.gone().await;
    }

    // Every kind holds every config that it can name, with the broker down and across a restart.
    let acl = json!({"resourceName": "t", "resourceType": "Topic", "resourcePrincipal": "User:held", "resourceHost": "*",
        "resourceOperation": "Read", "resourcePermissionType": "Allow", "resourcePatternTypeFilter": "Literal"});
    let kinds = [
        ("topic", "Topic", json!({"partitions": 1, "replicationFactor": 1})),
        ("acl", "AccessControlList", acl),
        ("user", "User", json!({})),
    ];
    let scopes = [
        (&space, CONFIGS, shared.clone()),
        (&space, CONFIGS, own),
        (&global, CLUSTER_CONFIGS, json!({"providerConfigRef": {"name": "relay"}})),
    ];
    let mut users = Vec::new();
    for (n, (scope, group, mut spec)) in scopes.into_iter().enumerate() {
        for (prefix, kind, arguments) in &kinds {
            spec["forProvider"] = arguments.clone();
            users.push(
                scope
                    .make(
                        &format!("{prefix}.{group}"),
                        kind,
                        &space.unique(&format!("held{n}")),
                        spec.clone(),
                    )
                    .await,
            );
        }
    }
    join_all(users.iter().map(synced)).await;
    relay.set_down(true);
    join_all(configs.iter().map(Handle::delete)).await;
    lab.crash().await;
    join_all(users.iter().map(Handle::delete)).await;
    lab.start().await;
    join_all(users.iter().map(|user| user.says("Synced", "ReconcileError", "connect failed"))).await;
    for config in &configs {
        config.reason("Terminating", "InUse").await;
        config.until("has its users", |config| config["status"]["users"] == 3).await;
    }
    // A cluster that is down does not hold up another.
    synced(&space.topic(&space.unique("elsewhere"), json!({})).await).await;
    relay.set_down(false);
    join_all(users.iter().chain(&configs).map(Handle::gone)).await;
    assert!(kafka.acls("User:held").await.unwrap().is_empty());
    assert!(!kafka.topics().await.unwrap().iter().any(|name| name.starts_with(&space.unique("held"))));

    // However a race ends, no topic is left without the config that can delete it.
    for n in 0..6 {
        let (config, name) = (
            global.make(CONFIGS, "ClusterProviderConfig", "relay", spec.clone()).await,
            space.unique(&format!("race{n}")),
        );
        config.reason("Ready", "Available").await;
        let (topic, ()) = tokio::join!(space.topic(&name, shared.clone()), config.delete());
        let is_decided = |topic: &Json| {
            topic["status"]["atProvider"].is_object()
                || topic["status"].to_string().contains("SourceNotFound")
        };
        if topic.until("is made or refused", is_decided).await["status"]["atProvider"].is_object() {
            config.until("is held", |config| config["status"]["users"] == 1).await;
        }
        remove(&topic).await;
        config.gone().await;
        assert_eq!(kafka.topic(&name).await.unwrap(), None);
    }
    assert!(!lab.kubectl("get crds -o name").await.contains("usages"));
}
