use marline_compat::{Change, diff, harms};
use marline_validate::{Crd, Pattern};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value as Json, json};

use crate::{definition, object, with_spec, yaml};

/// The breaking changes, each as its path, class and effects.
fn breaks(old: &Json, new: &Json) -> String {
    let changes = diff(Some(&Crd::parse(old).unwrap()), Some(&Crd::parse(new).unwrap()));
    let line = |change: &Change| {
        format!("{} {:?} {:?} {:?}", change.path, change.class, change.stored, change.manifests)
    };
    changes
        .iter()
        .filter(|change| change.is_breaking())
        .map(line)
        .collect::<Vec<_>>()
        .join("; ")
        .trim()
        .into()
}

fn spec_breaks(old: &str, new: &str) -> String {
    breaks(&with_spec(old), &with_spec(new))
}

fn with_rules(fields: &str, rules: &[&str]) -> String {
    let rules: Json = rules.iter().map(|rule| json!({"rule": rule})).collect();
    object(fields, &format!("x-kubernetes-validations: {rules}"))
}

const A: &str = "a: {type: string}";
const AB: &str = "a: {type: string}, b: {type: string}";
const OPEN: &str = "x-kubernetes-preserve-unknown-fields: true";
const LIST: &str = "type: array, items: {type: string}";

#[test]
fn a_tighter_value_breaks_and_the_way_back_does_not() {
    for (base, looser, tighter, class) in [
        ("type: string", "enum: [a, b]", "enum: [a]", "Enum"),
        ("type: string", "", "enum: [a]", "Enum"),
        ("type: number", "minimum: 1", "minimum: 1, exclusiveMinimum: true", "Bound"),
        ("type: integer", "maximum: 5", "maximum: 4", "Bound"),
        ("type: integer", "multipleOf: 2", "multipleOf: 4", "Bound"),
        ("type: string", "", "minLength: 1", "Bound"),
        ("type: string", "maxLength: 3", "maxLength: 2", "Bound"),
        (LIST, "minItems: 1", "minItems: 2", "Bound"),
        (LIST, "", "maxItems: 9", "Bound"),
        ("type: object", "", "minProperties: 1", "Bound"),
        ("type: object", "maxProperties: 2", "maxProperties: 1", "Bound"),
        ("type: string", "", "pattern: a", "Pattern"),
        ("type: string", "pattern: '^[a-z0-9]+$'", "pattern: '^[a-z]+$'", "Pattern"),
        ("type: string", "", "format: uuid", "Format"),
        ("type: string", "", "allOf: [{minLength: 1}]", "Alternatives"),
        ("type: string", "", "oneOf: [{minLength: 1}]", "Alternatives"),
        ("type: string", "anyOf: [{minLength: 3}, {enum: [a]}]", "anyOf: [{minLength: 3}]", "Alternatives"),
        ("type: string", "", "not: {enum: [a]}", "Alternatives"),
        ("type: string", "", "x-kubernetes-validations: [{rule: size(self) > 1}]", "Rule"),
    ] {
        let (looser, tighter) = (format!("{{{base}, {looser}}}"), format!("{{{base}, {tighter}}}"));
        assert_eq!(spec_breaks(&looser, &tighter), format!("spec {class} Ratcheted Refused"), "{tighter}");
        assert_eq!(spec_breaks(&tighter, &looser), "", "{looser}");
    }
}

#[test]
fn each_other_change_to_a_schema_says_whom_it_breaks() {
    let list = |more: &str| format!("{{{LIST}, {more}}}");
    let within =
        |inner: String| format!("{{type: array, items: {{type: object, additionalProperties: {inner}}}}}");
    for (old, new, expected) in [
        (object(A, ""), object(A, "required: [a]"), "spec.a Required Ratcheted Refused"),
        (
            within(object(A, "")),
            within(object(AB, "required: [b]")),
            "spec[*].*.b Required Ratcheted Refused",
        ),
        (object(AB, ""), object(A, ""), "spec.b FieldRemoved Erased Pruned"),
        (object(A, ""), object("a: {type: integer}", ""), "spec.a Type Unappliable Refused"),
        ("{type: number}".into(), "{type: integer}".into(), "spec Type Unappliable Refused"),
        (
            object(A, ""),
            object("a: {type: string, default: x}", ""),
            "spec.a Default Defaulted Reinterpreted",
        ),
        (
            "{type: string, default: x}".into(),
            "{type: string, default: z}".into(),
            "spec Default Unaffected Reinterpreted",
        ),
        (
            "{type: string, default: x}".into(),
            "{type: string}".into(),
            "spec Default Unaffected Reinterpreted",
        ),
        ("{type: string, nullable: true}".into(), "{type: string}".into(), "spec Nullable Erased Pruned"),
        (
            "{type: string, default: x}".into(),
            "{type: string, default: x, nullable: true}".into(),
            "spec Nullable Unaffected Reinterpreted",
        ),
        (list(""), list("x-kubernetes-list-type: set"), "spec ListType Unaffected Refused"),
        (list("x-kubernetes-list-type: set"), list(""), "spec ListType Unaffected Reinterpreted"),
        (object(A, OPEN), object(A, ""), "spec UnknownFields Erased Pruned"),
        (object(A, OPEN), object(AB, OPEN), "spec.b Type Unappliable Refused"),
        (object(A, ""), with_rules(A, &["self.a != 'x'"]), "spec Rule Stuck Refused"),
        (object(A, ""), with_rules(A, &["!has(self.a) || self.a != 'x'"]), "spec Rule Ratcheted Refused"),
        (object(A, ""), with_rules(A, &["self == oldSelf"]), "spec Rule Restricted Unaffected"),
        (object(A, ""), with_rules(A, &["self != oldSelf"]), "spec Rule Stuck Unaffected"),
        (
            with_rules(AB, &["has(self.a) || has(self.b)"]),
            with_rules(AB, &["has(self.a)"]),
            "spec Rule Ratcheted Refused",
        ),
        (
            with_rules(AB, &["!has(self.a)"]),
            with_rules(AB, &["!has(self.a) == has(self.b)"]),
            "spec Rule Ratcheted Refused",
        ),
        (
            object(A, "maxProperties: 1"),
            object(&format!("{A}, b: {{type: string, default: x}}"), "maxProperties: 1"),
            "spec.b FieldAdded Ratcheted Refused",
        ),
    ] {
        assert_eq!(spec_breaks(&old, &new), expected, "{new}");
    }
}

#[test]
fn compatible_changes_raise_no_alarm() {
    let same_type = |ty: &str, old: &str, new: &str| (format!("{{{ty}, {old}}}"), format!("{{{ty}, {new}}}"));
    for (old, new) in [
        (object(A, ""), object(AB, "")),
        (object(A, ""), object(&format!("{A}, b: {}", object(A, "required: [a]")), "")),
        (object(A, ""), object("a: {type: string, default: x}", "required: [a]")),
        (object(A, ""), object(&format!("{A}, b: {{type: string, default: x}}"), "required: [b]")),
        (object(A, "required: [a]"), object(A, "")),
        (object(AB, ""), object(A, OPEN)),
        (object(A, ""), "{type: object, additionalProperties: {type: string}}".into()),
        ("{type: integer}".into(), "{type: number}".into()),
        (
            "{type: string}".into(),
            "{x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}".into(),
        ),
        (format!("{{{LIST}}}"), format!("{{{OPEN}}}")),
        same_type(
            "type: string",
            "description: a",
            "description: b, nullable: true, minLength: 0, format: unheard-of",
        ),
        same_type("type: string", "enum: [a, b]", "enum: [b, a], maxLength: 1, pattern: '^[a-z]$'"),
        same_type(
            "type: integer",
            "minimum: 0, exclusiveMinimum: true",
            "minimum: 1, multipleOf: 1, format: int64",
        ),
        same_type(LIST, "", "x-kubernetes-list-type: atomic"),
        (object(A, "oneOf: [{required: [a]}]"), object(AB, "oneOf: [{required: [b]}, {required: [a]}]")),
        (with_rules(A, &["self.a=='x y'"]), with_rules(A, &["( self.a ==\n 'x y' )"])),
        (with_rules(A, &["size(self.a) > 1"]), with_rules(AB, &["has(self.b) || size(self.a) > 1"])),
        (
            object(A, ""),
            with_rules(AB, &["!(has(self.a) && has(self.b))", "has(self.b) ? self.b != '?:' : true"]),
        ),
    ] {
        assert_eq!(spec_breaks(&old, &new), "", "{new}");
    }
}

#[test]
fn the_root_is_never_forgiven_and_no_manifest_has_a_status() {
    let root = |fields: &str, more: &str| definition(&object(fields, more));
    assert_eq!(breaks(&root(A, ""), &root(A, "required: [a, metadata]")), "a Required Stuck Refused");
    assert_eq!(breaks(&root(A, ""), &definition(&with_rules(A, &["has(self.a)"]))), "Rule Stuck Refused");
    let status = |more: &str| root(&format!("status: {}", object(A, more)), "");
    assert_eq!(breaks(&status(""), &status("required: [a]")), "status.a Required Ratcheted Unaffected");
    let declared = root(
        "kind: {type: string}, metadata: {type: object, properties: {name: {type: string, maxLength: 9}}}",
        "",
    );
    assert_eq!(breaks(&root("", ""), &declared), "metadata.name Bound Ratcheted Refused");
    assert_eq!(breaks(&declared, &root("", "")), "");
}

/// Stores `v1`, and also serves `v2`, which lacks `spec.b`.
fn two_versions() -> Json {
    let mut crd = with_spec(&object(AB, ""));
    let mut second = with_spec(&object(A, ""))["spec"]["versions"][0].take();
    (second["name"], second["storage"]) = ("v2".into(), false.into());
    crd["spec"]["versions"].as_array_mut().unwrap().push(second);
    crd
}

fn move_storage(spec: &mut Json) {
    (spec["versions"][0]["storage"], spec["versions"][1]["storage"]) = (false.into(), true.into());
}

#[test]
fn changes_around_the_schemas_are_found() {
    let after = |edit: fn(&mut Json)| {
        let mut new = two_versions();
        edit(&mut new["spec"]);
        breaks(&two_versions(), &new)
    };
    assert_eq!(after(|spec| spec["scope"] = "Cluster".into()), "Scope Blocking Unaffected");
    assert_eq!(after(|spec| spec["names"]["kind"] = "Other".into()), "Kind Blocking Unaffected");
    assert_eq!(after(|spec| spec["versions"][0]["name"] = "v3".into()), "Version Blocking NotFound");
    assert_eq!(after(|spec| spec["versions"][1]["name"] = "v3".into()), "Version Unaffected NotFound");
    assert_eq!(after(|spec| spec["versions"][1]["served"] = false.into()), "Version Unaffected NotFound");
    assert_eq!(
        after(|spec| spec["versions"][1]["subresources"] = json!({})),
        "Subresource Unreachable Unaffected"
    );
    assert_eq!(after(move_storage), "spec.b Storage Erased Pruned");
    let convert = |spec: &mut Json| {
        move_storage(spec);
        spec["conversion"] = json!({"strategy": "Webhook"});
    };
    assert_eq!(after(convert), "");
    let require =
        |spec: &mut Json| spec["versions"][1]["schema"]["openAPIV3Schema"]["required"] = json!(["spec"]);
    assert_eq!(after(require), "spec Required Stuck Refused");
}

#[test]
fn a_stored_object_is_harmed_only_by_what_is_new() {
    let harmed = |old: &Json, new: &Json, spec: &str| {
        let (old, new) = (Crd::parse(old).unwrap(), Crd::parse(new).unwrap());
        let harms = harms(&old.versions[0], &new, &json!({"metadata": {"name": "a"}, "spec": yaml(spec)}));
        harms
            .iter()
            .map(|harm| format!("{harm}{}", if harm.is_blank { " (blank)" } else { "" }))
            .collect::<Vec<_>>()
    };
    let old = with_spec(&object(AB, "required: [c]"));
    let new = with_spec(&object("a: {type: string, minLength: 1}", "required: [c]"));
    assert_eq!(harmed(&old, &new, "{a: x}"), [""; 0]);
    assert_eq!(harmed(&old, &new, "{a: '', b: x}"), ["spec.b: would be erased", "spec.a: must not be empty"]);
    assert_eq!(
        harmed(&old, &new, "{a: '', b: ''}"),
        ["spec.b: would be erased (blank)", "spec.a: must not be empty (blank)"]
    );
    let mut moved = two_versions();
    move_storage(&mut moved["spec"]);
    assert_eq!(harmed(&two_versions(), &moved, "{b: x}"), ["spec.b: would be erased"]);
}

/// Every text of up to four of `a`, `b` and `c`.
fn texts() -> impl Iterator<Item = String> {
    (0..256_usize).map(|n| (0..4).map(|place| ["", "a", "b", "c"][n >> (2 * place) & 3]).collect())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_pattern_is_compatible_only_if_it_matches_all_that_the_old_one_did(
        patterns in [r"\^?((a|b|\[ab\]|\(a\|bc\))[*?]?){1,2}\$?"; 2],
    ) {
        let [old, new] = patterns.clone().map(Pattern::from);
        let is_narrower = texts().any(|text| old.matches(&text) > new.matches(&text));
        let [old, new] = patterns.map(|pattern| json!({"type": "string", "pattern": pattern}).to_string());
        prop_assert_eq!(!spec_breaks(&old, &new).is_empty(), is_narrower);
    }

    #[test]
    fn any_text_can_be_compared_as_a_rule(old in r#"[()!|&?:'"\\ aé.]{0,12}"#, new in r#"(self\.|[()!|&?:'"\\ aé.]){0,12}"#) {
        let (old, both) = (with_rules(A, &[&old]), with_rules(A, &[&old, &new]));
        prop_assert!(spec_breaks(&old, &both).matches("Rule").count() <= 1);
        prop_assert_eq!(spec_breaks(&both, &old), "");
    }
}
