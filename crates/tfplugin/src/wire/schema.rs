//! The messages that describe a provider's schema. A `Bytes` field is a message left to decode later.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use super::Diagnostic;

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Reply {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) provider: Bytes,
    #[prost(btree_map = "string, bytes", tag = "2")]
    pub(crate) resources: BTreeMap<String, Bytes>,
    #[prost(message, repeated, tag = "4")]
    pub(crate) diagnostics: Vec<Diagnostic>,
    #[prost(message, required, tag = "6")]
    pub(crate) capabilities: ServerCapabilities,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct IdentityReply {
    #[prost(btree_map = "string, message", tag = "1")]
    pub(crate) schemas: BTreeMap<String, IdentitySchema>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub(crate) struct IdentitySchema {
    #[prost(int64, tag = "1")]
    pub(crate) version: i64,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct ServerCapabilities {
    #[prost(bool, tag = "1")]
    pub(crate) plan_destroy: bool,
    #[prost(bool, tag = "2")]
    pub(crate) schema_optional: bool,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Schema {
    #[prost(int64, tag = "1")]
    pub(crate) version: i64,
    #[prost(message, required, tag = "2")]
    pub(crate) block: Block,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Block {
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub(crate) attributes: Vec<Bytes>,
    #[prost(message, repeated, tag = "3")]
    pub(crate) blocks: Vec<NestedBlock>,
    #[prost(string, tag = "4")]
    pub(crate) description: String,
    #[prost(bool, tag = "6")]
    pub(crate) deprecated: bool,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct NestedBlock {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(message, required, tag = "2")]
    pub(crate) block: Block,
    #[prost(int32, tag = "3")]
    pub(crate) nesting: i32,
    #[prost(int64, tag = "4")]
    pub(crate) min_items: i64,
    #[prost(int64, tag = "5")]
    pub(crate) max_items: i64,
}

/// The part of an attribute on which both protocols agree.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Attribute {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) ty: Bytes,
    #[prost(string, tag = "3")]
    pub(crate) description: String,
    #[prost(bool, tag = "4")]
    pub(crate) required: bool,
    #[prost(bool, tag = "5")]
    pub(crate) optional: bool,
    #[prost(bool, tag = "6")]
    pub(crate) computed: bool,
    #[prost(bool, tag = "7")]
    pub(crate) sensitive: bool,
    #[prost(bool, tag = "9")]
    pub(crate) deprecated: bool,
}

/// The rest of an attribute in protocol 5.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Attribute5 {
    #[prost(bool, tag = "10")]
    pub(crate) write_only: bool,
}

/// The rest of an attribute in protocol 6.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Attribute6 {
    #[prost(message, optional, tag = "10")]
    pub(crate) nested_type: Option<Object>,
    #[prost(bool, tag = "11")]
    pub(crate) write_only: bool,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Object {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub(crate) attributes: Vec<Bytes>,
    #[prost(int32, tag = "3")]
    pub(crate) nesting: i32,
}
