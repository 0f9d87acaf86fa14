//! What each contender achieved at each piece of work.

use std::{fmt, time::Duration};

use anyhow::{Error, Result};

use super::{Contender, Side};
use crate::samples::{Samples, Unit};

/// The figures of contenders that do the same job.
#[derive(Default)]
pub struct Scores {
    pub(super) title: &'static str,
    pub(super) comparisons: Vec<Comparison>,
    /// Who failed, and the first line of why.
    pub(super) failures: Vec<(String, Side, String)>,
}

/// A row of the tables, with its targets.
#[derive(Clone)]
pub struct Work {
    pub name: String,
    pub unit: Unit,
    /// The best peer's figure should be at least so many times Marline's.
    pub margin: Option<f64>,
    /// What the floor does.
    pub floor: &'static str,
    /// Marline's figure should be at most so many times the floor's.
    pub within: Option<f64>,
    /// What counts is this percentile less the floor's, rather than the median.
    pub above_floor: Option<usize>,
}

/// The error of work that was not done within its time limit.
#[derive(Clone, Debug)]
pub struct Over {
    pub limit: Duration,
    pub done: usize,
    pub count: usize,
}

pub(super) struct Comparison {
    pub work: Work,
    pub entries: Vec<Entry>,
}

/// It has samples, or has passed the limit, or in different rounds both.
pub(super) struct Entry {
    pub name: String,
    pub side: Side,
    pub samples: Samples,
    pub over: Option<Over>,
}

impl Work {
    /// Marline should need half the time or count of the best peer, and a quarter of the memory.
    pub fn new(name: impl Into<String>, unit: Unit) -> Self {
        let margin = Some(if matches!(unit, Unit::Bytes) { 4.0 } else { 2.0 });
        Self { name: name.into(), unit, margin, floor: "", within: None, above_floor: None }
    }

    /// A time that should also be `within` so many times that of the `floor`.
    pub fn timed(name: impl Into<String>, floor: &'static str, within: f64) -> Self {
        Self { floor, within: Some(within), ..Self::new(name, Unit::Seconds) }
    }
}

impl Scores {
    pub fn add(&mut self, work: &Work, contender: &Contender, figures: impl IntoIterator<Item = f64>) {
        let entry = self.entry(work, contender);
        figures.into_iter().for_each(|figure| entry.samples.add(figure));
        if work.above_floor.is_none() {
            eprintln!("  {}: {}: {entry}", contender.name, work.name);
        }
    }

    /// Records times, or that the limit was passed, and tells whether there were times. Other errors are returned.
    pub fn time(&mut self, work: &Work, contender: &Contender, times: Result<Vec<Duration>>) -> Result<bool> {
        let times = times.or_else(|error| {
            self.entry(work, contender).over = Some(error.downcast()?);
            anyhow::Ok(Vec::new())
        })?;
        self.add(work, contender, times.iter().map(Duration::as_secs_f64));
        Ok(!times.is_empty())
    }

    pub fn fail(&mut self, contender: &Contender, error: &Error) {
        let cause = format!("{error:#}");
        eprintln!("  {}: failed: {cause}", contender.name);
        self.failures.push((
            contender.name.clone(),
            contender.side,
            cause.lines().next().unwrap_or_default().into(),
        ));
    }

    /// Whether `contender` has passed the time limit of `work`.
    pub fn is_over(&self, work: &Work, contender: &Contender) -> bool {
        let comparisons = self.comparisons.iter().filter(|comparison| comparison.work.name == work.name);
        comparisons
            .flat_map(|it| &it.entries)
            .any(|entry| entry.name == contender.name && entry.over.is_some())
    }

    fn entry(&mut self, work: &Work, contender: &Contender) -> &mut Entry {
        let new = || Comparison { work: work.clone(), entries: Vec::new() };
        let comparison = find_or_push(&mut self.comparisons, |other| other.work.name == work.name, new);
        let (name, side) = (contender.name.clone(), contender.side);
        let new = || Entry { name, side, samples: Samples::new(work.unit), over: None };
        find_or_push(&mut comparison.entries, |other| other.name == contender.name, new)
    }
}

impl Comparison {
    pub fn of(&self, side: Side) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.side == side)
    }

    /// The peer with the lowest figure. Defaults that passed the limit may only be waiting for their next poll, so
    /// they count only if there is no other.
    pub fn best_peer(&self) -> Option<&Entry> {
        let peers = self.entries.iter().filter(|entry| matches!(entry.side, Side::Defaults | Side::Best));
        let is_waiting = |entry: &Entry| entry.side == Side::Defaults && entry.samples.is_empty();
        peers.min_by(|a, b| is_waiting(a).cmp(&is_waiting(b)).then(self.figure(a).total_cmp(&self.figure(b))))
    }

    /// What counts of `entry`. Without samples that is the limit, and so less than the truth.
    pub fn figure(&self, entry: &Entry) -> f64 {
        let at = |entry: &Entry| match &entry.over {
            Some(over) if entry.samples.is_empty() => over.limit.as_secs_f64(),
            _ => entry.samples.percentile(self.work.above_floor.unwrap_or(50)),
        };
        let floor =
            self.of(Side::Floor).filter(|_| self.work.above_floor.is_some() && entry.side != Side::Floor);
        at(entry) - floor.map_or(0.0, at)
    }

    /// The figure of `entry`, with its spread where that applies.
    pub fn show(&self, entry: &Entry) -> String {
        if self.work.above_floor.is_some() && !entry.samples.is_empty() {
            self.work.unit.show(self.figure(entry))
        } else {
            entry.to_string()
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.over {
            None => write!(f, "{}", self.samples),
            Some(over) if self.samples.is_empty() => write!(f, "{over}"),
            Some(over) => write!(f, "{}; also {over}", self.samples),
        }
    }
}

impl fmt::Display for Over {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "over {} s", self.limit.as_secs())?;
        if self.count > 1 { write!(f, " ({} of {} done)", self.done, self.count) } else { Ok(()) }
    }
}

impl std::error::Error for Over {}

pub(super) fn find_or_push<T>(
    items: &mut Vec<T>,
    is_it: impl Fn(&T) -> bool,
    new: impl FnOnce() -> T,
) -> &mut T {
    let index = items.iter().position(is_it).unwrap_or_else(|| {
        items.push(new());
        items.len() - 1
    });
    &mut items[index]
}
