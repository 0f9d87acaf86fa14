//! Rights, gathered into roles.

use std::collections::{BTreeMap, BTreeSet};

use marline_api::{
    Json,
    installation::Roster,
    provider,
    resource::{Resource, Scope},
};
use marline_refs::Id;
use serde_json::json;

const RBAC: &str = "rbac.authorization.k8s.io";
/// The label by which a ClusterRole becomes part of the operator's. The other objects have it to be found.
const AGGREGATE: &str = "marline.dev/aggregate-to-operator";
/// The chart's service account.
const ACCOUNT: &str = "marline";

/// Verbs, by API group and resource.
type Verbs = BTreeMap<(String, String), BTreeSet<&'static str>>;

/// By scope.
#[derive(Default)]
pub struct Rights([Verbs; 2]);

impl Rights {
    /// Allows `verbs` on `resource`, or on its `part`, such as `/status`.
    pub fn add(&mut self, resource: &Resource, part: &str, verbs: &[&'static str]) {
        for verb in verbs {
            let key = (resource.kind.group.to_string(), format!("{}{part}", resource.plural));
            self.0[resource.scope as usize].entry(key).or_default().insert(verb);
        }
    }

    /// What grants them for the sake of `object`, to each installation of `roster` where it serves.
    pub fn grants(&self, object: &Id, roster: &Roster) -> Vec<Json> {
        let name = format!("marline:{}:{}", object.kind.name.to_lowercase(), object.name);
        let [cluster, namespaced] = Scope::BOTH.map(|scope| &self.0[scope as usize]);
        let reach = roster.reach();
        let Some(namespaces) = reach.namespaces() else {
            let all = cluster.clone().into_iter().chain(namespaced.clone()).collect();
            return vec![manifest("ClusterRole", "", &name, json!({"rules": rules(&all)}))];
        };
        let mut grants = vec![manifest("ClusterRole", "", &name, json!({"rules": rules(cluster)}))];
        grants.extend(
            namespaces.iter().flat_map(|namespace| bound(namespace, &name, namespaced, &roster.host)),
        );

        // Rules are the host's alone. Before it changes or removes a Provider, it looks at its guests' objects.
        let listed = namespaced.iter().filter(|(_, verbs)| verbs.contains("list"));
        let listed = listed.map(|(key, _)| (key.clone(), ["list"].into())).collect();
        for (guest, namespaces) in roster.guests.iter().filter(|_| object.kind == provider::resource().kind) {
            for namespace in namespaces.iter().chain([guest]).collect::<BTreeSet<_>>() {
                grants.extend(bound(namespace, &name, namespaced, guest));
                grants.extend(bound(namespace, &format!("{name}:host"), &listed, &roster.host));
            }
        }
        grants
    }
}

/// A Role in `namespace`, and its binding to the installation in `system_namespace`.
fn bound(namespace: &str, name: &str, verbs: &Verbs, system_namespace: &str) -> [Json; 2] {
    let binding = json!({
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": system_namespace}],
    });
    [
        manifest("Role", namespace, name, json!({"rules": rules(verbs)})),
        manifest("RoleBinding", namespace, name, binding),
    ]
}

fn manifest(kind: &str, namespace: &str, name: &str, mut body: Json) -> Json {
    (body["apiVersion"], body["kind"]) = (format!("{RBAC}/v1").into(), kind.into());
    body["metadata"] = json!({"name": name, "labels": {AGGREGATE: "true"}});
    if !namespace.is_empty() {
        body["metadata"]["namespace"] = namespace.into();
    }
    body
}

fn rules(verbs: &Verbs) -> Json {
    let mut rules: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for ((group, resource), verbs) in verbs {
        rules.entry((group, verbs)).or_default().push(resource);
    }
    let rule =
        |((group, verbs), resources)| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    rules.into_iter().map(rule).collect()
}
