//! The fields that every resource has.

use std::sync::LazyLock;

use marline_api::names::{is_dns_label, is_dns_subdomain, is_label_value, is_qualified_name};
use serde::Deserialize;
use serde_json::json;

use crate::{Json, keywords, path::Trail, problem::Problem, prune, schema::Schema};

const ANNOTATIONS_LIMIT: usize = 256 << 10;
const WORD: &str = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";

static OBJECT_META: LazyLock<Schema> = LazyLock::new(|| {
    let (string, integer, boolean) =
        (json!({"type": "string"}), json!({"type": "integer"}), json!({"type": "boolean"}));
    let strings = json!({"type": "object", "additionalProperties": {"type": "string", "default": ""}});
    let list = |items: &Json| json!({"type": "array", "items": items});
    let owner = json!({
        "type": "object",
        "required": ["apiVersion", "kind", "name", "uid"],
        "properties": {
            "apiVersion": string, "kind": string, "name": string, "uid": string,
            "controller": boolean, "blockOwnerDeletion": boolean,
        },
    });
    let schema = json!({"type": "object", "properties": {
        "name": string, "generateName": string, "namespace": string, "selfLink": string, "uid": string,
        "resourceVersion": string, "generation": integer, "creationTimestamp": string,
        "deletionTimestamp": string, "deletionGracePeriodSeconds": integer,
        "labels": strings, "annotations": strings, "ownerReferences": list(&owner), "finalizers": list(&string),
        "managedFields": list(&json!({"x-kubernetes-preserve-unknown-fields": true})),
    }});
    Schema::deserialize(schema).expect("the schema of metadata is valid")
});

/// What is wrong with the `metadata` of `object`, which is of a kind whose names are DNS subdomains.
pub fn check_metadata(object: &Json) -> Vec<Problem> {
    let mut problems = Vec::new();
    check(object, &Trail::Root, &mut problems);
    problems
}

/// Checks a resource at the root, which needs a name, or an embedded one, which needs its type.
pub fn check(resource: &Json, at: &Trail, problems: &mut Vec<Problem>) {
    let is_root = at.is_root();
    for name in ["apiVersion", "kind"].into_iter().filter(|_| !is_root) {
        match resource.get(name) {
            None => problems.push(Problem::missing(&at.key(name))),
            Some(Json::String(text)) if !text.is_empty() => {}
            Some(_) => problems.push(Problem::invalid(&at.key(name), "must be a string that is not empty")),
        }
    }
    let at = at.key("metadata");
    let mut metadata = resource["metadata"].clone();
    if !metadata.is_null() {
        prune::settle(&OBJECT_META, &mut metadata, &at, prune::Mode::default(), problems);
        if !keywords::check(&OBJECT_META, &metadata, &at, problems) {
            return;
        }
    }
    let text = |name: &str| metadata[name].as_str().filter(|text| !text.is_empty());
    match text("name") {
        None if is_root && text("generateName").is_none() => problems.push(Problem::missing(&at.key("name"))),
        Some(name) if is_root && !is_dns_subdomain(name) => {
            let message = "must be at most 253 lower-case letters, digits, '-' or '.', \
                           with a letter or digit at each end and around each '.'";
            problems.push(Problem::invalid(&at.key("name"), message));
        }
        _ => {}
    }
    if text("namespace").is_some_and(|namespace| !is_dns_label(namespace)) {
        let message =
            "must be at most 63 lower-case letters, digits or '-', with a letter or digit at each end";
        problems.push(Problem::invalid(&at.key("namespace"), message));
    }
    labels_and_annotations(&metadata, &at, problems);
}

fn labels_and_annotations(metadata: &Json, at: &Trail, problems: &mut Vec<Problem>) {
    let entries = |name: &str| {
        let entries = metadata[name].as_object().into_iter().flatten();
        entries.map(|(key, value)| (key, value.as_str().unwrap_or_default()))
    };
    let bad_key = |at: &Trail| {
        Problem::invalid(at, format!("the key must be {WORD}, after an optional domain and '/'"))
    };
    let (labels, annotations) = (at.key("labels"), at.key("annotations"));
    for (key, value) in entries("labels") {
        problems.extend((!is_qualified_name(key)).then(|| bad_key(&labels.key(key))));
        if !is_label_value(value) {
            problems.push(Problem::invalid(&labels.key(key), format!("must be {WORD}")));
        }
    }
    for (key, _) in entries("annotations").filter(|(key, _)| !is_qualified_name(&key.to_lowercase())) {
        problems.push(bad_key(&annotations.key(key)));
    }
    if entries("annotations").map(|(key, value)| key.len() + value.len()).sum::<usize>() > ANNOTATIONS_LIMIT {
        problems.push(Problem::invalid(&annotations, "must take at most 256 KiB in all"));
    }
}
