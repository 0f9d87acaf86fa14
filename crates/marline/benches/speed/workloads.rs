//! A Secret written until the Deployments that use it are patched, side by side with Reloader.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use marline_api::{
    Json,
    workload::{RELOAD, RESTARTED_AT},
};
use serde_json::json;
use tokio::time::timeout;

use crate::{
    Setup,
    lab::{NAMESPACE, concurrently, name_of, new_password, object, secret},
    plane::{Plane, collection},
    race::{Contender, Heat, Over, Peer, Report, Work, heats, repeat},
    watch::PATIENCE,
};

const LIMIT: Duration = Duration::from_secs(20);
const RELOADER: Peer = Peer {
    name: "reloader",
    has_crds: false,
    closed: &[],
    lifted: &["--log-level=error"],
    has_fixed_limits: true,
};

/// Deployments that use one Secret, which is named like them.
struct Deployments {
    secret: &'static str,
    manifests: Vec<Json>,
    is_bare: bool,
}

pub async fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let count = setup.size(100);
    let mut contenders = vec![(Contender::marline(), RELOAD), (Contender::floor(), RELOAD)];
    contenders.extend(RELOADER.contenders(setup)?.into_iter().map(|it| (it, "reloader.stakater.com/auto")));
    let work = async |heat: &mut Heat, opt_in: &&str| {
        if heat.is_floor() {
            heat.stop().await;
        }
        let (plane, start) = (heat.plane, Instant::now());
        // A peer gives no other sign that it is watching.
        let canary = Deployments::apply(heat, "canary", 1, opt_in).await?;
        while let Err(error) = canary.rotate(plane, Duration::from_secs(1)).await {
            ensure!(error.is::<Over>() && start.elapsed() < PATIENCE, error);
        }
        let deployments = Deployments::apply(heat, "web", count, opt_in).await?;
        let times = repeat(5, Duration::from_secs(5), async || deployments.rotate(plane, LIMIT).await).await;
        let work = Work::timed(format!("Secret until {count} workloads are patched"), "bare patches", 1.5);
        heat.time(&work, times).map(drop)
    };
    heats(&contenders, 2, report.scores("Workloads"), work).await
}

impl Deployments {
    async fn apply(heat: &Heat<'_>, name: &'static str, count: usize, opt_in: &str) -> Result<Self> {
        heat.plane.apply(&secret(name, &new_password())).await?;
        let manifest = |n| {
            let labels = json!({"app": format!("{name}-{n}")});
            let container =
                json!({"name": "web", "image": "web", "envFrom": [{"secretRef": {"name": name}}]});
            let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
            let spec = json!({"selector": {"matchLabels": labels}, "template": pod});
            let mut deployment = object("apps/v1", "Deployment", &format!("{name}-{n}"), spec);
            deployment["metadata"]["annotations"] = json!({opt_in: "true"});
            deployment
        };
        let manifests: Vec<_> = (0..count).map(manifest).collect();
        concurrently(manifests.iter().map(|manifest| heat.plane.apply(manifest))).await?;
        Ok(Self { secret: name, manifests, is_bare: heat.is_floor() })
    }

    /// Changes the Secret; the time is until each has another pod template.
    async fn rotate(&self, plane: &Plane, limit: Duration) -> Result<Duration> {
        plane.quiet().await?;
        let mut list: Json =
            serde_json::from_str(&plane.fetch(&collection("apps/v1", "Deployment", NAMESPACE)).await?)?;
        let listed = list["items"].as_array_mut().into_iter().flatten();
        let before: BTreeMap<_, _> =
            listed.map(|it| (name_of(it).to_owned(), it["spec"]["template"].take())).collect();
        let mut behind: BTreeSet<_> = self.manifests.iter().map(|it| name_of(it).to_owned()).collect();
        let mut watch = plane.watch("apps/v1", "Deployment").await?;

        let start = Instant::now();
        let work = async {
            plane.set_password(self.secret, &new_password()).await?;
            if self.is_bare {
                let patch = json!({"spec": {"template": {"metadata": {"annotations": {RESTARTED_AT: new_password()}}}}});
                concurrently(self.manifests.iter().map(|manifest| plane.patch(manifest, "", &patch))).await?;
            }
            watch.strike(&mut behind, |it| it["spec"]["template"] != before[name_of(it)]).await
        };
        let (outcome, count) = (timeout(limit, work).await, self.manifests.len());
        Ok(outcome.map_err(|_| Over { limit, done: count - behind.len(), count })?? - start)
    }
}
