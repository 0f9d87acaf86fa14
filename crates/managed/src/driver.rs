//! What the reconciler asks of an outside system. Drivers know nothing of Kubernetes.

use std::{collections::BTreeSet, time::Duration};

use async_trait::async_trait;
use futures::future::BoxFuture;
use marline_api::{Json, JsonMap, config::Settings};
use serde::{Deserialize, Serialize};

/// A way to reach one sort of outside system.
#[async_trait]
pub trait Driver: Send + Sync {
    /// Fails if no connection could be opened with `settings`, whatever the outside is like. It does no I/O.
    fn check(&self, _settings: &Settings) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether calls that run together cost about as much as one. More resources are then reconciled at a
    /// time and polled together, and one that reads as it did last time is taken to need no change.
    fn batches(&self) -> bool {
        false
    }

    /// Whether what comes with a change that succeeded is a true read, so that it needs no other.
    fn reads_back(&self) -> bool {
        false
    }

    /// The part of [`Observed::notes`] that holds no secret value. A kept resource is found again by it.
    fn public_notes(&self, _notes: &Json) -> Json {
        Json::Null
    }

    /// Opens a connection. It closes when dropped.
    async fn connect(&self, settings: &Settings) -> Result<Box<dyn Connection>, Fault>;
}

/// A connection for one config. Calls may run concurrently. `type_name` is that of a served type.
#[async_trait]
pub trait Connection: Send + Sync {
    /// Whether it can still be used.
    fn is_alive(&self) -> bool;

    /// The outside system's own name for itself, which is the same at any address. It overrules the mapping's.
    fn endpoint(&self) -> Option<&str> {
        None
    }

    /// Asks the outside system which it is. Two answers given at one time are equal only for the same system,
    /// but an answer may change, so none is stored.
    async fn identify(&self) -> Option<String> {
        None
    }

    /// Fails if the outside system cannot be reached, or refuses the config's login. It is asked after a call
    /// has failed, to tell whether the config or the resource is at fault.
    async fn check(&self) -> Result<(), Fault> {
        Ok(())
    }

    /// Returns once the driver's own process, if it has one, shows that it is not frozen.
    async fn ping(&self) {}

    /// Asks the changes under way to end now, each with what it has done so far.
    async fn interrupt(&self) {}

    /// Whether `current` is sure never to have been written to, so that deleting it loses nothing.
    async fn is_unused(&self, _type_name: &str, _current: &Observed) -> bool {
        false
    }

    /// Whether the password among `arguments` is the one that `current`, just read, has. `None` if the driver
    /// cannot tell. It changes nothing.
    async fn has_login(&self, _type_name: &str, _current: &Observed, _arguments: &JsonMap) -> Option<bool> {
        None
    }

    /// A resource seen before, as it is now; `None` if it is gone. Safe to cancel.
    async fn read(&self, type_name: &str, known: &Observed) -> Result<Option<Observed>, Fault>;

    /// The resource with that import id, if there is one. Safe to cancel.
    async fn import(&self, type_name: &str, id: &str) -> Result<Option<Observed>, Fault>;

    /// Works out how to get from `current`, just read, to `desired`. Changes nothing; safe to cancel.
    async fn plan<'a>(
        &'a self,
        type_name: &'a str,
        current: Option<&Observed>,
        desired: Desired<'_>,
    ) -> Result<Plan<'a>, Fault>;

    /// Deletes `current`, just read.
    async fn delete(&self, type_name: &str, current: &Observed) -> Result<(), Fault>;

    /// As [`Plan::limit`], for deleting `current`.
    fn deletion_limit(&self, _type_name: &str, _current: &Observed) -> Option<Duration> {
        None
    }
}

/// A resource as a driver saw it. It holds secrets, so it has no `Debug`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Observed {
    /// Its attributes.
    pub attributes: JsonMap,
    /// Whatever else the driver needs to find it again.
    pub notes: Json,
}

/// What a resource should be like.
#[derive(Clone, Copy)]
pub struct Desired<'a> {
    /// Its arguments.
    pub arguments: &'a JsonMap,
    /// The arguments that may change. One that is not among `arguments` returns to its default; any
    /// other keeps its outside value.
    pub enforce: &'a BTreeSet<String>,
    /// Secret arguments to send even if they look right, since a read cannot tell.
    pub resend: &'a BTreeSet<String>,
}

/// A change, not yet made.
pub struct Plan<'a> {
    /// The arguments that would change; none if there is nothing to do.
    pub changes: Vec<String>,
    /// The paths of those that cannot change in place.
    pub replaces: Vec<Vec<String>>,
    /// Those of [`Desired::resend`] that the change would not bring to the outside system.
    pub unsent: Vec<String>,
    /// How long the provider or the user allows the change, if either says.
    pub limit: Option<Duration>,
    /// Makes the change when awaited. Once started it must run to its end.
    pub apply: BoxFuture<'a, Applied>,
}

/// How a change ended.
pub struct Applied {
    /// The resource afterwards. With most [faults](FaultClass), it is only evidence that something exists.
    pub observed: Option<Observed>,
    /// Why it failed.
    pub fault: Option<Fault>,
}

/// A failure in the outside system's own words, which **may quote secrets**.
#[derive(Clone)]
pub struct Fault {
    /// What sort of failure it is.
    pub class: FaultClass,
    /// The path of the argument at fault, if one is.
    pub path: Vec<String>,
    /// What happened.
    pub message: String,
}

/// What a [`Fault`] says about trying again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultClass {
    /// The arguments are wrong; trying again cannot help.
    Invalid,
    /// The call failed.
    Failed,
    /// No answer came, and the call may have taken effect.
    Lost,
    /// An update was made in part, and trying the rest again cannot help. What comes with it is a true read.
    Refused,
    /// An update has started and goes on by itself. What comes with it is a true read.
    Underway,
}

impl FaultClass {
    /// A fault of this class that blames no argument.
    pub fn because(self, message: impl ToString) -> Fault {
        Fault { class: self, path: Vec::new(), message: message.to_string() }
    }
}
