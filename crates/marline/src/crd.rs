//! `marline crd`.

use std::process::ExitCode;

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args) -> Result<ExitCode> {
    bail!("this command is not available")
}
