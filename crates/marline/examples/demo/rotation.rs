//! Changes the password, times what follows, and proves it by logging in.

use std::{
    collections::HashMap,
    iter::repeat_with,
    pin::pin,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use futures::{Stream, TryFutureExt, TryStreamExt};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Secret};
use kube::api::{Api, Patch, WatchEvent};
use marline_api::workload::RESTARTED_AT;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{screen, stage::Stage};

/// Each Secret that must follow, the key that holds the password, and who writes it.
const OUTPUTS: [(&str, &str, &str); 2] = [
    ("app-connection", "password", "written by Role app"),
    ("app-dsn", "DATABASE_URL", "rendered once the Role has confirmed"),
];

pub async fn show(stage: &Stage) -> Result<()> {
    let secrets = Api::<Secret>::namespaced(stage.cluster.client().await, "shop");
    let old = value(&secrets.get("db-password").await?, "password");
    let new: String = repeat_with(fastrand::alphanumeric).take(20).collect();

    screen::heading(&format!("Changing Secret db-password from {old} to {new}"));
    let rotation = timeout(Duration::from_secs(30), rotate(stage, &secrets, &new));
    for (after, what) in rotation.await.context("not everything followed within 30 s")?? {
        screen::event(after, &what);
    }

    screen::heading("Logging in with what Secret app-dsn holds");
    let dsn = value(&secrets.get("app-dsn").await?, "DATABASE_URL");
    let parts: Vec<&str> = dsn.split([':', '/', '@']).collect();
    let [_, _, _, user, password, _, database] = parts[..] else { bail!("{dsn} is not a connection string") };
    let session = stage.postgres.login(user, password, database).await.context("cannot log in")?;
    let who = session.query_one("SELECT current_user || ' in database ' || current_database()", &[]).await?;
    screen::fact(&format!("{password} logs in as {}", who.get::<_, &str>(0)));

    let Err(refusal) = stage.postgres.login(user, &old, database).await else {
        bail!("the old password still logs in");
    };
    ensure!(format!("{refusal:#}").contains("password authentication failed"), refusal);
    screen::fact(&format!("{old} is refused"));

    screen::heading("marline graph secret/db-password (no pod runs here, so no rollout ends)");
    stage.marline(&["graph", "secret/db-password", "--namespace=shop"]).await
}

/// Writes `password`, and returns what followed, in order, with the time since just before the write.
async fn rotate(stage: &Stage, secrets: &Api<Secret>, password: &str) -> Result<Vec<(Duration, String)>> {
    let version = secrets.list_metadata(&Default::default()).await?.metadata.resource_version;
    let events = secrets.watch(&Default::default(), &version.unwrap_or_default()).await?;
    let deployments = Api::<Deployment>::namespaced(secrets.clone().into_client(), "shop");
    let version = deployments.list_metadata(&Default::default()).await?.metadata.resource_version;
    let changes = deployments.watch(&Default::default(), &version.unwrap_or_default()).await?;
    // The watches have taken the only connections; opening another is no part of the rotation.
    secrets.get("db-password").await?;
    // Trying to log in would cost more time than the rotation takes, so the stored hash is polled.
    let admin = stage.postgres.admin().await?;
    let query = admin.prepare("SELECT rolpassword FROM pg_authid WHERE rolname = 'app'").await?;
    let hash = async || anyhow::Ok(admin.query_one(&query, &[]).await?.get::<_, String>(0));
    let old_hash = hash().await?;
    let (options, patch) = (Default::default(), Patch::Merge(json!({"stringData": {"password": password}})));

    let start = Instant::now();
    let accepted = async {
        while hash().await? == old_hash {
            sleep(Duration::from_millis(1)).await;
        }
        anyhow::Ok(start.elapsed())
    };
    let write = secrets.patch("db-password", &options, &patch).err_into();
    let (_, accepted, seen, restarted) =
        tokio::try_join!(write, accepted, outputs_seen(events, password), restart_seen(changes))?;

    let mut timeline = vec![(accepted, format!("{:<21}  accepts it for Role app", "PostgreSQL"))];
    timeline.extend(OUTPUTS.map(|(name, _, how)| (seen[name] - start, format!("Secret {name:<14}  {how}"))));
    timeline.push((restarted - start, format!("{:<21}  rolls, once for both", "Deployment web")));
    timeline.sort();
    Ok(timeline)
}

/// When the watch first showed each output with `password`.
async fn outputs_seen(
    events: impl Stream<Item = kube::Result<WatchEvent<Secret>>>,
    password: &str,
) -> Result<HashMap<&'static str, Instant>> {
    let (mut events, mut seen) = (pin!(events), HashMap::new());
    while seen.len() < OUTPUTS.len() {
        let event = events.try_next().await?.context("the watch has ended")?;
        let WatchEvent::Modified(secret) = event else { continue };
        for (name, key, _) in OUTPUTS {
            if secret.metadata.name.as_deref() == Some(name) && value(&secret, key).contains(password) {
                seen.entry(name).or_insert_with(Instant::now);
            }
        }
    }
    Ok(seen)
}

/// When the watch first showed a restart.
async fn restart_seen(changes: impl Stream<Item = kube::Result<WatchEvent<Deployment>>>) -> Result<Instant> {
    let mut changes = pin!(changes);
    loop {
        if let WatchEvent::Modified(deployment) = changes.try_next().await?.context("the watch has ended")?
            && json!(deployment)["spec"]["template"]["metadata"]["annotations"][RESTARTED_AT].is_string()
        {
            return Ok(Instant::now());
        }
    }
}

fn value(secret: &Secret, key: &str) -> String {
    let bytes = secret.data.as_ref().and_then(|data| data.get(key));
    bytes.map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned()).unwrap_or_default()
}
