//! Which providers the inputs need. Loading them is for the caller.

use std::collections::BTreeSet;

use marline_api::{
    inputs::Inputs,
    mapping::Mapping,
    provider::{self, Spec},
    status::Problem,
};
use marline_manifest::{Document, Mark};
use serde::Deserialize;

use crate::{Code, Finding, form::is_unresolved, kinds::kind_of, object::Object, source};

/// The domains that a provider's groups are in, unless a Provider says otherwise.
const DOMAINS: [&str; 3] = [".marline.dev", ".crossplane.io", ".upbound.io"];

/// A Provider among the inputs.
pub struct Declared<'a> {
    document: &'a Document,
    /// Its spec.
    pub spec: Spec,
    mapping: Result<String, Problem>,
}

impl Declared<'_> {
    /// Its mapping, or why there is none.
    pub fn mapping(&self) -> Result<Mapping, Box<Finding>> {
        match self.mapping.clone().and_then(|text| Mapping::parse(&text)) {
            Ok(mapping) => Ok(mapping),
            Err(problem) if is_unresolved(&problem) => {
                Err(Box::new(self.unchecked("spec.mapping", "its mapping is not among the inputs")))
            }
            // The parser goes on to quote the mapping.
            Err(problem) => {
                let cause = problem.cause.lines().next().unwrap_or_default().to_owned();
                Err(Box::new(self.refused(Problem { cause, ..problem })))
            }
        }
    }

    /// The operator would not serve it.
    pub fn refused(&self, problem: Problem) -> Finding {
        self.about(Finding::of(self.document, problem, Mark::Name))
    }

    /// Its kinds cannot be known here, `because` of its `field`.
    pub fn unchecked(&self, field: &str, because: impl std::fmt::Display) -> Finding {
        let message = format!("the schemas of its kinds are not checked: {because}");
        self.about(Finding::at(self.document, field, Mark::Name, Code::Unchecked, message).lenient())
    }

    fn about(&self, finding: Finding) -> Finding {
        finding.about(provider::resource().kind.id("", self.document.name()))
    }
}

/// The Providers among `documents`. Those that name no namespace are in `namespace`.
pub fn declared_providers<'a>(documents: &'a [Document], namespace: &str) -> Vec<Declared<'a>> {
    let providers = documents.iter().filter(|document| {
        document.kind() == "Provider" && kind_of(&document.value).0 == provider::resource().kind
    });
    let declare = |document: &'a Document| {
        let spec = Spec::deserialize(&document.value["spec"]).ok().filter(|spec| !spec.source.is_empty())?;
        let sources = spec.edges().into_iter().filter_map(|edge| {
            let map = documents.iter().rfind(|map| {
                let within = map.value["metadata"]["namespace"].as_str().unwrap_or(namespace);
                map.name() == &*edge.target.name
                    && kind_of(&map.value).0.id(within, map.name()) == edge.target
            })?;
            let mut object = Object::new(map.clone(), edge.target.clone(), &map.value["metadata"]);
            Some((edge.target, Ok(source::read(&mut object, &map.value).source)))
        });
        Some(Declared { document, mapping: spec.mapping_text(&Inputs::from_iter(sources)), spec })
    };
    providers.filter_map(declare).collect()
}

/// The API groups among `documents` that a provider may serve, each in its cluster-scoped form.
pub fn provider_groups(documents: &[Document]) -> BTreeSet<String> {
    let versions: BTreeSet<_> = documents.iter().map(Document::api_version).collect();
    let groups = versions.into_iter().filter_map(|version| Some(version.split_once('/')?.0));
    let groups = groups.filter(|group| DOMAINS.iter().any(|domain| group.ends_with(domain)));
    groups.map(|group| group.replacen(".m.", ".", 1)).collect()
}
