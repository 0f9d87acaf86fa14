//! The plugins that the stand-in has, and the checks on their fields.

use std::net::IpAddr;

use serde_json::{Map, Value, json};

/// Each field of the plugin `name`, with its type and its default.
fn fields(name: &str) -> Option<Vec<(&'static str, &'static str, Value)>> {
    Some(match name {
        "rate-limiting" => vec![("minute", "number", Value::Null), ("policy", "string", "local".into())],
        "ip-restriction" => vec![("allow", "array", Value::Null), ("message", "string", Value::Null)],
        "key-auth" => vec![("key_names", "array", json!(["apikey"]))],
        "session" => vec![("secret", "string", Value::Null), ("cookie_name", "string", "session".into())],
        _ => return None,
    })
}

/// The schema of the plugin `name`, as the gateway shows it.
pub(super) fn describe(name: &str) -> Option<Value> {
    let fields: Value = fields(name)?.iter().map(|(field, ty, _)| json!({*field: {"type": ty}})).collect();
    Some(json!({"fields": [{"config": {"type": "record", "fields": fields}}]}))
}

/// `plugin` with its defaults, or the faults of its fields. Like Kong's, some of those quote a value.
pub(super) fn complete(mut plugin: Value) -> Result<Value, Value> {
    let name = plugin["name"].as_str().unwrap_or_default();
    let known = fields(name).ok_or_else(|| json!({"name": format!("plugin '{name}' not enabled")}))?;
    let mut faults = Map::new();
    for (field, value) in plugin["config"].as_object().into_iter().flatten() {
        let is_address = |item: &Value| item.as_str().is_some_and(|text| text.parse::<IpAddr>().is_ok());
        let fault = match (known.iter().find(|(known, ..)| known == field).map(|(_, ty, _)| *ty), value) {
            (None, _) => json!("unknown field"),
            (_, Value::Array(items)) if field == "allow" && !items.iter().all(is_address) => {
                let fault = |item| (!is_address(item)).then(|| format!("invalid ip or cidr range: {item}"));
                items.iter().map(fault).collect()
            }
            (_, Value::Null)
            | (Some("number"), Value::Number(_))
            | (Some("string"), Value::String(_))
            | (Some("array"), Value::Array(_)) => continue,
            (Some("array"), _) => json!("expected an array"),
            (Some(ty), _) => format!("expected a {ty}").into(),
        };
        faults.insert(field.clone(), fault);
    }
    if !faults.is_empty() {
        return Err(json!({"config": faults}));
    }
    let fill = |slot: &mut Value, default| {
        if slot.is_null() {
            *slot = default;
        }
    };
    known.into_iter().for_each(|(field, _, default)| fill(&mut plugin["config"][field], default));
    fill(&mut plugin["enabled"], true.into());
    fill(&mut plugin["protocols"], json!(["grpc", "grpcs", "http", "https"]));
    Ok(plugin)
}
