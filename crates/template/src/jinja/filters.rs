//! The filters that Marline adds to Jinja's.

pub mod encoding;
pub mod password;
pub mod pem;
pub mod pkcs12;
pub mod structure;

use aws_lc_rs::digest::{Context, SHA256};
use minijinja::{
    Error, State, Value,
    value::{StringInput, ValueKind},
};

use super::{binary, error::refuse, strict::not_text};

/// The bytes of a string or a number.
fn bytes(state: &State, value: &Value) -> Result<Vec<u8>, Error> {
    match value.kind() {
        // An undefined value gets the engine's own error, which names the expression.
        ValueKind::String | ValueKind::Number | ValueKind::Undefined => {
            Ok(binary::unescape(StringInput::new(state, value)?.as_str()).into_owned())
        }
        other => Err(refuse(format!("a string is needed, not a value of type {other}"))),
    }
}

/// As [`bytes`], for what has to be UTF-8.
fn text(state: &State, value: &Value) -> Result<String, Error> {
    String::from_utf8(bytes(state, value)?).map_err(|_| not_text())
}

fn string(bytes: &[u8]) -> Value {
    binary::escape(bytes).into()
}

/// A salt that no other call gets, in this template or another, and that the next rendering gets again.
///
/// It is a digest of the object's namespace and name, the key, the number of the call and `material`.
/// A salt is published, so `material` must never hold a password: that would let guesses be tested at
/// the speed of SHA-256.
fn salt(state: &mut State, material: &[&[u8]]) -> [u8; 16] {
    struct Calls(u64);
    let calls = state.get_or_insert_extension(Calls(0));
    calls.0 += 1;
    let call = calls.0.to_be_bytes();
    let mut digest = Context::new(&SHA256);
    for part in [b"marline.dev/salt/v1", state.name().as_bytes(), &call].iter().chain(material) {
        digest.update(&(part.len() as u64).to_be_bytes());
        digest.update(part);
    }
    *digest.finish().as_ref().first_chunk().expect("a digest has 32 bytes")
}
