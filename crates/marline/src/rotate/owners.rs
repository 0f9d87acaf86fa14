//! Signs that something else writes a Secret.

use anyhow::Result;
use marline_api::{Json, meta::Meta, output::OWNERSHIP, resource::Resource};
use marline_refs::Id;
use marline_runtime::{Client, View};
use serde::Deserialize;

/// A label or annotation, or the start of one, and the tool that sets it.
const MARKS: [(&str, &str); 12] = [
    (OWNERSHIP, "Marline"),
    ("meta.helm.sh/release-name", "Helm"),
    ("helm.toolkit.fluxcd.io/name", "Flux"),
    ("kustomize.toolkit.fluxcd.io/name", "Flux"),
    ("argocd.argoproj.io/tracking-id", "Argo CD"),
    ("argocd.argoproj.io/instance", "Argo CD"),
    ("configsync.gke.io/resource-id", "Config Sync"),
    ("objectset.rio.cattle.io/hash", "Fleet"),
    ("kapp.k14s.io/app", "kapp"),
    ("reconcile.external-secrets.io/", "External Secrets"),
    ("cert-manager.io/certificate-name", "cert-manager"),
    ("sealedsecrets.bitnami.com/managed", "Sealed Secrets"),
];

/// The starts of the names under which tools write. Some leave no other mark.
const MANAGERS: [&str; 6] =
    ["argocd", "helm", "kustomize-controller", "external-secrets", "Terraform", "pulumi"];

/// That a tool maintains the Secret `id`, if one does.
pub async fn objection(client: &Client, id: &Id) -> Result<Option<String>> {
    let secret: Json = client.get(&Resource::secrets().path(id), View::Metadata).await?.unwrap_or_default();
    let meta = Meta::deserialize(&secret["metadata"]).unwrap_or_default();
    let writes = secret["metadata"]["managedFields"].as_array().into_iter().flatten();
    let mut managers = writes.filter_map(|write| write["manager"].as_str());
    let has = |mark: &str| meta.labels.keys().chain(meta.annotations.keys()).any(|key| key.starts_with(mark));
    let owner = meta.controller().map(|owner| format!("{} '{}'", owner.kind, owner.name));
    let owner = owner
        .or_else(|| MARKS.iter().find(|(mark, _)| has(mark)).map(|(_, tool)| tool.to_string()))
        .or_else(|| meta.labels.get("app.kubernetes.io/managed-by").cloned())
        .or_else(|| {
            managers.find(|name| MANAGERS.iter().any(|tool| name.starts_with(tool))).map(str::to_owned)
        });
    Ok(owner.map(|owner| format!("{owner} maintains {id}, and would put the old value back")))
}
