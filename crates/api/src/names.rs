//! The API server's rules for names, checked here so that errors can say which name is wrong.

/// The field names that a CEL rule has to write as `__name__`.
pub const CEL_RESERVED: [&str; 21] = [
    "true",
    "false",
    "null",
    "in",
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "let",
    "loop",
    "package",
    "namespace",
    "return",
    "var",
    "void",
    "while",
];

/// Whether `name` can name a namespace or an API group's first part.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && is_label(name)
}

/// Whether `name` can name a Secret or most other objects.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_label)
}

/// Whether `key` can be a key of a Secret.
pub fn is_secret_key(key: &str) -> bool {
    (1..=253).contains(&key.len()) && key.chars().all(is_key_char) && key != "." && !key.starts_with("..")
}

/// Whether `key` can be the key of a label.
pub fn is_qualified_name(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').unwrap_or(("a", key));
    is_dns_subdomain(prefix) && !name.is_empty() && is_label_value(name)
}

/// Whether `value` can be the value of a label.
pub fn is_label_value(value: &str) -> bool {
    value.len() <= 63 && value.chars().all(is_key_char) && value.trim_matches(['-', '_', '.']) == value
}

/// Whether `c` may stand in a key of a Secret.
pub fn is_key_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

fn is_label(part: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !part.is_empty() && part.chars().all(is_allowed) && part.trim_matches('-') == part
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_would_change_a_request_path_are_invalid() {
        for name in ["", ".", "..", "a/b", "a?watch=1", "a%2Fb", "A", "-a", "a.", "a b"] {
            assert!(!is_dns_subdomain(name), "{name}");
        }
        assert!(is_dns_subdomain("db-password.v2") && !is_dns_label("db.v2"));
    }

    #[test]
    fn keys_follow_the_api_server() {
        assert!([".dockerconfigjson", "A_b-1", "a..b"].into_iter().all(is_secret_key));
        assert!(!["", ".", "..a", "a/b", "é"].into_iter().any(is_secret_key));
        assert!(["app", "example.com/App_1"].into_iter().all(is_qualified_name));
        assert!(!["", "a/", "/a", "a/b/c", "_a", "a b"].into_iter().any(is_qualified_name));
    }
}
