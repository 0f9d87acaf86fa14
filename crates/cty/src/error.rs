//! What is wrong with a value, and where.

use std::fmt;

use crate::{Path, Step};

/// A value that does not fit its type or schema. It never quotes the value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    /// Where the fault is; empty for the value as a whole.
    pub path: Path,
    /// What the fault is.
    pub cause: Cause,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    /// The value is of another kind than the one described.
    #[error("expected {0}")]
    Expected(&'static str),
    /// The schema has no field of this name.
    #[error("unknown field")]
    UnknownField,
    /// Fewer items than this minimum.
    #[error("too few items: the minimum is {0}")]
    TooFew(usize),
    /// More items than this maximum.
    #[error("too many items: the maximum is {0}")]
    TooMany(usize),
    /// State cannot hold a value that is only known after apply.
    #[error("the value is not known yet")]
    NotKnown,
    /// The input is not in the format named.
    #[error("malformed {0}")]
    Malformed(&'static str),
    /// The input is nested more deeply than any real value.
    #[error("nested too deeply")]
    TooDeep,
}

impl Error {
    /// The same error, as seen from the parent of the value that it is about.
    pub(crate) fn under(self, step: Step) -> Self {
        Self { path: self.path.under(step), ..self }
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self { path: Path::default(), cause }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.0.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        self.cause.fmt(f)
    }
}
