//! Looks whether a write has had its effect, and says so if it has not.

use std::{collections::BTreeSet, time::Duration};

use marline_api::{
    Json, JsonMap, form,
    managed::{FOR_PROVIDER, RECONCILE_REQUESTED},
    status::{Problem, Reason},
};
use marline_runtime::Failure;
use tokio::time::sleep;

use super::{Pass, outside::Outside, wanted::Wanted};
use crate::{
    driver::Observed,
    record::{Difference, is_secret},
    spelling,
};

/// Many services show a write only after a moment. These are the pauses before the further reads.
const PAUSES: [Duration; 3] = [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(3)];
/// An argument that so many polls in a row have had to put back has another writer.
const CONTESTED: u8 = 3;

/// A write that the driver has reported as done.
pub struct Written<'a> {
    pub arguments: &'a JsonMap,
    /// The arguments that the resource should now show.
    pub enforced: &'a BTreeSet<String>,
    /// Of those that were planned to change, what it showed before.
    pub before: JsonMap,
}

/// The argument that the last polls have found changed outside, and how many in a row did.
pub struct Repairs(String, u8);

impl Pass<'_> {
    /// Reads the resource on record again, and records how it differs from what was `written`.
    pub(super) async fn read_back(
        &mut self,
        outside: &mut Outside<'_>,
        written: Written<'_>,
    ) -> Result<(), Failure> {
        let Some(applied) = self.memory.record.observed.clone() else { return Ok(()) };
        let mut current = if self.family.driver.reads_back() {
            Some(applied.clone())
        } else {
            outside.read(&applied).await?
        };
        let mut pauses = PAUSES.into_iter();
        loop {
            let differences = match &current {
                Some(current) => self.differences(outside, &written, current).await?,
                None => Vec::new(),
            };
            let has_effect = current.is_some() && differences.iter().all(|(_, it)| it.is_applied);
            if let Some(pause) = pauses.next().filter(|_| !has_effect) {
                sleep(pause).await;
                current = outside.read(&applied).await?;
                continue;
            }
            let record = &mut self.memory.record;
            record.read_back.is_missing = current.is_none();
            // Otherwise the driver's own result stays, which may hold values that are shown only once.
            if let Some(current) = current.filter(|_| !differences.is_empty()) {
                record.observe(current);
            }
            record.read_back.differences.retain(|name, _| !written.enforced.contains(name));
            record.read_back.differences.extend(differences);
            return self.check_seen();
        }
    }

    /// Fails if the last write left nothing that a read shows.
    pub(super) fn check_seen(&mut self) -> Result<(), Failure> {
        if !self.memory.record.read_back.is_missing {
            return Ok(());
        }
        self.findings.is_absent = true;
        let cause = format!("the outside system took the resource and does not show it; {}", retry());
        Err(Reason::NotApplied.because(cause).into())
    }

    /// What the outside system has taken and does not show, among the `secret` arguments or among the others.
    pub(super) fn unapplied(&self, secret: bool) -> Option<Problem> {
        let read_back = &self.memory.record.read_back;
        if secret && read_back.is_login_refused {
            let cause = format!("the outside system took the password, and it does not log in; {}", retry());
            let logins =
                self.ty.mapping.login.iter().filter(|name| self.memory.record.arguments.contains_key(*name));
            return Some(Reason::NotApplied.because(cause).at(self.spell(logins)));
        }
        let fields = self.spell(read_back.unapplied().filter(|name| is_secret(self.ty, name) == secret));
        let shown = if secret {
            "still has the former value"
        } else {
            "shows another value, as in status.atProvider"
        };
        let cause = format!("the outside system took the change and {shown}; {}", retry());
        (!fields.is_empty()).then(|| Reason::NotApplied.because(cause).at(fields))
    }

    /// What has been edited since the resource was made, if its policies keep the outside from getting that.
    pub(super) fn forbidden_edit(&self, wanted: &Wanted) -> Option<Problem> {
        let record = &self.memory.record;
        let is_frozen = self.policies.create && !self.policies.update && !record.arguments.is_empty();
        let shown = &record.observed.as_ref().filter(|_| is_frozen)?.attributes;
        let is_lacking = |(name, value): &(&String, &Json)| {
            record.arguments.get(*name) != Some(value)
                && !shown.get(*name).is_some_and(|it| spelling::shows(value, it))
        };
        let fields = self.spell(wanted.arguments.iter().filter(is_lacking).map(|(name, _)| name));
        let cause = "the new value is not sent, since spec.managementPolicies lacks Update";
        (!fields.is_empty()).then(|| Reason::NotApplied.because(cause).at(fields))
    }

    /// Counts a poll that has found the argument `drifted` changed outside, or none.
    pub(super) fn count_repair(&mut self, drifted: Option<&String>) {
        let earlier = self.memory.repairs.take().filter(|repairs| Some(&repairs.0) == drifted);
        let count = earlier.map_or(1, |repairs| repairs.1.saturating_add(1));
        self.memory.repairs = drifted.map(|name| Box::new(Repairs(name.clone(), count)));
    }

    /// Says so if something else keeps undoing what this resource sets.
    pub(super) fn contest(&self) -> Option<Problem> {
        let repairs = self.memory.repairs.as_ref().filter(|repairs| repairs.1 >= CONTESTED)?;
        let cause = "each poll finds it changed and puts it back, so another object or tool sets it too";
        Some(Reason::Conflict.because(cause).at(self.spell([&repairs.0])))
    }

    /// The fields of those `arguments`, as users write them.
    pub(super) fn spell<'n>(&self, arguments: impl IntoIterator<Item = &'n String>) -> String {
        let spell = |name| form::spell(FOR_PROVIDER, &self.ty.fields, std::slice::from_ref(name));
        Vec::from_iter(arguments.into_iter().map(spell)).join(", ")
    }

    /// The arguments that `current` does not show as written, and that the driver would write again.
    async fn differences(
        &self,
        outside: &Outside<'_>,
        Written { arguments, enforced, before }: &Written<'_>,
        current: &Observed,
    ) -> Result<Vec<(String, Difference)>, Failure> {
        let values =
            |name: &String| [*arguments, &current.attributes].map(|all| all.get(name).unwrap_or(&Json::Null));
        let is_as_before = |name: &String| before.get(name) == Some(values(name)[1]);
        let is_suspect = |name: &&String| match values(name) {
            [_, Json::Null] if is_secret(self.ty, name) => false,
            // That a read shows more than was written is normal, unless the write was to remove it.
            [written @ (Json::Null | Json::Object(_)), shown] => {
                is_as_before(name) || !spelling::shows(written, shown)
            }
            [written, shown] => !spelling::shows(written, shown),
        };
        let suspects: BTreeSet<String> = enforced.iter().filter(is_suspect).cloned().collect();
        if suspects.is_empty() {
            return Ok(Vec::new());
        }
        let changes = outside.plan_only(current, arguments, &suspects).await?.changes;
        let difference = |name: String| {
            let [written, shown] = values(&name);
            let is_applied = if is_secret(self.ty, &name) {
                // A read may show a secret's hash, which moves with it, or a mask.
                !is_as_before(&name) || spelling::may_show_secret(written, shown)
            } else if let Some(word) = self.ty.mapping.expands.get(&name)
                && spelling::expands(word, written, shown)
            {
                true
            } else {
                // What was to be removed is still there if nothing has moved.
                let is_left_over = spelling::shows(written, shown) && is_as_before(&name);
                spelling::means(written, shown) && !is_left_over
            };
            let difference = Difference { shown: shown.clone(), is_applied };
            (name, difference)
        };
        Ok(suspects.into_iter().filter(|name| changes.contains(name)).map(difference).collect())
    }
}

fn retry() -> String {
    format!("a new value of the annotation {RECONCILE_REQUESTED} sends it again")
}
