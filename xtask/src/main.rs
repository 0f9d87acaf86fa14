//! `cargo xtask`: installs real servers into `.lab`, then runs the tests, the soak, the demo or the benchmark.

mod cargo;
mod conda;
mod lab;
mod maven;
mod pins;
mod pip;

use std::env;
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use crate::pins::Task;

const USAGE: &str = "\
Usage: cargo xtask COMMAND

Each command first installs the programs it needs from conda-forge, Maven Central and PyPI into .lab/.

Commands:
  demo [--once]    Rotate a password on real servers, then stay up unless --once is given
  test [ARGS]...   Run every test; the arguments go to `cargo test`
  soak [PART]...   Run the operator under faults: matrix, random, incidents and churn, or one that failed
  bench [ARGS]...  Measure speed and memory; the arguments go to the benchmark
  install          Only install, for all of the above";

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    let mut root = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").context("run this as `cargo xtask`")?);
    root.pop();
    let install = |tasks| lab::install(&root.join(".lab"), tasks);

    let mut args = env::args_os().skip(1);
    let mut command = match args.next().unwrap_or_default().to_str() {
        Some("demo") => {
            install(&[Task::Demo])?;
            Command::new(cargo::build_demo(&root)?)
        }
        Some("test") => {
            install(&[Task::Test])?;
            cargo::command(&root, &["test", "--workspace", "--locked", "--no-fail-fast"])
        }
        Some("soak") => {
            install(&[Task::Test])?;
            // With the selection of `test`, so that the two share one build.
            let mut soak = cargo::command(&root, &["test", "--workspace", "--locked", "--test", "e2e", "--"]);
            let parts: Vec<_> = args.by_ref().collect();
            soak.args(["--ignored", "--nocapture", "--exact", "faults::soak"]);
            soak.env("MARLINE_SOAK", parts.join(OsStr::new(" ")));
            soak
        }
        Some("bench") => {
            install(&[Task::Bench])?;
            cargo::command(&root, &["bench", "-p", "marline", "--bench", "speed", "--locked", "--"])
        }
        Some("install") if args.len() == 0 => {
            install(Task::ALL)?;
            return Ok(ExitCode::SUCCESS);
        }
        Some("help" | "--help" | "-h") => {
            println!("{USAGE}");
            return Ok(ExitCode::SUCCESS);
        }
        _ => {
            eprintln!("{USAGE}");
            return Ok(ExitCode::from(2));
        }
    };

    // The command replaces this process, so signals and the exit code need no forwarding.
    let error = command.args(args).current_dir(&root).exec();
    Err(error).with_context(|| format!("cannot run {}", command.get_program().display()))
}
