//! Whether changing a login would leave its readers with a value that no longer works.

use std::collections::{BTreeSet, HashSet};

use marline_refs::{Id, Input, Stamp};

use super::Confirmation;
use crate::{source::Source, status::Reason};

/// The present value of some keys, and the means to tell who lacks it.
pub struct NewValue<'a> {
    /// Those keys, and all that they are made from.
    origins: BTreeSet<Input>,
    sources: &'a Sources<'a>,
}

/// Gives each Secret or ConfigMap that is known.
pub type Sources<'a> = dyn Fn(&Id) -> Option<&'a Source> + 'a;

/// A confirmer or a template that fails, and so stays with an old value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Laggard {
    /// Which one.
    pub id: Id,
    /// The reason that it reports.
    pub reason: String,
    /// Whether it is a template, which publishes the old value, or a confirmer, which keeps all readers at it.
    pub is_template: bool,
    /// Whether its failure may last only until the new value gets through. Waiting for it could be for ever.
    pub may_need_new_value: bool,
}

/// A template that fails.
#[derive(PartialEq, Eq)]
pub struct Broken {
    /// The reason that it reports.
    pub reason: Reason,
    /// Whether its spec is invalid whatever its inputs are.
    pub is_spec_invalid: bool,
    /// The stamp of the output that it has left.
    pub stamp: Stamp,
}

impl Broken {
    /// Whether it may render once the writers above it have written the other values or new keys that they hold.
    pub fn may_be_mended(&self, are_values_coming: bool, are_keys_coming: bool) -> bool {
        let fails_on_a_value = self.reason == Reason::InvalidTemplate;
        !self.is_spec_invalid && (are_keys_coming || (are_values_coming && fails_on_a_value))
    }
}

/// How things stand around one confirmer and the new value of its login.
#[derive(Default)]
pub struct Prospect {
    /// Those with a say over the confirmer that cannot follow.
    pub laggards: Vec<Laggard>,
    /// Whether the templates that work already carry the new value.
    pub is_published: bool,
    /// Whether anything waits for the confirmer.
    pub has_readers: bool,
}

impl Prospect {
    /// What a confirmer that has the old value has to wait for. `earlier` are the
    /// [causes](Self::causes_of_dead_value) for which even that value has not reached every reader.
    pub fn obstacle(&self, earlier: &[Laggard]) -> Option<&Laggard> {
        let are_all_readers_locked_out = earlier.iter().any(|cause| !cause.is_template);
        if self.is_published || are_all_readers_locked_out {
            return None;
        }
        let has_old_value = |laggard: &Laggard| earlier.iter().all(|cause| cause.id != laggard.id);
        self.laggards.iter().find(|laggard| !laggard.may_need_new_value && has_old_value(laggard))
    }

    /// What keeps a value published that a confirmer with the new value no longer accepts.
    pub fn causes_of_dead_value(mut self) -> Vec<Laggard> {
        let are_readers_held = self.has_readers && !self.is_published;
        self.laggards.retain(|laggard| laggard.is_template || are_readers_held);
        self.laggards
    }
}

impl<'a> NewValue<'a> {
    /// That of `keys`.
    pub fn of(keys: &[Input], sources: &'a Sources<'a>) -> Self {
        let (mut origins, mut pending) = (BTreeSet::new(), keys.to_vec());
        let mut seen = HashSet::new();
        while let Some(input) = pending.pop() {
            if seen.insert(input.source.clone()) {
                let stamp = sources(&input.source).and_then(|source| source.meta.stamp());
                pending.extend(stamp.iter().flat_map(values_in).cloned());
            }
            origins.insert(input);
        }
        Self { origins, sources }
    }

    /// The sources that hold it, or that it is made from.
    pub fn sources(&self) -> BTreeSet<&Id> {
        self.origins.iter().map(|input| &input.source).collect()
    }

    /// Whether an output with that `stamp` was made from an earlier value, directly or through other outputs.
    pub fn is_missing_from(&self, stamp: &Stamp) -> bool {
        let (mut pending, mut seen) = (vec![stamp.clone()], HashSet::new());
        while let Some(stamp) = pending.pop() {
            for input in values_in(&stamp) {
                let Some(source) = (self.sources)(&input.source) else { continue };
                let is_outdated = |content| !stamp.is_current(input, Some(content));
                if self.comes_with(input) && source.content().is_some_and(is_outdated) {
                    return true;
                }
                if seen.insert(input.source.clone()) {
                    pending.extend(source.meta.stamp());
                }
            }
        }
        false
    }

    /// Whether a resource with that `confirmation` is to confirm it, and has not.
    pub fn is_unconfirmed_by(&self, confirmation: &Confirmation) -> bool {
        confirmation.inputs.iter().filter(|input| self.comes_with(input)).any(|input| {
            let Some(source) = (self.sources)(&input.source) else { return true };
            confirmation.unconfirmed(input, Some(source)).is_some()
                || source.meta.stamp().is_some_and(|stamp| self.is_missing_from(&stamp))
        })
    }

    /// Whether `input` has an origin in common with it.
    fn comes_with(&self, input: &Input) -> bool {
        let other = Self::of(std::slice::from_ref(input), self.sources);
        other.origins.iter().any(|other| self.origins.iter().any(|own| own.overlaps(other)))
    }
}

/// The inputs of `stamp` that stand for values, rather than for which keys a source has.
pub fn values_in(stamp: &Stamp) -> impl Iterator<Item = &Input> {
    stamp.inputs().filter(|input| input.key != Input::KEYS)
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;
    use crate::{meta::Meta, output::STAMP};

    fn key(n: usize) -> Input {
        Input::new(&Id::secret("a", &n.to_string()), "k")
    }

    fn secret(value: Vec<u8>, stamp: &Stamp) -> Source {
        let annotations = [(STAMP.into(), json!(stamp).to_string())].into_iter().collect();
        Source::new(Meta { annotations, ..Meta::default() }, "Opaque", [("k".into(), value)].into())
    }

    /// An output that joins the values of those of `secrets` that it `reads`.
    fn render(secrets: &[Source], reads: &[usize]) -> Source {
        let (mut stamp, mut value) = (Stamp::default(), Vec::new());
        for n in reads {
            stamp.record_input(&key(*n), secrets[*n].content());
            value.extend(&secrets[*n].content().unwrap().1["k"]);
        }
        secret(value, &stamp)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_new_value_is_missing_from_exactly_the_outputs_that_hold_the_old(
            templates in vec((vec(0..99usize, 1..3), any::<bool>()), 1..6),
        ) {
            let plain = |value: &str| secret(value.into(), &Stamp::default());
            let reads = |n: usize| Vec::from_iter(templates[n].0.iter().map(|read| read % (n + 2)));
            let mut secrets = vec![plain("O"), plain("x")];
            for n in 0..templates.len() {
                secrets.push(render(&secrets, &reads(n)));
            }
            secrets[0] = plain("N");
            for n in (0..templates.len()).filter(|n| templates[*n].1) {
                secrets[n + 2] = render(&secrets, &reads(n));
            }
            let sources = |id: &Id| secrets.get(id.name.parse::<usize>().unwrap());
            let value = NewValue::of(&[key(0)], &sources);
            for output in &secrets[2..] {
                let holds_old = output.content().unwrap().1["k"].contains(&b'O');
                prop_assert_eq!(value.is_missing_from(&output.meta.stamp().unwrap()), holds_old);
            }
        }
    }
}
