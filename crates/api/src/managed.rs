//! The spec that all managed resources share, as Crossplane defines it.

pub mod reference;

use std::time::Duration;

use jiff::SignedDuration;
use marline_refs::{Access, Edge, Id, Stamp};
use serde::Deserialize;

use self::reference::{Choice, Resolved};
use crate::{
    Json,
    catalog::{Catalog, ManagedType},
    form::{self, Resolver},
    meta::{Meta, Strings},
    names,
    output::{CONNECTION_TYPE, Output, Purpose},
    status::{Problem, Reason, Status},
};

/// The annotation that holds a resource's name outside. Set by a user, it adopts what exists.
pub const EXTERNAL_NAME: &str = "crossplane.io/external-name";
/// The annotation that lets a resource be destroyed and created again.
pub const ALLOW_REPLACE: &str = "marline.dev/allow-replace";
/// The annotation, of a resource or its config, that lets a deletion destroy data.
pub const ALLOW_DELETE: &str = "marline.dev/allow-delete";
/// The annotation whose new value asks for a look at the outside now.
pub const RECONCILE_REQUESTED: &str = "crossplane.io/reconcile-requested-at";
/// The annotation that says how often to look for drift.
pub const POLL_INTERVAL: &str = "crossplane.io/poll-interval";
/// The finalizer that holds a resource until it is gone outside.
pub const FINALIZER: &str = "finalizer.managedresource.crossplane.io";
/// Crossplane's finalizer on a config, which nobody else removes once Marline has adopted the kind.
pub const CROSSPLANE_IN_USE: &str = "in-use.crossplane.io";
/// The path of the arguments that a resource enforces.
pub const FOR_PROVIDER: &str = "spec.forProvider";
/// The path of the arguments that a resource uses at creation only.
pub const INIT_PROVIDER: &str = "spec.initProvider";

pub(crate) const PAUSED: &str = "crossplane.io/paused";

/// The spec of a managed resource.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// The arguments that are enforced.
    pub for_provider: Json,
    /// The arguments that are used at creation only.
    pub init_provider: Json,
    management_policies: Option<Vec<String>>,
    deletion_policy: String,
    provider_config_ref: Option<ConfigRef>,
    write_connection_secret_to_ref: Option<SecretName>,
}

#[derive(Deserialize)]
struct ConfigRef {
    kind: Option<String>,
    name: String,
}

#[derive(Deserialize)]
struct SecretName {
    namespace: Option<String>,
    name: String,
}

/// What Marline may do outside, besides looking.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policies {
    /// Create the resource if it is missing.
    pub create: bool,
    /// Change it to match the spec.
    pub update: bool,
    /// Delete it with the object.
    pub delete: bool,
}

impl Policies {
    /// Whether the resource does more than observe, and so has to be its outside thing's only owner.
    pub fn is_owner(self) -> bool {
        self.create || self.update || self.delete
    }
}

impl Spec {
    /// What may be done outside; `None` while the resource is paused.
    pub fn policies(&self, meta: &Meta) -> Option<Policies> {
        let listed = |name: &str| self.management_policies.iter().flatten().any(|policy| policy == name);
        if meta.flag(PAUSED) || self.management_policies.as_ref().is_some_and(Vec::is_empty) {
            None
        } else if self.management_policies.is_none() || listed("*") {
            Some(Policies { create: true, update: true, delete: self.deletion_policy != "Orphan" })
        } else {
            Some(Policies { create: listed("Create"), update: listed("Update"), delete: listed("Delete") })
        }
    }

    /// The config that the resource `id` works through.
    pub fn config(&self, id: &Id, catalog: &Catalog) -> Id {
        let reference = self.provider_config_ref.as_ref();
        let name = reference.map_or("default", |reference| &reference.name);
        catalog.config(&id.namespace, reference.and_then(|reference| reference.kind.as_deref()), name)
    }

    /// The connection Secret of the resource `id`, if it has one.
    pub fn connection_secret(&self, id: &Id) -> Option<Id> {
        let SecretName { namespace, name } = self.write_connection_secret_to_ref.as_ref()?;
        Some(Id::secret(if id.is_namespaced() { &id.namespace } else { namespace.as_deref()? }, name))
    }

    /// Its config, its Secrets, the resources it refers to, and its connection Secret.
    pub fn edges(&self, id: &Id, status: &Status, ty: &ManagedType, catalog: &Catalog) -> Vec<Edge> {
        let mut finder = EdgeFinder(vec![Access::Uses.to(self.config(id, catalog))]);
        for values in [&self.for_provider, &self.init_provider] {
            // The reconcile meets the same problem, and reports it.
            form::collect(id, "", &ty.fields, values, &mut finder).ok();
        }
        let selected = Resolved::all_in(status).into_iter().map(|resolved| Access::Needs.to(resolved.target));
        let mut edges = finder.0;
        edges.extend(selected.chain(self.connection_secret(id).map(|secret| Access::Writes.to(secret))));
        edges.sort();
        edges.dedup();
        edges
    }
}

/// A resolver that notes each reference and gives placeholders.
#[derive(Default)]
pub struct EdgeFinder(pub Vec<Edge>);

impl Resolver for EdgeFinder {
    fn secret(&mut self, source: Id, _: Option<&str>) -> Result<Json, Problem> {
        self.0.push(Access::Reads.to(source));
        Ok(true.into())
    }

    fn resources(&mut self, _: &str, choice: Choice) -> Result<Option<Json>, Problem> {
        self.0.extend(choice.named().map(|(target, _)| Access::Needs.to(target)));
        Ok(choice.is_set().then_some(true.into()))
    }
}

/// How long after one look at the outside the next is due.
pub fn poll_interval(meta: &Meta) -> Result<Duration, Problem> {
    let Some(text) = meta.annotation(POLL_INTERVAL) else { return Ok(Duration::from_mins(10)) };
    let interval = text.parse::<SignedDuration>().ok().and_then(|interval| Duration::try_from(interval).ok());
    let allowed = Duration::from_secs(1)..=Duration::from_hours(24 * 365);
    interval.filter(|interval| allowed.contains(interval)).ok_or_else(|| {
        let cause = "write a duration between 1s and 8760h, such as 90s or 1h30m";
        Reason::InvalidInput.because(cause).at(format_args!("metadata.annotations[{POLL_INTERVAL}]"))
    })
}

/// The connection Secret `id`, with the given values.
pub fn connection_output(
    id: Id,
    values: impl Iterator<Item = (String, String)>,
    stamp: Stamp,
    purpose: Purpose,
) -> Output {
    // Map keys end up in these names, and may hold any character.
    let entry =
        |(key, value): (String, String)| (key.replace(|c| !names::is_key_char(c), "_"), value.into_bytes());
    let (labels, annotations) = (Strings::default(), Strings::default());
    Output {
        id,
        r#type: CONNECTION_TYPE.to_owned(),
        data: values.map(entry).collect(),
        labels,
        annotations,
        stamp,
        purpose,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_explicit_policy_list_overrules_the_deletion_policy() {
        let all = |delete| Some(Policies { create: true, update: true, delete });
        for (spec, expected) in [
            (json!({}), all(true)),
            (json!({"managementPolicies": ["*"], "deletionPolicy": "Orphan"}), all(false)),
            (
                json!({"managementPolicies": ["Observe", "Create", "Update"], "deletionPolicy": "Delete"}),
                all(false),
            ),
            (
                json!({"managementPolicies": ["Observe", "Delete"], "deletionPolicy": "Orphan"}),
                Some(Policies { create: false, update: false, delete: true }),
            ),
            (json!({"managementPolicies": []}), None),
        ] {
            assert_eq!(Spec::deserialize(&spec).unwrap().policies(&Meta::default()), expected, "{spec}");
        }
    }

    #[test]
    fn the_poll_interval_is_a_go_duration() {
        let interval = |text: &str| {
            let meta = Meta {
                annotations: Strings::from_iter([(POLL_INTERVAL.into(), text.into())]),
                ..Default::default()
            };
            poll_interval(&meta).ok().map(|interval| interval.as_millis())
        };
        assert_eq!(["1h30m", "1.5s", "1500ms"].map(interval), [Some(5_400_000), Some(1500), Some(1500)]);
        assert_eq!(["", "10", "0s", "-1m", "soon"].map(interval), [None; 5]);
    }
}
