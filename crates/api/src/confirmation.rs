//! What a managed resource has to confirm before others may use it.
//!
//! It is read from the status alone, so it needs no provider and no right beyond reading the resource.

pub mod obstacle;

use marline_refs::{Id, Input, Stamp};
use serde::Deserialize;

use crate::{
    meta::Meta,
    source::Source,
    status::{Problem, Reason, SYNCED, Status},
};

/// The annotation that makes all of a resource's Secret keys, or none, count as logins.
pub const CONFIRM_FIRST: &str = "marline.dev/confirm-first";
/// The status field that lists the keys which other readers wait for.
pub const CONFIRMS: &str = "confirms";
/// The status field with the [`Stamp`] of what the outside has confirmed.
pub const CONFIRMED: &str = "stamp";
/// The condition that a confirmer has, as false, while it no longer accepts the value that its readers have.
pub const PUBLISHED: &str = "Published";

/// The reasons of `Synced=False` that do not keep a resource from confirming.
const HARMLESS: [Reason; 3] = [Reason::Waiting, Reason::InUse, Reason::ReconcilePaused];

/// Whether `object` reads `source` from another namespace.
pub fn borrows(object: &Id, source: &Id) -> bool {
    object.is_namespaced() && object.namespace != source.namespace
}

/// Whether `object` may keep a new value of `source` from `namespace`. A borrower has a say over its own only.
pub fn has_say(object: &Id, source: &Id, namespace: &str) -> bool {
    !borrows(object, source) || *object.namespace == *namespace
}

/// What the annotation [`CONFIRM_FIRST`] says, if it is set.
pub fn confirms_first(meta: &Meta) -> Result<Option<bool>, Problem> {
    meta.switch(CONFIRM_FIRST)
}

/// The keys that one resource confirms, and the values that it has confirmed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Confirmation {
    /// The keys.
    pub inputs: Vec<Input>,
    /// The reason for which the resource fails, if it does.
    pub failure: Option<String>,
    /// Whether it says that it no longer accepts the value that its readers have.
    pub is_published_value_dead: bool,
    stamp: Stamp,
}

impl Confirmation {
    /// That of a resource, if it holds others back. One that has never been in sync does not: the system
    /// that it is to be made in may itself be waiting for the Secret.
    pub fn of(meta: &Meta, status: &Status) -> Option<Self> {
        let inputs =
            status.get(CONFIRMS).filter(|_| !meta.is_deleting() && !meta.flag(crate::managed::PAUSED))?;
        // A stamp that a later release wrote confirms nothing that this one can see.
        let stamp = Stamp::deserialize(status.fields.get(CONFIRMED)?).unwrap_or_default();
        let unsynced = status.condition(SYNCED).filter(|synced| synced.status == "False");
        let failure = unsynced
            .map(|synced| synced.reason.clone())
            .filter(|reason| HARMLESS.iter().all(|harmless| harmless.to_string() != *reason));
        Some(Self { inputs, failure, is_published_value_dead: status.condition(PUBLISHED).is_some(), stamp })
    }

    /// A key within `input` whose value in `source` has not been confirmed.
    pub fn unconfirmed(&self, input: &Input, source: Option<&Source>) -> Option<Input> {
        let content = source.and_then(Source::content);
        let keys = |own: &Input| match (own.is_wide(), input.is_wide()) {
            (false, _) => vec![own.clone()],
            (true, false) => vec![input.clone()],
            (true, true) => {
                source.iter().flat_map(|it| it.keys()).map(|key| Input::new(&input.source, key)).collect()
            }
        };
        let shared = self.inputs.iter().filter(|own| own.overlaps(input));
        shared.flat_map(keys).find(|key| !self.stamp.is_current(key, content))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_stored_form_opens_and_a_later_one_holds_readers_back() {
        let meta = Meta { uid: "uid".into(), ..Meta::default() };
        let source = Source::new(meta, "Opaque", [("password".into(), "hunter2".into())].into());
        let is_confirmed = |version: u64| {
            let stamp =
                json!({"version": version, "inputs": {"secret/shop/db/password": "mffg2fHZlTs6dvfL"}});
            let status =
                Status::deserialize(json!({"confirms": ["secret/shop/db/password"], "stamp": stamp}));
            let confirmation = Confirmation::of(&Meta::default(), &status.unwrap()).unwrap();
            confirmation.unconfirmed(&confirmation.inputs[0], Some(&source)).is_none()
        };
        assert_eq!([1, 2].map(is_confirmed), [true, false]);
    }
}
