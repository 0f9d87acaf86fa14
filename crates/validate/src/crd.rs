//! A CustomResourceDefinition, and the steps in which the API server admits one of its objects.

use serde::{Deserialize, de::IgnoredAny};
use serde_path_to_error::Segment;

use crate::{
    Json, keywords, metadata,
    path::{Path, Step, Trail},
    problem::{Problem, ProblemKind},
    prune,
    rules::{self, Write},
    schema::{Schema, or_default},
};

const API_VERSION: &str = "apiextensions.k8s.io/v1";

/// Whether `object` says that it is a CustomResourceDefinition.
pub fn is_crd(object: &Json) -> bool {
    object["kind"] == "CustomResourceDefinition"
        && object["apiVersion"].as_str().is_some_and(|version| version.starts_with("apiextensions.k8s.io/"))
}

/// What a CustomResourceDefinition says about its objects.
#[derive(Clone, Debug, PartialEq)]
pub struct Crd {
    /// Its `metadata.name`.
    pub name: String,
    /// The API group.
    pub group: String,
    /// The kind of its objects.
    pub kind: String,
    /// The kind's name in URLs.
    pub plural: String,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
    /// Whether a webhook converts between versions. If not, only `apiVersion` changes.
    pub has_webhook: bool,
    /// Its versions, served or not.
    pub versions: Vec<Version>,
    /// The versions that objects have been stored in. Only a definition from a cluster knows.
    pub stored_versions: Vec<String>,
}

/// One version of a kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    /// Such as `v1beta1`.
    pub name: String,
    /// Whether the API server answers for it.
    pub served: bool,
    /// Whether objects are written to storage in it.
    pub storage: bool,
    /// Whether `status` is written apart from the rest.
    pub has_status: bool,
    /// Whether it has the `scale` subresource.
    pub has_scale: bool,
    /// The fields that a field selector may name.
    pub selectable: Vec<String>,
    /// The schema of its objects.
    pub schema: Schema,
}

impl Crd {
    /// Reads a definition. One that can be read may still be one that the API server refuses.
    pub fn parse(definition: &Json) -> Result<Self, Problem> {
        if definition["apiVersion"] != API_VERSION {
            let message = format!("must be {API_VERSION}; Kubernetes has served no other since 1.22");
            return Err(Problem::invalid(&Trail::Root.key("apiVersion"), message));
        }
        // Tracking the path doubles the cost, so only a failure is read again with it.
        let Definition { metadata, spec, status } = Definition::deserialize(definition)
            .or_else(|_| serde_path_to_error::deserialize(definition))
            .map_err(|error| {
                let steps = error.path().iter().filter_map(|segment| match segment {
                    Segment::Seq { index } => Some(Step::Index(*index)),
                    Segment::Map { key } => Some(Step::Key(key.clone())),
                    _ => None,
                });
                Problem {
                    path: Path(steps.collect()),
                    kind: ProblemKind::Invalid,
                    message: error.inner().to_string(),
                }
            })?;
        let version = |version: VersionSpec| Version {
            name: version.name,
            served: version.served,
            storage: version.storage,
            has_status: version.subresources.status.is_some(),
            has_scale: version.subresources.scale.is_some(),
            selectable: version.selectable_fields.into_iter().map(|field| field.json_path).collect(),
            schema: version.schema.root,
        };
        Ok(Self {
            name: metadata.name,
            group: spec.group,
            kind: spec.names.kind,
            plural: spec.names.plural,
            namespaced: matches!(spec.scope, Scope::Namespaced),
            has_webhook: definition["spec"]["conversion"]["strategy"] == "Webhook",
            versions: spec.versions.into_iter().map(version).collect(),
            stored_versions: status.stored_versions,
        })
    }

    /// The version called `name`.
    pub fn version(&self, name: &str) -> Option<&Version> {
        self.versions.iter().find(|version| version.name == name)
    }

    /// The version that objects are written to storage in.
    pub fn storage(&self) -> Option<&Version> {
        self.versions.iter().find(|version| version.storage)
    }
}

impl Version {
    /// Checks `object` as on a create, and leaves it as it would be stored: pruned and with its defaults.
    pub fn admit(&self, object: &mut Json) -> Vec<Problem> {
        self.write(object, Write::Create)
    }

    /// As [`Self::admit`], on a copy.
    pub fn check(&self, object: &Json) -> Vec<Problem> {
        self.admit(&mut object.clone())
    }

    /// Checks a stored `object`, status included, as on an update that changes nothing and is forgiven nothing.
    pub fn readmit(&self, object: &mut Json) -> Vec<Problem> {
        self.write(object, Write::Unchanged)
    }

    fn write(&self, object: &mut Json, write: Write) -> Vec<Problem> {
        let (root, mut problems) = (Trail::Root, Vec::new());
        prune::settle(&self.schema, object, &root, prune::Mode::RESOURCE, &mut problems);
        if write == Write::Create && self.has_status {
            object.as_object_mut().map(|object| object.remove("status"));
        }
        metadata::check(object, &root, &mut problems);
        if keywords::check(&self.schema, object, &root, &mut problems) {
            rules::check(&self.schema, object, &root, write, &mut problems);
        }
        problems
    }
}

#[derive(Deserialize)]
struct Definition {
    metadata: Metadata,
    spec: Spec,
    #[serde(default, deserialize_with = "or_default")]
    status: Status,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
}

#[derive(Deserialize)]
struct Spec {
    group: String,
    names: Names,
    scope: Scope,
    versions: Vec<VersionSpec>,
}

#[derive(Deserialize)]
struct Names {
    kind: String,
    plural: String,
}

#[derive(Deserialize)]
enum Scope {
    Namespaced,
    Cluster,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct VersionSpec {
    name: String,
    #[serde(default)]
    served: bool,
    #[serde(default)]
    storage: bool,
    schema: Validation,
    #[serde(default, deserialize_with = "or_default")]
    subresources: Subresources,
    #[serde(default, deserialize_with = "or_default")]
    selectable_fields: Vec<Selectable>,
}

#[derive(Deserialize)]
struct Validation {
    #[serde(rename = "openAPIV3Schema")]
    root: Schema,
}

#[derive(Default, Deserialize)]
struct Subresources {
    status: Option<IgnoredAny>,
    scale: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Selectable {
    json_path: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    #[serde(default, deserialize_with = "or_default")]
    stored_versions: Vec<String>,
}
