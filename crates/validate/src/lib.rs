//! Checks an object against a CRD's schema and rules, as the API server does.
//!
//! A [`Crd`] is cheap to read and may be shared between threads. Its patterns and rules are compiled when an
//! object first reaches them. No [`Problem`] quotes a value, since any value may be a secret.

mod crd;
mod format;
mod keywords;
mod metadata;
mod path;
mod pattern;
mod problem;
mod prune;
mod rules;
mod schema;

pub use crate::{
    crd::{Crd, Version, is_crd},
    format::is_checked_format,
    metadata::check_metadata,
    path::{Path, Step},
    pattern::Pattern,
    problem::{Problem, ProblemKind, nearest},
    prune::RESOURCE_FIELDS,
    rules::{Rule, value::field_for},
    schema::{Additional, ListType, Schema, Type, same_value},
};

type Json = serde_json::Value;
