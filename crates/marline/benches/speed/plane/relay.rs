//! A loopback relay that makes an API server seem far away.

use std::{
    fs, io,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use marline_api::Json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::mpsc::unbounded_channel,
    task::JoinSet,
    time::{Instant, sleep_until},
};

/// It stops accepting when dropped.
pub struct Relay {
    _listener: JoinSet<io::Result<()>>,
}

impl Relay {
    /// Delays each direction to the server of `kubeconfig`, and returns a kubeconfig that leads through the relay.
    pub async fn start(kubeconfig: &Path, delay: Duration) -> Result<(Self, PathBuf)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let mut config: Json = serde_json::from_slice(&fs::read(kubeconfig)?)?;
        let url = &mut config["clusters"][0]["cluster"]["server"];
        let server =
            url.as_str().and_then(|url| url.strip_prefix("https://")).context("no server")?.parse()?;
        *url = format!("https://{}", listener.local_addr()?).into();
        let distant = kubeconfig.with_extension("distant");
        fs::write(&distant, config.to_string())?;

        let mut task = JoinSet::new();
        task.spawn(async move {
            loop {
                tokio::spawn(relay(listener.accept().await?.0, server, delay));
            }
        });
        Ok((Self { _listener: task }, distant))
    }
}

async fn relay(mut client: TcpStream, server: SocketAddr, delay: Duration) -> io::Result<()> {
    // The round trip of TCP's own handshake.
    sleep_until(Instant::now() + 2 * delay).await;
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    tokio::try_join!(forward(from_client, to_server, delay), forward(from_server, to_client, delay)).map(drop)
}

/// Reads on while earlier bytes wait, so the delay does not limit the throughput.
async fn forward(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, delay: Duration) -> io::Result<()> {
    let (sender, mut under_way) = unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; 64 << 10];
        while let count @ 1.. = from.read(&mut buffer).await? {
            sender.send((Instant::now() + delay, buffer[..count].to_vec())).ok();
        }
        Ok(())
    };
    let write = async {
        while let Some((due, bytes)) = under_way.recv().await {
            sleep_until(due).await;
            to.write_all(&bytes).await?;
        }
        to.shutdown().await
    };
    tokio::try_join!(read, write).map(drop)
}
