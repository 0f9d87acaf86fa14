//! `marline worker`: the process in which another `marline` renders Jinja.

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<ExitCode> {
    marline_api::templated_secret::serve_as_worker()?;
    Ok(ExitCode::SUCCESS)
}
