//! A request whose fate is the test's to decide.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::Response;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use serde_json::{Value as Json, json};
use tokio::sync::oneshot;

use super::{Call, Shared, Write};

/// A request that has not been answered. Dropping it closes its connection.
pub struct Held {
    /// The request.
    pub call: Call,
    proxy: Arc<Shared>,
    client: Option<oneshot::Sender<Response<Bytes>>>,
    reply: Option<Response<Bytes>>,
}

impl Held {
    pub(super) fn new(proxy: Arc<Shared>, call: Call) -> (Self, oneshot::Receiver<Response<Bytes>>) {
        let (client, answer) = oneshot::channel();
        (Self { call, proxy, client: Some(client), reply: None }, answer)
    }

    /// Sends it to the API server, and keeps the reply back.
    pub async fn forward(&mut self) {
        let exchange = async {
            let (head, body) = self.call.send(&self.proxy.server).await?.into_parts();
            anyhow::Ok(Response::from_parts(head, body.collect_bytes().await?))
        };
        self.reply = exchange.await.ok();
        if let Some(reply) =
            self.reply.as_ref().filter(|_| self.call.is_write() && !self.call.is_of("leases"))
        {
            let (call, code, answered) = (self.call.clone(), reply.status().as_u16(), Instant::now());
            self.proxy.journal.lock().push(Write { call, code, answered });
            *self.proxy.last_write.lock() = answered;
        }
    }

    /// The reply that is being kept back; null if there is none.
    pub fn reply(&self) -> Json {
        self.reply.as_ref().and_then(|reply| serde_json::from_slice(reply.body()).ok()).unwrap_or_default()
    }

    /// Gives its sender the API server's reply, forwarding it first if it has none yet.
    pub async fn answer(mut self) {
        if self.reply.is_none() {
            self.forward().await;
        }
        if let Some((client, reply)) = self.client.zip(self.reply) {
            client.send(reply).ok();
        }
    }

    /// Answers with an error of that `code`, whether or not it has been forwarded.
    pub fn refuse(self, code: u16) {
        if let Some(client) = self.client {
            client.send(refusal(code, 1)).ok();
        }
    }

    /// Closes its connection. It can still be forwarded.
    pub fn hang_up(&mut self) {
        self.client = None;
    }
}

/// An error as the API server sends it. A 429 asks for a pause of `seconds`.
pub(super) fn refusal(code: u16, seconds: u64) -> Response<Bytes> {
    let status = json!({"kind": "Status", "status": "Failure", "code": code, "message": "an injected fault"});
    let reply = Response::builder().status(code).header(CONTENT_TYPE, "application/json");
    let reply = if code == 429 { reply.header(RETRY_AFTER, seconds) } else { reply };
    reply.body(status.to_string().into()).expect("the code is one of HTTP's")
}
