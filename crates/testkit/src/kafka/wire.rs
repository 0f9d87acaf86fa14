//! Kafka's frames, and a request on a connection of its own.

use std::net::SocketAddr;

use anyhow::Result;
use bytes::Bytes;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

pub trait Request: Encodable + HeaderVersion + Sync {
    const KEY: ApiKey;
    type Response: Decodable + HeaderVersion + Send;
}

macro_rules! requests {
    ($($key:ident: $request:ident -> $response:ident,)*) => {$(
        impl Request for $request {
            const KEY: ApiKey = ApiKey::$key;
            type Response = $response;
        }
    )*};
}

requests! {
    AlterClientQuotas: AlterClientQuotasRequest -> AlterClientQuotasResponse,
    AlterUserScramCredentials: AlterUserScramCredentialsRequest -> AlterUserScramCredentialsResponse,
    CreateAcls: CreateAclsRequest -> CreateAclsResponse,
    CreateTopics: CreateTopicsRequest -> CreateTopicsResponse,
    DeleteTopics: DeleteTopicsRequest -> DeleteTopicsResponse,
    DescribeAcls: DescribeAclsRequest -> DescribeAclsResponse,
    DescribeConfigs: DescribeConfigsRequest -> DescribeConfigsResponse,
    DescribeQuorum: DescribeQuorumRequest -> DescribeQuorumResponse,
    DescribeUserScramCredentials: DescribeUserScramCredentialsRequest -> DescribeUserScramCredentialsResponse,
    IncrementalAlterConfigs: IncrementalAlterConfigsRequest -> IncrementalAlterConfigsResponse,
    Metadata: MetadataRequest -> MetadataResponse,
    Produce: ProduceRequest -> ProduceResponse,
}

pub async fn call<R: Request>(address: SocketAddr, version: i16, request: &R) -> Result<R::Response> {
    let (mut stream, mut frame) = (TcpStream::connect(address).await?, Vec::new());
    let header =
        RequestHeader::default().with_request_api_key(R::KEY as i16).with_request_api_version(version);
    header.encode(&mut frame, R::header_version(version))?;
    request.encode(&mut frame, version)?;
    write_frame(&mut stream, &frame).await?;
    let mut answer = read_frame(&mut stream).await?;
    ResponseHeader::decode(&mut answer, R::Response::header_version(version))?;
    R::Response::decode(&mut answer, version)
}

pub async fn read_frame(stream: &mut (impl AsyncRead + Unpin)) -> Result<Bytes> {
    let mut frame = vec![0; stream.read_u32().await? as usize];
    stream.read_exact(&mut frame).await?;
    Ok(frame.into())
}

pub async fn write_frame(stream: &mut (impl AsyncWrite + Unpin), frame: &[u8]) -> Result<()> {
    Ok(stream.write_all(&[&u32::try_from(frame.len())?.to_be_bytes(), frame].concat()).await?)
}
