//! One owner for each outside thing, or for a shared one, all its users. The table is rebuilt from the
//! state Secrets at each start.

use std::collections::HashMap;

use marline_api::{JsonMap, catalog::ManagedType};
use marline_refs::Id;
use parking_lot::Mutex;

use crate::state::digest;

/// How a claim begins that several objects may hold.
pub const SHARED: &str = "shared-";

/// What tells the resource with these arguments or attributes from the others of its type in its system.
pub fn name_of(ty: &ManagedType, values: &JsonMap, settings: &JsonMap) -> Option<String> {
    match ty.mapping.claim.as_ref().or(ty.mapping.id.as_ref()) {
        Some(claim) => claim.render(values, settings),
        None => Some(values.get("id").filter(|_| !ty.mapping.repeatable)?.as_str()?.to_owned()),
    }
}

/// The claim that all objects share which may mean that resource, as any type and in any system.
pub fn location_of(ty: &ManagedType, values: &JsonMap, settings: &JsonMap) -> Option<String> {
    let digest = match &ty.mapping.location {
        Some(location) => digest(&["location", &location.render(values, settings)?]),
        None => digest(&["location", &ty.name, &name_of(ty, values, settings)?]),
    };
    Some(format!("{SHARED}{digest}"))
}

#[derive(Default)]
pub struct Claims(Mutex<HashMap<String, Holders>>);

#[derive(Default)]
struct Holders {
    objects: Vec<Id>,
    /// Whether the last user is deleting the thing. Whoever joined now would lose it.
    is_closed: bool,
}

impl Holders {
    fn other(&self, object: &Id, exists: impl Fn(&Id) -> bool) -> Option<&Id> {
        self.objects.iter().find(|holder| *holder != object && exists(holder))
    }

    fn rival(&self, claim: &str, object: &Id, exists: impl Fn(&Id) -> bool) -> Option<Id> {
        self.other(object, exists).filter(|_| self.is_closed || !claim.starts_with(SHARED)).cloned()
    }
}

/// A holder counts only while it `exists`.
impl Claims {
    /// The other object that keeps `object` from having `claim`.
    pub fn rival(&self, claim: &str, object: &Id, exists: impl Fn(&Id) -> bool) -> Option<Id> {
        self.0.lock().get(claim)?.rival(claim, object, exists)
    }

    /// Whether another object holds `claim`.
    pub fn is_used(&self, claim: &str, object: &Id, exists: impl Fn(&Id) -> bool) -> bool {
        self.0.lock().get(claim).is_some_and(|holders| holders.other(object, exists).is_some())
    }

    /// Gives `claim` to `object`, or names its rival.
    pub fn take(&self, claim: &str, object: &Id, exists: impl Fn(&Id) -> bool) -> Result<(), Id> {
        let mut table = self.0.lock();
        let holders = table.entry(claim.to_owned()).or_default();
        holders.rival(claim, object, &exists).map_or(Ok(()), Err)?;
        holders.objects.retain(|holder| holder == object || exists(holder));
        if !holders.objects.contains(object) {
            holders.objects.push(object.clone());
        }
        holders.is_closed = false;
        Ok(())
    }

    /// Those that have held the shared `claim` for longer than `object`.
    pub fn seniors(&self, claim: &str, object: &Id, exists: impl Fn(&Id) -> bool) -> Vec<Id> {
        let table = self.0.lock();
        let holders = table.get(claim).into_iter().flat_map(|holders| &holders.objects);
        holders.take_while(|holder| *holder != object).filter(|holder| exists(holder)).cloned().collect()
    }

    /// Takes all claims from the objects that are `meant`.
    pub fn release_all(&self, meant: impl Fn(&Id) -> bool) {
        self.0.lock().retain(|_, holders| {
            holders.objects.retain(|holder| !meant(holder));
            !holders.objects.is_empty()
        });
    }

    /// Says whether `object` is the last user of `claim`. If so it has it alone until it releases it; if not,
    /// it has left. So of users that go together, exactly one is the last.
    pub fn leave(&self, claim: &str, object: &Id, exists: impl Fn(&Id) -> bool) -> bool {
        let mut table = self.0.lock();
        let holders = table.entry(claim.to_owned()).or_default();
        holders.objects.retain(|holder| holder != object && exists(holder));
        let is_last = holders.objects.is_empty();
        if is_last {
            *holders = Holders { objects: vec![object.clone()], is_closed: true };
        }
        is_last
    }

    /// Takes `claim` from `object`.
    pub fn release(&self, claim: &str, object: &Id) {
        let mut table = self.0.lock();
        let Some(holders) = table.get_mut(claim) else { return };
        holders.objects.retain(|holder| holder != object);
        if holders.objects.is_empty() {
            table.remove(claim);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_of_those_that_leave_together_is_the_last_and_nobody_joins_it() {
        let (claims, [a, b, c]) = (Claims::default(), ["a", "b", "c"].map(|name| Id::secret("", name)));
        let take = |claim, object| claims.take(claim, object, |_| true);
        assert_eq!([take("own", &a), take("own", &b)], [Ok(()), Err(a.clone())]);
        assert_eq!([take("shared-x", &a), take("shared-x", &b)], [Ok(()), Ok(())]);

        assert_eq!(
            [&a, &b, &a].map(|object| claims.leave("shared-x", object, |_| true)),
            [false, true, false]
        );
        assert_eq!(take("shared-x", &c), Err(b.clone()));
        claims.release("shared-x", &b);
        assert_eq!(take("shared-x", &c), Ok(()));
    }
}
