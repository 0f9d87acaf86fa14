//! Logs to standard error, at the level in `RUST_LOG`.

use std::io::{IsTerminal, stderr};

use tracing::{Level, error};
use tracing_subscriber::{
    filter::{Targets, filter_fn},
    fmt,
    prelude::*,
};

/// The variable that, set to `json`, makes each line a JSON object.
const FORMAT: &str = "MARLINE_LOG_FORMAT";

pub fn start() {
    let is_json = std::env::var_os(FORMAT).is_some_and(|format| format == "json");
    let lines = || fmt::layer().with_writer(stderr).with_target(false);
    let levels = std::env::var("RUST_LOG")
        .ok()
        .filter(|levels| !levels.is_empty())
        .and_then(|levels| levels.parse().ok());
    tracing_subscriber::registry()
        .with(levels.unwrap_or_else(|| Targets::new().with_default(Level::INFO)))
        // Libraries log requests and replies, which hold secrets. No level turns them on.
        .with(filter_fn(|line| line.target().starts_with("marline")))
        .with(if is_json {
            lines().json().flatten_event(true).boxed()
        } else {
            lines().with_ansi(stderr().is_terminal()).boxed()
        })
        .init();
    // A panic's message can quote the text that it was about.
    std::panic::set_hook(Box::new(|panic| {
        error!(at = panic.location().map(ToString::to_string), "panicked")
    }));
}
