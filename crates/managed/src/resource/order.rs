//! A resource's part in an ordered rotation: what it waits for, and what others wait for.

use marline_api::{
    Json, JsonMap,
    confirmation::{
        CONFIRM_FIRST, CONFIRMED, Confirmation, PUBLISHED, borrows, confirms_first, obstacle::Laggard,
    },
    form::{self, Resolver},
    managed::reference::Choice,
    status::{Problem, Reason, Status},
};
use marline_refs::{Id, Input, Stamp};
use marline_runtime::{Failure, Severity};

use super::{Pass, wanted::Wanted};

/// A confirmed argument whose value is about to change.
struct LoginChange {
    argument: String,
    keys: Vec<Input>,
    old: Json,
    new: Json,
}

impl Pass<'_> {
    /// Fails while another resource has yet to confirm a value that this one would send. While a new login of
    /// its own could not be published, `wanted` gets the old one back.
    pub(super) async fn check_order(
        &mut self,
        wanted: &mut Wanted,
        settings: &JsonMap,
    ) -> Result<(), Failure> {
        let confirmed: Stamp = self.object.status.get(CONFIRMED).unwrap_or_default();
        let changed = self.findings.stamp.changed_since(&confirmed);
        if self.policies.update && wanted.arguments != self.memory.record.arguments {
            self.wait_for_confirmers(&changed).await?;
        }
        let changes = self.login_changes(wanted, &changed);
        if let Some(problem) = self.obstacle(&changes, settings).await {
            // The pass goes on, so that it still mends drift and finds out whether its own system works.
            changes.into_iter().for_each(|change| wanted.set(&change.argument, change.old));
            (wanted.unmet, self.findings.stamp) = (Some(problem), confirmed);
        }
        Ok(())
    }

    async fn wait_for_confirmers(&self, changed: &[Input]) -> Result<(), Failure> {
        let (id, runtime) = (&self.object.id, &self.family.runtime);
        let mut own = self.confirms();
        own.retain(|own| changed.iter().any(|input| own.overlaps(input)));
        if own.is_empty() {
            return runtime.check_order(id, changed).await;
        }
        // What others wait for must not wait for them, and a Secret's owner does not wait for a borrower.
        if own.iter().all(|input| borrows(id, &input.source)) {
            let borrowed = changed.iter().filter(|input| borrows(id, &input.source));
            runtime.check_owner(id, &Vec::from_iter(borrowed.cloned())).await?;
        }
        Ok(())
    }

    fn login_changes(&self, wanted: &Wanted, changed: &[Input]) -> Vec<LoginChange> {
        let mut changes = Vec::new();
        for (argument, mut keys) in self.confirmed_arguments() {
            keys.retain(|key| changed.iter().any(|input| key.overlaps(input)));
            if let Some(old) = self.memory.record.arguments.get(&argument).cloned()
                && let Some(new) = wanted.arguments.get(&argument).cloned()
                && old != new
                && !keys.is_empty()
            {
                changes.push(LoginChange { argument, keys, old, new });
            }
        }
        changes
    }

    /// Why the `changes` have to wait, if they do.
    async fn obstacle(&self, changes: &[LoginChange], settings: &JsonMap) -> Option<Problem> {
        let (id, runtime) = (&self.object.id, &self.family.runtime);
        let is_locked_out = changes.iter().any(|change| logs_in_with(settings, &change.new));
        runtime.set_locked_out(id, is_locked_out);
        if changes.is_empty() || is_locked_out || !self.is_old_login_sound(changes, settings) {
            runtime.end_wait(id);
            return None;
        }
        let keys = Vec::from_iter(changes.iter().flat_map(|change| &change.keys).cloned());
        let (obstacle, is_news) = runtime.obstacle(id, &keys).await?;
        let cause = format!(
            "the new value of {} is not sent while {}, since readers would be left with a dead one; \
             to go ahead, annotate that object with {CONFIRM_FIRST}=false",
            keys[0],
            describe(&obstacle, id)
        );
        if is_news {
            self.objects.event(self.object, Severity::Warning, "RotationHeld", &cause);
        }
        Some(Reason::Waiting.because(cause))
    }

    /// Whether the outside has the old login for sure. If not, the change is a first creation or a repair.
    fn is_old_login_sound(&self, changes: &[LoginChange], settings: &JsonMap) -> bool {
        let Some(confirmation) = Confirmation::of(&self.object.meta, &self.object.status) else {
            return false;
        };
        // Someone may have changed the config's own login outside, and then only the new value gets in.
        let is_own_login = changes.iter().any(|change| logs_in_with(settings, &change.old));
        let is_in_doubt = self.memory.record.has_secret_in_doubt(self.ty)
            || confirmation
                .failure
                .is_some_and(|reason| is_own_login || reason == Reason::NotApplied.to_string());
        !is_in_doubt
    }

    /// Says in `status` whether the readers have a value that this resource has replaced, and cannot get the new.
    pub(super) fn describe_published(&self, status: &mut Status) {
        let id = &self.object.id;
        let verdict = match Confirmation::of(&self.object.meta, status) {
            Some(confirmation) => self.family.runtime.cause_of_dead_value(id, &confirmation),
            None => Some(None),
        };
        match verdict {
            Some(Some(cause)) => {
                let message = format!(
                    "the published value is dead: this resource has the new one, and not every reader can get \
                     that while {}",
                    describe(&cause, id)
                );
                if status.condition(PUBLISHED).is_none() {
                    self.objects.event(self.object, Severity::Warning, "PublishedValueIsDead", &message);
                }
                status.set_condition(PUBLISHED, false, Reason::ValueIsDead, &message);
            }
            Some(None) => status.conditions.retain(|condition| condition.r#type != PUBLISHED),
            None => {}
        }
    }

    /// The Secret keys whose other readers wait for this resource.
    pub(super) fn confirms(&self) -> Vec<Input> {
        self.confirmed_arguments().into_iter().flat_map(|(_, keys)| keys).collect()
    }

    /// The arguments that it confirms, each with the Secret keys that it is read from.
    fn confirmed_arguments(&self) -> Vec<(String, Vec<Input>)> {
        let (id, mut arguments) = (&self.object.id, Vec::new());
        // While a misspelt flag is being reported, nothing gets ahead.
        let flag = confirms_first(&self.object.meta).unwrap_or(Some(true));
        for field in self.ty.fields.iter().filter(|_| self.policies.update) {
            let is_login = self.ty.mapping.login.contains(&field.argument);
            if flag.unwrap_or(is_login) {
                let mut found = KeyFinder(Vec::new());
                form::collect(id, "", std::slice::from_ref(field), &self.spec.for_provider, &mut found).ok();
                arguments.push((field.argument.clone(), found.0));
            }
        }
        arguments
    }
}

/// Whether a config's `settings` hold `login`, at any depth.
fn logs_in_with(settings: &JsonMap, login: &Json) -> bool {
    fn holds(value: &Json, login: &Json) -> bool {
        match value {
            _ if value == login => true,
            Json::Array(items) => items.iter().any(|item| holds(item, login)),
            Json::Object(fields) => logs_in_with(fields, login),
            _ => false,
        }
    }
    settings.values().any(|value| holds(value, login))
}

/// What is wrong with `laggard`, in words for `reader`, who learns no name from another namespace.
fn describe(Laggard { id, reason, is_template, .. }: &Laggard, reader: &Id) -> String {
    let is_foreign = id.is_namespaced() && borrows(reader, id);
    let who = if is_foreign { format!("an object in {}", id.namespace) } else { id.to_string() };
    let what = if *is_template { "cannot render it" } else { "cannot confirm it" };
    format!("{who} {what} ({reason})")
}

/// Notes each Secret key that is referred to, whether or not it exists.
struct KeyFinder(Vec<Input>);

impl Resolver for KeyFinder {
    fn secret(&mut self, source: Id, key: Option<&str>) -> Result<Json, Problem> {
        self.0.push(Input::new(&source, key.unwrap_or(Input::ALL)));
        Ok(true.into())
    }

    fn resources(&mut self, _: &str, _: Choice) -> Result<Option<Json>, Problem> {
        Ok(None)
    }
}
