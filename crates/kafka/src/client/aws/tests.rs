use marline_testkit::{Moto, Scratch};
use serde_json::json;

use super::*;

const HOST: &str = "b-1.shop.abc123.c2.kafka.eu-west-1.amazonaws.com";

/// Every other variable is blanked, so that the machine's own identity stays out of it.
fn identity(variables: &[(&str, &str)]) -> Identity {
    let own = std::env::vars().map(|(name, _)| Variable { name, value: String::new() });
    let given =
        variables.iter().map(|(name, value)| Variable { name: name.to_string(), value: value.to_string() });
    Identity::new(Environment(own.chain(given).collect()))
}

async fn login(identity: &Identity, host: &str, role: Option<&str>, window: u64) -> Result<Json, String> {
    let payload = identity.payload(host, role, Duration::from_mins(window)).await;
    payload.map(|payload| serde_json::from_str(&payload).unwrap()).map_err(|error| error.fault.message)
}

#[test]
fn the_payload_is_signed_as_botocore_signs_it() {
    let keys = Keys { id: "AKID".into(), secret: "se/cr+et".into(), token: Some("to ken/+=~".into()) };
    let payload = payload(&keys, HOST, region_of(HOST).unwrap(), "2026-03-04T05:06:07Z".parse().unwrap());
    let expected = json!({
        "version": "2020_10_22",
        "host": HOST,
        "user-agent": "marline",
        "action": "kafka-cluster:Connect",
        "x-amz-algorithm": "AWS4-HMAC-SHA256",
        "x-amz-credential": "AKID/20260304/eu-west-1/kafka-cluster/aws4_request",
        "x-amz-date": "20260304T050607Z",
        "x-amz-security-token": "to ken/+=~",
        "x-amz-signedheaders": "host",
        "x-amz-expires": "900",
        "x-amz-signature": "822c53505e3b75d73d2b5bc70f0e8aa08453b59f0d014893474fd38950e5b93e",
    });
    assert_eq!(serde_json::from_str::<Json>(&payload).unwrap(), expected);
}

#[tokio::test]
async fn what_is_missing_is_named() {
    assert!(login(&identity(&[]), "localhost", None, 5).await.unwrap_err().contains("set AWS_REGION"));
    assert!(login(&identity(&[]), HOST, None, 5).await.unwrap_err().contains("has no access keys"));
}

#[tokio::test]
async fn a_web_identity_assumes_a_role_and_its_keys_serve_until_they_are_about_to_expire() {
    let (moto, folder) = (Moto::start().await.unwrap(), Scratch::new().unwrap());
    let (token, role) = (folder.join("token"), "arn:aws:iam::123456789012:role/kafka");
    std::fs::write(&token, "a.web.token\n").unwrap();
    let identity = identity(&[
        ("AWS_ENDPOINT_URL_STS", moto.credentials()["endpoints"][0]["sts"].as_str().unwrap()),
        ("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/operator"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", token.to_str().unwrap()),
    ]);
    let key = async |window| {
        login(&identity, HOST, Some(role), window).await.unwrap()["x-amz-credential"].to_string()[..20]
            .to_owned()
    };
    let first = key(5).await;
    assert!(first.contains("ASIA"), "{first}");
    assert_eq!(key(5).await, first);
    assert_ne!(key(120).await, first);
}

#[tokio::test]
async fn pod_identity_gives_keys_for_the_pods_token() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let (agent, folder) =
        (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Scratch::new().unwrap());
    std::fs::write(folder.join("token"), "pod-token").unwrap();
    let identity = identity(&[
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &format!("http://{}/keys", agent.local_addr().unwrap())),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", folder.join("token").to_str().unwrap()),
    ]);
    let serve = async {
        let (mut stream, mut request) = (agent.accept().await.unwrap().0, Vec::new());
        while !request.ends_with(b"\r\n\r\n") {
            request.push(stream.read_u8().await.unwrap());
        }
        let keys = json!({"AccessKeyId": "POD", "SecretAccessKey": "s", "Token": "t", "Expiration": "2100-01-01T00:00:00Z"});
        stream.write_all(format!("HTTP/1.0 200 OK\r\n\r\n{keys}").as_bytes()).await.unwrap();
        String::from_utf8(request).unwrap()
    };
    let (request, payload) = tokio::join!(serve, login(&identity, HOST, None, 5));
    assert!(request.contains("authorization: pod-token\r\n"), "{request}");
    assert_eq!(payload.unwrap()["x-amz-security-token"], "t");
}
