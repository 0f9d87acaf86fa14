//! The `marline run` under test.

use std::ffi::OsStr;
use std::ops::Deref;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use kube::{Client, Config};

use crate::process::Signal;
use crate::{Port, Process, Scratch, programs};

/// A running operator. Dereferences to its [`Process`].
pub struct Operator {
    process: Process,
    http_port: Port,
    _folder: Scratch,
}

impl Operator {
    /// Runs `binary` with the lab's providers, and waits until it is ready. `log_level` is its `RUST_LOG`.
    pub async fn start(binary: &Path, kubeconfig: &Path, log_level: &str) -> Result<Self> {
        Self::start_with(binary, kubeconfig, log_level, &programs::plugin_dir()).await
    }

    /// As [`Self::start`], with the providers in `plugin_dir`.
    pub async fn start_with(
        binary: &Path,
        kubeconfig: &Path,
        log_level: &str,
        plugin_dir: &Path,
    ) -> Result<Self> {
        Self::run(binary, kubeconfig, log_level, &["--plugin-dir".as_ref(), plugin_dir.as_os_str()]).await
    }

    /// Runs `marline run` with those `arguments`, on a free port, and waits until it is ready.
    pub async fn run(
        binary: &Path,
        kubeconfig: &Path,
        log_level: &str,
        arguments: &[&OsStr],
    ) -> Result<Self> {
        let operator = Self::spawn(binary, kubeconfig, log_level, arguments)?;
        operator.ready(|| operator.get("/readyz")).await?;
        Ok(operator)
    }

    /// As [`Self::run`], without the wait.
    pub fn spawn(binary: &Path, kubeconfig: &Path, log_level: &str, arguments: &[&OsStr]) -> Result<Self> {
        let folder = Scratch::new()?;
        let http_port = Port::reserve()?;
        let mut command = Command::new(binary);
        command
            .arg("run")
            .args(arguments)
            .args(["--http-address", &http_port.address().to_string()])
            .env("KUBECONFIG", kubeconfig)
            .env("RUST_LOG", log_level)
            // Whatever a killed operator leaves behind goes with the folder.
            .env("TMPDIR", &*folder)
            // kube would apply these even to loopback.
            .env_remove("HTTPS_PROXY")
            .env_remove("https_proxy");
        let process = Process::spawn(command, &folder.join("marline.log"))?;
        Ok(Self { process, http_port, _folder: folder })
    }

    /// Its metrics, in the text format.
    ///
    /// # Panics
    ///
    /// If it does not serve them.
    pub async fn metrics(&self) -> String {
        self.get("/metrics").await.expect("the operator serves its metrics")
    }

    /// The body of its answer to a GET of `path`. An error status is an error.
    pub async fn get(&self, path: &str) -> Result<String> {
        // kube's client serves as a plain HTTP client, which spares the kit a second one.
        let mut config = Config::new(format!("http://{}", self.http_port.address()).parse()?);
        config.root_cert = Some(Vec::new());
        config.default_retry = false;
        let request = http::Request::get(path).body(Vec::new())?;
        Ok(Client::try_from(config)?.request_text(request).await?)
    }
}

impl Deref for Operator {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Drop for Operator {
    /// Gives it a second to collect its providers. Killed at once, it would leave their exit statuses
    /// to init, which in a container may never take them.
    fn drop(&mut self) {
        self.signal(Signal::TERM);
        let deadline = Instant::now() + Duration::from_secs(1);
        while self.exit_status().is_none() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(5));
        }
    }
}
