//! Reserves loopback ports for servers.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use tokio::net::TcpSocket;

/// A loopback TCP port that stays reserved until dropped, also while its server is down.
///
/// It is held by a socket that is bound but never listens. Linux gives such a port to no client and to
/// nobody who asks for a free one, yet lets a server that sets `SO_REUSEADDR` listen on it.
pub struct Port {
    address: SocketAddr,
    _reservation: TcpSocket,
}

impl Port {
    /// Reserves a free port.
    pub fn reserve() -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).context("cannot reserve a loopback port")?;
        Ok(Self { address: socket.local_addr()?, _reservation: socket })
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.address.port()
    }

    /// The port on 127.0.0.1.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
