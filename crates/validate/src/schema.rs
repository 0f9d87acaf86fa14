//! The OpenAPI schema of a custom resource.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{self, value::MapAccessDeserializer},
};

use crate::{Json, keywords, path::Trail, pattern::Pattern, problem::Problem, prune, rules, rules::Rule};

/// One node of a schema. The fields are OpenAPI's keywords and Kubernetes' extensions; those that only
/// describe are left out.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a schema")]
#[allow(missing_docs)]
pub struct Schema {
    #[serde(rename = "type")]
    pub ty: Option<Type>,
    pub format: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub nullable: bool,
    pub default: Option<Json>,
    #[serde(rename = "enum", deserialize_with = "or_default")]
    pub choices: Vec<Json>,

    pub minimum: Option<f64>,
    pub maximum: Option<f64>,
    #[serde(deserialize_with = "or_default")]
    pub exclusive_minimum: bool,
    #[serde(deserialize_with = "or_default")]
    pub exclusive_maximum: bool,
    pub multiple_of: Option<f64>,

    pub min_length: Option<f64>,
    pub max_length: Option<f64>,
    pub pattern: Option<Pattern>,

    pub items: Option<Box<Schema>>,
    pub min_items: Option<f64>,
    pub max_items: Option<f64>,
    #[serde(rename = "x-kubernetes-list-type")]
    pub list_type: Option<ListType>,
    #[serde(rename = "x-kubernetes-list-map-keys", deserialize_with = "or_default")]
    pub list_keys: Vec<String>,

    #[serde(deserialize_with = "or_default")]
    pub properties: BTreeMap<String, Box<Schema>>,
    #[serde(rename = "additionalProperties")]
    pub additional: Option<Additional>,
    #[serde(deserialize_with = "or_default")]
    pub required: Vec<String>,
    pub min_properties: Option<f64>,
    pub max_properties: Option<f64>,
    #[serde(rename = "x-kubernetes-map-type")]
    pub map_type: Option<String>,

    #[serde(deserialize_with = "or_default")]
    pub all_of: Vec<Schema>,
    #[serde(deserialize_with = "or_default")]
    pub any_of: Vec<Schema>,
    #[serde(deserialize_with = "or_default")]
    pub one_of: Vec<Schema>,
    pub not: Option<Box<Schema>>,

    #[serde(rename = "x-kubernetes-preserve-unknown-fields", deserialize_with = "or_default")]
    pub preserves_unknown: bool,
    #[serde(rename = "x-kubernetes-int-or-string", deserialize_with = "or_default")]
    pub int_or_string: bool,
    #[serde(rename = "x-kubernetes-embedded-resource", deserialize_with = "or_default")]
    pub is_resource: bool,
    #[serde(rename = "x-kubernetes-validations", deserialize_with = "or_default")]
    pub rules: Vec<Rule>,
}

/// The API server reads `null` as it reads an absent field.
pub fn or_default<'de, T: Default + Deserialize<'de>, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

impl Schema {
    /// The schema of the values of a map.
    pub fn values(&self) -> Option<&Schema> {
        match &self.additional {
            Some(Additional::Values(values)) => Some(values),
            _ => None,
        }
    }

    /// The schema of the field or entry `name`.
    pub fn member(&self, name: &str) -> Option<&Schema> {
        self.properties.get(name).map(Box::as_ref).or(self.values())
    }

    /// Whether an object must have the field `name`.
    pub fn requires(&self, name: &str) -> bool {
        self.required.iter().any(|required| required == name)
    }

    /// What is wrong with `value` as it stands, with no default filled in. A default itself is checked so.
    pub fn check(&self, value: &Json) -> Vec<Problem> {
        let mut problems = Vec::new();
        prune::settle(self, &mut value.clone(), &Trail::Root, prune::Mode::default(), &mut problems);
        if keywords::check(self, value, &Trail::Root, &mut problems) {
            rules::check(self, value, &Trail::Root, rules::Write::Create, &mut problems);
        }
        problems
    }
}

/// The `type` of a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Type {
    Object,
    Array,
    String,
    Integer,
    Number,
    Boolean,
}

impl Type {
    /// The narrowest type that `value` has; null has none.
    pub fn of(value: &Json) -> Option<Self> {
        // Beyond this a float no longer says which integer it is.
        const EXACT: f64 = (1_u64 << 53) as f64;
        let is_whole = |number: f64| number.fract() == 0.0 && number.abs() < EXACT;
        Some(match value {
            Json::Null => return None,
            Json::Bool(_) => Self::Boolean,
            Json::Number(number) if number.is_i64() || number.as_f64().is_some_and(is_whole) => Self::Integer,
            Json::Number(_) => Self::Number,
            Json::String(_) => Self::String,
            Json::Array(_) => Self::Array,
            Json::Object(_) => Self::Object,
        })
    }

    /// Whether every value of type `other` is of this type.
    pub fn includes(self, other: Self) -> bool {
        self == other || (self, other) == (Self::Number, Self::Integer)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Object => "an object",
            Self::Array => "a list",
            Self::String => "a string",
            Self::Integer => "an integer",
            Self::Number => "a number",
            Self::Boolean => "a boolean",
        })
    }
}

/// What tells the items of a list apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ListType {
    /// Nothing; they may repeat.
    Atomic,
    /// Their values.
    Set,
    /// Some of their fields.
    Map,
}

/// The value of `additionalProperties`.
#[derive(Clone, Debug, PartialEq)]
pub enum Additional {
    /// Whether there may be any. The fields of those that are objects are dropped.
    Allowed(bool),
    /// Their schema.
    Values(Box<Schema>),
}

// By hand, since an untagged enum would copy the whole subtree and lose the place of an error.
impl<'de> Deserialize<'de> for Additional {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Additional;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a schema or a boolean")
            }

            fn visit_bool<E>(self, allowed: bool) -> Result<Additional, E> {
                Ok(Additional::Allowed(allowed))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Additional, A::Error> {
                Deserialize::deserialize(MapAccessDeserializer::new(map)).map(Additional::Values)
            }
        }

        from.deserialize_any(Visitor)
    }
}

/// Equality for which `1` and `1.0` are one number.
pub fn same_value(a: &Json, b: &Json) -> bool {
    match (a, b) {
        (Json::Number(a), Json::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Json::Array(a), Json::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_value(a, b))
        }
        (Json::Object(a), Json::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same_value(a, b)))
        }
        _ => a == b,
    }
}
