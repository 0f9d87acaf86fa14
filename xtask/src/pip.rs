//! Installs Python packages from PyPI.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Adds `specs` to the Python in `prefix`, which must have pip. Downloads are kept in `cache`.
pub fn install(prefix: &Path, specs: &[&str], cache: &Path) -> Result<()> {
    if specs.is_empty() {
        return Ok(());
    }
    let status = Command::new(prefix.join("bin/python"))
        // Isolated, or pip would count the user's own packages as installed.
        .args(["-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"])
        .args(["--no-warn-script-location", "--root-user-action", "ignore"])
        // Wheels need no build tools, and Python compiles the few modules that it loads.
        .args(["--only-binary", ":all:", "--no-compile", "--cache-dir"])
        .arg(cache.join("pip"))
        .args(specs)
        .status()
        .context("cannot run pip")?;
    ensure!(status.success(), "pip ended with {status}");
    Ok(())
}
