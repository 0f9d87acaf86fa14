//! How far each part of the graph has got. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use marline_api::{confirmation::borrows, output, status::Reason};
use marline_refs::{Id, Stamp};
use serde::Serialize;

use super::{Consumer, Dependants, Managed, Role, Sight};

/// Whether an object has the present values of what it depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum State {
    Current,
    Behind,
    /// It has been restarted for them, and some pods have yet to be replaced.
    RollingOut,
    /// Marline does not bring it new values.
    Untracked,
    /// The caller may not read what would tell.
    Unknown,
}

/// A state, and why.
#[derive(Clone, Serialize)]
pub struct Verdict {
    pub state: State,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl State {
    fn because(self, reason: impl ToString, message: impl ToString) -> Verdict {
        Verdict { state: self, reason: reason.to_string(), message: message.to_string() }
    }
}

impl Verdict {
    /// The reason and the message, if there is either.
    pub fn why(&self) -> String {
        let parts = [&*self.reason, &self.message].into_iter().filter(|part| !part.is_empty());
        super::plain(&parts.collect::<Vec<_>>().join(": "))
    }
}

impl Dependants {
    /// The verdict on each source and consumer.
    pub fn judge(&self) -> BTreeMap<&Id, Verdict> {
        let sources = self.sources.iter().map(|(id, sight)| match sight {
            Sight::Seen(_) => (id, State::Current.because("", "")),
            Sight::Missing => (id, State::Untracked.because(Reason::SourceNotFound, "it does not exist")),
            Sight::Hidden => (id, State::Unknown.because("", "your credentials may not read it")),
        });
        let consumers = self.consumers.iter().map(|(id, consumer)| (id, self.judge_alone(consumer)));
        let mut verdicts: BTreeMap<&Id, Verdict> = sources.chain(consumers).collect();

        // What agrees with an outdated input is outdated too.
        let behind = verdicts.iter().filter(|(_, verdict)| verdict.state == State::Behind);
        let mut pending: Vec<(&Id, &Id)> = behind.map(|(id, _)| (*id, *id)).collect();
        while let Some((id, cause)) = pending.pop() {
            let gets_values =
                |other: &&Id| self.sources.contains_key(id) || self.sources.contains_key(*other);
            for other in self.below(id).filter(gets_values) {
                let verdict = verdicts
                    .get_mut(other)
                    .filter(|it| matches!(it.state, State::Current | State::RollingOut));
                if let Some(verdict) = verdict {
                    *verdict = State::Behind.because(Reason::Waiting, format_args!("it comes after {cause}"));
                    pending.push((other, cause));
                }
            }
        }
        verdicts
    }

    /// A warning for each consumer whose pods read a login key themselves.
    pub fn warnings(&self) -> BTreeMap<&Id, String> {
        let mut warnings = BTreeMap::new();
        let mut logins = BTreeSet::new();
        for consumer in self.consumers.values() {
            // Pods read from their own namespace, over which a borrower has no say.
            logins.extend(consumer.confirms().iter().filter(|login| !borrows(&consumer.id, &login.source)));
        }
        for login in logins {
            for reader in self.below(&login.source).filter_map(|id| self.consumers.get(id)) {
                if matches!(reader.role, Role::Pods { .. })
                    && reader.reads.iter().any(|read| read.overlaps(login))
                {
                    let warning = format!(
                        "reads {login} directly, so a pod that starts during a rotation gets an unconfirmed value"
                    );
                    warnings.insert(&reader.id, warning);
                }
            }
        }
        warnings
    }

    fn judge_alone(&self, consumer: &Consumer) -> Verdict {
        let failure = consumer.condition.as_ref().filter(|condition| condition.status != "True");
        let is_borrowing = consumer.reads.iter().any(|read| read.source.namespace != consumer.id.namespace);
        let output = consumer.writes.as_ref().and_then(|id| self.source(id));
        let written =
            output.filter(|output| output::is_output_of(output, &consumer.id)).and_then(|it| it.meta.stamp());
        let is_output_hidden =
            consumer.writes.as_ref().is_some_and(|id| matches!(self.sources.get(id), Some(Sight::Hidden)));

        let closed = [Reason::NotGranted, Reason::OutOfScope].map(|reason| reason.to_string());
        let state = match &consumer.role {
            // Anyone can name a Secret that is not shared with them, and must not hold its owner up.
            _ if is_borrowing && failure.is_some_and(|it| closed.contains(&it.reason)) => State::Untracked,
            Role::Config | Role::Managed(Managed { updates: false, .. }) => State::Untracked,
            // A key that stays only for its user keeps its last value.
            _ if failure.is_some_and(|it| it.reason == Reason::InUse.to_string())
                && self.reads_any(consumer) =>
            {
                State::Behind
            }
            Role::Template(_) if is_output_hidden => State::Unknown,
            Role::Template(_) | Role::Managed(_)
                if consumer.condition.is_none() && self.reads_any(consumer) =>
            {
                State::Behind
            }
            Role::Template(_) => self.compare(consumer, written.as_ref()),
            Role::Managed(_) if !self.reads_any(consumer) => State::Untracked,
            Role::Managed(managed) => match self.compare(consumer, managed.confirmed.as_ref()) {
                State::Current if consumer.writes.is_some() && !is_output_hidden => {
                    self.compare(consumer, written.as_ref())
                }
                state => state,
            },
            Role::Pods { has_opted_in: false, stamp: None, .. } => {
                return State::Untracked.because("", "Marline does not restart it");
            }
            Role::Pods { stamp, unfinished_rollout, .. } => {
                return match (self.compare_pods(consumer, stamp.as_ref()), unfinished_rollout) {
                    (State::Behind, _) => State::Behind
                        .because(Reason::Waiting, "it has not been restarted for the present values"),
                    (State::Current, Some(left)) => State::RollingOut.because("", left),
                    (state, _) => state.because("", ""),
                };
            }
            Role::Kong(_) | Role::Other => {
                return State::Untracked.because("", "another controller applies it");
            }
        };
        match (failure, state) {
            (Some(failure), _) => state.because(&failure.reason, &failure.message),
            (None, State::Behind) => state.because(Reason::Waiting, "the operator has not caught up with it"),
            (None, State::Unknown) => state.because("", "your credentials may not read its Secrets"),
            (None, _) => state.because("", ""),
        }
    }

    /// Under Reloader's annotations a workload follows only some of what it reads, and its stamp says which.
    fn compare_pods(&self, consumer: &Consumer, stamp: Option<&Stamp>) -> State {
        match (&consumer.role, stamp) {
            (Role::Pods { has_opted_in: false, .. }, Some(stamp)) => self.compare_stamp(stamp),
            _ => self.compare(consumer, stamp),
        }
    }

    /// Whether `stamp` is of the present values of all in the graph that `consumer` reads.
    fn compare(&self, consumer: &Consumer, stamp: Option<&Stamp>) -> State {
        let Some(stamp) = stamp else { return State::Behind };
        let mut named =
            consumer.reads.iter().filter(|read| !read.is_wide() && self.sources.contains_key(&read.source));
        if named.all(|read| stamp.has(read)) { self.compare_stamp(stamp) } else { State::Behind }
    }

    fn compare_stamp(&self, stamp: &Stamp) -> State {
        let mut state = State::Current;
        for input in stamp.inputs() {
            match self.sources.get(&input.source) {
                Some(Sight::Hidden) => state = State::Unknown,
                Some(_)
                    if !stamp.is_current(input, self.source(&input.source).and_then(|it| it.content())) =>
                {
                    return State::Behind;
                }
                _ => {}
            }
        }
        state
    }

    /// Whether `consumer` reads any source of the graph, rather than only work through something that does.
    pub fn reads_any(&self, consumer: &Consumer) -> bool {
        consumer.reads.iter().any(|read| self.sources.contains_key(&read.source))
    }
}
