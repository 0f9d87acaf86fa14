//! What PostgreSQL stores in place of a password.

use std::num::NonZeroU32;

use aws_lc_rs::{digest, hmac, pbkdf2};
use base64::{Engine, prelude::BASE64_STANDARD};
use stringprep::saslprep;

/// The server chooses the number, and so how long a comparison takes.
const MOST_ITERATIONS: u32 = 100_000;

/// Whether `verifier` is that of `password`, for that `role`. An empty one stands for none. It takes milliseconds.
pub fn matches(verifier: &str, role: &str, password: &str) -> Option<bool> {
    if verifier.is_empty() {
        return Some(false);
    }
    // The server stores as it is a password that looks like a verifier.
    if verifier == password {
        return Some(true);
    }
    if verifier.starts_with("md5") {
        return Some(verifier == postgres_protocol::password::md5(password.as_bytes(), role));
    }
    let (parameters, keys) = verifier.strip_prefix("SCRAM-SHA-256$")?.split_once('$')?;
    let (iterations, salt) = parameters.split_once(':')?;
    let iterations = iterations.parse().ok().filter(|count: &NonZeroU32| count.get() <= MOST_ITERATIONS)?;
    let salt = BASE64_STANDARD.decode(salt).ok()?;
    let stored_key = BASE64_STANDARD.decode(keys.split_once(':')?.0).ok()?;
    let is_of = |text: &str| {
        let mut salted = [0; 32];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, iterations, &salt, text.as_bytes(), &mut salted);
        let client_key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &salted), b"Client Key");
        digest::digest(&digest::SHA256, client_key.as_ref()).as_ref() == stored_key
    };
    // The server hashes the raw text where its SASLprep fails, which is in more cases than the library's does.
    Some(is_of(password) || saslprep(password).is_ok_and(|prepared| prepared != password && is_of(&prepared)))
}

/// Whether the client hashes `password` unchanged. Only then is its refusal sure to be any client's.
pub fn is_hashed_as_given(password: &str) -> bool {
    !saslprep(password).is_ok_and(|prepared| prepared != password)
}

#[cfg(test)]
mod tests {
    use postgres_protocol::password::{md5, scram_sha_256};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_verifier_that_is_unknown_or_too_costly_tells_nothing() {
        for verifier in
            ["other", "SCRAM-SHA-256$", "SCRAM-SHA-256$0:AA==$AA==:", "SCRAM-SHA-256$100001:AA==$AA==:"]
        {
            assert_eq!(matches(verifier, "role", "password"), None, "{verifier}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_verifier_matches_its_own_password_alone(password in "[a-z\u{a0}\u{301}ª🔑]{1,8}") {
            for verifier in [scram_sha_256(password.as_bytes()), md5(password.as_bytes(), "role")] {
                prop_assert_eq!(matches(&verifier, "role", &password), Some(true));
                prop_assert_eq!(matches(&verifier, "role", &format!("{password}x")), Some(false));
            }
        }
    }
}
