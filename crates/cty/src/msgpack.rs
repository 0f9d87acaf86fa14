//! The MessagePack form, in which values travel to and from a provider.

use rmpv::{Value as Packed, ValueRef, decode};

use crate::{Cause, Error, MAX_DEPTH, Number, Type, Value};

const MALFORMED: Cause = Cause::Malformed("MessagePack");

impl Type {
    /// Encodes a value of this type. A bare value in a dynamic position gets the type of its literal.
    pub fn encode_msgpack(&self, value: &Value) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        rmpv::encode::write_value(&mut bytes, &pack(self, value)?).map_err(|_| MALFORMED)?;
        Ok(bytes)
    }

    /// Decodes a value of this type. What a provider knows about an unknown (its refinements) is dropped.
    pub fn decode_msgpack(&self, bytes: &[u8]) -> Result<Value, Error> {
        unpack(self, &parse(bytes)?)
    }
}

/// The JSON form of a value whose type is no longer known. It must have no dynamic or unknown part.
pub fn msgpack_to_json(bytes: &[u8]) -> Result<String, Error> {
    let packed = parse(bytes)?;
    let ty = apparent_type(&packed)?;
    ty.encode_state(&unpack(&ty, &packed)?)
}

fn parse(mut bytes: &[u8]) -> Result<ValueRef<'_>, Error> {
    // rmpv counts two for each level.
    match decode::read_value_ref_with_max_depth(&mut bytes, 2 * MAX_DEPTH) {
        Ok(packed) if bytes.is_empty() => Ok(packed),
        Err(decode::Error::DepthLimitExceeded) => Err(Cause::TooDeep.into()),
        _ => Err(MALFORMED.into()),
    }
}

fn apparent_type(packed: &ValueRef) -> Result<Type, Error> {
    Ok(match packed {
        ValueRef::Boolean(_) => Type::Bool,
        ValueRef::Integer(_) | ValueRef::F32(_) | ValueRef::F64(_) => Type::Number,
        ValueRef::Array(items) => Type::Tuple(items.iter().map(apparent_type).collect::<Result<_, _>>()?),
        ValueRef::Map(entries) => {
            let entries =
                entries.iter().map(|(key, value)| Ok((text(key)?.to_owned(), apparent_type(value)?)));
            Type::Object(entries.collect::<Result<_, Error>>()?)
        }
        _ => Type::String,
    })
}

fn pack(ty: &Type, value: &Value) -> Result<Packed, Error> {
    Ok(match (ty, value) {
        (_, Value::Null) => Packed::Nil,
        (_, Value::Unknown) => Packed::Ext(0, vec![0]),
        (Type::Dynamic, _) => {
            let own = Type::of(value);
            Packed::Array(vec![Packed::Binary(own.to_json().to_string().into()), pack(&own, value.bare())?])
        }
        (_, Value::Dynamic(_, value)) => pack(ty, value)?,
        (Type::Bool, Value::Bool(flag)) => Packed::Boolean(*flag),
        (Type::Number, Value::Number(number)) => {
            number.as_i64().map_or_else(|| number.to_string().into(), Packed::from)
        }
        (Type::String, Value::String(text)) => text.as_str().into(),
        (_, Value::List(items)) => Packed::Array(ty.convert_items(items, pack)?),
        (_, Value::Map(entries)) => {
            let entries = ty.convert_entries(entries, Packed::Nil, pack)?;
            Packed::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
        }
        _ => return Err(ty.mismatch()),
    })
}

fn unpack(ty: &Type, packed: &ValueRef) -> Result<Value, Error> {
    Ok(match (ty, packed) {
        (_, ValueRef::Nil) => Value::Null,
        (_, ValueRef::Ext(..)) => Value::Unknown,
        (Type::Dynamic, ValueRef::Array(parts)) => {
            let [ValueRef::Binary(own), value] = parts.as_slice() else { return Err(ty.mismatch()) };
            let own = Type::from_json(own)?;
            let value = unpack(&own, value)?;
            Value::Dynamic(own, value.into())
        }
        (Type::Bool, ValueRef::Boolean(flag)) => Value::Bool(*flag),
        (Type::Number, ValueRef::Integer(integer)) => Value::Number(integer.to_string().parse()?),
        (Type::Number, ValueRef::F32(float)) => Value::Number(Number::from_f64((*float).into())?),
        (Type::Number, ValueRef::F64(float)) => Value::Number(Number::from_f64(*float)?),
        (Type::Number, ValueRef::String(_)) => Value::Number(text(packed)?.parse()?),
        (Type::String, _) => text(packed)?.into(),
        (_, ValueRef::Array(items)) => Value::List(ty.convert_items(items, unpack)?),
        (_, ValueRef::Map(entries)) => {
            let entries = entries.iter().map(|(key, value)| Ok((text(key)?, value)));
            Value::Map(ty.convert_entries(
                entries.collect::<Result<Vec<_>, Error>>()?,
                Value::Null,
                unpack,
            )?)
        }
        _ => return Err(ty.mismatch()),
    })
}

fn text<'a>(packed: &'a ValueRef) -> Result<&'a str, Error> {
    match packed {
        ValueRef::String(text) => text.as_str().ok_or_else(|| Cause::Malformed("UTF-8").into()),
        _ => Err(Type::String.mismatch()),
    }
}
