//! One schedule being played: it sets the trap, edits, deals with what is caught, and waits for the outcome.

use std::{
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Error, Result, ensure};
use http::Method;
use marline_testkit::{HeldCommit, Trap, fault_proxy::Held};
use tokio::time::sleep;

use super::{
    script::{Count, Edit, Fault, Schedule},
    stage::Stage,
    user::User,
};
use crate::lab::*;

/// The annotation by which somebody else gets in the operator's way.
const OTHER: &str = "example.io/other";
/// How often a run looks before it gives up, which is at most once a second. Time would not do: a run stands
/// still during an outage.
const ATTEMPTS: usize = 120;

pub struct Run<'a> {
    pub user: User<'a>,
    pub schedule: &'a Schedule,
    /// The requests of each step so far, up to its fault.
    pub counts: Arc<Mutex<Vec<Count>>>,
    /// How many faults have struck.
    pub faults: usize,
    /// It goes no further once it has one.
    pub failure: Option<Error>,
    trap: Option<(Fault, Armed)>,
    meanwhile: &'a [Edit],
    late: Option<Held>,
    /// The path and UID of each object that somebody else has annotated.
    touched: Vec<(String, Json)>,
    identity: Option<String>,
}

enum Armed {
    Request(Trap<Held>),
    Commit(Trap<HeldCommit>),
}

pub enum Caught {
    Request(Box<Held>),
    Commit { _answer: HeldCommit },
}

impl<'a> Run<'a> {
    pub async fn new(stage: &'a Stage, schedule: &'a Schedule) -> Self {
        let user = User::new(stage, schedule.scenario).await.unwrap();
        let (counts, faults, failure, trap, meanwhile, late, touched, identity) = Default::default();
        Self { user, schedule, counts, faults, failure, trap, meanwhile, late, touched, identity }
    }

    /// Sets the trap of step `n`, and makes its edits.
    pub async fn begin(&mut self, n: usize) {
        let Some(step) = self.schedule.steps.get(n).filter(|_| self.failure.is_none()) else { return };
        // A trap that never springs still counts.
        let (fault, skip) = step.fault.unwrap_or((Fault::LostReply, usize::MAX));
        (self.trap, self.meanwhile) = (Some((fault, self.arm(fault, skip))), &step.meanwhile);
        self.failure = self.user.make(&step.edits).await.err();
    }

    /// Returns once the step is done, or needs an outage.
    pub async fn proceed(&mut self) -> Option<(&mut Self, Fault, Caught)> {
        if self.failure.is_some() {
            return None;
        }
        match self.advance().await {
            Ok(outage) => outage.map(|(fault, caught)| (self, fault, caught)),
            Err(error) => {
                (self.failure, self.trap) = (Some(error), None);
                None
            }
        }
    }

    /// Makes the edits that are meant for the time of the fault.
    pub async fn edit_meanwhile(&mut self) {
        let made = self.user.make(std::mem::take(&mut self.meanwhile)).await;
        self.note(made);
    }

    /// Lets a write arrive that has been held up. It must not land on an object made since it was sent.
    pub async fn deliver(&mut self, mut held: Held) {
        held.forward().await;
        let birth =
            held.reply()["metadata"]["uid"].as_str().and_then(|uid| self.user.births.get(uid).copied());
        if birth.is_some_and(|birth| birth > held.call.sent) {
            self.note(Err(anyhow::anyhow!("it was meant for a former object of that name: {}", held.call)));
        }
        held.answer().await;
    }

    /// Checks, once the operator has come to rest, that all is still well.
    pub async fn conclude(&mut self) {
        if self.failure.is_none() {
            self.failure = self.check_at_rest().await.err();
        }
    }

    pub fn note(&mut self, outcome: Result<()>) {
        self.failure = self.failure.take().or(outcome.err());
    }

    fn arm(&self, fault: Fault, skip: usize) -> Armed {
        let (stage, name, counts) = (self.user.stage, self.user.name.clone(), self.counts.clone());
        counts.lock().unwrap().push(Count::default());
        if fault.strikes_a_commit() {
            return Armed::Commit(stage.relay.trap(move |sql| sql.contains(&format!(" ROLE \"{name}\""))));
        }
        Armed::Request(stage.proxy.trap(move |call| {
            // Events go one at a time, so holding one would hold every schedule's.
            if !call.subject.contains(&name) || call.is_of("events") {
                return false;
            }
            let mut counts = counts.lock().unwrap();
            let Count { reads, writes } = counts.last_mut().unwrap();
            let count = if call.is_write() { writes } else { reads };
            *count += 1;
            call.is_write() != (fault == Fault::FailedRead) && *count > skip
        }))
    }

    async fn advance(&mut self) -> Result<Option<(Fault, Caught)>> {
        if let Some((fault, caught)) = self.settle().await?.err() {
            self.faults += 1;
            match caught {
                Caught::Request(held) if !fault.is_outage() => self.inflict(fault, *held).await?,
                Caught::Request(mut held) if matches!(fault, Fault::CrashAfter | Fault::ApiServerRestart) => {
                    held.forward().await;
                    return Ok(Some((fault, Caught::Request(held))));
                }
                caught => return Ok(Some((fault, caught))),
            }
            drop(self.settle().await?);
        }
        self.trap = None;
        if let Some(late) = self.late.take() {
            self.deliver(late).await;
        }
        if !self.meanwhile.is_empty() {
            self.edit_meanwhile().await;
            drop(self.settle().await?);
        }
        Ok(None)
    }

    async fn inflict(&mut self, fault: Fault, mut held: Held) -> Result<()> {
        // Marline deletes no state on suspicion, so one that is created after its object has gone would stay.
        let creates_state = held.call.verb == Method::POST && held.call.is_of("marline-system");
        let fault = if fault == Fault::LateWrite && creates_state { Fault::LostReply } else { fault };
        if matches!(fault, Fault::LostReply | Fault::ServerErrorAfter) {
            held.forward().await;
        }
        self.edit_meanwhile().await;
        match fault {
            Fault::LostReply => {}
            Fault::Throttled => held.refuse(429),
            Fault::ServerError | Fault::ServerErrorAfter | Fault::FailedRead => held.refuse(500),
            Fault::LateWrite => self.late.insert(held).hang_up(),
            // The only way to get before a create is to make the same object.
            Fault::Conflict if held.call.verb == Method::POST => {
                held.forward().await;
                self.deliver(held).await;
            }
            Fault::Conflict => {
                let (path, patch) = (
                    held.call.object(),
                    json!({"metadata": {"annotations": {OTHER: self.faults.to_string()}}}),
                );
                let object = self
                    .user
                    .stage
                    .send(Method::PATCH, &path, "application/merge-patch+json", &patch)
                    .await?;
                self.touched.push((path, object["metadata"]["uid"].clone()));
                self.deliver(held).await;
            }
            _ => self.deliver(held).await,
        }
        Ok(())
    }

    /// Waits until all is as the user has asked, or else until the trap springs.
    async fn settle(&mut self) -> Result<Result<Vec<Json>, (Fault, Caught)>> {
        let (mut pause, mut attempts) = (Duration::from_millis(150), 1..ATTEMPTS);
        loop {
            tokio::select! {
                biased;
                sprung = spring(&mut self.trap) => return Ok(Err(sprung)),
                () = sleep(pause) => pause = Duration::from_secs(1).min(pause * 2),
            }
            self.user.catch_up().await?;
            match self.user.verify().await {
                Err(_) if attempts.next().is_some() => {}
                verified => return verified.map(Ok),
            }
        }
    }

    async fn check_at_rest(&mut self) -> Result<()> {
        let signals = match self.user.verify().await {
            Ok(signals) => signals,
            // A retry may be waiting for its turn.
            Err(_) => self.settle().await?.unwrap_or_default(),
        };
        for (path, uid) in std::mem::take(&mut self.touched) {
            let metadata = self.user.stage.get(&path).await?["metadata"].take();
            let is_lost =
                uid.is_string() && metadata["uid"] == uid && metadata["annotations"][OTHER].is_null();
            ensure!(!is_lost, "another's edit of {path} was undone");
        }
        let earlier = std::mem::replace(&mut self.identity, self.user.outside_identity().await?);
        ensure!(
            self.user.calm().is_none() || earlier == self.identity,
            "the outside resource was made again"
        );
        self.user.note_calm(signals);
        Ok(())
    }
}

/// Returns what `trap` catches, which disarms it.
async fn spring(trap: &mut Option<(Fault, Armed)>) -> (Fault, Caught) {
    let Some((fault, armed)) = trap else { return pending().await };
    let caught = match armed {
        Armed::Request(trap) => trap.await.map(|held| Caught::Request(held.into())),
        Armed::Commit(trap) => trap.await.map(|_answer| Caught::Commit { _answer }),
    };
    let fault = *fault;
    *trap = None;
    (fault, caught.expect("the stage outlives its traps"))
}
