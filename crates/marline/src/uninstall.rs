//! `marline uninstall`: releases all that a stopped operator was holding, and deletes nothing of the user's.

use std::{process::ExitCode, time::Duration};

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use marline_api::{
    Json,
    installation::{INSTALLATIONS, Roster},
    managed::{CROSSPLANE_IN_USE, FINALIZER},
    meta::{Meta, Partial},
    resource::{Resource, Scope},
};
use marline_controllers::{roster, rule::remove_marks};
use marline_runtime::{ApiError, Client, View, crds};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    options::{Cluster, SYSTEM_NAMESPACE},
    output::ReportForm,
};

/// The bindings first, so that none is left pointing at nothing.
const POLICY_KINDS: [&str; 2] = ["ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy"];
const POLICIES: [&str; 3] = ["marline-in-use", "marline-kong-plugins", "marline-adopted-crds"];
/// Crossplane's finalizers, which on a kind that Marline serves nobody else removes.
const INHERITED: [&str; 2] = [FINALIZER, CROSSPLANE_IN_USE];
/// A Lease that is not renewed for this long was left by an operator that was killed.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    output: ReportForm,
    #[command(flatten)]
    cluster: Cluster,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let client = Client::for_user(args.cluster.config().await?)?;
    let (system, roster) = (&args.cluster.system_namespace, roster::read(&client).await?);
    let (policies, marks, finalizers, left) = match roster.as_ref().and_then(|it| it.reach_of(system)) {
        Some(reach) => {
            check_stopped(&client, system).await?;
            let left = roster.map(|mut roster| {
                roster.guests.remove(system);
                roster
            });
            (0, 0, remove_finalizers(&client.within(reach)).await?, left)
        }
        None => {
            roster.iter().try_for_each(|roster| check_is_last(roster, system))?;
            check_stopped(&client, "").await?;
            let (policies, marks) = (remove_policies(&client).await?, remove_marks(&client).await?);
            (policies, marks, remove_finalizers(&client).await?, None)
        }
    };
    publish(&client, left.as_ref()).await?;
    let text = format!(
        "Admission policies removed: {policies}\nObjects no longer protected: {marks}\n\
         Objects freed of finalizers: {finalizers}\n\
         CRDs, objects, outputs, state and outside resources are as they were.\n"
    );
    args.output.print(text, &json!({"policies": policies, "marks": marks, "finalizers": finalizers}))?;
    Ok(ExitCode::SUCCESS)
}

/// Fails unless it is the host that is meant, and no guest relies on it.
fn check_is_last(roster: &Roster, system_namespace: &str) -> Result<()> {
    let host = &roster.host;
    if ![SYSTEM_NAMESPACE, host].contains(&system_namespace) {
        bail!("there is no installation in the namespace {system_namespace}; the host is in {host}");
    }
    if let Some(guest) = roster.guests.keys().next() {
        bail!(
            "the host still has a guest; stop that, and run `marline uninstall --system-namespace {guest}` first"
        );
    }
    Ok(())
}

/// Fails if an operator is renewing its Lease in `namespace` or, if that is empty, in any.
async fn check_stopped(client: &Client, namespace: &str) -> Result<()> {
    let leases = Resource::new("coordination.k8s.io/v1", "Lease", Scope::Namespaced).collection(namespace);
    let held = async || {
        let mut held = Vec::new();
        let path = format!("{leases}?fieldSelector=metadata.name%3Dmarline");
        let note = |json: &[u8]| {
            let lease: Json = serde_json::from_slice(json).unwrap_or_default();
            if lease["spec"]["holderIdentity"].as_str().is_some_and(|holder| !holder.is_empty()) {
                held.push((lease["metadata"]["namespace"].clone(), lease["spec"]["renewTime"].clone()));
            }
            true
        };
        client.list(&path, View::Whole, note).await.map(|_| held)
    };
    let (first, deadline) = (held().await?, Instant::now() + PATIENCE);
    let mut now = first.clone();
    while !now.is_empty() && Instant::now() < deadline {
        sleep(Duration::from_millis(250)).await;
        now = held().await?;
        if let Some((namespace, _)) = now.iter().find(|lease| !first.contains(lease)) {
            bail!("the operator is still running in the namespace {namespace}; stop it first");
        }
    }
    Ok(())
}

async fn publish(client: &Client, roster: Option<&Roster>) -> Result<()> {
    let patch =
        json!({"metadata": {"annotations": {INSTALLATIONS: roster.map(serde_json::to_string).transpose()?}}});
    match client.write(Method::PATCH, &Resource::crds().path(&Roster::place()), &patch).await {
        Err(error) if error.code != 404 => Err(error.into()),
        _ => Ok(()),
    }
}

async fn remove_policies(client: &Client) -> Result<usize, ApiError> {
    let mut removed = 0;
    for name in POLICIES {
        let mut existed = false;
        for kind in POLICY_KINDS {
            let resource = Resource::new("admissionregistration.k8s.io/v1", kind, Scope::Cluster);
            match client.write(Method::DELETE, &resource.path(&resource.kind.id("", name)), &json!({})).await
            {
                Err(error) if error.code != 404 => return Err(error),
                deleted => existed |= deleted.is_ok(),
            }
        }
        removed += usize::from(existed);
    }
    Ok(removed)
}

/// Frees the objects of Marline's kinds, and the configs that it has borrowed from other controllers.
async fn remove_finalizers(client: &Client) -> Result<usize, ApiError> {
    let is_config =
        |crd: &Meta| crd.name.split('.').next().is_some_and(|plural| plural.ends_with("providerconfigs"));
    let mut freed = 0;
    for crd in client.find(&Resource::crds(), usize::MAX, |crd| crds::is_ours(crd) || is_config(crd)).await? {
        let whole =
            client.get(&Resource::crds().path(&Resource::crds().kind.id("", &crd.name)), View::Whole).await?;
        let Some(resource) = whole.as_ref().and_then(Resource::of_crd) else { continue };
        if resource.scope == Scope::Cluster && client.reach.is_guest() {
            continue;
        }
        let is_ours = |name: &String| {
            name.starts_with("marline.dev/") || (crds::is_ours(&crd) && INHERITED.contains(&&**name))
        };
        let held = client.find(&resource, usize::MAX, |meta| meta.finalizers.iter().any(is_ours)).await?;
        freed += held.len();
        let releases = stream::iter(held).map(|meta| release(client, &resource, meta, &is_ours));
        releases.buffer_unordered(16).try_collect::<()>().await?;
    }
    Ok(freed)
}

async fn release(
    client: &Client,
    resource: &Resource,
    mut meta: Meta,
    is_ours: impl Fn(&String) -> bool,
) -> Result<(), ApiError> {
    let path = resource.path(&resource.kind.id(&meta.namespace, &meta.name));
    loop {
        meta.finalizers.retain(|name| !is_ours(name));
        let metadata =
            json!({"resourceVersion": meta.resource_version.to_string(), "finalizers": meta.finalizers});
        match client.write(Method::PATCH, &path, &json!({"metadata": metadata})).await {
            Err(error) if error.code == 409 => match client.get::<Partial>(&path, View::Metadata).await? {
                Some(newer) if newer.metadata.resource_version != meta.resource_version => {
                    meta = newer.metadata
                }
                Some(_) => return Err(error),
                None => return Ok(()),
            },
            Err(error) if error.code != 404 => return Err(error),
            _ => return Ok(()),
        }
    }
}
