//! Terraform's types, values and schemas.
//!
//! A [`Value`] does not know its [`Type`]: the type comes from a provider's [`Schema`], and decides how
//! the value is encoded and compared. A user's configuration goes through [`Block::conform`], is merged
//! with the prior state by [`Block::propose`], and reaches the provider by [`Type::encode_msgpack`].
//!
//! Values hold secrets, so no error and no `Debug` output in this crate shows one.

mod compare;
mod conform;
mod error;
mod find;
mod msgpack;
mod number;
mod path;
mod promises;
mod propose;
mod schema;
mod state;
mod types;
mod value;

pub use error::{Cause, Error};
pub use find::Place;
pub use msgpack::msgpack_to_json;
pub use number::Number;
pub use path::{Path, Step};
pub use schema::{Block, Field, Nested, Nesting, Schema, Shape};
pub use types::Type;
pub use value::Value;

/// The deepest nesting that a decoder follows: beyond any real schema, and well within a thread's stack.
const MAX_DEPTH: usize = 100;
