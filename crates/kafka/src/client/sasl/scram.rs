//! SCRAM, as in RFC 5802. Kafka takes passwords as raw UTF-8, without SASLprep.

use std::num::NonZeroU32;

use aws_lc_rs::{digest, hmac, pbkdf2, rand};
use base64::{Engine, prelude::BASE64_STANDARD};

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scram {
    // The numbers are those of the protocol.
    Sha256 = 1,
    Sha512 = 2,
}

impl Scram {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];
    pub const NAMES: [&str; 2] = ["SCRAM-SHA-256", "SCRAM-SHA-512"];
    /// The iteration counts that Kafka takes. Fewer would weaken a proof, and more would hold the operator up.
    pub const ITERATIONS: std::ops::RangeInclusive<i32> = 4096..=16384;

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mechanism| mechanism.name() == name)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize - 1]
    }

    /// Random bytes, for a salt or a nonce.
    pub fn salt() -> [u8; 24] {
        rand::generate(&rand::SystemRandom::new()).expect("the system has randomness").expose()
    }

    /// What the broker stores in place of `password`.
    pub fn salted(self, password: &str, salt: &[u8], iterations: i32) -> Result<Vec<u8>> {
        let rounds =
            NonZeroU32::new(iterations.unsigned_abs()).filter(|_| Self::ITERATIONS.contains(&iterations));
        let rounds = rounds
            .ok_or_else(|| Error::failed(format_args!("SCRAM with {iterations} iterations is refused")))?;
        let (derivation, mac) = self.algorithms();
        let mut salted = vec![0; mac.digest_algorithm().output_len()];
        pbkdf2::derive(derivation, rounds, salt, password.as_bytes(), &mut salted);
        Ok(salted)
    }

    fn sign(self, key: &[u8], message: &str) -> hmac::Tag {
        hmac::sign(&hmac::Key::new(self.algorithms().1, key), message.as_bytes())
    }

    fn algorithms(self) -> (pbkdf2::Algorithm, hmac::Algorithm) {
        match self {
            Self::Sha256 => (pbkdf2::PBKDF2_HMAC_SHA256, hmac::HMAC_SHA256),
            Self::Sha512 => (pbkdf2::PBKDF2_HMAC_SHA512, hmac::HMAC_SHA512),
        }
    }
}

/// The client's side of one login.
pub struct Conversation {
    mechanism: Scram,
    username: String,
    nonce: String,
}

/// What only a broker that knows the password can say.
pub struct Signature(hmac::Tag);

impl Conversation {
    pub fn new(mechanism: Scram, username: &str) -> Self {
        let username = username.replace('=', "=3D").replace(',', "=2C");
        Self { mechanism, username, nonce: hex::encode(Scram::salt()) }
    }

    pub fn greeting(&self) -> String {
        format!("n,,n={},r={}", self.username, self.nonce)
    }

    /// The proof for the broker's `challenge`, and what the broker must reply.
    pub fn answer(&self, challenge: &[u8], password: &str) -> Result<(String, Signature)> {
        let challenge = String::from_utf8_lossy(challenge);
        let parts = || {
            let nonce = attribute(&challenge, "r=").filter(|nonce| nonce.starts_with(&self.nonce))?;
            let salt = BASE64_STANDARD.decode(attribute(&challenge, "s=")?).ok()?;
            Some((nonce, salt, attribute(&challenge, "i=")?.parse().ok()?))
        };
        let (nonce, salt, iterations) =
            parts().ok_or_else(|| Error::failed("the broker's SCRAM challenge is not valid"))?;
        let (mechanism, unproved) = (self.mechanism, format!("c=biws,r={nonce}"));
        let transcript = format!("n={},r={},{challenge},{unproved}", self.username, self.nonce);

        let salted = mechanism.salted(password, &salt, iterations)?;
        let [client_key, server_key] =
            ["Client Key", "Server Key"].map(|label| mechanism.sign(&salted, label));
        let stored_key = digest::digest(mechanism.algorithms().1.digest_algorithm(), client_key.as_ref());
        let mask = mechanism.sign(stored_key.as_ref(), &transcript);
        let proof: Vec<u8> =
            client_key.as_ref().iter().zip(mask.as_ref()).map(|(key, mask)| key ^ mask).collect();
        let expected = Signature(mechanism.sign(server_key.as_ref(), &transcript));
        Ok((format!("{unproved},p={}", BASE64_STANDARD.encode(proof)), expected))
    }
}

impl Signature {
    pub fn verify(&self, reply: &[u8]) -> Result<()> {
        if attribute(&String::from_utf8_lossy(reply), "v=") == Some(&BASE64_STANDARD.encode(self.0)) {
            return Ok(());
        }
        Err(Error::failed("the broker did not prove that it knows the password"))
    }
}

fn attribute<'a>(message: &'a str, prefix: &str) -> Option<&'a str> {
    message.split(',').find_map(|part| part.strip_prefix(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONCE: &str = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";

    fn answer(nonce: &str, iterations: i64) -> Option<(String, Signature)> {
        let conversation =
            Conversation { nonce: NONCE[..20].into(), ..Conversation::new(Scram::Sha256, "user") };
        conversation
            .answer(format!("r={nonce},s=W22ZaJ0SNY7soEsUEjb6gQ==,i={iterations}").as_bytes(), "pencil")
            .ok()
    }

    #[test]
    fn the_example_of_rfc_7677_comes_out() {
        let (proof, expected) = answer(NONCE, 4096).unwrap();
        assert_eq!(proof, format!("c=biws,r={NONCE},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
        assert!(expected.verify(b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=").is_ok());
        assert!(expected.verify(b"v=AAAA").is_err() && expected.verify(b"").is_err());
    }

    #[test]
    fn a_foreign_nonce_and_an_unusual_effort_get_no_proof() {
        assert!(answer("other", 4096).is_none());
        assert!([-4096, 0, 1, 1 << 30].into_iter().all(|iterations| answer(NONCE, iterations).is_none()));
    }
}
