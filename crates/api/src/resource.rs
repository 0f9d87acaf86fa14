//! Where a kind lives on the API server.

use marline_refs::{Facet, Id, Kind};

use crate::Json;

/// Whether the objects of a kind live in namespaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// They do not.
    Cluster,
    /// They do.
    Namespaced,
}

impl Scope {
    /// Both scopes.
    pub const BOTH: [Self; 2] = [Self::Cluster, Self::Namespaced];

    /// The scope of the object `id`.
    pub fn of(id: &Id) -> Self {
        if id.is_namespaced() { Self::Namespaced } else { Self::Cluster }
    }
}

/// One version of a kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    /// The group and kind.
    pub kind: Kind,
    /// The API version, without the group.
    pub version: String,
    /// The name in request paths.
    pub plural: String,
    /// The other name that kubectl takes.
    pub singular: String,
    /// Whether its objects live in namespaces.
    pub scope: Scope,
}

impl Resource {
    /// The kind `kind` of `api_version`, with the regular English plural.
    pub fn new(api_version: &str, kind: &str, scope: Scope) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self {
            kind: Kind::new(group, kind),
            version: version.to_owned(),
            plural: plural(kind),
            singular: kind.to_lowercase(),
            scope,
        }
    }

    /// A served version of the kind that the CustomResourceDefinition `crd` defines, the stored one if possible.
    pub fn of_crd(crd: &Json) -> Option<Self> {
        let spec = &crd["spec"];
        let served = spec["versions"].as_array()?.iter().filter(|version| version["served"] == true);
        Some(Self {
            kind: Kind::new(spec["group"].as_str()?, spec["names"]["kind"].as_str()?),
            version: served.max_by_key(|version| version["storage"] == true)?["name"].as_str()?.to_owned(),
            plural: spec["names"]["plural"].as_str()?.to_owned(),
            singular: spec["names"]["singular"].as_str()?.to_owned(),
            scope: if spec["scope"] == "Cluster" { Scope::Cluster } else { Scope::Namespaced },
        })
    }

    /// Secrets.
    pub fn secrets() -> Self {
        Self::new("v1", "Secret", Scope::Namespaced)
    }

    /// ConfigMaps.
    pub fn config_maps() -> Self {
        Self::new("v1", "ConfigMap", Scope::Namespaced)
    }

    /// Whichever of those two `kind` is.
    pub fn of_sources(kind: &Kind) -> Self {
        if kind == Kind::secret() { Self::secrets() } else { Self::config_maps() }
    }

    /// CustomResourceDefinitions.
    pub fn crds() -> Self {
        Self::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", Scope::Cluster)
    }

    /// This version of the kind, with its objects in the role `facet`.
    pub fn facet(self, facet: Facet) -> Self {
        Self { kind: self.kind.facet(facet), ..self }
    }

    /// The `apiVersion` of its objects.
    pub fn api_version(&self) -> String {
        match &*self.kind.group {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// The CustomResourceDefinition that would define it.
    pub fn crd(&self) -> Id {
        Self::crds().kind.id("", &format!("{}.{}", self.plural, self.kind.group))
    }

    /// The path of its objects in `namespace`, or of all of them if that is empty.
    pub fn collection(&self, namespace: &str) -> String {
        let root = if self.kind.group.is_empty() { "api" } else { "apis" };
        let within = if namespace.is_empty() { "" } else { "/namespaces/" };
        format!("/{root}/{}{within}{namespace}/{}", self.api_version(), self.plural)
    }

    /// The path of one object.
    pub fn path(&self, id: &Id) -> String {
        format!("{}/{}", self.collection(&id.namespace), id.name)
    }
}

fn plural(kind: &str) -> String {
    let word = kind.to_lowercase();
    let ends = |endings: &[&str]| endings.iter().any(|ending| word.ends_with(ending));
    if ends(&["ss", "us", "ias", "x", "z", "ch", "sh"]) {
        word + "es"
    } else if ends(&["s"]) {
        word
    } else if ends(&["y"]) && !ends(&["ay", "ey", "oy", "uy"]) {
        format!("{}ies", &word[..word.len() - 1])
    } else {
        word + "s"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plurals_are_english() {
        let plurals = ["Role", "Policy", "PrivateKey", "Address", "Alias", "DefaultPrivileges"].map(plural);
        assert_eq!(
            plurals,
            ["roles", "policies", "privatekeys", "addresses", "aliases", "defaultprivileges"]
        );
    }
}
