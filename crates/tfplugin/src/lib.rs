//! A client for Terraform provider plugins, protocols 5 and 6.
//!
//! [`find`] a provider's binary, [`Plugin::launch`] it, ask for its [`schema`](Plugin::schema) and
//! [`configure`](Plugin::configure) it once. Then:
//!
//! | To | Call |
//! |---|---|
//! | Load stored state | [`upgrade`](Plugin::upgrade), [`upgrade_identity`](Plugin::upgrade_identity), [`read`](Plugin::read) |
//! | Create or update | [`validate`](Plugin::validate), [`plan`](Plugin::plan), [`apply`](Plugin::apply) |
//! | Destroy | `plan` with no configuration, `apply` |
//! | Replace | Destroy, then create from a new plan with no prior |
//! | Adopt | [`import`](Plugin::import) |
//!
//! Calls have no deadline. Dropping a call stops the wait but undoes nothing.
//! This crate logs nothing, and no `Debug` output shows a value or a provider's words.

mod change;
mod confine;
mod error;
mod handshake;
mod plugin;
mod process;
mod resource;
mod rpc;
mod schema;
mod source;
mod wire;

pub use change::{Applied, Plan};
pub use error::{Diagnostic, Error};
pub use plugin::Plugin;
pub use resource::{Instance, ResourceType};
pub use schema::ProviderSchema;
pub use source::{Source, find, platform};
