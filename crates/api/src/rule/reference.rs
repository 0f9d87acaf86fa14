//! One reference of another controller's object.

use std::sync::Arc;

use marline_refs::{Id, Kind};

use super::path::Found;
use crate::{
    Json, names,
    resource::Scope,
    status::{Problem, Reason},
};

/// What the target of a reference is to its owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Role {
    /// A Secret that it reads.
    Secret,
    /// The ProviderConfig or ClusterProviderConfig that it works through.
    Config,
    /// A Crossplane resource that it takes a value from.
    Resource,
    /// A plugin of Kong's that it has attached.
    Plugin,
}

/// A field that names another object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    /// The field, such as `spec.users[0].passwordSecretRef`.
    pub field: Box<str>,
    /// What it names. That need not exist, or even be a [valid name](Self::check).
    pub target: Id,
    /// The key of a Secret; without one, all of them.
    pub key: Option<Arc<str>>,
    /// Whether the owner can do without it.
    pub optional: bool,
    /// What the target is to the owner.
    pub role: Role,
}

impl Role {
    /// Whether a protecting rule keeps such a target from being deleted.
    pub fn is_guarded(self) -> bool {
        self != Self::Resource
    }
}

impl Reference {
    /// Checks that it could name something. What cannot is not quoted: it may be a value in the wrong field.
    pub fn check(&self) -> Result<(), Problem> {
        let part = if !names::is_dns_subdomain(&self.target.name) {
            "name"
        } else if self.target.is_namespaced() && !names::is_dns_label(&self.target.namespace) {
            "namespace"
        } else if self.key.as_ref().is_some_and(|key| !names::is_secret_key(key)) {
            "key"
        } else {
            return Ok(());
        };
        let cause = format_args!("the {part} is not one that a {} can have", self.target.kind.name);
        Err(Reason::InvalidInput.because(cause).at(&self.field))
    }

    /// Reads `name`, `namespace/name` or `{name, namespace, key, optional}`. There is none if it is left
    /// empty, or if only its controller knows the namespace.
    pub(super) fn to_secret(owner: &Id, found: Found) -> Option<Self> {
        let Found { field, name: holder, parent, value } = found;
        let (namespace, name, options) = match text(value) {
            Some(name) => {
                let beside = text(&parent[format!("{holder}space")])
                    .or(text(&parent["namespace"]).filter(|_| !owner.is_namespaced()));
                let (namespace, name) =
                    name.split_once('/').map_or((beside, name), |(namespace, name)| (Some(namespace), name));
                (namespace, name, parent)
            }
            None if text(&value["kind"]).is_some_and(|kind| kind != "Secret") => return None,
            None => (text(&value["namespace"]), text(&value["name"]).or(text(&value["secretName"]))?, value),
        };
        Some(Self {
            field: field.into(),
            target: within(owner, Kind::secret(), namespace, name)?,
            key: text(&value["key"]).map(Arc::from),
            optional: options["optional"] == true,
            role: Role::Secret,
        })
    }

    /// Reads Crossplane's `{name, namespace, policy}`.
    pub(super) fn to_object(owner: &Id, found: Found, role: Role, kind: &Kind, scope: Scope) -> Option<Self> {
        let (value, name) = (found.value, text(&found.value["name"])?);
        let target = match scope {
            Scope::Cluster => kind.id("", name),
            Scope::Namespaced => within(owner, kind, text(&value["namespace"]), name)?,
        };
        let optional = value["policy"]["resolution"] == "Optional";
        Some(Self { field: found.field.into(), target, key: None, optional, role })
    }
}

/// The namespaced object `name`, by default in the namespace of `owner`.
fn within(owner: &Id, kind: &Kind, namespace: Option<&str>, name: &str) -> Option<Id> {
    Some(kind.id(namespace.unwrap_or(&owner.namespace), name)).filter(Id::is_namespaced)
}

/// Go's controllers write a text that is not set as an empty one.
fn text(value: &Json) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}
