//! Rotates a password on real servers and shows what follows. Run it as `cargo xtask demo`.

mod rotation;
mod screen;
mod stage;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use crate::stage::Stage;

/// Rotate a password on real servers, then stay up
#[derive(Parser)]
#[command(bin_name = "cargo xtask demo")]
struct Args {
    /// Exit after the rotation
    #[arg(long)]
    once: bool,
}

#[tokio::main]
async fn main() -> ExitCode {
    let Args { once } = Args::parse();
    // The branch that loses is dropped, which stops its servers and removes their folders.
    tokio::select! {
        // First, so that the handlers are in place before anything starts.
        biased;
        code = stop_signal() => code,
        outcome = run(once) => outcome.map_or_else(screen::failure, |()| ExitCode::SUCCESS),
    }
}

async fn run(once: bool) -> Result<()> {
    let stage = Stage::start().await?;
    let show = async {
        stage.apply_examples().await?;
        rotation::show(&stage).await?;
        if !once {
            screen::invitation(&stage);
            stage.stay_up().await?;
        }
        Ok(())
    };
    show.await.map_err(|error| stage.with_log(error))
}

/// Waits for a request to stop, and returns the exit code that a shell would give it.
async fn stop_signal() -> ExitCode {
    let receive = async |kind: SignalKind| {
        signal(kind).expect("the signal can be handled").recv().await;
        ExitCode::from(128 + kind.as_raw_value() as u8)
    };
    tokio::select! {
        code = receive(SignalKind::interrupt()) => code,
        code = receive(SignalKind::terminate()) => code,
        code = receive(SignalKind::hangup()) => code,
    }
}
