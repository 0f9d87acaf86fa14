//! Kong's plugin kinds, and how their configuration is resolved.
//!
//! Kong's ingress controller drops a plugin that it cannot resolve and keeps the route, so a broken reference
//! can open an authenticated route. This crate predicts that from values alone, for the operator and the
//! offline commands alike.
//!
//! - [`Object`] is the small form to keep: its references, and its problems given the Secrets.
//! - [`violations`] are the mistakes to refuse when an object is applied.
//! - [`PluginConfig`] gives the configuration itself, from the two steps [`parse_config`] and [`apply_patch`].

mod config;
mod credential;
mod kind;
mod object;
mod patch;
mod reference;
mod rules;
mod value;
mod yaml;

use std::sync::Arc;

pub use config::{PluginConfig, Resolution};
pub use credential::{CREDENTIAL_TYPE, credential_keys};
pub use kind::{GROUP, KongKind, PLUGINS};
use marline_api::{inputs::Unresolved, source::Source};
use marline_refs::Id;
pub use object::Object;
pub use patch::apply_patch;
pub use reference::Reference;
pub use rules::violations;
pub use value::{Fault, parse_config};

/// Looks a Secret up.
pub type Secrets<'a> = &'a dyn Fn(&Id) -> Result<Arc<Source>, Unresolved>;
