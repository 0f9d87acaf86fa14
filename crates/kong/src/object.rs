//! What Marline keeps of an object that holds references for Kong.

use marline_api::{
    Json,
    status::{Problem, Reason},
};
use marline_refs::Id;

use crate::{KongKind, PLUGINS, PluginConfig, Reference, Secrets, credential, rules::text, violations};

/// An object's references, and enough beside them to find its problems. It keeps no inline value, and one that
/// refers to nothing, as most Services do, takes one word.
#[derive(Clone, Default)]
pub struct Object(Option<Box<Parts>>);

#[derive(Clone)]
enum Parts {
    Plugin { config: PluginConfig, violations: Box<[Problem]> },
    User { namespace: Box<str>, plugins: Box<str>, credentials: Box<[Box<str>]> },
}

impl Object {
    /// Reads `object`, which is of `kind` and in `namespace`. A field of the wrong type counts as missing.
    pub fn parse(kind: KongKind, namespace: &str, object: &Json) -> Self {
        let parts = if kind.is_plugin() {
            let config = PluginConfig::parse(kind, namespace, object).outline();
            Some(Parts::Plugin { config, violations: violations(kind, object).into() })
        } else {
            let plugins = text(&object["metadata"]["annotations"][PLUGINS]).unwrap_or_default();
            let names = object["credentials"].as_array().filter(|_| kind == KongKind::Consumer);
            let names = names.into_iter().flatten().map(|name| name.as_str().unwrap_or_default().into());
            let credentials: Box<[_]> = names.collect();
            let is_user = !plugins.is_empty() || !credentials.is_empty();
            is_user.then(|| Parts::User { namespace: namespace.into(), plugins: plugins.into(), credentials })
        };
        Self(parts.map(Box::new))
    }

    /// The Secrets and plugins that it names in full.
    pub fn references(&self) -> Vec<Reference> {
        match self.0.as_deref() {
            None => Vec::new(),
            Some(Parts::Plugin { config, .. }) => config.references().collect(),
            Some(Parts::User { namespace, plugins, credentials }) => {
                let named = secrets_of(namespace, credentials).filter(|(_, secret)| !secret.name.is_empty());
                let named =
                    named.map(|(field, secret)| Reference { field, targets: vec![secret], key: None });
                named.chain(Reference::attached(namespace, plugins)).collect()
            }
        }
    }

    /// What [`violations`] found in it.
    pub fn violations(&self) -> &[Problem] {
        match self.0.as_deref() {
            Some(Parts::Plugin { violations, .. }) => violations,
            _ => &[],
        }
    }

    /// What is wrong with the Secrets that it reads, their values, and its patch paths. Whether an attached
    /// plugin exists is for the caller to find out; [`Reference::missing`] has the words.
    pub fn problems(&self, secrets: Secrets) -> Vec<Problem> {
        match self.0.as_deref() {
            None => Vec::new(),
            Some(Parts::Plugin { config, .. }) => config.resolve(secrets).problems,
            Some(Parts::User { namespace, credentials, .. }) => {
                let problems = |(field, id): (String, Id)| {
                    let found = match Some(&id).filter(|id| !id.name.is_empty()).map(secrets) {
                        None => vec![Reason::InvalidInput.because("must name a Secret")],
                        Some(Ok(secret)) => credential::problems(&id, &secret),
                        Some(Err(why)) => vec![why.problem(&id, "")],
                    };
                    found.into_iter().map(move |problem| problem.at(&field))
                };
                secrets_of(namespace, credentials).flat_map(problems).collect()
            }
        }
    }
}

fn secrets_of(namespace: &str, credentials: &[Box<str>]) -> impl Iterator<Item = (String, Id)> {
    let named = credentials.iter().enumerate();
    named.map(move |(index, name)| (format!("credentials[{index}]"), Id::secret(namespace, name)))
}
