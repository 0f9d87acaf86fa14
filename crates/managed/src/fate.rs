//! Whether an outside resource goes with its object. No I/O.

use marline_api::kept::Why;

/// What is known of a resource whose object is being deleted, and whose policies allow deleting it.
#[derive(Clone, Copy, Default)]
pub struct Facts {
    /// It was never seen to be as the object's spec says.
    pub is_unmatched: bool,
    pub is_system: bool,
    pub heir: Option<Heir>,
    /// A kept resource depends on it.
    pub is_needed: bool,
    /// `None` if nothing describes its type.
    pub holds_data: Option<bool>,
    /// The object made it, rather than found it.
    pub is_created: bool,
    /// The object or its config allows destroying data.
    pub may_destroy: bool,
}

/// Another object that names the resource.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Heir {
    /// Its namespace has no right to what this one leaves.
    Stranger,
    /// It has the right, but something else keeps it from taking the resource, perhaps for good.
    Unready,
    /// It waits for nothing but the resource.
    Ready,
}

impl Facts {
    /// Why the resource has to stay, if it does.
    pub fn reason_to_keep(self) -> Option<Why> {
        // Even a stranger may be this very manifest, moved to another namespace.
        let may_destroy = self.may_destroy && self.heir.is_none();
        match self.holds_data {
            _ if self.is_unmatched => Some(Why::Unmatched),
            _ if self.is_system => Some(Why::System),
            _ if self.heir == Some(Heir::Ready) => Some(Why::HandedOver),
            _ if self.is_needed => Some(Why::Needed),
            Some(true) if !may_destroy => Some(Why::HoldsData),
            None if !self.is_created && !may_destroy => Some(Why::Imported),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEIRS: [Option<Heir>; 4] = [None, Some(Heir::Stranger), Some(Heir::Unready), Some(Heir::Ready)];

    fn all_facts() -> impl Iterator<Item = Facts> {
        (0..32 * 12).map(|n: usize| {
            let [is_unmatched, is_system, is_needed, is_created, may_destroy] =
                [0, 1, 2, 3, 4].map(|bit| n >> bit & 1 == 1);
            let heir = HEIRS[n / 32 % 4];
            let holds_data = [None, Some(false), Some(true)][n / 128];
            Facts { is_unmatched, is_system, heir, is_needed, holds_data, is_created, may_destroy }
        })
    }

    #[test]
    fn data_goes_only_when_that_is_allowed_and_nothing_else_wants_it() {
        for facts in all_facts().filter(|facts| facts.reason_to_keep().is_none()) {
            assert!(!facts.is_unmatched && !facts.is_system && !facts.is_needed);
            let may_hold_data = facts.holds_data.unwrap_or(!facts.is_created);
            assert!(!may_hold_data || (facts.may_destroy && facts.heir.is_none()));
        }
    }

    #[test]
    fn access_is_revoked_unless_an_heir_takes_it_at_once() {
        let login = Facts { holds_data: Some(false), ..Facts::default() };
        let fates = HEIRS.map(|heir| Facts { heir, ..login }.reason_to_keep());
        assert_eq!(fates, [None, None, None, Some(Why::HandedOver)]);
    }
}
