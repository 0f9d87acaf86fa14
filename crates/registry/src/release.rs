//! What both protocols answer: which versions exist, and where one's zip is.

use semver::Version;
use url::Url;

use crate::{Error, Request, checksum::Claim};

const VERSIONS_SHOWN: usize = 5;

/// A provider version's zip for this platform, as a server describes it.
pub struct Release {
    pub url: Url,
    /// Claims about the zip, in `zh:`.
    pub zip: Vec<Claim>,
    /// A claim about its contents, in `h1:`.
    pub contents: Option<Claim>,
}

/// The error for a requested version that is not among `known`.
pub fn unknown_version<'a>(request: Request<'_>, known: impl Iterator<Item = &'a String>) -> Error {
    let mut known: Vec<Version> = known.filter_map(|version| version.parse().ok()).collect();
    known.sort();
    Error::UnknownVersion {
        provider: request.source.to_string(),
        version: request.version.to_owned(),
        newest: known.iter().rev().take(VERSIONS_SHOWN).map(Version::to_string).collect(),
    }
}

/// The error for a requested version that is built for `platforms` only.
pub fn no_build(request: Request<'_>, platforms: impl Iterator<Item = String>) -> Error {
    Error::NoBuild {
        provider: format!("{} {}", request.source, request.version),
        platforms: platforms.collect(),
    }
}
