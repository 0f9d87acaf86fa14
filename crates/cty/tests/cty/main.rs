//! The crate through its public interface.

mod codecs;
mod compare;
mod conform;
mod promises;
mod properties;
mod propose;
mod values;

use marline_cty::{Block, Field, Nested, Nesting, Shape, Type, Value};
use serde_json::Value as Json;

fn ty(json: Json) -> Type {
    Type::from_json(json.to_string().as_bytes()).unwrap()
}

/// The value that `json` is as state of this type.
fn state(ty: &Type, json: Json) -> Value {
    ty.decode_state(json.to_string().as_bytes()).unwrap()
}

fn block<const N: usize>(fields: [(&str, Field); N]) -> Block {
    Block { fields: fields.map(|(name, field)| (name.to_owned(), field)).into(), ..Block::default() }
}

fn optional(ty: Type) -> Field {
    Field { optional: true, ..Field::new(Shape::Plain(ty)) }
}

fn computed(field: Field) -> Field {
    Field { computed: true, ..field }
}

fn nested(nested: Nested) -> Field {
    Field { optional: true, ..Field::new(Shape::Nested(nested)) }
}

fn blocks(nesting: Nesting, block: Block) -> Nested {
    Nested { block, nesting, min_items: 0, max_items: 0, is_block: true }
}

fn attributes(nesting: Nesting, block: Block) -> Nested {
    Nested { is_block: false, ..blocks(nesting, block) }
}

/// An object with a configured `name` and a computed `id`.
fn rule() -> Block {
    block([("name", optional(Type::String)), ("id", computed(optional(Type::String)))])
}
