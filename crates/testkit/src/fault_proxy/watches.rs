//! Watches that fall behind, expire or go silent. Events are never reordered, since no real server does that.

use std::future::pending;
use std::io;

use anyhow::Result;
use axum::body::Body;
use bytes::{Bytes, BytesMut};
use futures::stream;
use http::Response;
use http_body_util::BodyExt;
use serde_json::json;
use tokio::sync::watch;

use super::Call;

/// All the watches through a proxy.
#[derive(Default)]
pub struct Watches(watch::Sender<State>);

#[derive(Clone, Copy, Default)]
struct State {
    frozen: Option<fn(&Call) -> bool>,
    /// These two count up, and each step strikes the watches that are open.
    expiries: u64,
    silences: u64,
}

/// One watch.
struct Stream {
    call: Call,
    server: kube::client::Body,
    /// What has come of an event that is not complete.
    unsent: BytesMut,
    at_start: State,
    state: watch::Receiver<State>,
}

impl Watches {
    /// Keeps back the events of the watches that are `frozen`, those that open later too.
    pub fn freeze(&self, frozen: fn(&Call) -> bool) {
        self.0.send_modify(|state| state.frozen = Some(frozen));
    }

    /// Delivers what has been kept back.
    pub fn thaw(&self) {
        self.0.send_modify(|state| state.frozen = None);
    }

    /// Drops what has been kept back, and ends every watch as the API server ends one that is too old.
    pub fn expire(&self) {
        self.0.send_modify(|state| (state.frozen, state.expiries) = (None, state.expiries + 1));
    }

    /// Has the watches that are open say nothing more, not even that they have ended. All else works.
    pub fn silence(&self) {
        self.0.send_modify(|state| state.silences += 1);
    }

    pub(super) async fn open(&self, server: &kube::Client, call: &Call) -> Result<Response<Body>> {
        let state = self.0.subscribe();
        let at_start = *state.borrow();
        Ok(call.send(server).await?.map(|server| {
            let stream = Stream { call: call.clone(), server, unsent: BytesMut::new(), at_start, state };
            Body::from_stream(stream::try_unfold(Some(stream), Stream::next))
        }))
    }
}

impl Stream {
    /// Some whole events, and the stream if it goes on.
    async fn next(stream: Option<Self>) -> io::Result<Option<(Bytes, Option<Self>)>> {
        let Some(mut stream) = stream else { return Ok(None) };
        loop {
            let now = *stream.state.borrow_and_update();
            if now.silences != stream.at_start.silences {
                pending::<()>().await;
            }
            if now.expiries != stream.at_start.expiries {
                let status =
                    json!({"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"});
                return Ok(Some((format!("{}\n", json!({"type": "ERROR", "object": status})).into(), None)));
            }
            let is_frozen = now.frozen.is_some_and(|frozen| frozen(&stream.call));
            let frame = tokio::select! {
                // A change comes first, so that no event slips through after it.
                biased;
                changed = stream.state.changed() => {
                    changed.map_err(io::Error::other)?;
                    continue;
                }
                frame = stream.server.frame(), if !is_frozen => frame.transpose().map_err(io::Error::other)?,
            };
            let Some(frame) = frame else { return Ok(None) };
            stream.unsent.extend_from_slice(&frame.into_data().unwrap_or_default());
            if let Some(end) = memchr::memrchr(b'\n', &stream.unsent) {
                return Ok(Some((stream.unsent.split_to(end + 1).freeze(), Some(stream))));
            }
        }
    }
}
