//! From a KongClusterPlugin to the managed Plugin that mirrors it. No I/O.

use marline_api::{
    Json, JsonMap,
    meta::Meta,
    resource::Resource,
    status::{Condition, Problem, SYNCED, Status},
};
use marline_kong::{KongKind, violations};
use marline_refs::Id;
use serde::Deserialize;
use serde_json::json;

/// The annotation on a mirror that names its KongClusterPlugin.
const SOURCE: &str = "marline.dev/kong-cluster-plugin";
/// The annotation with the UID of the CRD under which that was last seen.
const SOURCE_CRD: &str = "marline.dev/kong-crd";

/// A global KongClusterPlugin.
#[derive(PartialEq)]
pub struct Global {
    /// The Kong plugin that it configures.
    pub plugin: String,
    /// The `forProvider` of its mirrors, unless it is half-written.
    pub arguments: Result<Json, Problem>,
}

/// A cluster-scoped Plugin.
#[derive(PartialEq)]
pub struct Mirror {
    /// The name of its KongClusterPlugin; empty if a user made it.
    pub source: String,
    /// The UID of the CRD of that.
    pub crd: String,
    /// The name of its config.
    pub gateway: String,
    pub arguments: Json,
    /// Whether deleting it leaves the gateway as it is.
    pub orphans: bool,
    /// Its condition `Synced`, if that is about the present spec.
    pub synced: Option<Condition>,
}

/// Whether the KongClusterPlugin with that metadata is to be on the gateways.
pub fn is_global(meta: &Meta) -> bool {
    meta.labels.get("global").is_some_and(|label| label == "true") && !meta.is_deleting()
}

impl Global {
    pub fn of(_: &Id, meta: &mut Meta, json: &[u8]) -> Option<Self> {
        meta.annotations.clear();
        let object: Json = is_global(meta).then(|| serde_json::from_slice(json).ok())??;
        let violation = violations(KongKind::ClusterPlugin, &object).into_iter().next();
        Some(Self {
            plugin: text(&object["plugin"]),
            arguments: violation.map_or_else(|| Ok(arguments(&object)), Err),
        })
    }
}

impl Mirror {
    pub fn of(_: &Id, meta: &mut Meta, json: &[u8]) -> Option<Self> {
        let object: Json = serde_json::from_slice(json).ok()?;
        let (spec, status) = (&object["spec"], Status::deserialize(&object["status"]).unwrap_or_default());
        let annotation = |key| meta.annotation(key).unwrap_or_default().to_owned();
        Some(Self {
            source: annotation(SOURCE),
            crd: annotation(SOURCE_CRD),
            gateway: text(&spec["providerConfigRef"]["name"]),
            arguments: spec["forProvider"].clone(),
            orphans: spec["deletionPolicy"] == "Orphan",
            synced: status
                .condition(SYNCED)
                .filter(|synced| synced.observed_generation == meta.generation)
                .cloned(),
        })
    }
}

/// The name of the mirror of `source` on `gateway`.
pub fn name(source: &str, gateway: &str) -> String {
    format!("{source}.{gateway}")
}

/// A new mirror.
pub fn manifest(plugins: &Resource, source: &str, gateway: &str, crd: &str, arguments: &Json) -> Json {
    json!({
        "apiVersion": plugins.api_version(),
        "kind": plugins.kind.name,
        "metadata": {"name": name(source, gateway), "annotations": {SOURCE: source, SOURCE_CRD: crd}},
        "spec": {"forProvider": arguments, "providerConfigRef": {"name": gateway}, "deletionPolicy": "Orphan"},
    })
}

/// The JSON patch that brings the mirror with that metadata up to date.
pub fn update(meta: &Meta, crd: &str, arguments: &Json) -> Json {
    let set = |path: &str, value: Json| json!({"op": "add", "path": path, "value": value});
    json!([
        set("/metadata/resourceVersion", meta.resource_version.to_string().into()),
        set(&format!("/metadata/annotations/{}", SOURCE_CRD.replace('/', "~1")), crd.into()),
        set("/spec/forProvider", arguments.clone()),
        set("/spec/deletionPolicy", "Orphan".into()),
    ])
}

fn arguments(plugin: &Json) -> Json {
    let patch =
        |patch: &Json| json!({"path": patch["path"], "valueSecretRef": patch["valueFrom"]["secretKeyRef"]});
    let patches: Json = plugin["configPatches"].as_array().into_iter().flatten().map(patch).collect();
    let arguments = [
        ("name", &plugin["plugin"]),
        ("config", &plugin["config"]),
        ("configFromSecretRef", &plugin["configFrom"]["secretKeyRef"]),
        ("configPatches", &patches),
        ("enabled", &Json::Bool(plugin["disabled"] != true)),
        ("protocols", &plugin["protocols"]),
        ("instanceName", &plugin["instance_name"]),
        ("ordering", &plugin["ordering"]),
        ("tags", &plugin["tags"]),
    ];
    let is_set = |value: &Json| !value.is_null() && value != "" && *value != json!([]);
    let set = arguments.into_iter().filter(|(_, value)| is_set(value));
    set.map(|(name, value)| (name.to_owned(), value.clone())).collect::<JsonMap>().into()
}

fn text(value: &Json) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
