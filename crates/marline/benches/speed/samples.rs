//! Timings, and how they are summed up.

use std::{fmt, time::Duration};

/// The timings of one side of a comparison.
#[derive(Default)]
pub struct Samples(Vec<Duration>);

impl Samples {
    /// Adds a timing, unless it is from round 0, which only warms up.
    pub fn record(&mut self, round: usize, time: Duration) {
        if round > 0 {
            self.0.insert(self.0.partition_point(|other| *other < time), time);
        }
    }

    /// In seconds.
    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    /// By nearest rank, in seconds.
    fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent).div_ceil(100).saturating_sub(1)].as_secs_f64()
    }
}

/// The median, then the range, or percentiles if there are enough timings for them.
impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (factor, digits, unit) = match self.median() {
            ..0.01 => (1e3, 2, "ms"),
            ..0.1 => (1e3, 1, "ms"),
            ..1.0 => (1e3, 0, "ms"),
            _ => (1.0, 2, "s"),
        };
        let at = |percent| format!("{:.digits$}", self.percentile(percent) * factor);
        match self.0.len() {
            count @ ..100 => write!(f, "{} {unit} ({}–{}, n={count})", at(50), at(0), at(100)),
            count => write!(f, "{} {unit} ({}–{}, p99 {}, n={count})", at(50), at(25), at(75), at(99)),
        }
    }
}
