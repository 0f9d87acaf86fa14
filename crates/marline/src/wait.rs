//! `marline wait`: returns when all that depends on a Secret has caught up with it.

use std::{
    collections::HashSet,
    io::{IsTerminal, stderr},
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use jiff::SignedDuration;
use marline_refs::Id;
use tokio::time::{sleep, timeout};

use crate::{
    dependants::{Dependants, Place, State, Survey, Target, Verdict, plain},
    graph::Picture,
    output::ReportForm,
};

/// The shortest pause between two looks.
const PAUSE: Duration = Duration::from_millis(25);

type Verdicts<'a> = Vec<(&'a Id, Verdict)>;

#[derive(clap::Args)]
pub struct Args {
    /// secret/NAME or configmap/NAME
    #[arg(value_name = "KIND/NAME", value_parser = Target::parse)]
    target: Target,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    place: Place,
}

/// How to wait.
#[derive(clap::Args)]
pub struct Waiting {
    /// How long to wait, such as 90s or 5m
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration)]
    pub timeout: Duration,
    /// A workload only has to be patched; its rollout need not be complete
    #[arg(long)]
    no_rollouts: bool,
    #[command(flatten)]
    pub output: ReportForm,
}

pub async fn run(Args { target, waiting, place }: Args) -> Result<ExitCode> {
    waiting.wait(&mut place.survey(Some(&target)).await?).await
}

impl Waiting {
    /// Shows progress on standard error until all has caught up or the time is over, then reports.
    pub async fn wait(&self, survey: &mut Survey) -> Result<ExitCode> {
        let (start, root) = (Instant::now(), survey.root.clone().expect("a wait has a target"));
        let mut graph = survey.take().await?;
        graph.root(&root)?;
        let (mut shown, mut cost) = (HashSet::new(), start.elapsed());
        while self.show_progress(&graph, start, &mut shown) && start.elapsed() < self.timeout {
            let pause = pause(start.elapsed(), cost);
            sleep(pause.min(self.timeout.saturating_sub(start.elapsed()))).await;
            let look = Instant::now();
            match timeout(self.timeout.saturating_sub(start.elapsed()) + 2 * cost + PAUSE, survey.take())
                .await
            {
                Ok(Ok(newer)) => graph = newer,
                // The API server may be restarting; the last picture stands.
                Ok(Err(error)) => eprintln!("{}note: {error:#}", erase()),
                Err(_) => break,
            }
            cost = look.elapsed();
        }
        eprint!("{}", erase());
        graph.root(&root)?;
        self.report(&graph, &root, start)
    }

    /// Names each consumer as it catches up. Returns whether there is anything to wait for.
    fn show_progress(&self, graph: &Dependants, start: Instant, shown: &mut HashSet<Id>) -> bool {
        let (done, left) = self.split(graph);
        for (id, _) in done.iter().filter(|(id, _)| !self.output.is_json() && shown.insert((*id).clone())) {
            eprintln!(
                "{}{:6.2} s  {} has caught up",
                erase(),
                start.elapsed().as_secs_f32(),
                plain(&id.to_string())
            );
        }
        let Some((id, verdict)) = left.iter().find(|(_, verdict)| verdict.state != State::Unknown) else {
            return false;
        };
        if stderr().is_terminal() {
            let line = format!("{} of {} done; {id}: {}", done.len(), done.len() + left.len(), verdict.why());
            eprint!("{}{}", erase(), plain(&line).chars().take(79).collect::<String>());
        }
        true
    }

    fn report(&self, graph: &Dependants, root: &Id, start: Instant) -> Result<ExitCode> {
        let (done, left) = self.split(graph);
        let (blindness, seen) = (graph.blindness(), done.len());
        let has_caught_up = left.is_empty() && blindness.is_none();
        let mut text = match left.len() {
            0 if let Some(blindness) = &blindness => {
                format!("{seen} dependants of {root} have its present values, but {blindness}.\n")
            }
            0 => format!("All {seen} dependants of {root} have its present values.\n"),
            count => format!(
                "After {:.1} s, {count} of {} dependants of {root} have not caught up:\n",
                start.elapsed().as_secs_f32(),
                count + seen
            ),
        };
        text.extend(
            left.iter().map(|(id, verdict)| format!("  {id}: {:?}: {}\n", verdict.state, verdict.why())),
        );
        let untracked = graph.judge().into_iter().filter(|(id, it)| {
            it.state == State::Untracked && graph.consumers.get(id).is_some_and(|it| graph.reads_any(it))
        });
        let untracked: Vec<String> = untracked
            .filter(|(_, it)| !it.why().is_empty())
            .map(|(id, it)| format!("  {id}: {}\n", it.why()))
            .collect();
        if !untracked.is_empty() {
            text += &format!("Not waited for:\n{}", untracked.concat());
        }
        let mut report = Picture::of(graph).json();
        report["caughtUp"] = has_caught_up.into();
        self.output.print(text, &report)?;
        graph.mention_hidden();
        Ok(if has_caught_up { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// The consumers that have caught up, and those that have not.
    fn split<'a>(&self, graph: &'a Dependants) -> (Verdicts<'a>, Verdicts<'a>) {
        let tracked = graph
            .judge()
            .into_iter()
            .filter(|(id, it)| graph.consumers.contains_key(id) && it.state != State::Untracked);
        tracked.partition(|(_, it)| {
            it.state == State::Current || (it.state == State::RollingOut && self.no_rollouts)
        })
    }
}

/// How long to rest after a look that took `cost`. It adds at most a quarter to a short wait. In a long one,
/// looking takes at most a third of the time.
fn pause(waited: Duration, cost: Duration) -> Duration {
    PAUSE.max((2 * cost).min(waited / 4)).max((waited / 20).min(Duration::from_secs(2)))
}

/// What takes the line of progress off a terminal.
fn erase() -> &'static str {
    if stderr().is_terminal() { "\r\x1b[K" } else { "" }
}

fn duration(text: &str) -> Result<Duration> {
    let duration = if text == "0" { Some(SignedDuration::ZERO) } else { text.parse().ok() };
    duration.and_then(|duration| duration.try_into().ok()).context("write a duration such as 90s or 5m")
}
