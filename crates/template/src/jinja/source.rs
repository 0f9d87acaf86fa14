//! A source as a template sees it: a mapping that notes what is asked of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::{Arc, OnceLock},
};

use minijinja::{
    Value,
    value::{Enumerator, Object},
};
use parking_lot::Mutex;

use super::{Reads, Values, binary};

/// One that does not exist is empty, so that `source.key | default(...)` works.
pub struct Source {
    exists: bool,
    /// Each value, and the form in which it was handed out.
    entries: BTreeMap<String, (Vec<u8>, OnceLock<Value>)>,
    reads: Mutex<Reads>,
    /// Keys that the current template did not find.
    misses: Mutex<BTreeSet<String>>,
}

impl Source {
    pub fn new(values: Option<&Values>) -> Self {
        let entries = values.into_iter().flatten();
        Self {
            exists: values.is_some(),
            entries: entries.map(|(key, value)| (key.clone(), (value.clone(), OnceLock::new()))).collect(),
            reads: Mutex::default(),
            misses: Mutex::default(),
        }
    }

    /// Whether `value` is undefined, as an optional source that does not exist counts.
    pub fn is_undefined(value: &Value) -> bool {
        let absent = value.downcast_object_ref::<Self>().filter(|source| !source.exists);
        absent.inspect(|source| source.reads.lock().listed = true).is_some() || value.is_undefined()
    }

    /// Ends a template that spells out `literals`. Any other key that it missed was computed and may be
    /// a secret, so the result is said to depend on the list of keys instead.
    pub fn settle_misses(&self, literals: &BTreeSet<&str>) {
        let mut reads = self.reads.lock();
        for key in std::mem::take(&mut *self.misses.lock()) {
            if literals.contains(key.as_str()) {
                reads.keys.insert(key);
            } else {
                reads.listed = true;
            }
        }
    }

    /// The keys that templates spelled out and did not find.
    pub fn missed(&self) -> Vec<String> {
        self.reads.lock().keys.iter().filter(|key| !self.entries.contains_key(*key)).cloned().collect()
    }

    pub fn take_reads(&self) -> Reads {
        std::mem::take(&mut self.reads.lock())
    }
}

impl Object for Source {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        // A key may be all digits, and `source.0` asks for a number.
        let number = key.is_integer().then(|| key.to_string());
        let key = number.as_deref().or(key.as_str())?;
        let Some((bytes, value)) = self.entries.get(key) else {
            self.misses.lock().insert(key.to_owned());
            return None;
        };
        let read = || {
            self.reads.lock().keys.insert(key.to_owned());
            binary::escape(bytes).into()
        };
        Some(value.get_or_init(read).clone())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let mut reads = self.reads.lock();
        reads.listed = true;
        reads.keys.extend(self.entries.keys().cloned());
        Enumerator::Values(self.entries.keys().map(Value::from).collect())
    }

    /// `{% if source %}` reads no key.
    fn is_true(self: &Arc<Self>) -> bool {
        self.reads.lock().listed |= self.entries.is_empty();
        !self.entries.is_empty()
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Source")
    }
}
