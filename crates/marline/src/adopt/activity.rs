//! Looks for signs that a kind's old controller is still at work.
//!
//! A controller with nothing to do writes nothing, so writes alone would miss it. Its Deployment is
//! looked for too: through the CRD's owner where a package manager installed both, else through the right
//! to write the kind's status.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use anyhow::Result;
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule},
    },
    apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta},
};
use marline_api::{meta::Meta, resource::Resource};
use marline_runtime::{Client, View};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::sleep;

/// How long to watch for writes.
const OBSERVATION: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
struct Written {
    metadata: ObjectMeta,
}

/// The signs, in words.
pub async fn find(
    client: &Client,
    resource: &Resource,
    crd: &Meta,
    system_namespace: &str,
) -> Result<Vec<String>> {
    let (writers, deployments) =
        tokio::try_join!(writers(client, resource), deployments(client, resource, crd))?;
    let deployments = deployments.into_iter().filter(|(namespace, _)| namespace != system_namespace);
    let deployments =
        deployments.map(|(namespace, name)| format!("the Deployment {namespace}/{name} has replicas"));
    Ok(writers
        .into_iter()
        .map(|manager| format!("'{manager}' is writing the status of its objects"))
        .chain(deployments)
        .collect())
}

async fn writers(client: &Client, resource: &Resource) -> Result<BTreeSet<String>> {
    let status_writes = async || -> Result<HashMap<Option<String>, Vec<ManagedFieldsEntry>>> {
        let objects: Vec<Written> = all(client, &resource.collection(""), View::Metadata).await?;
        let of_status = |entry: &ManagedFieldsEntry| entry.subresource.as_deref() == Some("status");
        let writes = |ObjectMeta { uid, managed_fields, .. }| {
            (uid, Option::into_iter(managed_fields).flatten().filter(of_status).collect())
        };
        Ok(objects.into_iter().map(|object| writes(object.metadata)).collect())
    };
    let before = status_writes().await?;
    sleep(OBSERVATION).await;
    let mut managers = BTreeSet::new();
    for (uid, writes) in status_writes().await? {
        let new = writes
            .into_iter()
            .filter(|write| before.get(&uid).is_none_or(|earlier| !earlier.contains(write)));
        managers.extend(new.filter_map(|write| write.manager).filter(|manager| manager != "marline"));
    }
    Ok(managers)
}

async fn deployments(client: &Client, resource: &Resource, crd: &Meta) -> Result<Vec<(String, String)>> {
    let accounts = if crd.owner_references.is_empty() {
        status_writers(client, resource).await?
    } else {
        BTreeSet::new()
    };
    let running = |Deployment { metadata, spec, status }| {
        let (namespace, spec) = (metadata.namespace?, spec?);
        let account = spec.template.spec?.service_account_name.unwrap_or_else(|| "default".to_owned());
        let has_same_owner = metadata
            .owner_references
            .iter()
            .flatten()
            .any(|owner| crd.owner_references.iter().any(|other| other.uid == owner.uid));
        let has_replicas = spec.replicas != Some(0) || status.is_some_and(|status| status.replicas > Some(0));
        (has_replicas && (has_same_owner || accounts.contains(&(namespace.clone(), account))))
            .then_some((namespace, metadata.name?))
    };
    Ok(all(client, "/apis/apps/v1/deployments", View::Whole).await?.into_iter().filter_map(running).collect())
}

/// The service accounts with a cluster role that names the kind's status for writing.
async fn status_writers(client: &Client, resource: &Resource) -> Result<BTreeSet<(String, String)>> {
    let lists = |list: &Option<Vec<String>>, wanted: &[&str]| {
        list.iter().flatten().any(|item| wanted.contains(&item.as_str()))
    };
    let writes_status = |rule: &PolicyRule| {
        lists(&rule.api_groups, &[&resource.kind.group])
            && lists(&rule.resources, &[&format!("{}/status", resource.plural)])
            && rule.verbs.iter().any(|verb| ["update", "patch", "*"].contains(&verb.as_str()))
    };
    let mut roles: Vec<ClusterRole> =
        all(client, "/apis/rbac.authorization.k8s.io/v1/clusterroles", View::Whole).await?;
    roles.retain(|role| role.aggregation_rule.is_none() && role.rules.iter().flatten().any(writes_status));
    let mut bindings: Vec<ClusterRoleBinding> =
        all(client, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", View::Whole).await?;
    bindings.retain(|binding| {
        roles.iter().any(|role| role.metadata.name.as_ref() == Some(&binding.role_ref.name))
    });
    let subjects = bindings.into_iter().flat_map(|binding| binding.subjects.unwrap_or_default());
    Ok(subjects.filter_map(|subject| Some((subject.namespace?, subject.name))).collect())
}

async fn all<T: DeserializeOwned>(client: &Client, path: &str, view: View) -> Result<Vec<T>> {
    let mut items = Vec::new();
    let note = |json: &[u8]| {
        items.push(serde_json::from_slice(json));
        true
    };
    client.list(path, view, note).await?;
    Ok(items.into_iter().collect::<Result<_, _>>()?)
}
