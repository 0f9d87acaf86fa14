//! Edges, indexed from both ends.

use std::collections::{BTreeSet, HashMap};

use crate::Id;

/// What a consumer does with the target of an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Access {
    /// Takes values from it.
    Reads,
    /// Maintains it as an output.
    Writes,
    /// Works through it, so depends on all that it reads too, and keeps it from being deleted.
    Uses,
    /// Takes a value from its status, and keeps it from being deleted.
    Needs,
    /// Only needs to hear when it changes.
    Observes,
}

impl Access {
    const ALL: [Self; 5] = [Self::Reads, Self::Writes, Self::Uses, Self::Needs, Self::Observes];

    /// An edge of this sort to `target`.
    pub fn to(self, target: Id) -> Edge {
        Edge { access: self, target }
    }
}

/// One dependency of a consumer. The target need not exist.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Edge {
    /// What the consumer does with the target.
    pub access: Access,
    /// What it depends on. An id with no name stands for all of its kind in its namespace.
    pub target: Id,
}

/// Where edges come from. Each origin's edges are replaced without touching the others'.
#[derive(Clone, Copy, Debug)]
pub enum Origin {
    /// The consumer's spec.
    Declared,
    /// What a reconcile came across, such as the owner of a name that it wants.
    Found,
    /// The cycle that the consumer is part of.
    Cycle,
}

/// Every edge of every consumer.
#[derive(Debug, Default)]
pub struct Graph {
    edges: HashMap<Id, [Box<[Edge]>; 3]>,
    consumers: HashMap<Edge, BTreeSet<Id>>,
}

impl Graph {
    /// Replaces the edges that `consumer` has from `origin`; returns those it gained or lost.
    pub fn set(&mut self, consumer: &Id, origin: Origin, edges: Vec<Edge>) -> Vec<Edge> {
        if self.edges_from(consumer, origin) == edges {
            return Vec::new();
        }
        let before: BTreeSet<Edge> = self.edges(consumer).cloned().collect();
        // The readers of one source share its name.
        let shared = |edge| self.consumers.get_key_value(&edge).map_or(edge, |(known, _)| known.clone());
        self.edges.entry(consumer.clone()).or_default()[origin as usize] =
            edges.into_iter().map(shared).collect();
        let after: BTreeSet<Edge> = self.edges(consumer).cloned().collect();
        if after.is_empty() {
            self.edges.remove(consumer);
        }
        for gained in after.difference(&before) {
            self.consumers.entry(gained.clone()).or_default().insert(consumer.clone());
        }
        for lost in before.difference(&after) {
            if self.consumers.get_mut(lost).is_some_and(|rest| rest.remove(consumer) && rest.is_empty()) {
                self.consumers.remove(lost);
            }
        }
        before.symmetric_difference(&after).cloned().collect()
    }

    /// The edges that `consumer` has from `origin`.
    pub fn edges_from(&self, consumer: &Id, origin: Origin) -> &[Edge] {
        self.edges.get(consumer).map_or(&[], |edges| &edges[origin as usize])
    }

    /// All the edges of `consumer`.
    pub fn edges(&self, consumer: &Id) -> impl Iterator<Item = &Edge> + use<'_> {
        self.edges.get(consumer).into_iter().flatten().flatten()
    }

    /// Those with an edge of that sort to `target`, in a stable order.
    pub fn consumers(&self, access: Access, target: &Id) -> impl ExactSizeIterator<Item = &Id> + use<'_> {
        self.consumers.get(&access.to(target.clone())).map(BTreeSet::iter).unwrap_or_default()
    }

    /// Whether any edge ends at `target`.
    pub fn is_referenced(&self, target: &Id) -> bool {
        Access::ALL.iter().any(|&access| self.consumers(access, target).len() > 0)
    }

    /// Everything that has to look again when `target` changes.
    pub fn affected_by(&self, target: &Id) -> Vec<Id> {
        let direct = Access::ALL.iter().flat_map(|&access| self.consumers(access, target));
        let indirect = self.with_users(self.consumers(Access::Reads, target));
        direct.chain(indirect).chain(self.selectors(target)).cloned().collect()
    }

    /// Everything that has to look again when only the status of `target` changes.
    pub fn affected_by_status(&self, target: &Id) -> Vec<Id> {
        self.consumers(Access::Needs, target).chain(self.selectors(target)).cloned().collect()
    }

    /// Everything that has to look again when the grants of `namespace` change.
    pub fn affected_by_grants(&self, namespace: &str) -> Vec<Id> {
        let inside = self.consumers.iter().filter(|(edge, _)| *edge.target.namespace == *namespace);
        let affected = inside.flat_map(|(edge, consumers)| {
            // A grant can also open or break a cycle, whose members observe each other.
            consumers.iter().filter(|id| *id.namespace != *namespace || edge.access == Access::Observes)
        });
        affected.clone().chain(self.with_users(affected)).cloned().collect()
    }

    fn selectors(&self, target: &Id) -> impl Iterator<Item = &Id> + use<'_> {
        self.consumers(Access::Observes, &target.kind.id(&target.namespace, ""))
    }

    fn with_users<'a>(&'a self, used: impl Iterator<Item = &'a Id>) -> impl Iterator<Item = &'a Id> {
        used.flat_map(|id| self.consumers(Access::Uses, id))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    use super::*;
    use crate::Kind;

    fn node(name: impl ToString) -> Id {
        Kind::new("test", "Node").id("a", &name.to_string())
    }

    #[test]
    fn a_change_reaches_the_users_of_a_reader_and_nobody_else() {
        let mut graph = Graph::default();
        graph.set(&node("config"), Origin::Declared, vec![Access::Reads.to(node("credentials"))]);
        graph.set(&node("role"), Origin::Declared, vec![Access::Uses.to(node("config"))]);
        graph.set(&node("other"), Origin::Declared, vec![Access::Reads.to(node("password"))]);
        assert_eq!(graph.affected_by(&node("credentials")), [node("config"), node("role")]);
    }

    #[test]
    fn a_grant_concerns_only_readers_from_elsewhere() {
        let mut graph = Graph::default();
        let outsider = Kind::new("test", "Node").id("b", "outsider");
        for reader in [&node("insider"), &outsider] {
            graph.set(reader, Origin::Declared, vec![Access::Reads.to(node("source"))]);
        }
        assert_eq!(graph.affected_by_grants("a"), [outsider]);
        assert_eq!(graph.affected_by_grants("b"), []);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn both_indexes_agree_after_any_edits(
            edits in vec((0..4, any::<bool>(), vec((select(&Access::ALL[..]), 0..4), 0..4)), 0..20),
        ) {
            let mut graph = Graph::default();
            for (consumer, found, edges) in edits {
                let origin = if found { Origin::Found } else { Origin::Declared };
                graph.set(&node(consumer), origin, edges.iter().map(|(access, n)| access.to(node(n))).collect());
            }
            for consumer in (0..4).map(node) {
                for edge in (0..4).flat_map(|n| Access::ALL.map(|access| access.to(node(n)))) {
                    prop_assert_eq!(
                        graph.edges(&consumer).any(|other| *other == edge),
                        graph.consumers(edge.access, &edge.target).any(|other| *other == consumer)
                    );
                }
                graph.set(&consumer, Origin::Declared, Vec::new());
                graph.set(&consumer, Origin::Found, Vec::new());
            }
            prop_assert!(graph.edges.is_empty() && graph.consumers.is_empty());
        }
    }
}
