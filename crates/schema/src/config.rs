//! The definition of a ProviderConfig or ClusterProviderConfig.

use marline_api::{
    Json,
    catalog::Catalog,
    config::NAMED_SECRETS,
    form::Type,
    resource::{Resource, Scope},
    status::READY,
};
use serde_json::json;

use crate::{
    crd::{Definition, condition_column},
    openapi::{Writer, any, id_fields, list, name_string, object, one_of, string, with},
};

pub fn crd(catalog: &Catalog, resource: &Resource) -> Json {
    let mapping = &catalog.mapping.config;
    let settings = Writer::new(&catalog.settings, resource.scope).object(&catalog.settings);
    let about = "The provider's settings. They override those in the credentials.";
    let fields = json!({"credentials": credentials(catalog, resource.scope), "config": with(settings, json!({"description": about}))});
    let mut spec = object(fields, &["credentials"]);
    for (path, setting) in mapping.fields.iter() {
        let ty = setting
            .split('.')
            .try_fold(&Type::Object(catalog.settings.clone()), |ty, step| {
                ty.fields().iter().find(|field| field.argument == step).map(|field| &field.ty)
            })
            .map(|ty| matches!(ty, Type::Bool));
        let leaf = path.split('.').fold(&mut spec, |parent, step| {
            parent["type"] = "object".into();
            &mut parent["properties"][step]
        });
        *leaf = json!({"type": if ty == Some(true) { "boolean" } else { "string" }, "description": format!("Sets {setting}.")});
    }
    for name in &mapping.ignored {
        spec["properties"][name] = with(any(), json!({"description": "Accepted, and has no effect."}));
    }
    let users =
        json!({"type": "integer", "format": "int64", "description": "How many resources name this config."});
    let named = with(
        list(object(id_fields(), &[])),
        json!({"description": "The Secrets that the credentials name in turn."}),
    );
    let schema = with(
        object(
            json!({"spec": spec, "status": object(json!({"users": users, NAMED_SECRETS: named}), &[])}),
            &["spec"],
        ),
        json!({"description": "How to reach the outside system. It cannot be deleted while resources use it."}),
    );
    let columns = vec![
        condition_column("Ready", READY, "status"),
        json!({"name": "Users", "type": "integer", "jsonPath": ".status.users"}),
        json!({"name": "Secret-Name", "type": "string", "jsonPath": ".spec.credentials.secretRef.name", "priority": 1}),
    ];
    let categories = ["crossplane", "providerconfig", "marline", &catalog.category()];
    let versions = [resource.version.clone()];
    Definition { resource, versions: &versions, categories: &categories, columns, schema }.build()
}

fn credentials(catalog: &Catalog, scope: Scope) -> Json {
    let mut sources = vec!["Secret", "None", "Environment", "Filesystem", "InjectedIdentity"];
    sources.extend(catalog.mapping.config.identities.keys().map(String::as_str));
    let parts: &[&str] =
        if scope == Scope::Cluster { &["name", "namespace", "key"] } else { &["name", "key"] };
    let fields = json!({
        "source": one_of(&sources),
        "secretRef": object(json!({"name": name_string(), "namespace": string(), "key": name_string()}), parts),
        "env": object(json!({"name": name_string()}), &["name"]),
        "fs": object(json!({"path": name_string()}), &["path"]),
    });
    let needs = |(source, field)| {
        json!({
            "rule": format!("self.source != '{source}' || has(self.{field})"),
            "message": format!("the source {source} needs {field}"),
        })
    };
    let rules = [("Secret", "secretRef"), ("Environment", "env"), ("Filesystem", "fs")].map(needs);
    let about = "Where to find a JSON object of the provider's settings. A namespaced config may use only Secret or None.";
    with(object(fields, &["source"]), json!({"description": about, "x-kubernetes-validations": rules}))
}
