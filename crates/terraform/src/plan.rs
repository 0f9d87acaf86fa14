//! Gets a provider to plan what Marline means, where Terraform's own rules mean something else:
//! an argument that is not enforced keeps its outside value, and a secret in doubt is sent again.

use std::collections::BTreeSet;

use marline_cty::{Block, Field, Path, Value};
use marline_managed::driver::{Desired, Fault, FaultClass};
use marline_tfplugin::{Instance, Plan, Plugin, ResourceType};

use crate::{
    fault,
    limits::{self, TIMEOUTS},
    secrets,
    write_only::{self, WriteOnly},
};

/// How to get to what is desired. The lists are those of the reconciler's plan.
pub struct Change {
    pub action: Action,
    pub changes: Vec<String>,
    pub replaces: Vec<Vec<String>>,
    pub unsent: Vec<String>,
}

pub enum Action {
    Create(Plan),
    Update(Plan),
    /// Only the state changes, to this.
    Store(Instance),
}

/// Plans the changes of one resource.
pub struct Planner<'a> {
    pub plugin: &'a Plugin,
    pub resource: ResourceType<'a>,
    pub desired: Desired<'a>,
    /// Whether a create only adds a version, as the mapping may say.
    pub is_versioned: bool,
}

/// An update, with the question that the provider's plan is the answer to.
struct Update {
    prior: Instance,
    config: Value,
    plan: Plan,
}

impl Planner<'_> {
    pub async fn plan(&self, prior: Option<Instance>) -> Result<Change, Fault> {
        let invalid = |error| fault::from(error, FaultClass::Invalid);
        let arguments = self.desired.arguments.clone().into();
        let mut config = self.block().conform(&arguments).map_err(|error| invalid(error.into()))?;
        secrets::check_text(self.block(), &config)?;
        let write_only = write_only::complete(self.block(), &mut config);
        self.plugin.validate(self.resource, &config).await.map_err(invalid)?;
        match prior {
            Some(prior) => self.update(prior, config, &write_only).await,
            None => self.create(&config, Vec::new()).await,
        }
    }

    async fn create(&self, config: &Value, changes: Vec<String>) -> Result<Change, Fault> {
        let action = Action::Create(self.ask_checked(None, config).await?);
        Ok(Change { action, changes, replaces: Vec::new(), unsent: Vec::new() })
    }

    async fn update(
        &self,
        mut prior: Instance,
        mut config: Value,
        write_only: &[WriteOnly],
    ) -> Result<Change, Fault> {
        let has_new_limits = limits::take(self.block(), &config, &mut prior.value);
        for value in write_only {
            match &value.version {
                Some(version) if self.is_due(value) => version.raise(&mut prior.value, &mut config),
                Some(version) => version.keep(&prior.value, &mut config),
                None => {}
            }
        }
        let plan = self.ask_checked(Some(&prior), &config).await?;
        if let Some(changes) = self.new_version(&plan, write_only) {
            return self.create(&config, changes).await;
        }

        let mut update = Update { prior, config, plan };
        self.keep_unenforced(&mut update, write_only).await?;
        let mut unsent = BTreeSet::new();
        // A replacement sends every argument.
        if update.plan.requires_replace.is_empty() {
            for argument in self.resent() {
                if !self.send_again(&mut update, argument).await? {
                    unsent.insert(argument.clone());
                }
            }
            let lost = write_only.iter().filter(|value| self.is_due(value) && !self.sends(&update, value));
            unsent.extend(lost.map(|value| value.argument.clone()));
        }

        // Users know a version that Marline counts by the value that it stands for.
        let names = |path: &Path| {
            let value = write_only.iter().find(|value| value.is_counted_at(path));
            fault::names(value.map_or(path, |value| &value.path))
        };
        let replaces: Vec<_> = update.plan.requires_replace.iter().map(names).collect();
        let changed = self.changed(&update).into_iter().map(|name| names(&Path::default().attribute(name)));
        let mut changes: BTreeSet<_> =
            changed.chain(replaces.clone()).filter_map(|path| path.into_iter().next()).collect();
        let action = match has_new_limits && changes.is_empty() {
            true => Action::Store(self.with_limits(update).await?),
            false => Action::Update(update.plan),
        };
        if has_new_limits {
            changes.insert(TIMEOUTS.to_owned());
        }
        Ok(Change { action, changes: Vec::from_iter(changes), replaces, unsent: Vec::from_iter(unsent) })
    }

    /// The secret arguments that call for a new version, if the type has versions and nothing else is replaced.
    /// The former version is left alone: it has what it had, and the store no longer serves it.
    fn new_version(&self, plan: &Plan, write_only: &[WriteOnly]) -> Option<Vec<String>> {
        if !self.is_versioned {
            return None;
        }
        let mut changes: BTreeSet<_> = self.resent().cloned().collect();
        for path in &plan.requires_replace {
            let has_version = |value: &&WriteOnly| value.version.as_ref().is_some_and(|it| it.path == *path);
            match write_only.iter().find(has_version) {
                Some(value) => changes.insert(value.argument.clone()),
                None if self.block().field(path).is_some_and(|field| field.sensitive || field.write_only) => {
                    changes.insert(fault::names(path).swap_remove(0))
                }
                None => return None,
            };
        }
        (!changes.is_empty()).then(|| Vec::from_iter(changes))
    }

    /// Plans again, with its outside value for each argument that would change and is not enforced.
    async fn keep_unenforced(&self, update: &mut Update, write_only: &[WriteOnly]) -> Result<(), Fault> {
        let block = self.block();
        let mut kept = self.changed(update);
        kept.retain(|name| {
            !self.desired.enforce.contains(name)
                && !write_only.iter().any(|value| value.is_counted_at(&Path::default().attribute(name)))
                && can_keep(name, &block.fields[name], &update.plan)
        });
        if kept.is_empty() {
            return Ok(());
        }
        let mut outside = update.prior.value.clone();
        for place in block.find(&outside, |field, _| !field.optional && !field.required) {
            outside.set(&place.path(), Value::Null);
        }
        for name in kept {
            update.config.set(&Path::default().attribute(&name), outside.attribute(&name).clone());
        }
        update.plan = self.ask(Some(&update.prior), &update.config).await?;
        Ok(())
    }

    /// Has the provider send the secret `argument`, by forgetting its value. Returns whether the outside will
    /// have it afterwards.
    async fn send_again(&self, update: &mut Update, argument: &str) -> Result<bool, Fault> {
        let block = self.block();
        let has_new = |old: &Instance, new: &Value| secrets::has_new(block, argument, &old.value, new);
        let is_stateless = secrets::paths(block, argument, &update.config).is_empty();
        if is_stateless || has_new(&update.prior, &update.plan.planned) {
            return Ok(true);
        }
        let mut forgetful = update.prior.clone();
        for path in secrets::paths(block, argument, &update.prior.value) {
            forgetful.value.set(&path, Value::Null);
        }
        let plan = self.ask(Some(&forgetful), &update.config).await?;
        if plan.requires_replace.is_empty() && has_new(&forgetful, &plan.planned) {
            (update.prior, update.plan) = (forgetful, plan);
            return Ok(true);
        }
        Ok(!has_new(&update.prior, &update.config) || self.compares(update, argument).await)
    }

    /// Whether another value of the secret `argument` would change the plan. If so, the state has the present one
    /// in a form of the provider's own, such as a digest.
    async fn compares(&self, update: &Update, argument: &str) -> bool {
        let mut other = update.config.clone();
        for path in secrets::paths(self.block(), argument, &update.config) {
            if let Some(Value::String(text)) = other.get_mut(&path) {
                text.push('x');
            }
        }
        let plan = self.ask(Some(&update.prior), &other).await;
        plan.is_ok_and(|plan| secrets::has_new(self.block(), argument, &update.prior.value, &plan.planned))
    }

    /// Whether the update brings a write-only value to the outside.
    fn sends(&self, update: &Update, value: &WriteOnly) -> bool {
        let changed = || self.changed(update);
        match &value.version {
            Some(version) => {
                !self.block().ty().equal_at(&version.path, &update.prior.value, &update.plan.planned)
            }
            // A change that no argument explains is the provider's answer to the value, of which it keeps a digest.
            None if value.is_top_level() => {
                let is_computed = |name: &String| {
                    self.block().fields[name].computed && update.config.attribute(name).is_null()
                };
                !changed().is_empty() && changed().iter().all(is_computed)
            }
            None => changed().contains(&value.argument),
        }
    }

    /// The prior state, with the new limits in its private data too. SDKv2 works them out only for a change.
    async fn with_limits(&self, Update { mut prior, config, plan }: Update) -> Result<Instance, Fault> {
        if plan.is_legacy {
            prior.private = limits::copy(self.ask(None, &config).await?.private(), &prior.private);
        }
        Ok(prior)
    }

    /// The plan for the user's own `config`, held to it. A provider may overrule what Marline adds later.
    async fn ask_checked(&self, prior: Option<&Instance>, config: &Value) -> Result<Plan, Fault> {
        let plan = self.ask(prior, config).await?;
        let prior = prior.map_or(&Value::Null, |prior| &prior.value);
        if !plan.is_legacy
            && let Some(path) = self.block().unasked(prior, config, &plan.planned)
        {
            let cause = "the provider plans another value than the one given";
            return Err(Fault { path: fault::names(&path), ..FaultClass::Failed.because(cause) });
        }
        Ok(plan)
    }

    async fn ask(&self, prior: Option<&Instance>, config: &Value) -> Result<Plan, Fault> {
        let plan = self.plugin.plan(self.resource, prior, Some(config)).await;
        plan.map_err(|error| fault::from(error, FaultClass::Failed))
    }

    /// The secret arguments to send, other than those that have been removed.
    fn resent(&self) -> impl Iterator<Item = &String> {
        self.desired.resend.iter().filter(|name| self.desired.arguments.contains_key(*name))
    }

    fn is_due(&self, value: &WriteOnly) -> bool {
        self.desired.resend.contains(&value.argument)
    }

    fn changed(&self, update: &Update) -> Vec<String> {
        self.block().changed(&update.prior.value, &update.plan.planned)
    }

    fn block(&self) -> &Block {
        &self.resource.schema.block
    }
}

/// Whether the planned change of a field is one that a configuration can prevent. A deprecated field
/// mirrors its successor, and an unknown value is the provider's to work out.
fn can_keep(name: &str, field: &Field, plan: &Plan) -> bool {
    (field.optional || field.required)
        && !field.deprecated
        && name != "id"
        && !matches!(plan.planned.attribute(name), Value::Unknown)
}
