//! The protocol's messages, with only the fields in use. One set serves protocols 5 and 6.
//!
//! None implements `Debug`, since most hold secrets. A `required` message is always sent, and reads as
//! empty when it is absent.

mod calls;
pub(crate) mod schema;

use bytes::Bytes;
use marline_cty::{Path, Step, Type, Value};
use prost::Message;

pub(crate) use self::calls::*;
use crate::Error;

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct DynamicValue {
    #[prost(bytes = "bytes", tag = "1")]
    msgpack: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    json: Bytes,
}

impl DynamicValue {
    pub(crate) fn new(ty: &Type, value: &Value) -> Result<Self, Error> {
        Ok(Self { msgpack: ty.encode_msgpack(value)?.into(), json: Bytes::new() })
    }

    pub(crate) fn value(&self, ty: &Type) -> Result<Value, Error> {
        Ok(match (&self.msgpack[..], &self.json[..]) {
            ([], []) => Value::Null,
            ([], json) => ty.decode_state(json)?,
            (msgpack, _) => ty.decode_msgpack(msgpack)?,
        })
    }
}

/// Its data is a `DynamicValue` that is mostly just handed back, and so stays encoded.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Identity {
    #[prost(bytes = "vec", optional, tag = "1")]
    pub(crate) data: Option<Vec<u8>>,
}

impl Identity {
    /// The JSON form of an identity's `data`, in which a provider takes it for an upgrade.
    pub(crate) fn json(data: &[u8]) -> Result<Vec<u8>, Error> {
        let value = DynamicValue::decode(data).map_err(|_| Error::Protocol("a malformed identity"))?;
        if value.msgpack.is_empty() {
            return Ok(value.json.into());
        }
        Ok(marline_cty::msgpack_to_json(&value.msgpack)?.into())
    }
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Capabilities {
    #[prost(bool, tag = "2")]
    write_only_attributes: bool,
}

/// What this client can do. It cannot defer a change.
pub(crate) const CAPABILITIES: Capabilities = Capabilities { write_only_attributes: true };

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct AttributePath {
    #[prost(message, repeated, tag = "1")]
    steps: Vec<PathStep>,
}

/// A `oneof`, which on the wire is the same as optional fields.
#[derive(Clone, Message)]
#[prost(skip_debug)]
struct PathStep {
    #[prost(string, optional, tag = "1")]
    attribute: Option<String>,
    #[prost(string, optional, tag = "2")]
    key: Option<String>,
    #[prost(int64, optional, tag = "3")]
    index: Option<i64>,
}

impl From<AttributePath> for Path {
    /// Stops at a step that selects nothing, as one into a set does.
    fn from(path: AttributePath) -> Self {
        let steps = path.steps.into_iter().map_while(|PathStep { attribute, key, index }| {
            let index = index.and_then(|index| index.try_into().ok());
            attribute.map(Step::Attribute).or(key.map(Step::Key)).or(index.map(Step::Index))
        });
        Self(steps.collect())
    }
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Diagnostic {
    #[prost(int32, tag = "1")]
    severity: i32,
    #[prost(string, tag = "2")]
    summary: String,
    #[prost(string, tag = "3")]
    detail: String,
    #[prost(message, required, tag = "4")]
    path: AttributePath,
}

/// Fails with the diagnostics that are more than warnings, if there are any.
pub(crate) fn check(diagnostics: Vec<Diagnostic>) -> Result<(), Error> {
    const WARNING: i32 = 2;
    let errors: Vec<_> = diagnostics
        .into_iter()
        .filter(|diagnostic| diagnostic.severity != WARNING)
        .map(|Diagnostic { summary, detail, path, .. }| {
            let path = Some(Path::from(path)).filter(|path| !path.0.is_empty());
            crate::Diagnostic { summary, detail, path }
        })
        .collect();
    if errors.is_empty() { Ok(()) } else { Err(Error::Diagnostics(errors)) }
}

/// Fails for a reply that puts its work off. What comes with it only echoes the request.
pub(crate) fn check_not_deferred(deferred: Option<()>) -> Result<(), Error> {
    deferred.map_or(Ok(()), |()| Err(Error::Protocol("a deferral, which it was not offered")))
}
