//! Creates a resource, with its intent on record first, so that a crash never creates it twice.

use marline_api::{managed::FINALIZER, status::Reason};
use marline_runtime::Failure;

use super::{
    Pass, intent,
    outside::{Outside, Step},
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
        self.claim(outside, arguments)?;
        let plan = outside.plan_create(arguments).await?;
        self.start_working();

        self.hold(outside).await?;
        self.start_record(outside, arguments);
        self.memory.record.begin(&wanted.arguments);
        self.save().await?;
        self.check_held().await?;
        if is_untraceable {
            self.objects.edit(self.object, intent::begin).await?;
        }

        let Applied { observed, fault } = outside.apply(plan).await;
        (self.findings.is_absent, self.memory.record.created) = (observed.is_none(), observed.is_some());
        match (observed, fault) {
            (Some(observed), None) => {
                self.confirm(outside, wanted, observed, "CreatedExternalResource", "Created")
            }
            (observed, fault) => {
                let fault =
                    fault.unwrap_or_else(|| FaultClass::Lost.because("the provider returned nothing"));
                self.memory.record.observed = observed;
                if fault.class != FaultClass::Lost {
                    self.give_up_create(outside, is_untraceable).await?;
                }
                Err(outside.failure(Step::Create, &fault))
            }
        }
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

    /// Records a create that was refused. If it left nothing, the name is no longer this object's, so
    /// that what somebody else makes under it is not mistaken for its own.
    async fn give_up_create(
        &mut self,
        outside: &mut Outside<'_>,
        is_untraceable: bool,
    ) -> Result<(), Failure> {
        let record = &mut self.memory.record;
        let left_nothing = match &record.id {
            _ if record.observed.is_some() => false,
            Some(id) => matches!(outside.import(id).await, Ok(None)),
            None => true,
        };
        if left_nothing {
            record.id = None;
            self.release_claims();
        }
        self.save().await?;
        if is_untraceable {
            self.objects.edit(self.object, |meta| intent::mark(meta, intent::FAILED)).await?;
        }
        Ok(())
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
            intent::check(&self.objects.newest(self.object)?.meta)?;
        }
        Ok(is_untraceable)
    }
}
