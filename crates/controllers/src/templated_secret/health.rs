//! Tells the confirmers which templates could not pass a new login on.

use std::sync::Arc;

use marline_api::{
    confirmation::{confirms_first, obstacle::Broken},
    output,
    status::{READY, Reason},
    templated_secret::{Quick, Spec},
};
use marline_refs::{Id, Stamp};
use marline_runtime::{Failure, Object, Tasks};

use super::{SECRET_NAME, TemplatedSecrets};

impl TemplatedSecrets {
    /// Reconciles them until `tasks` are stopped.
    pub fn run(self: Arc<Self>, tasks: &Tasks) {
        let failing = self.objects.all().into_iter().filter(|template| !template.status.is(READY));
        self.objects.runtime.start_templates(failing.map(|template| template.id.clone()).collect());
        tasks.run(self);
    }

    /// Records whether `object`, whose reconcile has met that `failure`, is broken.
    pub(super) async fn note_health(
        &self,
        object: &Object<Spec>,
        failure: Option<&Failure>,
    ) -> Result<(), Failure> {
        let is_shown = |reason: Reason| {
            object.status.condition(READY).is_some_and(|ready| ready.reason == reason.to_string())
        };
        let reason = match failure {
            Some(Failure::Stale | Failure::Yielded) => return Ok(()),
            Some(Failure::Blocked(problem)) => Some(problem.reason),
            // A failure that may pass counts once it is repeated.
            Some(Failure::Transient(problem)) if is_shown(problem.reason) => Some(problem.reason),
            _ => None,
        };
        let broken = match reason {
            None | Some(Reason::Waiting | Reason::InUse) => None,
            Some(_) if confirms_first(&object.meta) == Ok(Some(false)) => None,
            Some(reason) => Some(Broken {
                reason,
                is_spec_invalid: is_invalid(object),
                stamp: self.last_stamp(object).await?,
            }),
        };
        self.objects.runtime.set_broken(&object.id, broken);
        Ok(())
    }

    /// The stamp of the output that `object` wrote last. Without one it is empty.
    async fn last_stamp(&self, object: &Object<Spec>) -> Result<Stamp, Failure> {
        let Some(name) = object.status.get::<String>(SECRET_NAME) else { return Ok(Stamp::default()) };
        let (runtime, id) = (&self.objects.runtime, Id::secret(&object.id.namespace, &name));
        let is_followed = object.spec.as_ref().is_ok_and(|spec| spec.target(&object.id) == id);
        let secret =
            if is_followed { runtime.source(&id).await? } else { runtime.fetch(&id).await?.map(Into::into) };
        let own = secret.filter(|secret| output::is_output_of(secret, &object.id));
        Ok(own.and_then(|secret| secret.meta.stamp()).unwrap_or_default())
    }
}

/// Whether the spec of `object` has a fault that shows without inputs, and without a worker.
fn is_invalid(object: &Object<Spec>) -> bool {
    let Ok(spec) = &object.spec else { return true };
    spec.validate(&mut Quick).iter().any(|fault| fault.problem.reason == Reason::InvalidTemplate)
}
