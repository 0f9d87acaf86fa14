//! Where objects are looked up: in files, or in the cluster.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use marline_api::{
    Json,
    installation::Roster,
    names,
    resource::{Resource, Scope},
};
use marline_controllers::roster;
use marline_manifest::Document;
use marline_refs::{Id, Kind};
use marline_runtime::{Client, View};

use crate::options::Cluster;

pub enum Library {
    Files(Vec<Document>),
    Cluster(Client),
}

impl Library {
    /// The files at `paths`, or with none the cluster.
    pub async fn open(paths: &[PathBuf], cluster: &Cluster) -> Result<Self> {
        Ok(match paths {
            [] => Self::Cluster(Client::for_user(cluster.config().await?)?),
            _ => Self::Files(marline_manifest::read(paths).complete()?),
        })
    }

    /// Who serves what, if the cluster says.
    pub async fn roster(&self) -> Result<Option<Roster>> {
        Ok(match self {
            Self::Files(_) => None,
            Self::Cluster(client) => roster::read(client).await?,
        })
    }

    /// Every object of `resource`.
    pub async fn all(&self, resource: &Resource) -> Result<Vec<Json>> {
        let mut objects = Vec::new();
        match self {
            Self::Files(documents) => objects.extend(of_kind(documents, resource).cloned()),
            Self::Cluster(client) => {
                let note = |json: &[u8]| {
                    objects.extend(serde_json::from_slice::<Json>(json).ok());
                    false
                };
                client.any(&resource.collection(""), View::Whole, note).await?;
            }
        }
        Ok(objects)
    }

    /// The object `id` of `resource`. In a file, it need not say its namespace.
    pub async fn get(&self, resource: &Resource, id: &Id) -> Result<Option<Json>> {
        let is_it = |object: &&Json| {
            let namespace = object["metadata"]["namespace"].as_str();
            object["metadata"]["name"] == *id.name
                && namespace.is_none_or(|namespace| *namespace == *id.namespace)
        };
        Ok(match self {
            Self::Files(documents) => of_kind(documents, resource).find(is_it).cloned(),
            Self::Cluster(client) => client.get(&resource.path(id), View::Whole).await?,
        })
    }

    /// The CRD of `resource`.
    pub async fn crd(&self, resource: &Resource) -> Result<Option<Json>> {
        self.get(&Resource::crds(), &resource.crd()).await
    }

    /// Where `kind` lives or, if it is not known, will most likely live.
    pub async fn locate(&self, kind: &Kind) -> Result<Resource> {
        // In a role, `*` would stand for everything.
        let is_group = kind.group.is_empty() || names::is_dns_subdomain(&kind.group);
        ensure!(
            is_group && names::is_dns_label(&kind.name.to_lowercase()),
            "spec.target: this is no group and kind"
        );
        let found = match self {
            Self::Files(documents) => of_kind(documents, &Resource::crds())
                .filter_map(Resource::of_crd)
                .find(|defined| defined.kind == *kind),
            Self::Cluster(client) => client.discover(kind).await?,
        };
        Ok(found.unwrap_or_else(|| guess(kind)))
    }
}

/// `kind` with the regular plural, and the scope that gives the lesser rights.
pub fn guess(kind: &Kind) -> Resource {
    Resource::new(&format!("{}/v1", kind.group), &kind.name, Scope::Namespaced)
}

/// Whether `kind` is one of Kubernetes' own.
pub fn is_built_in(kind: &Kind) -> bool {
    !kind.group.contains('.') || kind.group.ends_with(".k8s.io")
}

fn of_kind<'a>(documents: &'a [Document], resource: &Resource) -> impl Iterator<Item = &'a Json> + use<'a> {
    let (api_version, kind) = (resource.api_version(), resource.kind.name.clone());
    let is_it =
        move |document: &&Document| document.api_version() == api_version && *document.kind() == *kind;
    documents.iter().filter(is_it).map(|document| &document.value)
}
