//! Lists a kind in pages, then follows its changes, for as long as it is polled.

mod list;

use std::{io, time::Duration};

use futures::{AsyncBufReadExt, TryStreamExt};
use http::Method;
use http_body_util::BodyExt;
use kube::client::Body;
use marline_api::{meta, resource::Resource};
use marline_refs::Id;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    sync::watch::Receiver,
    time::{Instant, sleep},
};
use tracing::{debug, warn};

use crate::{ApiError, Runtime, backoff, client::Call};

/// The server ends each watch after this long, so one that lasts longer has gone silent.
const WATCH_SECONDS: u64 = 30;
/// Listing more objects than this takes longer than the shortest watch, which is a second.
const QUICK_LIST: usize = 2000;

/// How much of each object a request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// All of it.
    Whole,
    /// Its metadata.
    Metadata,
    /// The metadata of each item of a list.
    MetadataList,
    /// For `/apis`: every kind of every group.
    Discovery,
}

impl View {
    pub(crate) fn accept(self) -> &'static str {
        match self {
            Self::Discovery => "application/json;as=APIGroupDiscoveryList;g=apidiscovery.k8s.io;v=v2",
            Self::Whole => "application/json",
            Self::Metadata => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
            Self::MetadataList => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
        }
    }
}

/// Where a watch begins.
#[derive(Clone, Copy)]
pub(crate) enum Start {
    /// With every object that exists.
    List,
    /// With the next change.
    Now,
}

/// What a watch has to tell.
pub(crate) enum Event<'a> {
    /// This process is taking over, and what it holds may be older than what its predecessor acted on.
    Doubted,
    /// What this process holds has turned out to be current.
    Confirmed,
    /// The cluster has gone back to an earlier state, so the versions held mean nothing any more.
    Restored,
    /// Changes may have been missed; a list follows.
    Restarted,
    /// An object of that list.
    Listed(Item<'a>),
    /// The list is complete: what it did not hold is gone.
    Synced {
        served: bool,
    },
    /// The API server does not let Marline list or watch the kind.
    Refused(ApiError),
    Changed(Item<'a>),
    Deleted(Item<'a>),
}

/// One object, not yet decoded, so that a bad one fails alone and an unwanted one costs little.
pub(crate) struct Item<'a> {
    pub id: Id,
    pub version: u64,
    pub json: &'a [u8],
}

#[derive(Deserialize)]
struct Header {
    metadata: HeaderMeta,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HeaderMeta {
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    name: String,
    #[serde(deserialize_with = "meta::version")]
    resource_version: u64,
    #[serde(default)]
    r#continue: String,
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    object: &'a RawValue,
}

/// One kind being watched.
pub(crate) struct Watch<'a, F> {
    runtime: &'a Runtime,
    resource: &'a Resource,
    /// A namespace, or if empty the whole cluster.
    part: &'a str,
    view: View,
    start: Start,
    handle: F,
    /// How far it has got; `None` while a list is due.
    version: Option<u64>,
    /// How many objects the list had, and have been added since.
    size: usize,
}

impl<'a, F: FnMut(Event)> Watch<'a, F> {
    pub fn new(
        runtime: &'a Runtime,
        resource: &'a Resource,
        part: &'a str,
        view: View,
        start: Start,
        handle: F,
    ) -> Self {
        Self { runtime, resource, part, view, start, handle, version: None, size: 0 }
    }

    /// Never returns. The kind may be missing, and may come and go.
    pub async fn run(mut self) {
        let mut restores = self.runtime.client.restores.subscribe();
        loop {
            // A watch from a version that the server has yet to reach would say nothing, and never fail.
            tokio::select! { biased; _ = restores.changed() => {}, () = self.stand_by_and_lead() => {} }
            (self.handle)(Event::Restored);
            self.version = None;
        }
    }

    /// Never returns.
    async fn stand_by_and_lead(&mut self) {
        let mut takeover = self.runtime.is_active.subscribe();
        if *takeover.borrow_and_update() {
            drop(takeover);
            return self.keep_up(None).await;
        }
        tokio::select! { () = self.keep_up(None) => {}, _ = takeover.changed() => {} }
        (self.handle)(Event::Doubted);
        // A new watch that the server ends in good order has brought every change.
        if self.size > QUICK_LIST && self.version.is_some() && self.follow(1).await.is_ok() {
            (self.handle)(Event::Confirmed);
            drop(takeover);
            return self.keep_up(None).await;
        }
        self.version = None;
        self.keep_up(Some(takeover)).await;
    }

    /// Tells of the changes after `version`, as far as the server still has them, for a second.
    pub async fn replay(mut self, version: u64) {
        self.version = Some(version);
        self.follow(1).await.ok();
    }

    /// Never returns. It drops `takeover` once the API server has said what there is, or refused to.
    async fn keep_up(&mut self, mut takeover: Option<Receiver<bool>>) {
        let mut crd_changes = self.runtime.crd_changes.subscribe();
        let (mut failures, mut has_warned, mut is_absent) = (0, false, false);
        loop {
            let (started, is_listing) = (Instant::now(), self.version.is_none());
            let outcome = if is_listing { self.list().await } else { self.follow(WATCH_SECONDS).await };
            let has_lasted = started.elapsed() > Duration::from_secs(1);
            if has_lasted {
                failures = 0;
            }
            let mut limit = Duration::from_secs(3);
            match outcome {
                Ok(()) if is_listing => {
                    (takeover, is_absent) = (None, false);
                    continue;
                }
                Ok(()) => {}
                Err(error) if error.code == 404 => {
                    self.report_none(false);
                    drop(takeover.take());
                    while !self.runtime.index.lock().crds.contains_key(&self.resource.crd()) {
                        crd_changes.changed().await.ok();
                        failures = 0;
                    }
                    // The definition is there but not yet served, or does not have this version.
                    limit = Duration::from_mins(1);
                }
                Err(error) if error.code == 403 => {
                    if !self.runtime.client.is_for_lack_of(self.part, &error).await {
                        if !std::mem::replace(&mut has_warned, true) {
                            warn!(%error, "watch is not allowed");
                        }
                        (self.handle)(Event::Refused(error));
                        is_absent = false;
                    } else if !std::mem::replace(&mut is_absent, true) {
                        self.report_none(true);
                    }
                    (self.version, takeover, limit) = (None, None, Duration::from_secs(10));
                }
                Err(error) if error.code == 410 => self.version = None,
                Err(error) if error.code == 429 => debug!(%error, "watch is throttled"),
                Err(error) => {
                    warn!(%error, "watch failed");
                    // The server is away, and may return with another history under the same versions.
                    if error.code == 0 && !has_lasted {
                        self.version = None;
                    }
                }
            }
            tokio::select! {
                () = sleep(backoff::delay(failures, Duration::from_millis(2), limit)) => {}
                _ = crd_changes.changed(), if self.version.is_none() => {}
            }
            failures += 1;
        }
    }

    fn report_none(&mut self, served: bool) {
        self.version = None;
        (self.handle)(Event::Restarted);
        (self.handle)(Event::Synced { served });
    }

    async fn list(&mut self) -> Result<(), ApiError> {
        let Self { runtime, resource, part, view, start, handle, version, size } = self;
        handle(Event::Restarted);
        *size = 0;
        let each = |json: &[u8]| {
            item(resource, json).into_iter().for_each(|item| handle(Event::Listed(item)));
            *size += 1;
            true
        };
        let collection = resource.collection(part);
        *version = Some(match start {
            Start::List => runtime.client.list(&collection, *view, each).await?,
            Start::Now => runtime.client.current_version(&collection).await?,
        });
        handle(Event::Synced { served: true });
        Ok(())
    }

    /// Follows the changes after its version, moving that along, until the server ends the watch.
    async fn follow(&mut self, seconds: u64) -> Result<(), ApiError> {
        let Self { runtime, resource, part, view, start, handle, version, size } = self;
        let from = version.unwrap_or_default();
        let query = format!("watch=1&allowWatchBookmarks=1&timeoutSeconds={seconds}&resourceVersion={from}");
        let path = format!("{}?{query}", resource.collection(part));
        let deadline = Duration::from_secs(seconds + 5);
        let call = Call { view: *view, deadline, ..Call::new(Method::GET, &path, None) };
        let read = async |body: Body| {
            let mut lines = body.into_data_stream().map_err(io::Error::other).into_async_read();
            loop {
                let mut line = Vec::new();
                if lines.read_until(b'\n', &mut line).await.map_err(|error| call.error(0, error))? == 0 {
                    return Ok(());
                }
                let Line { r#type, object } = call.decode(&line)?;
                let json = object.get().as_bytes();
                if r#type == "ERROR" {
                    let code = call.decode::<serde_json::Value>(json)?["code"].as_u64().unwrap_or_default();
                    return Err(call.refusal(code as u16, json));
                }
                let item = item(resource, json).ok_or_else(|| call.error(410, "an event has no version"))?;
                *version = Some(item.version);
                *size += usize::from(r#type == "ADDED" && matches!(start, Start::List));
                match r#type {
                    "ADDED" | "MODIFIED" => handle(Event::Changed(item)),
                    "DELETED" => handle(Event::Deleted(item)),
                    _ => {}
                }
            }
        };
        runtime.client.wait_to_send(&call).await;
        runtime.client.stream(&call, read).await
    }
}

/// Whether `id` lies in `part`, a namespace or if empty the whole cluster.
pub(crate) fn is_in(part: &str, id: &Id) -> bool {
    part.is_empty() || *id.namespace == *part
}

fn item<'a>(resource: &Resource, json: &'a [u8]) -> Option<Item<'a>> {
    let HeaderMeta { namespace, name, resource_version, .. } =
        serde_json::from_slice::<Header>(json).ok()?.metadata;
    Some(Item { id: resource.kind.id(&namespace, &name), version: resource_version, json })
}
