//! The ways in which a download fails.

use std::{io, path::PathBuf};

use reqwest::StatusCode;

use crate::platform;

/// A failure, worded for the person who fixes it. URLs are shown without credentials or query.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A part of the request is not well formed. It is not quoted, as it may hold a password.
    #[error("invalid provider {what}: expected {expected}")]
    Invalid {
        /// `source`, `version`, `mirror` or `checksum`.
        what: &'static str,
        /// The form that it must have.
        expected: &'static str,
    },
    /// The server does not know the provider.
    #[error("unknown provider {provider}: there is nothing at {url}")]
    UnknownProvider {
        /// The full address.
        provider: String,
        /// Where its versions would be listed.
        url: String,
    },
    /// The provider has no such version.
    #[error("provider {provider} has no version {version}; its newest are: {}", list(.newest))]
    UnknownVersion {
        /// The full address.
        provider: String,
        /// The version asked for.
        version: String,
        /// A few versions that exist, newest first.
        newest: Vec<String>,
    },
    /// The version has no build for this platform.
    #[error("provider {provider} has no build for {}; it has: {}", platform(), list(.platforms))]
    NoBuild {
        /// The full address and the version.
        provider: String,
        /// The platforms that have one.
        platforms: Vec<String>,
    },
    /// There is nothing to check the package against.
    #[error(
        "the mirror lists no zh: or h1: hash for this package: pin its checksum, as zh:<SHA-256 of the zip>"
    )]
    Unverifiable,
    /// The package is not the one that was promised.
    #[error("checksum mismatch: expected {} ({origin}), but the download is {actual}", .expected.join(" or "))]
    Checksum {
        /// Where the expectation comes from.
        origin: &'static str,
        /// The checksums that would have passed.
        expected: Vec<String>,
        /// The checksum of what arrived.
        actual: String,
    },
    /// A URL, given or linked to, is neither https nor http on loopback.
    #[error("refusing to fetch {0}: only https is allowed, or http to a loopback address")]
    Insecure(String),
    /// The HTTP client cannot be set up, usually for lack of CA certificates.
    #[error("cannot set up the HTTP client: {0}")]
    Client(String),
    /// The host cannot be reached, or the transfer stalled or broke off.
    #[error("cannot fetch {url}: {cause}")]
    Transport {
        /// What was being fetched.
        url: String,
        /// The root cause.
        cause: String,
    },
    /// The server answered with a failure.
    #[error("cannot fetch {url}: HTTP {status}")]
    Status {
        /// What was being fetched.
        url: String,
        /// The answer.
        status: StatusCode,
    },
    /// The server's answer breaks the protocol or a limit.
    #[error("cannot use the answer from {url}: {problem}")]
    Protocol {
        /// What was fetched.
        url: String,
        /// What is wrong with it.
        problem: String,
    },
    /// The zip is damaged, unsafe, too large or without the provider.
    #[error("cannot unpack the provider's zip: {0}")]
    Archive(String),
    /// The provider's folder holds something else, which may be in use and is left alone.
    #[error("{} already holds another package: remove it to install this one", .0.display())]
    Occupied(PathBuf),
    /// The plugin folder cannot be written.
    #[error("cannot write to the plugin folder: {0}")]
    Disk(#[from] io::Error),
}

impl Error {
    /// Whether the same request may succeed later, with nobody changing anything.
    pub fn is_transient(&self) -> bool {
        use io::ErrorKind::{AlreadyExists, NotADirectory, PermissionDenied, ReadOnlyFilesystem};
        match self {
            Self::Transport { .. } => true,
            Self::Status { status, .. } => {
                status.is_server_error()
                    || matches!(*status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
            }
            Self::Disk(cause) => {
                !matches!(cause.kind(), AlreadyExists | NotADirectory | PermissionDenied | ReadOnlyFilesystem)
            }
            _ => false,
        }
    }

    /// Replaces an HTTP 404 with what it means at this step of a protocol.
    pub(crate) fn if_not_found(self, meaning: impl FnOnce(String) -> Self) -> Self {
        match self {
            Self::Status { url, status: StatusCode::NOT_FOUND } => meaning(url),
            other => other,
        }
    }
}

fn list(items: &[String]) -> String {
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}
