//! Rights, gathered into a ClusterRole.

use std::collections::{BTreeMap, BTreeSet};

use marline_api::{Json, resource::Resource};
use marline_refs::Id;
use serde_json::json;

/// The label by which a role becomes part of the operator's.
const AGGREGATE: &str = "marline.dev/aggregate-to-operator";

/// Verbs, by API group and resource.
#[derive(Default)]
pub struct Rights(BTreeMap<(String, String), BTreeSet<&'static str>>);

impl Rights {
    /// Allows `verbs` on `resource`, or on its `part`, such as `/status`.
    pub fn add(&mut self, resource: &Resource, part: &str, verbs: &[&'static str]) {
        for verb in verbs {
            let key = (resource.kind.group.to_string(), format!("{}{part}", resource.plural));
            self.0.entry(key).or_default().insert(verb);
        }
    }

    /// The role that grants them for the sake of `object`.
    pub fn role(&self, object: &Id) -> Json {
        let mut rules: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for ((group, resource), verbs) in &self.0 {
            rules.entry((group, verbs)).or_default().push(resource);
        }
        let rule = |((group, verbs), resources)| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
        let name = format!("marline:{}:{}", object.kind.name.to_lowercase(), object.name);
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": name, "labels": {AGGREGATE: "true"}},
            "rules": rules.into_iter().map(rule).collect::<Json>(),
        })
    }
}
