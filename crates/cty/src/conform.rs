//! From the JSON that a user writes to the configuration value that a provider expects.

use std::{collections::BTreeMap, slice};

use serde_json::Value as Json;

use crate::{Block, Cause, Error, Nested, Nesting, Number, Shape, Step, Type, Value};

/// A dynamic value travels with its type, whose JSON is twice as deep and must still parse.
const MAX_LITERAL_DEPTH: usize = 50;

impl Block {
    /// Turns plain JSON with the schema's field names into a full configuration value.
    ///
    /// Absent or null attributes become null and such blocks empty. Primitives convert as in Terraform,
    /// and one object stands for a list or set of one. Whether an attribute is required, or may
    /// be set at all, is left to the provider's validation.
    pub fn conform(&self, json: &Json) -> Result<Value, Error> {
        let entries = json.as_object().ok_or(Cause::Expected("an object"))?;
        if let Some(name) = entries.keys().find(|name| !self.fields.contains_key(*name)) {
            return Err(Error::from(Cause::UnknownField).under(Step::Attribute(name.clone())));
        }
        let fields = self.fields.iter().map(|(name, field)| {
            let json = entries.get(name).unwrap_or(&Json::Null);
            let value = match &field.shape {
                Shape::Plain(ty) => plain(ty, json),
                Shape::Nested(nested) => nested.conform(json),
            };
            Ok((name.clone(), value.map_err(|error| error.under(Step::Attribute(name.clone())))?))
        });
        fields.collect::<Result<_, _>>().map(Value::Map)
    }

    /// The object in which nothing is set.
    fn empty(&self) -> Value {
        let fields = self.fields.iter().map(|(name, field)| match &field.shape {
            Shape::Plain(_) => (name.clone(), Value::Null),
            Shape::Nested(nested) => (name.clone(), nested.absent()),
        });
        Value::Map(fields.collect())
    }
}

impl Nested {
    fn conform(&self, json: &Json) -> Result<Value, Error> {
        match (self.nesting, json) {
            (_, Json::Null) => self.check_count(0).map(|()| self.absent()),
            (Nesting::Single | Nesting::Group, _) => self.block.conform(json),
            (Nesting::List | Nesting::Set, Json::Array(items)) => {
                self.sequence(items, |error, index| error.under(Step::Index(index)))
            }
            // The user wrote no list, so an error's path has no index.
            (Nesting::List | Nesting::Set, Json::Object(_)) => {
                self.sequence(slice::from_ref(json), |error, _| error)
            }
            (Nesting::List | Nesting::Set, _) => Err(Cause::Expected("a list").into()),
            (Nesting::Map, Json::Object(entries)) => {
                let entries = entries.iter().map(|(key, json)| {
                    let value =
                        self.block.conform(json).map_err(|error| error.under(Step::Key(key.clone())))?;
                    Ok((key.clone(), value))
                });
                Ok(self.typed(Value::Map(entries.collect::<Result<_, Error>>()?)))
            }
            (Nesting::Map, _) => Err(Cause::Expected("a map").into()),
        }
    }

    fn sequence(&self, items: &[Json], locate: fn(Error, usize) -> Error) -> Result<Value, Error> {
        let conform = |(index, json)| self.block.conform(json).map_err(|error| locate(error, index));
        let mut items = items.iter().enumerate().map(conform).collect::<Result<Vec<_>, _>>()?;
        if self.nesting == Nesting::Set {
            items = self.block.ty().distinct(items);
        }
        self.check_count(items.len())?;
        Ok(self.typed(Value::List(items)))
    }

    fn check_count(&self, count: usize) -> Result<(), Error> {
        if count < self.min_items {
            Err(Cause::TooFew(self.min_items).into())
        } else if self.max_items != 0 && count > self.max_items {
            Err(Cause::TooMany(self.max_items).into())
        } else {
            Ok(())
        }
    }

    pub(crate) fn absent(&self) -> Value {
        match self.nesting {
            _ if !self.is_block => Value::Null,
            Nesting::Single => Value::Null,
            Nesting::Group => self.block.empty(),
            Nesting::List | Nesting::Set => self.typed(Value::List(Vec::new())),
            Nesting::Map => self.typed(Value::Map(BTreeMap::new())),
        }
    }

    /// Gives a collection of blocks its own type where the schema implies none.
    fn typed(&self, blocks: Value) -> Value {
        if self.ty() != Type::Dynamic {
            return blocks;
        }
        let ty = match &blocks {
            Value::List(items) => Type::Tuple(vec![self.block.ty(); items.len()]),
            Value::Map(entries) => {
                Type::Object(entries.keys().map(|key| (key.clone(), self.block.ty())).collect())
            }
            _ => return blocks,
        };
        Value::Dynamic(ty, blocks.into())
    }
}

fn plain(ty: &Type, json: &Json) -> Result<Value, Error> {
    Ok(match (ty, json) {
        (_, Json::Null) => Value::Null,
        (Type::Dynamic, _) => {
            let value = literal(json, 0)?;
            Value::Dynamic(Type::of(&value), value.into())
        }
        (Type::String, Json::String(text)) => Value::String(text.clone()),
        (Type::String, Json::Bool(flag)) => Value::String(flag.to_string()),
        (Type::String, Json::Number(number)) => {
            Value::String(number.to_string().parse::<Number>()?.to_string())
        }
        (Type::Number, Json::Number(number)) => Value::Number(number.to_string().parse()?),
        (Type::Number, Json::String(text)) => Value::Number(text.parse()?),
        (Type::Bool, Json::Bool(flag)) => Value::Bool(*flag),
        (Type::Bool, Json::String(text)) if text == "true" || text == "1" => Value::Bool(true),
        (Type::Bool, Json::String(text)) if text == "false" || text == "0" => Value::Bool(false),
        (Type::Set(element), Json::Array(items)) => {
            Value::List(element.distinct(ty.convert_items(items, plain)?))
        }
        (_, Json::Array(items)) => Value::List(ty.convert_items(items, plain)?),
        (_, Json::Object(entries)) => Value::Map(ty.convert_entries(entries, Value::Null, plain)?),
        _ => return Err(ty.mismatch()),
    })
}

/// JSON as it stands, where no type asks for a conversion.
fn literal(json: &Json, depth: usize) -> Result<Value, Error> {
    if depth > MAX_LITERAL_DEPTH {
        return Err(Cause::TooDeep.into());
    }
    let part = |json| literal(json, depth + 1);
    match json {
        Json::Null => Ok(Value::Null),
        Json::Bool(_) => plain(&Type::Bool, json),
        Json::Number(_) => plain(&Type::Number, json),
        Json::String(_) => plain(&Type::String, json),
        Json::Array(items) => items.iter().map(part).collect::<Result<_, _>>().map(Value::List),
        Json::Object(entries) => {
            let entries = entries.iter().map(|(key, json)| Ok((key.clone(), part(json)?)));
            entries.collect::<Result<_, _>>().map(Value::Map)
        }
    }
}
