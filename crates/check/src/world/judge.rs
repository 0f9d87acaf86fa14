//! What the controllers would make of the objects.

use std::collections::HashSet;

use marline_api::{
    inputs::{Inputs, Unresolved},
    output::Output,
    status::Problem,
    templated_secret::Engine,
};
use marline_manifest::{Mark, in_parallel};
use marline_refs::Id;

use super::World;
use crate::{
    Code, Finding,
    flow::Flow,
    form::is_unresolved,
    object::{Object, Role},
    source::Target,
    template::{self, QuickFirst},
};

/// The most bytes that all templates together may give. By default etcd holds 2 GiB of everything.
const OUTPUT_LIMIT: usize = 512 << 20;

/// What came of a check.
#[derive(Default)]
pub struct Report {
    /// What is wrong with the objects.
    pub findings: Vec<Finding>,
    /// The Secrets that the templates give, in the order of the templates, if their values are needed.
    pub secrets: Vec<Output>,
    /// How many objects were checked.
    pub checked: usize,
    /// How many were of a kind that is not known.
    pub skipped: usize,
}

impl World {
    /// Follows every reference, and renders with `engine` every template whose sources are known.
    pub fn judge(&mut self, engine: &mut dyn Engine) -> Report {
        let (order, mut findings) = Flow::new(self, &self.writers).order();
        let (mut secrets, mut size) = (Vec::new(), 0);
        let references = self.objects.iter().flat_map(|object| &object.references);
        let read: HashSet<&Id> = references.flat_map(|reference| reference.targets()).collect();
        for n in order {
            let object = &self.objects[n];
            let Role::Template(templated) = &object.role else { continue };
            match templated.render(object, self, &mut QuickFirst(engine)) {
                Ok(output) if self.writers.get(&output.id) == Some(&n) => {
                    size += output.data.values().map(Vec::len).sum::<usize>();
                    if size > OUTPUT_LIMIT {
                        let message = format!(
                            "the templates give more than the limit of {} MiB in all, so this one and the \
                             rest are not rendered; take fewer files at a time",
                            OUTPUT_LIMIT >> 20
                        );
                        findings.push(object.finding("spec", Mark::Key, Code::Unreadable, message));
                        break;
                    }
                    if read.contains(&output.id) {
                        self.targets.insert(output.id.clone(), template::written(&output));
                    }
                    if self.options.needs_values && object.is_sound() {
                        secrets.push((n, output));
                    }
                }
                Ok(_) => {}
                Err(found) => {
                    findings.extend(found.into_iter().filter(|finding| !object.is_told(&finding.field)))
                }
            }
        }
        findings.extend(in_parallel(&self.objects, |object| self.verdicts(object)).into_iter().flatten());
        findings.append(&mut self.findings);
        secrets.sort_by_key(|(n, _)| *n);
        let checked = self.objects.iter().filter(|object| object.is_checked).count();
        Report {
            findings,
            secrets: secrets.into_iter().map(|(_, secret)| secret).collect(),
            checked,
            skipped: self.objects.len() - checked,
        }
    }

    /// The sources of `object` for which `keep` holds. The others count as absent.
    pub(crate) fn inputs(&self, object: &Object, keep: impl Fn(&Target) -> bool) -> Inputs {
        let sources = object.references.iter().filter_map(|reference| {
            let source = match reference.follow(object, self) {
                Ok(target) => Ok(keep(target).then(|| target.source.clone())?),
                Err(why) => Err(why),
            };
            Some((reference.target.clone(), source))
        });
        sources.collect()
    }

    fn verdicts(&self, object: &Object) -> Vec<Finding> {
        let references = object.references.iter().filter_map(|reference| reference.judge(object, self));
        let problems = self.problems(object).into_iter().filter(|problem| !is_unresolved(problem));
        let problems = problems.map(|problem| object.problem(problem, Mark::Value));
        let problems = problems.filter(|finding| !object.is_told(&finding.field));
        let warnings = match &object.role {
            Role::Managed(managed) => managed.warnings(object, &self.inputs(object, |it| it.has_values)),
            _ => Vec::new(),
        };
        let warnings = warnings.into_iter().map(|problem| object.warning(problem));
        object.findings.iter().cloned().chain(references).chain(problems).chain(warnings).collect()
    }

    /// What is wrong with the values that `object` reads, as far as they are known.
    fn problems(&self, object: &Object) -> Vec<Problem> {
        let inputs = || self.inputs(object, |target| target.has_values);
        match &object.role {
            Role::Managed(managed) => managed.problems(object, &inputs()),
            Role::Config(spec, catalog) => {
                // What lies with the operator is not known here.
                let settings = spec.settings(&object.id, catalog, &inputs(), |_| Ok("{}".to_owned()));
                settings.err().into_iter().collect()
            }
            Role::Kong(kong) => {
                let secret = |id: &Id| self.target(id).filter(|target| target.has_values);
                let mut problems =
                    kong.problems(&|id| Ok(secret(id).ok_or(Unresolved::NoSource)?.source.clone()));
                // A patch may go where an earlier one, whose value is not known, has made room.
                if problems.iter().any(is_unresolved) {
                    problems.retain(|problem| {
                        !problem.field.as_ref().is_some_and(|field| field.ends_with(".path"))
                    });
                }
                problems
            }
            _ => Vec::new(),
        }
    }
}
