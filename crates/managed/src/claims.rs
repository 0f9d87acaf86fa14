//! One owner for each outside thing. The table is rebuilt from the state Secrets at each start.

use std::collections::HashMap;

use marline_refs::Id;
use parking_lot::Mutex;

#[derive(Default)]
pub struct Claims(Mutex<HashMap<String, Id>>);

impl Claims {
    /// The object that holds `claim`, if it still `exists`.
    pub fn holder(&self, claim: &str, exists: impl Fn(&Id) -> bool) -> Option<Id> {
        self.0.lock().get(claim).filter(|holder| exists(holder)).cloned()
    }

    /// Gives `claim` to `object`, or names the other object that has it.
    pub fn take(&self, claim: &str, object: &Id, exists: impl Fn(&Id) -> bool) -> Result<(), Id> {
        let mut holders = self.0.lock();
        match holders.get(claim) {
            Some(holder) if holder != object && exists(holder) => Err(holder.clone()),
            _ => {
                holders.insert(claim.to_owned(), object.clone());
                Ok(())
            }
        }
    }

    /// Frees `claim` if `object` holds it.
    pub fn release(&self, claim: &str, object: &Id) {
        let mut holders = self.0.lock();
        if holders.get(claim) == Some(object) {
            holders.remove(claim);
        }
    }
}
