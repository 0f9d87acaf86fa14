//! The work of one kind: each object at most once, never twice at a time, and fairly.
//!
//! Objects wait in *lanes*, such as their namespace or their config. Lanes take turns, so a lane full of
//! slow or failing objects does not hold up another.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use marline_api::status::Reason;
use marline_refs::Id;
use tokio::{sync::Notify, time::Instant};

use crate::{Failure, backoff, order::QUIET_WAIT};

const RETRY_LIMIT: Duration = Duration::from_secs(20);

/// How many reconciles may run at once.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// In one lane.
    pub lane: usize,
    /// In all.
    pub total: usize,
}

/// How soon an object needs its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Something has changed.
    Urgent,
    /// Something may have: a start, a poll or a retry.
    Routine,
}

pub type Lane = Arc<str>;

#[derive(Default)]
pub struct Queue {
    entries: HashMap<Id, Entry>,
    waiting: [Turns; 2],
    active: HashMap<Lane, usize>,
    timers: BTreeSet<(Instant, Id)>,
    /// Whether anything pops it. If not, as in a dry run, there is nothing to wait for.
    pub is_worked: bool,
    /// Signalled when there may be something to pop.
    pub signal: Arc<Notify>,
}

#[derive(Default)]
struct Entry {
    lane: Lane,
    wanted: Option<Priority>,
    running: bool,
    failures: u32,
    due: Option<Instant>,
    /// Those that yielded to this one.
    followers: Vec<Id>,
    /// When the source changed that it has yet to follow, or the source which that one is made from.
    changed: Option<Instant>,
    /// Why its last turn did not succeed.
    trouble: Option<Reason>,
    /// What its present turn has reported.
    reported: Option<Reason>,
}

/// How a queue is doing.
#[derive(Default)]
pub struct Load {
    pub waiting: usize,
    pub oldest_change: Duration,
    /// How many objects have each reason.
    pub failing: BTreeMap<String, i64>,
}

#[derive(Default)]
struct Turns {
    order: VecDeque<Lane>,
    lanes: HashMap<Lane, VecDeque<Id>>,
}

impl Queue {
    /// Makes `id` known. Only known objects can be woken.
    pub fn admit(&mut self, id: &Id, lane: Lane) {
        self.entries.entry(id.clone()).or_default().lane = lane;
    }

    pub fn wake(&mut self, id: &Id, priority: Priority) {
        let Some(entry) = self.entries.get_mut(id) else { return };
        if entry.wanted.is_some_and(|wanted| wanted <= priority) {
            return;
        }
        entry.wanted = Some(priority);
        if !entry.running {
            let Turns { order, lanes } = &mut self.waiting[priority as usize];
            let lane = lanes.entry(entry.lane.clone()).or_insert_with(|| {
                order.push_back(entry.lane.clone());
                VecDeque::new()
            });
            lane.push_back(id.clone());
            self.signal.notify_one();
        }
    }

    /// If `first` is waiting or running, arranges for `id` to be woken after it, and says so.
    pub fn follow(&mut self, id: &Id, first: &Id) -> bool {
        let Some(entry) = self.entries.get_mut(first).filter(|entry| entry.running || entry.wanted.is_some())
        else {
            return false;
        };
        entry.followers.push(id.clone());
        if !entry.running {
            self.wake(first, Priority::Urgent);
        }
        true
    }

    /// Whether `id` is waiting for its turn, has it, or is going to try again.
    pub fn is_busy(&self, id: &Id) -> bool {
        self.entries
            .get(id)
            .is_some_and(|entry| entry.running || entry.wanted.is_some() || entry.failures > 0)
    }

    /// Whether `id` has been woken since its present turn began.
    pub fn is_woken(&self, id: &Id) -> bool {
        self.entries.get(id).is_some_and(|entry| entry.wanted.is_some())
    }

    /// Starts the next object that may run. Its lane stays occupied until [`Self::vacate`].
    pub fn pop(&mut self, limits: Limits, now: Instant) -> Option<(Id, Lane)> {
        while self.next_due().is_some_and(|due| due <= now) {
            let (_, id) = self.timers.pop_first()?;
            self.wake(&id, Priority::Routine);
        }
        if self.active.values().sum::<usize>() >= limits.total {
            return None;
        }
        for Turns { order, lanes } in &mut self.waiting {
            while let Some(turn) =
                order.iter().position(|lane| self.active.get(lane).is_none_or(|n| *n < limits.lane))
            {
                let lane = order.remove(turn)?;
                let ids = lanes.get_mut(&lane)?;
                let id = ids.pop_front()?;
                if ids.is_empty() {
                    lanes.remove(&lane);
                } else {
                    order.push_back(lane.clone());
                }
                // An object that became urgent left its routine place behind.
                let entry =
                    self.entries.get_mut(&id).filter(|entry| !entry.running && entry.wanted.is_some());
                if let Some(entry) = entry {
                    (entry.running, entry.wanted) = (true, None);
                    entry.due.take().map(|due| self.timers.remove(&(due, id.clone())));
                    *self.active.entry(lane.clone()).or_default() += 1;
                    return Some((id, lane));
                }
            }
        }
        None
    }

    pub fn vacate(&mut self, lane: &Lane) {
        if let Some(count) = self.active.remove(lane).filter(|count| *count > 1) {
            self.active.insert(lane.clone(), count - 1);
        }
        self.signal.notify_one();
    }

    /// Ends the turn of `id`. `outcome` is when it wants its next one, or why it failed.
    pub fn finish(&mut self, id: &Id, outcome: &Result<Option<Duration>, Failure>, now: Instant) {
        let Some(entry) = self.entries.get_mut(id) else { return };
        let retry = |first| Some(backoff::delay(entry.failures, Duration::from_millis(first), RETRY_LIMIT));
        let (after, failures) = match outcome {
            Ok(after) => (*after, 0),
            Err(Failure::Blocked(_)) => (None, 0),
            // Should it still be waiting then, it says so.
            Err(Failure::Yielded) => (Some(QUIET_WAIT), 0),
            Err(Failure::Stale) => (retry(5), entry.failures + 1),
            Err(Failure::Transient(_)) => (retry(100), entry.failures + 1),
        };
        (entry.running, entry.failures, entry.due) = (false, failures, after.map(|after| now + after));
        self.timers.extend(entry.due.map(|due| (due, id.clone())));
        let again = entry.wanted.take().map(|priority| (id.clone(), priority));
        let followers = std::mem::take(&mut entry.followers).into_iter().map(|id| (id, Priority::Urgent));
        for (id, priority) in again.into_iter().chain(followers) {
            self.wake(&id, priority);
        }
        self.signal.notify_one();
    }

    /// Notes that `id` has to follow a change made at `moment`.
    pub fn note_change(&mut self, id: &Id, moment: Instant) {
        self.entries.get_mut(id).map(|entry| entry.changed.get_or_insert(moment));
    }

    /// When the change was made that `id` has yet to follow.
    pub fn changed(&self, id: &Id) -> Option<Instant> {
        self.entries.get(id)?.changed
    }

    /// Notes that the present turn of `id` has reported a problem, although it may not have to be repeated.
    pub fn note_problem(&mut self, id: &Id, reason: Reason) {
        self.entries.get_mut(id).map(|entry| entry.reported.insert(reason));
    }

    /// Takes stock of a turn that is about to [finish](Self::finish). Returns when the change was made, if
    /// the turn has followed one.
    pub fn account(&mut self, id: &Id, outcome: &Result<Option<Duration>, Failure>) -> Option<Instant> {
        let entry = self.entries.get_mut(id)?;
        let reported = entry.reported.take();
        entry.trouble = match outcome {
            Ok(_) => reported,
            Err(failure) => Some(failure.problem()?.reason),
        };
        // A change that only a person can get through is not on its way.
        let is_on_its_way =
            entry.wanted.is_some() || matches!(entry.trouble, Some(Reason::Waiting | Reason::ReconcileError));
        entry.changed.take_if(|_| !is_on_its_way).filter(|_| entry.trouble.is_none())
    }

    /// How it is doing, if it has any object.
    pub fn load(&self, now: Instant) -> Option<Load> {
        let mut load = Load::default();
        for entry in self.entries.values() {
            load.waiting += usize::from(entry.wanted.is_some());
            load.oldest_change = load.oldest_change.max(now - entry.changed.unwrap_or(now));
            entry.trouble.inspect(|reason| *load.failing.entry(reason.to_string()).or_default() += 1);
        }
        (!self.entries.is_empty()).then_some(load)
    }

    /// Forgets `id`, whose object is gone, unless it has been woken since its last turn.
    pub fn dismiss(&mut self, id: &Id) {
        if self.entries.get(id).is_some_and(|entry| entry.wanted.is_none()) {
            self.entries.remove(id);
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }
}

#[cfg(test)]
mod tests {
    use super::{Priority::*, *};

    const WIDE: Limits = Limits { lane: 100, total: 100 };

    /// A queue of objects named like `a1`, whose lane is the first letter.
    fn queue(woken: &[(&str, Priority)]) -> Queue {
        let mut queue = Queue::default();
        for (name, priority) in woken {
            queue.admit(&id(name), name[..1].into());
            queue.wake(&id(name), *priority);
        }
        queue
    }

    fn id(name: &str) -> Id {
        Id::secret("", name)
    }

    fn drain(queue: &mut Queue, limits: Limits, now: Instant) -> Vec<String> {
        std::iter::from_fn(|| queue.pop(limits, now)).map(|(id, _)| id.name.to_string()).collect()
    }

    #[test]
    fn changes_go_first_lanes_take_turns_and_nothing_runs_twice() {
        let woken = [
            ("c1", Routine),
            ("a3", Routine),
            ("a1", Urgent),
            ("a2", Urgent),
            ("b1", Urgent),
            ("a3", Urgent),
        ];
        assert_eq!(drain(&mut queue(&woken), WIDE, Instant::now()), ["a1", "b1", "a2", "a3", "c1"]);
    }

    #[test]
    fn a_full_lane_holds_up_only_itself() {
        let (mut queue, limits) =
            (queue(&[("a1", Urgent), ("a2", Urgent), ("b1", Routine)]), Limits { lane: 1, ..WIDE });
        assert_eq!(drain(&mut queue, limits, Instant::now()), ["a1", "b1"]);
        queue.vacate(&"a".into());
        assert_eq!(drain(&mut queue, limits, Instant::now()), ["a2"]);
    }

    #[test]
    fn a_change_during_a_turn_gives_one_more_and_followers_come_after() {
        let (mut queue, now) = (queue(&[("a1", Urgent), ("a2", Urgent)]), Instant::now());
        drain(&mut queue, WIDE, now);
        assert!(queue.follow(&id("a2"), &id("a1")));
        queue.finish(&id("a2"), &Err(Failure::Yielded), now);
        (0..2).for_each(|_| queue.wake(&id("a1"), Urgent));
        assert!(drain(&mut queue, WIDE, now).is_empty());
        queue.finish(&id("a1"), &Ok(None), now);
        assert_eq!(drain(&mut queue, WIDE, now), ["a1", "a2"]);
    }

    #[test]
    fn retries_slow_down_to_a_limit_and_a_success_ends_them() {
        let (mut queue, mut now) = (queue(&[("a1", Urgent)]), Instant::now());
        let mut waits = Vec::new();
        for _ in 0..30 {
            assert_eq!(drain(&mut queue, WIDE, now), ["a1"]);
            queue.finish(&id("a1"), &Err(Failure::Stale), now);
            assert!(drain(&mut queue, WIDE, now).is_empty());
            waits.push(queue.next_due().unwrap() - now);
            now = queue.next_due().unwrap();
        }
        assert!(waits[..10].is_sorted() && (RETRY_LIMIT / 2..=RETRY_LIMIT).contains(&waits[29]));
        queue.wake(&id("a1"), Urgent);
        drain(&mut queue, WIDE, now - waits[29]);
        queue.finish(&id("a1"), &Ok(None), now);
        assert_eq!(queue.next_due(), None);
    }
}
