//! What depends on a Secret and how far each part has got, as the caller's own credentials show it.
//!
//! It asks the operator nothing. Edges come from specs, and progress from the stamps that writes leave.

mod consumer;
mod rollout;
mod state;
mod survey;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Result, bail, ensure};
use marline_api::{names, source::Source};
use marline_refs::{Id, Kind};
use marline_runtime::Client;

pub use self::{
    consumer::{Consumer, Managed, Role},
    state::{State, Verdict},
    survey::{Survey, allowed},
};
use crate::options::{self, Cluster};

/// Where to look.
#[derive(clap::Args)]
pub struct Place {
    /// The namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NAME", value_parser = options::namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    cluster: Cluster,
}

/// A Secret or ConfigMap, as `secret/NAME` or `configmap/NAME`.
#[derive(Clone)]
pub struct Target(&'static Kind, String);

/// The graph at one moment.
#[derive(Default)]
pub struct Dependants {
    pub consumers: BTreeMap<Id, Consumer>,
    pub sources: BTreeMap<Id, Sight>,
    /// For each object, those that depend on it directly.
    pub below: BTreeMap<Id, BTreeSet<Id>>,
    /// What the caller's rights keep out of sight.
    pub hidden: BTreeSet<String>,
    /// The kinds among that whose objects could be next to the root, unseen, and yet to catch up.
    pub unlisted: BTreeSet<String>,
}

/// What there is to see of a source.
pub enum Sight {
    Seen(Arc<Source>),
    Missing,
    Hidden,
}

impl Place {
    /// A survey from `target`, or without one of the whole namespace.
    pub async fn survey(&self, target: Option<&Target>) -> Result<Survey> {
        let config = self.cluster.config().await?;
        let namespace = options::namespace(self.namespace.as_ref().unwrap_or(&config.default_namespace))?;
        let root = target.map(|Target(kind, name)| kind.id(&namespace, name));
        Survey::plan(Client::for_user(config)?, namespace, root).await
    }
}

impl Target {
    pub fn parse(text: &str) -> Result<Self> {
        let (kind, name) = match text.split_once('/').map(|(kind, name)| (kind.to_lowercase(), name)) {
            Some((kind, name)) if ["secret", "secrets"].contains(&&*kind) => (Kind::secret(), name),
            Some((kind, name)) if ["configmap", "configmaps", "cm"].contains(&&*kind) => {
                (Kind::config_map(), name)
            }
            _ => bail!("write secret/NAME or configmap/NAME"),
        };
        ensure!(
            names::is_dns_subdomain(name),
            "a name is at most 253 lower-case letters, digits, '-' or '.'"
        );
        Ok(Self(kind, name.to_owned()))
    }
}

impl Dependants {
    /// The source `id`, if it is in the graph, exists and may be read.
    pub fn source(&self, id: &Id) -> Option<&Arc<Source>> {
        match self.sources.get(id)? {
            Sight::Seen(source) => Some(source),
            Sight::Missing | Sight::Hidden => None,
        }
    }

    /// The source that a command is about, which has to be there.
    pub fn root(&self, id: &Id) -> Result<&Arc<Source>> {
        match &self.sources[id] {
            Sight::Seen(source) => Ok(source),
            Sight::Missing => bail!("{id} does not exist"),
            Sight::Hidden => bail!("your credentials may not read {id}"),
        }
    }

    /// Those that depend on `id` directly.
    pub fn below(&self, id: &Id) -> impl DoubleEndedIterator<Item = &Id> + use<'_> {
        self.below.get(id).into_iter().flatten()
    }

    /// That the caller's rights leave too much in the dark to vouch for anything, if they do.
    pub fn blindness(&self) -> Option<String> {
        let kinds = Vec::from_iter(self.unlisted.iter().map(String::as_str)).join(", ");
        (!kinds.is_empty())
            .then(|| format!("you may not list {kinds}, so there may be dependants that cannot be checked"))
    }

    /// Tells the user, on standard error, what they cannot see.
    pub fn mention_hidden(&self) {
        self.hidden
            .iter()
            .for_each(|what| eprintln!("note: your credentials hide part of the graph: {what}"));
    }
}

/// `text` as one line that cannot steer a terminal.
pub fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}
