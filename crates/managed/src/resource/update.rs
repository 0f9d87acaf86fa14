//! Changes a resource in place.

use marline_api::{
    JsonMap, form,
    managed::INIT_PROVIDER,
    status::{Problem, Reason},
};
use marline_runtime::Failure;

use super::{
    Pass,
    journal::Action,
    outside::{CHANGE_LIMIT, LOGIN_LIMIT, Outside, Step},
    read_back::Written,
    wanted::Wanted,
};
use crate::{
    driver::{Applied, Desired, FaultClass, Observed, Plan},
    record::Change,
};

impl Pass<'_> {
    /// Returns whether it looked at all arguments, which a rotation does not.
    pub(super) async fn update(
        &mut self,
        outside: &mut Outside<'_>,
        wanted: &Wanted,
        current: Observed,
    ) -> Result<bool, Failure> {
        let (is_requested, record) = (self.is_requested(), &mut self.memory.record);
        record.review_differences(&wanted.arguments, &current.attributes);
        if is_requested {
            record.read_back.differences.retain(|_, difference| difference.is_applied);
            record.read_back.is_login_refused = false;
        }
        let mut change = self.change(wanted, &current);
        let is_full_look = !change.is_rotation;
        let stale_logins = self.stale_logins(outside, wanted, &current).await;
        let stale = [&stale_logins[..], &self.overwritten_secrets(wanted, &current)].concat();
        change.resend.extend(stale.iter().cloned());
        let (plan, arguments) = self.plan_update(outside, wanted, &current, &change).await?;
        let sent = self.without_unsent(wanted, &plan);
        if is_full_look && self.findings.is_poll {
            let is_drift =
                |name: &&String| sent.contains_key(*name) && !self.memory.record.differs(name, &sent);
            self.count_repair(plan.changes.iter().find(is_drift));
        }
        if plan.changes.is_empty() {
            self.memory.record.confirm(&sent, current);
            return Ok(is_full_look);
        }
        if !plan.replaces.is_empty() {
            self.check_may_replace(outside, &current, &arguments, &plan)?;
        }
        self.start_working();
        self.check_destination(outside, &current, &arguments).await?;
        if !plan.replaces.is_empty() {
            return self.replace(outside, wanted, &current).await.map(|()| true);
        }

        // A write-only value shows in no plan.
        let is_changed = |name: &&String| {
            plan.changes.contains(name) || (change.resend.contains(*name) && !plan.unsent.contains(name))
        };
        let changed: Vec<String> = change.enforce.iter().filter(is_changed).cloned().collect();
        let record = &mut self.memory.record;
        let is_repair = !changed.is_empty() && !changed.iter().any(|name| record.differs(name, &sent));
        let remark = if is_repair { ", to undo what may have been changed outside" } else { "" };
        record.begin(&record.with_removals(self.ty, &sent));
        record.pending.extend(only(&sent, &stale));
        self.save().await?;
        let applied = self.apply_update(outside, plan, &changed, remark).await?;
        self.confirm(outside, &sent, applied)?;
        let before = only(&current.attributes, &changed);
        self.read_back(outside, Written { arguments: &arguments, enforced: &change.enforce, before }).await?;
        if !stale_logins.is_empty() {
            let observed = self.memory.record.observed.as_ref().unwrap_or(&current);
            let verdict = outside.has_login(observed, &sent).await;
            self.memory.record.read_back.is_login_refused = verdict == Some(false);
        }
        Ok(is_full_look)
    }

    /// Carries out `plan`, which changes the arguments `changed` in place, and returns the result.
    pub(super) async fn apply_update(
        &mut self,
        outside: &mut Outside<'_>,
        plan: Plan<'_>,
        changed: &[String],
        remark: &str,
    ) -> Result<Observed, Failure> {
        let changes_login = changed.iter().any(|name| self.ty.mapping.login.contains(name));
        // Where no argument changes, the provider is bringing its own defaults up to date.
        let fields = if changed.is_empty() { plan.changes.clone() } else { changed.to_vec() };
        match outside.apply(plan, if changes_login { LOGIN_LIMIT } else { CHANGE_LIMIT }).await {
            Applied { observed: Some(observed), fault: None } => {
                let name = self.external_name(&observed.attributes, outside.settings());
                self.note(Action::Updated, name.as_deref(), &fields, remark);
                Ok(observed)
            }
            Applied { observed: Some(observed), fault: Some(fault) }
                if matches!(fault.class, FaultClass::Refused | FaultClass::Underway) =>
            {
                let before = self.memory.record.observed.as_ref().map(|known| &known.attributes);
                let has_moved =
                    |name: &&String| before.and_then(|it| it.get(*name)) != observed.attributes.get(*name);
                let moved: Vec<&String> = changed.iter().filter(has_moved).collect();
                if !moved.is_empty() {
                    let name = self.external_name(&observed.attributes, outside.settings());
                    self.note(Action::Updated, name.as_deref(), moved, ", in part");
                }
                self.memory.record.observe(observed);
                Err(outside.failure(Step::Update, &fault))
            }
            // What comes with any other fault may show the new values although they never arrived, so it is dropped.
            Applied { fault, .. } => Err(outside.failure(
                Step::Update,
                &fault.unwrap_or_else(|| FaultClass::Lost.because("the provider returned nothing")),
            )),
        }
    }

    /// What it takes to get from `current` to what is `wanted`.
    pub(super) fn change(&self, wanted: &Wanted, current: &Observed) -> Change {
        let record = &self.memory.record;
        let mut change = record.change_to(self.ty, &wanted.arguments);
        // A secret that was never sent, and that the read shows all the same, is really there.
        change.resend.retain(|name| {
            record.pending.contains_key(name) || current.attributes.get(name) != wanted.arguments.get(name)
        });
        change
    }

    /// The plan for `change`, and the arguments that it is for. It has no changes if all that it would write
    /// has been written before, with the result that `current` shows.
    pub(super) async fn plan_update<'b>(
        &self,
        outside: &Outside<'b>,
        wanted: &Wanted,
        current: &Observed,
        change: &Change,
    ) -> Result<(Plan<'b>, JsonMap), Failure> {
        let arguments = self.arguments_for(
            &self.memory.record.with_removals(self.ty, &wanted.arguments),
            wanted,
            current,
        );
        let desired = Desired { arguments: &arguments, enforce: &change.enforce, resend: &change.resend };
        let mut plan = outside.plan(Some(current), desired).await?;

        let is_written = |name: &String| {
            self.memory.record.read_back.differences.contains_key(name) && !change.resend.contains(name)
        };
        if plan.replaces.iter().filter_map(|path| path.first()).any(is_written) {
            let enforce = change.enforce.iter().filter(|name| !is_written(name)).cloned().collect();
            plan = outside.plan(Some(current), Desired { enforce: &enforce, ..desired }).await?;
        }
        let is_new = |name: &String| change.enforce.contains(name) && !is_written(name);
        if plan.changes.iter().any(is_written) && !plan.changes.iter().any(is_new) && change.resend.is_empty()
        {
            (plan.changes, plan.replaces) = Default::default();
        }
        Ok((plan, arguments))
    }

    /// `enforced`, with what the user leaves alone but the provider has to be told, as it is outside.
    pub(super) fn arguments_for(&self, enforced: &JsonMap, wanted: &Wanted, current: &Observed) -> JsonMap {
        let mut arguments =
            form::filled(enforced.clone().into(), &wanted.initial_shape, &current.attributes.clone().into());
        if let Some(name) = self.ty.name_argument.as_ref().filter(|_| wanted.is_name_implied)
            && let Some(value) = current.attributes.get(name).filter(|value| value.is_string())
        {
            arguments.insert(name.clone(), value.clone());
        }
        arguments
    }

    /// The arguments that the outside will have after `plan`. A new secret that it does not send is reported.
    fn without_unsent(&mut self, wanted: &Wanted, plan: &Plan) -> JsonMap {
        let (record, mut sent) = (&self.memory.record, wanted.arguments.clone());
        let was_sent = |name: &String| {
            [&record.arguments, &record.pending].iter().any(|it| it.get(name) == wanted.arguments.get(name))
        };
        let unsent: Vec<&String> = plan
            .unsent
            .iter()
            .filter(|name| wanted.arguments.contains_key(*name) && !was_sent(name))
            .collect();
        for name in &unsent {
            match record.arguments.get(*name) {
                Some(former) => sent.insert(name.to_string(), former.clone()),
                None => sent.remove(*name),
            };
        }
        if !unsent.is_empty() {
            self.findings.unsent = Some(not_sent().at(self.spell(unsent)));
        }
        sent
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
        let is_taken = match &id {
            Some(id) => outside.import(id).await?.is_some(),
            None => self.kept_with(outside, arguments).await?.is_some(),
        };
        if is_taken {
            return Err(Reason::Conflict.because("another resource already has the new name").into());
        }
        self.claim_alone(outside, arguments).await?;
        self.memory.record.id = id;
        Ok(())
    }
}

fn not_sent() -> Problem {
    Reason::NotApplied.because(format_args!(
        "the provider would not send the new value to a resource that exists; undo the change, or move the field \
         to {INIT_PROVIDER}"
    ))
}

/// The entries of `values` that have one of those `names`.
fn only(values: &JsonMap, names: &[String]) -> JsonMap {
    names.iter().filter_map(|name| Some((name.clone(), values.get(name)?.clone()))).collect()
}
