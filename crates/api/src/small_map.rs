//! A map for what every object has a few of, such as labels.

use std::{
    collections::BTreeMap,
    ops::{Deref, DerefMut},
};

use litemap::LiteMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Values by name, in order. It takes the room of its entries, where a `BTreeMap` starts with that of eleven.
///
/// `LiteMap`'s own serde support would write an empty map as a list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SmallMap<V>(LiteMap<String, V>);

impl<V> Deref for SmallMap<V> {
    type Target = LiteMap<String, V>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<V> DerefMut for SmallMap<V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<V> FromIterator<(String, V)> for SmallMap<V> {
    fn from_iter<I: IntoIterator<Item = (String, V)>>(entries: I) -> Self {
        let sorted = BTreeMap::from_iter(entries);
        let mut fitted = Vec::with_capacity(sorted.len());
        fitted.extend(sorted);
        Self(LiteMap::from_sorted_store_unchecked(fitted))
    }
}

impl<V> IntoIterator for SmallMap<V> {
    type Item = (String, V);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_tuple_vec().into_iter()
    }
}

impl<V: Serialize> Serialize for SmallMap<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for SmallMap<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(deserializer).map(Self::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_is_written_and_read_as_any_map(entries in vec(("[a-d]", 0..9), 0..6)) {
            let (small, plain) = (SmallMap::from_iter(entries.clone()), BTreeMap::from_iter(entries));
            prop_assert!(plain.iter().all(|(key, value)| small.get(key) == Some(value)));
            prop_assert_eq!(json!(small), json!(plain));
            prop_assert_eq!(SmallMap::deserialize(json!(plain)).unwrap(), small);
        }
    }
}
