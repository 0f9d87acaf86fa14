//! What stays of an output because it is in use: a key that its owner has dropped, or a former name.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use marline_refs::Id;
use serde_json::json;

use super::{Output, Owner, Ownership};
use crate::{
    Json, JsonMap,
    meta::Meta,
    rule::{Marks, PROTECT},
    source::Source,
    status::{Problem, Reason},
};

/// A user of each key that has to stay. `None` stands for the whole Secret.
pub type Users = BTreeMap<Option<String>, String>;

impl Output {
    /// The keys that writing it would remove from `current`, unless it says itself that they may go.
    pub fn dropped_keys(&self, owner: &Owner, current: &Source) -> Result<Vec<String>, Problem> {
        let mut dropped = Vec::from_iter(current.keys().filter(|key| !self.data.contains_key(*key)).cloned());
        if !dropped.is_empty() {
            let written = self.written(owner, current)?;
            let meta = Meta { annotations: self.annotations.clone(), ..Meta::default() };
            dropped.retain(|key| written.data.contains(key) && Marks::are_allowed(&meta));
        }
        Ok(dropped)
    }

    /// The same output, and the keys that have `users` with the values that they have in `current`.
    pub fn keeping(&self, users: &Users, current: &Source) -> Self {
        let mut output = self.clone();
        for (key, value) in current.values.iter().flatten() {
            if users.contains_key(&Some(key.clone())) {
                output.data.insert(key.clone(), value.clone());
            }
        }
        output
    }
}

/// The merge patch that gives the `former` output the values of its `successor`, under the keys that both have.
pub fn follow(former: &Source, successor: &Source) -> Option<Json> {
    let [old, new] = [former, successor].map(|secret| Ownership::of(secret).ok().flatten());
    let (old, new) = (old?.data, new?.data);
    let mut data = JsonMap::new();
    for (key, value) in successor.values.as_ref()? {
        if old.contains(key) && new.contains(key) && !former.holds(key, value) {
            data.insert(key.clone(), BASE64_STANDARD.encode(value).into());
        }
    }
    let metadata = json!({"resourceVersion": former.meta.resource_version.to_string()});
    (!data.is_empty() && !former.immutable).then(|| json!({"metadata": metadata, "data": data}))
}

/// The problem that `secret`, or keys of it, stay for their `users`.
pub fn problem(secret: &Id, users: &Users) -> Problem {
    let causes = users.iter().map(|(key, user)| match key {
        Some(key) => format!("the key '{key}' stays in {secret}, with its last value, while {user} uses it"),
        None => format!("the former output {secret} stays while {user} uses it"),
    });
    Reason::InUse.because(format_args!(
        "{}; change the user, or annotate the Secret with {PROTECT}=false",
        Vec::from_iter(causes).join("; ")
    ))
}
