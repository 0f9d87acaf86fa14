//! One document, in the small form that is kept of it.

use std::sync::Arc;

use marline_api::{
    Json, JsonMap,
    catalog::Catalog,
    config,
    meta::{Meta, Strings},
    status::Problem,
};
use marline_manifest::{Document, Mark};
use marline_refs::{Grant, Id};
use serde::Deserialize;

use crate::{Code, Finding, managed::Managed, reference::Reference, source::Target, template::Templated};

/// How many of an object's findings a later one is compared with.
const TOLD: usize = 100;

pub struct Object {
    /// It only gives places: its value has been taken.
    pub document: Document,
    pub id: Id,
    pub meta: Meta,
    pub role: Role,
    /// Whether anything about it is checked.
    pub is_checked: bool,
    pub references: Vec<Reference>,
    /// The Secret that it will write.
    pub output: Option<(Id, Target)>,
    /// What is wrong with it by itself.
    pub findings: Vec<Finding>,
}

/// What is left to do with an object once all are known.
pub enum Role {
    None,
    Source(Target),
    Grant(Grant),
    Template(Box<Templated>),
    Managed(Box<Managed>),
    Config(Box<config::Spec>, Arc<Catalog>),
    Kong(marline_kong::Object),
}

impl Object {
    pub fn new(document: Document, id: Id, metadata: &Json) -> Self {
        let (meta, role) = (meta(&id, metadata), Role::None);
        Self {
            document,
            id,
            meta,
            role,
            is_checked: false,
            references: Vec::new(),
            output: None,
            findings: Vec::new(),
        }
    }

    pub fn finding(&self, field: &str, mark: Mark, code: Code, message: impl ToString) -> Finding {
        Finding::at(&self.document, field, mark, code, message).about(&self.id)
    }

    pub fn problem(&self, problem: Problem, mark: Mark) -> Finding {
        Finding::of(&self.document, problem, mark).about(&self.id)
    }

    pub fn error(&mut self, field: &str, mark: Mark, code: Code, message: impl ToString) {
        self.findings.push(self.finding(field, mark, code, message));
    }

    /// Records `problem`, unless the schema has already objected to its field.
    pub fn refuse(&mut self, problem: Problem) {
        let finding = self.problem(problem, Mark::Value);
        if !self.is_told(&finding.field) {
            self.findings.push(finding);
        }
    }

    /// `problem` as a warning.
    pub fn warning(&self, problem: Problem) -> Finding {
        let code = problem.event.map_or(Code::Reason(problem.reason), Code::Event);
        Finding { code, ..self.problem(problem, Mark::Key) }.lenient()
    }

    /// Records each of `problems` as a warning, unless its field has an error already.
    pub fn warn(&mut self, problems: Vec<Problem>) {
        for problem in problems {
            let warning = self.warning(problem);
            let is_refused = |told: &Finding| told.is_error() && told.field == warning.field;
            if !self.is_told(&warning.field) && !self.findings.iter().take(TOLD).any(is_refused) {
                self.findings.push(warning);
            }
        }
    }

    /// Whether the API server would refuse `field` or a part of it, so that all else is a consequence.
    pub fn is_told(&self, field: &str) -> bool {
        // The operator writes `data[key]` for the server's `data.key`.
        let dotted = |field: &str| field.replace('[', ".").replace(']', "") + ".";
        let mut refused =
            self.findings.iter().take(TOLD).filter(|finding| finding.code == Code::InvalidField);
        refused.any(|finding| dotted(&finding.field).starts_with(&dotted(field)))
    }

    pub fn is_sound(&self) -> bool {
        !self.findings.iter().any(Finding::is_error)
    }
}

/// Takes what it can of `metadata`, which may be of any form.
pub fn meta(id: &Id, metadata: &Json) -> Meta {
    let strings = |field: &str| -> Strings {
        let entries = metadata[field].as_object().into_iter().flat_map(JsonMap::iter);
        entries.map(|(key, value)| (key.clone(), value.as_str().unwrap_or_default().to_owned())).collect()
    };
    Meta {
        name: id.name.to_string(),
        namespace: id.namespace.to_string(),
        labels: strings("labels"),
        annotations: strings("annotations"),
        owner_references: metadata
            .get("ownerReferences")
            .and_then(|all| Vec::deserialize(all).ok())
            .unwrap_or_default(),
        ..Meta::default()
    }
}
