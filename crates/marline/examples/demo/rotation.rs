//! Changes the password, times what follows, and proves it by logging in.

use std::{
    collections::HashMap,
    iter::repeat_with,
    pin::pin,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use futures::{Stream, TryFutureExt, TryStreamExt};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, Patch, WatchEvent};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{screen, stage::Stage};

/// Each Secret that must follow, the key that holds the password, and who writes it.
const OUTPUTS: [(&str, &str, &str); 3] = [
    ("app-connection", "password", "written by Role app"),
    ("app-env", "PGPASSWORD", "templated from app-connection"),
    ("app-dsn", "DATABASE_URL", "templated from db-password"),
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

    screen::heading("Logging in with what Secret app-env holds");
    let env = secrets.get("app-env").await?;
    let [user, password, database] = ["PGUSER", "PGPASSWORD", "PGDATABASE"].map(|key| value(&env, key));
    let session = stage.postgres.login(&user, &password, &database).await.context("cannot log in")?;
    let who = session.query_one("SELECT current_user || ' in database ' || current_database()", &[]).await?;
    screen::fact(&format!("{password} logs in as {}", who.get::<_, &str>(0)));

    let Err(refusal) = stage.postgres.login(&user, &old, &database).await else {
        bail!("the old password still logs in");
    };
    ensure!(format!("{refusal:#}").contains("password authentication failed"), refusal);
    screen::fact(&format!("{old} is refused"));
    Ok(())
}

/// Writes `password`, and returns what followed, in order, with the time since just before the write.
async fn rotate(stage: &Stage, secrets: &Api<Secret>, password: &str) -> Result<Vec<(Duration, String)>> {
    let version = secrets.list_metadata(&Default::default()).await?.metadata.resource_version;
    let events = secrets.watch(&Default::default(), &version.unwrap_or_default()).await?;
    // The watch has taken the only connection; opening another is no part of the rotation.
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
    let (_, accepted, seen) = tokio::try_join!(write, accepted, outputs_seen(events, password))?;

    let mut timeline = vec![(accepted, format!("{:<21}  accepts it for Role app", "PostgreSQL"))];
    timeline.extend(OUTPUTS.map(|(name, _, how)| (seen[name] - start, format!("Secret {name:<14}  {how}"))));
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

fn value(secret: &Secret, key: &str) -> String {
    let bytes = secret.data.as_ref().and_then(|data| data.get(key));
    bytes.map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned()).unwrap_or_default()
}
