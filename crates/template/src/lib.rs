//! The two template languages of TemplatedSecret: plain substitution in `spec.data`, and [`jinja`] in
//! `spec.render`.
//!
//! All of it takes values and returns values, except [`worker`], which does so in a process of its own.

pub mod jinja;
mod substitution;
pub mod worker;

pub use substitution::{Malformed, Reference, Template};
