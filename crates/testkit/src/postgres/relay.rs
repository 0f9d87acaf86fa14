//! A relay to PostgreSQL that notes each transaction, and can keep back its start or the news that it has committed.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::Postgres;
use crate::trap::{Trap, Traps};

/// It understands connections without TLS. It runs on the runtime that started it, and closes its connections
/// on drop.
pub struct SqlRelay {
    credentials: Value,
    shared: Arc<Shared>,
    _listener: JoinSet<()>,
}

/// A transaction whose `COMMIT` has been passed on.
pub struct Commit {
    /// Its statements without parameters, a line each.
    pub sql: String,
    /// When that was.
    pub sent: Instant,
}

/// The answer to a `COMMIT`, which goes on its way when this is dropped.
pub struct HeldCommit {
    _release: oneshot::Sender<()>,
}

/// A `BEGIN`, which goes on its way when this is dropped.
pub struct HeldBegin {
    _release: oneshot::Sender<()>,
}

#[derive(Default)]
struct Shared {
    traps: Traps<str, HeldCommit>,
    begin_traps: Traps<(), HeldBegin>,
    commits: Mutex<Vec<Commit>>,
}

impl SqlRelay {
    /// Starts a relay that forwards everything.
    pub async fn start(postgres: &Postgres) -> Result<Self> {
        let (listener, shared) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, Arc::default());
        let (mut credentials, mut task) = (postgres.credentials(), JoinSet::new());
        credentials["port"] = listener.local_addr()?.port().into();
        task.spawn(accept(listener, postgres.port.address(), Arc::clone(&shared)));
        Ok(Self { credentials, shared, _listener: task })
    }

    /// The superuser's login through the relay, as settings of the Terraform provider.
    pub fn credentials(&self) -> Value {
        self.credentials.clone()
    }

    /// Catches the first transaction for whose statements `trigger` is true, once it has committed.
    pub fn trap(&self, trigger: impl FnMut(&str) -> bool + Send + 'static) -> Trap<HeldCommit> {
        self.shared.traps.arm(trigger)
    }

    /// Catches the next transaction before it reaches the server.
    pub fn trap_begin(&self) -> Trap<HeldBegin> {
        self.shared.begin_traps.arm(|()| true)
    }

    /// The transactions since the last call, oldest first.
    pub fn take_commits(&self) -> Vec<Commit> {
        std::mem::take(&mut self.shared.commits.lock())
    }
}

async fn accept(listener: TcpListener, server: SocketAddr, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        connections.spawn(forward(client, server, shared.clone()));
        while connections.try_join_next().is_some() {}
    }
}

async fn forward(mut client: TcpStream, server: SocketAddr, shared: Arc<Shared>) -> Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut sql, mut committed) = (String::new(), None::<String>);
    let (mut request, mut reply) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    loop {
        tokio::select! {
            read = client.read(&mut request) => {
                let request = &request[..read?];
                match request {
                    [] => return Ok(()),
                    // A client waits for the answer to a simple query, so each comes by itself.
                    [b'Q', _, _, _, _, text @ .., 0] if text == b"COMMIT" => {
                        shared.commits.lock().push(Commit { sql: sql.clone(), sent: Instant::now() });
                        committed = Some(std::mem::take(&mut sql));
                    }
                    [b'Q', _, _, _, _, text @ .., 0] if text.starts_with(b"BEGIN") => {
                        sql.clear();
                        if let Some(trap) = shared.begin_traps.spring(&()) {
                            let (release, released) = oneshot::channel();
                            trap.send(HeldBegin { _release: release }).ok();
                            released.await.ok();
                        }
                    }
                    [b'Q', _, _, _, _, text @ .., 0] => sql += &format!("{}\n", String::from_utf8_lossy(text)),
                    _ => {}
                }
                server.write_all(request).await?;
            }
            read = server.read(&mut reply) => {
                let reply = &reply[..read?];
                if reply.is_empty() {
                    return Ok(());
                }
                if let Some(trap) = committed.take().and_then(|sql| shared.traps.spring(&sql)) {
                    let (release, released) = oneshot::channel();
                    trap.send(HeldCommit { _release: release }).ok();
                    released.await.ok();
                }
                client.write_all(reply).await?;
            }
        }
    }
}
