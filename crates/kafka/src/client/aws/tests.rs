use marline_testkit::{Moto, Scratch};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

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
async fn a_web_identity_gives_keys_that_serve_until_they_are_about_to_expire() {
    let (moto, folder) = (Moto::start().await.unwrap(), Scratch::new().unwrap());
    std::fs::write(folder.join("token"), "a.web.token\n").unwrap();
    let identity = identity(&[
        ("AWS_ENDPOINT_URL_STS", moto.credentials()["endpoints"][0]["sts"].as_str().unwrap()),
        ("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/operator"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", folder.join("token").to_str().unwrap()),
    ]);
    let token =
        async |window| login(&identity, HOST, None, window).await.unwrap()["x-amz-security-token"].take();
    let first = token(5).await;
    assert_eq!(token(5).await, first);
    assert_ne!(token(120).await, first);
}

/// Answers one GET with `body`, and returns the request.
async fn answer(server: &TcpListener, body: &str) -> String {
    let (mut stream, mut request) = (server.accept().await.unwrap().0, Vec::new());
    while !request.ends_with(b"\r\n\r\n") {
        request.push(stream.read_u8().await.unwrap());
    }
    stream.write_all(format!("HTTP/1.0 200 OK\r\n\r\n{body}").as_bytes()).await.unwrap();
    String::from_utf8(request).unwrap()
}

/// Moto cannot tell which service a request is for when its signature is in the query.
#[tokio::test]
async fn pod_identity_gives_the_keys_that_assume_a_role() {
    let (server, folder) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Scratch::new().unwrap());
    let url = format!("http://{}", server.local_addr().unwrap());
    std::fs::write(folder.join("token"), "pod-token").unwrap();
    let identity = identity(&[
        ("AWS_ENDPOINT_URL_STS", &url),
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &url),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", folder.join("token").to_str().unwrap()),
    ]);
    let own = json!({"AccessKeyId": "POD", "SecretAccessKey": "s", "Token": "own", "Expiration": "2100-01-01T00:00:00Z"});
    let assumed = "<Credentials><AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
        <SessionToken>assumed</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration></Credentials>";
    let serve = async { (answer(&server, &own.to_string()).await, answer(&server, assumed).await) };
    let ((agent, sts), payload) = tokio::join!(serve, login(&identity, HOST, Some("arn:role/a&b"), 5));
    assert!(agent.contains("authorization: pod-token\r\n"), "{agent}");
    for part in
        ["?Action=AssumeRole&RoleArn=arn%3Arole%2Fa%26b&", "=POD%2F", "%2Feu-west-1%2Fsts%2F", "Token=own&"]
    {
        assert!(sts.contains(part), "{sts}");
    }
    assert_eq!(payload.unwrap()["x-amz-security-token"], "assumed");
}
