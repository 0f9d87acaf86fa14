//! The verdicts on small schemas. The end-to-end tests compare them with a real API server's.

use marline_validate::{Crd, Pattern, Problem, ProblemKind, Version, nearest};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value as Json, json};

fn yaml(text: &str) -> Json {
    serde_saphyr::from_str(text).unwrap()
}

fn definition(spec: Json) -> Json {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "metadata": {"name": "things.example.com"},
        "spec": {
            "group": "example.com",
            "names": {"kind": "Thing", "plural": "things"},
            "scope": "Namespaced",
            "versions": [{
                "name": "v1",
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {
                    "spec": spec,
                    "status": {"type": "object", "required": ["phase"], "properties": {"phase": {"type": "string"}}},
                }}},
            }],
        },
    })
}

fn version(spec: Json) -> Version {
    Crd::parse(&definition(spec)).unwrap().versions.remove(0)
}

fn thing(spec: Json) -> Json {
    json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": spec})
}

fn lines(problems: Vec<Problem>) -> String {
    problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n")
}

#[test]
fn each_keyword_accepts_one_value_and_says_what_is_wrong_with_another() {
    let cases = [
        ("{type: string}", "a", "1", "spec: must be a string, not an integer; put it in quotes"),
        ("{type: integer}", "2.0", "2.5", "spec: must be an integer, not a number"),
        ("{type: string}", "a", "{b: 1}", "spec: must be a string, not an object"),
        (
            "{x-kubernetes-int-or-string: true}",
            "1",
            "true",
            "spec: must be an integer or a string, not a boolean",
        ),
        ("{type: number, enum: [1, 2.5]}", "1.0", "2", "spec: must be one of 1, 2.5"),
        ("{type: integer, minimum: 1, exclusiveMinimum: true}", "2", "1", "spec: must be above 1"),
        ("{type: number, maximum: 1.5}", "1.5", "2", "spec: must be at most 1.5"),
        ("{type: number, multipleOf: 0.1}", "0.3", "0.35", "spec: must be a multiple of 0.1"),
        ("{type: string, maxLength: 2}", "éé", "abc", "spec: must have at most 2 characters"),
        ("{type: string, minLength: 1}", "a", "''", "spec: must not be empty"),
        (r"{type: string, pattern: '^\d$'}", "'1'", "٣", r"spec: must match ^\d$"),
        (
            "{type: string, format: date-time}",
            "2024-02-29T10:00:00.5Z",
            "2023-02-29T10:00:00Z",
            "spec: must have the format date-time",
        ),
        ("{type: array, items: {type: string}}", "[a]", "[a, null]", "spec[1]: must be a string, not null"),
        (
            "{type: array, items: {type: string}, x-kubernetes-list-type: set}",
            "[a, b]",
            "[a, b, a]",
            "spec[2]: repeats item 0",
        ),
        (
            "{type: object, additionalProperties: {type: integer}}",
            "{a.b: 1}",
            "{a.b: x}",
            "spec[\"a.b\"]: must be an integer, not a string",
        ),
        (
            "{type: object, required: [a], properties: {a: {type: string}}}",
            "{a: x}",
            "{a: null}",
            "spec.a: is required",
        ),
        (
            "{type: object, properties: {secretRef: {type: string}}}",
            "{}",
            "{secret_ref: x}",
            "spec.secret_ref: unknown field; did you mean secretRef?",
        ),
        (
            "{type: object, x-kubernetes-preserve-unknown-fields: true, oneOf: [{required: [a]}, {required: [b]}]}",
            "{a: 1}",
            "{}",
            "spec: fits no alternative of oneOf (a: is required, or b: is required)",
        ),
        (
            "{type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}",
            "{apiVersion: v1, kind: Pod, spec: {a: 1}}",
            "{apiVersion: v1}",
            "spec.kind: is required",
        ),
    ];
    for (schema, good, bad, message) in cases {
        let version = version(yaml(schema));
        assert_eq!(lines(version.check(&thing(yaml(good)))), "", "{schema}");
        assert_eq!(lines(version.check(&thing(yaml(bad)))), message);
    }
}

#[test]
fn an_object_is_left_as_it_would_be_stored() {
    let version = version(yaml(
        "{type: object, properties: {
            a: {type: object, default: {}, properties: {b: {type: integer, default: 1}}},
            dropped: {type: string}, defaulted: {type: string, default: x}, kept: {type: string, nullable: true, default: x},
            open: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {closed: {type: object}}}}}",
    ));
    let mut object =
        thing(yaml("{dropped: null, defaulted: null, kept: null, open: {any: 1, closed: {z: 1}}}"));
    object["status"] = json!({});
    assert_eq!(
        lines(version.readmit(&mut object.clone())),
        "spec.open.closed.z: unknown field\nstatus.phase: is required"
    );
    assert_eq!(lines(version.admit(&mut object)), "spec.open.closed.z: unknown field");
    assert_eq!(object, thing(yaml("{a: {b: 1}, defaulted: x, kept: null, open: {any: 1, closed: {}}}")));
}

#[test]
fn metadata_is_checked_too() {
    let paths = |metadata: &str| {
        let problems = version(json!({"type": "object"})).check(&json!({"metadata": yaml(metadata)}));
        problems.iter().map(|problem| problem.path.to_string()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        paths(
            "{generateName: a-, creationTimestamp: null, labels: {a.io/b: ''}, annotations: {A.io/b: ' '}}"
        ),
        ""
    );
    assert_eq!(paths("{lables: {}}"), "metadata.lables metadata.name");
    assert_eq!(paths("{name: a, annotations: {b: true}}"), "metadata.annotations.b");
    assert_eq!(
        paths("{name: A, namespace: a.b, labels: {a: 'b c'}}"),
        "metadata.name metadata.namespace metadata.labels.a"
    );
}

fn with_rule(rule: Json) -> Version {
    let mut schema = yaml(
        "{type: object, properties: {name: {type: string}, namespace: {type: string}, a-b: {type: integer},
          a_b: {type: number}, at: {type: string, format: date-time}, unset: {type: string, nullable: true},
          list: {type: array, items: {type: integer}}, map: {type: object, additionalProperties: {type: string}}}}",
    );
    schema["x-kubernetes-validations"] = json!([rule]);
    version(schema)
}

fn sample() -> Json {
    thing(yaml(
        "{name: héé, namespace: ns, a-b: 1, a_b: 2, at: '2024-01-01T00:00:00Z', unset: null, list: [2, 1], map: {a-b: c}}",
    ))
}

#[test]
fn rules_see_what_the_api_server_shows_them() {
    for rule in [
        "size(self.name) == 3 && self.name.size() == 3",
        "self.namespace == 'ns' && self.__namespace__ == 'ns'",
        "self.a__dash__b == 1 && self.a_b == 2.0 && self.map['a-b'] == 'c'",
        "self.at < timestamp('2025-01-01T00:00:00Z')",
        "!has(self.unset)",
        "(((((((((true))))))))) && self.name != '((((((((((((((((((((.?'",
        &format!("{}1 > 0", "1 + ".repeat(50)),
        r"!self.name.matches('^\\w+$')",
        "self.list.all(x, x > 0) && self.list.sum() == 3 && self.namespace.upperAscii() == 'NS'",
    ] {
        assert_eq!(lines(with_rule(json!({"rule": rule})).check(&sample())), "");
        let opposite = format!("!({rule})");
        let problems = with_rule(json!({"rule": opposite})).check(&sample());
        assert_eq!(lines(problems), format!("spec: must satisfy `{opposite}`"));
    }
}

#[test]
fn a_broken_rule_has_its_message_and_path_and_no_value() {
    let rule = json!({"rule": "false", "message": "no", "messageExpression": "self.name", "fieldPath": ".map['a.b']"});
    assert_eq!(lines(with_rule(rule).check(&sample())), "spec.map[\"a.b\"]: no");
    for (rule, why) in
        [("size(self.unset) > 0", "unset is not set"), ("self.map[self.name] == ''", "a key is missing")]
    {
        let problems = with_rule(json!({"rule": rule})).check(&sample());
        assert_eq!(lines(problems), format!("spec: the rule `{rule}` cannot be evaluated: {why}"));
    }
}

#[test]
fn a_rule_that_needs_what_is_lacking_is_skipped() {
    for rule in [
        "self.list.sortBy(x, x) == [1, 2]",
        "self.list.all(i, x, x > 0)",
        "self.?unset.orValue('') == ''",
        "type(self.name) == string || self.unset == ''",
        "((",
        "!!false",
        "a.B{c: 1} == 1",
        &format!("{}false{}", "(".repeat(1000), ")".repeat(1000)),
        &format!("{}1 < 0", "1 + ".repeat(1000)),
    ] {
        let problems = with_rule(json!({"rule": rule})).check(&sample());
        assert!(
            matches!(&problems[..], [Problem { kind: ProblemKind::Skipped, .. }]),
            "{rule}: {problems:?}"
        );
    }
}

#[test]
fn a_transition_rule_runs_on_a_create_only_if_it_asks_to() {
    let errors = |rule: Json| {
        let version = with_rule(rule);
        (version.check(&sample()).len(), version.readmit(&mut sample()).len())
    };
    assert_eq!(errors(json!({"rule": "self == oldSelf"})), (0, 0));
    assert_eq!(errors(json!({"rule": "self.a_b > oldSelf.a_b"})), (0, 1));
    assert_eq!(errors(json!({"rule": "oldSelf.hasValue()", "optionalOldSelf": true})), (1, 0));
}

#[test]
fn patterns_are_read_as_go_reads_them() {
    for (pattern, good, bad) in [
        (r"^[\w-.]+$", "a-b.c", "é"),
        (r"^[a-c-_]+$", "b-_", "d"),
        (r"^[[\]&&~]+$", "[]&~", "a"),
        (r"^[^]a]$", "b", "]"),
        (r"^{a}{2}x{,1}$", "{a}}x{,1}", "x"),
        (r"^\Qa.b\E\<$", "a.b<", "axb<"),
        (r"^[[:alpha:]\p{Greek}\x30-\x{39}]+$", "aλ5", "-"),
    ] {
        let compiled = Pattern::from(pattern.to_string());
        assert_eq!((compiled.matches(good), compiled.matches(bad)), (Some(true), Some(false)), "{pattern}");
    }
    assert!(Pattern::from("(?=a)".to_string()).syntax_error().unwrap().starts_with("look-around"));
}

#[test]
fn a_definition_that_cannot_be_read_says_where() {
    let problem = Crd::parse(&definition(json!({"additionalProperties": {"required": true}}))).unwrap_err();
    let path = "spec.versions[0].schema.openAPIV3Schema.properties.spec.additionalProperties.required";
    assert_eq!(problem.path.to_string(), path);
}

#[test]
fn only_a_close_name_is_suggested() {
    let known = ["password", "name", "forProvider"];
    assert_eq!(
        ["pasword", "nmae", "for_provider", "login"].map(|name| nearest(name, known)),
        [Some("password"), Some("name"), Some("forProvider"), None]
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_quoted_text_is_a_pattern_for_itself(text in r"[-\[\]{}^&~.a1é ]{0,8}") {
        prop_assert_eq!(Pattern::from(format!(r"^\Q{text}\E$")).matches(&text), Some(true));
    }

    #[test]
    fn any_pattern_either_compiles_or_says_why_not(source in r"[-\\\[\]{}^:,pxdQEé1a]{0,10}") {
        let pattern = Pattern::from(source);
        prop_assert_eq!(pattern.matches("a").is_none(), pattern.syntax_error().is_some());
    }

    #[test]
    fn no_problem_quotes_a_value(tail in "[-.:/T0-9a-fé]{0,30}", format in "date|date-time|duration|uuid4|cidr|mac|isbn") {
        let rules = json!([{"rule": "int(self) > 0"}, {"rule": "{'a': 1}[self] > 0"}]);
        let object = thing(format!("{tail}hunter").into());
        for schema in [json!({"format": format, "maxLength": 2, "enum": ["a"]}), json!({"x-kubernetes-validations": rules})] {
            let said = lines(version(schema).check(&object));
            prop_assert!(!said.is_empty() && !said.contains("hunter"), "{}", said);
        }
    }
}
