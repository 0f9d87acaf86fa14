//! What all of Marline's definitions have in common.

use marline_api::{
    Json,
    resource::{Resource, Scope},
};
use serde_json::json;

use crate::openapi::{object, string};

pub struct Definition<'a> {
    pub resource: &'a Resource,
    /// The served versions, the stored one first. They share one schema, so none needs converting.
    pub versions: &'a [String],
    pub categories: &'a [&'a str],
    pub columns: Vec<Json>,
    pub schema: Json,
}

impl Definition<'_> {
    /// The definition, spelled as the API server stores it, so that comparing the two finds real changes only.
    pub fn build(self) -> Json {
        let Self { resource, versions, categories, mut columns, mut schema } = self;
        let status = &mut schema["properties"]["status"];
        status["type"] = "object".into();
        // kstatus takes an object with no status for current, before any controller has seen it.
        status["default"] = json!({"observedGeneration": -1});
        status["properties"]["observedGeneration"] = json!({"type": "integer", "format": "int64"});
        status["properties"]["conditions"] = conditions();
        columns.push(json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}));
        let version = |name: &String| {
            json!({
                "name": name,
                "served": true,
                "storage": *name == resource.version,
                "schema": {"openAPIV3Schema": schema},
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
            })
        };
        let kind = &resource.kind.name;
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": resource.crd().name, "annotations": {"marline.dev/served-by": "marline"}},
            "spec": {
                "group": resource.kind.group,
                "names": {
                    "kind": kind,
                    "listKind": format!("{kind}List"),
                    "plural": resource.plural,
                    "singular": resource.singular,
                    "categories": categories,
                },
                "scope": if resource.scope == Scope::Cluster { "Cluster" } else { "Namespaced" },
                "conversion": {"strategy": "None"},
                "versions": versions.iter().map(version).collect::<Vec<_>>(),
            },
        })
    }
}

/// A printer column that shows `part` of the condition `type`.
pub fn condition_column(name: &str, r#type: &str, part: &str) -> Json {
    json!({"name": name, "type": "string", "jsonPath": format!(".status.conditions[?(@.type=='{type}')].{part}")})
}

fn conditions() -> Json {
    let fields = json!({
        "type": string(),
        "status": string(),
        "reason": string(),
        "message": string(),
        "observedGeneration": {"type": "integer", "format": "int64"},
        "lastTransitionTime": {"type": "string", "format": "date-time"},
    });
    json!({
        "type": "array",
        "items": object(fields, &["type", "status"]),
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
    })
}
