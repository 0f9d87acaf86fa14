//! Runs PostgreSQL's programs, which refuse to run as root.

use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::relocate;
use crate::programs;

/// The customary user and group id of `nobody`.
const NOBODY: u32 = 65534;

/// The programs, the user who runs them, and the folder that they work in.
pub(super) struct Installation {
    prefix: PathBuf,
    /// `None` is the current user.
    user: Option<u32>,
    folder: PathBuf,
}

impl Installation {
    /// Gives `folder` to the user who will run PostgreSQL, and copies the programs into it if that user
    /// cannot reach them, as in a checkout under root's home.
    pub(super) fn prepare(folder: &Path) -> Result<Self> {
        let user = rustix::process::geteuid().is_root().then_some(NOBODY);
        let mut installation = Self { prefix: programs::postgres_prefix(), user, folder: folder.to_owned() };
        installation.hand_over(folder)?;

        let trial = installation.command("postgres").arg("--version").output();
        if user.is_some() && !trial.is_ok_and(|output| output.status.success()) {
            let copy = folder.join("programs");
            relocate::copy(&installation.prefix, &copy)?;
            installation.prefix = copy;
        }
        Ok(installation)
    }

    /// Makes the user who runs PostgreSQL the owner of `path`.
    pub(super) fn hand_over(&self, path: &Path) -> Result<()> {
        chown(path, self.user, self.user).with_context(|| format!("cannot hand over {}", path.display()))
    }

    /// A command for one of the programs, which takes no settings from the user's environment.
    pub(super) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.prefix.join("bin").join(program));
        command.current_dir(&self.folder).env_clear().env("TZ", "GMT");
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }
}
