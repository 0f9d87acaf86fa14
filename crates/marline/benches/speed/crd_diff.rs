//! `marline crd diff` on all of azurerm's CRDs, against crdify, which takes one pair a process.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use marline_api::Json;
use marline_testkit::{Scratch, programs};
use serde_json::json;

use crate::{
    Setup,
    lab::MARLINE,
    samples::Samples,
    table::{Row, Target},
};

const PROVIDER: &str = "hashicorp/azurerm@4.74.0";
/// Every CRD gains an optional field, and one in so many a required one.
const BREAKING_EVERY: usize = 10;

/// Two folders with a file for each CRD, under the same names.
struct Pairs {
    old: PathBuf,
    new: PathBuf,
    count: usize,
}

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let mut crds = print_crds()?;
    crds.truncate(setup.size(crds.len()));
    let scratch = Scratch::new()?;
    let all = Pairs::write(&scratch.join("all"), &crds, 1)?;
    let tenfold = Pairs::write(&scratch.join("tenfold"), &crds, 10)?;
    let (mut marline, mut larger, mut crdify) = (Samples::default(), Samples::default(), Samples::default());
    for round in 0..=3 {
        let time = |samples: &mut Samples, work: &dyn Fn() -> Result<()>| {
            let start = Instant::now();
            work().map(|()| samples.record(round, start.elapsed()))
        };
        time(&mut marline, &|| all.diff())?;
        time(&mut larger, &|| tenfold.diff())?;
        if let Some(program) = setup.peer("crdify") {
            time(&mut crdify, &|| all.crdify(program))?;
        }
    }
    let work = |pairs: &Pairs| format!("`crd diff` of {} pairs of azurerm's CRDs", pairs.count);
    let peer = setup
        .peer("crdify")
        .map(|_| Row::timed(&work(&all), &marline, ("crdify", &crdify), Target::Faster(2.0)));
    let growth = Row::timed(
        &work(&tenfold),
        &larger,
        (&format!("{} pairs", all.count), &marline),
        Target::Within(12.0),
    );
    Ok(peer.into_iter().chain([growth]).collect())
}

fn print_crds() -> Result<Vec<Json>> {
    let mut command = Command::new(MARLINE);
    command
        .args(["crds", "--output", "json", "--provider", PROVIDER, "--plugin-dir"])
        .arg(programs::plugin_dir());
    let output = command.output()?;
    ensure!(output.status.success(), "marline crds failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::Deserializer::from_slice(&output.stdout).into_iter().collect::<Result<_, _>>()?)
}

impl Pairs {
    /// Writes so many `copies` of each of `crds`, each under a name of its own.
    fn write(folder: &Path, crds: &[Json], copies: usize) -> Result<Self> {
        let pairs = Self { old: folder.join("old"), new: folder.join("new"), count: crds.len() * copies };
        [&pairs.old, &pairs.new].into_iter().try_for_each(fs::create_dir_all)?;
        for (n, crd) in crds.iter().cycle().take(pairs.count).enumerate() {
            let mut crd = crd.clone();
            let group = format!("g{n}.{}", crd["spec"]["group"].as_str().context("a CRD without a group")?);
            crd["metadata"]["name"] =
                format!("{}.{group}", crd["spec"]["names"]["plural"].as_str().unwrap_or_default()).into();
            crd["spec"]["group"] = group.into();
            fs::write(pairs.old.join(format!("{n}.yaml")), serde_saphyr::to_string(&crd)?)?;
            let spec = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
            spec["properties"]["added"] = json!({"type": "string"});
            if n % BREAKING_EVERY == 0 {
                spec["required"].as_array_mut().context("a spec that requires nothing")?.push("added".into());
            }
            fs::write(pairs.new.join(format!("{n}.yaml")), serde_saphyr::to_string(&crd)?)?;
        }
        Ok(pairs)
    }

    fn diff(&self) -> Result<()> {
        let output = Command::new(MARLINE)
            .args(["crd", "diff", "-o", "json"])
            .args([&self.old, &self.new])
            .output()?;
        let report: Json = serde_json::from_slice(&output.stdout)
            .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
        let (found, made) = (&report["breaking"], self.count.div_ceil(BREAKING_EVERY));
        ensure!(
            report["compared"] == self.count && *found == made,
            "{found} of {made} breaking changes were found"
        );
        Ok(())
    }

    /// Runs as many processes at once as there are cores, since Marline uses them all.
    fn crdify(&self, program: &Path) -> Result<()> {
        let compare = |n: &usize| {
            let files = [&self.old, &self.new].map(|folder| format!("file://{}/{n}.yaml", folder.display()));
            let output = Command::new(program).args(files).stdin(Stdio::null()).output()?;
            ensure!(output.stderr.is_empty(), "crdify failed: {}", String::from_utf8_lossy(&output.stderr));
            ensure!(
                !n.is_multiple_of(BREAKING_EVERY) || !output.status.success(),
                "crdify passed the breaking pair {n}"
            );
            Ok(())
        };
        marline_manifest::in_parallel(&Vec::from_iter(0..self.count), compare).into_iter().collect()
    }
}
