//! A network between a client and the API server that can go silent.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::pin;

use anyhow::Result;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::Cluster;

/// A TCP relay to the API server. It runs on the runtime that started it, and closes its connections
/// on drop.
pub struct Proxy {
    address: SocketAddr,
    state: watch::Sender<State>,
    listener: JoinHandle<()>,
}

#[derive(Clone, Copy, Default)]
struct State {
    /// A connection forwards only while this is what it was when the connection opened.
    freezes: u64,
    blocked: bool,
}

impl Proxy {
    /// Starts a relay that forwards everything.
    pub async fn start(cluster: &Cluster) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let (state, watcher) = watch::channel(State::default());
        let listener = tokio::spawn(accept(listener, cluster.address(), watcher));
        Ok(Self { address, state, listener })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Silences the connections that are open now, for good and without closing them. New ones work.
    pub fn freeze(&self) {
        self.state.send_modify(|state| state.freezes += 1);
    }

    /// Silences all connections, new ones too, without closing them.
    pub fn block(&self) {
        self.state.send_modify(|state| state.blocked = true);
    }

    /// Undoes [`block`](Self::block); what was sent meanwhile arrives. Frozen connections stay frozen.
    pub fn unblock(&self) {
        self.state.send_modify(|state| state.blocked = false);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn accept(listener: TcpListener, server: SocketAddr, state: watch::Receiver<State>) {
    loop {
        let (client, _) = listener.accept().await.expect("the proxy can accept connections");
        let freezes = state.borrow().freezes;
        tokio::spawn(relay(client, server, freezes, state.clone()));
    }
}

/// Forwards until either side closes or the proxy is dropped.
async fn relay(
    mut client: TcpStream,
    server: SocketAddr,
    freezes: u64,
    mut state: watch::Receiver<State>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;

    let mut copy = pin!(copy_bidirectional(&mut client, &mut server));
    loop {
        let now = *state.borrow_and_update();
        tokio::select! {
            // A change comes first, so that no byte slips through after it.
            biased;
            changed = state.changed() => changed.map_err(io::Error::other)?,
            copied = &mut copy, if now.freezes == freezes && !now.blocked => return copied.map(drop),
        }
    }
}
