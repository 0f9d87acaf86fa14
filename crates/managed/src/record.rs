//! What is remembered about a managed resource, and what follows from it. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use marline_api::{Json, JsonMap, catalog::ManagedType};
use marline_refs::Id;
use serde::{Deserialize, Serialize};

use crate::{driver::Observed, own_login::OwnLogin, spelling::is_empty};

/// The content of a resource's state Secret.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    /// What the rest was learnt for.
    #[serde(flatten)]
    pub binding: Binding,
    /// Whether this object made the resource, rather than found it.
    pub created: bool,
    /// The import id that is this object's. It is stored before a create, so that one which was cut
    /// short is recognised and not made twice.
    pub id: Option<String>,
    /// What no other object may own.
    pub claims: Vec<String>,
    /// The import ids of the shared things that it meant before, and has yet to give up.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub superseded: BTreeSet<String>,
    /// The arguments that the outside last confirmed. A read cannot see a password, so only this shows
    /// a change made while the operator was down.
    pub arguments: JsonMap,
    /// Arguments that were sent since, and may or may not have arrived.
    pub pending: JsonMap,
    /// Set while the resource changes the password that its own config connects with.
    #[serde(skip_serializing_if = "OwnLogin::is_empty")]
    pub own_login: OwnLogin,
    /// The connection Secrets that may exist. Each is on record before it is written, so no rename leaves one.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub connection_secrets: BTreeSet<Id>,
    /// The error of a create that failed after the resource had come to exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tainted: Option<String>,
    /// Whether the last create is known to have ended, whatever the object's annotations say.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub create_failed: bool,
    /// While a deletion keeps the resource from logging in: the arguments that undo that.
    #[serde(skip_serializing_if = "JsonMap::is_empty")]
    pub restore: JsonMap,
    /// How the resource differed from its arguments right after they were written.
    #[serde(skip_serializing_if = "ReadBack::is_empty")]
    pub read_back: ReadBack,
    /// What the mapping's `revision` gave after the last write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The resource as last read, or as a change that succeeded left it.
    pub observed: Option<Observed>,
}

/// The object, and where it works.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Binding {
    pub uid: String,
    pub config: Option<Id>,
    /// The outside system that the config leads to.
    pub endpoint: String,
}

/// What a write did not put right. While a read shows the same, writing again would be of no use.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReadBack {
    /// The resource was not there.
    pub is_missing: bool,
    /// The password did not log in.
    pub is_login_refused: bool,
    /// The arguments that the driver would still change.
    pub differences: BTreeMap<String, Difference>,
}

/// An argument that does not read as it was written.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    pub shown: Json,
    /// Whether that is only another spelling.
    pub is_applied: bool,
}

impl ReadBack {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The arguments that have not taken effect.
    pub fn unapplied(&self) -> impl Iterator<Item = &String> {
        self.differences.iter().filter(|(_, difference)| !difference.is_applied).map(|(name, _)| name)
    }
}

/// What a change to some arguments amounts to.
pub struct Change {
    /// The arguments that may change outside.
    pub enforce: BTreeSet<String>,
    /// The secret arguments whose outside value is in doubt.
    pub resend: BTreeSet<String>,
    /// Whether only secret values differ. Such a change touches nothing else, not even drift.
    pub is_rotation: bool,
}

impl Record {
    /// Takes the record over. A new UID or endpoint means a restore or a failover, and the logins there
    /// may be older or newer than the ones recorded.
    pub fn bind(&mut self, ty: &ManagedType, new: Binding) {
        if (&self.binding.uid, &self.binding.endpoint) != (&new.uid, &new.endpoint) {
            let logins = self.arguments.iter().filter(|(name, _)| ty.mapping.login.contains(name));
            self.pending.extend(logins.map(|(name, value)| (name.clone(), value.clone())));
        }
        self.binding = new;
    }

    /// The config that the record was made through, if `new` names another for another outside system.
    /// What has the same name there is not the resource described here.
    pub fn left_behind(&self, new: &Binding) -> Option<&Id> {
        self.binding
            .config
            .as_ref()
            .filter(|_| self.binding.config != new.config && self.binding.endpoint != new.endpoint)
    }

    /// What it takes to get to `arguments`.
    pub fn change_to(&self, ty: &ManagedType, arguments: &JsonMap) -> Change {
        let ever_set: BTreeSet<String> = [arguments, &self.arguments, &self.pending]
            .into_iter()
            .flat_map(JsonMap::keys)
            .cloned()
            .collect();
        let differing = ever_set.iter().filter(|name| self.differs(name, arguments));
        let (resend, public): (BTreeSet<_>, _) = differing.cloned().partition(|name| is_secret(ty, name));
        let is_rotation = public.is_empty() && !resend.is_empty() && !self.arguments.is_empty();
        Change { enforce: if is_rotation { resend.clone() } else { ever_set }, resend, is_rotation }
    }

    /// `arguments`, with a null for each key that may have been set in a map whose keys are set one by one.
    pub fn with_removals(&self, ty: &ManagedType, arguments: &JsonMap) -> JsonMap {
        let mut arguments = Json::from(arguments.clone());
        for name in &ty.mapping.per_key {
            let sent =
                [&self.arguments, &self.pending].into_iter().filter_map(|sent| sent.get(name)?.as_object());
            for key in sent.flat_map(JsonMap::keys) {
                arguments[name][key] = arguments[name][key].take();
            }
        }
        arguments.as_object_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Whether a secret argument has been sent and not confirmed.
    pub fn has_secret_in_doubt(&self, ty: &ManagedType) -> bool {
        ty.fields.iter().any(|field| field.has_secret() && self.pending.contains_key(&field.argument))
    }

    /// Notes that `arguments` are about to be sent.
    pub fn begin(&mut self, arguments: &JsonMap) {
        let sent = arguments.iter().filter(|(name, _)| self.differs(name, arguments));
        let sent: Vec<(String, Json)> = sent.map(|(name, value)| (name.clone(), value.clone())).collect();
        self.pending.extend(sent);
    }

    /// Notes that the outside has `arguments`.
    pub fn confirm(&mut self, arguments: &JsonMap, observed: Observed) {
        (self.arguments, self.pending) = (arguments.clone(), JsonMap::new());
        self.observe(observed);
    }

    /// Notes what the resource is like. Providers waver between null and empty, which is not worth a write.
    pub fn observe(&mut self, new: Observed) {
        let is_as_before =
            |old: &Observed| old.notes == new.notes && is_alike(&old.attributes, &new.attributes);
        if !self.observed.as_ref().is_some_and(is_as_before) {
            self.observed = Some(new);
        }
    }

    /// Forgets the differences that a write may now mend: those whose argument or whose reading has changed.
    pub fn review_differences(&mut self, arguments: &JsonMap, attributes: &JsonMap) {
        let mut differences = std::mem::take(&mut self.read_back.differences);
        differences.retain(|name, difference| {
            !self.differs(name, arguments)
                && attributes.get(name).is_some_and(|now| is_same(now, &difference.shown))
        });
        self.read_back.differences = differences;
    }

    /// Whether the resource was once as the spec said: the object made it, or has confirmed arguments for it.
    pub fn has_matched(&self) -> bool {
        self.created || !self.arguments.is_empty()
    }

    /// Whether the argument `name` may not be as in `arguments` outside.
    pub fn differs(&self, name: &str, arguments: &JsonMap) -> bool {
        self.pending.contains_key(name) || arguments.get(name) != self.arguments.get(name)
    }
}

/// Whether the argument `name` is secret, or holds something that is.
pub fn is_secret(ty: &ManagedType, name: &str) -> bool {
    ty.fields.iter().any(|field| field.argument == name && field.has_secret())
}

fn is_alike(old: &JsonMap, new: &JsonMap) -> bool {
    old.len() == new.len() && old.iter().all(|(name, old)| new.get(name).is_some_and(|new| is_same(old, new)))
}

fn is_same(old: &Json, new: &Json) -> bool {
    old == new || (is_empty(old) && is_empty(new))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use marline_api::{
        catalog::{Catalog, Offer},
        form::{Field, Secrecy, Type},
        mapping::Mapping,
        provider,
    };
    use serde_json::json;

    use super::*;

    fn role() -> Arc<ManagedType> {
        let password = Field { secrecy: Secrecy::Secret, ..Field::new("password", Type::String) };
        let offer = Offer { name: "role".into(), description: String::new(), fields: vec![password] };
        let mapping = Mapping::parse("resources: {role: {login: [password], perKey: [config]}}").unwrap();
        Catalog::new(provider::Spec::default(), mapping, Vec::new(), vec![offer], &[]).types[0].clone()
    }

    fn object(json: Json) -> JsonMap {
        JsonMap::deserialize(json).unwrap()
    }

    fn change(record: &Record, arguments: Json) -> Json {
        let Change { enforce, resend, .. } = record.change_to(&role(), &object(arguments));
        json!([enforce, resend])
    }

    fn stored() -> Record {
        serde_json::from_str(include_str!("../samples/record-v1.json")).unwrap()
    }

    #[test]
    fn a_rotation_enforces_only_the_secret_and_a_removed_argument_is_reset() {
        assert_eq!(
            change(&stored(), json!({"name": "app", "login": true, "password": "new"})),
            json!([["password"], ["password"]])
        );
        assert_eq!(
            change(&stored(), json!({"name": "app", "password": "old"})),
            json!([["login", "name", "password"], []])
        );
    }

    #[test]
    fn going_back_to_the_confirmed_value_is_sent_too_if_another_may_have_arrived() {
        let mut record = stored();
        record.begin(&object(json!({"name": "app", "login": true, "password": "new"})));
        assert_eq!(change(&record, record.arguments.clone().into()), json!([["password"], ["password"]]));
    }

    #[test]
    fn a_key_that_may_have_been_set_is_removed_until_that_is_confirmed() {
        let mut record = Record { arguments: object(json!({"config": {"a": "1"}})), ..Record::default() };
        for arguments in [json!({"config": {"b": "1"}}), json!({"config": {"c": "1"}})] {
            record.begin(&record.with_removals(&role(), &object(arguments)));
        }
        let removals = record.with_removals(&role(), &JsonMap::new());
        assert_eq!(Json::from(removals), json!({"config": {"a": null, "b": null, "c": null}}));
    }

    #[test]
    fn a_restored_object_sends_its_login_again() {
        let mut record = stored();
        record.bind(&role(), Binding { uid: "another".into(), ..record.binding.clone() });
        assert_eq!(change(&record, record.arguments.clone().into()), json!([["password"], ["password"]]));
    }
}
