//! What holds for any value.

use marline_template::jinja::Quick;
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

/// Bytes of all sorts, among them the characters that stand in for bytes.
fn any_bytes() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![any::<Vec<u8>>(), "[aé\u{10ff7f}-\u{10ffff}]{0,8}".prop_map(String::into_bytes)]
}

/// Text that YAML or JSON could take for something else.
fn any_text() -> impl Strategy<Value = String> {
    let tricky = r#"(no|on|y|null|~|true|0x1|0o7|1e3|1_0|\.inf|0|12|-|---|: |:|#| |\n|\r|\t|'|"|\\|\[|\{|&|\*|!|\||>|%|@|é|\x00|\x{85}|\x{feff}|\x{2028}){0,4}"#;
    prop_oneof![tricky, "[ -~]{0,200}"]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn bytes_survive_every_way_of_passing_them_on(value in any_bytes()) {
        for text in [
            "é{{ db.v }}",
            "{{ 'é' ~ db.v }}",
            "{{ ['é', db.v] | join }}",
            "{% macro m(x) %}é{{ x }}{% endmacro %}{% set s %}{{ m(db.v) }}{% endset %}{{ s }}",
            "{{ ('é' ~ db.v) | b64encode | b64decode }}",
            "{{ ('é' ~ db.v) | urlencode | urldecode }}",
        ] {
            prop_assert_eq!(bytes(text, &value), ["é".as_bytes(), &value].concat(), "{}", text);
        }
    }

    #[test]
    fn text_survives_json_and_yaml(value in any_text()) {
        for text in [
            "{{ db.v | tojson | fromjson }}",
            "{{ ({'a': [db.v]} | toyaml | fromyaml).a[0] }}",
            "{{ (('a: ' ~ (db.v | toyaml)) | fromyaml).a }}",
        ] {
            prop_assert_eq!(&render(text, &value), &value, "{}", text);
        }
    }

    #[test]
    fn any_template_ends_and_engines_agree(
        text in r"(\{\{|\}\}|\{% if |\{% endif %\}|%\}|db|gone|\.v|\.x|\|trim|\|nope|~|'é'|\(|\)|\[|\]| |\n|\{\{ db\.v \}\}){0,12}"
    ) {
        let job = job(&text, b"x");
        let (quick, full) = (run(&mut Quick, &job), run(&mut InProcess, &job));
        let is_declined = matches!(quick, Err(Error { cause: Cause::NotRun(_), .. }));
        prop_assert!(is_declined || quick == full);
    }
}
