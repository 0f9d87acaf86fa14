//! Unpacks a zip that is not trusted.

use std::{
    collections::BTreeMap,
    fs::{self, File, Permissions},
    io::{BufReader, Read, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use sha2::{Digest, Sha256};
use zip::ZipArchive;

use crate::{Error, checksum::Sum};

const MAX_BYTES: u64 = 4 << 30;
const MAX_ENTRIES: usize = 10_000;

/// Unpacks `zip` into `folder` and returns the digest of each entry by name. `program`, with or
/// without a version suffix, becomes executable even if the zip records no modes.
pub fn unpack(zip: File, folder: &Path, program: &str) -> Result<BTreeMap<String, Sum>, Error> {
    let mut zip = ZipArchive::new(BufReader::new(zip)).map_err(bad)?;
    if zip.len() > MAX_ENTRIES {
        return Err(bad(format!("it has more than {MAX_ENTRIES} entries")));
    }

    let mut room = MAX_BYTES;
    let mut sums = BTreeMap::new();
    for index in 0..zip.len() {
        let mut entry = zip.by_index(index).map_err(bad)?;
        let name = entry.name().map_err(bad)?.into_owned();
        let path = entry.enclosed_name().filter(|_| !name.starts_with('/'));
        let path = folder.join(path.ok_or_else(|| bad(format!("{name:?} leads out of its folder")))?);
        if entry.is_symlink() {
            return Err(bad(format!("{name:?} is a symbolic link")));
        }
        if entry.is_dir() {
            sums.insert(name, Sha256::digest([]).into());
            continue;
        }

        let executable = entry.unix_mode().is_some_and(|mode| mode & 0o111 != 0)
            || name.strip_prefix(program).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'));
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let mut file = File::create_new(path)?;
        sums.insert(name, copy(&mut entry, &mut file, &mut room)?);
        file.set_permissions(Permissions::from_mode(if executable { 0o755 } else { 0o644 }))?;
        file.sync_all()?;
    }
    Ok(sums)
}

/// Copies and hashes an entry. It takes its true size out of `room`: the declared one may be a lie.
fn copy(entry: &mut impl Read, file: &mut File, room: &mut u64) -> Result<Sum, Error> {
    let mut hasher = Sha256::new();
    let mut buffer = [0; 64 << 10];
    loop {
        let length = entry.read(&mut buffer).map_err(bad)?;
        if length == 0 {
            return Ok(hasher.finalize().into());
        }
        let too_large = || bad(format!("it holds more than {} GiB", MAX_BYTES >> 30));
        *room = room.checked_sub(length as u64).ok_or_else(too_large)?;
        hasher.update(&buffer[..length]);
        file.write_all(&buffer[..length])?;
    }
}

fn bad(problem: impl ToString) -> Error {
    Error::Archive(problem.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_share_one_size_limit() {
        let (mut file, mut room) = (tempfile::tempfile().unwrap(), 10);
        copy(&mut &[0; 6][..], &mut file, &mut room).unwrap();
        let error = copy(&mut &[0; 6][..], &mut file, &mut room).unwrap_err();
        assert!(error.to_string().ends_with("it holds more than 4 GiB"), "{error}");
    }
}
