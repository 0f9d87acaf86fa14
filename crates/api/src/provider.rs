//! Provider: which outside system to serve, and which of its resource types.

use marline_refs::{Access, Edge, Id, Stamp};
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::{
    inputs::Inputs,
    mapping::Mapping,
    resource::{Resource, Scope},
    status::{Problem, Reason},
};

/// Where Providers live.
pub fn resource() -> Resource {
    Resource::new("marline.dev/v1alpha1", "Provider", Scope::Cluster)
}

/// The spec of a Provider.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// The provider's address, such as `cyrilgdn/postgresql`.
    pub source: String,
    /// Its exact version.
    pub version: String,
    /// The resource types to serve; `*` stands for any text.
    pub resources: Vec<String>,
    /// The API group, in place of the mapping's.
    pub group: Option<String>,
    /// Variables for the provider's processes.
    pub env: Vec<Variable>,
    /// The settings that a namespaced ProviderConfig may use, in place of the mapping's.
    pub tenant_settings: Option<Vec<String>>,
    /// A network mirror to download from, in place of the source's registry.
    pub mirror: Option<String>,
    /// The checksum that a downloaded package must have.
    pub checksum: Option<String>,
    mapping: Option<MappingRef>,
}

/// An environment variable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Variable {
    /// Its name.
    pub name: String,
    /// Its value.
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
struct MappingRef {
    namespace: String,
    name: String,
    #[serde(default = "MappingRef::default_key")]
    key: String,
}

impl MappingRef {
    /// The CRD's default, for a Provider that is read from a file.
    fn default_key() -> String {
        "mapping.yaml".to_owned()
    }

    fn id(&self) -> Id {
        Resource::config_maps().kind.id(&self.namespace, &self.name)
    }
}

impl Spec {
    /// A spec for those `resources` of a provider, with nothing else set.
    pub fn new(source: &str, version: &str, resources: Vec<String>) -> Self {
        Self { source: source.to_owned(), version: version.to_owned(), resources, ..Self::default() }
    }

    /// The ConfigMap with its mapping, if it has one.
    pub fn edges(&self) -> Vec<Edge> {
        self.mapping.iter().map(|mapping| Access::Reads.to(mapping.id())).collect()
    }

    /// The provider's type: the last part of its source.
    pub fn provider_type(&self) -> String {
        self.source.rsplit('/').next().unwrap_or_default().to_lowercase()
    }

    /// The name of the driver, if it is one of Marline's own.
    pub fn builtin(&self) -> Option<&str> {
        self.source.strip_prefix("builtin/")
    }

    /// The text of the mapping that Marline ships for it; empty if there is none.
    pub fn shipped_mapping(&self) -> &'static str {
        match self.builtin() {
            Some("kafka") => include_str!("../mappings/kafka.yaml"),
            Some("kong") => include_str!("../mappings/kong.yaml"),
            _ => Mapping::shipped(&self.provider_type()),
        }
    }

    /// Whether the resource type `name` is to be served.
    pub fn wants(&self, name: &str) -> bool {
        self.resources.iter().any(|pattern| WildMatch::new(pattern).matches(name))
    }

    /// Checks that each entry of `resources` matches one of the types that the provider `offers`.
    pub fn check_resources(&self, offers: &[String]) -> Result<(), Problem> {
        for (n, pattern) in self.resources.iter().enumerate() {
            if !offers.iter().any(|name| WildMatch::new(pattern).matches(name)) {
                let cause = format!("{} {} has no resource type '{pattern}'", self.source, self.version);
                return Err(Reason::InvalidInput.because(cause).at(format_args!("spec.resources[{n}]")));
            }
        }
        Ok(())
    }

    /// The text of its mapping: the user's, else the one shipped for its type, else an empty one.
    pub fn mapping_text(&self, inputs: &Inputs) -> Result<String, Problem> {
        let Some(reference) = &self.mapping else {
            return Ok(self.shipped_mapping().to_owned());
        };
        let text = inputs.value(&reference.id(), &reference.key, &mut Stamp::default());
        let text = text.map_err(|why| why.problem(&reference.id(), &reference.key).at("spec.mapping"))?;
        Ok(String::from_utf8_lossy(text).into_owned())
    }
}
