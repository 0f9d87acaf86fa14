//! Change a Secret, and everything that depends on it follows.

mod adopt;
mod crds;
mod logging;
mod options;
mod run;

use std::process::ExitCode;

use clap::Parser;

/// Change a Secret, and everything that depends on it follows.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run the operator
    Run(run::Args),
    /// Print CustomResourceDefinitions: Marline's own, or a provider's
    Crds(crds::Args),
    /// Take a kind over from the controller that has it now
    Adopt(adopt::Args),
}

// One thread: the API server is the bottleneck, and handing work between threads only adds latency.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    logging::start();
    let outcome = match Command::parse() {
        Command::Run(args) => run::run(args).await,
        Command::Crds(args) => crds::run(args).await,
        Command::Adopt(args) => adopt::run(args).await,
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
