//! Hides the plain digests of secret values that providers publish. With one, a guess can be tested offline.

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use marline_api::{Json, JsonMap};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha384, Sha512};

/// The length of the shortest digest, which is MD5's in base64.
const SHORTEST: usize = 22;

/// Puts null in place of each text among `attributes` that holds a digest of one of the `secrets`.
pub fn hide(attributes: &mut JsonMap, secrets: &[String]) {
    // Worked out only once a text is long enough, and is not itself one of the secrets.
    let mut digests = None;
    let mut pending = Vec::from_iter(attributes.values_mut());
    while let Some(value) = pending.pop() {
        let is_digest = |text: &str| {
            text.len() >= SHORTEST
                && !secrets.iter().any(|secret| secret == text)
                && digests.get_or_insert_with(|| digests_of(secrets)).iter().any(|it| text.contains(it))
        };
        if value.as_str().is_some_and(is_digest) {
            *value = Json::Null;
        }
        match value {
            Json::Array(items) => pending.extend(items),
            Json::Object(entries) => pending.extend(entries.values_mut()),
            _ => {}
        }
    }
}

fn digests_of(secrets: &[String]) -> Vec<String> {
    let mut digests = Vec::new();
    for secret in secrets {
        // A provider may take binary content in base64, or strip a final newline.
        let mut forms = vec![secret.as_bytes().to_vec(), secret.trim().into()];
        forms.extend(BASE64_STANDARD.decode(secret.trim()));
        forms.dedup();
        for form in &forms {
            let hashes: [&[u8]; 5] = [
                &Md5::digest(form),
                &Sha1::digest(form),
                &Sha256::digest(form),
                &Sha384::digest(form),
                &Sha512::digest(form),
            ];
            for hash in hashes {
                digests.extend([
                    hex::encode(hash),
                    hex::encode_upper(hash),
                    BASE64_STANDARD_NO_PAD.encode(hash),
                ]);
            }
        }
    }
    digests
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_digest_of_a_secret_is_hidden_and_one_of_anything_else_is_not() {
        let mut attributes = JsonMap::deserialize(json!({
            "etag": "\"2ab96390c7dbe3439de74d0c9b0b1767\"",
            "sums": [{"sha256": "9S+9MrKzuG/4jvbEkGKChfSCrxXdyylUH5S89Saj9sc="}],
            "version": "0123456789abcdef0123456789abcdef",
        }))
        .unwrap();
        hide(&mut attributes, &["hunter2\n".into()]);
        let left =
            json!({"etag": null, "sums": [{"sha256": null}], "version": "0123456789abcdef0123456789abcdef"});
        assert_eq!(Json::from(attributes), left);
    }
}
