//! From a driver's attributes to what users see.

use super::{Field, Secrecy, Type};
use crate::{Json, JsonMap};

/// The attributes that may stand in a status, under the users' names.
pub fn public(fields: &[Field], attributes: &Json) -> JsonMap {
    let visible = fields.iter().filter(|field| field.secrecy == Secrecy::Public);
    let entry =
        |field: &Field| Some((field.name.clone(), public_value(&field.ty, &attributes[&field.argument])?));
    visible.filter_map(entry).collect()
}

fn public_value(ty: &Type, value: &Json) -> Option<Json> {
    match (ty, value) {
        (_, Json::Null) => None,
        // A driver gives a number as text when JSON's numbers cannot hold it exactly.
        (Type::Number, Json::String(number)) => {
            Some(serde_json::Number::from_f64(number.parse().ok()?)?.into())
        }
        (Type::Object(_), Json::Array(items)) => public_value(ty, items.first()?),
        (Type::Object(fields), value) => Some(public(fields, value).into()),
        (Type::List(ty) | Type::Set(ty), Json::Array(items)) => {
            Some(items.iter().filter_map(|item| public_value(ty, item)).collect())
        }
        (Type::Map(ty), Json::Object(entries)) => Some(
            entries.iter().filter_map(|(key, item)| Some((key.clone(), public_value(ty, item)?))).collect(),
        ),
        (_, value) => Some(value.clone()),
    }
}

/// Each secret value among `attributes`, as text, with its dotted path.
///
/// The paths are those of Crossplane's connection Secrets: a secret list or map loses its plural `s`.
pub fn secrets(fields: &[Field], attributes: &Json) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for field in fields.iter().filter(|field| field.has_secret()) {
        let (name, value) = (field.argument.as_str(), &attributes[&field.argument]);
        if field.secrecy == Secrecy::Public {
            nested_secrets(name, &field.ty, value, &mut found);
        } else if field.ty.is_list() || matches!(field.ty, Type::Map(_)) {
            leaves(name.strip_suffix('s').unwrap_or(name), value, &mut found);
        } else {
            leaves(name, value, &mut found);
        }
    }
    found
}

fn nested_secrets(path: &str, ty: &Type, value: &Json, found: &mut Vec<(String, String)>) {
    match (ty, value) {
        (Type::Object(fields), Json::Object(_)) => {
            found.extend(
                secrets(fields, value).into_iter().map(|(rest, text)| (format!("{path}.{rest}"), text)),
            );
        }
        (Type::List(ty) | Type::Set(ty) | Type::Map(ty), _) => {
            children(value)
                .for_each(|(step, item)| nested_secrets(&format!("{path}.{step}"), ty, item, found));
        }
        _ => children(value)
            .for_each(|(step, item)| nested_secrets(&format!("{path}.{step}"), ty, item, found)),
    }
}

fn leaves(path: &str, value: &Json, found: &mut Vec<(String, String)>) {
    match value {
        Json::Null => {}
        Json::String(text) if text.is_empty() => {}
        Json::String(text) => found.push((path.to_owned(), text.clone())),
        Json::Bool(_) | Json::Number(_) => found.push((path.to_owned(), value.to_string())),
        _ => children(value).for_each(|(step, item)| leaves(&format!("{path}.{step}"), item, found)),
    }
}

fn children(value: &Json) -> impl Iterator<Item = (String, &Json)> {
    let items = value.as_array().into_iter().flatten().enumerate().map(|(n, item)| (n.to_string(), item));
    items.chain(value.as_object().into_iter().flatten().map(|(key, item)| (key.clone(), item)))
}

/// The object `target`, completed with each part of `shape` that it lacks, taking the value from the same place in
/// `from`. Maps are completed by key and lists by index.
pub fn filled(mut target: Json, shape: &Json, from: &Json) -> JsonMap {
    fill(&mut target, shape, from);
    target.as_object_mut().map(std::mem::take).unwrap_or_default()
}

/// `values`, with whatever they lack taken from `rest`.
pub fn completed(values: Json, rest: &Json) -> JsonMap {
    filled(values, rest, rest)
}

fn fill(target: &mut Json, shape: &Json, from: &Json) {
    match shape {
        // A single block may stand in a list of one, here or in `from`.
        Json::Object(_) if target.is_array() => match target.get_mut(0) {
            Some(block) => fill(block, shape, from),
            None => *target = filled(Json::Null, shape, from).into(),
        },
        Json::Object(entries) if target.is_null() || target.is_object() => {
            let from = from.get(0).unwrap_or(from);
            for (key, shape) in entries {
                let mut entry = target.get(key).cloned().unwrap_or_default();
                fill(&mut entry, shape, &from[key]);
                if !entry.is_null() {
                    target[key] = entry;
                }
            }
        }
        Json::Array(shapes) if shapes.iter().any(Json::is_object) => {
            let mut items = target.as_array().cloned().unwrap_or_default();
            items.resize(items.len().max(shapes.len()), Json::Null);
            items
                .iter_mut()
                .zip(shapes)
                .enumerate()
                .for_each(|(n, (item, shape))| fill(item, shape, &from[n]));
            items.retain(|item| !item.is_null());
            *target = items.into();
        }
        _ if target.is_null() => *target = from.clone(),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::form::tests::sample;

    #[test]
    fn every_attribute_goes_to_the_status_or_the_connection_secret_and_never_both() {
        let attributes = json!({
            "name": null,
            "net_acl": [{"ip_rule": "x"}],
            "users": [{"user_name": "a", "api_key": "s1"}],
            "password": "s2",
            "tokens": ["s3"],
            "headers": {"k": "s4"},
        });
        let status = json!({"netAcl": {"ipRule": "x"}, "users": [{"userName": "a"}]});
        assert_eq!(Json::from(public(&sample(), &attributes)), status);
        let expected = [("users.0.api_key", "s1"), ("password", "s2"), ("token.0", "s3"), ("header.k", "s4")];
        assert_eq!(secrets(&sample(), &attributes), expected.map(|(key, text)| (key.into(), text.into())));
    }

    #[test]
    fn filling_adds_only_what_is_lacking() {
        let shape =
            json!({"a": 0, "b": 0, "gone": 0, "tags": {"x": 0}, "block": {"y": 0}, "list": [{"z": 0}]});
        let from = json!({"a": 1, "b": 1, "tags": {"x": 1, "w": 1}, "block": [{"y": 1}], "list": [{"z": 1}]});
        let mut target = json!({"a": 2, "tags": {"v": 2}, "list": [{"u": 2}]});
        fill(&mut target, &shape, &from);
        let expected =
            json!({"a": 2, "b": 1, "tags": {"v": 2, "x": 1}, "block": {"y": 1}, "list": [{"u": 2, "z": 1}]});
        assert_eq!(target, expected);
    }
}
