//! Finds a provider's binary, downloading it if need be, and holds downloads to their first checksum.

use std::path::{Path, PathBuf};

use marline_api::{
    provider,
    status::{Problem, Reason},
};
use marline_registry::{Request, download, downloaded, platform};
use marline_tfplugin::{Error, find};
use serde::{Deserialize, Serialize};

/// A downloaded package, as a Provider's status records it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    source: String,
    version: String,
    platform: String,
    checksum: String,
}

pub async fn obtain(
    plugin_dir: &Path,
    spec: &provider::Spec,
    pinned: Option<&Pin>,
) -> Result<(PathBuf, Option<Pin>), Problem> {
    let provider::Spec { source, version, mirror, checksum, .. } = spec;
    let pinned = pinned
        .filter(|pin| (&pin.source, &pin.version, pin.platform.as_str()) == (source, version, platform()));
    let expected = checksum.as_deref().or(pinned.map(|pin| pin.checksum.as_str()));
    let invalid = |error: Error| {
        let field = if matches!(error, Error::InvalidSource { what: "version", .. }) {
            "spec.version"
        } else {
            "spec.source"
        };
        Reason::InvalidInput.because(error).at(field)
    };
    let binary = match find(plugin_dir, source, version) {
        Err(absent @ Error::NotFound { .. }) => {
            let request = Request {
                source: &source.parse().map_err(invalid)?,
                version,
                mirror: mirror.as_deref(),
                checksum: expected,
            };
            download(request, plugin_dir).await.map_err(|error| {
                let reason = if error.is_transient() { Reason::ReconcileError } else { Reason::InvalidInput };
                reason.because(format_args!("cannot download it: {error}; {absent}")).at("spec.source")
            })?;
            find(plugin_dir, source, version)
        }
        found => found,
    };
    let binary = binary.map_err(invalid)?;
    let Some(package) = downloaded(&binary) else { return Ok((binary, pinned.cloned())) };
    if let Some(expected) = expected.filter(|expected| *expected != package.checksum) {
        let cause = format!(
            "{} came from a package with the checksum {}, not {expected}",
            binary.display(),
            package.checksum
        );
        return Err(Reason::InvalidInput.because(cause).at("spec.checksum"));
    }
    let pin = Pin {
        source: source.clone(),
        version: version.clone(),
        platform: package.platform,
        checksum: package.checksum,
    };
    Ok((binary, Some(pin)))
}
