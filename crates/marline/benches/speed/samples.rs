//! Measurements, and how they are summed up.

use std::{fmt, time::Duration};

pub const MIB: f64 = (1 << 20) as f64;

/// The measurements of one side of a comparison; timings by default.
#[derive(Default)]
pub struct Samples {
    sorted: Vec<f64>,
    unit: Unit,
}

#[derive(Clone, Copy, Default)]
pub enum Unit {
    #[default]
    Seconds,
    Bytes,
    Count,
}

impl Samples {
    pub fn new(unit: Unit) -> Self {
        Self { sorted: Vec::new(), unit }
    }

    /// Adds a timing, unless it is from round 0, which only warms up.
    pub fn record(&mut self, round: usize, time: Duration) {
        if round > 0 {
            self.add(time.as_secs_f64());
        }
    }

    pub fn add(&mut self, value: f64) {
        self.sorted.insert(self.sorted.partition_point(|other| *other < value), value);
    }

    pub fn is_empty(&self) -> bool {
        self.sorted.is_empty()
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    /// By nearest rank.
    pub fn percentile(&self, percent: usize) -> f64 {
        self.sorted[(self.sorted.len() * percent).div_ceil(100).saturating_sub(1)]
    }
}

/// The median, then the range, or percentiles if there are enough measurements for them.
impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (factor, digits, _) = self.unit.scale(self.median());
        let at = |percent| format!("{:.digits$}", self.percentile(percent) * factor);
        write!(f, "{}", self.unit.show(self.median()))?;
        match self.sorted.len() {
            1 => Ok(()),
            count @ ..100 => write!(f, " ({}–{}, n={count})", at(0), at(100)),
            count => write!(f, " ({}–{}, p99 {}, n={count})", at(25), at(75), at(99)),
        }
    }
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        let (factor, digits, suffix) = self.scale(value);
        format!("{:.digits$}{suffix}", value * factor)
    }

    /// The factor, the digits and the suffix that suit `value`.
    fn scale(self, value: f64) -> (f64, usize, &'static str) {
        match (self, value.abs()) {
            (Self::Seconds, ..0.01) => (1e3, 2, " ms"),
            (Self::Seconds, ..0.1) => (1e3, 1, " ms"),
            (Self::Seconds, ..1.0) => (1e3, 0, " ms"),
            (Self::Seconds, _) => (1.0, 2, " s"),
            (Self::Bytes, _) => (1.0 / MIB, 1, " MiB"),
            (Self::Count, _) => (1.0, usize::from(value.fract() != 0.0), ""),
        }
    }
}
