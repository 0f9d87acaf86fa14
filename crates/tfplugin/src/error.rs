//! The ways in which finding, starting or calling a provider fails.

use std::{fmt, io, path::PathBuf};

use marline_cty::Path;

/// A failure. `Display` and `Debug` are safe to log: neither shows a value or a provider's words.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A source or a version is not well formed.
    #[error("invalid provider {what} {text:?}: expected {expected}")]
    InvalidSource {
        /// `source` or `version`.
        what: &'static str,
        /// What was given.
        text: String,
        /// The form that it must have.
        expected: &'static str,
    },
    /// The plugin directory has no such provider.
    #[error("cannot find provider {provider}: looked in {}; versions there: {}",
        list(.searched.iter().map(|folder| folder.display())), list(.versions))]
    NotFound {
        /// The source and version asked for.
        provider: String,
        /// The folders that could have held the binary.
        searched: Vec<PathBuf>,
        /// The versions that are installed for this platform.
        versions: Vec<String>,
    },
    /// The provider did not start, or did not offer a connection.
    #[error("cannot launch {}: {cause}", .binary.display())]
    Launch {
        /// The program.
        binary: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
    /// The provider answered with at least one error.
    #[error("the provider reported an error")]
    Diagnostics(Vec<Diagnostic>),
    /// No answer came, usually because the process died. The call may still have taken effect.
    #[error("no answer from the provider to {call} ({code:?})")]
    Lost {
        /// The name of the RPC.
        call: &'static str,
        /// The gRPC status.
        code: tonic::Code,
    },
    /// The provider's answer breaks the protocol.
    #[error("the provider sent {0}")]
    Protocol(&'static str),
    /// A value, sent or received, does not fit the schema.
    #[error("a value does not fit the provider's schema: {0}")]
    Value(#[from] marline_cty::Error),
    /// The state was written by a later release of the provider.
    #[error("the state has schema version {stored}, but this provider only knows up to {supported}")]
    Downgrade {
        /// The state's schema version.
        stored: i64,
        /// The provider's schema version.
        supported: i64,
    },
    /// The change was made, and left another value here than its plan.
    #[error("the provider has made the change, with another result than it planned")]
    Unplanned(Path),
    /// The provider had been stopped, so the change was not begun.
    #[error("the provider has been stopped")]
    Stopped,
    /// The provider was stopped during the change, which may have taken effect.
    #[error("the provider was stopped before it had finished")]
    Interrupted,
    /// A plan that needs replacement was applied as an update.
    #[error("cannot change {} in place", list(.0))]
    RequiresReplace(Vec<Path>),
}

fn list(items: impl IntoIterator<Item: ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}

/// An error in a provider's own words, which **may quote secrets**: redact them before showing it.
#[derive(Clone, PartialEq, Eq)]
pub struct Diagnostic {
    /// One line.
    pub summary: String,
    /// The explanation; may be empty.
    pub detail: String,
    /// The attribute at fault.
    pub path: Option<Path>,
}

impl fmt::Debug for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Diagnostic").finish_non_exhaustive()
    }
}
