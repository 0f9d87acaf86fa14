//! Finds offline what the cluster would find later.
//!
//! [`World::new`] admits each document as the API server would, and [`World::judge`] then does what the
//! controllers would. The verdicts are the operator's own. What this crate adds is that it goes on after the
//! first, and that it tells what is wrong from what is merely not known.

mod admit;
mod finding;
mod flow;
mod form;
mod kinds;
mod managed;
mod object;
mod providers;
mod reference;
mod source;
mod template;
mod world;

pub use finding::{Code, Finding, Severity};
pub use providers::{Declared, declared_providers, provider_groups};
pub use world::{Options, Report, World};
