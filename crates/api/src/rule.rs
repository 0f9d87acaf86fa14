//! ReferenceRule: brings the objects of another controller's kind into the graph.
//!
//! [`Spec::paths`] says where that kind has references, [`Paths::references`] reads them from an object,
//! a [`Baseline`] tells when the object needs a nudge, and [`Marks`] say what may not be deleted.

mod baseline;
mod marks;
mod path;
mod paths;
mod reference;
mod selector;

use std::collections::BTreeMap;

use marline_refs::Kind;
use serde::Deserialize;

use self::path::Path;
pub use self::{
    baseline::{Baseline, NUDGE, Nudge, Reading},
    marks::{IN_USE, Marks, PROTECT},
    paths::{Installed, Paths},
    reference::{Reference, Role},
    selector::Selector,
};
use crate::{
    Json,
    meta::Strings,
    resource::{Resource, Scope},
    status::{Problem, Reason},
};

/// Where ReferenceRules live.
pub fn resource() -> Resource {
    Resource::new("marline.dev/v1alpha1", "ReferenceRule", Scope::Cluster)
}

/// The spec of a ReferenceRule.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The kind whose objects it covers.
    pub target: Kind,
    /// Whether an object is annotated when a value that it refers to changes.
    #[serde(default)]
    pub nudge: bool,
    /// Whether what an object refers to is kept from being deleted.
    #[serde(default)]
    pub protect: bool,
    /// The namespaces whose objects it covers; all by default.
    #[serde(default)]
    pub namespace_selector: Selector,
    #[serde(default)]
    paths: Vec<String>,
    #[serde(default)]
    ignore_paths: Vec<String>,
}

impl Spec {
    /// Checks the target, and the paths against its CRD unless it has none.
    pub fn check(&self, crd: Option<&Json>) -> Result<(), Problem> {
        if self.target == *Kind::secret() {
            return Err(Reason::InvalidInput
                .because("a Secret has values, not references")
                .at("spec.target"));
        }
        for (field, texts) in [("paths", &self.paths), ("ignorePaths", &self.ignore_paths)] {
            for (n, text) in texts.iter().enumerate() {
                Path::parse(text)
                    .and_then(|path| crd.and_then(schema).map_or(Ok(()), |schema| path.check(schema)))
                    .map_err(|cause| {
                        Reason::InvalidInput.because(cause).at(format_args!("spec.{field}[{n}]"))
                    })?;
            }
        }
        Ok(())
    }

    /// Where the target's objects have references, given its CRD unless it has none. A path that fails the
    /// [check](Self::check) finds nothing, and the others still count.
    pub fn paths(&self, crd: Option<&Json>) -> Paths {
        let parse = |texts: &[String]| texts.iter().filter_map(|text| Path::parse(text).ok()).collect();
        Paths::new(&self.target.group, crd.and_then(schema), parse(&self.paths), parse(&self.ignore_paths))
    }

    /// Whether it covers the objects of a namespace with those `labels`, or with `None` those in none.
    pub fn covers(&self, labels: Option<&Strings>) -> bool {
        labels.is_none_or(|labels| self.namespace_selector.matches(labels))
    }

    /// The verbs that the operator needs on each kind, Secrets aside, given the `related` kinds that the
    /// target's references lead to.
    pub fn rights<'a>(
        &'a self,
        related: impl IntoIterator<Item = (Role, &'a Kind)>,
    ) -> BTreeMap<Kind, &'static [&'static str]> {
        let related = related.into_iter().map(|(role, kind)| (kind, self.protect && role.is_guarded()));
        let mut kinds: Vec<_> = related.chain([(&self.target, self.nudge)]).collect();
        // A kind may be there twice, and the last entry counts.
        kinds.sort();
        let verbs = |is_patched| &["get", "list", "watch", "patch"][..3 + usize::from(is_patched)];
        kinds.into_iter().map(|(kind, is_patched)| (kind.clone(), verbs(is_patched))).collect()
    }
}

/// The schema of the version of `crd` that Marline reads.
fn schema(crd: &Json) -> Option<&Json> {
    let versions = crd["spec"]["versions"].as_array()?.iter().filter(|version| version["served"] == true);
    versions.max_by_key(|version| version["storage"] == true)?.pointer("/schema/openAPIV3Schema")
}

#[cfg(test)]
mod tests;
