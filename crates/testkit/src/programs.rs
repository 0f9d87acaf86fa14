//! Finds the programs that `cargo xtask install` put into `.lab`.

use std::path::{Path, PathBuf};

use tokio::process::Command;

/// The path of a program such as `kubectl`, `tofu` or `psql`.
///
/// # Panics
///
/// If it is not installed.
pub fn bin(name: &str) -> PathBuf {
    find(
        name,
        &[&format!("tools/bin/{name}"), &format!("postgres/bin/{name}"), &format!("java/lib/jvm/bin/{name}")],
    )
}

/// `tofu` with those `args`. It works in `folder`, and has none of this machine's settings and no telemetry.
pub fn tofu(folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(bin("tofu"));
    command
        .args(args)
        .args(["-input=false", "-no-color"])
        .current_dir(folder)
        .env_clear()
        .envs([("HOME", folder), ("TMPDIR", folder)])
        .env("CHECKPOINT_DISABLE", "1")
        .kill_on_drop(true);
    command
}

/// The etcd that `MARLINE_ETCD` names, or else the lab's. That one is older than those that clusters run,
/// and leaves the API server unable to answer a consistent list from its cache.
pub fn etcd() -> PathBuf {
    std::env::var_os("MARLINE_ETCD").map_or_else(|| bin("etcd"), PathBuf::from)
}

/// The folder of Terraform providers, in OpenTofu's unpacked mirror layout.
///
/// # Panics
///
/// If no provider is installed.
pub fn plugin_dir() -> PathBuf {
    find("the folder of providers", &["tools/plugins"])
}

/// The folder that holds all of PostgreSQL and its libraries.
pub(crate) fn postgres_prefix() -> PathBuf {
    find("PostgreSQL", &["postgres"])
}

/// The Python that has moto.
pub(crate) fn python() -> PathBuf {
    find("Python", &["python/bin/python"])
}

/// Java, and the folder of Kafka's jars.
pub(crate) fn kafka() -> (PathBuf, PathBuf) {
    (find("Java", &["java/lib/jvm/bin/java"]), find("Kafka", &["java/jars"]))
}

fn find(what: &str, candidates: &[&str]) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the kit is in crates/");
    let lab = root.join(".lab");
    candidates
        .iter()
        .map(|candidate| lab.join(candidate))
        .find(|path| path.exists())
        .unwrap_or_else(|| panic!("{what} is missing from {}: run `cargo xtask install`", lab.display()))
}
