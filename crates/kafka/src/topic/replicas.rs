//! Where a topic's replicas go when their number changes. No replica moves that can stay.

use std::collections::HashMap;

pub struct Broker {
    pub id: i32,
    pub rack: Option<String>,
}

pub struct Partition {
    pub index: i32,
    /// The preferred leader first.
    pub replicas: Vec<i32>,
    pub in_sync: Vec<i32>,
    /// How many replicas a reassignment is adding, if one is under way.
    pub adding: Option<usize>,
}

/// The new replicas of each partition that has another number than `factor`; `None` if `brokers` are too few.
pub fn resize(partitions: &[Partition], brokers: &[Broker], factor: usize) -> Option<Vec<(i32, Vec<i32>)>> {
    let racks: HashMap<i32, &String> =
        brokers.iter().filter_map(|broker| Some((broker.id, broker.rack.as_ref()?))).collect();
    let mut load: HashMap<i32, usize> = HashMap::new();
    let staying = partitions.iter().filter(|partition| partition.replicas.len() <= factor);
    staying.flat_map(|partition| &partition.replicas).for_each(|id| *load.entry(*id).or_default() += 1);

    let mut moves = Vec::new();
    for Partition { index, replicas, in_sync, .. } in
        partitions.iter().filter(|partition| partition.replicas.len() != factor)
    {
        let (mut chosen, mut candidates) = match replicas.len() < factor {
            true => (replicas.clone(), brokers.iter().map(|broker| broker.id).collect()),
            false => (Vec::new(), replicas.clone()),
        };
        // Ties go to the brokers after the leader, so that topics of one partition do not all pick the same.
        candidates.sort_by_key(|id| (Some(id) < replicas.first(), *id));
        while chosen.len() < factor {
            let cost = |id: &&i32| {
                let neighbours = chosen.iter().filter(|other| racks.get(other) == racks.get(id)).count();
                (!in_sync.contains(id), Some(*id) != replicas.first(), neighbours, load.get(id).copied())
            };
            let best = *candidates.iter().filter(|id| !chosen.contains(id)).min_by_key(cost)?;
            *load.entry(best).or_default() += 1;
            chosen.push(best);
        }
        moves.push((*index, chosen));
    }
    Some(moves)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{collection::vec, prelude::*, sample::subsequence, test_runner::RngSeed};

    use super::*;

    /// Six brokers, two to a rack.
    fn brokers() -> Vec<Broker> {
        (0..6).map(|id| Broker { id, rack: Some((id / 2).to_string()) }).collect()
    }

    fn partition(index: i32, replicas: &[i32]) -> Partition {
        Partition { index, replicas: replicas.into(), in_sync: replicas.into(), adding: None }
    }

    #[test]
    fn new_replicas_spread_over_racks_and_brokers() {
        let partitions: Vec<_> = (0..6).map(|index| partition(index, &[index])).collect();
        let moves = resize(&partitions, &brokers(), 3).unwrap();
        assert!(
            moves
                .iter()
                .all(|(_, replicas)| BTreeSet::from_iter(replicas.iter().map(|id| id / 2)).len() == 3)
        );
        assert!((0..6).all(|id| {
            (2..=4).contains(&moves.iter().filter(|(_, replicas)| replicas.contains(&id)).count())
        }));
        assert!(resize(&partitions, &brokers(), 7).is_none());
    }

    #[test]
    fn a_replica_that_is_behind_is_the_first_to_go() {
        let lagging = Partition { in_sync: vec![2, 4], ..partition(0, &[0, 2, 4]) };
        assert_eq!(resize(&[lagging], &brokers(), 2), Some(vec![(0, vec![2, 4])]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn leaders_stay_and_no_more_is_copied_than_needed(
            layout in vec(subsequence(Vec::from_iter(0..6), 1..=6).prop_shuffle(), 1..8),
            factor in 1..=6usize,
        ) {
            let partitions: Vec<_> = (0..).zip(&layout).map(|(index, replicas)| partition(index, replicas)).collect();
            let moves = resize(&partitions, &brokers(), factor).unwrap();
            prop_assert_eq!(moves.len(), layout.iter().filter(|replicas| replicas.len() != factor).count());
            for (index, new) in moves {
                let old = &layout[index as usize];
                prop_assert_eq!((new[0], new.len(), BTreeSet::from_iter(&new).len()), (old[0], factor, factor));
                prop_assert_eq!(new.iter().filter(|id| old.contains(id)).count(), factor.min(old.len()));
            }
        }
    }
}
