//! Tells whether a credential is still the one that Marline wrote. Kafka shows only its number of iterations,
//! so each write gets an unusual number of its own, and another writer gives itself away by changing it.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use marline_api::Json;
use marline_managed::driver::Observed;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Credentials;
use crate::client::Scram;

/// A write's number of iterations is one of the odd ones in a span of this many.
const SPAN: i32 = 1024;

/// A user's notes, each part by mechanism. They are null until Marline has written a credential.
#[derive(Default, Serialize, Deserialize)]
pub struct Writes {
    /// A digest of the iterations and the password that were last written.
    written: BTreeMap<String, String>,
    /// The iterations that the broker shows, so that a read differs when they do.
    shown: BTreeMap<String, i32>,
}

impl Writes {
    pub fn of(observed: &Observed) -> Self {
        Self::deserialize(&observed.notes).unwrap_or_default()
    }

    pub fn note(&mut self, mechanism: Scram, iterations: i32, password: &str) {
        self.written.insert(mechanism.name().to_owned(), fingerprint(iterations, password));
    }

    /// The notes of a user that has those `credentials` now.
    pub fn into_notes(mut self, credentials: &Credentials) -> Json {
        self.shown = credentials.iter().map(|(mechanism, count)| (mechanism.name().into(), *count)).collect();
        if self.written.is_empty() { Json::Null } else { json!(self) }
    }

    /// Whether every mechanism has `password`. Nothing is known of one that Marline has never written.
    pub fn has_password(&self, password: &str) -> Option<bool> {
        let mut answer = Some(true).filter(|_| !self.shown.is_empty());
        for (mechanism, iterations) in &self.shown {
            match self.written.get(mechanism) {
                Some(written) if *written == fingerprint(*iterations, password) => {}
                Some(_) => return Some(false),
                None => answer = None,
            }
        }
        answer
    }
}

/// A random number close to `before`, and never the same. It is odd, which tools' defaults are not.
pub fn next_iterations(before: Option<i32>) -> i32 {
    let (least, most) = Scram::ITERATIONS.into_inner();
    let start = before.unwrap_or(least).clamp(least, most - 1) / SPAN * SPAN;
    loop {
        let next = start + (fastrand::i32(0..SPAN) | 1);
        if Some(next) != before {
            return next;
        }
    }
}

fn fingerprint(iterations: i32, password: &str) -> String {
    hex::encode(digest(&SHA256, format!("{iterations} {password}").as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_password_always_shows_and_is_about_as_hard_to_guess_as_the_last() {
        fastrand::seed(1);
        for before in Scram::ITERATIONS {
            let next = next_iterations(Some(before));
            assert!(Scram::ITERATIONS.contains(&next) && next % 2 == 1, "{before}");
            assert!((1..SPAN).contains(&(next - before).abs()), "{before}");
        }
    }
}
