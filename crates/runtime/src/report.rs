//! The one way out of a reconcile: its outcome becomes a condition, an event and a next step.

use marline_api::status::{Reason, Status};
use tracing::{info, warn};

use crate::{Failure, Object, Objects, Severity, events::Event};

impl<S: Send + Sync + 'static> Objects<S> {
    /// Reports `outcome`, a reason and message or a failure, as the condition `type`. `edit` sets the
    /// rest of the status. An error is returned only if the reconcile has to be tried again.
    pub async fn conclude(
        &self,
        object: &Object<S>,
        r#type: &str,
        outcome: Result<(Reason, String), Failure>,
        edit: impl FnOnce(&mut Status),
    ) -> Result<(), Failure> {
        let (reason, message) = match &outcome {
            Ok(success) => success.clone(),
            Err(Failure::Blocked(problem) | Failure::Transient(problem)) => {
                (problem.reason, problem.to_string())
            }
            Err(quiet) => return Err(quiet.clone()),
        };
        if outcome.is_err() {
            self.with_queue(|queue| queue.note_problem(&object.id, reason));
        }
        let before = self.newest(object)?.status.condition(r#type).map(|condition| condition.reason.clone());
        self.report(object, |status| {
            status.set_condition(r#type, outcome.is_ok(), reason, &message);
            edit(status);
        })
        .await?;
        if before != Some(reason.to_string()) {
            if reason == Reason::Waiting {
                info!(object = %object.id, %reason, "{message}");
            } else if let Some(problem) = outcome.as_ref().err().and_then(Failure::problem) {
                warn!(object = %object.id, %reason, "{message}");
                self.event(object, Severity::Warning, problem.event.unwrap_or(&reason.to_string()), &message);
            } else if before.is_some() {
                info!(object = %object.id, %reason, "recovered");
            }
        }
        match outcome {
            Err(transient @ Failure::Transient(_)) => Err(transient),
            _ => Ok(()),
        }
    }

    /// Changes the status of `object`, with a write only if that makes it differ.
    pub async fn report(&self, object: &Object<S>, edit: impl FnOnce(&mut Status)) -> Result<(), Failure> {
        self.review(object);
        let mut status =
            Status { observed_generation: object.meta.generation, ..self.newest(object)?.status.clone() };
        edit(&mut status);
        self.set_status(object, status).await
    }

    /// Records an event about `object`.
    pub fn event(&self, object: &Object<S>, severity: Severity, reason: &str, message: &str) {
        self.runtime.events.offer(Event::new(&self.resource, &object.meta, severity, reason, message));
    }
}
