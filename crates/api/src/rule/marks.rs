//! The label and annotations by which the API server knows that an object is in use, even while Marline
//! is down. The admission policy that reads them is `controllers/src/rule/in-use.yaml`.

use std::collections::BTreeMap;

use marline_refs::Id;
use serde_json::json;

use crate::{Json, meta::Meta};

/// The label of an object that is in use.
pub const IN_USE: &str = "marline.dev/in-use";
/// The annotation that, set to `false`, lets an object go although it is in use.
pub const PROTECT: &str = "marline.dev/protect";
/// The object's own `namespace/name`, so that the marks count for nothing on a copy.
const MARKED: &str = "marline.dev/marked";
/// The version of the marks; without it, 1. They follow from the users, so those of another are written anew.
const VERSION: &str = "marline.dev/marks-format";
/// One of its users.
const USED_BY: &str = "marline.dev/used-by";
/// A line `key: user` for each key in use.
const USED_KEYS: &str = "marline.dev/used-keys";

/// One user of an object, and one of each of its keys that has any. Without users, there are no marks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marks(BTreeMap<Option<String>, String>);

impl Marks {
    /// The marks that are in force on the object with that metadata.
    pub fn of(meta: &Meta) -> Self {
        let is_known = matches!(meta.annotation(VERSION), None | Some("1"));
        if !is_known || !meta.labels.contains_key(IN_USE) || meta.annotation(MARKED) != Some(&marked(meta)) {
            return Self::default();
        }
        let lines = meta.annotation(USED_KEYS).unwrap_or_default().lines();
        let keys = lines.filter_map(|line| line.split_once(": ")).map(|(key, user)| (Some(key), user));
        let entries = meta.annotation(USED_BY).map(|user| (None, user)).into_iter().chain(keys);
        Self(entries.map(|(key, user)| (key.map(String::from), user.to_owned())).collect())
    }

    /// Whether the object with that metadata may be kept from deletion at all.
    pub fn are_allowed(meta: &Meta) -> bool {
        meta.switch(PROTECT) != Ok(Some(false))
    }

    /// The marks that the object with that metadata should carry, given its `users` and the key of each.
    ///
    /// A user that is named stays so, to spare writes. So does one of whom it `is_unknown` whether it
    /// still is a user; that function gets the name of its kind.
    pub fn wanted<'a>(
        meta: &Meta,
        users: impl IntoIterator<Item = (&'a Id, Option<&'a str>)>,
        is_unknown: impl Fn(&str) -> bool,
    ) -> Self {
        if !Self::are_allowed(meta) {
            return Self::default();
        }
        let Self(present) = Self::of(meta);
        let mut wanted = present.clone();
        wanted.retain(|_, user| is_unknown(user.split(' ').next().unwrap_or_default()));
        for (user, key) in users {
            let user = user.to_string();
            for key in [None, key.map(String::from)] {
                if !wanted.contains_key(&key) || present.get(&key) == Some(&user) {
                    wanted.insert(key, user.clone());
                }
            }
        }
        if let Some(user) = wanted.values().next().cloned() {
            wanted.entry(None).or_insert(user);
        }
        Self(wanted)
    }

    /// Whether they protect the object, and its `key` if one is given.
    pub fn cover(&self, key: Option<&str>) -> bool {
        self.user(key).is_some()
    }

    /// One user of the object, or of its `key` if one is given.
    pub fn user(&self, key: Option<&str>) -> Option<&str> {
        self.0.get(&key.map(String::from)).map(String::as_str)
    }

    /// The merge patch that leaves exactly these marks on the object with that metadata, if it needs one.
    pub fn patch(&self, meta: &Meta) -> Option<Json> {
        let user = self.0.get(&None).cloned();
        let keys = self.0.iter().filter_map(|(key, user)| Some(format!("{}: {user}", key.as_ref()?)));
        let keys = Some(keys.collect::<Vec<_>>().join("\n")).filter(|keys| !keys.is_empty());
        let label = user.as_ref().map(|_| "true");
        let annotations = BTreeMap::from([
            (VERSION, label.map(|_| "1".into())),
            (MARKED, label.map(|_| marked(meta))),
            (USED_BY, user),
            (USED_KEYS, keys),
        ]);
        let is_right = meta.labels.get(IN_USE).map(String::as_str) == label
            && annotations.iter().all(|(name, value)| meta.annotation(name) == value.as_deref());
        // The version makes the write fail if the object is no longer the one judged here.
        let version = meta.resource_version.to_string();
        let metadata =
            json!({"resourceVersion": version, "labels": {IN_USE: label}, "annotations": annotations});
        (!is_right).then(|| json!({"metadata": metadata}))
    }
}

fn marked(meta: &Meta) -> String {
    format!("{}/{}", meta.namespace, meta.name)
}

#[cfg(test)]
mod tests {
    use marline_refs::Kind;
    use proptest::{collection::vec, option, prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::meta::Strings;

    fn user(name: impl ToString) -> Id {
        Kind::new("test", "App").id("a", &name.to_string())
    }

    fn mark(meta: &mut Meta, users: &[(Id, Option<String>)], is_unknown: bool) -> bool {
        let users = users.iter().map(|(user, key)| (user, key.as_deref()));
        let Some(patch) = Marks::wanted(meta, users, |_| is_unknown).patch(meta) else { return false };
        let merge = |strings: &mut Strings, part: &str| {
            for (key, value) in patch["metadata"][part].as_object().unwrap() {
                match value.as_str() {
                    Some(value) => strings.insert(key.clone(), value.into()),
                    None => strings.remove(key),
                };
            }
        };
        merge(&mut meta.labels, "labels");
        merge(&mut meta.annotations, "annotations");
        true
    }

    #[test]
    fn the_stored_form_is_fixed_and_counts_on_no_copy() {
        let mut meta = Meta { namespace: "a".into(), name: "s".into(), ..Meta::default() };
        mark(&mut meta, &[(user("x"), Some("k".into())), (user("y"), Some("l".into()))], false);
        let expected = json!({VERSION: "1", MARKED: "a/s", USED_BY: "App 'a/x'", USED_KEYS: "k: App 'a/x'\nl: App 'a/y'"});
        assert_eq!((json!(meta.annotations), json!(meta.labels)), (expected, json!({IN_USE: "true"})));
        assert!(!Marks::of(&Meta { name: "copy".into(), ..meta.clone() }).cover(None));
        meta.annotations.remove(VERSION);
        assert!(Marks::of(&meta).cover(Some("k")));
        meta.annotations.insert(VERSION.into(), "2".into());
        assert!(!Marks::of(&meta).cover(None));
    }

    #[test]
    fn marks_outlast_ignorance_but_not_the_way_out() {
        let mut meta = Meta::default();
        mark(&mut meta, &[(user("x"), Some("k".into()))], false);
        assert!(!mark(&mut meta, &[], true));
        meta.annotations.insert(PROTECT.into(), "false".into());
        assert!(mark(&mut meta, &[(user("x"), None)], true) && meta.labels.is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn one_patch_covers_exactly_what_is_used_and_the_order_of_users_costs_no_other(
            rounds in vec(vec(((0..4).prop_map(user), option::of("[k-m]")), 0..5), 1..4),
        ) {
            let mut meta = Meta::default();
            for mut users in rounds {
                mark(&mut meta, &users, false);
                let marks = Marks::of(&meta);
                prop_assert_eq!(marks.cover(None), !users.is_empty());
                prop_assert_eq!(meta.annotations.is_empty(), users.is_empty());
                for key in ["k", "l", "m"].map(Some) {
                    prop_assert_eq!(marks.cover(key), users.iter().any(|user| user.1.as_deref() == key));
                }
                prop_assert!(marks.0.values().all(|name| users.iter().any(|user| user.0.to_string() == *name)));
                users.reverse();
                prop_assert!(!mark(&mut meta, &users, false));
            }
        }
    }
}
