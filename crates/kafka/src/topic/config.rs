//! Which of a topic's configs have to change. Only keys that are named are ever touched.

use std::collections::BTreeMap;

/// Values by key. A key without one is to return to its default.
pub type Changes = BTreeMap<String, Option<String>>;

/// The part of `wanted` that is not so already. A value that merely equals today's default is not set yet.
pub fn changes(wanted: &Changes, shown: &Changes, overrides: &[String]) -> Changes {
    let is_so = |key: &String, value: &Option<String>| match (value, shown.get(key)) {
        (None, _) => !overrides.contains(key),
        (Some(value), Some(Some(shown))) => overrides.contains(key) && means_the_same(value, shown),
        (Some(_), _) => false,
    };
    wanted
        .iter()
        .filter(|(key, value)| !is_so(key, value))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

/// Kafka parses a value and prints it again, in a way that gives its type away.
fn means_the_same(given: &str, shown: &str) -> bool {
    let (given, shown) = (given.trim(), shown.trim());
    if let Ok(integer) = shown.parse::<i64>() {
        given.parse() == Ok(integer)
    } else if let Some(double) = shown.parse::<f64>().ok().filter(|double| double.is_finite()) {
        given.trim_end_matches(['d', 'D', 'f', 'F']).parse() == Ok(double)
    } else if shown.parse::<bool>().is_ok() {
        given.eq_ignore_ascii_case(shown)
    } else {
        given.split(',').map(str::trim).eq(shown.split(',').map(str::trim))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn values_are_compared_by_type() {
        let same = [
            ("0.50", "0.5"),
            ("0.0001", "1.0E-4"),
            ("1", "1.0"),
            ("compact, delete", "compact,delete"),
            ("TRUE", "true"),
        ];
        assert!(same.iter().all(|(given, shown)| means_the_same(given, shown)));
        let other =
            [("0.51", "0.5"), ("compact", "compact,delete"), ("GZIP", "gzip"), ("false", "true"), ("", "0")];
        assert!(!other.iter().any(|(given, shown)| means_the_same(given, shown)));
    }

    #[test]
    fn only_what_is_named_and_differs_is_sent() {
        let map = |entries: &[(&str, Option<&str>)]| -> Changes {
            entries.iter().map(|(key, value)| (key.to_string(), value.map(str::to_owned))).collect()
        };
        let shown =
            map(&["same", "other", "default", "removed", "reset", "foreign"].map(|key| (key, Some("1"))));
        let overrides = ["same", "other", "removed", "foreign"].map(str::to_owned);
        let differing = [("other", Some("2")), ("default", Some("1")), ("removed", None)];
        let wanted = map(&[&differing[..], &[("same", Some("1")), ("reset", None)]].concat());
        assert_eq!(changes(&wanted, &shown, &overrides), map(&differing));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn integers_are_told_apart_however_large(number in i64::MIN..i64::MAX) {
            let (padded, next) = (format!(" {number:+021} "), (number + 1).to_string());
            prop_assert!(means_the_same(&padded, &number.to_string()));
            prop_assert!(!means_the_same(&next, &number.to_string()));
        }
    }
}
