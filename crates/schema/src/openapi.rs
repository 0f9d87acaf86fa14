//! From Marline's fields to OpenAPI schemas.

use marline_api::{
    Json, JsonMap,
    form::{Allowed, Field, Input, Secrecy, Type},
    resource::Scope,
};
use serde_json::json;

/// The most fields that a schema spells out. A few resource types have so many that their definition
/// would not fit in etcd; their deepest blocks are left to the provider to check.
const FIELD_LIMIT: usize = 1500;

/// Which part of an object a schema is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// Arguments that are enforced.
    Arguments,
    /// Arguments for creation only. Nothing there is required.
    Initial,
    /// Attributes.
    Status,
}

/// How to write the schema of some fields.
#[derive(Clone, Copy)]
pub struct Writer {
    pub part: Part,
    pub scope: Scope,
    /// Whether a single block may also be a list of one, as older API versions have it.
    pub either_shape: bool,
    /// How many more levels of blocks to spell out.
    pub depth: usize,
}

impl Writer {
    /// A writer of the arguments among `fields`.
    pub fn new(fields: &[Field], scope: Scope) -> Self {
        let depth = (2..32).take_while(|depth| count(fields, *depth) <= FIELD_LIMIT).last().unwrap_or(1);
        Self { part: Part::Arguments, scope, either_shape: false, depth }
    }

    pub fn object(self, fields: &[Field]) -> Json {
        let Some(depth) = self.depth.checked_sub(1) else { return open_object() };
        let mut properties = JsonMap::new();
        for field in fields {
            Self { depth, ..self }.add(field, &mut properties);
        }
        object(properties.into(), &[])
    }

    fn add(self, field: &Field, properties: &mut JsonMap) {
        let mut put = |name: String, mut schema: Json, description: &str| {
            if self.part == Part::Arguments && !description.is_empty() {
                schema["description"] = description.into();
            }
            properties.insert(name, schema);
        };
        if self.part == Part::Status {
            if field.secrecy == Secrecy::Public {
                put(field.name.clone(), self.field(field), "");
            }
            return;
        }
        if field.input == Input::None {
            return;
        }
        if field.secrecy != Secrecy::Secret {
            let mut schema = self.field(field);
            // A block of the provider's may be named like one of Marline's references; this tells the lint.
            if field.argument.contains("secret") && field.argument.trim_end_matches('s').ends_with("_ref") {
                schema["title"] = "not a Secret reference".into();
            }
            put(field.name.clone(), schema, &field.description);
        }
        if field.secrecy != Secrecy::Public {
            put(field.secret_ref(), self.secret_ref(&field.ty), &field.description);
        }
        if let Some(target) = &field.target {
            let (kind, name) = (&target.resource(self.scope).kind.name, &field.name);
            let one = self.reference(json!({}), &["name"]);
            let named = if field.ty.is_list() { list(one) } else { one };
            put(field.resource_ref(), named, &format!("Takes {name} from the {kind} of that name."));
            let selector = json!({"matchLabels": map(string()), "matchControllerRef": {"type": "boolean"}});
            put(
                field.selector(),
                self.reference(selector, &[]),
                &format!("Takes {name} from the {kind} that matches."),
            );
        }
    }

    /// A status shows whatever is outside, so only arguments are narrowed.
    fn field(self, field: &Field) -> Json {
        let mut schema = self.value(&field.ty);
        let item = if field.ty.is_list() { &mut schema["items"] } else { &mut schema };
        let keywords = match (field.allowed, self.part) {
            (Allowed::Integers(..), Part::Status) => json!({"type": "integer"}),
            (Allowed::Any, _) | (_, Part::Status) => Json::Null,
            (Allowed::OneOf(values), _) => one_of(values),
            (Allowed::Integers(least, most), _) => {
                json!({"type": "integer", "minimum": least, "maximum": most})
            }
        };
        *item = with(item.take(), keywords);
        match &field.default {
            Some(default) if self.part == Part::Arguments => with(schema, json!({"default": default})),
            _ => schema,
        }
    }

    fn value(self, ty: &Type) -> Json {
        match ty {
            Type::String => string(),
            Type::Number => json!({"type": "number"}),
            Type::Bool => json!({"type": "boolean"}),
            Type::Any => any(),
            Type::Set(item) if self.part != Part::Status && matches!(**item, Type::String | Type::Number) => {
                with(list(self.value(item)), json!({"x-kubernetes-list-type": "set"}))
            }
            Type::List(item) | Type::Set(item) => list(self.value(item)),
            Type::Map(item) => map(self.value(item)),
            Type::Object(fields) if self.either_shape => {
                let mut schema = with(self.object(fields), any());
                schema.as_object_mut().map(|schema| schema.remove("type"));
                schema
            }
            Type::Object(fields) => {
                let schema = self.object(fields);
                // A block that holds nothing but a Secret reference is half-written without it.
                let names =
                    Vec::from_iter(schema["properties"].as_object().into_iter().flat_map(JsonMap::keys));
                let is_reference = matches!(names[..], [only] if only.ends_with("SecretRef"));
                with(
                    schema,
                    json!(
                        (self.part == Part::Arguments && is_reference).then(|| json!({"minProperties": 1}))
                    ),
                )
            }
        }
    }

    fn secret_ref(self, ty: &Type) -> Json {
        let mut parts = vec!["name"];
        parts.extend((self.scope == Scope::Cluster).then_some("namespace"));
        let properties = json!({"namespace": string()});
        if !matches!(ty, Type::Map(item) if matches!(**item, Type::String)) {
            parts.push("key");
        }
        let one = self.whole(properties, &parts);
        if matches!(ty, Type::List(item) | Type::Set(item) if matches!(**item, Type::String)) {
            list(one)
        } else {
            one
        }
    }

    fn reference(self, mut properties: Json, parts: &[&str]) -> Json {
        properties["policy"] = reference_policy();
        if self.scope == Scope::Namespaced {
            properties["namespace"] = string();
        }
        self.whole(properties, parts)
    }

    /// A reference that needs all its `parts`. Other controllers have stored unset ones under
    /// `initProvider` as empty strings, so there those pass.
    fn whole(self, mut properties: Json, parts: &[&str]) -> Json {
        for part in parts {
            properties[part] = if self.part == Part::Arguments { name_string() } else { string() };
        }
        object(properties, parts)
    }
}

fn count(fields: &[Field], depth: usize) -> usize {
    if depth == 0 { 0 } else { fields.iter().map(|field| 1 + count(field.ty.fields(), depth - 1)).sum() }
}

pub fn string() -> Json {
    json!({"type": "string"})
}

pub fn name_string() -> Json {
    json!({"type": "string", "minLength": 1})
}

pub fn one_of(values: &[&str]) -> Json {
    json!({"type": "string", "enum": values})
}

pub fn list(items: Json) -> Json {
    json!({"type": "array", "items": items})
}

pub fn map(values: Json) -> Json {
    json!({"type": "object", "additionalProperties": values})
}

pub fn any() -> Json {
    json!({"x-kubernetes-preserve-unknown-fields": true})
}

pub fn open_object() -> Json {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// An object; what would be empty is left out, as the API server leaves it out.
pub fn object(properties: Json, required: &[&str]) -> Json {
    let mut schema = json!({"type": "object"});
    if properties.as_object().is_some_and(|properties| !properties.is_empty()) {
        schema["properties"] = properties;
    }
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    schema
}

/// `schema`, with more keywords.
pub fn with(mut schema: Json, more: Json) -> Json {
    more.as_object().into_iter().flatten().for_each(|(key, value)| schema[key] = value.clone());
    schema
}

/// The fields by which a status names an object.
pub fn id_fields() -> Json {
    json!({"group": string(), "kind": string(), "namespace": string(), "name": string()})
}

pub fn reference_policy() -> Json {
    object(
        json!({"resolution": one_of(&["Required", "Optional"]), "resolve": one_of(&["Always", "IfNotPresent"])}),
        &[],
    )
}
