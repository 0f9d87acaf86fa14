//! The reconciler of one managed kind. A [`Pass`] does the work; this reports how it went.

mod converge;
mod create;
mod delete;
mod generated;
mod intent;
mod journal;
mod keep;
mod login;
mod namesakes;
mod order;
mod outside;
mod overwritten;
mod ownership;
mod preview;
mod publish;
mod read_back;
mod reconnect;
mod references;
mod replace;
mod sharing;
mod status;
mod sweep;
mod update;
mod wanted;

use std::{collections::HashMap, sync::Arc, time::Duration};

use marline_api::{
    catalog::ManagedType,
    confirmation::CONFIRMS,
    kept::Kept,
    managed::{self, Policies, Spec, reference::Resolved},
    status::{Problem, READY, Reason, SYNCED},
};
use marline_refs::{Access, Edge, Id, Stamp};
use marline_runtime::{Controller, Failure, Limits, Object, Objects, Severity};
use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout},
};

use self::read_back::Repairs;
use crate::{Family, record::Record, state::State};

const CONNECTION_SECRET: &str = "connectionSecret";
const HANDLED_REQUEST: &str = "lastHandledReconcileAt";
/// A change that takes longer than this is reported as under way.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct ResourceController {
    family: Arc<Family>,
    ty: Arc<ManagedType>,
    objects: Arc<Objects<Spec>>,
    memories: Mutex<HashMap<Id, Memory>>,
}

/// What is kept about a resource from one pass to the next.
#[derive(Default)]
struct Memory {
    /// The UID of the object that this is about.
    uid: String,
    /// The newest record, which a failed write may have kept from the state Secret.
    record: Record,
    /// A fingerprint of all that the last successful pass depended on.
    settled: Option<u64>,
    /// When to look for drift.
    poll_at: Option<Instant>,
    /// The time between such looks.
    interval: Duration,
    /// The claims that it has in the table.
    claims: Vec<String>,
    repairs: Option<Box<Repairs>>,
    /// When it was first its turn to be deleted.
    deleting_since: Option<Instant>,
}

/// One reconcile of one resource.
struct Pass<'a> {
    family: &'a Family,
    ty: &'a ManagedType,
    objects: &'a Objects<Spec>,
    object: &'a Object<Spec>,
    spec: &'a Spec,
    policies: Policies,
    memory: &'a mut Memory,
    findings: Findings,
    /// Told when the pass starts on a change.
    working: Option<oneshot::Sender<()>>,
}

/// What a pass has learnt, whether or not it succeeded.
#[derive(Default)]
struct Findings {
    /// The edges it came across.
    edges: Vec<Edge>,
    /// The Secret keys that it read.
    stamp: Stamp,
    references: Option<Vec<Resolved>>,
    /// The Secret it wrote the connection details to, if it got that far.
    connection_secret: Option<Option<Id>>,
    is_absent: bool,
    /// Whether the time for this look has come by itself.
    is_poll: bool,
    /// Why a new secret value was not sent, if one was not.
    unsent: Option<Problem>,
    /// The record of a resource that a namesake of this object had left, and that is no longer there.
    vanished: Option<Arc<Kept>>,
}

impl ResourceController {
    pub fn new(family: Arc<Family>, ty: Arc<ManagedType>, objects: Arc<Objects<Spec>>) -> Self {
        Self { family, ty, objects, memories: Mutex::default() }
    }

    async fn recall(&self, object: &Object<Spec>) -> Result<Memory, Failure> {
        let remembered = self.memories.lock().remove(&object.id);
        match remembered {
            Some(memory) if memory.uid == object.meta.uid => return Ok(memory),
            Some(memory) => self.release(&object.id, &memory),
            None => {}
        }
        let record: Record = State::of(&self.family.runtime, &object.id).load().await?.unwrap_or_default();
        Ok(Memory {
            uid: object.meta.uid.clone(),
            claims: record.claims.clone(),
            record,
            ..Memory::default()
        })
    }

    fn release(&self, id: &Id, memory: &Memory) {
        memory.claims.iter().for_each(|claim| self.family.release(claim, id));
    }

    fn pass<'a>(
        &'a self,
        object: &'a Object<Spec>,
        spec: &'a Spec,
        policies: Policies,
        memory: &'a mut Memory,
    ) -> Pass<'a> {
        Pass::new(&self.family, &self.ty, &self.objects, object, spec, policies, memory)
    }

    /// Runs `pass`, and says `Waiting` meanwhile if its change is slow.
    async fn run(&self, pass: &mut Pass<'_>) -> Result<(), Failure> {
        let object = pass.object;
        let ((working, is_working), (done, is_done)) = (oneshot::channel(), oneshot::channel::<()>());
        pass.working = Some(working);
        let work = async {
            let outcome = if object.meta.is_deleting() { pass.delete().await } else { pass.converge().await };
            drop((pass.working.take(), done));
            outcome
        };
        let report = async {
            // A failure already on show says more.
            let is_failing = object
                .status
                .condition(SYNCED)
                .is_some_and(|synced| synced.reason == Reason::ReconcileError.to_string());
            if is_working.await.is_ok() && !is_failing && timeout(PATIENCE, is_done).await.is_err() {
                let waiting = self.objects.report(object, |status| {
                    status.set_condition(
                        SYNCED,
                        false,
                        Reason::Waiting,
                        "the outside system has not confirmed the change yet",
                    );
                    if object.meta.is_deleting() {
                        status.set_condition(READY, false, Reason::Deleting, "");
                    } else if !status.is(READY) {
                        status.set_condition(READY, false, Reason::Creating, "");
                    }
                });
                waiting.await.ok();
            }
        };
        tokio::join!(work, report).0
    }

    async fn pause(&self, object: &Object<Spec>) -> Result<(), Failure> {
        if object
            .status
            .condition(SYNCED)
            .is_none_or(|synced| synced.reason != Reason::ReconcilePaused.to_string())
        {
            self.objects.event(object, Severity::Normal, "ReconciliationPaused", "Reconciliation is paused");
        }
        let paused = self.objects.report(object, |status| {
            status.set_condition(SYNCED, false, Reason::ReconcilePaused, "");
            status.fields.remove(CONFIRMS);
        });
        paused.await
    }
}

impl Controller for ResourceController {
    type Spec = Spec;

    fn objects(&self) -> &Objects<Spec> {
        &self.objects
    }

    /// A batch is as large as the passes under way. More would only queue at the API server.
    fn limits(&self) -> Limits {
        Limits { lane: if self.family.driver.batches() { 32 } else { 10 }, total: 200 }
    }

    async fn reconcile(&self, object: &Object<Spec>) -> Result<Option<Duration>, Failure> {
        let stop =
            async |failure| self.objects.conclude(object, SYNCED, Err(failure), |_| {}).await.map(|()| None);
        let spec = match &object.spec {
            Ok(spec) => spec,
            Err(problem) => return stop(problem.clone().into()).await,
        };
        let Some(policies) = spec.policies(&object.meta) else {
            return self.pause(object).await.map(|()| None);
        };
        if self.family.driver.batches() {
            Box::pin(self.sweep(&object.id)).await;
        }
        let mut memory = match self.recall(object).await {
            Ok(memory) => memory,
            Err(failure) => return stop(failure).await,
        };
        let mut pass = self.pass(object, spec, policies, &mut memory);
        // Boxed, so that only the passes under way take up its room.
        let outcome = Box::pin(self.run(&mut pass)).await;
        self.family.runtime.set_found(&object.id, std::mem::take(&mut pass.findings.edges));
        let conclusion = if object.meta.is_deleting() && outcome.is_ok() {
            Ok(())
        } else {
            let reason = outcome.as_ref().err().and_then(Failure::problem).map(|problem| problem.reason);
            let outcome = outcome.map(|()| (Reason::ReconcileSuccess, pass.warn()));
            self.objects.conclude(object, SYNCED, outcome, |status| pass.describe(status, reason)).await
        };
        // What blocks a resource may lie outside, where no watch sees it go.
        let interval = managed::poll_interval(&object.meta).ok();
        let poll =
            memory.poll_at.filter(|_| memory.settled.is_some()).map(|at| at - Instant::now()).or(interval);
        self.memories.lock().insert(object.id.clone(), memory);
        conclusion.map(|()| poll)
    }

    async fn forget(&self, id: &Id) {
        let memory = self.memories.lock().remove(id);
        memory.inspect(|memory| self.release(id, memory));
    }
}

impl<'a> Pass<'a> {
    fn new(
        family: &'a Family,
        ty: &'a ManagedType,
        objects: &'a Objects<Spec>,
        object: &'a Object<Spec>,
        spec: &'a Spec,
        policies: Policies,
        memory: &'a mut Memory,
    ) -> Self {
        Self {
            family,
            ty,
            objects,
            object,
            spec,
            policies,
            memory,
            findings: Findings::default(),
            working: None,
        }
    }

    fn state(&self) -> State<'_> {
        State::of(&self.family.runtime, &self.object.id)
    }

    async fn save(&self) -> Result<(), Failure> {
        self.state().save(&self.memory.record, &self.memory.record.claims).await
    }

    /// Adds edges at once, before their targets are looked at, so that no change to those can be missed.
    fn depend<'i>(&mut self, access: Access, targets: impl IntoIterator<Item = &'i Id>) {
        let edges: Vec<Edge> = targets.into_iter().map(|target| access.to(target.clone())).collect();
        self.family.runtime.add_found(&self.object.id, &edges);
        self.findings.edges.extend(edges);
    }

    fn start_working(&mut self) {
        self.working.take().map(|working| working.send(()));
    }
}
