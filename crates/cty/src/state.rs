//! The JSON form, in which state is stored and handed to a provider for upgrade.
//!
//! Both directions work on JSON text, because `serde_json::Value` would round big numbers.

use std::collections::BTreeMap;

use serde_json::{Value as Json, value::RawValue};

use crate::{Cause, Error, MAX_DEPTH, Type, Value};

const MALFORMED: Cause = Cause::Malformed("JSON");

impl Type {
    /// Encodes a value of this type, which must hold no unknown.
    pub fn encode_state(&self, value: &Value) -> Result<String, Error> {
        Ok(match (self, value) {
            (_, Value::Null) => "null".to_owned(),
            (_, Value::Unknown) => return Err(Cause::NotKnown.into()),
            (Self::Dynamic, _) => {
                let own = Self::of(value);
                format!(r#"{{"type":{},"value":{}}}"#, own.to_json(), own.encode_state(value.bare())?)
            }
            (_, Value::Dynamic(_, value)) => self.encode_state(value)?,
            (Self::Bool, Value::Bool(flag)) => flag.to_string(),
            (Self::Number, Value::Number(number)) => number.to_string(),
            (Self::String, Value::String(text)) => Json::from(text.as_str()).to_string(),
            (_, Value::List(items)) => {
                format!("[{}]", self.convert_items(items, Self::encode_state)?.join(","))
            }
            (_, Value::Map(entries)) => {
                let entries = self.convert_entries(entries, "null".to_owned(), Self::encode_state)?;
                let entries = entries.into_iter().map(|(key, value)| format!("{}:{value}", Json::from(key)));
                format!("{{{}}}", entries.collect::<Vec<_>>().join(","))
            }
            _ => return Err(self.mismatch()),
        })
    }

    /// Decodes state that was written at this type. Older state goes through the provider's upgrade.
    pub fn decode_state(&self, json: &[u8]) -> Result<Value, Error> {
        decode(self, serde_json::from_slice(json).map_err(|_| MALFORMED)?, false, 0)
    }

    /// State JSON without the attributes that this type does not have.
    pub fn prune_state(&self, json: &[u8]) -> Result<String, Error> {
        self.encode_state(&decode(self, serde_json::from_slice(json).map_err(|_| MALFORMED)?, true, 0)?)
    }
}

fn decode(ty: &Type, json: &RawValue, prunes: bool, depth: usize) -> Result<Value, Error> {
    if depth > MAX_DEPTH {
        return Err(Cause::TooDeep.into());
    }
    let text = json.get();
    // serde's own errors quote the input.
    let mismatch = |_| ty.mismatch();
    let entries = || serde_json::from_str::<BTreeMap<String, &RawValue>>(text).map_err(mismatch);
    let part = |ty: &Type, json: &RawValue| decode(ty, json, prunes, depth + 1);
    Ok(match ty {
        _ if text == "null" => Value::Null,
        Type::Bool => Value::Bool(serde_json::from_str(text).map_err(mismatch)?),
        Type::Number => Value::Number(text.parse()?),
        Type::String => Value::String(serde_json::from_str(text).map_err(mismatch)?),
        Type::List(_) | Type::Set(_) | Type::Tuple(_) => {
            let items: Vec<&RawValue> = serde_json::from_str(text).map_err(mismatch)?;
            Value::List(ty.convert_items(&items, |ty, item| part(ty, item))?)
        }
        Type::Map(_) | Type::Object(_) => {
            let entries = entries()?.into_iter().filter(|(key, _)| !prunes || ty.entry(key).is_some());
            Value::Map(ty.convert_entries(entries, Value::Null, part)?)
        }
        Type::Dynamic => {
            let entries = entries()?;
            let (own, value) = entries.get("type").zip(entries.get("value")).ok_or_else(|| ty.mismatch())?;
            let own = Type::from_json(own.get().as_bytes())?;
            let value = part(&own, value)?;
            Value::Dynamic(own, value.into())
        }
    })
}
