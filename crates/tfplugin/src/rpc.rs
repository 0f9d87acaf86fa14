//! gRPC calls over a provider's socket.

use std::{
    error::Error as _,
    io,
    sync::atomic::{AtomicBool, Ordering},
};

use http::uri::PathAndQuery;
use prost::Message;
use tonic::{
    Code, Request, Status,
    client::Grpc,
    transport::{Channel, Endpoint},
};
use tonic_prost::ProstCodec;

use crate::Error;

/// The largest providers' schemas are well over tonic's default of 4 MiB.
const MAX_REPLY_SIZE: usize = 256 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Protocol {
    V5,
    V6,
}

/// A request to the provider service.
pub(crate) trait Call: Message + 'static {
    /// The RPC's name in protocol 5 and in protocol 6.
    const NAMES: (&'static str, &'static str);
    type Reply: Message + Default + 'static;
}

#[derive(Debug)]
pub(crate) struct Connection {
    pub(crate) protocol: Protocol,
    channel: Channel,
    broken: AtomicBool,
}

impl Connection {
    pub(crate) async fn open(protocol: Protocol, socket: &str) -> io::Result<Self> {
        let endpoint = Endpoint::from_shared(format!("unix://{socket}")).map_err(io::Error::other)?;
        let channel =
            endpoint.connect().await.map_err(|_| io::Error::other("cannot connect to its socket"))?;
        Ok(Self { protocol, channel, broken: AtomicBool::new(false) })
    }

    /// Whether a call has failed for want of a connection.
    pub(crate) fn is_broken(&self) -> bool {
        self.broken.load(Ordering::Relaxed)
    }

    pub(crate) async fn call<C: Call>(&self, request: C) -> Result<C::Reply, Error> {
        let (package, call) = match self.protocol {
            Protocol::V5 => ("tfplugin5", C::NAMES.0),
            Protocol::V6 => ("tfplugin6", C::NAMES.1),
        };
        let path = format!("/{package}.Provider/{call}").try_into().expect("RPC names are valid in a path");
        self.unary(path, request).await.map_err(|status| {
            // Only a status made from a transport error has a source.
            if status.code() == Code::Unavailable || status.source().is_some() {
                self.broken.store(true, Ordering::Relaxed);
            }
            // Its message may be the provider's, and so hold a secret.
            Error::Lost { call, code: status.code() }
        })
    }

    /// Waits for any answer from the health service, which the provider's own work does not hold up.
    pub(crate) async fn ping(&self) {
        let _ = self.unary::<(), ()>(PathAndQuery::from_static("/grpc.health.v1.Health/Check"), ()).await;
    }

    /// Discards what the provider prints after its handshake. Unread, that would block it.
    pub(crate) fn drain_stdio(&self) -> impl Future<Output = Result<(), Status>> + use<> {
        let channel = self.channel.clone();
        async move {
            let path = PathAndQuery::from_static("/plugin.GRPCStdio/StreamStdio");
            let codec = ProstCodec::<(), ()>::default();
            let mut stream = ready(channel).await?.server_streaming(Request::new(()), path, codec).await?;
            while stream.get_mut().message().await?.is_some() {}
            Ok(())
        }
    }

    async fn unary<In, Out>(&self, path: PathAndQuery, request: In) -> Result<Out, Status>
    where
        In: Message + 'static,
        Out: Message + Default + 'static,
    {
        let mut grpc = ready(self.channel.clone()).await?;
        Ok(grpc.unary(Request::new(request), path, ProstCodec::default()).await?.into_inner())
    }
}

async fn ready(channel: Channel) -> Result<Grpc<Channel>, Status> {
    let mut grpc = Grpc::new(channel).max_decoding_message_size(MAX_REPLY_SIZE);
    grpc.ready().await.map_err(|_| Status::unavailable("the connection is closed"))?;
    Ok(grpc)
}
