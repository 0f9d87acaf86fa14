//! `marline run`: the operator.

mod http;

use std::{
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use marline_controllers::Options;
use marline_runtime::{Client, Lease, Runtime, Tasks};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    time::timeout,
};
use tracing::{error, info, warn};

use crate::options::{Cluster, Plugins};

/// How long running changes get to finish; within the 30 s that a pod has by default.
const DRAIN: Duration = Duration::from_secs(24);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    plugins: Plugins,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    http_address: String,
    /// Also restart the workloads that carry Stakater Reloader's annotations
    #[arg(long)]
    reloader_annotations: bool,
}

pub async fn run(Args { cluster, plugins, http_address, reloader_annotations }: Args) -> Result<ExitCode> {
    let client = Client::new(cluster.config().await?)?;
    let options = Options { plugin_dir: plugins.dir()?, reloader_annotations };
    let listener = TcpListener::bind(&http_address)
        .await
        .with_context(|| format!("cannot listen on {http_address}; see --http-address"))?;
    let is_ready = Arc::new(AtomicBool::new(false));
    tokio::spawn(http::serve(listener, is_ready.clone(), client.metrics.clone()));
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut stop_signal = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };

    let mut lease = Lease::new(client.clone(), &cluster.system_namespace);
    let standing_by = || {
        if !is_ready.swap(true, Relaxed) {
            info!("standing by while another process holds the lease");
        }
    };
    tokio::select! {
        () = lease.acquire(standing_by) => is_ready.store(false, Relaxed),
        () = stop_signal() => return release(lease).await,
    }

    let operate = async {
        let tasks = Tasks::default();
        let start = async {
            let runtime = Runtime::start(client, &cluster.system_namespace, &tasks).await;
            marline_controllers::start(&runtime, &options, &tasks).await
        };
        let running = tokio::select! { running = start => running, () = stop_signal() => return };
        is_ready.store(true, Relaxed);
        info!("ready");
        stop_signal().await;
        info!("stopping");
        let drain = async {
            tasks.stop().await;
            running.close().await;
        };
        tokio::select! {
            drained = timeout(DRAIN, drain) => drained.unwrap_or_else(|_| warn!("left some changes unfinished")),
            () = stop_signal() => {}
        }
    };
    tokio::select! {
        () = operate => release(lease).await,
        // Exiting drops every cache and provider process, so nothing of this term can act again.
        () = lease.keep() => {
            error!("another process has taken the lease");
            Ok(ExitCode::FAILURE)
        }
    }
}

async fn release(lease: Lease) -> Result<ExitCode> {
    lease.release().await.unwrap_or_else(|error| warn!(%error, "cannot release the lease"));
    Ok(ExitCode::SUCCESS)
}
