//! Change a Secret, and everything that depends on it follows.

mod adopt;
mod check;
mod crd;
mod crds;
mod dependants;
mod graph;
mod kept;
mod logging;
mod options;
mod output;
mod rbac;
mod render;
mod rotate;
mod run;
mod uninstall;
mod wait;
mod worker;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Change a Secret, and everything that depends on it follows.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run the operator
    Run(run::Args),
    /// Show what depends on a Secret, and the state of each part
    Graph(graph::Args),
    /// Wait until all that depends on a Secret has caught up with it
    Wait(wait::Args),
    /// Give a key of a Secret a fresh random value, and wait for all to follow
    Rotate(rotate::Args),
    /// List the outside resources that were kept when their objects went, or forget one
    Kept(kept::Args),
    /// Print CustomResourceDefinitions: Marline's own, or a provider's
    Crds(crds::Args),
    /// Take a kind over from the controller that has it now
    Adopt(adopt::Args),
    /// Find mistakes in manifests before they are applied
    Check(check::Args),
    /// Print the Secrets that TemplatedSecrets would give
    Render(render::Args),
    /// Compare or lint CustomResourceDefinitions
    Crd(crd::Args),
    /// Print the rights that Providers and ReferenceRules need
    Rbac(rbac::Args),
    /// Remove Marline's finalizers, marks and admission policies
    Uninstall(uninstall::Args),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Render templates for another marline process
    #[command(hide = true)]
    Worker(worker::Args),
}

// One thread: the API server is the bottleneck, and handing work between threads only adds latency.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    logging::start();
    let outcome = match Command::parse() {
        Command::Run(args) => run::run(args).await,
        Command::Graph(args) => graph::run(args).await,
        Command::Wait(args) => wait::run(args).await,
        Command::Rotate(args) => rotate::run(args).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "marline", &mut script);
            output::print(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
        }
        Command::Kept(args) => kept::run(args).await,
        Command::Crds(args) => crds::run(args).await,
        Command::Adopt(args) => adopt::run(args).await,
        Command::Check(args) => check::run(args).await,
        Command::Render(args) => render::run(args).await,
        Command::Crd(args) => crd::run(args).await,
        Command::Rbac(args) => rbac::run(args).await,
        Command::Uninstall(args) => uninstall::run(args).await,
        Command::Worker(args) => worker::run(args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
