//! The definition of a managed kind.

use marline_api::{
    Json,
    catalog::{Catalog, ManagedType},
    form::{Field, Input, Secrecy, Type},
    resource::Scope,
    status::{READY, SYNCED},
};
use serde_json::json;

use crate::{
    crd::{Definition, condition_column},
    openapi::{
        Part, Writer, id_fields, list, map, name_string, object, one_of, reference_policy, string, with,
    },
};

pub fn crd(catalog: &Catalog, ty: &ManagedType, scope: Scope) -> Json {
    let versions = ty.versions(scope);
    let writer = Writer { either_shape: versions.len() > 1, ..Writer::new(&ty.fields, scope) };
    let part = |part, description| {
        with(Writer { part, ..writer }.object(&ty.fields), json!({"description": description}))
    };

    let mut spec = with(
        object(common_spec(scope), &["forProvider"]),
        json!({"description": "What should exist outside."}),
    );
    spec["properties"]["forProvider"] = part(Part::Arguments, "The arguments that are enforced.");
    spec["properties"]["initProvider"] =
        part(Part::Initial, "The arguments of forProvider, used at creation only.");
    let rules: Vec<Json> = ty.fields.iter().filter_map(|field| required_rule(field, writer)).collect();
    if !rules.is_empty() {
        spec["x-kubernetes-validations"] = rules.into();
    }

    let status = json!({
        "atProvider": part(Part::Status, "What exists outside, without its secret values."),
        "stamp": with(
            object(json!({"version": {"type": "integer"}, "inputs": map(string())}), &[]),
            json!({"description": "Digests of the Secret keys whose values the outside has confirmed."}),
        ),
        "confirms": with(
            list(string()),
            json!({"description": "The Secret keys whose other readers wait until this resource has their value."}),
        ),
        "references": with(
            list(object(with(id_fields(), json!({"field": string(), "value": string()})), &[])),
            json!({"description": "What each reference and selector resolved to."}),
        ),
        "connectionSecret": with(object(id_fields(), &[]), json!({"description": "The connection Secret last written."})),
        "lastHandledReconcileAt": string(),
    });
    let description =
        if ty.description.is_empty() { format!("Manages a {}.", ty.name) } else { ty.description.clone() };
    let schema = object(json!({"spec": spec, "status": object(status, &[])}), &["spec"]);
    let columns = vec![
        condition_column("Synced", SYNCED, "status"),
        condition_column("Ready", READY, "status"),
        json!({"name": "External-Name", "type": "string", "jsonPath": r".metadata.annotations.crossplane\.io/external-name"}),
        with(condition_column("Reason", SYNCED, "reason"), json!({"priority": 1})),
    ];
    let categories = ["crossplane", "managed", "marline", &catalog.category()];
    let schema = with(schema, json!({"description": description}));
    Definition { resource: ty.resource(scope), versions, categories: &categories, columns, schema }.build()
}

/// The fields that Crossplane gives every managed resource of a scope.
fn common_spec(scope: Scope) -> Json {
    let policies = with(
        list(one_of(&["Observe", "Create", "Update", "Delete", "LateInitialize", "*"])),
        json!({
            "description": "What Marline may do outside. An empty list pauses the resource.",
            "default": ["*"],
            "maxItems": 6,
            "x-kubernetes-validations": [{
                "rule": "size(self) == 0 || '*' in self || 'Observe' in self",
                "message": "a list of policies must include Observe",
            }],
        }),
    );
    let (name, about_config) = (name_string(), "The config to reach the outside system with.");
    let about_connection = json!({"description": "The Secret to write the resource's secret values to."});
    match scope {
        Scope::Cluster => json!({
            "managementPolicies": policies,
            "deletionPolicy": with(
                one_of(&["Orphan", "Delete"]),
                json!({"default": "Delete", "description": "Whether deleting this object deletes the resource."}),
            ),
            "providerConfigRef": with(
                object(json!({"name": name, "policy": reference_policy()}), &["name"]),
                json!({"default": {"name": "default"}, "description": about_config}),
            ),
            "writeConnectionSecretToRef":
                with(object(json!({"name": name, "namespace": name}), &["name", "namespace"]), about_connection),
        }),
        Scope::Namespaced => json!({
            "managementPolicies": policies,
            "providerConfigRef": with(
                object(json!({"kind": one_of(&["ProviderConfig", "ClusterProviderConfig"]), "name": name}), &["kind", "name"]),
                json!({"default": {"kind": "ClusterProviderConfig", "name": "default"}, "description": about_config}),
            ),
            "writeConnectionSecretToRef": with(object(json!({"name": name}), &["name"]), about_connection),
        }),
    }
}

/// A required argument may be set in any of its ways, in either part, and need not be set to observe.
fn required_rule(field: &Field, writer: Writer) -> Option<Json> {
    let is_typed = |mut ty: &Type| {
        while let Type::List(item) | Type::Set(item) | Type::Map(item) = ty {
            ty = item;
        }
        match ty {
            Type::Any => false,
            Type::Object(_) => !writer.either_shape,
            _ => true,
        }
    };
    // CEL sees neither untyped fields nor names that are no identifiers; the provider checks those.
    let is_visible = field.name.starts_with(char::is_alphabetic)
        && (field.secrecy == Secrecy::Secret || is_typed(&field.ty));
    if field.input != Input::Required || !is_visible {
        return None;
    }
    let mut ways = Vec::new();
    ways.extend((field.secrecy != Secrecy::Secret).then(|| field.name.clone()));
    ways.extend((field.secrecy != Secrecy::Public).then(|| field.secret_ref()));
    ways.extend(field.target.iter().flat_map(|_| [field.resource_ref(), field.selector()]));
    let any_in = |part: &str| {
        let escape = |name: &String| {
            if marline_api::names::CEL_RESERVED.contains(&name.as_str()) {
                format!("__{name}__")
            } else {
                name.clone()
            }
        };
        ways.iter().map(|name| format!("has(self.{part}.{})", escape(name))).collect::<Vec<_>>().join(" || ")
    };
    let writes = "'*' in self.managementPolicies || 'Create' in self.managementPolicies || 'Update' in self.managementPolicies";
    Some(json!({
        "rule": format!("!({writes}) || {} || (has(self.initProvider) && ({}))", any_in("forProvider"), any_in("initProvider")),
        "message": format!("spec.forProvider.{} is a required parameter", ways[0]),
    }))
}
