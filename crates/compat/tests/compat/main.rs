//! The verdicts on small definitions. The end-to-end tests compare them with a real API server's.

mod diff;
mod lint;

use serde_json::{Value as Json, json};

fn yaml(text: &str) -> Json {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// An object with those fields and further keywords, both in YAML.
fn object(fields: &str, more: &str) -> String {
    format!("{{type: object, properties: {{{fields}}}, {more}}}")
}

/// A definition whose one version has that schema.
fn definition(schema: &str) -> Json {
    let version = json!({
        "name": "v1", "served": true, "storage": true,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": yaml(schema)},
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "things.example.com"},
        "spec": {"group": "example.com", "names": {"kind": "Thing", "plural": "things"}, "scope": "Namespaced", "versions": [version]},
    })
}

fn with_spec(spec: &str) -> Json {
    definition(&object(&format!("spec: {spec}"), ""))
}
