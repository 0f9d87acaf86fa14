//! How installations share a cluster: each object belongs to exactly one.
//!
//! The *host* has cluster scope, and so the CRDs, the Providers and the rules. It deals namespaces out to its
//! *guests*, which read CRDs and Providers and write only inside their namespaces.

use std::collections::{BTreeMap, BTreeSet};

use marline_refs::{Id, V1};
use serde::{Deserialize, Serialize};

use crate::{
    inputs::Unresolved,
    meta::Meta,
    provider,
    resource::{Resource, Scope},
    status::Problem,
};

/// The annotation, on the CRD of Providers, that holds the [`Roster`].
pub const INSTALLATIONS: &str = "marline.dev/installations";

/// Names of namespaces.
pub type Namespaces = BTreeSet<String>;

/// Which installation serves what. Each goes by its system namespace, which it serves too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    version: V1,
    /// The installation that has cluster scope.
    pub host: String,
    /// The host's namespaces; none stands for all.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub namespaces: Namespaces,
    /// The other installations, with theirs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub guests: BTreeMap<String, Namespaces>,
}

/// What one installation serves. The default is the whole cluster.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    /// None stands for all.
    namespaces: Namespaces,
    /// Those of its guests.
    shared_with: Namespaces,
    is_guest: bool,
}

impl Roster {
    /// Fails unless each namespace has one installation.
    pub fn new(
        host: &str,
        namespaces: Namespaces,
        guests: impl IntoIterator<Item = (String, Namespaces)>,
    ) -> Result<Self, String> {
        let mut roster = Self { version: V1, host: host.to_owned(), namespaces, guests: BTreeMap::new() };
        for (guest, namespaces) in guests {
            let (taken, wanted) = (roster.reach().with_guests(), Reach::of_guest(&guest, &namespaces));
            if let Some(twice) = wanted.namespaces.iter().find(|namespace| taken.covers(namespace)) {
                return Err(format!(
                    "the guest {guest} cannot have the namespace {twice}, which another installation has"
                ));
            }
            roster.guests.insert(guest, namespaces);
        }
        Ok(roster)
    }

    /// The id of the CRD that carries it.
    pub fn place() -> Id {
        provider::resource().crd()
    }

    /// The one on that CRD. That of a later release is an error.
    pub fn of(crd: &Meta) -> Result<Option<Self>, Problem> {
        crd.document(INSTALLATIONS).map_err(|problem| problem.within(Self::place()))
    }

    /// What the host serves.
    pub fn reach(&self) -> Reach {
        if self.namespaces.is_empty() {
            return Reach::default();
        }
        let guests = self.guests.iter().flat_map(|(guest, namespaces)| namespaces.iter().chain([guest]));
        Reach {
            namespaces: self.namespaces.iter().chain([&self.host]).cloned().collect(),
            shared_with: guests.cloned().collect(),
            is_guest: false,
        }
    }

    /// What the guest in the system namespace `guest` may serve.
    pub fn reach_of(&self, guest: &str) -> Option<Reach> {
        Some(Reach::of_guest(guest, self.guests.get(guest)?))
    }
}

impl Reach {
    /// That of a guest with its state in `system_namespace`.
    pub fn of_guest(system_namespace: &str, namespaces: &Namespaces) -> Self {
        let namespaces = namespaces.iter().cloned().chain([system_namespace.to_owned()]).collect();
        Self { namespaces, shared_with: Namespaces::new(), is_guest: true }
    }

    /// Whether cluster scope is another installation's.
    pub fn is_guest(&self) -> bool {
        self.is_guest
    }

    /// Its namespaces, unless it has all.
    pub fn namespaces(&self) -> Option<&Namespaces> {
        Some(&self.namespaces).filter(|namespaces| !namespaces.is_empty())
    }

    /// Whether it has `namespace`, or cluster scope if that is empty.
    pub fn covers(&self, namespace: &str) -> bool {
        match namespace {
            "" => !self.is_guest,
            _ => self.namespaces().is_none_or(|namespaces| namespaces.contains(namespace)),
        }
    }

    /// Whether the Secret or ConfigMap `source` lies in a namespace that it does not have.
    pub fn excludes(&self, source: &Id) -> bool {
        source.is_namespaced() && !self.covers(&source.namespace)
    }

    /// Fails if `target` is not this installation's to look at.
    pub fn check(&self, target: &Id) -> Result<(), Problem> {
        if self.covers(&target.namespace) { Ok(()) } else { Err(Unresolved::OutOfScope.problem(target, "")) }
    }

    /// Where to look for the objects of `resource`. An empty name stands for the whole cluster.
    pub fn parts(&self, resource: &Resource) -> Vec<&str> {
        let is_public = || [Resource::crds().kind, provider::resource().kind].contains(&resource.kind);
        match (resource.scope, self.namespaces()) {
            (Scope::Namespaced, Some(namespaces)) => namespaces.iter().map(String::as_str).collect(),
            (Scope::Cluster, _) if self.is_guest && !is_public() => Vec::new(),
            _ => vec![""],
        }
    }

    /// With its guests' namespaces too: all that a change to a CRD or a Provider affects.
    pub fn with_guests(&self) -> Self {
        Self { namespaces: &self.namespaces | &self.shared_with, ..self.clone() }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::*, prelude::*, test_runner::RngSeed};

    use super::*;

    fn names(names: &[&str]) -> Namespaces {
        names.iter().map(|name| name.to_string()).collect()
    }

    #[test]
    fn the_stored_form_is_fixed() {
        let stored = r#"{"version":1,"host":"ops","namespaces":["a"],"guests":{"ops-b":["b","c"]}}"#;
        let roster = Roster::new("ops", names(&["a"]), [("ops-b".into(), names(&["b", "c"]))]).unwrap();
        assert_eq!(serde_json::to_string(&roster).unwrap(), stored);
        let of = |text: &str| {
            Roster::of(&Meta {
                annotations: [(INSTALLATIONS.into(), text.into())].into_iter().collect(),
                ..Meta::default()
            })
        };
        assert_eq!(of(stored), Ok(Some(roster)));
        assert!(
            of(&stored.replace(":1,", ":2,")).is_err_and(|problem| problem.cause.contains("later release"))
        );
    }

    #[test]
    fn a_guest_sees_of_cluster_scope_only_crds_and_providers() {
        let guest = Reach::of_guest("ops", &names(&["a"]));
        assert_eq!(guest.parts(&Resource::secrets()), ["a", "ops"]);
        assert_eq!([guest.parts(&Resource::crds()), guest.parts(&provider::resource())], [[""], [""]]);
        assert!(guest.parts(&crate::rule::resource()).is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_namespace_has_two_installations(
            own in btree_set("[a-l]", 0..3),
            guests in vec(("[a-l]", btree_set("[a-l]", 1..3)), 0..3),
        ) {
            let mut reaches = vec![Roster::new("a", own.clone(), []).unwrap().reach()];
            reaches.extend(guests.iter().map(|(guest, namespaces)| Reach::of_guest(guest, namespaces)));
            let servers = |name: char| reaches.iter().filter(|reach| reach.covers(&name.to_string())).count();
            let roster = Roster::new("a", own, guests);
            prop_assert_eq!(roster.is_ok(), ('a'..='l').all(|name| servers(name) <= 1));
            for (roster, name) in roster.iter().flat_map(|roster| ('a'..='l').map(move |name| (roster, name))) {
                prop_assert_eq!(roster.reach().with_guests().covers(&name.to_string()), servers(name) == 1);
            }
        }
    }
}
