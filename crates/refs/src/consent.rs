//! Who may read what from another namespace.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use serde::Deserialize;
use wildmatch::WildMatch;

use crate::{Facet, Id, Kind};

/// The annotation by which a source consents: namespaces or patterns, such as `a, team-*`.
pub const ALLOW_NAMESPACES: &str = "marline.dev/allow-namespaces";

/// The spec of a Gateway API ReferenceGrant.
#[derive(Clone, Debug, Deserialize)]
pub struct Grant {
    from: Vec<Grantee>,
    to: Vec<Granted>,
}

#[derive(Clone, Debug, Deserialize)]
struct Grantee {
    #[serde(flatten)]
    kind: Kind,
    namespace: String,
}

#[derive(Clone, Debug, Deserialize)]
struct Granted {
    #[serde(flatten)]
    kind: Kind,
    name: Option<String>,
}

impl Grant {
    fn covers(&self, consumer: &Id, source: &Id) -> bool {
        let is_source = |to: &Granted| to.name.as_ref().is_none_or(|name| **name == *source.name);
        let kind = consumer.kind.facet(Facet::Own);
        self.from.iter().any(|from| from.kind == kind && *from.namespace == *consumer.namespace)
            && self.to.iter().any(|to| to.kind == source.kind && is_source(to))
    }
}

/// All ReferenceGrants, by namespace and name.
#[derive(Debug, Default)]
pub struct Grants(HashMap<Arc<str>, BTreeMap<Arc<str>, Grant>>);

impl Grants {
    /// Records the grant `id`, or with `None` that it is gone.
    pub fn set(&mut self, id: &Id, grant: Option<Grant>) {
        let grants = self.0.entry(id.namespace.clone()).or_default();
        match grant {
            Some(grant) => grants.insert(id.name.clone(), grant),
            None => grants.remove(&id.name),
        };
        if grants.is_empty() {
            self.0.remove(&id.namespace);
        }
    }

    /// Whether `consumer` may refer to `source`, whose [`ALLOW_NAMESPACES`] annotation is `allowed`.
    ///
    /// A namespaced source is closed until it consents; a cluster-scoped one is open until the
    /// annotation narrows it. Cluster-scoped consumers are an administrator's and may name anything.
    pub fn permit(&self, consumer: &Id, source: &Id, allowed: Option<&str>) -> bool {
        if !consumer.is_namespaced() || consumer.namespace == source.namespace {
            return true;
        }
        let by_annotation = allowed.map_or(!source.is_namespaced(), |patterns| {
            let mut patterns = patterns.split(|c: char| c == ',' || c.is_whitespace());
            patterns.any(|pattern| WildMatch::new(pattern).matches(&consumer.namespace))
        });
        let mut grants = self.0.get(&source.namespace).into_iter().flat_map(BTreeMap::values);
        by_annotation || grants.any(|grant| grant.covers(consumer, source))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn reader(namespace: &str) -> Id {
        Kind::new("test", "Reader").id(namespace, "r")
    }

    fn granted(specs: &[Value]) -> bool {
        let mut grants = Grants::default();
        for (n, spec) in specs.iter().enumerate() {
            let id = Kind::new("", "ReferenceGrant").id("admin", &n.to_string());
            grants.set(&id, Some(Grant::deserialize(spec).unwrap()));
        }
        grants.permit(&reader("app"), &Id::secret("admin", "db"), None)
    }

    #[test]
    fn the_annotation_names_whole_namespaces_or_patterns() {
        for (namespace, allowed, expected) in [
            ("admin", None, true),
            ("", None, true),
            ("app", None, false),
            ("app", Some(""), false),
            ("app", Some("ap, pp, app2"), false),
            ("app", Some("a,\n app\r\n"), true),
            ("team-x", Some("a, team-*"), true),
            ("my-team-x", Some("team-*"), false),
            ("app", Some("*"), true),
        ] {
            let permitted = Grants::default().permit(&reader(namespace), &Id::secret("admin", "db"), allowed);
            assert_eq!(permitted, expected, "{namespace} with {allowed:?}");
        }
    }

    #[test]
    fn a_cluster_scoped_source_is_open_until_narrowed() {
        let config = Kind::new("test", "Config").id("", "default");
        assert!(Grants::default().permit(&reader("app"), &config, None));
        assert!(!Grants::default().permit(&reader("app"), &config, Some("other")));
    }

    #[test]
    fn one_grant_must_match_both_ends_exactly() {
        let grant = |namespace: &str, group: &str, name: Option<&str>| {
            json!({
                "from": [{"group": "test", "kind": "Reader", "namespace": namespace}],
                "to": [{"group": group, "kind": "Secret", "name": name}],
            })
        };
        assert!(granted(&[grant("app", "", Some("db"))]));
        assert!(granted(&[grant("app", "", None)]));
        assert!(!granted(&[grant("app", "", Some("*"))]));
        assert!(!granted(&[grant("app", "core", None)]));
        assert!(!granted(&[grant("app", "", Some("other")), grant("other", "", Some("db"))]));
    }
}
