//! Marline side by side with its peers and with a bare client, which shows the floor.
//!
//! Each [`Contender`] does the same work in a [`Heat`] of its own. The figures go to [`Scores`], from which the
//! [`Report`] makes tables and a chart.

mod chart;
mod contender;
mod report;
mod scores;

use std::{
    fs,
    panic::AssertUnwindSafe,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use futures::FutureExt;
use marline_testkit::Process;

pub use self::{
    contender::{Contender, Peer, Running, Side},
    report::Report,
    scores::{Over, Scores, Work},
};
use crate::{lab::with_log, plane::Plane};

/// One contender's turn on a control plane. Its operator is running at the start; for the floor that is Marline.
pub struct Heat<'a> {
    pub plane: &'a Plane,
    pub contender: &'a Contender,
    pub scores: &'a mut Scores,
    operator: Option<Running>,
}

/// Gives each contender so many `rounds` of heats, each on a new control plane, in an order that is reversed from
/// round to round. A peer at its defaults gets one, since its limits set the pace.
pub async fn heats<T>(
    contenders: &[(Contender, T)],
    rounds: usize,
    scores: &mut Scores,
    work: impl AsyncFn(&mut Heat, &T) -> Result<()>,
) -> Result<()> {
    let mut order: Vec<_> = contenders.iter().collect();
    for _ in 0..rounds {
        for (contender, detail) in &order {
            let mut plane = Plane::start().await?;
            if let Err(error) = contender.install(&plane).await {
                scores.fail(contender, &error);
                continue;
            }
            // Or the garbage collector would find the new kinds in the middle of a measurement.
            plane.cluster.restart_controllers().await?;
            Heat::run(&plane, contender, scores, async |heat| work(heat, detail).await).await;
        }
        order.retain(|(contender, _)| contender.side != Side::Defaults);
        order.reverse();
    }
    Ok(())
}

impl Heat<'_> {
    /// Starts an installed `contender`. Whatever goes wrong ends this heat alone, and is noted in `scores`.
    pub async fn run(
        plane: &Plane,
        contender: &Contender,
        scores: &mut Scores,
        work: impl AsyncFnOnce(&mut Heat) -> Result<()>,
    ) {
        let (mut heat, start) = (Heat { plane, contender, scores, operator: None }, Instant::now());
        let whole = async {
            heat.start().await?;
            work(&mut heat).await
        };
        // The test kit's waits panic.
        let outcome =
            AssertUnwindSafe(whole).catch_unwind().await.unwrap_or_else(|_| Err(anyhow!("a wait gave up")));
        match (outcome, &heat.operator) {
            (Ok(()), _) => eprintln!("  {}: done in {:.0?}", contender.name, start.elapsed()),
            (Err(error), Some(operator)) => heat.scores.fail(contender, &with_log(error, operator)),
            (Err(error), None) => heat.scores.fail(contender, &error),
        }
    }

    pub fn is_floor(&self) -> bool {
        self.contender.side == Side::Floor
    }

    pub async fn start(&mut self) -> Result<()> {
        self.operator = Some(self.contender.start(self.plane).await?);
        Ok(())
    }

    pub async fn stop(&mut self) {
        if let Some(operator) = self.operator.take() {
            operator.terminate().await;
        }
    }

    /// Records times, or that the limit was passed, and tells whether there were times.
    pub fn time(&mut self, work: &Work, times: Result<Vec<Duration>>) -> Result<bool> {
        self.scores.time(work, self.contender, times)
    }

    /// Records a figure about the operator, of which the floor has none.
    pub fn count(&mut self, work: &Work, figure: f64) {
        if !self.is_floor() {
            self.scores.add(work, self.contender, [figure]);
        }
    }

    /// Records the operator's resident memory, with its code and without.
    pub fn weigh(&mut self, work: &Work) {
        if let Some(memory) = self.operator.as_ref().map(|operator| operator.resident()) {
            self.count(work, memory.now as f64);
            self.count(
                &Work { name: format!("{}, without code", work.name), ..work.clone() },
                memory.data as f64,
            );
        }
    }

    /// The seconds that the operator's present threads have run.
    pub fn processor_time(&self) -> Result<f64> {
        self.operator.as_ref().map_or(Ok(0.0), |operator| processor_time(operator))
    }
}

/// From the scheduler, since the process's own count moves in steps of 10 ms.
fn processor_time(process: &Process) -> Result<f64> {
    let threads = fs::read_dir(format!("/proc/{}/task", process.pid())).context("the operator has ended")?;
    let nanoseconds = threads.filter_map(|thread| {
        fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
    });
    Ok(nanoseconds.sum::<f64>() / 1e9)
}

/// Takes up to `most` samples, but starts none after `allowance`, so a slow contender gives fewer.
pub async fn repeat<T>(
    most: usize,
    allowance: Duration,
    mut sample: impl AsyncFnMut() -> Result<T>,
) -> Result<Vec<T>> {
    let (mut samples, start) = (Vec::new(), Instant::now());
    while samples.len() < most && start.elapsed() < allowance {
        samples.push(sample().await?);
    }
    Ok(samples)
}
