//! How soon a Provider's kinds are served, against applying the same CRDs bare.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use http::Request;
use marline_api::{Json, resource::Resource};
use marline_testkit::{process::Signal, programs};
use tokio::{process::Command, time::sleep};

use crate::{
    lab::{Lab, MARLINE, concurrently},
    roles::{SOURCE, VERSION, provider, watch_providers},
    samples::Samples,
    table::{Row, Target},
    watch::PATIENCE,
};

const TYPES: [&str; 2] = ["postgresql_role", "postgresql_database"];
/// The API server goes on working for a while after it serves a new kind.
const REST: Duration = Duration::from_secs(1);

pub async fn serve(lab: &Lab) -> Result<Vec<Row>> {
    let (printed, mut providers) = (print_crds().await?, watch_providers(lab).await?);
    let (mut marline, mut bare) = (Samples::default(), Samples::default());
    for round in 0..=7 {
        let name = format!("marline{round}");
        let crds = regroup(&printed, &name)?;
        sleep(REST).await;
        let start = Instant::now();
        lab.apply(&provider(&name, &TYPES)).await?;
        providers.ready(1, &name).await?;
        served(lab, &crds).await?;
        marline.record(round, start.elapsed());

        let crds = regroup(&printed, &format!("bare{round}"))?;
        sleep(REST).await;
        // It watches CRDs, and must take no time from the baseline.
        lab.operator.signal(Signal::STOP);
        let start = Instant::now();
        concurrently(crds.iter().map(|crd| lab.apply(crd))).await?;
        served(lab, &crds).await?;
        bare.record(round, start.elapsed());
        lab.operator.signal(Signal::CONT);
    }
    let work = format!("Provider applied until Ready and its {} kinds are served", printed.lines().count());
    Ok(vec![Row::timed(&work, &marline, ("bare CRDs", &bare), Target::Within(3.0))])
}

/// The CRDs for [`TYPES`], one on each line.
async fn print_crds() -> Result<String> {
    let output = Command::new(MARLINE)
        .args(["crds", "--output", "json", "--provider", &format!("{SOURCE}@{VERSION}")])
        .args(["--resources", &TYPES.join(","), "--plugin-dir"])
        .arg(programs::plugin_dir())
        .output()
        .await?;
    ensure!(output.status.success(), "marline crds failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// The `printed` CRDs, in the groups that a Provider called `name` would have.
fn regroup(printed: &str, name: &str) -> Result<Vec<Json>> {
    let rename =
        |text: String, domain| text.replace(&format!("postgresql.{domain}"), &format!("{name}.{domain}"));
    let text = ["marline.dev", "m.marline.dev"].into_iter().fold(printed.to_owned(), rename);
    text.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
}

/// Waits until the objects of each CRD can be listed.
async fn served(lab: &Lab, crds: &[Json]) -> Result<()> {
    let start = Instant::now();
    let listed = async |crd: &Json| {
        let path = Resource::of_crd(crd).context("a CRD that serves nothing")?.collection("");
        // A page comes from etcd if the server's cache is still filling, where a whole list is refused.
        let list = || Request::get(format!("{path}?limit=1")).body(Vec::new());
        while let Err(error) = lab.client.request_text(list()?).await {
            ensure!(start.elapsed() < PATIENCE, "{path} is not served: {error}");
            sleep(Duration::from_millis(5)).await;
        }
        Ok(())
    };
    concurrently(crds.iter().map(listed)).await
}
