//! Kong's kinds and the resolution of their configuration.

mod config_from;
mod objects;
mod patches;
mod properties;

use std::sync::Arc;

use marline_api::{Json, inputs::Unresolved, meta::Meta, source::Source, status::Problem};
use marline_kong::{CREDENTIAL_TYPE, KongKind, Object, PluginConfig};
use marline_refs::Id;
use serde_json::json;

/// A cluster whose only Secret is `shop/s`.
fn secrets(
    label: Option<&str>,
    values: &[(&str, &[u8])],
) -> impl Fn(&Id) -> Result<Arc<Source>, Unresolved> + use<> {
    let labels = label.map(|label| (CREDENTIAL_TYPE.to_owned(), label.to_owned())).into_iter().collect();
    let values = values.iter().map(|(key, value)| (key.to_string(), value.to_vec())).collect();
    let secret = Arc::new(Source::new(Meta { labels, ..Meta::default() }, "Opaque", values));
    move |id| if *id == Id::secret("shop", "s") { Ok(secret.clone()) } else { Err(Unresolved::NoSource) }
}

fn source(key: &str) -> Json {
    json!({"secretKeyRef": {"name": "s", "key": key}})
}

fn texts(problems: &[Problem]) -> Vec<String> {
    problems.iter().map(Problem::to_string).collect()
}

/// The config and problems of a KongPlugin. The small form must find the same problems.
fn resolve(plugin: &Json, values: &[(&str, &[u8])]) -> (Option<Json>, Vec<String>) {
    let secrets = secrets(None, values);
    let resolution = PluginConfig::parse(KongKind::Plugin, "shop", plugin).resolve(&secrets);
    assert_eq!(Object::parse(KongKind::Plugin, "shop", plugin).problems(&secrets), resolution.problems);
    (resolution.config.map(Json::from), texts(&resolution.problems))
}

fn from(value: impl AsRef<[u8]>) -> (Option<Json>, Vec<String>) {
    resolve(&json!({"configFrom": source("k")}), &[("k", value.as_ref())])
}

fn patched(config: &Json, path: &str, value: &str) -> (Option<Json>, Vec<String>) {
    let plugin = json!({"config": config, "configPatches": [{"path": path, "valueFrom": source("k")}]});
    resolve(&plugin, &[("k", value.as_bytes())])
}
