//! One connection to one broker: frames, versions, and knowing when it is no longer good.

use std::{collections::HashMap, error::Error as StdError, io, time::Duration};

use bytes::{BufMut, Bytes};
use futures::FutureExt;
use kafka_protocol::{
    messages::{ApiVersionsRequest, RequestHeader, ResponseHeader},
    protocol::{Decodable, Encodable, HeaderVersion, VersionRange},
};
use marline_managed::driver::FaultClass;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    time::{Instant, timeout},
};

use super::{requests::Request, tls::Connector};
use crate::{
    error::{Error, Result, check},
    settings::Address,
};

const DEADLINE: Duration = Duration::from_secs(30);
/// Load balancers forget idle connections without a word, some after less than six minutes.
const IDLE_LIMIT: Duration = Duration::from_mins(4);
const LONGEST_ANSWER: u32 = 32 << 20;

trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for S {}

pub struct Session {
    pub address: Address,
    /// When its login is about to run out, if it does.
    pub expires: Option<Instant>,
    stream: Box<dyn Stream>,
    versions: HashMap<i16, VersionRange>,
    calls: i32,
    used: Instant,
}

impl Session {
    /// Connects, and learns what the broker speaks.
    pub async fn dial(address: &Address, tls: Option<&Connector>, limit: Duration) -> Result<Self> {
        let unreachable = |cause: &dyn ToString| {
            Error::failed(format_args!("cannot reach {address}: {}", cause.to_string()))
        };
        let dial = async {
            let stream = open(address, tls).await.map_err(|error| unreachable(&error))?;
            let (address, versions) = (address.clone(), HashMap::new());
            let mut session =
                Self { address, expires: None, stream, versions, calls: 0, used: Instant::now() };
            // Every broker takes version 0.
            let offer =
                session.call_in(0, &ApiVersionsRequest::default()).await.map_err(|error| match tls {
                    None => error.within("the broker may expect TLS"),
                    Some(_) => error.within("the broker may expect another client certificate"),
                })?;
            check(offer.error_code, &None)?;
            let ranges = offer.api_keys.iter();
            session.versions = ranges
                .map(|api| (api.api_key, VersionRange { min: api.min_version, max: api.max_version }))
                .collect();
            Ok(session)
        };
        timeout(limit, dial)
            .await
            .unwrap_or_else(|_| Err(unreachable(&format!("no answer within {limit:?}"))))
    }

    /// Whether the broker has hung up, or is about to.
    pub fn is_spent(&mut self) -> bool {
        self.used.elapsed() > IDLE_LIMIT
            || self.expires.is_some_and(|expires| expires <= Instant::now())
            || self.stream.read_u8().now_or_never().is_some()
    }

    /// The newest version of `R` that both sides know.
    pub fn version<R: Request>(&self) -> Result<i16> {
        let common = self.versions.get(&(R::KEY as i16)).map(|offered| offered.intersect(&R::VERSIONS));
        common
            .filter(|common| !common.is_empty())
            .map(|common| common.max)
            .ok_or_else(|| Error::failed(format_args!("{} does not support {:?}", self.address, R::KEY)))
    }

    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        self.call_in(self.version::<R>()?, request).await
    }

    async fn call_in<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response> {
        (self.calls, self.used) = (self.calls.wrapping_add(1), Instant::now());
        let frame = encode(self.calls, version, request)
            .map_err(|_| Error::failed(format_args!("{} is too old for this request", self.address)))?;
        let cause = match timeout(DEADLINE, self.exchange(&frame)).await {
            Ok(Ok(answer)) => match decode::<R>(self.calls, version, answer) {
                Some(response) => return Ok(response),
                None => "its answer is not Kafka's protocol".to_owned(),
            },
            Ok(Err(error)) if is_hang_up(&error) => "it closed the connection".to_owned(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer within {DEADLINE:?}"),
        };
        Err(FaultClass::Lost.because(format_args!("{}: {cause}", self.address)).into())
    }

    async fn exchange(&mut self, frame: &[u8]) -> io::Result<Bytes> {
        self.stream.write_all(frame).await?;
        self.stream.flush().await?;
        let length = self.stream.read_u32().await?;
        if length > LONGEST_ANSWER {
            return Err(io::Error::other("its answer is not Kafka's protocol, or is larger than 32 MiB"));
        }
        let mut answer = vec![0; length as usize];
        self.stream.read_exact(&mut answer).await?;
        Ok(answer.into())
    }
}

async fn open(address: &Address, tls: Option<&Connector>) -> io::Result<Box<dyn Stream>> {
    let tcp = TcpStream::connect((address.host.as_str(), address.port)).await?;
    tcp.set_nodelay(true)?;
    let Some(tls) = tls else { return Ok(Box::new(tcp)) };
    match tls.connect(&address.host, tcp).await {
        Ok(stream) => Ok(Box::new(stream)),
        Err(error) if is_hang_up(&error) => {
            Err(io::Error::other("it closed the connection, and may not speak TLS"))
        }
        Err(error) => Err(error),
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe)
}

fn encode<R: Request>(number: i32, version: i16, request: &R) -> Result<Vec<u8>, Box<dyn StdError>> {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY as i16)
        .with_request_api_version(version)
        .with_correlation_id(number)
        .with_client_id(Some("marline".into()));
    let mut frame = Vec::new();
    frame.put_u32(
        (header.compute_size(R::header_version(version))? + request.compute_size(version)?).try_into()?,
    );
    header.encode(&mut frame, R::header_version(version))?;
    request.encode(&mut frame, version)?;
    Ok(frame)
}

fn decode<R: Request>(number: i32, version: i16, mut answer: Bytes) -> Option<R::Response> {
    let header = ResponseHeader::decode(&mut answer, R::Response::header_version(version)).ok()?;
    R::Response::decode(&mut answer, version).ok().filter(|_| header.correlation_id == number)
}
