//! The two hash schemes of provider packages: `zh:` for the zip, `h1:` for its contents.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::{Digest, Sha256};

use crate::Error;

/// A SHA-256 digest.
pub type Sum = [u8; 32];

/// What one party says that the package hashes to. One of `checksums` must be right.
pub struct Claim {
    pub origin: &'static str,
    pub checksums: Vec<String>,
}

impl Claim {
    /// Passes if a claimed checksum is among `actual`, the package's hashes in one scheme.
    pub fn verify<const N: usize>(&self, actual: &[String; N]) -> Result<(), Error> {
        if self.checksums.iter().any(|checksum| actual.contains(checksum)) {
            return Ok(());
        }
        Err(Error::Checksum {
            origin: self.origin,
            expected: self.checksums.clone(),
            actual: actual[0].clone(),
        })
    }
}

/// The `zh:` checksum of a zip with this digest.
pub fn zh(sum: Sum) -> String {
    format!("zh:{}", hex::encode(sum))
}

/// The `zh:` checksum for a digest in hex of either case, if it is one.
pub fn zh_from_hex(digits: &str) -> Option<String> {
    hex::FromHex::from_hex(digits).ok().map(zh)
}

/// The `h1:` checksums of a zip's entries, without and with its folders. Both are in use: Go counts
/// folder entries when it hashes a zip, but not when it hashes the unpacked files.
pub fn h1(entries: &BTreeMap<String, Sum>) -> [String; 2] {
    [false, true].map(|with_folders| {
        let mut hasher = Sha256::new();
        for (name, sum) in entries.iter().filter(|(name, _)| with_folders || !name.ends_with('/')) {
            hasher.update(format!("{}  {name}\n", hex::encode(sum)));
        }
        format!("h1:{}", BASE64_STANDARD.encode(hasher.finalize()))
    })
}
