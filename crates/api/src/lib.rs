//! Marline's kinds, the provider mappings and each object's edges.
//!
//! Everything here takes values and returns values. The operator's controllers are thin shells around it.

pub mod annotations;
pub mod catalog;
pub mod config;
pub mod confirmation;
pub mod form;
pub mod inputs;
pub mod installation;
pub mod kept;
pub mod managed;
pub mod mapping;
pub mod meta;
pub mod names;
pub mod output;
pub mod preview;
pub mod provider;
pub mod resource;
pub mod rule;
mod small_map;
pub mod source;
pub mod status;
pub mod suspicious;
pub mod templated_secret;
pub mod workload;

pub use serde_json::Value as Json;
pub use small_map::SmallMap;

/// A JSON object.
pub type JsonMap = serde_json::Map<String, Json>;
