//! The Secrets that hold a KongConsumer's credentials.

use marline_api::{
    inputs::Unresolved,
    source::Source,
    status::{Problem, Reason},
};
use marline_refs::Id;

/// The label that gives a credential's type.
pub const CREDENTIAL_TYPE: &str = "konghq.com/credential";

/// The keys that Kong requires of `secret`, unless its type is missing or unknown.
pub fn credential_keys(secret: &Source) -> Option<&'static [&'static str]> {
    let is_asymmetric =
        || value(secret, "algorithm").is_some_and(|name| !name.is_empty() && !name.starts_with(b"HS"));
    Some(match secret.meta.labels.get(CREDENTIAL_TYPE)?.as_str() {
        "key-auth" => &["key"],
        "basic-auth" => &["username", "password"],
        "hmac-auth" => &["username", "secret"],
        "jwt" if is_asymmetric() => &["key", "algorithm", "rsa_public_key"],
        "jwt" => &["key", "algorithm", "secret"],
        "oauth2" => &["name", "client_id", "client_secret", "redirect_uris"],
        "acl" => &["group"],
        "mtls-auth" => &["subject_name"],
        _ => return None,
    })
}

/// Why `secret`, whose name is `id`, is no credential.
pub(crate) fn problems(id: &Id, secret: &Source) -> Vec<Problem> {
    let Some(keys) = credential_keys(secret) else {
        return vec![Reason::InvalidInput.because(format_args!(
            "{id} needs the label {CREDENTIAL_TYPE} with one of key-auth, basic-auth, hmac-auth, jwt, oauth2, \
             acl and mtls-auth"
        ))];
    };
    let problem = |key: &&str| match value(secret, key) {
        None => Some(Unresolved::NoKey.problem(id, key)),
        Some([]) => Some(Reason::InvalidInput.because(format_args!("key '{key}' of {id} is empty"))),
        Some(_) => None,
    };
    keys.iter().filter_map(problem).collect()
}

fn value<'a>(secret: &'a Source, key: &str) -> Option<&'a [u8]> {
    Some(secret.values.as_ref()?.get(key)?)
}
