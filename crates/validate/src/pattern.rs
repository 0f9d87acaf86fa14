//! Regular expressions in Go's syntax, which is what the API server uses.

use std::{fmt, sync::OnceLock};

use regex::Regex;
use serde::Deserialize;

/// A regular expression that is compiled when first used.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub struct Pattern {
    source: String,
    compiled: OnceLock<Result<Regex, regex::Error>>,
}

impl Pattern {
    /// Whether the pattern matches anywhere in `text`, if it can be compiled.
    pub fn matches(&self, text: &str) -> Option<bool> {
        self.compiled().as_ref().ok().map(|regex| regex.is_match(text))
    }

    /// Why this is no regular expression, if it is none.
    pub fn syntax_error(&self) -> Option<&str> {
        match self.compiled() {
            Err(regex::Error::Syntax(report)) => report.rsplit("error: ").next(),
            _ => None,
        }
    }

    /// The same expression in the syntax of the `regex` crate.
    pub fn translated(&self) -> String {
        translate(&self.source)
    }

    fn compiled(&self) -> &Result<Regex, regex::Error> {
        self.compiled.get_or_init(|| Regex::new(&self.translated()))
    }
}

impl From<String> for Pattern {
    fn from(source: String) -> Self {
        Self { source, compiled: OnceLock::new() }
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

/// The same expression for the `regex` crate. In Go `\d`, `\w`, `\s` and `\b` are ASCII only, `\Q…\E` quotes,
/// a brace that starts no count is itself, and classes neither nest nor have operators.
fn translate(mut rest: &str) -> String {
    let mut out = String::new();
    while !rest.is_empty() {
        if let Some(quoted) = rest.strip_prefix(r"\Q") {
            let (literal, after) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            out += &regex::escape(literal);
            rest = after;
            continue;
        }
        match take(&mut rest) {
            "[" => class(&mut rest, &mut out),
            "{" if !starts_count(rest) => out += r"\{",
            token => out += respell(token),
        }
    }
    out
}

fn class(rest: &mut &str, out: &mut String) {
    out.push('[');
    if rest.starts_with('^') {
        *out += take(rest);
    }
    let literal = |token: &str| if token.len() == 1 { regex::escape(token) } else { respell(token).into() };
    let mut is_first = true;
    while !rest.is_empty() && (is_first || !rest.starts_with(']')) {
        is_first = false;
        if let Some(end) = rest.strip_prefix("[:").and_then(|name| name.find(":]")) {
            *out += &rest[..end + 4];
            *rest = &rest[end + 4..];
            continue;
        }
        let low = take(rest);
        *out += &literal(low);
        let is_set = low
            .strip_prefix('\\')
            .is_some_and(|name| name.starts_with(['d', 'D', 'w', 'W', 's', 'S', 'p', 'P']));
        if !is_set && rest.starts_with('-') && !rest.starts_with("-]") {
            *out += take(rest);
            *out += &literal(take(rest));
        }
    }
    *out += take(rest);
}

/// Takes one character or one escape off `rest`.
fn take<'a>(rest: &mut &'a str) -> &'a str {
    let characters = |count: usize| rest.char_indices().nth(count).map_or(rest.len(), |(end, _)| end);
    let end = match rest.as_bytes() {
        [b'\\', b'p' | b'P' | b'x', b'{', ..] => rest.find('}').map_or(rest.len(), |end| end + 1),
        [b'\\', b'x', ..] => characters(4),
        [b'\\', b'p' | b'P', ..] => characters(3),
        [b'\\', ..] => characters(2),
        _ => characters(1),
    };
    let token;
    (token, *rest) = rest.split_at(end);
    token
}

fn respell(token: &str) -> &str {
    match token {
        r"\d" => "[0-9]",
        r"\D" => "[^0-9]",
        r"\w" => "[0-9A-Za-z_]",
        r"\W" => "[^0-9A-Za-z_]",
        r"\s" => r"[\t\n\f\r ]",
        r"\S" => r"[^\t\n\f\r ]",
        r"\b" => r"(?-u:\b)",
        r"\B" => r"(?-u:\B)",
        r"\<" => "<",
        r"\>" => ">",
        r"\0" => r"\x00",
        _ => token,
    }
}

/// Whether `rest`, which follows a `{`, goes on as `n}`, `n,}` or `n,m}`.
fn starts_count(rest: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let after_min = rest.trim_start_matches(is_digit);
    let after_max = after_min.strip_prefix(',').map_or(after_min, |max| max.trim_start_matches(is_digit));
    rest.starts_with(is_digit) && after_max.starts_with('}')
}
