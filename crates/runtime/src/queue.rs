//! The work of one kind: each object at most once, never twice at a time, and fairly.

mod turns;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use marline_api::status::Reason;
use marline_refs::Id;
use tokio::{sync::Notify, time::Instant};

use self::turns::Turns;
pub use self::turns::{Lane, Line};
use crate::{Failure, backoff, order::QUIET_WAIT};

const RETRY_LIMIT: Duration = Duration::from_secs(20);
/// A change older than this has been followed by whoever led then.
const RECENT: Duration = Duration::from_secs(20);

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
    /// Something has changed for so many that a change for a few should not wait for them all.
    Wide,
    /// Something may have: a start, a poll or a conflict.
    Routine,
    /// A failure may have passed.
    Retry,
}

impl Priority {
    /// That of a change which wakes so many `objects`.
    pub fn of_change(objects: usize) -> Self {
        if objects > 32 { Self::Wide } else { Self::Urgent }
    }
}

#[derive(Default)]
pub struct Queue {
    entries: HashMap<Id, Entry>,
    turns: Turns,
    timers: BTreeSet<(Instant, Id)>,
    /// Whether anything pops it. If not, as on a standby or in a dry run, there is nothing to wait for.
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
    last_turn: Ending,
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

#[derive(Clone, Copy, Default, PartialEq)]
enum Ending {
    #[default]
    Other,
    /// It met a failure that may pass.
    Failed,
    /// It gave way to another object, and so left its work undone.
    Yielded,
}

/// How a queue is doing.
#[derive(Default)]
pub struct Load {
    pub waiting: usize,
    pub oldest_change: Duration,
    /// How many objects have each reason.
    pub failing: BTreeMap<String, i64>,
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
        if self.is_worked && !entry.running {
            self.turns.join((entry.lane.clone(), id.namespace.clone()), id, priority);
            self.signal.notify_one();
        }
    }

    /// Starts the work. Of all that was woken until now, which on a standby may be weeks of changes, only
    /// what has changed lately or `is_unsettled` goes first.
    pub fn open(&mut self, now: Instant, is_unsettled: impl Fn(&Id) -> bool) {
        self.is_worked = true;
        let mut woken = Vec::new();
        for (id, entry) in &mut self.entries {
            entry.changed.take_if(|changed| now - *changed > RECENT);
            let is_urgent = entry.changed.is_some() || is_unsettled(id);
            let priority = if is_urgent { Priority::Urgent } else { Priority::Routine };
            woken.extend(entry.wanted.take().map(|_| (id.clone(), priority)));
        }
        woken.sort();
        woken.iter().for_each(|(id, priority)| self.wake(id, *priority));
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
        let is_busy = |it: &Entry| {
            it.running || it.wanted.is_some() || it.last_turn == Ending::Yielded || it.failures > 0
        };
        self.entries.get(id).is_some_and(is_busy)
    }

    /// Whether `id` has been woken since its present turn began.
    pub fn is_woken(&self, id: &Id) -> bool {
        self.entries.get(id).is_some_and(|entry| entry.wanted.is_some())
    }

    /// Starts the next object that may run. Its place stays taken until [`Self::vacate`].
    pub fn pop(&mut self, limits: Limits, now: Instant) -> Option<(Id, Line)> {
        while self.timers.first().is_some_and(|(due, _)| *due <= now) {
            let (_, id) = self.timers.pop_first()?;
            let has_failed = self.entries.get(&id).is_some_and(|entry| entry.last_turn == Ending::Failed);
            self.wake(&id, if has_failed { Priority::Retry } else { Priority::Routine });
        }
        // An object that became more urgent left its earlier place behind.
        let waits = |id: &Id, priority| {
            self.entries.get(id).is_some_and(|entry| !entry.running && entry.wanted == Some(priority))
        };
        let (id, line) = self.turns.next(limits, now, waits)?;
        let entry = self.entries.get_mut(&id)?;
        (entry.running, entry.wanted) = (true, None);
        entry.due.take().map(|due| self.timers.remove(&(due, id.clone())));
        Some((id, line))
    }

    pub fn vacate(&mut self, line: &Line) {
        self.turns.vacate(line);
        self.signal.notify_one();
    }

    /// Ends the turn of `id`. `outcome` is when it wants its next one, or why it failed.
    pub fn finish(&mut self, id: &Id, outcome: &Result<Option<Duration>, Failure>, now: Instant) {
        let Some(entry) = self.entries.get_mut(id) else { return };
        let retry = |first| Some(backoff::delay(entry.failures, Duration::from_millis(first), RETRY_LIMIT));
        let (after, failures, ending) = match outcome {
            Ok(after) => (*after, 0, Ending::Other),
            Err(Failure::Blocked(_)) => (None, 0, Ending::Other),
            // Should it still be waiting then, it says so.
            Err(Failure::Yielded) => (Some(QUIET_WAIT), 0, Ending::Yielded),
            Err(Failure::Stale) => (retry(5), entry.failures + 1, Ending::Other),
            Err(Failure::Transient(_)) => (retry(100), entry.failures + 1, Ending::Failed),
        };
        (entry.running, entry.failures, entry.due) = (false, failures, after.map(|after| now + after));
        if std::mem::replace(&mut entry.last_turn, ending) == Ending::Failed {
            self.turns.note_retry((entry.lane.clone(), id.namespace.clone()), ending == Ending::Failed, now);
        }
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
        if let Some(entry) = self.entries.get_mut(id) {
            entry.changed = entry.changed.filter(|_| self.is_worked).or(Some(moment));
        }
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

    /// How it is doing, if it is worked and has any object.
    pub fn load(&self, now: Instant) -> Option<Load> {
        let mut load = Load::default();
        for entry in self.entries.values() {
            load.waiting += usize::from(entry.wanted.is_some());
            load.oldest_change = load.oldest_change.max(now - entry.changed.unwrap_or(now));
            entry.trouble.inspect(|reason| *load.failing.entry(reason.to_string()).or_default() += 1);
        }
        (self.is_worked && !self.entries.is_empty()).then_some(load)
    }

    /// Forgets `id`, whose object is gone, unless it has been woken since its last turn.
    pub fn dismiss(&mut self, id: &Id) {
        if self.entries.get(id).is_some_and(|entry| entry.wanted.is_none()) {
            self.entries.remove(id);
        }
    }

    /// Forgets `id`, whose object is gone, unless the queue is worked and so gives it a last turn.
    pub fn discard(&mut self, id: &Id) {
        if !self.is_worked {
            self.entries.remove(id);
        }
    }

    /// When there may be something to pop that there was not at `now`.
    pub fn next_due(&self, now: Instant) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due).into_iter().chain(self.turns.next_due(now)).min()
    }
}

#[cfg(test)]
mod tests;
