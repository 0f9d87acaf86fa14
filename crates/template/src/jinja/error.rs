//! Says what is wrong with a template, and never with which value.
//!
//! The engine's own messages quote operands, so only those known to be made of the template's names and
//! of types are passed on.

use std::{collections::BTreeMap, error::Error as _, iter::successors, sync::Arc};

use minijinja::ErrorKind;
use serde::{Deserialize, Serialize};

use super::source::Source;

/// How the engine's messages begin that go on with nothing but types.
const HARMLESS: [&str; 6] = [
    "tried to use ",
    "cannot convert ",
    "cannot calculate length of ",
    "recursion limit exceeded",
    "range has too many elements",
    "repeated string is too large",
];

/// Why a job gave no result.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    /// The key whose template is at fault.
    pub key: String,
    /// The line and column in that template, from 1.
    pub position: Option<(usize, usize)>,
    /// What is wrong there.
    pub cause: Cause,
}

/// What is wrong with a template.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// It cannot be rendered, for this reason.
    Invalid(String),
    /// It needs a key that a source does not have.
    Missing {
        /// The source's name in the template.
        source: String,
        /// The key.
        key: String,
    },
    /// The output has no room for its result.
    TooLarge,
    /// It has used up its fuel.
    TooMuchWork,
    /// Nothing, as far as is known: the engine could not take the job, for this reason.
    NotRun(String),
}

impl Error {
    pub(super) fn new(key: &str, text: &str, offset: Option<usize>, cause: Cause) -> Self {
        let position = offset.map(|offset| {
            let before = &text[..text.floor_char_boundary(offset)];
            let line = before.rsplit('\n').next().unwrap_or_default();
            (before.matches('\n').count() + 1, line.chars().count() + 1)
        });
        Self { key: key.to_owned(), position, cause }
    }
}

/// Words of Marline's own, which hold no value.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refusal(String);

/// The error of a filter. `why` is shown to the user, so it must not hold a value.
pub fn refuse(why: impl Into<String>) -> minijinja::Error {
    minijinja::Error::from(ErrorKind::InvalidOperation).with_source(Refusal(why.into()))
}

/// Where in `text` the error arose.
pub fn offset(error: &minijinja::Error, text: &str) -> Option<usize> {
    let line_start = |line: usize| text.split_inclusive('\n').take(line - 1).map(str::len).sum();
    error.range().map(|range| range.start).or_else(|| error.line().map(line_start))
}

/// An error of the parser, which has seen no value.
pub fn syntax(error: &minijinja::Error) -> Cause {
    Cause::Invalid(match error.detail() {
        Some(detail) => format!("{}: {detail}", error.kind()),
        None => error.kind().to_string(),
    })
}

/// An error in rendering.
pub fn explain(error: &minijinja::Error, sources: &BTreeMap<String, Arc<Source>>) -> Cause {
    let mut chain = successors(error.source(), |&error| error.source());
    if let Some(Refusal(why)) = chain.find_map(|error| error.downcast_ref()) {
        return Cause::Invalid(why.clone());
    }
    let detail = error.detail().unwrap_or_default();
    for (name, source) in sources {
        let is_blamed = |key: &String| {
            let spellings = [format!("{name}.{key}"), format!("{name}['{key}']")];
            spellings.iter().any(|spelling| detail.contains(&format!("`{spelling}` is undefined")))
        };
        if let Some(key) = source.missed().into_iter().find(is_blamed) {
            return Cause::Missing { source: name.clone(), key };
        }
    }
    let is_harmless = match error.kind() {
        ErrorKind::OutOfFuel => return Cause::TooMuchWork,
        ErrorKind::UndefinedError | ErrorKind::UnknownMethod => !detail.is_empty(),
        ErrorKind::InvalidOperation => HARMLESS.iter().any(|start| detail.starts_with(start)),
        _ => false,
    };
    Cause::Invalid(if is_harmless { detail.to_owned() } else { error.kind().to_string() })
}
