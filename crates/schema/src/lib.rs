//! CustomResourceDefinitions: those of Marline's own kinds, and those made from a provider's schema.

mod config;
mod crd;
mod form;
mod managed;
mod openapi;

use marline_api::{
    Json, catalog::Catalog, provider, resource::Resource, rule, status::READY, templated_secret,
};
use marline_refs::Kind;
use serde_json::json;

use crate::crd::Definition;
pub use crate::form::fields;

/// A kind that Marline always serves.
struct Builtin {
    resource: fn() -> Resource,
    schema: &'static str,
    /// The name, type and path of each printer column besides those of `Ready`.
    columns: &'static [[&'static str; 3]],
}

const BUILTINS: [Builtin; 3] = [
    Builtin {
        resource: templated_secret::resource,
        schema: include_str!("../builtin/templatedsecrets.yaml"),
        columns: &[],
    },
    Builtin {
        resource: provider::resource,
        schema: include_str!("../builtin/providers.yaml"),
        columns: &[["Source", "string", ".spec.source"], ["Version", "string", ".spec.version"]],
    },
    Builtin {
        resource: rule::resource,
        schema: include_str!("../builtin/referencerules.yaml"),
        columns: &[
            ["Kind", "string", ".spec.target.kind"],
            ["Nudge", "boolean", ".spec.nudge"],
            ["Protect", "boolean", ".spec.protect"],
            ["Objects", "integer", ".status.objects"],
            ["Broken", "integer", ".status.brokenReferences"],
        ],
    },
];

impl Builtin {
    fn crd(&self) -> Json {
        let resource = (self.resource)();
        let own = self
            .columns
            .iter()
            .map(|[name, r#type, path]| json!({"name": name, "type": r#type, "jsonPath": path}));
        let ready = [
            crd::condition_column("Ready", READY, "status"),
            crd::condition_column("Reason", READY, "reason"),
        ];
        let columns = own.chain(ready).collect();
        let schema = serde_saphyr::from_str(self.schema).expect("the built-in schemas are valid YAML");
        let versions = [resource.version.clone()];
        Definition { resource: &resource, versions: &versions, categories: &["marline"], columns, schema }
            .build()
    }
}

/// The definitions of the kinds that Marline always serves.
pub fn builtin_crds() -> [Json; 3] {
    BUILTINS.each_ref().map(Builtin::crd)
}

/// The definition of `kind`, if it is one of those. It spares the work of making the others.
pub fn builtin_crd(kind: &Kind) -> Option<Json> {
    BUILTINS.iter().find(|builtin| (builtin.resource)().kind == *kind).map(Builtin::crd)
}

/// The definition of `resource`, which is one of [`Catalog::resources`].
pub fn provider_crd(catalog: &Catalog, resource: &Resource) -> Json {
    let mut crd = match catalog.types.iter().find(|ty| ty.resource(resource.scope) == resource) {
        Some(ty) => managed::crd(catalog, ty, resource.scope),
        None => config::crd(catalog, resource),
    };
    crd["spec"]["names"]["listKind"] = catalog.list_kind(resource).into();
    crd
}
