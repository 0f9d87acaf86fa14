//! The servers, the operator and the objects that the demo plays with.

use std::{env, path::PathBuf, time::Duration};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use marline_testkit::{Cluster, Operator, Postgres};
use serde_json::json;
use tokio::{process::Command, time::sleep};

use crate::screen::{heading, step};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

pub struct Stage {
    operator: Operator,
    pub binary: PathBuf,
    pub cluster: Cluster,
    pub postgres: Postgres,
}

impl Stage {
    pub async fn start() -> Result<Self> {
        let demo = env::current_exe()?;
        let marline = demo.ancestors().nth(2).context("the demo has been moved")?.join("marline");

        heading("Starting real servers on loopback");
        let (postgres, cluster) = tokio::try_join!(
            step("PostgreSQL", Postgres::start()),
            step("etcd, kube-apiserver, kube-controller-manager", Cluster::start()),
        )?;
        let kubeconfig = cluster.operator_kubeconfig(None);
        let operator = step("marline run", Operator::start(&marline, &kubeconfig, "info")).await?;
        Ok(Self { operator, binary: marline, cluster, postgres })
    }

    pub async fn apply_examples(&self) -> Result<()> {
        heading("Applying examples/");
        let provider = async {
            self.apply(&format!("{EXAMPLES}/1-provider.yaml"), "").await?;
            self.ready("providers.marline.dev").await
        };
        step("1-provider.yaml  PostgreSQL's roles and databases as kinds", provider).await?;

        let config = async {
            let credentials = json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"namespace": "marline-system", "name": "postgres"},
                "stringData": {"credentials": self.postgres.credentials().to_string()},
            });
            self.apply("-", &credentials.to_string()).await?;
            self.apply(&format!("{EXAMPLES}/2-config.yaml"), "").await
        };
        step("2-config.yaml    how to reach the server", config).await?;

        let shop = async {
            self.apply(&format!("{EXAMPLES}/3-shop.yaml"), "").await?;
            self.ready("managed,templatedsecrets").await?;
            let wait = ["wait", "secret/db-password", "--namespace=shop", "--no-rollouts"];
            let waited = self.command(&wait).output().await?;
            ensure!(waited.status.success(), "{}", String::from_utf8_lossy(&waited.stdout));
            Ok(())
        };
        step("3-shop.yaml      a password, a role, a template, a Deployment", shop).await
    }

    /// Runs a `marline` command, and shows what it prints.
    pub async fn marline(&self, args: &[&str]) -> Result<()> {
        let status = self.command(args).status().await?;
        ensure!(status.success(), "marline {} ended with {status}", args[0]);
        Ok(())
    }

    /// Returns only if the operator ends.
    pub async fn stay_up(&self) -> Result<()> {
        loop {
            if let Some(status) = self.operator.exit_status() {
                bail!("the operator ended with {status}");
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    /// Adds the end of the operator's log, which goes with the stage.
    pub fn with_log(&self, error: Error) -> Error {
        let log = self.operator.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(20)..].join("\n");
        anyhow!("{error:#}\n\nThe operator's log ends:\n{tail}")
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args).env("KUBECONFIG", self.cluster.kubeconfig()).kill_on_drop(true);
        // kube would apply these even to loopback.
        command.env_remove("HTTPS_PROXY").env_remove("https_proxy");
        command
    }

    /// Server-side, because the API server holds back a plain create of a new kind for two seconds.
    async fn apply(&self, file: &str, stdin: &str) -> Result<()> {
        self.cluster.kubectl(&["apply", "--server-side", "--filename", file], stdin).await.map(drop)
    }

    async fn ready(&self, kinds: &str) -> Result<()> {
        let wait = ["wait", kinds, "--all", "--namespace=shop", "--for=condition=Ready", "--timeout=30s"];
        let Err(error) = self.cluster.kubectl(&wait, "").await else { return Ok(()) };
        let states = self.cluster.kubectl(&["get", kinds, "--namespace=shop", "--output=wide"], "").await;
        bail!("{error:#}\n{}", states.unwrap_or_default().trim_end())
    }
}
