//! The long run: the whole matrix, random rounds, incidents, and a churn that must leak no memory or descriptor.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures::future::join_all;
use tokio::time::sleep_until;

use super::{
    incidents,
    round::{Report, play},
    script::{Counts, Round},
    stage::Stage,
};

/// How many control planes work at once, since some outages are mostly a wait for a timer.
const STAGES: usize = 4;
const RANDOM_ROUNDS: u64 = 4;
const LEAST_SCHEDULES: usize = 1000;
const CHURN: Duration = Duration::from_mins(20);
/// A slow machine churns for longer, since fewer samples would show no trend.
const LEAST_CHURN_ROUNDS: usize = 12;
/// How often the churn starts a round, at most.
const CHURN_PACE: Duration = Duration::from_secs(30);

/// Runs the `parts` named: `matrix`, `random`, `incidents`, `churn`, or single rounds and incidents. Without
/// any, it runs the four.
pub async fn run(parts: Vec<&str>) -> Result<()> {
    let parts = if parts.is_empty() { vec!["matrix", "random", "incidents", "churn"] } else { parts };
    let seed = u64::from(fastrand::u32(..));
    let rounds = parts.iter().flat_map(|part| match *part {
        "matrix" => Round::matrix(),
        "random" => (seed..seed + RANDOM_ROUNDS).map(|seed| format!("random:{seed}")).collect(),
        "incidents" | "churn" => Vec::new(),
        incident if incident.starts_with(incidents::PREFIX) => Vec::new(),
        round => vec![round.to_owned()],
    });
    let reports = play_all(rounds.collect()).await?;
    let total = |count: fn(&Report) -> usize| reports.iter().map(count).sum::<usize>();
    let (schedules, failures) = (total(|it| it.schedules), total(|it| it.failures.len()));
    if schedules > 0 {
        println!("In all: {schedules} schedules, {} faults, {failures} failures", total(|it| it.faults));
    }
    let failures = failures + incidents::play_all(&parts).await?;
    ensure!(failures == 0, "{failures} failures");
    let is_whole = parts.contains(&"matrix") && parts.contains(&"random");
    ensure!(!is_whole || schedules >= LEAST_SCHEDULES, "only {schedules} schedules");
    if parts.contains(&"churn") { churn(seed).await } else { Ok(()) }
}

async fn play_all(names: Vec<String>) -> Result<Vec<Report>> {
    let (mut counts, mut stages) = (Counts::new(), Vec::new());
    if names.iter().any(|name| name.starts_with("matrix:")) {
        stages.push(Stage::new().await);
        let clean = play(&stages[0], &Round::named("clean", &counts)?).await;
        println!("{clean}");
        ensure!(clean.failures.is_empty(), "it fails without any fault");
        counts = clean.counts;
    }
    let rounds = names.iter().rev().map(|name| Round::named(name, &counts)).collect::<Result<Vec<_>>>()?;
    let (rounds, reports) = (RefCell::new(rounds), RefCell::new(Vec::new()));
    let next = || rounds.borrow_mut().pop();
    let work = async |mut stage: Option<Stage>| {
        while let Some(round) = next() {
            let used = match stage.take() {
                Some(stage) => stage,
                None => Stage::new().await,
            };
            let report = play(&used, &round).await;
            println!("{report}");
            // What a failure leaves behind could fail the next round too.
            stage = report.failures.is_empty().then_some(used);
            reports.borrow_mut().push(report);
        }
    };
    join_all((0..STAGES).map(|_| work(stages.pop()))).await;
    Ok(reports.into_inner())
}

/// One operator process through round after round, measured whenever all their objects have gone.
async fn churn(first_seed: u64) -> Result<()> {
    let stage = Stage::new().await;
    let (start, operator, mut samples) = (Instant::now(), stage.lab.operator(), Vec::new());
    while start.elapsed() < CHURN || samples.len() < LEAST_CHURN_ROUNDS {
        let seed = first_seed + samples.len() as u64;
        let next = Instant::now() + CHURN_PACE;
        let report = play(&stage, &Round::named(&format!("churn:{seed}"), &Counts::new())?).await;
        let sample =
            [operator.resident().now as usize / 1024, operator.descriptors(), operator.children().len()];
        println!("{report}; {} KiB, {} descriptors, {} children", sample[0], sample[1], sample[2]);
        ensure!(report.failures.is_empty(), "the churn has failed");
        samples.push(sample);
        sleep_until(next.into()).await;
    }
    // The first quarter is for warming up. A pool of connections is as large as the last burst was.
    let quarter = samples.len() / 4;
    for (n, (what, slack)) in
        [("KiB resident", 2048), ("descriptors", 10), ("children", 1)].into_iter().enumerate()
    {
        let [early, late] =
            [&samples[quarter..2 * quarter], &samples[samples.len() - quarter..]].map(|samples| {
                let mut values: Vec<usize> = samples.iter().map(|sample| sample[n]).collect();
                *values.select_nth_unstable(quarter / 2).1
            });
        println!("Median {what}: {early} in the second quarter, {late} in the last");
        ensure!(late <= early + slack, "the operator's {what} have grown by more than {slack}");
    }
    Ok(())
}
