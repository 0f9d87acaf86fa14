//! Puts a package into the plugin folder, whole or not at all.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use marline_tfplugin::{Source, find};
use tempfile::TempDir;

use crate::{
    Error, Package,
    checksum::{Claim, h1},
    unpack::unpack,
};

/// A zip whose `zh:` claims hold, and where it belongs.
pub struct Installation {
    pub source: Source,
    pub version: String,
    pub package: Package,
    pub zip: File,
    pub contents: Option<Claim>,
}

impl Installation {
    /// Lays the package out in a temporary plugin folder, checks it there and moves it over. Blocks.
    pub fn run(self, plugin_dir: &Path) -> Result<Package, Error> {
        let Self { source, version, package, zip, contents } = self;
        let address = source.to_string();
        let place = PathBuf::from_iter([&address, &version, &package.platform]);
        let program = format!("terraform-provider-{}", source.type_name());

        let stage = TempDir::with_prefix_in(".download-", plugin_dir)?;
        let staged = stage.path().join(&place);
        fs::create_dir_all(&staged)?;
        let entries = unpack(zip, &staged, &program)?;
        if let Some(claim) = contents {
            claim.verify(&h1(&entries))?;
        }
        find(&stage, &address, &version).map_err(|_| Error::Archive(format!("it holds no {program}")))?;
        package.write(&staged)?;

        // Losing a race to the same package is as good as winning it.
        let target = plugin_dir.join(&place);
        if graft(stage.path(), plugin_dir, &place)? || Package::read(&target).as_ref() == Some(&package) {
            Ok(package)
        } else {
            Err(Error::Occupied(target))
        }
    }
}

/// Moves `place` from one tree to another in one rename, at the first level that is missing there.
/// Making its parents first could leave empty folders, which change where `find` looks.
/// Returns false if `place` is taken.
fn graft(from: &Path, to: &Path, place: &Path) -> io::Result<bool> {
    let mut level = PathBuf::new();
    for part in place {
        level.push(part);
        if level != place && to.join(&level).is_dir() {
            continue;
        }
        match fs::rename(from.join(&level), to.join(&level)) {
            Err(taken) if matches!(taken.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists) => {
            }
            moved => return moved.map(|()| true),
        }
    }
    Ok(false)
}
