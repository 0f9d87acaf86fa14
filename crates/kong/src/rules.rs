//! The mistakes that are refused when a plugin is applied.

use marline_api::{
    Json,
    status::{Problem, Reason},
};

use crate::{KongKind, config::Place};

/// What is half-written or contradictory in `object`, each with its field. Kong's older CRDs let these
/// through, and all of them take an empty string for a name.
pub fn violations(kind: KongKind, object: &Json) -> Vec<Problem> {
    if !kind.is_plugin() {
        return Vec::new();
    }
    let mut found = Vec::new();
    let mut refuse = |field: &str, cause: &str| found.push(Reason::InvalidInput.because(cause).at(field));
    if text(&object["plugin"]).is_none() {
        refuse("plugin", "is required: it names the Kong plugin, such as key-auth");
    }
    if !object["config"].is_null() && !object["configFrom"].is_null() {
        refuse("configFrom", "cannot be set together with config; to mix the two, use configPatches");
    }
    let parts = ["name", "key"].into_iter().chain((kind == KongKind::ClusterPlugin).then_some("namespace"));
    for (place, reference) in Place::all(object) {
        if reference.is_null() {
            refuse(&place.reference(), "is required");
            continue;
        }
        for part in parts.clone().filter(|part| text(&reference[part]).is_none()) {
            refuse(&format!("{}.{part}", place.reference()), "is required");
        }
    }
    found
}

/// The string in `field`, unless it is empty.
pub(crate) fn text(field: &Json) -> Option<&str> {
    field.as_str().filter(|text| !text.is_empty())
}
