//! An HTTP proxy before the API server that hands chosen requests to a test, and tampers with watches.

mod call;
mod held;
mod watches;

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use axum::body::Body;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub use self::call::{Call, Write};
pub use self::held::Held;
pub use self::watches::Watches;
use crate::Cluster;
use crate::trap::{Trap, Traps};

/// It takes plain HTTP on loopback, and has no credentials of its own. It runs on the runtime that made it.
#[derive(Clone)]
pub struct FaultProxy(Arc<Shared>);

struct Shared {
    server: kube::Client,
    traps: Traps<Call, Held>,
    watches: Watches,
    journal: Mutex<Vec<Write>>,
    last_write: Mutex<Instant>,
    /// The object that each state Secret is about, as its writes have told.
    states: Mutex<HashMap<String, String>>,
}

/// The port of one operator process. Its connections close on drop.
pub struct Door {
    kubeconfig: PathBuf,
    traffic: Arc<Traffic>,
    _listener: JoinSet<()>,
}

#[derive(Default)]
struct Traffic {
    writes: AtomicUsize,
    is_lease_cut: AtomicBool,
    next_lease_delay: Mutex<Option<Duration>>,
    /// The `Retry-After` with which every request is refused.
    throttle: Mutex<Option<u64>>,
    refused: Mutex<Vec<Call>>,
}

impl FaultProxy {
    /// A proxy that forwards everything.
    pub async fn new(cluster: &Cluster) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            server: cluster.anonymous_client().await?,
            traps: Traps::default(),
            watches: Watches::default(),
            journal: Mutex::default(),
            last_write: Instant::now().into(),
            states: Mutex::default(),
        })))
    }

    /// Opens a port.
    pub async fn door(&self, cluster: &Cluster) -> Result<Door> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let kubeconfig = cluster.operator_kubeconfig_at("http", listener.local_addr()?);
        let (traffic, mut task) = (Arc::<Traffic>::default(), JoinSet::new());
        task.spawn(self.clone().accept(listener, traffic.clone()));
        Ok(Door { kubeconfig, traffic, _listener: task })
    }

    /// Catches the first request for which `trigger` is true. It is not asked about watches or the Lease.
    pub fn trap(&self, trigger: impl FnMut(&Call) -> bool + Send + 'static) -> Trap<Held> {
        self.0.traps.arm(trigger)
    }

    /// The watches through it.
    pub fn watches(&self) -> &Watches {
        &self.0.watches
    }

    /// The writes that have reached the API server since the last call, the Lease's aside, oldest first.
    pub fn take_writes(&self) -> Vec<Write> {
        std::mem::take(&mut self.0.journal.lock())
    }

    /// When a write last came in or was answered, the Lease's aside.
    pub fn last_write(&self) -> Instant {
        *self.0.last_write.lock()
    }

    async fn accept(self, listener: TcpListener, traffic: Arc<Traffic>) {
        let mut connections = JoinSet::new();
        loop {
            let (client, _) = listener.accept().await.expect("the proxy can accept connections");
            client.set_nodelay(true).ok();
            let (proxy, traffic) = (self.clone(), traffic.clone());
            let service = service_fn(move |request| proxy.clone().serve(traffic.clone(), request));
            connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(client), service));
            while connections.try_join_next().is_some() {}
        }
    }

    /// An error closes the connection without an answer.
    async fn serve(self, traffic: Arc<Traffic>, request: Request<Incoming>) -> Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let call = Call::new(head, body.collect().await?.to_bytes(), &mut self.0.states.lock());
        if let Some(seconds) = *traffic.throttle.lock() {
            traffic.refused.lock().push(call);
            return Ok(held::refusal(429, seconds).map(Body::from));
        }
        if call.is_watch() {
            return self.0.watches.open(&self.0.server, &call).await;
        }
        let trap = if call.is_of("leases") {
            ensure!(!traffic.is_lease_cut.load(SeqCst), "the Lease is cut off");
            let delay = traffic.next_lease_delay.lock().take();
            if let Some(delay) = delay {
                tokio::time::sleep(delay).await;
            }
            None
        } else {
            if call.is_write() {
                traffic.writes.fetch_add(1, SeqCst);
                *self.0.last_write.lock() = Instant::now();
            }
            self.0.traps.spring(&call)
        };
        let (held, answer) = Held::new(self.0, call);
        let free = match trap {
            Some(trap) => trap.send(held).err(),
            None => Some(held),
        };
        // In a task of its own, so that a write is on record even if its sender dies meanwhile.
        tokio::spawn(async move {
            if let Some(held) = free {
                held.answer().await;
            }
        });
        Ok(answer.await?.map(Body::from))
    }
}

impl Door {
    /// The kubeconfig that leads the operator through it.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// How many writes have come in, the Lease's aside.
    pub fn writes(&self) -> usize {
        self.traffic.writes.load(SeqCst)
    }

    /// Keeps the next request for the Lease back for that long.
    pub fn delay_lease_once(&self, delay: Duration) {
        *self.traffic.next_lease_delay.lock() = Some(delay);
    }

    /// Refuses every request with a 429 and that `Retry-After`, or with `None` stops doing so.
    pub fn throttle(&self, seconds: Option<u64>) {
        *self.traffic.throttle.lock() = seconds;
    }

    /// The requests that [`Self::throttle`] has refused, oldest first.
    pub fn throttled(&self) -> Vec<Call> {
        self.traffic.refused.lock().clone()
    }

    /// While the Lease is cut off, it hangs up on every request for one.
    pub fn cut_lease(&self, is_cut: bool) {
        self.traffic.is_lease_cut.store(is_cut, SeqCst);
    }
}
