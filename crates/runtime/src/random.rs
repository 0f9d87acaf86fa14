//! Secret values from the system's random numbers.

use aws_lc_rs::rand::{self, SystemRandom};

/// 32 letters and digits: 190 bits that need no escaping anywhere.
pub fn password() -> String {
    std::iter::repeat_with(bytes)
        .flatten()
        .filter(u8::is_ascii_alphanumeric)
        .take(32)
        .map(char::from)
        .collect()
}

pub(crate) fn bytes() -> [u8; 32] {
    rand::generate(&SystemRandom::new()).expect("the system has random numbers").expose()
}
