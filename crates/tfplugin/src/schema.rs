//! From a provider's schema messages to the one schema model.

use std::collections::BTreeMap;

use bytes::Bytes;
use marline_cty::{Block, Field, Nested, Nesting, Schema, Shape, Type};
use prost::Message;

use crate::{Error, ResourceType, rpc::Protocol, wire, wire::schema as message};

const MALFORMED: Error = Error::Protocol("a malformed schema");

/// Attributes are decoded one at a time, so prost's own limit does not see how deep they nest.
const MAX_ATTRIBUTE_DEPTH: usize = 50;

/// What a provider says about itself. It is the same for every process of one binary.
#[derive(Clone, Debug)]
pub struct ProviderSchema {
    /// The schema of the provider's own configuration.
    pub provider: Schema,
    /// The schemas of the resource types that were asked for.
    pub resources: BTreeMap<String, Schema>,
    /// The names of all resource types, sorted.
    pub resource_names: Vec<String>,
    /// The version of each type's identity. Empty until filled from [`Plugin::identity_versions`](crate::Plugin).
    pub identity_versions: BTreeMap<String, i64>,
    /// Whether the provider wants to plan destruction too.
    pub plan_destroy: bool,
    /// Whether a process works without being asked for its schema, which saves a large provider much memory.
    pub schema_optional: bool,
}

impl ProviderSchema {
    /// One of the resource types that were asked for.
    pub fn resource(&self, name: &str) -> Option<ResourceType<'_>> {
        let (name, schema) = self.resources.get_key_value(name)?;
        let identity_version = self.identity_versions.get(name).copied();
        Some(ResourceType { name, schema, identity_version, plan_destroy: self.plan_destroy })
    }

    pub(crate) fn decode(
        reply: message::Reply,
        protocol: Protocol,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Self, Error> {
        wire::check(reply.diagnostics)?;
        let resources = reply.resources.iter().filter(|(name, _)| wanted(name));
        Ok(Self {
            provider: schema(&reply.provider, protocol)?,
            resources: resources
                .map(|(name, bytes)| Ok((name.clone(), schema(bytes, protocol)?)))
                .collect::<Result<_, Error>>()?,
            resource_names: reply.resources.into_keys().collect(),
            identity_versions: BTreeMap::new(),
            plan_destroy: reply.capabilities.plan_destroy,
            schema_optional: reply.capabilities.schema_optional,
        })
    }
}

fn schema(bytes: &Bytes, protocol: Protocol) -> Result<Schema, Error> {
    let schema: message::Schema = parse(bytes)?;
    Ok(Schema { version: schema.version, block: block(schema.block, protocol)? })
}

fn block(message: message::Block, protocol: Protocol) -> Result<Block, Error> {
    let attributes = message.attributes.iter().map(|bytes| attribute(bytes, protocol, 0));
    let blocks = message.blocks.into_iter().map(|nested| nested_block(nested, protocol));
    Ok(Block {
        fields: attributes.chain(blocks).collect::<Result<_, _>>()?,
        description: message.description,
    })
}

fn nested_block(message: message::NestedBlock, protocol: Protocol) -> Result<(String, Field), Error> {
    let (deprecated, description) = (message.block.deprecated, message.block.description.clone());
    let nested = Nested {
        block: block(message.block, protocol)?,
        nesting: nesting(message.nesting)?,
        min_items: message.min_items.try_into().map_err(|_| MALFORMED)?,
        max_items: message.max_items.try_into().map_err(|_| MALFORMED)?,
        is_block: true,
    };
    let required = nested.min_items > 0;
    let field =
        Field { required, optional: !required, deprecated, description, ..Field::new(Shape::Nested(nested)) };
    Ok((message.name, field))
}

fn attribute(bytes: &Bytes, protocol: Protocol, depth: usize) -> Result<(String, Field), Error> {
    let message: message::Attribute = parse(bytes)?;
    let (object, write_only) = match protocol {
        Protocol::V5 => parse(bytes).map(|rest: message::Attribute5| (None, rest.write_only))?,
        Protocol::V6 => parse(bytes).map(|rest: message::Attribute6| (rest.nested_type, rest.write_only))?,
    };
    let shape = match object {
        None => Shape::Plain(Type::from_json(&message.ty).map_err(|_| MALFORMED)?),
        Some(_) if depth == MAX_ATTRIBUTE_DEPTH => return Err(MALFORMED),
        Some(object) => {
            let fields = object.attributes.iter().map(|bytes| attribute(bytes, protocol, depth + 1));
            let block = Block { fields: fields.collect::<Result<_, _>>()?, ..Block::default() };
            let nesting = nesting(object.nesting)?;
            Shape::Nested(Nested { block, nesting, min_items: 0, max_items: 0, is_block: false })
        }
    };
    let message::Attribute { name, description, required, optional, computed, sensitive, deprecated, .. } =
        message;
    Ok((name, Field { shape, required, optional, computed, sensitive, write_only, deprecated, description }))
}

fn nesting(number: i32) -> Result<Nesting, Error> {
    match number {
        1 => Ok(Nesting::Single),
        2 => Ok(Nesting::List),
        3 => Ok(Nesting::Set),
        4 => Ok(Nesting::Map),
        5 => Ok(Nesting::Group),
        _ => Err(MALFORMED),
    }
}

fn parse<M: Message + Default>(bytes: &Bytes) -> Result<M, Error> {
    M::decode(bytes.clone()).map_err(|_| MALFORMED)
}
