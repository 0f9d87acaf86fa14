//! What an object names.

use marline_api::{
    inputs::Unresolved,
    status::{Problem, Reason},
};
use marline_refs::Id;

use crate::{KongKind, PLUGINS};

/// One reference to a Secret or a plugin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The field that holds it, such as `configPatches[0].valueFrom.secretKeyRef`.
    pub field: String,
    /// What it may mean, never empty. The first that exists is the target.
    pub targets: Vec<Id>,
    /// The key that is read, unless the whole target is.
    pub key: Option<String>,
}

impl Reference {
    /// The plugins in `annotation`, the value of [`PLUGINS`] on an object in `namespace`.
    ///
    /// A name of the form `namespace:name` gives a target in that namespace. Kong follows it only with a
    /// ReferenceGrant, which is for the caller to check.
    pub fn attached(namespace: &str, annotation: &str) -> impl Iterator<Item = Self> {
        let names = annotation.split(',').map(str::trim).filter(|name| !name.is_empty());
        names.map(move |name| {
            let (namespace, name) = match name.split_once(':') {
                Some((other, name)) if !other.trim().is_empty() => (other.trim(), name.trim()),
                Some((_, name)) => (namespace, name.trim()),
                None => (namespace, name),
            };
            let targets = vec![
                KongKind::Plugin.kind().id(namespace, name),
                KongKind::ClusterPlugin.kind().id("", name),
            ];
            Self { field: format!("metadata.annotations[{PLUGINS}]"), targets, key: None }
        })
    }

    /// The problem when none of the targets exists.
    pub fn missing(&self) -> Problem {
        let problem = match &self.targets[..] {
            [plugin, cluster_plugin] => Reason::SourceNotFound.because(format_args!(
                "neither {plugin} nor {cluster_plugin} exists, so Kong serves requests without that plugin"
            )),
            targets => Unresolved::NoSource.problem(&targets[0], ""),
        };
        problem.at(&self.field)
    }
}
