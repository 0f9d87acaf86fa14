//! Removes secret values from text that an outside system wrote.
//!
//! Rather than guess how a secret was escaped, it unescapes the text in each common way and looks for
//! the secret there. Any long enough piece of a secret counts, since messages quote lines and prefixes.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD},
};
use percent_encoding::percent_decode;

/// A run of this many bytes that also occurs in a secret is taken to come from it.
const PIECE: usize = 12;
/// Only this much of a text is kept.
const TEXT_LIMIT: usize = 1500;
/// This much more is searched, so that a secret which straddles the cut is still found.
const MARGIN: usize = 12 * PIECE;

/// Reads the escape at the start of a text: the bytes it stands for, and its length.
type Unescape = fn(&[u8]) -> Option<(Vec<u8>, usize)>;

const READINGS: [&[Unescape]; 6] =
    [&[], &[percent], &[percent, plus], &[backslash], &[doubled], &[backslash, percent]];

/// `text`, with every trace of the `secrets`, given as name and value, replaced by `<name>`.
pub fn redact(text: &str, secrets: &[(String, String)]) -> String {
    let searched = &text.as_bytes()[..text.len().min(TEXT_LIMIT + MARGIN)];
    let mut readings = Vec::from(READINGS.map(|escapes| read(searched, escapes)));
    readings.dedup();
    let mut search = Search::new(&readings);
    let mut hidden: Vec<Option<&str>> = vec![None; searched.len()];
    let mut seen = HashSet::new();
    for (name, secret) in secrets.iter().filter(|(_, secret)| seen.insert(secret)) {
        for form in forms(secret) {
            for found in search.take(&form) {
                hidden[found].fill(Some(name));
            }
        }
    }
    let mut clean = String::new();
    let mut last = None;
    for (at, character) in text.char_indices().take_while(|(at, _)| *at < TEXT_LIMIT) {
        let name = hidden[at..at + character.len_utf8()].iter().find_map(|name| *name);
        match name {
            Some(_) if name == last => {}
            Some(name) => clean.extend(["<", name, ">"]),
            None => clean.push(character),
        }
        last = name;
    }
    clean
}

/// The secret as it is, without surrounding space, as a URL means it, in hex, and in base64 at each alignment
/// within a longer text.
fn forms(secret: &str) -> Vec<Vec<u8>> {
    let bytes = secret.as_bytes();
    let mut forms = vec![
        bytes.to_vec(),
        secret.trim().into(),
        percent_decode(bytes).collect(),
        ::hex::encode(bytes).into(),
        BASE64_STANDARD_NO_PAD.encode(bytes).into(),
    ];
    for rest in (0..3).filter_map(|skipped| bytes.get(skipped..)).filter(|rest| rest.len() >= 3) {
        let whole = &rest[..rest.len() / 3 * 3];
        forms.extend([
            BASE64_STANDARD_NO_PAD.encode(whole).into(),
            BASE64_URL_SAFE_NO_PAD.encode(whole).into(),
        ]);
    }
    forms.retain(|form| !form.is_empty());
    forms.dedup();
    forms
}

/// A text with some escapes undone, and for each of its bytes where in the text that came from.
type Reading = (Vec<u8>, Vec<Range<usize>>);

/// Finds pieces of secrets in the readings of one text. The text is indexed once, so a secret costs at most
/// one lookup for each of its bytes, however many secrets there are.
struct Search<'a> {
    readings: &'a [Reading],
    /// Whether a reading has each pair of bytes.
    has_pair: Vec<bool>,
    /// For each length that has been asked for, the pieces not yet found and their places in the text.
    pieces: [Option<Places<'a>>; PIECE + 1],
}

type Places<'a> = HashMap<&'a [u8], Vec<Range<usize>>>;

impl<'a> Search<'a> {
    fn new(readings: &'a [Reading]) -> Self {
        let mut has_pair = vec![false; 1 << 16];
        for pair in readings.iter().flat_map(|(bytes, _)| bytes.windows(2)) {
            has_pair[pair_number(pair[0], pair[1])] = true;
        }
        Self { readings, has_pair, pieces: Default::default() }
    }

    /// Where the text has pieces of `secret`, besides those that were found before.
    fn take(&mut self, secret: &[u8]) -> Vec<Range<usize>> {
        let length = secret.len().min(PIECE);
        let pieces = self.pieces[length].get_or_insert_with(|| places(self.readings, length));
        let (mut found, mut at) = (Vec::new(), 0);
        while let Some(piece) = secret.get(at..at + length) {
            match *piece {
                // No piece with these two bytes is in the text, which passes over most of a large secret.
                [.., a, b] if !self.has_pair[pair_number(a, b)] => at += length - 1,
                _ => {
                    found.extend(pieces.remove(piece).unwrap_or_default());
                    at += 1;
                }
            }
        }
        found
    }
}

fn pair_number(first: u8, second: u8) -> usize {
    usize::from(first) << 8 | usize::from(second)
}

fn places(readings: &[Reading], length: usize) -> Places<'_> {
    let mut places = Places::new();
    for (bytes, origins) in readings {
        for (piece, origins) in bytes.windows(length).zip(origins.windows(length)) {
            places.entry(piece).or_default().push(origins[0].start..origins[length - 1].end);
        }
    }
    places
}

fn read(text: &[u8], escapes: &[Unescape]) -> Reading {
    let (mut bytes, mut origins, mut at) = (Vec::new(), Vec::new(), 0);
    while at < text.len() {
        let (meaning, length) =
            escapes.iter().find_map(|escape| escape(&text[at..])).unwrap_or((vec![text[at]], 1));
        origins.extend(meaning.iter().map(|_| at..at + length));
        bytes.extend(meaning);
        at += length;
    }
    (bytes, origins)
}

fn hex(digits: Option<&[u8]>) -> Option<u32> {
    digits?.iter().try_fold(0, |number, digit| Some(number * 16 + char::from(*digit).to_digit(16)?))
}

fn percent(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    Some((vec![hex(text.strip_prefix(b"%")?.get(..2))? as u8], 3))
}

fn plus(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    text.starts_with(b"+").then(|| (b" ".into(), 1))
}

/// As in SQL.
fn doubled(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    matches!(text, [first @ (b'\'' | b'"' | b'\\'), second, ..] if first == second)
        .then(|| (text[..1].into(), 2))
}

/// As in JSON and Go.
fn backslash(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    let character = |code, length| Some((char::from_u32(code)?.to_string().into(), length));
    match *text.strip_prefix(b"\\")?.first()? {
        b'x' => Some((vec![hex(text.get(2..4))? as u8], 4)),
        b'U' => character(hex(text.get(2..10))?, 10),
        b'u' => character(hex(text.get(2..6))?, 6).or_else(|| {
            let pair = [hex(text.get(2..6))? as u16, hex(text.get(8..12))? as u16];
            character(char::decode_utf16(pair).next()?.ok()?.into(), 12)
        }),
        letter => {
            let control =
                b"abfnrtv".iter().position(|other| *other == letter).map(|n| b"\x07\x08\x0c\n\r\t\x0b"[n]);
            Some((vec![control.unwrap_or(letter)], 2))
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn without(text: &str, secret: &str) -> String {
        redact(text, &[("password".into(), secret.into())])
    }

    #[test]
    fn the_rest_of_the_message_stays() {
        for form in
            ["p@ss/w'rd é", "p%40ss%2Fw%27rd+%C3%A9", "p@ss%2fw'rd%20é", "p@ss/w''rd é", r"p@ss\/w'rd \u00e9"]
        {
            assert_eq!(
                without(&format!("cannot use \"{form}\": no"), "p@ss/w'rd é"),
                "cannot use \"<password>\": no"
            );
        }
    }

    #[test]
    fn one_line_of_a_long_secret_is_removed_even_where_the_text_is_cut() {
        let key = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n-----END KEY-----";
        assert_eq!(without("bad line MIIEvQIBADANBgkqhki...", key), "bad line <password>...");
        let long = format!("{}MIIEvQIBADANBgkqhkiG9w0BAQEFAASC", "x".repeat(TEXT_LIMIT - 5));
        assert!(without(&long, key).ends_with("xx<password>"));
    }

    #[test]
    fn a_secret_inside_a_longer_base64_text_is_broken_up() {
        for user in ["a:", "ab:", "abc:"] {
            let header = BASE64_STANDARD.encode(format!("{user}correct horse battery"));
            assert!(without(&header, "correct horse battery").len() <= "YWJjOmNv<password>eQ==".len());
        }
    }

    #[test]
    fn a_mebibyte_of_secret_is_searched_whether_it_is_one_value_or_many() {
        let many: Vec<_> = (0..65_536).map(|n| ("key".to_owned(), format!("<value {n:08}>"))).collect();
        let one: String = many.iter().map(|(_, value)| &value[..]).collect();
        let text = format!("{}<value 00065535>.", "no such thing; ".repeat(90));
        assert!(redact(&text, &many).ends_with("thing; <key>."));
        assert!(without(&text, &one).ends_with("thing; <password>."));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_long_enough_piece_is_found(secret in "[a-z]{40}", start in 0..=40 - PIECE) {
            prop_assert_eq!(without(&format!("[{}]", &secret[start..start + PIECE]), &secret), "[<password>]");
        }

        #[test]
        fn no_common_encoding_survives(secret in "[a-c%+'\"\\\\/ \n\té😀]{4,30}") {
            let json = serde_json::to_string(&secret).unwrap();
            let url = utf8_percent_encode(&secret, NON_ALPHANUMERIC).to_string();
            let base64 = BASE64_STANDARD_NO_PAD.encode(&secret);
            for form in [&secret, &json[1..json.len() - 1], &url, &base64] {
                prop_assert_eq!(without(&format!("[{form}]"), &secret), "[<password>]");
            }
        }
    }
}
