//! Measures Marline's speed and memory against baselines from the same run: `cargo xtask bench`.
//!
//! Each scenario gets servers of its own. A missed target is reported; only a wrong result is a failure.

mod chain;
mod check;
mod crd_diff;
mod footprint;
mod jinja;
mod kafka;
mod lab;
mod order;
mod outputs;
mod passwords;
mod provider;
mod roles;
mod rules;
mod samples;
mod table;
mod templates;
mod tofu;
mod watch;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    time::Instant,
};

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
    #[command(flatten)]
    setup: Setup,
    /// `cargo bench` passes this, and `cargo test --all-targets` does not
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(clap::Args)]
struct Setup {
    /// Multiply the numbers of objects and samples by this; the targets are meant for 1
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = factor)]
    scale: f64,
    /// A program to compare with: provider-kafka, kubeconform or crdify. Give its absolute path
    #[arg(long = "peer", value_name = "NAME=PATH", value_parser = peer)]
    peers: Vec<(String, PathBuf)>,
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
}

impl Scenario {
    async fn run(self, setup: &Setup) -> Result<Vec<Row>> {
        let size = |full| setup.size(full);
        match self {
            Self::Latency => Lab::measure(async |lab| outputs::latency(lab, size(200)).await).await,
            Self::FanOut => Lab::measure(async |lab| outputs::fan_out(lab, size(1000)).await).await,
            Self::Password => Lab::measure(async |lab| passwords::alone(lab).await).await,
            Self::Footprint => {
                // Many more unrelated Secrets would exceed etcd's quota.
                let work = async |lab: &mut Lab| {
                    footprint::templates(lab, size(1000), size(10_000).min(30_000)).await
                };
                Lab::measure_on(Cluster::start_audited().await?, work).await
            }
            Self::Provider => Lab::measure(async |lab| provider::serve(lab).await).await,
            Self::Create => Lab::measure(async |lab| passwords::create(lab, size(300)).await).await,
            Self::OneOfMany => Lab::measure(async |lab| passwords::among(lab, size(300)).await).await,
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

async fn run(Args { scenarios, setup, .. }: Args) -> ExitCode {
    let (mut rows, mut code) = (Vec::new(), ExitCode::SUCCESS);
    for scenario in if scenarios.is_empty() { Scenario::value_variants() } else { &scenarios } {
        eprint!("{}: ", scenario.to_possible_value().expect("no scenario is hidden").get_name());
        let start = Instant::now();
        match scenario.run(&setup).await {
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

fn peer(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, path) = text.split_once('=').ok_or("not of the form NAME=PATH")?;
    Path::new(path).exists().then(|| (name.to_owned(), path.into())).ok_or("there is no such file")
}
