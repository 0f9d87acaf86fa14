//! Times each command, from the start of its process to its end.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use marline_testkit::{Scratch, programs};
use tokio::process::Command;

use super::cases::Manifests;
use crate::{
    keepers,
    lab::{Lab, MARLINE, NAMESPACE, name_of, start_operator},
    plane::collection,
    race::repeat,
    roles::{SOURCE, VERSION},
    samples::Samples,
    table::{Row, Target},
};

const CRD: &str = "templatedsecrets.k8s.basilfx.net";

/// Runs commands in a folder of their own.
pub struct Commands {
    folder: Scratch,
    kubeconfig: PathBuf,
}

impl Commands {
    pub fn new(lab: &Lab) -> Result<Self> {
        Ok(Self { folder: Scratch::new()?, kubeconfig: lab.kubeconfig.clone() })
    }

    /// The commands that read templates, on `manifests`, which are in the cluster and current.
    pub async fn on_templates(&self, lab: &Lab, manifests: &Manifests, title: &str) -> Result<Vec<Row>> {
        let all = manifests.inputs.iter().chain(&manifests.objects);
        let documents = all.map(|manifest| Ok(format!("---\n{}", serde_saphyr::to_string(manifest)?)));
        fs::write(self.folder.join("all.yaml"), documents.collect::<Result<String>>()?)?;
        let (source, last) =
            (name_of(&manifests.inputs[0]), name_of(&manifests.objects[manifests.objects.len() - 1]));
        let work = |line: &str| format!("{title}: `{}`", line.split(' ').next().unwrap_or_default());

        let mut rows = Vec::new();
        for (line, sign) in [("check --strict all.yaml", "objects checked"), ("render all.yaml", last)] {
            rows.push(Row::alone(&work(line), &self.time(line, sign).await?));
        }
        let scope = if manifests.objects[0]["metadata"]["namespace"] == NAMESPACE { NAMESPACE } else { "" };
        let templates = collection(keepers::MARLINE.api_version, keepers::MARLINE.kind, scope);
        let secrets = collection("v1", "Secret", scope);
        let listed =
            sample(async || tokio::try_join!(lab.fetch(&templates), lab.fetch(&secrets)).map(drop)).await?;
        let mut lines = vec![
            (format!("graph secret/{source}"), last),
            (format!("wait secret/{source}"), "have its present values"),
            (format!("rotate secret/{source} --key password"), "have its present values"),
        ];
        // It watches for three seconds, so the many small cases go without it.
        if manifests.objects.len() > 1 {
            // It refuses a kind that has always been Marline's.
            lab.cluster
                .kubectl(&["annotate", "--overwrite", "crd", CRD, "marline.dev/adopt=true"], "")
                .await?;
            lines.push((format!("adopt --dry-run {CRD}"), "unchanged"));
        }
        for (line, sign) in lines {
            let times = self.time(&line, sign).await?;
            rows.push(Row::timed(
                &work(&line),
                &times,
                ("listing templates and Secrets", &listed),
                Target::None,
            ));
        }
        Ok(rows)
    }

    /// All other commands. This leaves `lab` without an operator.
    pub async fn general(&self, lab: &mut Lab) -> Result<Vec<Row>> {
        let (mut rows, postgresql) = (Vec::new(), format!("crds --provider {SOURCE}@{VERSION}"));
        for (whose, line) in [
            ("Marline's", "crds"),
            ("postgresql's", &postgresql),
            ("azurerm_k*", "crds --provider hashicorp/azurerm@4.74.0 --resources azurerm_k*"),
        ] {
            let print = async || {
                Ok(fs::write(self.folder.join("crds.yaml"), self.run(line, "openAPIV3Schema").await?)?)
            };
            rows.push(Row::alone(&format!("`crds`: {whose}"), &sample(print).await?));
            for (name, files, sign) in
                [("lint", "crds.yaml", "checked"), ("diff", "crds.yaml crds.yaml", "compared")]
            {
                let times = self.time(&format!("crd {name} {files}"), sign).await?;
                rows.push(Row::alone(&format!("`crd {name}`: {whose}"), &times));
            }
        }
        for (line, sign) in
            [("--version", "marline"), ("completions bash", "rotate"), ("rbac", "ClusterRole")]
        {
            rows.push(Row::alone(&format!("`{line}`"), &self.time(line, sign).await?));
        }

        let mut starts = Samples::default();
        for round in 1..=3 {
            lab.stop_operator().await?;
            let start = Instant::now();
            lab.operator = start_operator(lab).await?;
            starts.record(round, start.elapsed());
        }
        rows.push(Row::alone("`run`, until ready", &starts));
        lab.stop_operator().await?;
        // Only the first has anything to remove.
        let (mut uninstall, start) = (Samples::default(), Instant::now());
        self.run("uninstall", "finalizer").await?;
        uninstall.record(1, start.elapsed());
        rows.push(Row::alone("`uninstall`, with the ProviderConfigs of the rows above", &uninstall));
        Ok(rows)
    }

    async fn time(&self, line: &str, sign: &str) -> Result<Samples> {
        sample(async || self.run(line, sign).await.map(drop)).await
    }

    /// Returns what `marline` prints on stdout. It must succeed, and print `sign` on either stream.
    async fn run(&self, line: &str, sign: &str) -> Result<String> {
        let output = Command::new(MARLINE)
            .args(line.split(' '))
            .current_dir(&*self.folder)
            .env_clear()
            .envs([("KUBECONFIG", &self.kubeconfig), ("MARLINE_PLUGIN_DIR", &programs::plugin_dir())])
            .kill_on_drop(true)
            .output()
            .await?;
        let (stdout, stderr) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
        let is_right = output.status.success() && (stdout.contains(sign) || stderr.contains(sign));
        ensure!(
            is_right,
            "`marline {line}` ended with {} and printed {stdout:.1000}{stderr:.1000}",
            output.status
        );
        Ok(stdout)
    }
}

async fn sample(work: impl AsyncFn() -> Result<()>) -> Result<Samples> {
    let mut samples = Samples::default();
    let once = async || {
        let start = Instant::now();
        work().await?;
        samples.record(1, start.elapsed());
        Ok(())
    };
    repeat(5, Duration::from_millis(500), once).await?;
    Ok(samples)
}
