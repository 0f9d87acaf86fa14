//! Walks a `forProvider` or a config with the operator's own walk, but past the first mistake.

use marline_api::{
    Json, JsonMap,
    form::{self, Field, Resolver, SecretReader},
    inputs::Inputs,
    managed::reference::{Choice, Decision},
    status::{Problem, Reason},
};
use marline_refs::Id;

use crate::reference::Reference;

/// Part of a spec: `values`, which stand at `path` in `owner`.
pub struct Form<'a> {
    pub owner: &'a Id,
    pub path: &'a str,
    pub fields: &'a [Field],
    pub values: &'a Json,
}

impl Form<'_> {
    /// Every reference in it.
    pub fn references(&self) -> Vec<Reference> {
        let mut finder = Finder::default();
        // `arguments` meets the same problem, and reports it.
        self.collect(&mut finder).ok();
        // The walk tells the field of a Secret reference only when that fails.
        for (n, reference) in
            finder.found.iter_mut().enumerate().filter(|(_, found)| found.target.is_secret())
        {
            let failure = self.collect(&mut Finder { fail_at: Some(n), found: Vec::new() }).err();
            reference.field = failure.and_then(|problem| problem.field).unwrap_or_default();
        }
        finder.found
    }

    /// Its arguments, with a placeholder for each value that `inputs` lack.
    pub fn arguments(&self, inputs: &Inputs) -> Result<JsonMap, Problem> {
        self.collect(&mut Lenient(SecretReader::new(inputs)))
    }

    fn collect(&self, resolver: &mut impl Resolver) -> Result<JsonMap, Problem> {
        form::collect(self.owner, self.path, self.fields, self.values, resolver)
    }
}

/// Whether `problem` is that a reference leads nowhere, which is judged for all kinds alike.
pub fn is_unresolved(problem: &Problem) -> bool {
    matches!(problem.reason, Reason::SourceNotFound | Reason::KeyNotFound | Reason::NotGranted)
}

#[derive(Default)]
struct Finder {
    found: Vec<Reference>,
    fail_at: Option<usize>,
}

impl Resolver for Finder {
    fn secret(&mut self, source: Id, key: Option<&str>) -> Result<Json, Problem> {
        if self.fail_at == Some(self.found.len()) {
            return Err(Reason::Waiting.because(""));
        }
        self.found.push(Reference { waits: true, ..Reference::new("", source, key) });
        Ok(true.into())
    }

    fn resources(&mut self, path: &str, choice: Choice) -> Result<Option<Json>, Problem> {
        let parent = path.strip_suffix(&choice.field.name).unwrap_or_default();
        match choice.decide() {
            Decision::Given(_) => {}
            Decision::Named => self.found.extend(choice.named().map(|(target, policy)| {
                let reference =
                    Reference::new(format!("{parent}{}", choice.field.resource_ref()), target, None);
                Reference { optional: policy.is_optional(), waits: !policy.is_optional(), ..reference }
            })),
            Decision::Selected(selector) => self.found.push(Reference {
                selector: Some(selector.match_labels.clone()),
                optional: selector.policy.is_optional(),
                ..Reference::new(
                    format!("{parent}{}", choice.field.selector()),
                    choice.candidates(selector),
                    None,
                )
            }),
        }
        Ok(None)
    }
}

struct Lenient<'a>(SecretReader<'a>);

impl Resolver for Lenient<'_> {
    fn secret(&mut self, source: Id, key: Option<&str>) -> Result<Json, Problem> {
        match self.0.read(&source, key) {
            Err(problem) if is_unresolved(&problem) => Ok(true.into()),
            outcome => outcome,
        }
    }

    fn resources(&mut self, _: &str, choice: Choice) -> Result<Option<Json>, Problem> {
        Ok(if let Decision::Given(value) = choice.decide() { value.cloned() } else { Some(true.into()) })
    }
}
