//! A plugin as the gateway takes it and shows it. No I/O.

use marline_api::{Json, JsonMap};
use marline_kong::{Fault::*, apply_patch, parse_config};
use marline_managed::driver::{Fault, Observed};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::client::invalid;

/// The arguments that go to the gateway as they are.
const PLAIN: [&str; 5] = ["name", "enabled", "protocols", "instance_name", "ordering"];

/// The id of the plugin `name` of whoever uses `tag`. Plugins on gateways have it, so it must never change.
pub fn id(tag: &str, name: &str) -> String {
    let digest = Sha256::digest(format!("marline.dev/{tag}/{name}"));
    // Older gateways take only version 4.
    uuid::Builder::from_random_bytes(std::array::from_fn(|at| digest[at])).into_uuid().to_string()
}

/// The body that asks for a plugin with these arguments.
pub fn body(arguments: &Json, tag: &str) -> Result<Json, Fault> {
    let mut body: Json =
        PLAIN.iter().filter_map(|name| Some((*name, arguments.get(name)?.clone()))).collect();
    let others = items(&arguments["tags"]).filter(|other| *other != tag).cloned();
    body["tags"] = others.chain([tag.into()]).collect();
    body["config"] = config(arguments)?;
    Ok(body)
}

/// Whether any of the configuration comes from a Secret.
pub fn has_secrets(arguments: &Json) -> bool {
    arguments["config_from"].is_string() || items(&arguments["config_patches"]).next().is_some()
}

fn config(arguments: &Json) -> Result<Json, Fault> {
    let mut config = arguments.get("config").cloned().unwrap_or_else(|| JsonMap::new().into());
    for (index, patch) in items(&arguments["config_patches"]).enumerate() {
        let [path, value] = ["path", "value"].map(|field| patch[field].as_str().unwrap_or_default());
        apply_patch(&mut config, path, value.as_bytes()).map_err(|fault| match fault {
            Value(cause) => invalid("config_patches", format_args!("the value of item {index} {cause}")),
            Path(cause) => invalid("config_patches", format_args!("the path of item {index}: {cause}")),
        })?;
    }
    let inline = config.as_object().ok_or_else(|| invalid("config", "must be an object"))?;
    match arguments["config_from"].as_str().map(|value| parse_config(value.as_bytes())) {
        None => Ok(config),
        Some(_) if !inline.is_empty() => {
            Err(invalid("config_from", "cannot be set together with config or configPatches"))
        }
        Some(Ok(Some(whole))) => Ok(whole.into()),
        // Sending it would put the plugin's defaults in place of all that is configured.
        Some(Ok(None)) => {
            Err(invalid("config_from", "the value is empty; write {} to have the plugin's defaults"))
        }
        Some(Err(Value(cause) | Path(cause))) => {
            Err(invalid("config_from", format_args!("the value {cause}")))
        }
    }
}

/// Whether `entity` carries `tag`.
pub fn is_tagged(entity: &Json, tag: &str) -> bool {
    items(&entity["tags"]).any(|other| other == tag)
}

/// Whether `entity` applies to every request.
pub fn is_global(entity: &Json) -> bool {
    ["route", "service", "consumer", "consumer_group"].iter().all(|scope| entity[scope].is_null())
}

/// `entity` as the result of the body with the digest `sent`, if that is known.
///
/// The gateway fills in defaults and rewrites values, so its answer cannot be compared with a body. Each is
/// compared with its predecessor instead.
pub fn observed(entity: &Json, sent: &Json) -> Observed {
    let shown = PLAIN.iter().chain(&["id", "tags"]).map(|name| (name.to_string(), entity[name].clone()));
    Observed { attributes: shown.collect(), notes: json!({"sent": sent, "seen": digest(entity)}) }
}

/// `entity`, which was `known` before.
pub fn observed_again(entity: &Json, known: &Observed) -> Observed {
    let is_untouched = known.notes["seen"] == digest(entity);
    observed(entity, if is_untouched { &known.notes["sent"] } else { &Json::Null })
}

/// Whether `current` is still what the gateway made of `body`.
pub fn is_current(current: &Observed, body: &Json) -> bool {
    current.notes["sent"] == digest(body)
}

/// A digest of a body or an entity, its times aside.
pub fn digest(value: &Json) -> Json {
    let lasting = value.as_object().into_iter().flatten().filter(|(name, _)| !name.ends_with("_at"));
    let digest = Sha256::digest(json!(lasting.collect::<Vec<_>>()).to_string());
    digest.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into()
}

pub fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_stay_the_same_from_release_to_release() {
        assert_eq!(id("managed-by-marline", "acl"), "eca0ee87-d784-47c3-9933-8bddeaa275c1");
    }

    #[test]
    fn a_value_that_holds_nothing_is_never_sent() {
        for value in [" \n", "null", "# to do"] {
            let refused = body(&json!({"name": "acl", "config_from": value}), "t").err().unwrap();
            assert!(refused.message.contains("is empty"));
        }
        let sent = body(&json!({"name": "acl", "config_from": "{}", "tags": ["t", "u"]}), "t").ok();
        assert_eq!(sent, Some(json!({"name": "acl", "config": {}, "tags": ["u", "t"]})));
    }
}
