//! What an object's controller is taken to have seen, and when it has to be made to look again.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The one annotation that Marline writes on another controller's object.
pub const NUDGE: &str = "marline.dev/nudge";

/// What a reference gives at the moment.
#[derive(Clone, Copy, Debug)]
pub enum Reading {
    /// A keyed digest of its value. That of an optional reference may be of nothing.
    Value(u64),
    /// Its Secret or key is missing.
    Missing,
    /// It may not be read.
    Closed,
}

/// The digest in a [`NUDGE`] annotation: of all the values that the object was told of. It displays as
/// the annotation for a nudge made now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nudge(u64);

/// The values that an object referred to when it was first seen or last nudged.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Baseline {
    /// For each reference, a number that stands for its Secret and key, and the digest of its value.
    values: Box<[(u64, u64)]>,
    /// The annotation that the object had then.
    #[serde(skip_serializing_if = "Option::is_none")]
    nudge: Option<Nudge>,
}

/// The digest of a value that has never been there.
const NEVER: u64 = 0;

impl Nudge {
    /// Reads the annotation. One in a later format counts as none, which leaves the baseline to decide.
    pub fn parse(annotation: &str) -> Option<Self> {
        let (_, digest) = annotation.split_once(' ')?;
        u64::from_str_radix(digest.strip_prefix("v1:").unwrap_or(digest), 16).ok().map(Self)
    }
}

impl fmt::Display for Nudge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // With the time, the annotation changes even if the values return to those of the last nudge.
        write!(f, "{:.3} v1:{:016x}", Timestamp::now(), self.0)
    }
}

impl Baseline {
    /// The baseline of an object that has those `readings`, by reference, and carries `annotation`. If a
    /// nudge comes with it, it holds only once that is sent.
    ///
    /// A new reference is no change: editing the object has woken its controller. Nor is a value that
    /// goes missing, which a controller might send on as an empty one.
    pub fn next(
        last: Option<&Self>,
        readings: impl IntoIterator<Item = (u64, Reading)>,
        annotation: Option<Nudge>,
    ) -> (Self, Option<Nudge>) {
        let before = |name| last?.value(name);
        let entry = |(name, reading)| match reading {
            Reading::Value(digest) => Some((name, digest)),
            Reading::Missing => Some((name, before(name).unwrap_or(NEVER))),
            Reading::Closed => Some((name, before(name)?)),
        };
        let mut values: Vec<_> = readings.into_iter().filter_map(entry).collect();
        values.sort_unstable();
        values.dedup_by_key(|entry| entry.0);

        let all = Nudge(values.iter().fold(0, |all: u64, (_, digest)| all.wrapping_add(*digest)));
        let is_due = match last {
            // A nudge has arrived without being noted: its reply was lost, or its sender did not live.
            Some(last) if annotation.is_some() && annotation != last.nudge => annotation != Some(all),
            _ => values.iter().any(|(name, digest)| before(*name).is_some_and(|before| before != *digest)),
        };
        let nudge = is_due.then_some(all);
        (Self { values: values.into(), nudge: nudge.or(annotation) }, nudge)
    }

    /// The digest that it has for the reference `name`.
    pub fn value(&self, name: u64) -> Option<u64> {
        self.values.binary_search_by_key(&name, |entry| entry.0).ok().map(|n| self.values[n].1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::{Reading::*, *};

    /// Which of those successive readings of one reference give a nudge.
    fn nudges(readings: &[Reading]) -> Vec<usize> {
        let mut last = None;
        let is_nudged = |n: &usize| {
            let (next, nudge) = Baseline::next(last.as_ref(), [(1, readings[*n])], None);
            last = Some(next);
            nudge.is_some()
        };
        (0..readings.len()).filter(is_nudged).collect()
    }

    #[test]
    fn only_another_value_is_a_change() {
        assert_eq!(nudges(&[Value(1), Value(1), Value(2), Value(1)]), [2, 3]);
        assert_eq!(nudges(&[Value(1), Missing, Value(1), Closed, Value(2)]), [4]);
        assert_eq!(nudges(&[Missing, Value(1)]), [1]);
        assert_eq!(nudges(&[Closed, Value(1)]), [0; 0]);
    }

    #[test]
    fn a_new_reference_is_no_change_and_hides_none() {
        let (last, _) = Baseline::next(None, [(1, Value(1))], None);
        let nudge = |first| Baseline::next(Some(&last), [(2, Value(9)), (1, Value(first))], None).1;
        assert_eq!((nudge(1), nudge(2).is_some()), (None, true));
    }

    #[test]
    fn the_annotation_reads_back() {
        assert_eq!(Nudge::parse(&Nudge(7).to_string()), Some(Nudge(7)));
        assert_eq!(Nudge::parse("by hand"), None);
        let stored =
            ["", "v1:", "v2:"].map(|version| format!("2027-01-02T03:04:05.678Z {version}00000000000000ff"));
        assert_eq!(stored.map(|stored| Nudge::parse(&stored)), [Some(Nudge(255)), Some(Nudge(255)), None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_nudge_that_was_not_noted_is_not_repeated_and_hides_no_change(
            values in vec(1..4u64, 4),
        ) {
            let next = |last: Option<&Baseline>, n: usize, annotation| {
                Baseline::next(last, [(1, Value(values[n]))], annotation)
            };
            let (stored, earlier) = next(Some(&next(None, 0, None).0), 1, None);
            let annotation = next(Some(&stored), 2, earlier).1.or(earlier);
            prop_assert_eq!(next(Some(&stored), 3, annotation).1.is_some(), values[3] != values[2]);
        }
    }
}
