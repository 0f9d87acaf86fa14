//! One difference between two definitions, and whom it breaks.

use std::fmt;

use serde::Serialize;

/// One difference between two definitions of a kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    /// The version that changed; empty for the kind as a whole.
    pub version: String,
    /// The field, with `[*]` for any item of a list and `*` for any entry of a map; empty for the whole object.
    pub path: String,
    /// What sort of change it is.
    pub class: Class,
    /// What changed, worded to follow the path.
    pub message: String,
    /// What it does to the objects already stored.
    pub stored: Stored,
    /// What it does to manifests that were valid.
    pub manifests: Manifests,
}

/// The sorts of [`Change`]. Users match on these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[expect(missing_docs, reason = "docs/crd-compatibility.md has the table")]
pub enum Class {
    FieldAdded,
    FieldRemoved,
    Required,
    Type,
    Enum,
    Bound,
    Pattern,
    Format,
    Alternatives,
    Default,
    Nullable,
    ListType,
    MapType,
    Rule,
    UnknownFields,
    EmbeddedResource,
    Scope,
    Kind,
    Version,
    Storage,
    Subresource,
    SelectableField,
    Definition,
}

/// What a change does to stored objects that offend the new definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Stored {
    /// Nothing.
    Unaffected,
    /// The API server forgives them until that part is edited.
    Ratcheted,
    /// As [`Self::Ratcheted`], but a server-side apply always fails.
    Unappliable,
    /// Every update fails.
    Stuck,
    /// Some edits that were allowed are refused.
    Restricted,
    /// A value is hidden at once, and erased by the next write.
    Erased,
    /// Reads gain a value that nobody wrote.
    Defaulted,
    /// Their controllers and clients lose a way to reach them.
    Unreachable,
    /// They go with the definition.
    Deleted,
    /// The API server refuses the new definition for their sake.
    Blocking,
}

/// What a change does to manifests that offend the new definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Manifests {
    /// Nothing.
    Unaffected,
    /// They are refused.
    Refused,
    /// They lose a value, or are refused if the client is strict.
    Pruned,
    /// They are accepted, and mean something else.
    Reinterpreted,
    /// The API server no longer knows their version or kind.
    NotFound,
}

/// What a change does to stored objects and to manifests.
pub type Effect = (Stored, Manifests);

pub const HARMLESS: Effect = (Stored::Unaffected, Manifests::Unaffected);
pub const TIGHTER: Effect = (Stored::Ratcheted, Manifests::Refused);
pub const LOSSY: Effect = (Stored::Erased, Manifests::Pruned);
pub const REINTERPRETED: Effect = (Stored::Unaffected, Manifests::Reinterpreted);

impl Change {
    /// Whether it breaks anyone.
    pub fn is_breaking(&self) -> bool {
        (self.stored, self.manifests) != HARMLESS
    }

    /// Whether it is to `status` or something below it.
    pub fn is_of_status(&self) -> bool {
        self.path.strip_prefix("status").is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }

    pub(crate) fn new(
        version: &str,
        class: Class,
        (stored, manifests): Effect,
        message: impl ToString,
    ) -> Self {
        Self {
            version: version.into(),
            path: String::new(),
            class,
            message: message.to_string(),
            stored,
            manifests,
        }
    }
}

/// The version, the path and the message.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&*self.version, &*self.path) {
            ("", _) => f.write_str(&self.message),
            (version, "") => write!(f, "{version}: {}", self.message),
            (version, path) => write!(f, "{version} {path}: {}", self.message),
        }
    }
}

impl fmt::Display for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unaffected => "unaffected",
            Self::Ratcheted => "those in breach cannot be edited there, or restored from a backup",
            Self::Unappliable => "those in breach cannot be edited there, and every server-side apply fails",
            Self::Stuck => "those in breach cannot be updated at all, not even to remove a finalizer",
            Self::Restricted => "edits that were allowed are refused",
            Self::Erased => "the value is hidden at once, and erased by the next write",
            Self::Defaulted => "reads gain a value that nobody wrote",
            Self::Unreachable => "clients that reach them this way fail",
            Self::Deleted => "they are deleted with the definition",
            Self::Blocking => "the API server refuses the new definition",
        })
    }
}

impl fmt::Display for Manifests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unaffected => "unaffected",
            Self::Refused => "those in breach are refused",
            Self::Pruned => "the value is dropped, or the manifest is refused if applied strictly",
            Self::Reinterpreted => "they are accepted, and mean something else",
            Self::NotFound => "they get 404 Not Found",
        })
    }
}
