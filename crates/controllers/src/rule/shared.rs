//! What the watches of all kinds have in common.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use marline_api::{
    rule::Spec,
    status::{Problem, Reason},
};
use marline_refs::{Id, Kind};
use marline_runtime::{Failure, Objects, Runtime};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::warn;

use super::{
    guard::Guard,
    ledger::{Change, Finding, Ledger},
    memos::{Memo, Memos},
    plan::{Plan, Rule, namespaces},
    watch::{Lookup, Watch},
};

pub struct Shared {
    pub runtime: Arc<Runtime>,
    pub ledger: Mutex<Ledger>,
    pub memos: Memos,
    pub guard: Guard,
    /// Signalled when a rule has gone or a watch has got further.
    pub changes: Notify,
    /// Whether there may be marks and memos whose objects went unseen.
    pub may_have_leftovers: AtomicBool,
    pub watches: Mutex<HashMap<Kind, Arc<Watch>>>,
    /// The rules that have no watch, and why.
    pub idle: Mutex<HashMap<Id, Problem>>,
    pub rules: Arc<Objects<Spec>>,
}

/// The kinds whose objects may have references that the ledger lacks.
pub enum Unknown {
    /// Any, for a moment.
    All,
    /// Those with these names, until someone mends something.
    Kinds(HashSet<Arc<str>>),
}

impl Shared {
    pub fn new(rules: Arc<Objects<Spec>>) -> Self {
        let runtime = rules.runtime.clone();
        Self {
            ledger: Mutex::default(),
            memos: Memos::new(runtime.clone()),
            guard: Guard::default(),
            changes: Notify::new(),
            may_have_leftovers: AtomicBool::new(true),
            watches: Mutex::default(),
            idle: Mutex::default(),
            runtime,
            rules,
        }
    }

    pub fn watch(&self, kind: &Kind) -> Option<Arc<Watch>> {
        self.watches.lock().get(kind).cloned()
    }

    /// What the watch of its kind knows of `id`.
    pub fn look_up(&self, id: &Id) -> Result<Lookup, Failure> {
        self.watch(&id.kind).map_or(Ok(Lookup::Missing), |watch| watch.look_up(id))
    }

    /// Enters `finding` into the ledger, or with `None` takes `id` out, and sets off what follows from that.
    pub fn record(&self, id: &Id, finding: Option<Finding>) {
        let mut ledger = self.ledger.lock();
        let Change { released, stray, is_counted } = ledger.set(id, finding);
        if is_counted {
            self.runtime.client.metrics.set_broken_references(&id.kind, ledger.broken(&id.kind));
        }
        drop(ledger);
        self.guard.check(released);
        stray.inspect(|stray| self.memos.set(*stray, Memo::default()));
        if is_counted {
            self.wake_rules(&id.kind);
        }
    }

    /// Takes the objects of `kind` out of the ledger, but for those that `exist`.
    pub fn keep_only(&self, kind: &Kind, exist: impl Fn(&Id) -> bool) {
        let ledger = self.ledger.lock();
        let stuck = ledger.stuck.keys().filter(|id| id.kind == *kind);
        let entered: Vec<Id> = ledger.of(kind).map(|(id, _)| id).chain(stuck).cloned().collect();
        drop(ledger);
        entered.iter().filter(|id| !exist(id)).for_each(|id| self.forget(id));
    }

    pub fn forget(&self, id: &Id) {
        self.set_stuck(id, None);
        self.record(id, None);
    }

    /// Records why `id` cannot be worked on, or with `None` that nothing is in the way.
    pub fn set_stuck(&self, id: &Id, problem: Option<Problem>) {
        let before = match &problem {
            Some(problem) => self.ledger.lock().stuck.insert(id.clone(), problem.clone()),
            None => self.ledger.lock().stuck.remove(id),
        };
        if before != problem {
            problem.inspect(|problem| warn!("{problem}"));
            self.wake_rules(&id.kind);
        }
    }

    /// Drops the memos of objects that went while nothing watched them, once every object is in the ledger.
    pub async fn forget_strays(&self) -> Result<(), Failure> {
        self.memos.load().await?;
        let is_complete = matches!(self.unknown(|_| true), Unknown::Kinds(kinds) if kinds.is_empty())
            && self
                .watches
                .lock()
                .values()
                .all(|watch| watch.has_caught_up() || watch.check_readable().is_err());
        if is_complete {
            // An object is in the ledger before it gets a memo.
            let (memos, entered) = (self.memos.keys(), self.ledger.lock().memos().collect::<HashSet<_>>());
            memos
                .into_iter()
                .filter(|key| !entered.contains(key))
                .for_each(|key| self.memos.set(key, Memo::default()));
        }
        Ok(())
    }

    /// Tells the rules and the supervisor that more, or other things, are known.
    pub fn announce_progress(&self) {
        self.rules.all().iter().for_each(|rule| self.runtime.wake(&rule.id));
        self.may_have_leftovers.store(true, SeqCst);
        self.changes.notify_one();
    }

    /// Has the rules of `kind` bring their status up to date.
    pub fn wake_rules(&self, kind: &Kind) {
        self.watch(kind)
            .iter()
            .flat_map(|watch| &watch.plan.rules)
            .for_each(|rule| self.runtime.wake(&rule.id));
    }

    /// Fails if Marline cannot watch one of the kinds that `rule` needs.
    pub fn check_readable(&self, plan: &Plan, rule: &Rule) -> Result<(), Problem> {
        let namespaces = plan.is_narrowed(rule).then(namespaces);
        let related = rule.related.iter().map(|(_, resource)| resource);
        let needed = [&plan.resource].into_iter().chain(related).chain(&namespaces);
        needed.filter_map(|resource| self.watch(&resource.kind)).try_for_each(|watch| watch.check_readable())
    }

    /// What is unknown to the rules that `matter`.
    pub fn unknown(&self, matter: impl Fn(&Spec) -> bool) -> Unknown {
        let (mut kinds, mut planned) = (HashSet::new(), HashSet::new());
        let watches: Vec<_> = self.watches.lock().values().cloned().collect();
        for watch in &watches {
            for rule in watch.plan.rules.iter().filter(|rule| matter(&rule.spec)) {
                planned.insert(&rule.id);
                let is_lacking = self.ledger.lock().lacks(&rule.spec.target);
                if is_lacking || rule.problem.is_some() || self.check_readable(&watch.plan, rule).is_err() {
                    kinds.insert(rule.spec.target.name.clone());
                } else if !watch.has_caught_up() {
                    return Unknown::All;
                }
            }
        }
        for rule in self.rules.all().iter().filter(|rule| !planned.contains(&rule.id)) {
            let Some(spec) = rule.spec.as_ref().ok().filter(|spec| matter(spec)) else { continue };
            match self.idle.lock().get(&rule.id).map(|problem| problem.reason) {
                None => return Unknown::All,
                Some(Reason::ReconcileError) => drop(kinds.insert(spec.target.name.clone())),
                Some(_) => {}
            }
        }
        Unknown::Kinds(kinds)
    }
}

impl Unknown {
    pub fn includes(&self, kind: &str) -> bool {
        match self {
            Self::All => true,
            Self::Kinds(kinds) => kinds.contains(kind),
        }
    }
}
