//! From bytes to text, and back.

use aws_lc_rs::digest::{self, Algorithm};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use md5::{Digest, Md5};
use minijinja::{Error, State, Value, value::ValueKind};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

use super::{bytes, refuse, string};

/// All but RFC 3986's unreserved characters. Jinja's own filter leaves `/`, which ends a URL's password.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn b64encode(state: &State, value: &Value) -> Result<String, Error> {
    Ok(BASE64_STANDARD.encode(bytes(state, value)?))
}

/// Takes either alphabet, with or without padding and line breaks.
pub fn b64decode(state: &State, value: &Value) -> Result<Value, Error> {
    let standard = |byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    };
    let text = bytes(state, value)?.into_iter().filter(|byte| !byte.is_ascii_whitespace());
    let mut text: Vec<u8> = text.map(standard).collect();
    while text.pop_if(|last| *last == b'=').is_some() {}
    Ok(string(
        &BASE64_STANDARD_NO_PAD.decode(text).map_err(|_| refuse("b64decode: the value is not base64"))?,
    ))
}

/// One part of a URL; of a mapping, a query string.
pub fn urlencode(state: &State, value: &Value) -> Result<String, Error> {
    let encode = |value: &Value| Ok::<_, Error>(percent_encode(&bytes(state, value)?, RESERVED).to_string());
    if value.kind() != ValueKind::Map {
        return encode(value);
    }
    let pair = |key: Value| Ok(format!("{}={}", encode(&key)?, encode(&value.get_item(&key)?)?));
    Ok(value.try_iter()?.map(pair).collect::<Result<Vec<_>, Error>>()?.join("&"))
}

pub fn urldecode(state: &State, value: &Value) -> Result<Value, Error> {
    Ok(string(&percent_decode(&bytes(state, value)?).collect::<Vec<u8>>()))
}

/// One word of a POSIX shell.
pub fn quote(state: &State, value: &Value) -> Result<String, Error> {
    Ok(format!("'{}'", string(&bytes(state, value)?).to_string().replace('\'', r"'\''")))
}

pub fn md5(state: &State, value: &Value) -> Result<String, Error> {
    Ok(hex::encode(Md5::digest(bytes(state, value)?)))
}

pub fn sha1(state: &State, value: &Value) -> Result<String, Error> {
    hash(&digest::SHA1_FOR_LEGACY_USE_ONLY, state, value)
}

pub fn sha256(state: &State, value: &Value) -> Result<String, Error> {
    hash(&digest::SHA256, state, value)
}

pub fn sha512(state: &State, value: &Value) -> Result<String, Error> {
    hash(&digest::SHA512, state, value)
}

fn hash(algorithm: &'static Algorithm, state: &State, value: &Value) -> Result<String, Error> {
    Ok(hex::encode(digest::digest(algorithm, &bytes(state, value)?)))
}
