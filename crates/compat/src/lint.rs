//! Finds badly declared references in a definition, and what the API server would refuse in it.

mod definition;
mod references;
mod rules;
mod structure;

use marline_validate::{Crd, Schema};

use crate::{
    Json,
    node::{Link, Node, join},
};

/// One fault in a definition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// The check that found it.
    pub check: Check,
    /// The version that has it; empty for the definition as a whole.
    pub version: String,
    /// The field of an object that it is about, or else of the definition.
    pub path: String,
    /// Where it stands in the definition.
    pub location: String,
    /// What is wrong, worded to follow the path.
    pub message: String,
}

/// The checks of [`lint`]. Users match on these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// A Secret reference passes without its name or key.
    OptionalNameOrKey,
    /// That of a cluster-scoped kind passes without a namespace.
    OptionalNamespace,
    /// Its name or key may be empty.
    EmptyAllowed,
    /// An object that only holds a Secret reference passes without it.
    HollowWrapper,
    /// Something is required under `initProvider`.
    RequiredInInitProvider,
    /// The API server would refuse the definition.
    InvalidDefinition,
}

impl Check {
    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::OptionalNameOrKey => "OptionalNameOrKey",
            Self::OptionalNamespace => "OptionalNamespace",
            Self::EmptyAllowed => "EmptyAllowed",
            Self::HollowWrapper => "HollowWrapper",
            Self::RequiredInInitProvider => "RequiredInInitProvider",
            Self::InvalidDefinition => "InvalidDefinition",
        }
    }
}

impl Finding {
    /// Whether it fails the lint, or only warns.
    pub fn is_error(&self) -> bool {
        self.check != Check::EmptyAllowed
    }

    fn invalid(location: &str, message: impl ToString) -> Self {
        let (path, location) = (location.into(), location.into());
        Self {
            check: Check::InvalidDefinition,
            version: String::new(),
            path,
            location,
            message: message.to_string(),
        }
    }
}

/// A schema as it was read, and as it was written.
type Place<'a> = Node<'a, (&'a Schema, &'a Json)>;

/// Collects the findings in one version.
struct Log<'a> {
    crd: &'a Crd,
    index: usize,
    findings: &'a mut Vec<Finding>,
}

impl Log<'_> {
    /// Notes something about the field at `at`, which shows at its `keyword`.
    fn note(&mut self, check: Check, at: &Place, keyword: &str, message: impl ToString) {
        let location = format!("spec.versions[{}].schema.openAPIV3Schema{}", self.index, at.location());
        self.findings.push(Finding {
            check,
            version: self.crd.versions[self.index].name.clone(),
            path: at.path(),
            location: if keyword.is_empty() { location } else { format!("{location}.{keyword}") },
            message: message.to_string(),
        });
    }

    /// Notes something about the field `name` of the object at `at`, which need not be declared.
    fn note_field(&mut self, check: Check, at: &Place, name: &str, keyword: &str, message: impl ToString) {
        self.note(check, at, keyword, message);
        if let Some(finding) = self.findings.last_mut() {
            finding.path = join(&finding.path, name);
        }
    }
}

/// Every fault in the CustomResourceDefinition `manifest`.
pub fn lint(manifest: &Json) -> Vec<Finding> {
    let crd = match Crd::parse(manifest) {
        Ok(crd) => crd,
        Err(problem) => return vec![Finding::invalid(&problem.path.to_string(), problem.message)],
    };
    let mut findings = definition::check(&crd, manifest);
    for (index, version) in crd.versions.iter().enumerate() {
        let written = &manifest["spec"]["versions"][index]["schema"]["openAPIV3Schema"];
        walk(
            &Place::root((&version.schema, written)),
            &mut Log { crd: &crd, index, findings: &mut findings },
        );
    }
    findings
}

fn walk(at: &Place, log: &mut Log) {
    structure::check(at, log);
    references::check(at, log);
    let (schema, written) = at.here;
    for (name, field) in &schema.properties {
        walk(&at.child(Link::Field(name), (field, &written["properties"][name])), log);
    }
    if let Some(items) = &schema.items {
        walk(&at.child(Link::Item, (items, &written["items"])), log);
    }
    if let Some(values) = schema.values() {
        walk(&at.child(Link::Entry, (values, &written["additionalProperties"])), log);
    }
}
