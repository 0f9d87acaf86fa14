use marline_compat::lint;
use serde_json::Value as Json;

use crate::{object, with_spec};

const PARTS: &str = "name: {type: string, minLength: 1}, key: {type: string, minLength: 1}";

fn found(definition: &Json) -> String {
    lint(definition)
        .iter()
        .map(|finding| format!("{} {:?}", finding.path, finding.check))
        .collect::<Vec<_>>()
        .join("; ")
}

/// The findings for a spec that has `fields` and one more.
fn in_spec(fields: &str) -> String {
    found(&with_spec(&object(&format!("{fields}, other: {{type: string}}"), "")))
}

fn whole() -> String {
    object(PARTS, "required: [name, key]")
}

#[test]
fn a_secret_reference_needs_its_name_and_key() {
    let reference = |fields: &str, more: &str| in_spec(&format!("aSecretRef: {}", object(fields, more)));
    assert_eq!(reference(PARTS, "required: [name, key]"), "");
    assert_eq!(reference(PARTS, "required: [name]"), "spec.aSecretRef.key OptionalNameOrKey");
    let both = "spec.aSecretRef.name OptionalNameOrKey; spec.aSecretRef.name EmptyAllowed";
    assert_eq!(reference("name: {type: string, default: ''}", ""), both);
    assert_eq!(reference("name: {type: string}", "required: [name]"), "spec.aSecretRef.name EmptyAllowed");
    let listed = format!("tlsSecretRefs: {{type: array, items: {}}}", object(PARTS, "required: [key]"));
    assert_eq!(in_spec(&listed), "spec.tlsSecretRefs[*].name OptionalNameOrKey");

    assert_eq!(reference("name: {type: string, default: a, pattern: '.'}", ""), "");
    assert_eq!(reference(&format!("{PARTS}, selector: {{type: object}}"), "required: [key]"), "");
    assert_eq!(reference(PARTS, "x-kubernetes-validations: [{rule: has(self.name) && has(self.key)}]"), "");
    assert_eq!(reference(PARTS, "title: not a Secret reference"), "");
    assert_eq!(in_spec(&format!("configMapRef: {}, secretRef: {{type: string}}", object(PARTS, ""))), "");
    let above = |rule: &str| {
        let fields = format!("secretRef: {}, name: {{type: string}}", object(PARTS, "required: [key]"));
        found(&with_spec(&object(&fields, &format!("x-kubernetes-validations: [{{rule: {rule}}}]"))))
    };
    assert_eq!(above("has(self.secretRef.name)"), "");
    assert_eq!(above("has(self.secretRef) || has(self.name)"), "spec.secretRef.name OptionalNameOrKey");
}

#[test]
fn a_cluster_scoped_kind_needs_the_namespace_too() {
    let found = |namespace: &str, required: &str| {
        let reference = object(
            &format!("{PARTS}, namespace: {namespace}"),
            &format!("required: [name, key, {required}]"),
        );
        let mut definition = with_spec(&object(&format!("secretRef: {reference}"), "required: [secretRef]"));
        definition["spec"]["scope"] = "Cluster".into();
        found(&definition)
    };
    assert_eq!(found("{type: string}", ""), "spec.secretRef.namespace OptionalNamespace");
    assert_eq!(found("{type: string}", "namespace") + &found("{type: string, default: a}", ""), "");
}

#[test]
fn a_wrapper_needs_its_only_member() {
    let wrapper =
        |more: &str| in_spec(&format!("configFrom: {}", object(&format!("secretKeyRef: {}", whole()), more)));
    assert_eq!(wrapper(""), "spec.configFrom.secretKeyRef HollowWrapper");
    for demand in [
        "required: [secretKeyRef]",
        "minProperties: 1",
        "oneOf: [{required: [secretKeyRef]}]",
        "x-kubernetes-validations: [{rule: has(self.secretKeyRef)}]",
    ] {
        assert_eq!(wrapper(demand), "", "{demand}");
    }
}

#[test]
fn nothing_is_required_under_init_provider_but_the_parts_of_what_is_optional() {
    let initial = |fields: &str, more: &str| in_spec(&format!("initProvider: {}", object(fields, more)));
    let reference = format!("valueSecretRef: {}", whole());
    assert_eq!(initial(&reference, ""), "");
    assert_eq!(
        initial(&reference, "required: [valueSecretRef]"),
        "spec.initProvider.valueSecretRef RequiredInInitProvider"
    );
    assert_eq!(initial(&format!("rules: {{type: array, items: {}}}", whole()), ""), "");
    let block = format!("block: {}", object(PARTS, "required: [name]"));
    assert_eq!(initial(&block, ""), "spec.initProvider.block.name RequiredInInitProvider");
    let required = with_spec(&object("initProvider: {type: object}", "required: [initProvider]"));
    assert_eq!(found(&required), "spec.initProvider RequiredInInitProvider");
}

#[test]
fn a_finding_says_where_it_stands_in_the_definition() {
    let findings = lint(&with_spec("{type: array, items: {type: string, minLenght: 1}}"));
    assert_eq!(
        findings[0].location,
        "spec.versions[0].schema.openAPIV3Schema.properties.spec.items.minLenght"
    );
    assert_eq!(findings[0].message, "`minLenght` is no keyword of a schema; did you mean minLength?");
}
