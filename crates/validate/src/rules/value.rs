//! Objects as CEL rules see them.

use std::{collections::HashMap, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use kube_cel::cel::{
    Value, functions,
    objects::{Key, Map},
};

use marline_api::names::CEL_RESERVED;

use crate::{
    Json,
    schema::{Schema, Type},
};

/// `value`, with the types that `schema` gives it.
pub fn convert(schema: Option<&Schema>, value: &Json, is_root: bool) -> Value {
    match value {
        Json::Null => Value::Null,
        Json::Bool(value) => Value::Bool(*value),
        Json::Number(number) => {
            let float = number.as_f64().unwrap_or_default();
            let is_double = schema.is_some_and(|schema| schema.ty == Some(Type::Number));
            if is_double || Type::of(value) == Some(Type::Number) {
                Value::Float(float)
            } else {
                Value::Int(number.as_i64().unwrap_or(float as i64))
            }
        }
        Json::String(text) => string(schema.and_then(|schema| schema.format.as_deref()), text),
        Json::Array(items) => {
            let schema = schema.and_then(|schema| schema.items.as_deref());
            Value::List(Arc::new(items.iter().map(|item| convert(schema, item, false)).collect()))
        }
        Json::Object(fields) => {
            let mut map = HashMap::with_capacity(fields.len());
            let mut put = |name: String, value: Value| map.insert(Key::String(Arc::new(name)), value);
            for (name, field) in fields {
                let is_declared = schema.is_some_and(|schema| schema.properties.contains_key(name));
                if is_root && name == "metadata" {
                    put(name.clone(), visible_metadata(field));
                } else if !is_declared {
                    put(name.clone(), convert(schema.and_then(Schema::values), field, false));
                } else if !field.is_null() {
                    let value = convert(schema.and_then(|schema| schema.member(name)), field, false);
                    // A reserved word may be written either way.
                    if CEL_RESERVED.contains(&name.as_str()) {
                        put(format!("__{name}__"), value.clone());
                    }
                    put(escape(name), value);
                }
            }
            Value::Map(Map { map: Arc::new(map) })
        }
    }
}

/// Rules see only the name of an object.
fn visible_metadata(metadata: &Json) -> Value {
    let names = ["name", "generateName"].into_iter();
    let mut visible: Json = names.filter_map(|key| Some((key, metadata.get(key)?.clone()))).collect();
    if let (None, Some(prefix)) = (metadata.get("name"), metadata["generateName"].as_str()) {
        visible["name"] = format!("{prefix}xxxxx").into();
    }
    convert(None, &visible, false)
}

fn string(format: Option<&str>, text: &str) -> Value {
    let typed = match format {
        Some("date-time") => functions::timestamp(Arc::new(text.into())).ok(),
        Some("date") => functions::timestamp(Arc::new(format!("{text}T00:00:00Z"))).ok(),
        // The library knows no days or weeks, and ignores what it does not know at the end.
        Some("duration") if text.chars().all(|c| c.is_ascii_digit() || "-.hmsun".contains(c)) => {
            functions::duration(Arc::new(text.into())).ok()
        }
        Some("byte") => STANDARD.decode(text).ok().map(|bytes| Value::Bytes(Arc::new(bytes))),
        _ => None,
    };
    typed.unwrap_or_else(|| Value::String(Arc::new(text.into())))
}

/// The field of `schema` that a rule means by `identifier`.
pub fn field_for<'a>(schema: &'a Schema, identifier: &str) -> Option<(&'a str, &'a Schema)> {
    let reserved = identifier.strip_prefix("__").and_then(|word| word.strip_suffix("__"));
    let plain = schema
        .properties
        .get_key_value(reserved.filter(|word| CEL_RESERVED.contains(word)).unwrap_or(identifier));
    let found = plain.or_else(|| schema.properties.iter().find(|(name, _)| escape(name) == identifier));
    found.map(|(name, field)| (name.as_str(), &**field))
}

fn escape(name: &str) -> String {
    if !name.contains(['_', '.', '-', '/']) {
        return name.into();
    }
    name.replace("__", "__underscores__")
        .replace('.', "__dot__")
        .replace('-', "__dash__")
        .replace('/', "__slash__")
}
