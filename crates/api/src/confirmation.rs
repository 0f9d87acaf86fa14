//! What a managed resource has to confirm before others may use it.
//!
//! It is read from the status alone, so it needs no provider and no right beyond reading the resource.

use marline_refs::{Input, Stamp};

use crate::{meta::Meta, source::Source, status::Status};

/// The annotation that makes all of a resource's Secret keys, or none, count as logins.
pub const CONFIRM_FIRST: &str = "marline.dev/confirm-first";
/// The status field that lists the keys which other readers wait for.
pub const CONFIRMS: &str = "confirms";
/// The status field with the [`Stamp`] of what the outside has confirmed.
pub const CONFIRMED: &str = "stamp";

/// The keys that one resource confirms, and the values that it has confirmed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Confirmation {
    /// The keys.
    pub inputs: Vec<Input>,
    stamp: Stamp,
}

impl Confirmation {
    /// That of a resource, if it holds others back. One that has never been in sync does not: the system
    /// that it is to be made in may itself be waiting for the Secret.
    pub fn of(meta: &Meta, status: &Status) -> Option<Self> {
        let inputs =
            status.get(CONFIRMS).filter(|_| !meta.is_deleting() && !meta.flag("crossplane.io/paused"))?;
        Some(Self { inputs, stamp: status.get(CONFIRMED)? })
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
