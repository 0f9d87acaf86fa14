//! A Kubernetes control plane without nodes.

mod access;
mod audit;
mod commands;
mod snapshot;

use std::io::{Seek, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use self::access::{ADMIN, Access, OPERATOR};
pub use self::audit::Request;
pub use self::snapshot::Snapshot;
use crate::process::Signal;
use crate::{Port, Process, Proxy, Scratch, programs};

/// etcd, the API server, and the controllers for garbage collection, namespace deletion, role
/// aggregation and service accounts. No pod runs.
///
/// The garbage collector looks for new kinds every 30 seconds, so it may take that long to notice the
/// deletion of an owner whose CRD is new.
pub struct Cluster {
    // Fields drop in this order: processes before the ports and the folder that they use.
    controllers: Mutex<Process>,
    api_server: Mutex<Process>,
    etcd: Mutex<Process>,
    site: Site,
}

/// All that stays the same when a server restarts.
struct Site {
    api_port: Port,
    etcd_port: Port,
    etcd_peer_port: Port,
    access: Access,
    kubeconfig: PathBuf,
    audit_log: Option<audit::Log>,
    folder: Scratch,
}

impl Cluster {
    /// Starts a cluster and waits until it serves.
    pub async fn start() -> Result<Self> {
        Self::start_on(Site::prepare()?).await
    }

    /// Starts a cluster that records [`operator_requests`](Self::operator_requests), at some cost in speed.
    pub async fn start_audited() -> Result<Self> {
        let mut site = Site::prepare()?;
        site.audit_log = Some(audit::Log::prepare(&site.folder, OPERATOR)?);
        Self::start_on(site).await
    }

    async fn start_on(site: Site) -> Result<Self> {
        let etcd = Mutex::new(site.start_etcd().await?);
        let api_server = Mutex::new(site.start_api_server().await?);
        let controllers = Mutex::new(site.start_controllers().await?);
        Ok(Self { controllers, api_server, etcd, site })
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.site.kubeconfig
    }

    /// A kubeconfig for the user `marline`, who has an administrator's rights.
    pub fn operator_kubeconfig(&self, via: Option<&Proxy>) -> PathBuf {
        self.operator_kubeconfig_at("https", via.map_or(self.address(), Proxy::address))
    }

    pub(crate) fn operator_kubeconfig_at(&self, scheme: &str, server: SocketAddr) -> PathBuf {
        self.site.access.write_kubeconfig(OPERATOR, scheme, server).expect("the scratch folder is writable")
    }

    /// The requests of the user `marline` that have completed, oldest first. An open watch has not.
    ///
    /// # Panics
    ///
    /// Unless the cluster came from [`start_audited`](Self::start_audited).
    pub fn operator_requests(&self) -> Vec<Request> {
        let log = self.site.audit_log.as_ref().expect("only `Cluster::start_audited` records requests");
        log.read().expect("the audit log is readable")
    }

    /// A new administrator's client, which works only as long as the calling runtime.
    pub async fn client(&self) -> Client {
        self.site.client().await.expect("the kit's own kubeconfig is valid")
    }

    /// A client that adds no credentials and repeats no request.
    pub(crate) async fn anonymous_client(&self) -> Result<Client> {
        let mut config = self.site.config().await?;
        (config.auth_info, config.default_retry) = Default::default();
        Ok(config.try_into()?)
    }

    /// Runs kubectl as the administrator and returns its stdout. An error carries its stderr.
    pub async fn kubectl(&self, args: &[&str], stdin: &str) -> Result<String> {
        // Unlike a pipe, a file takes any amount of input, whether or not kubectl reads it.
        let mut input = tempfile::tempfile_in(&*self.site.folder)?;
        input.write_all(stdin.as_bytes())?;
        input.rewind()?;

        let output = tokio::process::Command::new(programs::bin("kubectl"))
            .args(args)
            .env("KUBECONFIG", self.kubeconfig())
            // Keeps it away from the user's cache and preferences.
            .env("KUBECACHEDIR", self.site.folder.join("kubectl-cache"))
            .env("KUBERC", "off")
            .stdin(input)
            .kill_on_drop(true)
            .output()
            .await
            .context("cannot run kubectl")?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "kubectl {} failed: {}", args.join(" "), stderr.trim_end());
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Kills the API server, starts another on the same port and data, and waits until it serves.
    pub async fn restart_api_server(&self) -> Result<()> {
        let (controllers, mut api_server) = (self.controllers.lock().await, self.api_server.lock().await);
        // Until it is ready it lists no custom kinds, and a namespace deleted then would leave their objects behind.
        controllers.signal(Signal::STOP);
        api_server.kill().await;
        *api_server = self.site.start_api_server().await?;
        controllers.signal(Signal::CONT);
        Ok(())
    }

    /// Starts the controllers anew, so that the garbage collector learns of new kinds now.
    pub async fn restart_controllers(&mut self) -> Result<()> {
        self.controllers.get_mut().kill().await;
        *self.controllers.get_mut() = self.site.start_controllers().await?;
        Ok(())
    }

    /// Where the API server listens.
    pub(crate) fn address(&self) -> SocketAddr {
        self.site.api_port.address()
    }
}

impl Site {
    fn prepare() -> Result<Self> {
        let folder = Scratch::new()?;
        let api_port = Port::reserve()?;
        let access = Access::generate(&folder)?;
        Ok(Self {
            kubeconfig: access.write_kubeconfig(ADMIN, "https", api_port.address())?,
            api_port,
            etcd_port: Port::reserve()?,
            etcd_peer_port: Port::reserve()?,
            access,
            audit_log: None,
            folder,
        })
    }

    async fn start_etcd(&self) -> Result<Process> {
        let etcd = Process::spawn(commands::etcd(self), &self.folder.join("etcd.log"))?;
        etcd.ready(|| async { Ok(TcpStream::connect(self.etcd_port.address()).await?) }).await?;
        Ok(etcd)
    }

    async fn start_api_server(&self) -> Result<Process> {
        let server = Process::spawn(commands::api_server(self), &self.folder.join("api-server.log"))?;
        let client = self.client().await?;
        let readyz = || http::Request::get("/readyz").body(Vec::new());
        server.ready(|| async { Ok(client.request_text(readyz()?).await?) }).await?;
        Ok(server)
    }

    async fn start_controllers(&self) -> Result<Process> {
        let manager = Process::spawn(commands::controllers(self), &self.folder.join("controllers.log"))?;
        // With no port to ask, the sign of life is the first thing that a controller makes.
        let accounts = Api::<ServiceAccount>::default_namespaced(self.client().await?);
        manager.ready(|| async { Ok(accounts.get("default").await?) }).await?;
        Ok(manager)
    }

    async fn client(&self) -> Result<Client> {
        Ok(self.config().await?.try_into()?)
    }

    async fn config(&self) -> Result<Config> {
        client_config(&self.kubeconfig).await
    }
}

/// How to reach the cluster of one of the kit's kubeconfigs.
pub async fn client_config(kubeconfig: &Path) -> Result<Config> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    // kube would apply HTTPS_PROXY even to loopback.
    config.proxy_url = None;
    Ok(config)
}
