//! The language of `spec.data`.
//!
//! `$(secret > key)` and `$(namespace > secret > key)` stand for a value; all else is text. There are no
//! functions and no escape. A template is parsed once and values are never scanned, so a value that
//! looks like a reference stays text.

/// A parsed template, borrowing its text.
#[derive(Debug, PartialEq, Eq)]
pub struct Template<'a>(Vec<Piece<'a>>);

#[derive(Debug, PartialEq, Eq)]
enum Piece<'a> {
    Text(&'a str),
    Reference(Reference<'a>),
}

/// One key of one Secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference<'a> {
    /// The reference as written, `$(` and `)` included.
    pub text: &'a str,
    /// The Secret's namespace, if given.
    pub namespace: Option<&'a str>,
    /// The Secret's name.
    pub secret: &'a str,
    /// The key in that Secret.
    pub key: &'a str,
}

/// Text that has the form of a reference but too many parts.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the reference '{0}' has too many parts; write $(secret > key) or $(namespace > secret > key)")]
pub struct Malformed(String);

impl<'a> Template<'a> {
    /// Splits `text` into references and what stands between them.
    pub fn parse(text: &'a str) -> Result<Self, Malformed> {
        let mut pieces = Vec::new();
        let mut done = 0;
        for (start, _) in text.match_indices("$(") {
            if let Some(reference) = Reference::parse(&text[start..])? {
                pieces.extend([Piece::Text(&text[done..start]), Piece::Reference(reference)]);
                done = start + reference.text.len();
            }
        }
        pieces.push(Piece::Text(&text[done..]));
        Ok(Self(pieces))
    }

    /// Its references, from left to right.
    pub fn references(&self) -> impl Iterator<Item = Reference<'a>> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Text(_) => None,
            Piece::Reference(reference) => Some(*reference),
        })
    }

    /// The slices that make up the result, so that a caller can measure it before joining them.
    pub fn resolve<E>(
        &self,
        mut value: impl FnMut(Reference<'a>) -> Result<&'a [u8], E>,
    ) -> Result<Vec<&'a [u8]>, E> {
        let resolve = |piece: &Piece<'a>| match *piece {
            Piece::Text(text) => Ok(text.as_bytes()),
            Piece::Reference(reference) => value(reference),
        };
        self.0.iter().map(resolve).collect()
    }
}

impl<'a> Reference<'a> {
    /// The reference that `text`, which starts with `$(`, begins with; `None` if it is plain text.
    fn parse(text: &'a str) -> Result<Option<Self>, Malformed> {
        let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
        let rest = text[2..].trim_start_matches(|c: char| is_name(c) || c == '>' || c.is_ascii_whitespace());
        if !rest.starts_with(')') {
            return Ok(None);
        }
        let text = &text[..=text.len() - rest.len()];
        let inner = &text[2..text.len() - 1];
        let parts: Vec<&str> = inner.split('>').map(str::trim_ascii).collect();
        if inner != inner.trim_ascii()
            || parts.iter().any(|part| part.is_empty() || !part.chars().all(is_name))
        {
            return Ok(None);
        }
        match parts[..] {
            [_] => Ok(None),
            [secret, key] => Ok(Some(Self { text, namespace: None, secret, key })),
            [namespace, secret, key] => Ok(Some(Self { text, namespace: Some(namespace), secret, key })),
            _ => Err(Malformed(text.to_owned())),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn render<'a>(text: &'a str, value: impl Fn(Reference<'a>) -> &'a [u8]) -> Vec<u8> {
        Template::parse(text).unwrap().resolve(|reference| Ok::<_, ()>(value(reference))).unwrap().concat()
    }

    #[test]
    fn references_are_replaced_wherever_they_stand() {
        for (text, expected) in [
            ("$(a>b)", "V"),
            ("$(a  >  b)", "V"),
            ("$(a\r\n>\t\x0cb)", "V"),
            ("$(n > a > b)", "V"),
            ("$(a>b)é$(a>b)", "VéV"),
            ("$$(a>b)", "$V"),
            ("\\$(a>b)", "\\V"),
            ("$(x > $(a > b))", "$(x > V)"),
        ] {
            assert_eq!(render(text, |_| b"V"), expected.as_bytes(), "{text}");
        }
    }

    #[test]
    fn near_misses_are_text() {
        for text in
            ["$( a > b )", "$(a > b )", "$(a)", "$()", "$(a>>b)", "$(a>b", "${a>b}", "$(a c>b)", "$(é>b)"]
        {
            assert_eq!(render(text, |_| b"V"), text.as_bytes());
        }
    }

    #[test]
    fn four_parts_are_an_error() {
        assert_eq!(Template::parse("x $(a > b > c > d) y"), Err(Malformed("$(a > b > c > d)".into())));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn parsing_loses_nothing(text in r"(\$\(|\)|>|a|b\.c| |\n|\$|é){0,24}") {
            prop_assume!(Template::parse(&text).is_ok());
            prop_assert_eq!(render(&text, |reference| reference.text.as_bytes()), text.as_bytes());
        }

        #[test]
        fn values_are_inserted_as_they_are(bytes: Vec<u8>) {
            let value = [&bytes[..], b"$(a > b)"].concat();
            prop_assert_eq!(render("$(a > b)|$(a > b)", |_| &value), [&value[..], b"|", &value].concat());
        }
    }
}
