//! The one reconciler of all managed resources, their configs, and the [`Driver`] that they work through.
//!
//! A [`Family`] is what one Provider serves. Each resource keeps a record in a state Secret: what it owns
//! outside, what was last confirmed there, and what may or may not have arrived.

mod claims;
mod config;
mod digests;
pub mod driver;
mod family;
mod fate;
mod kept;
mod own_login;
mod owners;
mod record;
mod redact;
mod resource;
mod spelling;
mod stand_in;
mod state;

pub use crate::{
    config::release_configs, driver::Driver, family::Family, owners::Owners, stand_in::stand_in,
};
