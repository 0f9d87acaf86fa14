use marline_manifest::{Json, Mark, parse};
use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use serde_json::json;

use crate::documents;

/// Pieces of YAML. `hunter` is only ever a value or a comment.
const PIECES: &[&str] = &[
    "a: ",
    "b:",
    "\n",
    "\r\n",
    "\r",
    "  ",
    "\t",
    "- ",
    "? ",
    "{",
    "}",
    "[",
    "]",
    ", ",
    "&x ",
    "*x ",
    "<<: ",
    "|\n",
    ">-\n",
    "'",
    "\"",
    "\\",
    "\n---\n",
    "\n...\n",
    "!!int ",
    "é",
    "\u{feff}",
    "0x1",
    "kind: List\nitems:",
    " hunter;",
    " #hunter;",
];

fn json() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Json::from),
        any::<i64>().prop_map(Json::from),
        "\\PC*".prop_map(Json::from)
    ];
    leaf.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Json::from),
            prop::collection::vec(("\\PC*", inner), 0..4).prop_map(Json::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_text_is_read_or_refused_and_shows_no_value(pieces in prop::collection::vec(select(PIECES), 0..14)) {
        let read = parse("f", &pieces.concat());
        let mut places: Vec<_> = read.faults.into_iter().map(|fault| fault.place).collect();
        for (document, path) in read.documents.iter().flat_map(|it| ["", "a", "b", "a.b", "a[0]"].map(|path| (it, path))) {
            places.extend([Mark::Key, Mark::Value, Mark::Line(2), Mark::Text("é")].map(|mark| document.place(path, mark)));
        }
        for snippet in places.into_iter().filter_map(|place| place.snippet) {
            prop_assert!(!snippet.text.contains("hunter") && !snippet.text.contains('\n'), "{snippet:?}");
            prop_assert!(snippet.text.get(snippet.underline).is_some());
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn json_reads_the_same_as_yaml(value in json()) {
        let value = json!({"a": value});
        for text in [format!("{value}"), format!("---\n{value:#}")] {
            prop_assert_eq!(&documents(&text)[0].value, &value);
        }
    }
}
