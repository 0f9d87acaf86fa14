//! Whose turn it is.
//!
//! A *lane* is what objects work through, such as a config, and has a limited number of places. A *line* is
//! one namespace's objects in one lane. Lines take turns, so one full of slow or failing objects does not
//! hold up another.

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
    sync::Arc,
    time::Duration,
};

use marline_refs::Id;
use tokio::time::Instant;

use super::{Limits, Priority};

/// The time between the retries of a line whose last retry failed. Backing off bounds each object's cost;
/// this bounds that of ten thousand.
pub const RETRY_PACE: Duration = Duration::from_millis(100);

pub type Lane = Arc<str>;
/// A lane and a namespace.
pub type Line = (Lane, Arc<str>);

#[derive(Default)]
pub struct Turns {
    /// By priority.
    waiting: [Waiting; 4],
    /// How many places are taken.
    in_lane: HashMap<Lane, usize>,
    in_line: HashMap<Line, usize>,
    /// The lines whose last retry failed, and when the next may start.
    paced: HashMap<Line, Instant>,
}

#[derive(Default)]
struct Waiting {
    order: VecDeque<Line>,
    lines: HashMap<Line, VecDeque<Id>>,
}

impl Turns {
    pub fn join(&mut self, line: Line, id: &Id, priority: Priority) {
        let Waiting { order, lines } = &mut self.waiting[priority as usize];
        let ids = lines.entry(line).or_insert_with_key(|line| {
            order.push_back(line.clone());
            VecDeque::new()
        });
        ids.push_back(id.clone());
    }

    /// Gives a place to the next that may have one and still `waits` with that priority.
    pub fn next(
        &mut self,
        limits: Limits,
        now: Instant,
        waits: impl Fn(&Id, Priority) -> bool,
    ) -> Option<(Id, Line)> {
        if self.in_lane.values().sum::<usize>() >= limits.total {
            return None;
        }
        for priority in [Priority::Urgent, Priority::Wide, Priority::Routine, Priority::Retry] {
            let is_resting = |line: &Line| {
                priority == Priority::Retry && self.paced.get(line).is_some_and(|until| *until > now)
            };
            // A namespace with no place gets one beyond the limit, rather than wait for another's slow calls.
            let has_room = |line: &Line| {
                let room = if self.in_line.contains_key(line) { limits.lane } else { 2 * limits.lane };
                self.in_lane.get(&line.0).is_none_or(|taken| *taken < room)
            };
            let Waiting { order, lines } = &mut self.waiting[priority as usize];
            while let Some(turn) = order.iter().position(|line| has_room(line) && !is_resting(line)) {
                let line = order.remove(turn)?;
                let ids = lines.get_mut(&line)?;
                let id = ids.pop_front()?;
                if ids.is_empty() {
                    lines.remove(&line);
                } else {
                    order.push_back(line.clone());
                }
                if waits(&id, priority) {
                    *self.in_lane.entry(line.0.clone()).or_default() += 1;
                    *self.in_line.entry(line.clone()).or_default() += 1;
                    if let Some(until) = self.paced.get_mut(&line).filter(|_| priority == Priority::Retry) {
                        *until = now + RETRY_PACE;
                    }
                    return Some((id, line));
                }
            }
        }
        None
    }

    pub fn vacate(&mut self, line: &Line) {
        count_down(&mut self.in_lane, &line.0);
        count_down(&mut self.in_line, line);
    }

    /// Notes how an object of `line` that had failed has fared this time.
    pub fn note_retry(&mut self, line: Line, has_failed: bool, now: Instant) {
        if has_failed {
            self.paced.entry(line).or_insert(now + RETRY_PACE);
        } else {
            self.paced.remove(&line);
        }
    }

    /// When the next rest after `now` ends.
    pub fn next_due(&self, now: Instant) -> Option<Instant> {
        self.paced.values().copied().filter(|until| *until > now).min()
    }
}

fn count_down<K: Clone + Eq + Hash>(counts: &mut HashMap<K, usize>, key: &K) {
    if let Some(count) = counts.remove(key).filter(|count| *count > 1) {
        counts.insert(key.clone(), count - 1);
    }
}
