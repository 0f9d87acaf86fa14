//! Keeps a confirmer from changing a login whose new value could not reach the readers.
//!
//! This gathers the facts and wakes whom they concern. [`Prospect`] judges them.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use marline_api::{
    confirmation::{
        Confirmation, has_say,
        obstacle::{Broken, Laggard, NewValue, Prospect, values_in},
    },
    source::Source,
    templated_secret,
};
use marline_refs::{Access, Id, Input};
use prometheus_client::{metrics::gauge::ConstGauge, registry::Registry};

use crate::{Runtime, index::Index, queue::Priority};

#[derive(Default)]
pub struct Obstacles {
    /// The confirmers whose status says that they fail.
    failing: HashSet<Id>,
    /// The confirmers whose config already logs in with the new value.
    locked_out: HashSet<Id>,
    pub broken: HashMap<Id, Broken>,
    /// The templates that wait to write a key which their output does not have yet.
    pub growing: HashSet<Id>,
    /// The confirmers that wait, each with its obstacle.
    held: HashMap<Id, Id>,
    /// The confirmers whose published value is dead, each with the causes.
    dead: HashMap<Id, Vec<Laggard>>,
}

impl Runtime {
    /// Records that `template` fails, or with `None` that it does not.
    pub fn set_broken(&self, template: &Id, broken: Option<Broken>) {
        self.index.lock().set_broken(template, broken);
    }

    /// Records whether the config of `confirmer` cannot log in until a new value is in effect.
    pub fn set_locked_out(&self, confirmer: &Id, is_locked_out: bool) {
        let mut index = self.index.lock();
        if !is_locked_out {
            index.order.obstacles.locked_out.remove(confirmer);
        } else if index.order.obstacles.locked_out.insert(confirmer.clone()) {
            index.wake_obstructed(confirmer);
        }
    }

    /// What keeps `confirmer` from sending the new value of `keys`, and whether that is news. It is woken when
    /// the obstacle changes.
    pub async fn obstacle(&self, confirmer: &Id, keys: &[Input]) -> Option<(Laggard, bool)> {
        self.let_templates_try(confirmer, keys).await;
        let mut index = self.index.lock();
        let before = index.order.obstacles.held.remove(confirmer);
        let earlier = index.order.obstacles.dead.get(confirmer).cloned().unwrap_or_default();
        // A new leader does not know why the published value is dead, and must not hold up its repair.
        let is_dead = index.order.confirmers.get(confirmer).is_some_and(|it| it.is_published_value_dead);
        if is_dead && earlier.is_empty() {
            return None;
        }
        let obstacle = index.prospect(confirmer, keys).obstacle(&earlier)?.clone();
        index.order.obstacles.held.insert(confirmer.clone(), obstacle.id.clone());
        let is_news = before.as_ref() != Some(&obstacle.id);
        Some((obstacle, is_news))
    }

    /// Records that `confirmer` waits for no obstacle.
    pub fn end_wait(&self, confirmer: &Id) {
        self.index.lock().order.obstacles.held.remove(confirmer);
    }

    /// What keeps a value published that `confirmer` has replaced. It is woken when that changes. The outer
    /// `None` says that it lacks the present value itself, so that there is no telling what it accepts.
    pub fn cause_of_dead_value(
        &self,
        confirmer: &Id,
        confirmation: &Confirmation,
    ) -> Option<Option<Laggard>> {
        let mut index = self.index.lock();
        let obstacles = &index.order.obstacles;
        let is_concerned = obstacles.held.contains_key(confirmer) || obstacles.dead.contains_key(confirmer);
        if obstacles.are_none() && !is_concerned && !confirmation.is_published_value_dead {
            return Some(None);
        }
        let keys = &confirmation.inputs;
        if NewValue::of(keys, &|id| index.known(id)).is_unconfirmed_by(confirmation) {
            return None;
        }
        let causes = index.prospect(confirmer, keys).causes_of_dead_value();
        let (Obstacles { held, dead, .. }, first) = (&mut index.order.obstacles, causes.first().cloned());
        held.remove(confirmer);
        if causes.is_empty() {
            dead.remove(confirmer);
        } else {
            dead.insert(confirmer.clone(), causes);
        }
        Some(first)
    }
}

impl Obstacles {
    fn are_none(&self) -> bool {
        self.failing.is_empty() && self.broken.is_empty()
    }
}

impl Index {
    /// Adds the gauges of held rotations and of dead values.
    pub fn add_order_metrics(&self, registry: &mut Registry) {
        let dead = self.order.confirmers.all().filter(|it| it.is_published_value_dead).count();
        let about = "Resources that keep their old login because the new one could not be published";
        registry.register("held_rotations", about, ConstGauge::new(self.order.obstacles.held.len() as i64));
        let about = "Resources that no longer accept the login which their readers have";
        registry.register("dead_published_values", about, ConstGauge::new(dead as i64));
    }

    pub(super) fn set_broken(&mut self, template: &Id, new: Option<Broken>) {
        let broken = &mut self.order.obstacles.broken;
        if broken.get(template) == new.as_ref() {
            return;
        }
        broken.remove(template);
        if let Some(new) = new {
            let keys = Vec::from_iter(values_in(&new.stamp).cloned());
            broken.insert(template.clone(), new);
            self.wake_confirmers_of(&keys);
        }
        self.wake_obstructed(template);
    }

    /// Takes in that the confirmation of `resource` has changed. Nobody has relied on one that `is_first`.
    pub(super) fn note_confirmation(&mut self, resource: &Id, is_first: bool) {
        let (confirmation, obstacles) = (self.order.confirmers.get(resource), &mut self.order.obstacles);
        let was_failing = obstacles.failing.remove(resource);
        match confirmation {
            Some(Confirmation { failure: Some(_), inputs, .. }) => {
                obstacles.failing.insert(resource.clone());
                if !is_first {
                    self.wake_confirmers_of(&inputs.clone());
                }
            }
            Some(_) => {}
            None => {
                obstacles.locked_out.remove(resource);
                obstacles.held.remove(resource);
                obstacles.dead.remove(resource);
            }
        }
        if was_failing {
            self.wake_obstructed(resource);
        }
    }

    /// Takes in that `template` is about to write a new key, which may be what an obstacle below it lacks.
    pub fn note_growth(&mut self, template: &Id) {
        if self.order.obstacles.growing.insert(template.clone()) {
            let mut obstacles: BTreeSet<Id> = self.order.obstacles.held.values().cloned().collect();
            obstacles.retain(|obstacle| self.writers_above(obstacle).contains(template));
            obstacles.iter().for_each(|obstacle| self.wake_obstructed(obstacle));
        }
    }

    fn wake_obstructed(&mut self, obstacle: &Id) {
        let Obstacles { held, dead, .. } = &self.order.obstacles;
        let held = held.iter().filter(|(_, by)| *by == obstacle).map(|(id, _)| id);
        let dead = dead.iter().filter(|(_, causes)| causes.iter().any(|cause| cause.id == *obstacle));
        self.wake(&Vec::from_iter(held.chain(dead.map(|(id, _)| id)).cloned()), Priority::Urgent);
    }

    /// Has those that confirm the value of `keys`, and do not fail, look whether it is dead.
    fn wake_confirmers_of(&mut self, keys: &[Input]) {
        self.know_relays();
        let sources = self.sources_of(keys);
        let mut confirmers = self.order.confirmers.below(&sources, |_| true);
        confirmers.retain(|confirmer| !self.order.obstacles.failing.contains(confirmer));
        self.wake(&confirmers, Priority::Routine);
    }

    fn prospect(&mut self, confirmer: &Id, keys: &[Input]) -> Prospect {
        if self.order.obstacles.are_none() {
            return Prospect::default();
        }
        self.know_relays();
        let known = |id: &Id| self.known(id);
        let value = NewValue::of(keys, &known);
        let mut laggards = self.failing_confirmers(confirmer, keys, &value);
        laggards.extend(self.broken_templates(confirmer, keys, &value));
        if laggards.is_empty() {
            return Prospect::default();
        }
        laggards.sort_by(|a, b| a.id.cmp(&b.id));
        let has_readers =
            value.sources().into_iter().any(|source| self.readers(confirmer, source).next().is_some());
        Prospect { laggards, has_readers, is_published: self.is_published(confirmer, keys, &value) }
    }

    fn failing_confirmers(&self, confirmer: &Id, keys: &[Input], value: &NewValue) -> Vec<Laggard> {
        let (confirmers, mut laggards) = (&self.order.confirmers, Vec::new());
        for id in confirmers.below(value.sources(), |borrower| borrower == &*confirmer.namespace) {
            if let Some(other @ Confirmation { failure: Some(reason), .. }) = confirmers.get(&id)
                && id != *confirmer
                && can_hold(&id, confirmer, keys)
                && value.is_unconfirmed_by(other)
            {
                let may_need_new_value = self.order.obstacles.locked_out.contains(&id);
                laggards.push(Laggard { id, reason: reason.clone(), is_template: false, may_need_new_value });
            }
        }
        laggards
    }

    /// They are not found through the graph, since a mistyped reference has no edge to the source.
    fn broken_templates(&self, confirmer: &Id, keys: &[Input], value: &NewValue) -> Vec<Laggard> {
        let mut laggards = Vec::new();
        for (id, broken) in &self.order.obstacles.broken {
            if can_hold(id, confirmer, keys) && value.is_missing_from(&broken.stamp) {
                let writers = self.writers_above(id);
                let may_need_new_value = broken.may_be_mended(
                    writers.iter().any(|writer| writer != confirmer && self.order.holds.contains_key(writer)),
                    writers.iter().any(|writer| self.order.obstacles.growing.contains(writer)),
                );
                let (id, reason) = (id.clone(), broken.reason.to_string());
                laggards.push(Laggard { id, reason, is_template: true, may_need_new_value });
            }
        }
        laggards
    }

    /// Whether some working templates carry one of `keys`, and all of those have its new value.
    fn is_published(&self, confirmer: &Id, keys: &[Input], value: &NewValue) -> bool {
        let (kind, mut stamps) = (templated_secret::resource().kind, Vec::new());
        for key in keys {
            for reader in self.readers(confirmer, &key.source).filter(|reader| reader.kind == kind) {
                if can_hold(reader, confirmer, keys) && !self.order.obstacles.broken.contains_key(reader) {
                    let outputs = self.targets(reader, Access::Writes);
                    let written = outputs.filter_map(|output| self.known(output)?.meta.stamp());
                    stamps.extend(written.filter(|stamp| values_in(stamp).any(|input| input.overlaps(key))));
                }
            }
        }
        !stamps.is_empty() && !stamps.iter().any(|stamp| value.is_missing_from(stamp))
    }

    /// The readers of `source` that wait for `confirmer`.
    fn readers<'a>(&'a self, confirmer: &'a Id, source: &'a Id) -> impl Iterator<Item = &'a Id> {
        self.graph.consumers(Access::Reads, source).filter(move |reader| {
            has_say(confirmer, source, &reader.namespace) && !self.order.confirmers.includes(reader)
        })
    }

    pub(super) fn sources_of(&self, keys: &[Input]) -> BTreeSet<Id> {
        NewValue::of(keys, &|id| self.known(id)).sources().into_iter().cloned().collect()
    }

    fn known(&self, source: &Id) -> Option<&Source> {
        self.source(source).flatten().map(Arc::as_ref)
    }
}

/// Whether `other` has a say in when `confirmer` changes one of `keys`.
pub fn can_hold(other: &Id, confirmer: &Id, keys: &[Input]) -> bool {
    keys.iter().any(|key| has_say(other, &key.source, &confirmer.namespace))
}
