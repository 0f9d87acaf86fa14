//! Locks that exist only while they are in use.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

/// One `T` for each key, for as long as anybody holds it.
pub struct PerKey<K, T>(Mutex<HashMap<K, Weak<T>>>);

impl<K, T> Default for PerKey<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, T: Default> PerKey<K, T> {
    /// The one that others hold for `key`, or else a new one.
    pub fn get(&self, key: &K) -> Arc<T> {
        let mut all = self.0.lock();
        all.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            all.retain(|_, held| held.strong_count() > 0);
            let new = Arc::default();
            all.insert(key.clone(), Arc::downgrade(&new));
            new
        })
    }
}
