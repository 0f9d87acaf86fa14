//! What is wrong with an object.

use std::fmt;

use crate::path::{Path, Trail};

/// One thing that is wrong with an object, or that could not be checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The field that it is about, which may be absent.
    pub path: Path,
    /// What sort of problem it is.
    pub kind: ProblemKind,
    /// What is wrong, worded to follow the path.
    pub message: String,
}

/// The sorts of [`Problem`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    /// The schema has no such field, so the API server drops it, or refuses it if asked to be strict.
    Unknown {
        /// The known field that was probably meant.
        nearest: Option<String>,
    },
    /// A required field is absent.
    Missing,
    /// A value offends a keyword of its schema.
    Invalid,
    /// A CEL rule does not hold.
    Rule,
    /// A rule or pattern cannot be evaluated here. This is no error.
    Skipped,
}

impl Problem {
    /// Whether the API server would object.
    pub fn is_error(&self) -> bool {
        self.kind != ProblemKind::Skipped
    }

    pub(crate) fn new(at: &Trail, kind: ProblemKind, message: impl Into<String>) -> Self {
        Self { path: at.path(), kind, message: message.into() }
    }

    pub(crate) fn invalid(at: &Trail, message: impl Into<String>) -> Self {
        Self::new(at, ProblemKind::Invalid, message)
    }

    pub(crate) fn missing(at: &Trail) -> Self {
        Self::new(at, ProblemKind::Missing, "is required")
    }

    pub(crate) fn unknown(at: &Trail, nearest: Option<&str>) -> Self {
        let hint = nearest.map(|name| format!("; did you mean {name}?")).unwrap_or_default();
        Self::new(
            at,
            ProblemKind::Unknown { nearest: nearest.map(Into::into) },
            format!("unknown field{hint}"),
        )
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.0.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

/// The one of `known` that `name` is most likely a slip for, if any is close. Case, `_` and `-` count for nothing.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let name = fold(name);
    let limit = (name.len() / 3).clamp(1, 3);
    let distance = |candidate: &'a str| {
        let folded = fold(candidate);
        let is_in_reach = folded.len().abs_diff(name.len()) <= limit;
        is_in_reach.then(|| (strsim::osa_distance(&name, &folded), candidate))
    };
    let (distance, candidate) = known.into_iter().filter_map(distance).min()?;
    (distance <= limit).then_some(candidate)
}
