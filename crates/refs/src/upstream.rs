//! Where a consumer's values come from: the basis of cycle reports and of ordering.

use std::collections::{HashMap, VecDeque};

use crate::{Access, Graph, Id};

/// What lies upstream of a consumer.
#[derive(Debug, PartialEq, Eq)]
pub enum Upstream {
    /// Its own output. The path alternates consumer and source, starting with the consumer itself;
    /// the last source is the one that it writes.
    Cycle(Vec<Id>),
    /// The writers of its sources, and of theirs, nearest first.
    Writers(Vec<Id>),
}

impl Graph {
    /// Walks from `start` against the flow of values.
    ///
    /// Only edges for which `flows(consumer, access, target)` holds are followed. Otherwise a reference
    /// that was refused, or a claim on another's Secret, could stop others by closing a cycle.
    pub fn upstream(&self, start: &Id, flows: impl Fn(&Id, Access, &Id) -> bool) -> Upstream {
        let mut reached_from: HashMap<&Id, (&Id, &Id)> = HashMap::new();
        let mut writers = Vec::new();
        let mut pending = VecDeque::from([start]);
        while let Some(reader) = pending.pop_front() {
            let sources = self.edges(reader).filter(|edge| edge.access == Access::Reads);
            for source in sources.map(|edge| &edge.target) {
                for writer in self.consumers(Access::Writes, source) {
                    let is_new = !reached_from.contains_key(writer);
                    if !(is_new
                        && flows(reader, Access::Reads, source)
                        && flows(writer, Access::Writes, source))
                    {
                        continue;
                    }
                    reached_from.insert(writer, (reader, source));
                    if writer == start {
                        return Upstream::Cycle(trace(start, &reached_from));
                    }
                    writers.push(writer.clone());
                    pending.push_back(writer);
                }
            }
        }
        Upstream::Writers(writers)
    }
}

fn trace(start: &Id, reached_from: &HashMap<&Id, (&Id, &Id)>) -> Vec<Id> {
    let mut path = Vec::new();
    let mut writer = start;
    loop {
        let (reader, source) = reached_from[writer];
        path.extend([source.clone(), reader.clone()]);
        if reader == start {
            path.reverse();
            return path;
        }
        writer = reader;
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::{Kind, Origin};

    fn template(n: usize) -> Id {
        Kind::new("test", "Template").id("a", &n.to_string())
    }

    fn output(n: usize) -> Id {
        Id::secret("a", &n.to_string())
    }

    /// Template `n` writes output `n` and reads the outputs in `reads[n]`.
    fn graph(reads: &[Vec<usize>]) -> Graph {
        let mut graph = Graph::default();
        for (n, sources) in reads.iter().enumerate() {
            let reads = sources.iter().map(|&source| Access::Reads.to(output(source)));
            graph.set(&template(n), Origin::Declared, reads.chain([Access::Writes.to(output(n))]).collect());
        }
        graph
    }

    #[test]
    fn a_cycle_is_named_in_reading_order_and_spares_what_hangs_off_it() {
        let graph = graph(&[vec![1], vec![0], vec![0]]);
        let upstream = |n| graph.upstream(&template(n), |_, _, _| true);
        assert_eq!(upstream(0), Upstream::Cycle(vec![template(0), output(1), template(1), output(0)]));
        assert_eq!(upstream(2), Upstream::Writers(vec![template(0), template(1)]));
    }

    #[test]
    fn an_edge_that_carries_nothing_closes_no_cycle() {
        let refused = |consumer: &Id, access, _: &Id| (consumer, access) != (&template(1), Access::Reads);
        let upstream = graph(&[vec![1], vec![0]]).upstream(&template(0), refused);
        assert_eq!(upstream, Upstream::Writers(vec![template(1)]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_cycle_is_reported_exactly_when_a_template_reaches_itself(reads in vec(vec(0..6usize, 0..3), 6)) {
            let mut reached = reads[0].clone();
            for _ in 0..6 {
                reached.extend(reached.clone().iter().flat_map(|&n| &reads[n]));
                reached.sort_unstable();
                reached.dedup();
            }
            match graph(&reads).upstream(&template(0), |_, _, _| true) {
                Upstream::Cycle(path) => prop_assert!(reached.contains(&0) && path.last() == Some(&output(0))),
                Upstream::Writers(mut writers) => {
                    writers.sort();
                    prop_assert_eq!(writers, reached.into_iter().map(template).collect::<Vec<_>>());
                }
            }
        }
    }
}
