//! Whether a read shows the value that was written. No I/O.

use jiff::{SignedDuration, Timestamp, civil::DateTime};
use marline_api::Json;

/// Whether `shown` has all of `written`, letter for letter.
pub fn shows(written: &Json, shown: &Json) -> bool {
    match (written, shown) {
        (Json::Array(written), Json::Array(shown)) => {
            written.len() == shown.len() && written.iter().zip(shown).all(|(a, b)| shows(a, b))
        }
        _ => has_entries(written, shown, shows).unwrap_or(written == shown),
    }
}

/// Whether `shown` is `written` in some spelling. That is no reason to leave out a write, since a change of
/// case may be meant.
pub fn means(written: &Json, shown: &Json) -> bool {
    match (written, shown) {
        (Json::Array(written), Json::Array(shown)) => {
            written.iter().all(|a| shown.iter().any(|b| means(a, b)))
                && shown.iter().all(|b| written.iter().any(|a| means(a, b)))
        }
        _ => has_entries(written, shown, means).unwrap_or_else(|| is_same_text(&text(written), &text(shown))),
    }
}

/// Whether the list `written` has the `word` that stands for many items, and `shown` has some.
pub fn expands(word: &str, written: &Json, shown: &Json) -> bool {
    let is_word = |item: &Json| text(item).eq_ignore_ascii_case(word);
    written.as_array().is_some_and(|items| items.iter().any(is_word)) && !is_empty(shown)
}

/// Whether `shown` is the secret `written`, or hides whatever it is. Here case and spaces count, except in JSON.
pub fn may_show_secret(written: &Json, shown: &Json) -> bool {
    let document = |value: &Json| serde_json::from_str::<Json>(value.as_str()?).ok().filter(Json::is_object);
    let is_mask = |text: &str| {
        !text.contains(char::is_alphanumeric)
            || ["redacted", "hidden", "sensitive"]
                .contains(&text.to_lowercase().trim_matches(['<', '>', '[', ']', '(', ')', '*']))
    };
    // Of a block only some fields are secret, and a read may leave those out.
    shown.as_str().is_none_or(is_mask) || document(written).is_some_and(|it| document(shown) == Some(it))
}

/// Providers waver between null and empty.
pub fn is_empty(value: &Json) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|entries| entries.is_empty())
}

/// The verdict on an object or on nothing, for which a read may show more. `None` for any other value.
fn has_entries(written: &Json, shown: &Json, is_same: fn(&Json, &Json) -> bool) -> Option<bool> {
    match written {
        Json::Null => Some(true),
        // A single block may stand in a list of one.
        Json::Object(entries) => {
            let shown = shown.get(0).unwrap_or(shown);
            Some(entries.iter().all(|(key, value)| is_same(value, &shown[key])))
        }
        _ if is_empty(written) => Some(is_empty(shown)),
        _ => None,
    }
}

fn text(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.trim().to_owned(),
        other => other.to_string(),
    }
}

fn is_same_text(written: &str, shown: &str) -> bool {
    fn parse_alike<T: std::str::FromStr + PartialEq>(a: &str, b: &str) -> Option<bool> {
        Some(a.parse::<T>().ok()? == b.parse().ok()?)
    }
    // In a word such as `utf-8`, but not in a number.
    let is_filler = |c: char| c.is_whitespace() || (c == '-' && written.starts_with(char::is_alphabetic));
    let folded = |text: &str| text.to_lowercase().replace(is_filler, "");
    if written == "DEFAULT" || folded(written) == folded(shown) {
        return true;
    }
    parse_alike::<i128>(written, shown)
        .or_else(|| parse_alike::<f64>(written, shown))
        .or_else(|| parse_alike::<Timestamp>(written, shown))
        // A time with no zone is shown in that of the outside system.
        .or_else(|| parse_alike::<DateTime>(written, shown))
        .or_else(|| parse_alike::<SignedDuration>(written, shown))
        .or_else(|| parse_alike::<Json>(written, shown))
        .unwrap_or(false)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    #[test]
    fn another_spelling_means_the_same_and_another_value_does_not() {
        for (written, same, other) in [
            (
                json!("2030-01-01T01:00:00+01:00"),
                json!("2030-01-01 00:00:00+00"),
                json!("2030-01-01 01:00:00+00"),
            ),
            (json!("2030-01-01"), json!("2030-01-01 00:00:00+01"), json!("infinity")),
            (json!("utf-8"), json!("UTF8"), json!("SQL_ASCII")),
            (json!("-1"), json!(-1), json!(1)),
            (json!("1h"), json!("3600s"), json!("60s")),
            (json!(r#"{"a": 1, "b": 2}"#), json!(r#"{"b":2,"a":1}"#), json!("{}")),
            (json!("9007199254740993"), json!(9_007_199_254_740_993_i64), json!(9_007_199_254_740_992_i64)),
            (json!(["a", "b"]), json!(["B", "a"]), json!(["a", "b", "c"])),
            (json!({"ttl": 5}), json!([{"ttl": "5.0", "more": 1}]), json!([])),
        ] {
            assert!(means(&written, &same) && !shows(&written, &same), "{written} {same}");
            assert!(!means(&written, &other), "{written} {other}");
        }
        assert!(expands("ALL", &json!(["all"]), &json!(["SELECT"])));
        assert!(!expands("ALL", &json!(["ALL"]), &json!([])));
    }

    #[test]
    fn a_secret_may_be_masked_but_has_no_other_spelling() {
        let verdicts = ["*****", "<REDACTED>", "", "secret", "Secret "]
            .map(|it| may_show_secret(&json!("Secret"), &json!(it)));
        assert_eq!(verdicts, [true, true, true, false, false]);
        assert!(may_show_secret(&json!(r#"{"a": "b"}"#), &json!(r#"{"a":"b"}"#)));
    }

    fn any_json() -> impl Strategy<Value = Json> {
        let leaf =
            prop_oneof![Just(Json::Null), (0..3).prop_map(Json::from), "[aA1 ]{0,2}".prop_map(Json::from)];
        leaf.prop_recursive(3, 8, 2, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Json::from),
                prop::collection::btree_map("[ab]", inner, 0..3).prop_map(|entries| json!(entries)),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_value_shows_itself_and_what_is_shown_is_meant(written in any_json(), shown in any_json()) {
            prop_assert!(shows(&written, &written));
            prop_assert!(!shows(&written, &shown) || means(&written, &shown));
        }
    }
}
