//! `marline run`: the operator.

mod http;

use std::{
    convert::Infallible,
    future::pending,
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Error, Result};
use marline_api::installation::Reach;
use marline_controllers::{Controllers, Options, roster};
use marline_runtime::{Client, Lease, Runtime, Tasks, vital};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::Notify,
    time::timeout,
};
use tracing::{error, info, warn};

use crate::options::{Cluster, Plugins, Sharing};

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
    /// How long running changes get to finish after SIGTERM; the default fits a pod's 30 s
    #[arg(long, value_name = "SECONDS", default_value_t = 24)]
    drain_seconds: u64,
    #[command(flatten)]
    sharing: Sharing,
    /// Leave cluster scope to another installation, which has to name this one with --guest
    #[arg(long, requires = "namespaces", conflicts_with = "guest")]
    as_guest: bool,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let Args { cluster, plugins, http_address, reloader_annotations, drain_seconds, sharing, as_guest } =
        args;
    let system = &cluster.system_namespace;
    let own = sharing.roster(system)?;
    let reach = if as_guest { Reach::of_guest(system, &own.namespaces) } else { own.reach() };
    let client = Client::new(cluster.config().await?)?.within(reach);
    let options =
        Options { plugin_dir: plugins.dir()?, reloader_annotations, roster: (!as_guest).then_some(own) };
    let listener = TcpListener::bind(&http_address)
        .await
        .with_context(|| format!("cannot listen on {http_address}; see --http-address"))?;
    let is_ready = Arc::new(AtomicBool::new(false));
    tokio::spawn(vital(http::serve(listener, is_ready.clone(), client.metrics.clone())));
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut stop_signal = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };

    let (mut lease, outvoted) = (Lease::new(client.clone(), system), Notify::new());
    let election = async {
        // Until then, the Lease in that namespace may well be the host's.
        if as_guest {
            roster::admission(&client, system).await;
        }
        lease.acquire(|| outvoted.notify_one()).await;
        lease.keep().await;
    };
    let operation = async {
        let (tasks, mut started) = (Tasks::default(), None);
        let work = async {
            tokio::select! {
                () = client.leading() => {}
                () = outvoted.notified() => info!("standing by while another process holds the lease"),
            }
            let runtime = Runtime::start(client.clone(), system, &tasks).await;
            let controllers = Controllers::watch(&runtime, &options, &tasks);
            let (runtime, controllers) = &*started.insert((runtime, controllers));
            tokio::select! {
                biased;
                objection = roster::objection(runtime) => Error::msg(objection),
                never = operate(runtime, controllers, &is_ready) => match never {},
            }
        };
        let outcome = tokio::select! { objection = work => Err(objection), () = stop_signal() => Ok(()) };
        info!("stopping");
        // A standby has nothing to finish.
        if let Some((_, controllers)) = started.filter(|(runtime, _)| runtime.is_active()) {
            // The last part is for interrupted changes to return, and for their results to be saved.
            let drain = Duration::from_secs(drain_seconds);
            let patience = drain.saturating_sub(Duration::from_secs(6)).max(drain / 3);
            tokio::select! {
                drained = timeout(drain, controllers.close(patience)) => {
                    drained.unwrap_or_else(|_| warn!("left some changes unfinished"));
                }
                () = stop_signal() => {}
            }
        }
        outcome
    };
    tokio::select! {
        biased;
        // Exiting drops every cache and provider process, so nothing of this term can act again.
        () = election => {
            error!("another process has taken the lease");
            Ok(ExitCode::FAILURE)
        }
        outcome = operation => {
            lease.release().await.unwrap_or_else(|error| warn!(%error, "cannot release the lease"));
            outcome.map(|()| ExitCode::SUCCESS)
        }
    }
}

/// Stands by until this process leads, then works.
async fn operate(runtime: &Runtime, controllers: &Controllers, is_ready: &AtomicBool) -> Infallible {
    if !runtime.is_active() {
        let stand_by = async {
            controllers.stand_by().await;
            is_ready.store(true, Relaxed);
            info!("ready to take over");
            pending().await
        };
        tokio::select! { () = stand_by => {}, () = runtime.client.leading() => {} }
        runtime.take_over().await;
    }
    controllers.lead().await;
    is_ready.store(true, Relaxed);
    info!("ready");
    pending().await
}
