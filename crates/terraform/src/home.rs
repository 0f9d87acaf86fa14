//! A home folder for one provider process. Without a home, programs look up their user's, and find its
//! credentials files; and some need one to write their caches in.

use std::{
    env,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::Path,
    time::Duration,
};

use tempfile::TempDir;

const PREFIX: &str = "marline-home-";
/// A younger home may be about to be locked.
const ABANDONED_AFTER: Duration = Duration::from_mins(1);

/// An empty folder that only this user can enter. Dropping it removes the folder.
pub struct Home {
    folder: TempDir,
    /// Tells other operators on this machine that the folder is in use.
    _lock: File,
}

impl Home {
    /// Makes one, and removes those that a killed operator has left.
    pub fn new() -> io::Result<Self> {
        Self::within(&env::temp_dir())
    }

    /// The variables that lead to it. It stays the cache if the operator lends its own home, which may be read-only.
    pub fn variables(&self) -> Vec<(String, String)> {
        let home = self.folder.path();
        let folders = [("HOME", home), ("XDG_CACHE_HOME", &home.join(".cache"))];
        folders.map(|(name, path)| (name.to_owned(), path.display().to_string())).into()
    }

    fn within(parent: &Path) -> io::Result<Self> {
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(PREFIX) && is_abandoned(&entry.path()) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?;
        let lock = File::open(&folder)?;
        // Where locks do not work, no home is found abandoned either.
        let _ = lock.try_lock();
        Ok(Self { folder, _lock: lock })
    }
}

fn is_abandoned(path: &Path) -> bool {
    let folder = fs::symlink_metadata(path).ok().filter(|entry| entry.is_dir());
    let age = folder.and_then(|folder| folder.modified().ok()?.elapsed().ok());
    age > Some(ABANDONED_AFTER) && File::open(path).is_ok_and(|folder| folder.try_lock().is_ok())
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_new_home_removes_only_those_that_nobody_holds() {
        let parent = TempDir::new().unwrap();
        let used = Home::within(parent.path()).unwrap();
        let [left, young, other] =
            ["marline-home-left", "marline-home-young", "other"].map(|name| parent.path().join(name));
        for folder in [&left, &young, &other] {
            fs::create_dir_all(folder.join("cache")).unwrap();
        }
        for folder in [used.folder.path(), &left, &other] {
            File::open(folder).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        drop(Home::within(parent.path()).unwrap());
        assert_eq!([used.folder.path(), &left, &young, &other].map(Path::exists), [true, false, true, true]);
        assert_eq!(fs::read_dir(&parent).unwrap().count(), 3);
    }
}
