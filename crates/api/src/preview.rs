//! What a reconcile would do, for the dry run of an adoption.

/// What Marline would do to an output or an outside resource.
#[derive(Debug, PartialEq, Eq)]
pub enum Preview {
    /// Nothing.
    Keep,
    /// Create it.
    Create,
    /// Write these keys or fields.
    Update(Vec<String>),
    /// Delete it and create it again.
    Replace,
    /// Delete it, since its object is being deleted.
    Delete,
}

impl Preview {
    /// Writing `changed`, which may be nothing.
    pub fn of_changes(changed: Vec<String>) -> Self {
        if changed.is_empty() { Self::Keep } else { Self::Update(changed) }
    }
}
