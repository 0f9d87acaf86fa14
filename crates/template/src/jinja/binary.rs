//! Carries any bytes through an engine that knows only text.
//!
//! In a value that is not UTF-8, each byte above 127 travels as one of the last 128 private-use
//! characters, and turns back in the output. So concatenation, macros and `join` all keep it intact.

use std::borrow::Cow;

const BASE: u32 = 0x10_FF00;

fn stand_in(byte: u8) -> char {
    if byte.is_ascii() {
        byte.into()
    } else {
        char::from_u32(BASE + u32::from(byte)).expect("below 0x110000")
    }
}

fn byte_of(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(BASE)?).ok().filter(|byte| !byte.is_ascii())
}

/// Whether `text` stands for bytes rather than for itself.
pub fn is_escaped(text: &str) -> bool {
    !text.is_ascii() && text.chars().any(|c| byte_of(c).is_some())
}

/// The text that stands for `bytes`. Text that holds a stand-in is escaped too, so nothing is ambiguous.
pub fn escape(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) if !is_escaped(text) => text.into(),
        _ => bytes.iter().copied().map(stand_in).collect(),
    }
}

/// The bytes that `text` stands for.
pub fn unescape(text: &str) -> Cow<'_, [u8]> {
    if !is_escaped(text) {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::new();
    for c in text.chars() {
        match byte_of(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes.into()
}
