//! A relay to a broker that notes each request, and can make the broker look down or behind.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::{Buf, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, MetadataResponse, ResponseHeader};
use kafka_protocol::protocol::{Decodable, HeaderVersion};
use memchr::memmem;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::wire::{read_frame, write_frame};
use super::{Kafka, Listener};

/// It stands for the first broker, whose own address its clients never learn. It runs on the runtime that
/// started it, and closes its connections on drop.
pub struct Relay {
    credentials: Value,
    state: Arc<Mutex<State>>,
    _listener: JoinSet<()>,
}

#[derive(Default)]
struct State {
    requests: Vec<String>,
    is_down: bool,
    is_behind: bool,
}

impl Relay {
    /// Starts a relay that forwards everything.
    pub async fn start(kafka: &Kafka) -> Result<Self> {
        let (listener, state) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, Arc::default());
        let (mut credentials, mut task) = (kafka.credentials(), JoinSet::new());
        credentials["brokers"] = json!([listener.local_addr()?]);
        task.spawn(accept(listener, kafka.nodes[0].address(Listener::Sasl), Arc::clone(&state)));
        Ok(Self { credentials, state, _listener: task })
    }

    /// The administrator's credentials JSON, with the relay as the only broker.
    pub fn credentials(&self) -> Value {
        self.credentials.clone()
    }

    /// The names of the requests so far, such as `CreateTopics`. Each login has one `SaslHandshake`.
    pub fn requests(&self) -> Vec<String> {
        self.state.lock().requests.clone()
    }

    /// While it is down, it hangs up on every request.
    pub fn set_down(&self, is_down: bool) {
        self.state.lock().is_down = is_down;
    }

    /// While it is behind, it knows no topic.
    pub fn set_behind(&self, is_behind: bool) {
        self.state.lock().is_behind = is_behind;
    }
}

async fn accept(listener: TcpListener, broker: SocketAddr, state: Arc<Mutex<State>>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        connections.spawn(forward(client, broker, state.clone()));
    }
}

async fn forward(mut client: TcpStream, broker: SocketAddr, state: Arc<Mutex<State>>) -> Result<()> {
    let mut broker = TcpStream::connect(broker).await?;
    loop {
        let request = read_frame(&mut client).await?;
        let mut header = request.clone();
        let (key, version) = (ApiKey::try_from(header.get_i16()).ok(), header.get_i16());
        ensure!(!state.lock().is_down, "it is down");
        state.lock().requests.extend(key.map(|key| format!("{key:?}")));
        write_frame(&mut broker, &request).await?;
        let mut answer = read_frame(&mut broker).await?;
        if key == Some(ApiKey::Metadata) {
            answer = disguise(answer, version, client.local_addr()?.port(), state.lock().is_behind)?;
        }
        write_frame(&mut client, &answer).await?;
    }
}

/// Edits the bytes of a Metadata response, since encoding one would take the broker's half of the library.
fn disguise(answer: Bytes, version: i16, port: u16, is_behind: bool) -> Result<Bytes> {
    let (mut frame, mut body) = (answer.to_vec(), answer);
    ResponseHeader::decode(&mut body, MetadataResponse::header_version(version))?;
    let metadata = MetadataResponse::decode(&mut body, version)?;
    let mut replace = |[old, new]: [Vec<u8>; 2]| {
        if let Some(at) = memmem::find(&frame, &old) {
            frame[at..at + new.len()].copy_from_slice(&new);
        }
    };
    for broker in &metadata.brokers {
        replace(
            [broker.port, port.into()].map(|port| [broker.host.as_bytes(), &port.to_be_bytes()].concat()),
        );
    }
    for name in metadata.topics.iter().filter(|_| is_behind).flat_map(|topic| &topic.name) {
        let codes = [0, ResponseError::UnknownTopicOrPartition.code()];
        replace(
            codes.map(|code| [&code.to_be_bytes()[..], &[name.len() as u8 + 1], name.as_bytes()].concat()),
        );
    }
    Ok(frame.into())
}
