//! Runs cargo on the main workspace.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// Prefixes of the variables by which `cargo run` describes this package. Some build scripts rerun when
/// these change, so passing them on would make `cargo xtask` and plain `cargo` undo each other's builds.
const PACKAGE_VARIABLES: [&str; 2] = ["CARGO_MANIFEST_", "CARGO_PKG_"];

/// A cargo command that runs in `root` as it would from the user's shell.
pub fn command(root: &Path, args: &[&str]) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root).args(args);
    for (name, _) in env::vars_os() {
        if PACKAGE_VARIABLES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Builds `marline` and the demo for release, and returns where cargo put the demo.
pub fn build_demo(root: &Path) -> Result<PathBuf> {
    let output = command(root, &["build", "--release", "--locked", "-p", "marline"])
        .args(["--bin", "marline", "--example", "demo", "--message-format", "json-render-diagnostics"])
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo")?;
    ensure!(output.status.success(), "cannot build the demo");

    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|message| message["target"]["name"] == "demo")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo did not say where the demo is")
}
