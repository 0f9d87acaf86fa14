//! Measures Marline's speed and memory against baselines from the same run: `cargo xtask bench`.
//!
//! Each scenario gets servers of its own. A missed target is reported; only a wrong result is a failure,
//! and a peer's is not.

mod chain;
mod check;
mod crd_diff;
mod fairness;
mod footprint;
mod jinja;
mod kafka;
mod keepers;
mod lab;
mod order;
mod outputs;
mod passwords;
mod plane;
mod provider;
mod race;
mod roles;
mod rules;
mod samples;
mod table;
mod takeover;
mod templates;
mod tofu;
mod watch;
mod wide;
mod workloads;

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Instant,
};

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::{lab::Lab, race::Report, table::Row};

/// Measure speed and memory, and print Markdown tables
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Args {
    /// What to measure; all of it by default
    scenarios: Vec<Scenario>,
    #[command(flatten)]
    setup: Setup,
    /// Draw the side-by-side figures into this SVG file. Give its absolute path
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// `cargo bench` passes this, and `cargo test --all-targets` does not
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(clap::Args)]
struct Setup {
    /// Multiply the numbers of objects and samples by this; the targets are meant for 1
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = factor)]
    scale: f64,
    /// A program to compare with, by its absolute path
    ///
    /// The names are templated-secrets, external-secrets, secretgen, provider-sql, reloader, provider-kafka,
    /// kubeconform and crdify.
    ///
    /// NAME-crds is the file or folder of CRDs that each of the first four needs. NAME-lifted is a build without rate
    /// limits, for those that have no flag for it: templated-secrets, secretgen and reloader. Reloader has no flag
    /// for its address either, so build it to listen on loopback.
    #[arg(long = "peer", value_name = "NAME=PATH", value_parser = peer)]
    peers: Vec<(String, PathBuf)>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// Side by side: one rotation and its cost, and 1,000 templated Secrets
    Rotation,
    /// Side by side: 10,000 templated Secrets, their memory, rest, restart and fan-out
    TenThousand,
    /// Side by side: memory among 100,000 unrelated Secrets
    Unrelated,
    /// Side by side: the password of one role, alone and among 300
    Password,
    /// Side by side: a Secret that 100 Deployments use
    Reload,
    /// Each kind and each command, on small and large inputs
    Wide,
    /// A Provider until its kinds are served
    Provider,
    /// Three resources that refer to each other
    Chain,
    /// Memory with 1,000 roles
    Resources,
    /// A password through a role and a template to a Deployment
    Workload,
    /// A chain of ten templates
    TemplateChain,
    /// `marline graph` on 10,000 objects
    Graph,
    /// 1,000 Kafka topics
    Kafka,
    /// Nudges, and memory with a ReferenceRule
    Rules,
    /// One source and 1,000 Jinja outputs
    Jinja,
    /// `marline check`
    Check,
    /// `marline crd diff`
    CrdDiff,
    /// A rotation beside a tenant with 10,000 failing roles, or a hung provider
    Fairness,
    /// A rotation just after the leader stops, or is killed
    Takeover,
}

impl Scenario {
    /// Side-by-side scenarios add to `report`, and the others return rows.
    async fn run(self, setup: &Setup, report: &mut Report) -> Result<Vec<Row>> {
        let (size, no_rows) = (|full| setup.size(full), |()| Vec::new());
        match self {
            Self::Rotation => outputs::rotation(setup, report).await.map(no_rows),
            Self::TenThousand => outputs::ten_thousand(setup, report).await.map(no_rows),
            Self::Unrelated => outputs::unrelated(setup, report).await.map(no_rows),
            Self::Password => passwords::run(setup, report).await.map(no_rows),
            Self::Reload => workloads::run(setup, report).await.map(no_rows),
            Self::Wide => wide::run(setup).await,
            Self::Provider => Lab::measure(async |lab| provider::serve(lab).await).await,
            Self::Chain => Lab::measure(async |lab| chain::build(lab).await).await,
            Self::Resources => Lab::measure(async |lab| footprint::resources(lab, size(1000)).await).await,
            Self::Workload => Lab::measure(async |lab| order::workload(lab, size(15)).await).await,
            Self::TemplateChain => Lab::measure(async |lab| order::templates(lab, size(200)).await).await,
            Self::Graph => Lab::measure(async |lab| order::graph(lab, size(10_000)).await).await,
            Self::Kafka => kafka::run(setup).await,
            Self::Rules => rules::run(setup).await,
            Self::Jinja => jinja::run(setup).await,
            Self::Check => check::run(setup).await,
            Self::CrdDiff => crd_diff::run(setup).await,
            Self::Fairness => fairness::run(size(10_000)).await,
            Self::Takeover => Lab::measure(async |lab| takeover::run(lab, size(1000), size(300)).await).await,
        }
    }
}

impl Setup {
    /// `full`, scaled.
    fn size(&self, full: usize) -> usize {
        (full as f64 * self.scale).ceil() as usize
    }

    /// The program that was given for the peer `name`. Without one, its rows are left out.
    fn peer(&self, name: &str) -> Option<&Path> {
        self.peers.iter().find(|(other, _)| other == name).map(|(_, path)| &**path)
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

async fn run(Args { scenarios, setup, chart, .. }: Args) -> ExitCode {
    let (mut rows, mut report, mut has_failed) = (Vec::new(), Report::default(), false);
    for scenario in if scenarios.is_empty() { Scenario::value_variants() } else { &scenarios } {
        let (value, start) = (scenario.to_possible_value().expect("no scenario is hidden"), Instant::now());
        match scenario.run(&setup, &mut report).await {
            Ok(measured) => {
                eprintln!("{}: done in {:.0?}", value.get_name(), start.elapsed());
                rows.extend(measured);
            }
            Err(error) => {
                eprintln!("{}: failed: {error:#}", value.get_name());
                has_failed = true;
            }
        }
    }
    report.print();
    table::print(&rows);
    println!("\nFigures are medians of alternating rounds, with their range (from n=100, quartiles).");
    println!("{}", table::machine());
    if let Some(file) = chart
        && let Err(error) = fs::write(&file, report.chart())
    {
        eprintln!("cannot write {}: {error}", file.display());
        has_failed = true;
    }
    if has_failed || report.has_failed() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn factor(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|factor: &f64| factor.is_finite() && *factor > 0.0).ok_or("not a number above 0")
}

fn peer(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, path) = text.split_once('=').ok_or("not of the form NAME=PATH")?;
    Path::new(path).exists().then(|| (name.to_owned(), path.into())).ok_or("there is no such file")
}
