//! ReferenceRules, on small kinds in the style of an Upjet provider's.

mod nudges;
mod operator;
mod protection;

use anyhow::ensure;
use http::Method;
use marline_api::rule::{IN_USE, NUDGE};
use marline_testkit::{Handle, eventually};

use crate::lab::*;

pub const RULES: &str = "marline.dev/v1alpha1";

/// The kinds App and ProviderConfig, in API groups that only the namespace's test uses.
struct Apps {
    space: Space,
    api: String,
    config_api: String,
}

impl Apps {
    fn of(space: &Space) -> Self {
        let config_api = format!("{}.example.io/v1", space.name);
        Self { space: space.clone(), api: format!("apps.{config_api}"), config_api }
    }

    /// Installs App, whose spec also has the fields `more`, and returns its CRD.
    async fn install(&self, mut more: Json) -> Handle {
        more["passwordSecretRef"] = strings(&["name", "namespace", "key"]);
        more["tls"] = json!({"type": "array", "items": strings(&["secretName"])});
        more["login"] = strings(&["name", "key"]);
        more["providerConfigRef"] = strings(&["name"]);
        define(&self.space, &self.api, "App", "Namespaced", json!({"spec": fields(more)})).await
    }

    async fn rule(&self, name: &str, mut spec: Json) -> Handle {
        spec["target"] = json!({"group": self.api.trim_end_matches("/v1"), "kind": "App"});
        self.space.global().make(RULES, "ReferenceRule", &self.space.unique(name), spec).await
    }

    async fn make(&self, name: &str, spec: Json) -> Handle {
        self.space.make(&self.api, "App", name, spec).await
    }

    /// An App that reads the key `k` of `secret`.
    async fn reading(&self, name: &str, secret: &str) -> Handle {
        self.make(name, json!({"passwordSecretRef": {"name": secret, "key": "k"}})).await
    }
}

pub fn fields(properties: Json) -> Json {
    json!({"type": "object", "properties": properties})
}

pub fn strings(names: &[&str]) -> Json {
    fields(names.iter().map(|name| (*name, json!({"type": "string"}))).collect())
}

/// Installs or changes a CRD whose objects have those `properties`.
pub async fn define(space: &Space, api_version: &str, kind: &str, scope: &str, properties: Json) -> Handle {
    let (group, version) = api_version.split_once('/').unwrap();
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": fields(properties)});
    let versions = json!([{"name": version, "served": true, "storage": true, "schema": schema}]);
    let spec = json!({"group": group, "names": {"kind": kind, "plural": plural}, "scope": scope, "versions": versions});
    let metadata = json!({"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}});
    let crd =
        space.global().make_with("apiextensions.k8s.io/v1", "CustomResourceDefinition", metadata, spec).await;
    space.global().handle(api_version, kind, "").until("is served", |list| !list.is_null()).await;
    crd
}

pub fn policy(space: &Space, name: &str) -> Handle {
    space.global().handle("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", name)
}

/// Waits until `rule` is Ready with those counts, and returns its status.
pub async fn counts(rule: &Handle, objects: usize, broken: usize) -> Json {
    rule.reason("Ready", "Available").await;
    let has_them =
        |rule: &Json| rule["status"]["objects"] == objects && rule["status"]["brokenReferences"] == broken;
    rule.until(&format!("counts {objects} and {broken}"), has_them).await["status"].take()
}

pub async fn metric(lab: &Lab, api_version: &str, kind: &str, count: usize) {
    let group = api_version.split_once('/').unwrap_or_default().0;
    let line = format!("marline_broken_references{{group=\"{group}\",kind=\"{kind}\"}} {count}\n");
    eventually(&line, async || {
        let metrics = lab.operator().metrics().await;
        ensure!(metrics.contains(&line), "{metrics}");
        Ok(())
    })
    .await;
}

/// Waits for a Warning about the object `name` that contains `text`, and returns all of its Warnings.
pub async fn warned(space: &Space, name: &str, text: &str) -> Vec<String> {
    let events = space.handle("v1", "Event", "");
    warnings(
        &events.until(text, |list| warnings(list, name).iter().any(|line| line.contains(text))).await,
        name,
    )
}

/// The Warnings in a list of events that are about the object `name`, as `reason: message`.
pub fn warnings(list: &Json, name: &str) -> Vec<String> {
    let events = list["items"].as_array().unwrap().iter();
    let events = events.filter(|event| event["type"] == "Warning" && event["involvedObject"]["name"] == name);
    events
        .map(|event| format!("{}: {}", event["reason"].as_str().unwrap(), event["message"].as_str().unwrap()))
        .collect()
}

/// Why the API server would not delete `object` the way kubectl asks; empty if it would.
pub async fn objection(object: &Handle) -> String {
    let options = json!({"dryRun": ["All"], "propagationPolicy": "Background"});
    match object.send(Method::DELETE, "", "application/json", &options).await {
        Ok(_) => String::new(),
        Err(kube::Error::Api(status)) if status.code == 403 => status.message,
        Err(error) => panic!("{error}"),
    }
}

/// Waits until deleting `object` is refused with `text`.
pub async fn protected(object: &Handle, text: &str) {
    eventually(&format!("{} to be protected", object.path), async || {
        let objection = objection(object).await;
        ensure!(
            objection.contains(text) && objection.contains("marline.dev/protect=false"),
            "it says '{objection}'"
        );
        Ok(())
    })
    .await;
}

/// Waits until `object` has no marks, and checks that it can be deleted.
pub async fn released(object: &Handle) {
    let object_now =
        object.until("has no marks", |object| object["metadata"]["labels"][IN_USE].is_null()).await;
    assert!(!object_now["metadata"].to_string().contains("marline.dev/used-"), "{object_now}");
    assert_eq!(objection(object).await, "");
}

async fn nudge(object: &Handle) -> Json {
    object.get().await["metadata"]["annotations"][NUDGE].take()
}

/// Makes `change`, and waits for it to nudge `object`.
async fn nudged_by<T>(object: &Handle, change: impl Future<Output = T>) {
    let before = nudge(object).await;
    change.await;
    object.until("is nudged", |object| object["metadata"]["annotations"][NUDGE] != before).await;
}

/// Makes `change`, and checks that nothing is written to `object`.
async fn untouched_by<T>(object: &Handle, change: impl Future<Output = T>) {
    let before = object.get().await;
    change.await;
    a_moment().await;
    assert_eq!(object.get().await, before);
}
