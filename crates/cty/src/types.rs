//! Types, their JSON form, and the walk over a collection's parts that every conversion shares.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use crate::{Cause, Error, Step, Value};

/// A Terraform type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    /// Unicode text.
    String,
    /// A decimal of any size.
    Number,
    /// True or false.
    Bool,
    /// Elements of one type, in order.
    List(Box<Type>),
    /// Distinct elements of one type, in no order.
    Set(Box<Type>),
    /// Elements of one type under any keys.
    Map(Box<Type>),
    /// A fixed number of elements, each with its own type.
    Tuple(Vec<Type>),
    /// Fixed attributes, each with its own type.
    Object(BTreeMap<String, Type>),
    /// Any type: the value says which.
    Dynamic,
}

impl Type {
    /// Parses the JSON form, such as `["list","string"]`.
    pub fn from_json(text: &[u8]) -> Result<Self, Error> {
        let json = serde_json::from_slice(text).ok();
        json.as_ref().and_then(Self::parse).ok_or_else(|| Cause::Malformed("type").into())
    }

    fn parse(json: &Json) -> Option<Self> {
        let (kind, argument) = match json {
            Json::String(kind) => (kind.as_str(), None),
            // An object's third element lists its optional attributes, which do not affect encoding.
            Json::Array(parts) => (parts.first()?.as_str()?, Some(parts.get(1)?)),
            _ => return None,
        };
        Some(match (kind, argument) {
            ("string", None) => Self::String,
            ("number", None) => Self::Number,
            ("bool", None) => Self::Bool,
            ("dynamic", None) => Self::Dynamic,
            ("list", Some(element)) => Self::List(Self::parse(element)?.into()),
            ("set", Some(element)) => Self::Set(Self::parse(element)?.into()),
            ("map", Some(element)) => Self::Map(Self::parse(element)?.into()),
            ("tuple", Some(Json::Array(types))) => {
                Self::Tuple(types.iter().map(Self::parse).collect::<Option<_>>()?)
            }
            ("object", Some(Json::Object(types))) => Self::Object(
                types
                    .iter()
                    .map(|(name, ty)| Some((name.clone(), Self::parse(ty)?)))
                    .collect::<Option<_>>()?,
            ),
            _ => return None,
        })
    }

    /// The JSON form.
    pub fn to_json(&self) -> Json {
        match self {
            Self::String => json!("string"),
            Self::Number => json!("number"),
            Self::Bool => json!("bool"),
            Self::Dynamic => json!("dynamic"),
            Self::List(element) => json!(["list", element.to_json()]),
            Self::Set(element) => json!(["set", element.to_json()]),
            Self::Map(element) => json!(["map", element.to_json()]),
            Self::Tuple(types) => json!(["tuple", Json::from_iter(types.iter().map(Self::to_json))]),
            Self::Object(types) => {
                json!(["object", Json::from_iter(types.iter().map(|(name, ty)| (name, ty.to_json())))])
            }
        }
    }

    /// The type that Terraform gives a value written as a literal.
    pub(crate) fn of(value: &Value) -> Self {
        match value {
            Value::Null | Value::Unknown => Self::Dynamic,
            Value::Bool(_) => Self::Bool,
            Value::Number(_) => Self::Number,
            Value::String(_) => Self::String,
            Value::List(items) => Self::Tuple(items.iter().map(Self::of).collect()),
            Value::Map(entries) => {
                Self::Object(entries.iter().map(|(key, value)| (key.clone(), Self::of(value))).collect())
            }
            Value::Dynamic(ty, _) => ty.clone(),
        }
    }

    pub(crate) fn has_dynamic(&self) -> bool {
        match self {
            Self::String | Self::Number | Self::Bool => false,
            Self::List(element) | Self::Set(element) | Self::Map(element) => element.has_dynamic(),
            Self::Tuple(types) => types.iter().any(Self::has_dynamic),
            Self::Object(types) => types.values().any(Self::has_dynamic),
            Self::Dynamic => true,
        }
    }

    /// The type of the item at `index`, if values of this type have one.
    pub(crate) fn item(&self, index: usize) -> Option<&Self> {
        match self {
            Self::List(element) | Self::Set(element) => Some(element),
            Self::Tuple(types) => types.get(index),
            _ => None,
        }
    }

    /// The type of the entry under `key`, if values of this type have one.
    pub(crate) fn entry(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Map(element) => Some(element),
            Self::Object(types) => types.get(key),
            _ => None,
        }
    }

    /// The error for a value of another type.
    pub(crate) fn mismatch(&self) -> Error {
        Error::from(Cause::Expected(match self {
            Self::String => "a string",
            Self::Number => "a number",
            Self::Bool => "true or false",
            Self::List(_) | Self::Set(_) | Self::Tuple(_) => "a list",
            Self::Map(_) => "a map",
            Self::Object(_) => "an object",
            Self::Dynamic => "a value with its type",
        }))
    }

    /// Converts each item of a list, set or tuple at its own type.
    pub(crate) fn convert_items<In, Out>(
        &self,
        items: &[In],
        convert: impl Fn(&Self, &In) -> Result<Out, Error>,
    ) -> Result<Vec<Out>, Error> {
        match self {
            Self::Tuple(types) if items.len() < types.len() => return Err(Cause::TooFew(types.len()).into()),
            Self::List(_) | Self::Set(_) | Self::Tuple(_) => {}
            _ => return Err(self.mismatch()),
        }
        let convert = |(index, item)| {
            let ty = self.item(index).ok_or(Cause::TooMany(index))?;
            convert(ty, item).map_err(|error| error.under(Step::Index(index)))
        };
        items.iter().enumerate().map(convert).collect()
    }

    /// Converts each entry of a map or object at its own type. Attributes left out become `null`.
    pub(crate) fn convert_entries<Key: AsRef<str>, In, Out: Clone>(
        &self,
        entries: impl IntoIterator<Item = (Key, In)>,
        null: Out,
        convert: impl Fn(&Self, In) -> Result<Out, Error>,
    ) -> Result<BTreeMap<String, Out>, Error> {
        let (step, mut converted): (fn(String) -> Step, BTreeMap<_, _>) = match self {
            Self::Map(_) => (Step::Key, BTreeMap::new()),
            Self::Object(types) => {
                (Step::Attribute, types.keys().map(|name| (name.clone(), null.clone())).collect())
            }
            _ => return Err(self.mismatch()),
        };
        for (key, value) in entries {
            let key = key.as_ref();
            let ty = self.entry(key).ok_or_else(|| Cause::UnknownField.into());
            let value =
                ty.and_then(|ty| convert(ty, value)).map_err(|error| error.under(step(key.to_owned())))?;
            converted.insert(key.to_owned(), value);
        }
        Ok(converted)
    }
}
