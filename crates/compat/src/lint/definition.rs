//! What the API server refuses in a definition's names and versions.

use marline_api::names::{is_dns_label, is_dns_subdomain};
use marline_validate::Crd;

use super::Finding;
use crate::Json;

pub fn check(crd: &Crd, manifest: &Json) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut demand = |holds: bool, location: &str, message: &str| {
        findings.extend((!holds).then(|| Finding::invalid(location, message)));
    };
    let is_name = |name: &str| is_dns_label(name) && name.starts_with(char::is_alphabetic);
    let a_name = "must be at most 63 lower-case letters, digits or '-', and start with a letter";
    let name = format!("{}.{}", crd.plural, crd.group);
    demand(crd.name == name, "metadata.name", &format!("must be the plural and the group: {name}"));
    demand(
        is_dns_subdomain(&crd.group) && crd.group.contains('.'),
        "spec.group",
        "must be a domain with at least one dot",
    );
    let is_protected = ["k8s.io", "kubernetes.io"]
        .iter()
        .any(|domain| format!(".{}", crd.group).ends_with(&format!(".{domain}")));
    let is_approved = manifest["metadata"]["annotations"]["api-approved.kubernetes.io"].is_string();
    demand(
        !is_protected || is_approved,
        "spec.group",
        "is Kubernetes' own, and needs the annotation api-approved.kubernetes.io",
    );
    demand(is_name(&crd.plural), "spec.names.plural", a_name);
    demand(
        is_name(&crd.kind.to_lowercase()),
        "spec.names.kind",
        "must be at most 63 letters, digits or '-', and start with a letter",
    );
    let singular = manifest["spec"]["names"]["singular"].as_str().filter(|name| !name.is_empty());
    demand(singular.is_none_or(is_name), "spec.names.singular", a_name);
    demand(
        manifest["spec"]["preserveUnknownFields"] != true,
        "spec.preserveUnknownFields",
        "cannot be true; use x-kubernetes-preserve-unknown-fields in the schema",
    );
    let stored = crd.versions.iter().filter(|version| version.storage).count();
    demand(stored == 1, "spec.versions", "exactly one version must have `storage: true`");
    for (index, version) in crd.versions.iter().enumerate() {
        let location = format!("spec.versions[{index}].name");
        demand(is_name(&version.name), &location, a_name);
        demand(
            crd.versions[..index].iter().all(|other| other.name != version.name),
            &location,
            "is used twice",
        );
    }
    findings
}
