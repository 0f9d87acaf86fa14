//! How the graph names an object.

use std::{
    fmt,
    ops::Deref,
    sync::{Arc, LazyLock},
};

use serde::{Deserialize, Serialize};

/// An API group and kind. Versions are views of one object, so the graph ignores them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Kind {
    /// The API group; empty for the core group.
    pub group: Arc<str>,
    /// The kind, such as `Secret`.
    #[serde(rename = "kind")]
    pub name: Arc<str>,
    /// The role in which its objects stand in the graph.
    #[serde(skip)]
    pub facet: Facet,
}

/// One object can be a consumer in several roles, each with its own edges and its own queue. The target of
/// an edge is always the object itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Facet {
    /// The object itself.
    #[default]
    Own,
    /// Another controller's object, whose references are guarded.
    Guarded,
    /// An object that is copied to an outside system.
    Synced,
}

impl Kind {
    /// The kind `name` of `group`.
    pub fn new(group: &str, name: &str) -> Self {
        Self { group: group.into(), name: name.into(), facet: Facet::Own }
    }

    /// This kind in the role `facet`.
    pub fn facet(&self, facet: Facet) -> Self {
        Self { facet, ..self.clone() }
    }

    /// The core kind `ConfigMap`.
    pub fn config_map() -> &'static Self {
        static CONFIG_MAP: LazyLock<Kind> = LazyLock::new(|| Kind::new("", "ConfigMap"));
        &CONFIG_MAP
    }

    /// The core kind `Secret`.
    pub fn secret() -> &'static Self {
        static SECRET: LazyLock<Kind> = LazyLock::new(|| Kind::new("", "Secret"));
        &SECRET
    }

    /// The object of this kind with that name; `namespace` is empty at cluster scope.
    pub fn id(&self, namespace: &str, name: &str) -> Id {
        Id(Arc::new(IdParts { kind: self.clone(), namespace: namespace.into(), name: name.into() }))
    }
}

/// An object by kind, namespace and name. It holds no UID, so it survives a restore.
///
/// It is one word, since the graph, the queues and the caches each hold several for every object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Id(Arc<IdParts>);

/// What an [`Id`] consists of.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct IdParts {
    /// What sort of object it is.
    #[serde(flatten)]
    pub kind: Kind,
    /// Its namespace; empty at cluster scope.
    pub namespace: Arc<str>,
    /// Its name.
    pub name: Arc<str>,
}

impl Id {
    /// The Secret `namespace/name`.
    pub fn secret(namespace: &str, name: &str) -> Self {
        Kind::secret().id(namespace, name)
    }

    /// This object in the role `facet`.
    pub fn facet(&self, facet: Facet) -> Self {
        Self(Arc::new(IdParts { kind: self.kind.facet(facet), ..IdParts::clone(self) }))
    }

    /// Whether this names a Secret.
    pub fn is_secret(&self) -> bool {
        self.kind == *Kind::secret()
    }

    /// Whether the object lives in a namespace.
    pub fn is_namespaced(&self) -> bool {
        !self.namespace.is_empty()
    }
}

impl Deref for Id {
    type Target = IdParts;

    fn deref(&self) -> &IdParts {
        &self.0
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.is_namespaced() { "/" } else { "" };
        write!(f, "{} '{}{slash}{}'", self.kind.name, self.namespace, self.name)
    }
}
