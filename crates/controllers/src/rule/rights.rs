//! Finds and words the rights that the operator lacks.

use http::Method;
use marline_api::{
    Json,
    resource::Resource,
    status::{Problem, Reason},
};
use marline_runtime::{Client, Failure};
use serde_json::json;

use super::plan::{Plan, Rule};

pub fn lacking(verbs: &str, resource: &Resource) -> Problem {
    let name = format!("{}.{}", resource.plural, resource.kind.group);
    Reason::Forbidden.because(format_args!(
        "Marline may not {verbs} {} in all namespaces that it serves; `marline rbac` prints a role that lets it",
        name.trim_end_matches('.')
    ))
}

/// Checks that Marline may patch all that `rule` will have it patch, before a change depends on that.
pub async fn review(client: &Client, plan: &Plan, rule: &Rule) -> Result<(), Failure> {
    let rights = rule.spec.rights(rule.related.iter().map(|(role, resource)| (*role, &resource.kind)));
    let resources = [&plan.resource].into_iter().chain(rule.related.iter().map(|(_, resource)| resource));
    for resource in resources.filter(|resource| rights[&resource.kind].contains(&"patch")) {
        for namespace in client.reach.parts(resource) {
            let (group, plural) = (&resource.kind.group, &resource.plural);
            let attributes =
                json!({"verb": "patch", "group": group, "resource": plural, "namespace": namespace});
            let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
            let reply = client
                .write(Method::POST, path, &json!({"spec": {"resourceAttributes": attributes}}))
                .await?;
            if serde_json::from_slice::<Json>(&reply).unwrap_or_default()["status"]["allowed"] != true {
                return Err(Failure::Transient(lacking("patch", resource)));
            }
        }
    }
    Ok(())
}
