//! The string formats that the API server checks. Where Go's parser for one accepts oddities, the check here
//! errs towards accepting.

use std::net::Ipv6Addr;

use base64::{Engine, engine::general_purpose::STANDARD};

/// Whether the API server checks strings of this `format`. It ignores all others.
pub fn is_checked_format(format: &str) -> bool {
    test(format).is_some()
}

pub fn holds(format: &str, text: &str) -> bool {
    test(format).is_none_or(|test| test(text))
}

fn test(format: &str) -> Option<fn(&str) -> bool> {
    Some(match format.replace('-', "").as_str() {
        "date" => is_date,
        "datetime" => is_date_time,
        "duration" => is_duration,
        "byte" => |text| !text.is_empty() && STANDARD.decode(text).is_ok(),
        "uri" => is_uri,
        "email" => {
            |text| text.rsplit_once('@').is_some_and(|(user, host)| !user.is_empty() && !host.is_empty())
        }
        "hostname" => is_hostname,
        "ipv4" => |text| is_ipv4(text) || (text.contains('.') && is_ipv6(text)),
        "ipv6" => is_ipv6,
        "cidr" => is_cidr,
        "mac" => is_mac,
        "uuid" => |text| uuid_digits(text).is_some(),
        "uuid3" => |text| uuid_digits(text).is_some_and(|digits| digits[12] == b'3'),
        "uuid4" => {
            |text| uuid_digits(text).is_some_and(|digits| digits[12] == b'4' && b"89ab".contains(&digits[16]))
        }
        "uuid5" => {
            |text| uuid_digits(text).is_some_and(|digits| digits[12] == b'5' && b"89ab".contains(&digits[16]))
        }
        "bsonobjectid" => |text| is_hex(text, 24),
        "hexcolor" => {
            |text| [3, 6].iter().any(|digits| is_hex(text.strip_prefix('#').unwrap_or(text), *digits))
        }
        "rgbcolor" => is_rgb,
        "isbn" => |text| is_isbn10(text) || is_isbn13(text),
        "isbn10" => is_isbn10,
        "isbn13" => is_isbn13,
        "creditcard" => |text| (13..=19).contains(&digits(text).count()),
        "ssn" => |text| text.len() == 11 && digits(text).count() == 9,
        // Kubernetes 1.34 knows these, and does not enforce them yet.
        "k8sshortname" | "k8slongname" => |_| true,
        _ => return None,
    })
}

/// Whether `text` is `shape` with a digit for each `0`.
fn has_shape(text: &str, shape: &str) -> bool {
    let fits = |(byte, wanted): (u8, u8)| if wanted == b'0' { byte.is_ascii_digit() } else { byte == wanted };
    text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(fits)
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn digits(text: &str) -> impl Iterator<Item = u32> {
    text.chars().filter_map(|c| c.to_digit(10))
}

fn is_date(text: &str) -> bool {
    has_shape(text, "0000-00-00") && text.parse::<jiff::civil::Date>().is_ok()
}

fn is_date_time(text: &str) -> bool {
    let Some((date, rest)) = text.split_once(['T', 't']) else { return false };
    let Some((time, rest)) = rest.split_at_checked(8) else { return false };
    let zone = rest
        .strip_prefix(['.', ','])
        .map_or(rest, |rest| rest.trim_start_matches(|c: char| c.is_ascii_digit()));
    is_date(date)
        && has_shape(time, "00:00:00")
        && time.split(':').zip(["23", "59", "59"]).all(|(part, most)| part <= most)
        && (zone.eq_ignore_ascii_case("z") || has_shape(zone, "+00:00") || has_shape(zone, "-00:00"))
}

/// One number with a unit, anywhere in the text, is enough for the API server.
fn is_duration(text: &str) -> bool {
    const UNITS: [&str; 12] = ["ns", "us", "µs", "μs", "ms", "s", "m", "h", "hr", "d", "w", "wk"];
    const WORDS: [&str; 8] = ["nano", "micro", "milli", "sec", "min", "hour", "day", "week"];
    let is_unit = |after_digit: &str| {
        let letters =
            after_digit.trim_start_matches([' ', '\t', '.']).chars().take_while(|c| c.is_alphabetic());
        let unit = letters.collect::<String>().to_lowercase();
        UNITS.contains(&unit.as_str()) || WORDS.iter().any(|word| unit.starts_with(word))
    };
    matches!(text, "0" | "+0" | "-0") || text.split(|c: char| c.is_ascii_digit()).skip(1).any(is_unit)
}

/// An absolute URI or an absolute path.
fn is_uri(text: &str) -> bool {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.'))
    };
    let is_absolute =
        text.starts_with('/') || text.split_once(':').is_some_and(|(scheme, _)| is_scheme(scheme));
    (is_absolute || text == "*") && !text.contains(|c: char| c.is_ascii_control())
}

fn is_hostname(text: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_alphabetic() || !c.is_ascii();
    let is_inner = |c: char| is_letter(c) || c.is_ascii_digit() || "-$+<=>^`|~".contains(c);
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && !label.starts_with('-') && label.chars().all(is_inner)
    };
    let is_top_level = |label: &str| label.len() >= 2 && label.chars().all(is_letter);
    text.len() <= 255
        && text.split('.').all(is_label)
        && text.rsplit_once('.').is_none_or(|(_, last)| is_top_level(last))
}

/// Leading zeros pass, as they do on the server.
fn is_ipv4(text: &str) -> bool {
    let is_octet = |part: &str| !part.starts_with('+') && part.parse::<u8>().is_ok();
    text.split('.').count() == 4 && text.split('.').all(is_octet)
}

fn is_ipv6(text: &str) -> bool {
    text.parse::<Ipv6Addr>().is_ok()
}

fn is_cidr(text: &str) -> bool {
    let Some((address, Ok(bits))) = text.split_once('/').map(|(address, bits)| (address, bits.parse::<u8>()))
    else {
        return false;
    };
    (is_ipv4(address) && bits <= 32) || (is_ipv6(address) && bits <= 128)
}

fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, width)| {
        text.split(separator).all(|group| is_hex(group, width))
            && [12, 16, 40].contains(&(text.split(separator).count() * width))
    })
}

/// The 32 digits of a UUID, each of whose dashes may be left out.
fn uuid_digits(text: &str) -> Option<Vec<u8>> {
    let mut rest = text;
    for (index, width) in [8, 4, 4, 4, 12].into_iter().enumerate() {
        let start = rest.strip_prefix('-').filter(|_| index > 0).unwrap_or(rest);
        (_, rest) = start.split_at_checked(width).filter(|(group, _)| is_hex(group, width))?;
    }
    rest.is_empty().then(|| text.replace('-', "").to_lowercase().into_bytes())
}

fn is_rgb(text: &str) -> bool {
    let parts =
        text.strip_prefix("rgb(").and_then(|rest| rest.strip_suffix(')')).unwrap_or_default().split(',');
    parts.clone().count() == 3 && parts.map(str::trim).all(|part| part.parse::<u8>().is_ok())
}

fn is_isbn10(text: &str) -> bool {
    let digits: Vec<u32> = digits(text).chain(text.ends_with('X').then_some(10)).collect();
    digits.len() == 10 && digits.iter().zip(1..).map(|(digit, weight)| digit * weight).sum::<u32>() % 11 == 0
}

fn is_isbn13(text: &str) -> bool {
    let weighted = digits(text).zip([1, 3].into_iter().cycle()).map(|(digit, weight)| digit * weight);
    digits(text).count() == 13 && weighted.sum::<u32>() % 10 == 0
}
