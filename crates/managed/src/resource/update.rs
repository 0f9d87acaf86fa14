//! Changes a resource in place or, where that is allowed, replaces it.

use std::collections::BTreeSet;

use marline_api::{
    JsonMap, form,
    managed::{ALLOW_REPLACE, FOR_PROVIDER},
    status::Reason,
};
use marline_runtime::{Failure, Severity};

use super::{
    Pass,
    outside::{Outside, Step},
    wanted::Wanted,
};
use crate::driver::{Applied, Desired, FaultClass, Observed, Plan};

impl Pass<'_> {
    /// Returns whether it looked at all arguments, which a rotation does not.
    pub(super) async fn update(
        &mut self,
        outside: &mut Outside<'_>,
        wanted: &Wanted,
        current: Observed,
    ) -> Result<bool, Failure> {
        let (plan, arguments, is_rotation) = self.plan_update(outside, wanted, &current).await?;
        if plan.changes.is_empty() {
            self.memory.record.confirm(&wanted.arguments, current);
            return Ok(!is_rotation);
        }
        if !plan.replaces.is_empty() {
            self.check_may_replace(&plan)?;
        }
        self.start_working();
        self.check_destination(outside, &current, &arguments).await?;
        if !plan.replaces.is_empty() {
            return self.replace(outside, wanted, &current).await.map(|()| true);
        }
        let record = &mut self.memory.record;
        record.begin(&record.with_removals(self.ty, &wanted.arguments));
        self.save().await?;
        match outside.apply(plan).await {
            Applied { observed: Some(observed), fault: None } => self
                .confirm(outside, wanted, observed, "UpdatedExternalResource", "Updated")
                .map(|()| !is_rotation),
            Applied { observed: Some(observed), fault: Some(fault) }
                if matches!(fault.class, FaultClass::Refused | FaultClass::Underway) =>
            {
                self.memory.record.observe(observed);
                self.save().await?;
                Err(outside.failure(Step::Update, &fault))
            }
            // What comes with any other fault may show the new values although they never arrived, so it is dropped.
            Applied { fault, .. } => Err(outside.failure(
                Step::Update,
                &fault.unwrap_or_else(|| FaultClass::Lost.because("the provider returned nothing")),
            )),
        }
    }

    /// The plan from `current`, the arguments that it is for, and whether it is a rotation.
    pub(super) async fn plan_update<'b>(
        &self,
        outside: &Outside<'b>,
        wanted: &Wanted,
        current: &Observed,
    ) -> Result<(Plan<'b>, JsonMap, bool), Failure> {
        let record = &self.memory.record;
        let mut change = record.change_to(self.ty, &wanted.arguments);
        // A secret that was never sent, and that the read shows all the same, is really there.
        change.resend.retain(|name| {
            record.pending.contains_key(name) || current.attributes.get(name) != wanted.arguments.get(name)
        });
        // What the user did not enforce, but the provider has to be told, stays as it is outside.
        let mut arguments = form::filled(
            record.with_removals(self.ty, &wanted.arguments).into(),
            &wanted.initial_shape,
            &current.attributes.clone().into(),
        );
        if let Some(name) = self.ty.name_argument.as_ref().filter(|_| wanted.is_name_implied) {
            arguments.extend(
                current
                    .attributes
                    .get(name)
                    .filter(|value| value.is_string())
                    .map(|value| (name.clone(), value.clone())),
            );
        }
        let desired = Desired { arguments: &arguments, enforce: &change.enforce, resend: &change.resend };
        Ok((outside.plan(Some(current), desired).await?, arguments, change.is_rotation))
    }

    pub(super) fn check_may_replace(&self, plan: &Plan) -> Result<(), Failure> {
        let remedy =
            match (self.policies.create && self.policies.delete, self.object.meta.flag(ALLOW_REPLACE)) {
                // An import may misread an argument, and a lost state must not cost the resource.
                _ if !self.memory.record.created && self.memory.record.arguments.is_empty() => {
                    "to take the resource over, first give the value that it has, or none".to_owned()
                }
                (true, true) => match self.dependant() {
                    Some(other) => format!("that waits for {other}, which refers to it"),
                    None => return Ok(()),
                },
                (true, false) => {
                    format!("undo the change, or allow that with the annotation {ALLOW_REPLACE}: \"true\"")
                }
                (false, _) => "the resource's policies do not allow that".to_owned(),
            };
        let fields: BTreeSet<String> =
            plan.replaces.iter().map(|path| form::spell(FOR_PROVIDER, &self.ty.fields, path)).collect();
        let problem = Reason::ReplacementRequired.because(format_args!(
            "this can change only by destroying the resource and creating it again; {remedy}"
        ));
        Err(problem.at(Vec::from_iter(fields).join(", ")).into())
    }

    /// A change of name or place must not land on what another has, or on what already exists.
    async fn check_destination(
        &mut self,
        outside: &mut Outside<'_>,
        current: &Observed,
        arguments: &JsonMap,
    ) -> Result<(), Failure> {
        let [from, to] = [&current.attributes, arguments].map(|values| self.claim_of(outside, values));
        if from.zip(to).is_none_or(|(from, to)| from == to) {
            return Ok(());
        }
        let id = outside.mapped_id(arguments);
        if let Some(id) = &id
            && outside.import(id).await?.is_some()
        {
            return Err(Reason::Conflict.because("another resource already has the new name").into());
        }
        self.claim(outside, arguments)?;
        self.memory.record.id = id;
        Ok(())
    }

    async fn replace(
        &mut self,
        outside: &mut Outside<'_>,
        wanted: &Wanted,
        current: &Observed,
    ) -> Result<(), Failure> {
        // Nothing is destroyed unless its successor can at least be planned.
        outside.plan_create(wanted.at_creation.as_ref().map_err(Clone::clone)?).await?;
        outside.delete(current).await?;
        self.objects.event(
            self.object,
            Severity::Normal,
            "DeletedExternalResource",
            "Deleted the external resource, to replace it",
        );
        self.create(outside, wanted).await
    }
}
