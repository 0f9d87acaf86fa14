//! Plays the schedules of a round together, step by step, and judges them.

use std::{
    fmt::{self, Write as _},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use fastrand::Rng;
use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use http::Method;
use marline_testkit::fault_proxy::{FaultProxy, Write};
use tokio::{task::JoinSet, time::timeout};

use super::{
    audit::{Audit, check_secrecy},
    outage::Waiting,
    run::Run,
    script::{Counts, Round},
    stage::Stage,
    user::PREFIX,
};

/// How long an outage waits for one more schedule. Some cannot get to their write while another's is held.
const GATHERING: Duration = Duration::from_millis(2500);
/// Longer than the operator puts off any write, other than for a failure.
const LONG_REST: Duration = Duration::from_millis(2500);
const SHORT_REST: Duration = Duration::from_millis(600);

pub struct Report {
    name: String,
    pub schedules: usize,
    /// How many faults struck.
    pub faults: usize,
    pub counts: Counts,
    pub failures: Vec<String>,
    took: Duration,
}

pub async fn play(stage: &Stage, round: &Round) -> Report {
    let (start, mut noise) = (Instant::now(), JoinSet::new());
    round.noise.map(|seed| noise.spawn(make_noise(stage.proxy.clone(), seed)));
    let mut runs = join_all(round.schedules.iter().map(|schedule| Run::new(stage, schedule))).await;
    let played = play_steps(stage, &mut runs).await;
    drop(noise);

    let (writes, commits) = (stage.proxy.take_writes(), stage.relay.take_commits());
    let logs = stage.take_logs() + &stage.lab.operator().get("/metrics").await.unwrap_or_default();
    let states =
        stage.lab.kubectl("get secrets -n marline-system -o jsonpath={.items[*].metadata.annotations}").await;
    let credentials =
        [stage.postgres().await.admin_password(), stage.kafka.password(), &stage.gateway.kong.token];
    let of_all = [played, check_secrecy(&logs, &writes, &credentials), check_health(stage, &logs)];
    let mut failures: Vec<_> =
        of_all.into_iter().filter_map(|check| Some(format!("{:#}", check.err()?))).collect();
    for run in &mut runs {
        run.note(Audit::new(&run.user, &writes, &commits).check());
        run.note(if states.contains(&run.user.name) { Err(anyhow!("a state is left")) } else { Ok(()) });
        failures.extend(describe(run, start, &writes, &logs));
    }
    remove_crds(stage, &writes).await;
    Report {
        name: round.name.clone(),
        schedules: runs.len(),
        faults: runs.iter().map(|run| run.faults).sum(),
        counts: runs.iter().map(|run| (run.user.scenario, run.counts.lock().unwrap().clone())).collect(),
        failures,
        took: start.elapsed(),
    }
}

async fn play_steps(stage: &Stage, runs: &mut [Run<'_>]) -> Result<()> {
    let steps = runs.iter().map(|run| run.schedule.steps.len()).max().unwrap_or_default();
    for n in 0..steps {
        join_all(runs.iter_mut().map(|run| run.begin(n))).await;
        proceed(stage, runs).await?;
        stage.rule_has_caught_up().await;
        // The long rests are the last with objects, and the one without.
        stage.rest(if n + 2 >= steps { LONG_REST } else { SHORT_REST }, Duration::from_mins(1)).await?;
        join_all(runs.iter_mut().map(Run::conclude)).await;
    }
    Ok(())
}

/// Takes every run to the end of its step, with as few outages as it can.
async fn proceed(stage: &Stage, runs: &mut [Run<'_>]) -> Result<()> {
    let mut playing: FuturesUnordered<_> = runs.iter_mut().map(Run::proceed).collect();
    let (mut waiting, mut outage) = (Waiting::default(), None);
    loop {
        match (timeout(GATHERING, playing.next()).await, outage) {
            (Ok(Some(Some((run, fault, caught)))), _) => {
                waiting.0.push((run, Some(caught)));
                outage = Some(fault);
            }
            (Ok(Some(None)), _) | (Err(_), None) => {}
            (Ok(None), None) => return Ok(()),
            (Ok(None) | Err(_), Some(fault)) => {
                waiting.strike(stage, fault).await?;
                playing.extend(waiting.0.drain(..).map(|(run, _)| run.proceed()));
                outage = None;
            }
        }
    }
}

/// Fails some of the requests that no schedule's trap is for. Never returns.
async fn make_noise(proxy: FaultProxy, seed: u64) {
    let mut rng = Rng::with_seed(seed);
    loop {
        let mut spared = 0..rng.usize(5..40);
        let trap = proxy.trap(move |call| !call.subject.contains(PREFIX) && spared.next().is_none());
        let Ok(mut held) = trap.await else { return };
        if rng.bool() {
            held.forward().await;
        }
        match rng.choice([0, 429, 500]) {
            Some(0) | None => held.hang_up(),
            Some(code) => held.refuse(code),
        }
    }
}

pub fn check_health(stage: &Stage, logs: &str) -> Result<()> {
    ensure!(stage.lab.operator().exit_status().is_none(), "the operator has exited");
    let panic = logs.lines().find(|line| line.contains("panicked"));
    panic.map_or(Ok(()), |line| Err(anyhow!("{line}")))
}

/// The failure of `run`, with all that led to it.
fn describe(run: &Run, start: Instant, writes: &[Write], logs: &str) -> Option<String> {
    let (user, mut events) = (&run.user, Vec::new());
    let mut text =
        format!("{} ({:?}): {:.2000}\n", user.name, user.scenario, format!("{:#}", run.failure.as_ref()?));
    run.schedule.steps.iter().try_for_each(|step| writeln!(text, "  {step:?}")).ok()?;
    events.extend(user.history.iter().map(|(moment, intent)| (*moment, format!("{intent:?}"))));
    let writes =
        writes.iter().filter(|write| write.call.subject.contains(&user.name) && !write.call.is_of("events"));
    events.extend(writes.map(|write| (write.answered, format!("{} for {}", write.code, write.call))));
    events.sort();
    events.iter().try_for_each(|(moment, event)| writeln!(text, "  {:.2?} {event}", *moment - start)).ok()?;
    let logged: Vec<_> = logs.lines().filter(|line| line.contains(&user.name)).collect();
    Some(text + &logged[logged.len().saturating_sub(8)..].join("\n"))
}

/// A Provider's CRDs outlast it, and would slow the API server down.
async fn remove_crds(stage: &Stage, writes: &[Write]) {
    for Write { call, .. } in writes.iter().filter(|write| write.took_effect()) {
        if call.verb == Method::POST
            && call.is_of("customresourcedefinitions")
            && call.subject.contains(PREFIX)
        {
            stage.at(&call.object()).delete().await;
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, schedules, faults, failures, took, .. } = self;
        write!(f, "{name}: {schedules} schedules, {faults} faults, {} failures, {took:.0?}", failures.len())?;
        for failure in failures {
            write!(f, "\n\nFAILED {failure}\nReplay it with: cargo xtask soak {name}")?;
        }
        Ok(())
    }
}
