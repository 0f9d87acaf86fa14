//! Judges the figures and prints them as Markdown.

use std::{array, env::consts::ARCH, fs, thread::available_parallelism};

use marline_testkit::process::Memory;

use crate::samples::Samples;

const HEADER: [&str; 6] = ["Work", "Marline", "Baseline", "Ratio", "Target", "Result"];
const MIB: f64 = (1 << 20) as f64;

/// The cells under [`HEADER`].
pub struct Row([String; 6]);

/// How Marline's median must compare with the baseline's.
pub enum Target {
    /// It takes at most so many times as long.
    Within(f64),
    /// It is at least so many times as fast.
    Faster(f64),
    /// The row is only there to explain another.
    None,
}

impl Row {
    pub fn timed(work: &str, marline: &Samples, (name, baseline): (&str, &Samples), target: Target) -> Self {
        let (cost, speed) = (marline.median() / baseline.median(), baseline.median() / marline.median());
        let (ratio, target, result) = match target {
            Target::Within(most) => {
                (format!("{cost:.2}x the time"), format!("≤ {most}x"), verdict(cost <= most))
            }
            Target::Faster(least) => {
                (format!("{speed:.2}x as fast"), format!("≥ {least}x"), verdict(speed >= least))
            }
            Target::None => (format!("{speed:.2}x as fast"), String::new(), ""),
        };
        Self([work.into(), marline.to_string(), format!("{name}: {baseline}"), ratio, target, result.into()])
    }

    /// Resident memory against a limit in MiB.
    pub fn memory(work: &str, memory: Memory, limit: f64) -> Self {
        let [now, peak] = [memory.now, memory.peak].map(mib);
        let figure = format!("{now:.1} MiB (peak {peak:.1})");
        Self::absolute(work, figure, String::new(), format!("≤ {limit} MiB"), now <= limit)
    }

    /// The peak `after` over what was resident `before`, against a limit in MiB.
    pub fn growth(work: &str, before: Memory, after: Memory, limit: f64) -> Self {
        let [before, peak] = [before.now, after.peak].map(mib);
        let figure = format!("{:+.1} MiB (peak {peak:.1})", peak - before);
        let baseline = format!("without them: {before:.1} MiB");
        Self::absolute(work, figure, baseline, format!("≤ +{limit} MiB"), peak - before <= limit)
    }

    /// A count that must not exceed `limit`.
    pub fn at_most(work: &str, count: usize, limit: usize) -> Self {
        Self::absolute(work, count.to_string(), String::new(), format!("≤ {limit}"), count <= limit)
    }

    /// A count that must be zero.
    pub fn none(work: &str, count: usize) -> Self {
        Self::absolute(work, count.to_string(), String::new(), "0".into(), count == 0)
    }

    fn absolute(work: &str, figure: String, baseline: String, target: String, is_met: bool) -> Self {
        Self([work.into(), figure, baseline, String::new(), target, verdict(is_met).into()])
    }
}

pub fn print(rows: &[Row]) {
    let header = HEADER.map(String::from);
    let width = |column: usize| rows.iter().map(|row| row.0[column].chars().count()).fold(8, usize::max);
    let rule = array::from_fn(|column| "-".repeat(width(column)));
    println!();
    for cells in [&header, &rule].into_iter().chain(rows.iter().map(|row| &row.0)) {
        let padded: [_; 6] = array::from_fn(|column| format!("{:1$}", cells[column], width(column)));
        println!("| {} |", padded.join(" | "));
    }
    println!(
        "\nTimes are medians of alternating rounds after a warm-up, with their range (from n=100, quartiles)."
    );
    println!("{}", machine());
}

fn machine() -> String {
    let field = |file: &str, name: &str| {
        let text = fs::read_to_string(file).ok()?;
        Some(text.lines().find_map(|line| line.strip_prefix(name))?.split_once(':')?.1.trim().to_owned())
    };
    let processor = field("/proc/cpuinfo", "model name").unwrap_or_else(|| ARCH.into());
    let cores = available_parallelism().map_or(1, usize::from);
    let kib = field("/proc/meminfo", "MemTotal").and_then(|total| total.trim_end_matches(" kB").parse().ok());
    let gib = kib.unwrap_or(f64::NAN) / MIB;
    let build = if cfg!(debug_assertions) { "Debug" } else { "Release" };
    format!("{build} build on {processor}, {cores} cores and {gib:.0} GiB, shared with all servers.")
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "**missed**" }
}

fn mib(bytes: u64) -> f64 {
    bytes as f64 / MIB
}
