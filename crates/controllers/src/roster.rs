//! Keeps installations apart. The host publishes who serves what, and each holds itself to that.

use std::{sync::Arc, time::Duration};

use http::Method;
use marline_api::{
    Json,
    installation::{INSTALLATIONS, Reach, Roster},
    meta::{Meta, Partial},
    provider,
    resource::Resource,
    status::{Problem, Reason},
};
use marline_runtime::{ApiError, Client, Runtime, Tasks, View, backoff};
use serde::Deserialize;
use tokio::time::{sleep, timeout};
use tracing::warn;

/// The roster as the API server has it now.
pub async fn read(client: &Client) -> Result<Option<Roster>, Problem> {
    let crd = client.get::<Partial>(&Resource::crds().path(&Roster::place()), View::Metadata).await;
    crd.map_err(|error| Reason::ReconcileError.because(error))?
        .map_or(Ok(None), |crd| Roster::of(&crd.metadata))
}

/// Returns once the host has given the guest in `system_namespace` all that `client` reaches for.
pub async fn admission(client: &Client, system_namespace: &str) {
    let mut reported = None;
    loop {
        let refusal = match read(client).await {
            Ok(Some(roster)) => refusal(&roster, system_namespace, &client.reach),
            Ok(None) => Some("no installation is the host of this cluster yet".to_owned()),
            Err(error) => Some(error.to_string()),
        };
        let Some(refusal) = refusal else { return };
        if reported.as_ref() != Some(&refusal) {
            warn!("waiting to be let in as a guest: {refusal}");
        }
        reported = Some(refusal);
        sleep(Duration::from_secs(1)).await;
    }
}

/// Returns, with the reason, once the roster gives another installation what this one serves, or is a later
/// release's.
pub async fn objection(runtime: &Runtime) -> String {
    let mut changes = runtime.crd_changes();
    loop {
        let refuse = |roster: Roster| refusal(&roster, &runtime.system_namespace, &runtime.client.reach);
        match watched(runtime).map(|roster| roster.and_then(refuse)) {
            Ok(None) => drop(changes.changed().await),
            Ok(Some(refusal)) => return refusal,
            Err(problem) => return problem.to_string(),
        }
    }
}

/// Returns once `roster` is published, which with another host is never. It then keeps it so, on `tasks`.
pub(crate) async fn publish(runtime: &Arc<Runtime>, roster: &Roster, tasks: &Tasks) {
    let mut changes = runtime.crd_changes();
    insist(runtime, roster).await;
    let (runtime, roster) = (runtime.clone(), roster.clone());
    tasks.spawn_until_stopped(async move {
        while changes.changed().await.is_ok() {
            insist(&runtime, &roster).await;
        }
    });
}

async fn insist(runtime: &Runtime, roster: &Roster) {
    let (mut changes, mut attempts) = (runtime.crd_changes(), 0);
    while !watched(runtime).is_ok_and(|published| published.as_ref() == Some(roster)) {
        match write(&runtime.client, roster).await {
            Err(error) if error.code != 409 => warn!(%error, "cannot publish what this installation serves"),
            _ => {}
        }
        let pause = backoff::delay(attempts, Duration::from_millis(100), Duration::from_secs(20));
        timeout(pause, changes.changed()).await.ok();
        attempts += 1;
    }
}

/// Of two hosts that start together, the API server lets one through.
async fn write(client: &Client, roster: &Roster) -> Result<(), ApiError> {
    let path = Resource::crds().path(&Roster::place());
    let (verb, path, mut crd) = match client.get::<Json>(&path, View::Whole).await? {
        Some(live) => (Method::PUT, path, live),
        None => {
            let manifest = marline_schema::builtin_crd(&provider::resource().kind).unwrap_or_default();
            (Method::POST, Resource::crds().collection(""), manifest)
        }
    };
    let published = Roster::of(&Meta::deserialize(&crd["metadata"]).unwrap_or_default());
    if !published.is_ok_and(|published| published.is_none_or(|it| it != *roster && it.host == roster.host)) {
        return Ok(());
    }
    crd["metadata"]["annotations"][INSTALLATIONS] = serde_json::to_string(roster).ok().into();
    client.write(verb, &path, &crd).await.map(drop)
}

fn watched(runtime: &Runtime) -> Result<Option<Roster>, Problem> {
    runtime.crd(&Roster::place()).map_or(Ok(None), |crd| Roster::of(&crd))
}

/// Why the installation in `system_namespace` may not serve `reach`.
fn refusal(roster: &Roster, system_namespace: &str, reach: &Reach) -> Option<String> {
    let host = &roster.host;
    if !reach.is_guest() {
        return (host != system_namespace).then(|| {
            format!(
                "the installation in the namespace {host} is the host of this cluster; run this one as its \
                 guest, or remove that one with `marline uninstall`"
            )
        });
    }
    let given = roster.reach_of(system_namespace);
    let is_withheld = |namespace: &&String| given.as_ref().is_none_or(|given| !given.covers(namespace));
    let withheld = reach.namespaces()?.iter().find(is_withheld)?;
    Some(format!("the host in the namespace {host} does not give {withheld} to the guest {system_namespace}"))
}
