//! Which changes to a CRD break whom, and which references it declares badly.
//!
//! [`diff`] judges a change by the schemas alone, [`harms`] by one stored object, and [`lint`] judges one CRD.

mod change;
mod diff;
mod expression;
mod harm;
mod lint;
mod node;

pub use crate::{
    change::{Change, Class, Manifests, Stored},
    diff::diff,
    harm::{Harm, harms},
    lint::{Check, Finding, lint},
};

type Json = serde_json::Value;
