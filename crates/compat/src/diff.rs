//! Compares two definitions of a kind.
//!
//! The comparison errs on one side only: what it cannot prove compatible, it calls breaking.

mod handling;
mod members;
mod patterns;
mod rules;
mod schemas;
mod values;

use marline_validate::{Crd, Version};

use crate::change::{Change, Class, HARMLESS, Manifests, Stored};

/// Every change from `old` to `new`, either of which may not exist. Descriptions are not compared.
pub fn diff(old: Option<&Crd>, new: Option<&Crd>) -> Vec<Change> {
    let whole = |class, effect, message: &str| Change::new("", class, effect, message);
    let (old, new) = match (old, new) {
        (None, None) => return Vec::new(),
        (None, Some(_)) => return vec![whole(Class::Definition, HARMLESS, "the definition is new")],
        (Some(_), None) => {
            return vec![whole(
                Class::Definition,
                (Stored::Deleted, Manifests::NotFound),
                "the definition was removed",
            )];
        }
        (Some(old), Some(new)) => (old, new),
    };
    let (mut changes, blocking) = (Vec::new(), (Stored::Blocking, Manifests::Unaffected));
    if old.namespaced != new.namespaced {
        let scope = if new.namespaced { "Cluster to Namespaced" } else { "Namespaced to Cluster" };
        changes.push(whole(Class::Scope, blocking, &format!("the scope changed from {scope}")));
    }
    if old.kind != new.kind {
        changes.push(whole(
            Class::Kind,
            blocking,
            &format!("the kind changed from {} to {}", old.kind, new.kind),
        ));
    }
    for before in &old.versions {
        let is_stored = before.storage || old.stored_versions.contains(&before.name);
        let after = new.version(&before.name);
        changes.extend(withdrawal(before, after, is_stored));
        if let Some(after) =
            after.filter(|after| (before.served && after.served) || (is_stored && after.storage))
        {
            changes.extend(subresources(before, after));
            changes.extend(schemas::compare(before, after));
        }
    }
    for added in new.versions.iter().filter(|after| after.served) {
        if !old.version(&added.name).is_some_and(|before| before.served) {
            changes.push(Change::new(&added.name, Class::Version, HARMLESS, "the version is new"));
        }
    }
    storage(old, new, &mut changes);
    changes
}

fn withdrawal(before: &Version, after: Option<&Version>, is_stored: bool) -> Option<Change> {
    let manifests = if before.served { Manifests::NotFound } else { Manifests::Unaffected };
    let (stored, message) = match after {
        None if is_stored => (Stored::Blocking, "the version was removed, though objects are stored in it"),
        None => (Stored::Unaffected, "the version was removed"),
        Some(after) if before.served && !after.served => {
            (Stored::Unaffected, "the version is no longer served")
        }
        Some(_) => return None,
    };
    Some(Change::new(&before.name, Class::Version, (stored, manifests), message))
}

fn subresources(before: &Version, after: &Version) -> Vec<Change> {
    let lost = |class, message: &str| {
        Change::new(&before.name, class, (Stored::Unreachable, Manifests::Unaffected), message)
    };
    let mut changes = Vec::new();
    if before.has_status && !after.has_status {
        changes.push(lost(Class::Subresource, "the status subresource was removed, so /status gets 404"));
    }
    let could_hold_status =
        before.schema.preserves_unknown || before.schema.properties.contains_key("status");
    if !before.has_status && after.has_status && could_hold_status {
        changes.push(lost(
            Class::Subresource,
            "the status subresource was added, so other writes to status are ignored",
        ));
    }
    if before.has_scale && !after.has_scale {
        changes.push(lost(Class::Subresource, "the scale subresource was removed, so /scale gets 404"));
    }
    for field in before.selectable.iter().filter(|field| !after.selectable.contains(field)) {
        let path = field.trim_start_matches('.').into();
        changes.push(Change {
            path,
            ..lost(Class::SelectableField, "can no longer be used in a field selector")
        });
    }
    changes
}

/// Without a webhook, what is written through any version is pruned by the schema of the storage version.
fn storage(old: &Crd, new: &Crd, changes: &mut Vec<Change>) {
    let Some((from, to)) = old.storage().zip(new.storage()).filter(|_| !new.has_webhook) else { return };
    let (sources, why): (Vec<_>, _) = match (old.has_webhook, from.name == to.name) {
        (true, _) => (
            old.versions.iter().filter(|version| version.served || version.storage).collect(),
            "conversion by webhook ended",
        ),
        (false, false) => (vec![from], "storage moved"),
        (false, true) => return,
    };
    for source in sources.into_iter().filter(|source| source.name != to.name) {
        for change in schemas::compare(source, to) {
            let lack = match change.stored {
                Stored::Erased => "lacks it",
                Stored::Unappliable if change.class == Class::Type => "gives it another type",
                _ => continue,
            };
            let message = format!("{why}, and the storage version {} {lack}", to.name);
            changes.push(Change { class: Class::Storage, message, ..change });
        }
    }
}
