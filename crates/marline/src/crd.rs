//! `marline crd`: compares and lints CustomResourceDefinitions.

mod diff;
mod lint;
mod report;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Say which changes to CRDs break stored objects or manifests
    #[command(
        override_usage = "marline crd diff [OPTIONS] <OLD> <NEW>\n       marline crd diff [OPTIONS] --cluster <NEW>"
    )]
    Diff(diff::Args),
    /// Find badly declared Secret references, and what the API server would refuse
    Lint(lint::Args),
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let is_clean = match args.command {
        Command::Diff(args) => diff::run(args).await?,
        Command::Lint(args) => lint::run(&args)?,
    };
    Ok(if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
