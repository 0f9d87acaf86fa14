//! Judges one object: which rules cover it, which of its references are broken, and what it needs kept.

use std::sync::Arc;

use marline_api::{
    inputs::{Inputs, Unresolved},
    meta::Meta,
    rule::{Marks, Reading, Reference, Role},
    status::{Problem, Reason},
};
use marline_kong::{KongKind, credential_keys};
use marline_refs::{ALLOW_NAMESPACES, DigestKey, Facet, Id, Input};
use marline_runtime::{Failure, Object};

use super::{
    ledger::{Broken, Claim, Names},
    memos::number,
    plan::{Plan, Rule, namespaces},
    seen::{LIMIT, Seen},
    shared::Shared,
    watch::Lookup,
};

/// What the references of one object come to.
#[derive(Default)]
pub struct Assessment {
    pub claims: Vec<Claim>,
    pub broken: Vec<Broken>,
    /// What each input gives that a nudging rule follows, by the number that stands for it.
    pub readings: Vec<(u64, Reading, Input)>,
    /// The targets of its claims that lack their marks.
    pub unmarked: Vec<Id>,
    /// The objects that a watch says are missing.
    pub missing: Vec<Id>,
    /// Whether it refers to a kind that Marline cannot watch.
    pub is_partial: bool,
}

pub struct Assessor<'a> {
    pub shared: &'a Shared,
    pub plan: &'a Plan,
    pub object: &'a Object<Seen>,
    pub inputs: &'a Inputs,
    /// Needed if a rule nudges.
    pub key: Option<&'a DigestKey>,
    pub found: Assessment,
}

/// The rules of `plan` that cover the object `id`, and whether more might, if Marline could watch namespaces.
pub fn covering<'a>(shared: &Shared, plan: &'a Plan, id: &Id) -> Result<(Vec<&'a Rule>, bool), Failure> {
    let is_narrowed = plan.rules.iter().any(|rule| plan.is_narrowed(rule));
    let namespace =
        if is_narrowed { shared.look_up(&namespaces().kind.id("", &id.namespace))? } else { Lookup::Missing };
    let covers = |rule: &&Rule| {
        !plan.is_narrowed(rule)
            || matches!(&namespace, Lookup::Found(found) if rule.spec.covers(Some(&found.meta.labels)))
    };
    Ok((plan.rules.iter().filter(covers).collect(), matches!(namespace, Lookup::Unknown)))
}

pub fn names(rules: &[&Rule]) -> Names {
    rules.iter().map(|rule| rule.id.name.clone()).collect()
}

impl Assessor<'_> {
    /// Follows the references that Kong and the covering `rules` find in `seen`.
    pub fn assess(mut self, seen: &Seen, rules: &[&Rule]) -> Result<Assessment, Failure> {
        if seen.is_too_large {
            let cause =
                format_args!("it has more than {LIMIT} references, so none of them is watched or protected");
            self.report(Reason::InvalidInput.because(cause), rules);
            return Ok(self.found);
        }
        self.follow_kong(&seen.kong, rules)?;
        for (n, references) in seen.references.iter().enumerate() {
            let rules: Vec<_> = rules.iter().copied().filter(|rule| rule.paths == n).collect();
            for reference in references.iter().filter(|_| !rules.is_empty()) {
                let Reference { field, target, key, optional, role } = &**reference;
                if let Err(problem) = reference.check() {
                    self.report(problem, &rules);
                    continue;
                }
                let followed = match role {
                    Role::Secret => self.read(target, key.clone(), *optional, &rules),
                    _ => self.reach(target, *role, *optional, &rules)?,
                };
                if let Some(why) = followed.err().filter(|_| !optional) {
                    self.report(why.problem(target, key.as_deref().unwrap_or_default()).at(field), &rules);
                }
            }
        }
        Ok(self.found)
    }

    fn follow_kong(&mut self, kong: &marline_kong::Object, rules: &[&Rule]) -> Result<(), Failure> {
        let problems = kong.problems(&|id| self.inputs.get(id));
        kong.violations().iter().cloned().chain(problems).for_each(|problem| self.report(problem, rules));
        'references: for reference in kong.references() {
            for target in &reference.targets {
                if target.is_secret() {
                    self.read(target, reference.key.as_deref().map(Arc::from), false, rules).ok();
                    continue 'references;
                }
                match self.reach(target, Role::Plugin, false, rules)? {
                    Err(Unresolved::NoSource) => continue,
                    Err(why @ Unresolved::OutOfScope) => {
                        self.report(why.problem(target, "").at(&reference.field), rules);
                    }
                    Err(_) => {
                        let cause = format_args!(
                            "no ReferenceGrant lets it use {target}, so Kong serves requests without that plugin"
                        );
                        self.report(Reason::NotGranted.because(cause).at(&reference.field), rules);
                    }
                    Ok(()) => {}
                }
                continue 'references;
            }
            self.report(reference.missing(), rules);
        }
        Ok(())
    }

    /// Follows a reference to `key` of the Secret `target`, or to all of it.
    fn read(
        &mut self,
        target: &Id,
        key: Option<Arc<str>>,
        optional: bool,
        rules: &[&Rule],
    ) -> Result<(), Unresolved> {
        let secret = self.inputs.get(target);
        if let Some(digest_key) = self.key.filter(|_| rules.iter().any(|rule| rule.spec.nudge)) {
            let input = Input::new(target, key.as_deref().unwrap_or(Input::ALL));
            // Under another key every input has another number, which makes it a new reference.
            let name = format!("{} {}", digest_key.id(), String::from(input.clone()));
            let digest =
                secret.as_ref().ok().and_then(|secret| input.digest(digest_key, secret.values.as_ref()?));
            let reading = match digest {
                _ if matches!(secret, Err(Unresolved::NotGranted | Unresolved::OutOfScope)) => {
                    Reading::Closed
                }
                None if !optional => Reading::Missing,
                // With the name, equal values in two Secrets do not show as equal.
                digest => Reading::Value(number(&format!("{name} {}", digest.unwrap_or_default()))),
            };
            self.found.readings.push((number(&name), reading, input));
        }
        let secret = secret?;
        let has = |key: &Arc<str>| secret.values.as_ref().is_some_and(|values| values.contains_key(&**key));
        if !optional {
            let required = credential_keys(&secret).filter(|_| self.plan.kong == Some(KongKind::Consumer));
            let required = required.unwrap_or_default().iter().map(|key| Arc::from(*key)).filter(has);
            for key in [key.clone().filter(has)].into_iter().chain(required.map(Some)) {
                self.claim(target, key, &secret.meta, rules);
            }
        }
        if key.as_ref().is_none_or(has) { Ok(()) } else { Err(Unresolved::NoKey) }
    }

    /// Follows a reference to an object that is not a Secret.
    fn reach(
        &mut self,
        target: &Id,
        role: Role,
        optional: bool,
        rules: &[&Rule],
    ) -> Result<Result<(), Unresolved>, Failure> {
        if !self.shared.runtime.client.reach.covers(&target.namespace) {
            return Ok(Err(Unresolved::OutOfScope));
        }
        let found = match self.shared.look_up(target)? {
            Lookup::Found(found) => Some(found),
            Lookup::Missing => None,
            Lookup::Unknown => {
                self.found.is_partial = true;
                return Ok(Ok(()));
            }
        };
        // Kong heeds only ReferenceGrants.
        let allowed = found
            .as_ref()
            .filter(|_| role != Role::Plugin)
            .and_then(|found| found.meta.annotation(ALLOW_NAMESPACES));
        if !self.shared.runtime.permits(&self.object.id.facet(Facet::Own), target, allowed) {
            return Ok(Err(Unresolved::NotGranted));
        }
        let Some(found) = found else {
            self.found.missing.push(target.clone());
            return Ok(Err(Unresolved::NoSource));
        };
        if role.is_guarded() && !optional {
            self.claim(target, None, &found.meta, rules);
        }
        Ok(Ok(()))
    }

    fn claim(&mut self, target: &Id, key: Option<Arc<str>>, meta: &Meta, rules: &[&Rule]) {
        let user = &self.object.meta;
        // A deletion in the foreground waits for what the object owns, so that must not wait for the object.
        let goes_first =
            user.is_deleting() && meta.owner_references.iter().any(|owner| owner.uid == user.uid);
        if rules.iter().any(|rule| rule.spec.protect) && Marks::are_allowed(meta) && !goes_first {
            self.found.unmarked.extend((!Marks::of(meta).cover(key.as_deref())).then(|| target.clone()));
            self.found.claims.push(Claim { target: target.clone(), key });
        }
    }

    fn report(&mut self, problem: Problem, rules: &[&Rule]) {
        match self.found.broken.iter_mut().find(|broken| broken.problem == problem) {
            Some(broken) => broken.rules = [&broken.rules[..], &names(rules)].concat().into(),
            None => self.found.broken.push(Broken { problem, rules: names(rules) }),
        }
    }
}
