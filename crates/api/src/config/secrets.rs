//! Which parts of a config's credentials are secret, where the schema does not say.
//!
//! A value is secret unless its name and its form both show that it only says where to go, or as whom.

use heck::ToSnakeCase;

/// A name with one of these in it is of a secret, whatever else it says.
const SECRET_WORDS: [&str; 5] = ["credential", "hook", "pass", "sas_", "secret"];

/// So is a name that ends in one of these. `auth_url` and `token_endpoint` are only places.
const SECRET_ENDINGS: [&str; 9] = ["auth", "code", "dsn", "key", "pin", "pwd", "sig", "signature", "token"];

/// How the names of places end.
const PLACE_ENDINGS: [&str; 18] = [
    "account",
    "addr",
    "address",
    "broker",
    "client_id",
    "database",
    "domain",
    "endpoint",
    "host",
    "hostname",
    "namespace",
    "realm",
    "region",
    "server",
    "subscription_id",
    "tenant_id",
    "uri",
    "url",
];

/// How the names of settings end that take one of a few words.
const CHOICE_ENDINGS: [&str; 6] = ["environment", "mechanism", "mode", "protocol", "scheme", "version"];

/// A shorter step of a URL's path or query, such as `v1`, is no token.
const SHORTEST_TOKEN: usize = 8;

/// What of `value`, the setting at the dotted `path`, must never be shown.
pub fn secret_parts<'a>(path: &str, value: &'a str) -> Vec<&'a str> {
    if matches!(value, "true" | "false") {
        return Vec::new();
    }
    let name = path.rsplit('.').find(|step| step.parse::<usize>().is_err()).unwrap_or(path).to_snake_case();
    let is_small_number = value.len() <= 5 && value.bytes().all(|byte| byte.is_ascii_digit());
    let is_word = value.chars().all(|c| c.is_alphanumeric() || "-_.:[]".contains(c));
    let has_one_case = !value.contains(char::is_uppercase) || !value.contains(char::is_lowercase);
    let is_public = is_small_number
        || ends_in(&name, &["user", "username"])
        || ends_in(&name, &PLACE_ENDINGS) && (is_word || is_plain_url(value))
        || ends_in(&name, &CHOICE_ENDINGS) && is_word && has_one_case;

    let mut parts = embedded(value);
    if sounds_secret(&name) || !is_public {
        parts.push(value);
    }
    parts
}

/// The secrets within a URL or a connection string, which a message may quote by themselves.
pub fn embedded(value: &str) -> Vec<&str> {
    let pairs = value.split(['?', '&', ';', ' ']).filter_map(|pair| pair.split_once('='));
    let secret_pairs = pairs.filter(|(name, _)| sounds_secret(&name.to_ascii_lowercase()));
    let mut parts: Vec<&str> = secret_pairs.map(|(_, text)| text.trim_matches(['\'', '"'])).collect();
    let url = value.split_once("://").map(|(_, rest)| rest);
    let (login, place) = url.unwrap_or(value).rsplit_once('@').unwrap_or(("", url.unwrap_or_default()));
    match login.split_once(':') {
        // A random password can have both signs, and what lies between them is no secret of its own.
        Some((_, between)) if url.is_none() && between.len() < 4 => {}
        Some((token, "")) => parts.push(token),
        Some((_, password)) => parts.push(password),
        None if url.is_some() => parts.push(login),
        None => {}
    }
    if url.is_some() {
        let steps = place.split(['/', '?', '&', '=', '#']).skip(1);
        parts.extend(steps.filter(|step| step.len() >= SHORTEST_TOKEN));
    }
    parts.retain(|part| !part.is_empty());
    parts
}

/// Whether `value` is one URL, all of whose secrets are [`embedded`].
fn is_plain_url(value: &str) -> bool {
    value.contains("://") && !value.contains(char::is_whitespace)
}

fn sounds_secret(name: &str) -> bool {
    SECRET_WORDS.iter().any(|word| name.contains(word)) || ends_in(name, &SECRET_ENDINGS)
}

fn ends_in(name: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| name.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn places_users_and_small_numbers_are_not_secret() {
        for (path, value) in [
            ("host", "db.example.com"),
            ("port", "5432"),
            ("max_retries", "1"),
            ("username", "admin@server"),
            ("auth_login.0.username", "admin"),
            ("sslmode", "disable"),
            ("address", "https://vault.example.com:8200/v1"),
            ("auth_url", "https://[::1]:5000"),
            ("broker.0", "kafka:9092"),
        ] {
            assert_eq!(secret_parts(path, value), [""; 0], "{path}");
        }
    }

    #[test]
    fn what_is_not_known_to_be_public_is_secret() {
        for (path, value, secret) in [
            ("pin", "1234", "1234"),
            ("api_key", "1", "1"),
            ("port", "hunter2", "hunter2"),
            ("sslmode", "Hunter2", "Hunter2"),
            ("anything", "hunter2", "hunter2"),
            ("headers.0.value", "Bearer x", "Bearer x"),
            ("webhook_url", "https://h/a", "https://h/a"),
            ("url", "https://h/services/T0123456789", "T0123456789"),
            ("url", "https://tok@h", "tok"),
            ("url", "https://h?sig=abc", "abc"),
            ("host", "u:hunter2@h", "hunter2"),
            ("host", "host=h password='pw'", "pw"),
        ] {
            assert!(secret_parts(path, value).contains(&secret), "{path}: {value}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_password_of_a_url_is_secret_and_its_host_is_not(password in "[a-c@:/?#%=é]{1,12}") {
            let url = format!("postgres://admin:{password}@db.example.com:5432/app");
            let parts = secret_parts("url", &url);
            prop_assert!(parts.contains(&&*password) && !parts.iter().any(|part| part.contains("example")));
        }
    }
}
