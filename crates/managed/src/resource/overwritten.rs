//! Finds out that a secret value, which no read shows, has been changed outside.

use marline_api::JsonMap;

use super::{Pass, outside::Outside, wanted::Wanted};
use crate::{driver::Observed, record::is_secret};

impl Pass<'_> {
    /// The login arguments that have been confirmed, and have to be sent again all the same: the outside has
    /// another password, or the driver cannot tell and a person has asked.
    pub(super) async fn stale_logins(
        &mut self,
        outside: &Outside<'_>,
        wanted: &Wanted,
        current: &Observed,
    ) -> Vec<String> {
        let record = &self.memory.record;
        let logins = self.ty.mapping.login.iter().filter(|name| wanted.arguments.contains_key(*name));
        let confirmed: Vec<String> =
            logins.filter(|name| !record.differs(name, &wanted.arguments)).cloned().collect();
        let is_stale = !confirmed.is_empty()
            && match outside.has_login(current, &wanted.arguments).await {
                Some(has_login) => !has_login,
                None => self.is_requested(),
            };
        let read_back = &mut self.memory.record.read_back;
        read_back.is_login_refused &= is_stale;
        if is_stale && !read_back.is_login_refused { confirmed } else { Vec::new() }
    }

    /// The secret arguments, if the store has another revision than the one that this object wrote.
    pub(super) fn overwritten_secrets(&mut self, wanted: &Wanted, current: &Observed) -> Vec<String> {
        let Some(revision) = self.revision(&current.attributes) else { return Vec::new() };
        if *self.memory.record.revision.get_or_insert_with(|| revision.clone()) == revision {
            return Vec::new();
        }
        wanted.arguments.keys().filter(|name| is_secret(self.ty, name)).cloned().collect()
    }

    pub(super) fn revision(&self, attributes: &JsonMap) -> Option<String> {
        self.ty.mapping.revision.as_ref()?.render(attributes, &JsonMap::new())
    }

    /// For a resource that may not be updated: notes a new password that somebody else has set.
    pub(super) async fn follow_login(&mut self, outside: &Outside<'_>, wanted: &Wanted, current: &Observed) {
        let record = &mut self.memory.record;
        for name in &self.ty.mapping.login {
            if let Some(value) = wanted.arguments.get(name)
                && record.arguments.get(name).is_some_and(|former| former != value)
                && outside.has_login(current, &wanted.arguments).await == Some(true)
            {
                record.arguments.insert(name.clone(), value.clone());
            }
        }
    }
}
