//! Destroys a resource and creates it again, where that is allowed.

use std::collections::BTreeSet;

use marline_api::{
    JsonMap, form,
    managed::{ALLOW_REPLACE, FOR_PROVIDER},
    status::Reason,
};
use marline_runtime::Failure;

use super::{Pass, journal::Action, outside::Outside, wanted::Wanted};
use crate::{
    driver::{Observed, Plan},
    record::is_secret,
    spelling,
};

impl Pass<'_> {
    /// Fails unless `current` may be replaced, as `plan` demands.
    pub(super) fn check_may_replace(
        &self,
        outside: &Outside,
        current: &Observed,
        arguments: &JsonMap,
        plan: &Plan,
    ) -> Result<(), Failure> {
        let is_respelled = |name: &String| {
            let values = arguments.get(name).zip(current.attributes.get(name));
            values
                .is_some_and(|(written, shown)| !is_secret(self.ty, name) && spelling::means(written, shown))
        };
        let remedy = if self.holds_data(&current.attributes, outside.settings()) == Some(true)
            && plan.replaces.iter().all(|path| path.first().is_some_and(is_respelled))
        {
            Some(
                "no data is destroyed for another spelling, so write it as status.atProvider has it"
                    .to_owned(),
            )
        } else {
            self.why_not_replace(outside, current, "undo the change")
        };
        let Some(remedy) = remedy else { return Ok(()) };
        let fields: BTreeSet<String> =
            plan.replaces.iter().map(|path| form::spell(FOR_PROVIDER, &self.ty.fields, path)).collect();
        let problem = Reason::ReplacementRequired.because(format_args!(
            "this can change only by destroying the resource and creating it again; {remedy}"
        ));
        Err(problem.at(Vec::from_iter(fields).join(", ")).into())
    }

    /// Replaces `current`, whose create ended in `error` and so may have done only a part.
    pub(super) async fn replace_tainted(
        &mut self,
        outside: &mut Outside<'_>,
        wanted: &Wanted,
        current: &Observed,
        error: &str,
    ) -> Result<(), Failure> {
        match self.why_not_replace(outside, current, "delete the object") {
            None => self.replace(outside, wanted, current).await,
            Some(remedy) => Err(Reason::ReplacementRequired
                .because(format_args!(
                    "the resource is tainted, and has to be destroyed and created again; {remedy}. It was left by: {error}"
                ))
                .into()),
        }
    }

    pub(super) async fn replace(
        &mut self,
        outside: &mut Outside<'_>,
        wanted: &Wanted,
        current: &Observed,
    ) -> Result<(), Failure> {
        // Nothing is destroyed unless its successor can at least be planned.
        outside.plan_create(wanted.at_creation.as_ref().map_err(Clone::clone)?).await?;
        self.start_working();
        outside.delete(current).await?;
        let name = self.external_name(&current.attributes, outside.settings());
        self.note(Action::Deleted, name.as_deref(), [], ", to replace it");
        self.create(outside, wanted).await
    }

    /// What keeps `current` from being replaced, in words for the user, who could also take the `alternative`.
    fn why_not_replace(&self, outside: &Outside, current: &Observed, alternative: &str) -> Option<String> {
        // An import may misread an argument, and a lost state must not cost the resource.
        if !self.memory.record.has_matched() {
            Some("to take the resource over, first give the value that it has, or none".to_owned())
        } else if !(self.policies.create && self.policies.delete) {
            Some("the resource's policies do not allow that".to_owned())
        } else if self.is_system(&current.attributes, outside.settings()) {
            Some("it is the outside system's own, which is never destroyed".to_owned())
        } else if self.object.meta.switch(ALLOW_REPLACE) != Ok(Some(true)) {
            Some(format!("{alternative}, or allow that with the annotation {ALLOW_REPLACE}: \"true\""))
        } else {
            let name = self.external_name(&current.attributes, outside.settings());
            let dependant = self.dependant().or_else(|| self.data_that_names(&name?, outside.config));
            dependant.map(|other| format!("that waits for {other}, which refers to it"))
        }
    }
}
