//! The receipt that says which package a binary came from.

use std::{fs, io, path::Path};

use serde::{Deserialize, Serialize};

const RECEIPT: &str = ".marline-package.json";

/// A zip that was downloaded and verified.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    /// `zh:` and the SHA-256 of the zip, in lower-case hex.
    pub checksum: String,
    /// What it was built for, such as `linux_amd64`. Each platform has its own checksum.
    pub platform: String,
}

impl Package {
    pub(crate) fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(RECEIPT)).ok()?).ok()
    }

    pub(crate) fn write(&self, folder: &Path) -> io::Result<()> {
        let file = fs::File::create(folder.join(RECEIPT))?;
        serde_json::to_writer(&file, self)?;
        file.sync_all()
    }
}

/// The package of a binary that [`find`](marline_tfplugin::find) returned, or `None` if it was not
/// downloaded. This reads a small receipt beside it and does not hash the binary again.
pub fn downloaded(binary: &Path) -> Option<Package> {
    Package::read(binary.parent()?)
}
