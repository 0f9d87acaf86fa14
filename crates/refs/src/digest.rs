//! Digests of secret values. They are keyed, since a plain hash of a password can be guessed offline.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// The key of some digests. It has no `Debug`, so it cannot end up in a log.
#[derive(Clone)]
pub struct DigestKey(Hmac<Sha256>);

impl DigestKey {
    /// The key with those bytes.
    pub fn new(key: &[u8]) -> Self {
        Self(Hmac::new_from_slice(key).expect("HMAC takes any key"))
    }

    /// Tells this key from others, and shows nothing of it.
    pub fn id(&self) -> String {
        self.of_joined([])
    }

    /// A digest of `parts`, and of where each ends.
    pub fn of<'a>(&self, parts: impl IntoIterator<Item = &'a [u8]>) -> String {
        let mut mac = self.0.clone();
        for part in parts {
            mac.update(&(part.len() as u64).to_be_bytes());
            mac.update(part);
        }
        finish(mac)
    }

    pub(crate) fn of_joined<const N: usize>(&self, parts: [&[u8]; N]) -> String {
        let mut mac = self.0.clone();
        parts.iter().for_each(|part| mac.update(part));
        finish(mac)
    }
}

fn finish(mac: Hmac<Sha256>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(&mac.finalize().into_bytes()[..12])
}
