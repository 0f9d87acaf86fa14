//! Reads manifests as kubectl does, and knows where each value stands.
//!
//! Reading keeps no positions. The first [`Document::place`] parses that document again to learn them, so
//! input without findings never pays for them.

mod document;
mod files;
mod layout;
mod parallel;
mod scalar;
mod snippet;
mod stream;
mod yaml;

pub use document::{Document, Mark, Place};
pub use files::{read, read_as};
pub use parallel::in_parallel;
pub use serde_json::Value as Json;
pub use snippet::Snippet;
pub use stream::parse;

/// The most bytes in one file.
pub const SIZE_LIMIT: u64 = 256 << 20;
/// The most lists and mappings within one another.
pub const NESTING_LIMIT: usize = 128;
/// How many times its own size a document's aliases may copy.
pub const ALIAS_LIMIT: usize = 100;
/// The most memory, in bytes, that the aliases of all documents together may take up.
pub const COPY_LIMIT: usize = 128 << 20;

/// What some files hold, in the order written.
pub struct Manifests<T = Document> {
    /// Every mapping at the top of a document, with each `List` replaced by its items.
    pub documents: Vec<T>,
    /// The files and documents that could not be read.
    pub faults: Vec<Fault>,
}

/// Why a file or document could not be read. It never quotes the input.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct Fault {
    /// Where reading stopped.
    pub place: Place,
    /// What is wrong there.
    pub cause: String,
}

impl<T> Manifests<T> {
    /// The documents if all could be read, else the first fault.
    pub fn complete(self) -> Result<Vec<T>, Box<Fault>> {
        self.faults.into_iter().next().map_or(Ok(self.documents), |fault| Err(Box::new(fault)))
    }
}

impl<T> FromIterator<Self> for Manifests<T> {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let mut all = Self { documents: Vec::new(), faults: Vec::new() };
        for Self { documents, faults } in parts {
            all.documents.extend(documents);
            all.faults.extend(faults);
        }
        all
    }
}

impl<T> From<Fault> for Manifests<T> {
    fn from(fault: Fault) -> Self {
        Self { documents: Vec::new(), faults: vec![fault] }
    }
}
