//! Whether a reference leads anywhere.

use marline_api::{
    inputs::Unresolved,
    meta::Strings,
    rule,
    status::{Problem, Reason},
};
use marline_manifest::Mark;
use marline_refs::Id;

use crate::{Finding, World, object::Object, source::Target};

/// A field that names another object, whatever kind holds it.
pub struct Reference {
    pub field: String,
    /// With a selector, it has no name.
    pub target: Id,
    /// What is meant if the target does not exist.
    pub fallback: Option<Id>,
    /// The labels to match. Owners are not compared, since manifests have no UIDs.
    pub selector: Option<Strings>,
    pub key: Option<String>,
    /// How it is written, if it stands within a template.
    pub text: Option<String>,
    pub optional: bool,
    pub consent: Consent,
    /// Whether its holder waits for the target, which can close a cycle.
    pub waits: bool,
}

/// What lets a reference cross a namespace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Consent {
    /// The annotation or a ReferenceGrant.
    Either,
    /// A ReferenceGrant, as for Kong.
    Grant,
    /// Another controller decides.
    None,
}

impl Reference {
    pub fn new(field: impl Into<String>, target: Id, key: Option<&str>) -> Self {
        Self {
            field: field.into(),
            target,
            fallback: None,
            selector: None,
            key: key.map(str::to_owned),
            text: None,
            optional: false,
            consent: Consent::Either,
            waits: false,
        }
    }

    /// What it may lead to, the likeliest first.
    pub fn targets(&self) -> impl Iterator<Item = &Id> {
        [&self.target].into_iter().chain(&self.fallback)
    }

    /// What can be no name is not quoted, since it may be a value in the wrong field.
    pub fn check_names(&self) -> Result<(), Problem> {
        let name = if self.selector.is_some() { "any" } else { &self.target.name };
        let (field, target) = (self.field.as_str().into(), self.target.kind.id(&self.target.namespace, name));
        let key = self.key.as_deref().map(Into::into);
        rule::Reference { field, target, key, optional: false, role: rule::Role::Secret }.check()
    }

    /// What is wrong with it, as a field of `object`.
    pub fn judge(&self, object: &Object, world: &World) -> Option<Finding> {
        if let Err(problem) = self.check_names() {
            let mark = self.text.as_deref().map_or(Mark::Value, Mark::Text);
            return (!object.is_told(&self.field)).then(|| object.problem(problem, mark));
        }
        let finding = |problem: Problem, part: &str| {
            object.problem(problem.at(&self.field), Mark::Text(self.text.as_deref().unwrap_or(part)))
        };
        let key = self.key.as_deref().unwrap_or_default();
        match self.follow(object, world) {
            _ if self.optional && !self.waits => None,
            Err(Unresolved::NotGranted) => {
                Some(finding(Unresolved::NotGranted.problem(&self.target, key), &self.target.namespace))
            }
            Err(_) if self.may_be_absent(object, world) => None,
            Err(_) => {
                let missing =
                    finding(self.missing(world), &self.target.name).meaning(world.nearest(&self.target));
                Some(if world.options.strict || world.was_looked_up(&self.target) {
                    missing
                } else {
                    missing.lenient()
                })
            }
            Ok(target) if world.options.needs_values && !target.has_values => {
                let cause = format_args!("the values of {} are not known", self.target);
                Some(finding(Reason::Waiting.because(cause), &self.target.name))
            }
            Ok(target) if self.key.is_none() || target.may_have(key) => None,
            Ok(target) => {
                let meant = target.nearest(key, world.reach());
                Some(finding(Unresolved::NoKey.problem(&self.target, key), key).meaning(meant))
            }
        }
    }

    /// Its target. Of one that is not known, nobody can tell whether it consents.
    pub fn follow<'a>(&self, object: &Object, world: &'a World) -> Result<&'a Target, Unresolved> {
        if let Some(selector) = &self.selector {
            return world.select(object, &self.target, selector).ok_or(Unresolved::NoSource);
        }
        let found = self.targets().find_map(|id| Some((id, world.target(id)?)));
        let (id, target) = found.ok_or(Unresolved::NoSource)?;
        world.permits(&object.id, id, target, self.consent).then_some(target).ok_or(Unresolved::NotGranted)
    }

    /// Whether its holder can do without the target. An absent one cannot consent, so that takes a grant.
    pub fn may_be_absent(&self, object: &Object, world: &World) -> bool {
        self.optional && world.grants.permit(&object.id, &self.target, None)
    }

    fn missing(&self, world: &World) -> Problem {
        let place = if world.was_looked_up(&self.target) {
            "among the inputs or in the cluster"
        } else {
            "among the inputs"
        };
        Reason::SourceNotFound.because(match (&self.fallback, &self.selector) {
            (Some(fallback), _) => format!("neither {} nor {fallback} is {place}", self.target),
            (_, Some(_)) => format!("no {} {place} matches", self.target.kind.name),
            _ => format!("{} is not {place}", self.target),
        })
    }
}
