//! Who has what outside, across all Providers: two of them may lead to one system.

use std::sync::{Arc, Weak};

use marline_refs::{Id, Kind};
use parking_lot::Mutex;

use crate::{Family, claims::Claims, kept::KeptRecords};

/// The claims of all objects, and the records of what was kept.
#[derive(Default)]
pub struct Owners {
    pub(crate) claims: Claims,
    pub(crate) kept: KeptRecords,
    /// Those whose objects and claims are known.
    families: Mutex<Vec<Weak<Family>>>,
}

impl Owners {
    /// Asks the changes under way to end now, so that what they have done so far can be saved.
    pub fn interrupt(&self) {
        self.families().iter().for_each(|family| family.interrupted.cancel());
    }

    pub(crate) fn join(&self, family: &Arc<Family>) {
        self.families.lock().push(Arc::downgrade(family));
    }

    pub(crate) fn leave(&self, family: &Family) {
        self.families.lock().retain(|other| !std::ptr::eq(other.as_ptr(), family));
    }

    pub(crate) fn families(&self) -> Vec<Arc<Family>> {
        self.families.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// The family that reconciles `kind`.
    pub(crate) fn family(&self, kind: &Kind) -> Option<Arc<Family>> {
        self.families().into_iter().find(|family| family.serves(kind))
    }

    /// Whether the holder of a claim exists. While its Provider is loading, it is taken to.
    pub(crate) fn exists(&self, holder: &Id) -> bool {
        self.family(&holder.kind).is_none_or(|family| family.get(holder).is_some())
    }
}
