//! Inputs that are far larger than usual: they work, or are refused with the limit named.

use marline_api::workload::RELOAD;

use crate::{
    check::piped,
    lab::*,
    workloads::{Workload, manifest},
};

fn lines(objects: impl IntoIterator<Item = Json>) -> String {
    objects.into_iter().map(|object| format!("{object}\n")).collect()
}

/// A Provider whose mapping, in a ConfigMap of `namespace`, has `text` as an import id.
fn mapped_provider(namespace: &str, text: &str) -> [Json; 2] {
    let metadata = json!({"name": "mapping", "namespace": namespace});
    let mapping =
        json!({"group": format!("{namespace}.example.com"), "resources": {"random_id": {"id": text}}});
    let spec = json!({"source": "hashicorp/random", "version": RANDOM, "resources": ["random_id"], "mapping": metadata});
    [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"mapping.yaml": mapping.to_string()}}),
        json!({"apiVersion": "marline.dev/v1alpha1", "kind": "Provider", "metadata": {"name": namespace}, "spec": spec}),
    ]
}

const RANDOM: &str = "3.9.0";

#[tokio::test]
async fn a_mapping_text_that_would_run_away_is_refused_by_check_and_by_the_operator() {
    let space = space().await;
    let objects = mapped_provider(&space.name, &format!("{{{{ {}1 }}}}", "-".repeat(200_000)));
    let (code, report, _) = piped("check -", lines(objects.clone())).await;
    assert!(code == 1 && report.contains("the limit of 16 KiB"), "{report}");

    let [mapping, provider] = objects;
    space.apply(mapping).await;
    let provider = space.global().apply(provider).await;
    provider.says("Ready", "InvalidInput", "the limit of 16 KiB").await;
    provider.delete().await;
}

#[tokio::test]
async fn the_key_of_a_mapping_has_its_default_in_a_file_too() {
    let (code, roles, errors) = piped("rbac -", lines(mapped_provider("mapped", "{{ hex }}"))).await;
    assert!(code == 0 && roles.contains("mapped.example.com"), "{errors}");
}

#[tokio::test]
async fn check_refuses_templates_that_give_gigabytes() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"b": "x".repeat(10_000)}});
    let template = |n: usize| {
        let spec = json!({"data": {"k": "$(a>b)".repeat(90)}});
        json!({"apiVersion": TEMPLATES, "kind": "TemplatedSecret", "metadata": {"name": format!("t{n}")}, "spec": spec})
    };
    let (code, report, _) = piped("check -", lines((0..700).map(template).chain([secret]))).await;
    assert!(code == 2 && report.contains("the limit of 512 MiB"), "{report}");
}

#[tokio::test]
async fn check_gives_up_a_rule_of_billions_of_turns() {
    let rule = json!({"rule": "self.all(a, self.all(b, self.all(c, true)))"});
    let list = json!({"type": "array", "items": {"type": "integer"}, "x-kubernetes-validations": [rule]});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": list}}});
    let spec = json!({
        "group": "example.com",
        "names": {"kind": "Thing", "plural": "things"},
        "scope": "Namespaced",
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let input = lines([
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "things.example.com"}, "spec": spec}),
        json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": Vec::from_iter(0..2000)}),
    ]);
    let (_, report, _) = piped("check -", input).await;
    assert!(report.contains("pass the limit of"), "{report}");
}

#[tokio::test]
async fn check_refuses_aliases_that_add_up_over_many_documents() {
    let document = format!("---\na: &a [{}]\nb: [{}]\n", "{k: 1}, ".repeat(1000), "*a, ".repeat(30));
    let (code, report, _) = piped("check -", document.repeat(10)).await;
    assert!(code == 2 && report.contains("the limit of 128 MiB"), "{report}");
}

#[tokio::test]
async fn a_workload_with_thousands_of_references_rolls_for_those_alone() {
    let space = space().await;
    let (name, keys) = ("settings-of-the-application", (0..2500).map(|n| format!("SETTING_{n}")));
    let values: Json = keys.clone().map(|key| (key, "1")).collect();
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values});
    let secret = space.apply(secret).await;
    let variable = |key| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": name, "key": key}}});
    let pod = json!({"containers": [{"env": keys.map(variable).collect::<Json>()}]});
    // With no replicas, a rollout is complete at once.
    let mut deployment = manifest("Deployment", "wide", json!({RELOAD: "true"}), pod);
    deployment["spec"]["replicas"] = 0.into();
    let workload = Workload::seen(&space, space.apply(deployment).await).await;

    secret.set("unused", "1").await;
    workload.has_rolled(0).await;
    secret.set("SETTING_2499", "2").await;
    workload.has_rolled(1).await;
    let (_, graph) = space.lab.marline(&format!("graph -n {} secret/{name}", space.name)).await;
    assert!(graph.contains("wide") && !graph.contains("has not caught up"), "{graph}");
}
