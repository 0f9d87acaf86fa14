//! Conditions, and the problems they report.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Json, SmallMap};

/// The condition that says an object does its job.
pub const READY: &str = "Ready";
/// The condition that says the outside matches a managed resource's spec and inputs.
pub const SYNCED: &str = "Synced";
/// The condition by which kstatus knows that an object is on its way.
const RECONCILING: &str = "Reconciling";
/// The condition by which kstatus knows that it has failed.
const STALLED: &str = "Stalled";

/// The reasons that waiting does not mend. Flux gives up on a stalled object at once, so what a later part
/// of the same apply may bring, such as a source, a consent or a right, is not among them.
const STALLING: [Reason; 8] = [
    Reason::OutOfScope,
    Reason::Cycle,
    Reason::InvalidTemplate,
    Reason::InvalidInput,
    Reason::Conflict,
    Reason::ReplacementRequired,
    Reason::NotApplied,
    Reason::BreakingChange,
];

/// The longest message in a condition, in bytes.
const MESSAGE_LIMIT: usize = 2048;

/// Why a condition has its status. Users and alerts match on these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The output is up to date.
    UpToDate,
    /// The outside resource, the provider or the config can be used.
    Available,
    /// The outside matches the spec and its inputs.
    ReconcileSuccess,
    /// Something referred to does not exist.
    SourceNotFound,
    /// The source exists but lacks the key.
    KeyNotFound,
    /// The source has not consented to this reader, or does not exist.
    NotGranted,
    /// Something referred to lies outside what this installation serves.
    OutOfScope,
    /// The object's inputs come from its own output.
    Cycle,
    /// Something else has to happen first.
    Waiting,
    /// A template, or the Secret it gives, is not valid.
    InvalidTemplate,
    /// A field, or a value it refers to, cannot be used.
    InvalidInput,
    /// The output or outside resource belongs to another.
    Conflict,
    /// The change would destroy the outside resource.
    ReplacementRequired,
    /// The outside system took a change and does not show it.
    NotApplied,
    /// The change would strand stored objects.
    BreakingChange,
    /// The operator lacks a right that it needs.
    Forbidden,
    /// A call to the API server or the provider failed.
    ReconcileError,
    /// The resource is paused.
    ReconcilePaused,
    /// The outside resource does not exist yet.
    Creating,
    /// The outside resource is being deleted.
    Deleting,
    /// The outside resource does not exist.
    Unavailable,
    /// Deletion is held for the object's users.
    InUse,
    /// The outside no longer accepts the login that the readers have.
    ValueIsDead,
}

impl Reason {
    /// A problem of this sort.
    pub fn because(self, cause: impl ToString) -> Problem {
        Problem { reason: self, field: None, cause: cause.to_string(), event: None }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// What is wrong with an object, in words for whoever fixes it. It never holds a secret value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The sort of problem.
    pub reason: Reason,
    /// The field at fault, as the user spelled it.
    pub field: Option<String>,
    /// What is wrong with it.
    pub cause: String,
    /// The reason of its event, where tools expect another than that of its condition.
    pub event: Option<&'static str>,
}

impl Problem {
    /// Blames `field`.
    pub fn at(self, field: impl ToString) -> Self {
        Self { field: Some(field.to_string()), ..self }
    }

    /// Gives its event the reason `event`.
    pub fn during(self, event: &'static str) -> Self {
        Self { event: Some(event), ..self }
    }

    /// The problem as that of an object which depends on `other`, where it arose.
    pub fn within(self, other: impl fmt::Display) -> Self {
        self.reason.because(format_args!("{other}: {self}"))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.field {
            Some(field) => write!(f, "{field}: {}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

impl std::error::Error for Problem {}

/// One aspect of an object's state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "the fields are those of Kubernetes' Condition")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    pub observed_generation: i64,
    pub last_transition_time: String,
}

/// The status of any kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation that this status is about.
    pub observed_generation: i64,
    /// At most one condition of each type.
    #[serde(deserialize_with = "crate::meta::fitted")]
    pub conditions: Vec<Condition>,
    /// The fields particular to the kind.
    #[serde(flatten)]
    pub fields: SmallMap<Json>,
}

impl Status {
    /// The condition of that type.
    pub fn condition(&self, r#type: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == r#type)
    }

    /// Whether the condition of that type is true.
    pub fn is(&self, r#type: &str) -> bool {
        self.condition(r#type).is_some_and(|condition| condition.status == "True")
    }

    /// Sets a condition. Its time changes only with its status, so saying the same again changes nothing.
    pub fn set_condition(&mut self, r#type: &str, holds: bool, reason: Reason, message: &str) {
        let status = if holds { "True" } else { "False" };
        let since = self.condition(r#type).filter(|old| old.status == status);
        let condition = Condition {
            r#type: r#type.to_owned(),
            status: status.to_owned(),
            reason: reason.to_string(),
            message: shorten(message).to_owned(),
            observed_generation: self.observed_generation,
            last_transition_time: since.map_or_else(now, |old| old.last_transition_time.clone()),
        };
        match self.conditions.iter_mut().find(|old| old.r#type == r#type) {
            Some(old) => *old = condition,
            None => self.conditions.push(condition),
        }
    }

    /// Repeats what is wrong as `Reconciling` or `Stalled`. Without them kstatus goes by `Ready` alone, and
    /// takes a resource whose change was refused for current. An object that is well has neither.
    pub fn summarise(&mut self) {
        let is_wrong =
            |it: &&Condition| it.status == "False" && it.reason != Reason::ReconcilePaused.to_string();
        let wrong = [SYNCED, READY].into_iter().find_map(|r#type| self.condition(r#type).filter(is_wrong));
        let summary = wrong.map(|wrong| {
            let is_stalled = STALLING.iter().any(|reason| reason.to_string() == wrong.reason);
            let r#type = if is_stalled { STALLED } else { RECONCILING };
            let since = self.condition(r#type).map(|old| old.last_transition_time.clone());
            Condition {
                r#type: r#type.to_owned(),
                status: "True".to_owned(),
                last_transition_time: since.unwrap_or_else(now),
                ..wrong.clone()
            }
        });
        self.conditions.retain(|condition| ![RECONCILING, STALLED].contains(&&*condition.r#type));
        self.conditions.extend(summary);
    }

    /// The field `name`, if it is there and has that type.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        T::deserialize(self.fields.get(name)?).ok()
    }

    /// Sets the field `name`; a null removes it.
    pub fn set(&mut self, name: &str, value: impl Serialize) {
        match serde_json::to_value(value).expect("status fields are plain data") {
            Json::Null => self.fields.remove(name),
            value => self.fields.insert(name.to_owned(), value),
        };
    }
}

fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

/// As much of `message` as belongs in a status or an event.
pub fn shorten(message: &str) -> &str {
    &message[..message.floor_char_boundary(MESSAGE_LIMIT)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut status = Status::default();
        status.set_condition(READY, false, Reason::Waiting, "");
        status.conditions[0].last_transition_time = "then".into();
        status.set_condition(READY, false, Reason::Cycle, "");
        assert_eq!(status.conditions[0].last_transition_time, "then");
        status.set_condition(READY, true, Reason::UpToDate, "");
        assert!(status.conditions[0].last_transition_time.parse::<Timestamp>().is_ok());
    }

    #[test]
    fn the_summary_follows_synced_before_ready_and_saying_it_again_changes_nothing() {
        let mut status = Status::default();
        for (synced, ready, summary) in [
            (Reason::SourceNotFound, Reason::Creating, "Reconciling SourceNotFound"),
            (Reason::ReplacementRequired, Reason::Available, "Stalled ReplacementRequired"),
            (Reason::ReconcileError, Reason::Available, "Reconciling ReconcileError"),
            (Reason::ReconcilePaused, Reason::Creating, "Reconciling Creating"),
            (Reason::ReconcilePaused, Reason::Available, ""),
            (Reason::ReconcileSuccess, Reason::Available, ""),
        ] {
            status.set_condition(SYNCED, synced == Reason::ReconcileSuccess, synced, "");
            status.set_condition(READY, ready == Reason::Available, ready, "");
            status.summarise();
            let further = status.conditions[2..].iter().map(|it| [&*it.r#type, &it.reason].join(" "));
            assert_eq!(further.collect::<String>(), summary);

            status.conditions.iter_mut().for_each(|condition| condition.last_transition_time = "then".into());
            let before = status.clone();
            status.summarise();
            assert_eq!(status, before);
        }
    }
}
