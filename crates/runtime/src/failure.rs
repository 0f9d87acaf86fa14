//! The ways in which a reconcile ends early. The class decides what happens next.

use marline_api::status::{Problem, Reason};

use crate::ApiError;

/// Why a reconcile stopped.
#[derive(Clone, Debug)]
pub enum Failure {
    /// A person or a source has to change something. It is reported, and that change wakes the object.
    Blocked(Problem),
    /// It may pass. It is reported, and tried again with back-off.
    Transient(Problem),
    /// The reconcile worked from an outdated view, or was asked to slow down. It is quietly tried again.
    Stale,
    /// Another object has to go first, and wakes this one when it is done.
    Yielded,
}

impl Failure {
    /// What there is to report.
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Blocked(problem) | Self::Transient(problem) => Some(problem),
            Self::Stale | Self::Yielded => None,
        }
    }

    /// The same failure, in other words.
    pub fn map(self, reword: impl FnOnce(Problem) -> Problem) -> Self {
        match self {
            Self::Blocked(problem) => Self::Blocked(reword(problem)),
            Self::Transient(problem) => Self::Transient(reword(problem)),
            quiet => quiet,
        }
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Blocked(problem)
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        match error.code {
            409 | 429 => Self::Stale,
            _ => Self::Transient(Reason::ReconcileError.because(error)),
        }
    }
}
