//! How the demo looks.

use std::{
    env,
    io::{IsTerminal, stdout},
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Error, Result};
use clap::builder::styling::{AnsiColor, Style};
use marline_testkit::programs;

use crate::stage::Stage;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const GREEN: Style = AnsiColor::Green.on_default();
const CYAN: Style = AnsiColor::Cyan.on_default();

pub fn heading(text: &str) {
    println!("\n{}", paint(BOLD, text));
}

/// Something that was checked.
pub fn fact(text: &str) {
    println!("  {} {text}", paint(GREEN, "✓"));
}

/// Does `work`, and says how long it took.
pub async fn step<T>(what: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    let start = Instant::now();
    let result = work.await?;
    fact(&format!("{what:<63} {}", paint(DIM, &format!("{:4.1} s", start.elapsed().as_secs_f64()))));
    Ok(result)
}

/// One line of a timeline.
pub fn event(after: Duration, what: &str) {
    println!("  {}  {what}", paint(CYAN, &format!("{:6.1} ms", after.as_secs_f64() * 1e3)));
}

/// Says how to go on by hand.
pub fn invitation(stage: &Stage) {
    let [kubectl, psql] = ["kubectl", "psql"].map(|name| programs::bin(name).display().to_string());
    let (kubeconfig, port) = (stage.cluster.kubeconfig().display(), stage.postgres.port());
    heading("Your turn, in another terminal. Ctrl-C here stops it all.");
    for command in [
        format!("export KUBECONFIG={kubeconfig}"),
        format!(r#"kubectl() {{ "{kubectl}" "$@"; }}"#),
        format!(r#"psql() {{ "{psql}" "$@"; }}"#),
        format!(r#"marline() {{ "{}" "$@"; }}"#, stage.binary.display()),
        String::new(),
        "kubectl -n shop get managed,templatedsecrets".into(),
        r#"kubectl -n shop patch secret db-password -p '{"stringData": {"password": "my-own"}}'"#.into(),
        format!("psql postgres://app:my-own@127.0.0.1:{port}/shop -c 'SELECT current_user'"),
        "marline rotate secret/db-password --key password -n shop --no-rollouts".into(),
        "marline graph -n shop".into(),
    ] {
        println!("  {}", paint(CYAN, &command));
    }
}

pub fn failure(error: Error) -> ExitCode {
    eprintln!("\nerror: {error:#}");
    ExitCode::FAILURE
}

fn paint(style: Style, text: &str) -> String {
    let is_wanted = stdout().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if is_wanted { format!("{style}{text}{style:#}") } else { text.to_owned() }
}
