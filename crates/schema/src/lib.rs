//! CustomResourceDefinitions: those of Marline's own kinds, and those made from a provider's schema.

mod config;
mod crd;
mod form;
mod managed;
mod openapi;

use marline_api::{
    Json, catalog::Catalog, provider, resource::Resource, rule, status::READY, templated_secret,
};
use serde_json::json;

use crate::crd::Definition;
pub use crate::form::fields;

/// The definitions of the kinds that Marline always serves.
pub fn builtin_crds() -> [Json; 3] {
    let define = |resource: Resource, schema: &str, mut columns: Vec<Json>| {
        columns.extend([
            crd::condition_column("Ready", READY, "status"),
            crd::condition_column("Reason", READY, "reason"),
        ]);
        let schema = serde_saphyr::from_str(schema).expect("the built-in schemas are valid YAML");
        let versions = [resource.version.clone()];
        Definition { resource: &resource, versions: &versions, categories: &["marline"], columns, schema }
            .build()
    };
    let source = [
        json!({"name": "Source", "type": "string", "jsonPath": ".spec.source"}),
        json!({"name": "Version", "type": "string", "jsonPath": ".spec.version"}),
    ];
    let counts = [
        json!({"name": "Kind", "type": "string", "jsonPath": ".spec.target.kind"}),
        json!({"name": "Nudge", "type": "boolean", "jsonPath": ".spec.nudge"}),
        json!({"name": "Protect", "type": "boolean", "jsonPath": ".spec.protect"}),
        json!({"name": "Objects", "type": "integer", "jsonPath": ".status.objects"}),
        json!({"name": "Broken", "type": "integer", "jsonPath": ".status.brokenReferences"}),
    ];
    [
        define(templated_secret::resource(), include_str!("../builtin/templatedsecrets.yaml"), Vec::new()),
        define(provider::resource(), include_str!("../builtin/providers.yaml"), source.into()),
        define(rule::resource(), include_str!("../builtin/referencerules.yaml"), counts.into()),
    ]
}

/// The definition of `resource`, which is one of [`Catalog::resources`].
pub fn provider_crd(catalog: &Catalog, resource: &Resource) -> Json {
    match catalog.types.iter().find(|ty| ty.resource(resource.scope) == resource) {
        Some(ty) => managed::crd(catalog, ty, resource.scope),
        None => config::crd(catalog, resource),
    }
}
