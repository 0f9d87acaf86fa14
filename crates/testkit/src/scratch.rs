//! Folders for servers' data, in memory where possible.

use std::fs::{self, File, Permissions};
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Once;

use anyhow::{Context, Result};
use rustix::fs::{StatVfsMountFlags, statvfs};

const PREFIX: &str = "marline-lab-";
const SHARED_MEMORY: &str = "/dev/shm";
/// Each etcd alone preallocates 128 MiB.
const ROOM: u64 = 2 << 30;

/// A private folder that is removed on drop.
///
/// Statics are never dropped and killed processes drop nothing, so each folder is locked while in use,
/// and a process that makes its first one removes those that nobody has locked.
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    /// Makes an empty folder.
    pub fn new() -> Result<Self> {
        static SWEEP: Once = Once::new();
        SWEEP.call_once(|| {
            sweep(Path::new(SHARED_MEMORY));
            sweep(&std::env::temp_dir());
        });

        let parent = parent();
        let unnamed = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(&parent)
            .context("cannot make a scratch folder")?;
        // Locked before it gets its name, so that no sweep takes it for abandoned.
        let lock = File::open(&unnamed)?;
        lock.lock()?;
        let path = parent.join(format!("{PREFIX}{:012x}", fastrand::u64(..1 << 48)));
        fs::rename(unnamed.keep(), &path)?;
        Ok(Self { path, _lock: lock })
    }
}

impl Deref for Scratch {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot go now is left to the next sweep.
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// Shared memory, unless it is small or may hold no programs, as is usual in containers.
fn parent() -> PathBuf {
    let usable = statvfs(SHARED_MEMORY).is_ok_and(|mount| {
        mount.f_bavail * mount.f_frsize >= ROOM
            && !mount.f_flag.intersects(StatVfsMountFlags::NOEXEC | StatVfsMountFlags::RDONLY)
    });
    if usable { SHARED_MEMORY.into() } else { std::env::temp_dir() }
}

/// Removes the abandoned scratch folders in `parent` that this user may remove.
fn sweep(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_removes_only_abandoned_scratch_folders() -> Result<()> {
        let parent = Scratch::new()?;
        let [abandoned, used, foreign] =
            ["marline-lab-abandoned", "marline-lab-used", "foreign"].map(|name| parent.join(name));
        for folder in [&abandoned, &used, &foreign] {
            fs::create_dir(folder)?;
        }
        let lock = File::open(&used)?;
        lock.lock()?;

        sweep(&parent);

        assert_eq!([abandoned.exists(), used.exists(), foreign.exists()], [false, true, true]);
        Ok(())
    }
}
