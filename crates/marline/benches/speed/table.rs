//! Judges the figures and prints them as Markdown.

use std::{env::consts::ARCH, fs, thread::available_parallelism};

use marline_testkit::process::Memory;

use crate::samples::{MIB, Samples};

const HEADER: [&str; 6] = ["Work", "Marline", "Baseline", "Ratio", "Target", "Result"];

/// The cells under [`HEADER`]. Each row is shown on stderr when it is made, since a run is long.
pub struct Row([String; 6]);

/// How Marline's median must compare with the baseline's.
#[derive(Clone, Copy)]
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
            Target::None if cost > 1.0 => (format!("{cost:.2}x the time"), String::new(), ""),
            Target::None => (format!("{speed:.2}x as fast"), String::new(), ""),
        };
        Self::new([
            work.into(),
            marline.to_string(),
            format!("{name}: {baseline}"),
            ratio,
            target,
            result.into(),
        ])
    }

    /// A time that has nothing to be compared with.
    pub fn alone(work: &str, marline: &Samples) -> Self {
        let mut cells = <[String; 6]>::default();
        (cells[0], cells[1]) = (work.into(), marline.to_string());
        Self::new(cells)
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
        Self::new([work.into(), figure, baseline, String::new(), target, verdict(is_met).into()])
    }

    fn new(cells: [String; 6]) -> Self {
        eprintln!("  {}", cells.join(" | ").trim_end_matches([' ', '|']));
        Self(cells)
    }
}

pub fn print(rows: &[Row]) {
    print_markdown(&HEADER, rows.iter().map(|row| row.0.to_vec()).collect());
}

/// Prints a table with aligned columns, unless it has no rows.
pub fn print_markdown(header: &[&str], mut rows: Vec<Vec<String>>) {
    if rows.is_empty() {
        return;
    }
    rows.insert(0, header.iter().map(|&title| title.into()).collect());
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).fold(3, usize::max);
    let widths: Vec<_> = (0..header.len()).map(width).collect();
    rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    println!();
    for row in rows {
        let padded: Vec<_> = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        println!("| {} |", padded.join(" | "));
    }
}

pub fn machine() -> String {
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

pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "**missed**" }
}

fn mib(bytes: u64) -> f64 {
    bytes as f64 / MIB
}
