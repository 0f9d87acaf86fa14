//! Creates a resource, with its intent on record first, so that a crash never creates it twice.

use marline_api::{
    JsonMap,
    managed::FINALIZER,
    meta::Meta,
    status::{Problem, Reason},
};
use marline_runtime::Failure;

use super::{
    Pass, intent,
    journal::Action,
    outside::{CHANGE_LIMIT, Outside, Step},
    read_back::Written,
    wanted::Wanted,
};
use crate::{
    driver::{Applied, FaultClass},
    record::Record,
};

impl Pass<'_> {
    pub(super) async fn create(&mut self, outside: &mut Outside<'_>, wanted: &Wanted) -> Result<(), Failure> {
        self.findings.is_absent = true;
        let is_untraceable = self.check_may_create().await?;
        let arguments = wanted.at_creation.as_ref().map_err(Clone::clone)?;
        // Where a look has found nothing, no other object of this type has anything.
        if self.ty.mapping.id.is_some() && self.ty.mapping.location.is_none() {
            self.claim(outside, arguments)?;
        } else {
            self.claim_alone(outside, arguments).await?;
        }
        let plan = outside.plan_create(arguments).await?;
        self.start_working();

        self.hold(outside).await?;
        if is_untraceable {
            self.close_failed_intent().await?;
        }
        self.start_record(outside, arguments);
        self.memory.record.begin(&wanted.arguments);
        self.save().await?;
        self.check_held().await?;
        if is_untraceable && let Err(failure) = self.objects.edit(self.object, intent::begin).await {
            self.memory.record.create_failed = true;
            return Err(failure);
        }

        let Applied { observed, fault } = outside.apply(plan, CHANGE_LIMIT).await;
        (self.findings.is_absent, self.memory.record.created) = (observed.is_none(), observed.is_some());
        if let Some(observed) = &observed {
            let name = self.external_name(&observed.attributes, outside.settings());
            let remark = if fault.is_some() { ", in part" } else { "" };
            self.note(Action::Created, name.as_deref(), arguments.keys(), remark);
        }
        match (observed, fault) {
            (Some(observed), None) => {
                self.confirm(outside, &wanted.arguments, observed)?;
                let enforced = &wanted.arguments.keys().cloned().collect();
                self.read_back(outside, Written { arguments, enforced, before: JsonMap::new() }).await
            }
            (observed, fault) => {
                let fault =
                    fault.unwrap_or_else(|| FaultClass::Lost.because("the provider returned nothing"));
                let failure = outside.failure(Step::Create, &fault);
                self.memory.record.observed = observed;
                if fault.class != FaultClass::Lost {
                    self.give_up_create(outside, is_untraceable, &failure).await;
                }
                Err(failure)
            }
        }
    }

    /// Fails if a create that nothing could find again was started, and its outcome is not known.
    pub(super) fn check_intent(&self, meta: &Meta) -> Result<(), Problem> {
        if self.memory.record.create_failed { Ok(()) } else { intent::check(meta) }
    }

    /// Has the annotations say that the last create has failed, if only the record does so far.
    async fn close_failed_intent(&self) -> Result<(), Failure> {
        let close = |meta: &mut Meta| {
            if self.memory.record.create_failed && intent::check(meta).is_err() {
                intent::mark(meta, intent::FAILED);
            }
        };
        self.objects.edit(self.object, close).await
    }

    /// The API server completes a deletion that was under way as the finalizer was added. Nothing would ever
    /// delete what is created for such an object.
    async fn check_held(&mut self) -> Result<(), Failure> {
        if self.object.meta.has_finalizer(FINALIZER) || self.objects.live(self.object).await?.is_some() {
            return Ok(());
        }
        self.memory.record = Record::default();
        self.state().delete().await?;
        Err(Failure::Stale)
    }

    /// Records a create that has ended in `failure`. What it left is tainted. If it left nothing, the name is no
    /// longer this object's, so that what somebody else makes under it is not mistaken for its own.
    async fn give_up_create(&mut self, outside: &mut Outside<'_>, is_untraceable: bool, failure: &Failure) {
        let record = &mut self.memory.record;
        record.create_failed = is_untraceable;
        let left_nothing = match &record.id {
            _ if record.observed.is_some() => false,
            Some(id) => matches!(outside.import(id).await, Ok(None)),
            None => true,
        };
        if record.observed.is_some() {
            record.tainted =
                Some(failure.problem().map_or("a create that failed".to_owned(), Problem::to_string));
        }
        if left_nothing {
            record.id = None;
            self.release_claims(|_| true);
        }
        // The next pass makes up for a write that fails here, which must not hide the create's own error.
        self.save().await.ok();
        self.close_failed_intent().await.ok();
    }

    /// Returns whether nothing could find the resource again if its create were cut short.
    pub(super) async fn check_may_create(&self) -> Result<bool, Failure> {
        let mapping = &self.ty.mapping;
        if !self.policies.create {
            let problem = Reason::ReconcileError.because("external resource does not exist");
            return Err(problem.during("CannotObserveExternalResource").into());
        }
        if mapping.repeatable
            && mapping.claim.is_none()
            && self.memory.record.observed.is_none()
            && self.memory.record.pending.is_empty()
            // A restore drops the status, and may bring the connection Secret back without the state.
            && (self.object.status.fields.contains_key("atProvider") || self.own_connection_secret().await?.is_some())
        {
            let cause = "its state is lost, and a new value would replace the one in use; restore the state Secret, or delete this object and its connection Secret and apply the object again";
            return Err(Reason::ReconcileError.because(cause).into());
        }
        let is_untraceable = mapping.id.is_none() && !mapping.repeatable;
        if is_untraceable {
            self.check_intent(&self.objects.newest(self.object)?.meta)?;
        }
        Ok(is_untraceable)
    }
}
