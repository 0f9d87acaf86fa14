//! Values, and how to reach their parts.

use std::{collections::BTreeMap, fmt};

use serde_json::Value as Json;

use crate::{Number, Path, Step, Type};

/// A Terraform value. `Debug` shows only its kind.
///
/// `==` compares the representation; [`Type::equal`] compares the meaning.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum Value {
    /// No value, at any type.
    #[default]
    Null,
    /// A value that the provider decides during apply.
    Unknown,
    /// A bool.
    Bool(bool),
    /// A number.
    Number(Number),
    /// A string.
    String(String),
    /// A list, set or tuple.
    List(Vec<Value>),
    /// A map or object.
    Map(BTreeMap<String, Value>),
    /// A value that brings its own type, where the schema says [`Type::Dynamic`].
    /// Every lookup sees through this wrapper.
    Dynamic(Type, Box<Value>),
}

impl Value {
    /// Whether there is no value.
    pub fn is_null(&self) -> bool {
        matches!(self.bare(), Self::Null)
    }

    /// The text of a string.
    pub fn as_str(&self) -> Option<&str> {
        match self.bare() {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// An attribute of an object or an element of a map; null if there is none.
    pub fn attribute(&self, name: &str) -> &Value {
        match self.bare() {
            Self::Map(entries) => entries.get(name).unwrap_or(&Self::Null),
            _ => &Self::Null,
        }
    }

    /// The part at `path`, if the path leads anywhere.
    pub fn get(&self, path: &Path) -> Option<&Value> {
        path.0.iter().try_fold(self, Self::child)
    }

    /// The part at `path`, to change in place.
    pub fn get_mut(&mut self, path: &Path) -> Option<&mut Value> {
        path.0.iter().try_fold(self, Self::child_mut)
    }

    /// Replaces the part at `path`, if the path leads anywhere.
    pub fn set(&mut self, path: &Path, value: Value) {
        if let Some(part) = self.get_mut(path) {
            *part = value;
        }
    }

    /// Replaces every unknown with null, so that the value can be stored.
    pub fn clear_unknowns(&mut self) {
        match self {
            Self::Unknown => *self = Self::Null,
            Self::List(items) => items.iter_mut().for_each(Self::clear_unknowns),
            Self::Map(entries) => entries.values_mut().for_each(Self::clear_unknowns),
            Self::Dynamic(_, value) => value.clear_unknowns(),
            Self::Null | Self::Bool(_) | Self::Number(_) | Self::String(_) => {}
        }
    }

    /// The value as a user would write it: no type wrappers, and null for unknown.
    ///
    /// A number that `serde_json` would round becomes a string of its digits.
    pub fn to_plain_json(&self) -> Json {
        match self {
            Self::Null | Self::Unknown => Json::Null,
            Self::Bool(flag) => Json::Bool(*flag),
            Self::Number(number) => number.to_plain_json(),
            Self::String(text) => Json::String(text.clone()),
            Self::List(items) => items.iter().map(Self::to_plain_json).collect(),
            Self::Map(entries) => entries.iter().map(|(key, value)| (key, value.to_plain_json())).collect(),
            Self::Dynamic(_, value) => value.to_plain_json(),
        }
    }

    /// The value without its dynamic wrapper.
    pub(crate) fn bare(&self) -> &Value {
        match self {
            Self::Dynamic(_, value) => value.bare(),
            value => value,
        }
    }

    pub(crate) fn child(&self, step: &Step) -> Option<&Value> {
        match (self.bare(), step) {
            (Self::Map(entries), Step::Attribute(key) | Step::Key(key)) => entries.get(key),
            (Self::List(items), Step::Index(index)) => items.get(*index),
            _ => None,
        }
    }

    fn child_mut(&mut self, step: &Step) -> Option<&mut Value> {
        match (self, step) {
            (Self::Dynamic(_, value), _) => value.child_mut(step),
            (Self::Map(entries), Step::Attribute(key) | Step::Key(key)) => entries.get_mut(key),
            (Self::List(items), Step::Index(index)) => items.get_mut(*index),
            _ => None,
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "Null",
            Self::Unknown => "Unknown",
            Self::Bool(_) => "Bool(..)",
            Self::Number(_) => "Number(..)",
            Self::String(_) => "String(..)",
            Self::List(_) => "List(..)",
            Self::Map(_) => "Map(..)",
            Self::Dynamic(..) => "Dynamic(..)",
        })
    }
}
