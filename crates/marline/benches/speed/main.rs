//! Measures Marline's speed and memory against baselines from the same run: `cargo xtask bench`.
//!
//! Each scenario gets servers of its own. A missed target is reported; only a wrong result is a failure.

mod chain;
mod footprint;
mod lab;
mod outputs;
mod passwords;
mod provider;
mod roles;
mod samples;
mod table;
mod templates;
mod tofu;
mod watch;

use std::{process::ExitCode, time::Instant};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use marline_testkit::Cluster;

use crate::{lab::Lab, table::Row};

/// Measure speed and memory, and print a Markdown table
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Args {
    /// What to measure; all of it by default
    scenarios: Vec<Scenario>,
    /// Multiply the numbers of objects and samples by this; the targets are meant for 1
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = factor)]
    scale: f64,
    /// `cargo bench` passes this, and `cargo test --all-targets` does not
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// One source and its one output
    Latency,
    /// One source and 1,000 outputs
    FanOut,
    /// The password of the only role
    Password,
    /// Memory with TemplatedSecrets and unrelated Secrets, and writes at rest
    Footprint,
    /// A Provider until its kinds are served
    Provider,
    /// 300 new roles
    Create,
    /// One password among 300 roles
    OneOfMany,
    /// Three resources that refer to each other
    Chain,
    /// Memory with 1,000 roles
    Resources,
}

impl Scenario {
    async fn run(self, scale: f64) -> Result<Vec<Row>> {
        let size = |full: usize| (full as f64 * scale).ceil() as usize;
        let cluster = match self {
            Self::Footprint => Cluster::start_audited().await?,
            _ => Cluster::start().await?,
        };
        let lab = &mut Lab::start(cluster).await?;
        let rows = match self {
            Self::Latency => outputs::latency(lab, size(200)).await,
            Self::FanOut => outputs::fan_out(lab, size(1000)).await,
            Self::Password => passwords::alone(lab).await,
            // Many more unrelated Secrets would exceed etcd's quota.
            Self::Footprint => footprint::templates(lab, size(1000), size(10_000).min(30_000)).await,
            Self::Provider => provider::serve(lab).await,
            Self::Create => passwords::create(lab, size(300)).await,
            Self::OneOfMany => passwords::among(lab, size(300)).await,
            Self::Chain => chain::build(lab).await,
            Self::Resources => footprint::resources(lab, size(1000)).await,
        };
        rows.map_err(|error| lab.with_log(error))
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    // Checked before parsing, because a test run brings arguments of its own.
    if !std::env::args().any(|arg| arg == "--bench") {
        return ExitCode::SUCCESS;
    }
    // The branch that loses is dropped, which stops its servers and removes their folders.
    tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => ExitCode::from(130),
        code = run(Args::parse()) => code,
    }
}

async fn run(Args { scenarios, scale, .. }: Args) -> ExitCode {
    let (mut rows, mut code) = (Vec::new(), ExitCode::SUCCESS);
    for scenario in if scenarios.is_empty() { Scenario::value_variants() } else { &scenarios } {
        eprint!("{}: ", scenario.to_possible_value().expect("no scenario is hidden").get_name());
        let start = Instant::now();
        match scenario.run(scale).await {
            Ok(measured) => {
                eprintln!("done in {:.0?}", start.elapsed());
                rows.extend(measured);
            }
            Err(error) => {
                eprintln!("failed: {error:#}");
                code = ExitCode::FAILURE;
            }
        }
    }
    table::print(&rows);
    code
}

fn factor(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|factor: &f64| factor.is_finite() && *factor > 0.0).ok_or("not a number above 0")
}
