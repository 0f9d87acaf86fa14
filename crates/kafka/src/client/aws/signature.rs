//! AWS Signature Version 4, in its form for query strings.

use aws_lc_rs::{digest, hmac};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub struct Keys {
    pub id: String,
    pub secret: String,
    pub token: Option<String>,
}

/// What a signature is good for.
pub struct Scope<'a> {
    pub host: &'a str,
    pub region: &'a str,
    pub service: &'a str,
    pub time: Timestamp,
}

/// The `parameters` of a GET of `/`, with those that sign it.
pub fn presign(
    keys: &Keys,
    scope: &Scope,
    parameters: &[(&'static str, &str)],
) -> Vec<(&'static str, String)> {
    let time = scope.time.strftime("%Y%m%dT%H%M%SZ").to_string();
    let steps = [&time[..8], scope.region, scope.service, "aws4_request"];
    let credential = format!("{}/{}", keys.id, steps.join("/"));
    let mut parameters = parameters.to_vec();
    parameters.extend([
        ("X-Amz-Algorithm", ALGORITHM),
        ("X-Amz-Credential", &credential),
        ("X-Amz-Date", &time),
        ("X-Amz-Expires", "900"),
        ("X-Amz-SignedHeaders", "host"),
    ]);
    parameters.extend(keys.token.as_deref().map(|token| ("X-Amz-Security-Token", token)));
    parameters.sort();

    let request = format!("GET\n/\n{}\nhost:{}\n\nhost\n{}", query(parameters.clone()), scope.host, hash(""));
    let statement = format!("{ALGORITHM}\n{time}\n{}\n{}", steps.join("/"), hash(&request));
    let sign = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
    };
    let signature =
        hex::encode(sign(steps.into_iter().fold(format!("AWS4{}", keys.secret).into(), sign), &statement));
    parameters.push(("X-Amz-Signature", &signature));
    parameters.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
}

pub fn query<'a>(parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let pairs = parameters
        .into_iter()
        .map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, RESERVED)));
    pairs.collect::<Vec<_>>().join("&")
}

fn hash(text: &str) -> String {
    hex::encode(digest::digest(&digest::SHA256, text.as_bytes()))
}
