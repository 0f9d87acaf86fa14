//! Whether a workload's pod template names a Secret, or one key of it.

use marline_refs::Id;

use super::Workload;

impl Workload {
    /// Whether it names `key` of `source`, or without a key any part of it.
    pub fn names(&self, source: &Id, key: Option<&str>) -> bool {
        self.uses.keys().any(|input| input.source == *source && key.is_none_or(|key| input.key == key))
    }
}
