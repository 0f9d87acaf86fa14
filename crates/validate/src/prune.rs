//! What the API server does to an object before it checks it: unknown fields and nulls go, defaults come.

use crate::{
    Json,
    path::Trail,
    problem::{Problem, nearest},
    schema::Schema,
};

/// The fields that every resource has, whatever its schema says.
pub const RESOURCE_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// What a value's place means for it, beyond its own schema.
#[derive(Clone, Copy, Default)]
pub struct Mode {
    is_resource: bool,
    /// It is an item of a list that preserves unknown fields.
    preserves_unknown: bool,
}

impl Mode {
    pub const RESOURCE: Self = Self { is_resource: true, preserves_unknown: false };
}

pub fn settle(schema: &Schema, value: &mut Json, at: &Trail, mode: Mode, problems: &mut Vec<Problem>) {
    let preserves_unknown = mode.preserves_unknown || schema.preserves_unknown;
    if value.is_null() && !schema.nullable {
        *value = schema.default.clone().unwrap_or_default();
    }
    // A value of the wrong type is reported as that, and not once more for each of its fields.
    if schema.ty.is_some() && schema.ty != crate::Type::of(value) {
        return;
    }
    match value {
        Json::Array(items) => {
            let mode = Mode { is_resource: false, preserves_unknown };
            for (index, item) in items.iter_mut().enumerate() {
                match &schema.items {
                    Some(schema) => settle(schema, item, &at.index(index), mode, problems),
                    None => settle(&Schema::default(), item, &at.index(index), mode, problems),
                }
            }
        }
        Json::Object(fields) => {
            for (name, field) in &schema.properties {
                if let Some(default) = field.default.as_ref().filter(|_| !fields.contains_key(name)) {
                    fields.insert(name.clone(), default.clone());
                }
            }
            let is_resource = mode.is_resource || schema.is_resource;
            fields.retain(|name, value| {
                let at = at.key(name);
                match schema.member(name) {
                    _ if is_resource && RESOURCE_FIELDS.contains(&name.as_str()) => true,
                    Some(field) => {
                        settle(field, value, &at, Mode::default(), problems);
                        field.nullable || !value.is_null()
                    }
                    None if schema.additional.is_some() => {
                        settle(&Schema::default(), value, &at, Mode::default(), problems);
                        true
                    }
                    None if preserves_unknown => true,
                    None => {
                        let known = schema.properties.keys().map(String::as_str);
                        let known = known.chain(RESOURCE_FIELDS.into_iter().filter(|_| is_resource));
                        problems.push(Problem::unknown(&at, nearest(name, known)));
                        false
                    }
                }
            });
        }
        _ => {}
    }
}
