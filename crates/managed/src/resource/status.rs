//! What a pass has to tell in the status of its resource.

use marline_api::{
    confirmation::{CONFIRMED, CONFIRMS},
    form,
    managed::{RECONCILE_REQUESTED, reference::RESOLVED},
    status::{READY, Reason, SYNCED, Status},
    suspicious,
};
use marline_refs::Stamp;
use marline_runtime::Severity;

use super::{CONNECTION_SECRET, Findings, HANDLED_REQUEST, Pass};

impl Pass<'_> {
    /// Fills in all of the status but `Synced`. `failed` is why the pass did, if it did.
    pub(super) fn describe(&self, status: &mut Status, failed: Option<Reason>) {
        let Findings { stamp, references, connection_secret, is_absent, .. } = &self.findings;
        let observed = self.memory.record.observed.as_ref().filter(|_| !is_absent);
        if let Some(observed) = observed {
            let attributes = self.without_digests(&observed.attributes).into();
            status.set("atProvider", form::public(&self.ty.fields, &attributes));
        }
        if let Some(references) = references {
            status.set(RESOLVED, Some(references).filter(|references| !references.is_empty()));
        }
        if let Some(secret) = connection_secret {
            status.set(CONNECTION_SECRET, secret);
        }
        // Even if the pass failed later on: the old password has stopped working, so others must follow.
        if self.memory.settled.is_some() {
            status.set(CONFIRMED, self.policies.update.then_some(stamp));
        } else if (self.memory.record.has_secret_in_doubt(self.ty) || self.unapplied(true).is_some())
            && status.get(CONFIRMED).as_ref() == Some(stamp)
        {
            // The Secret is back at the value last confirmed, but another may have arrived meanwhile.
            status.set(CONFIRMED, Stamp::default());
        }
        status.set(CONFIRMS, Some(self.confirms()).filter(|inputs| !inputs.is_empty()));
        self.describe_published(status);
        status.set(HANDLED_REQUEST, self.object.meta.annotation(RECONCILE_REQUESTED));

        // A role whose new password did not arrive is not ready for those who read that password.
        let is_behind =
            matches!(failed, Some(Reason::InvalidInput | Reason::ReconcileError | Reason::NotApplied))
                && self.policies.update
                && *stamp != Stamp::default()
                && status.get::<Stamp>(CONFIRMED).as_ref() != Some(stamp)
                && connection_secret.is_none();
        let (is_ready, reason, message) = match observed {
            _ if self.object.meta.is_deleting() => (false, Reason::Deleting, ""),
            Some(_) if self.memory.record.tainted.is_some() => {
                (false, Reason::Creating, "its create has failed")
            }
            Some(_) if is_behind => {
                (false, Reason::Unavailable, "the current secret values have not been applied")
            }
            Some(_) => (true, Reason::Available, ""),
            None if self.policies.create && failed != Some(Reason::Conflict) => (false, Reason::Creating, ""),
            None => (false, Reason::Unavailable, ""),
        };
        status.set_condition(READY, is_ready, reason, message);
    }

    /// The warnings about the resource and its secret arguments, or nothing. One that is new is an event too.
    pub(super) fn warn(&self) -> String {
        let about = self.ty.mapping.warning.as_ref().zip(self.memory.record.observed.as_ref());
        let warning =
            about.and_then(|(text, observed)| text.render(&observed.attributes, &Default::default()));
        let shown = self.object.status.condition(SYNCED).map(|synced| &synced.message);
        if let Some(new) = warning.as_ref().filter(|new| !shown.is_some_and(|shown| shown.starts_with(*new)))
        {
            self.objects.event(self.object, Severity::Warning, "ExternalResourceWarning", new);
        }
        let slips =
            self.objects.warn(self.object, &suspicious::arguments(self.ty, &self.memory.record.arguments));
        (warning.unwrap_or_default() + &slips).trim_start().to_owned()
    }
}
