//! Lists a kind in pages, then follows its changes, for as long as it is polled.

use std::{io, time::Duration};

use futures::{AsyncBufReadExt, TryStreamExt};
use http::Method;
use http_body_util::BodyExt;
use kube::client::Body;
use marline_api::{meta, resource::Resource};
use marline_refs::Id;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep};
use tracing::{debug, warn};

use crate::{ApiError, Client, Runtime, backoff, client::Call};

/// Small, because even metadata can hold a whole object in an annotation.
const PAGE: usize = 100;
/// The server ends each watch after this long, so one that lasts longer has gone silent.
const WATCH_SECONDS: u64 = 30;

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
struct Page<'a> {
    metadata: HeaderMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    object: &'a RawValue,
}

impl Client {
    /// Hands `each` the JSON of every object at `path`, as the server has them now, until it returns
    /// `false`. Returns the list's version.
    pub async fn list(
        &self,
        path: &str,
        view: View,
        mut each: impl FnMut(&[u8]) -> bool,
    ) -> Result<u64, ApiError> {
        let view = if view == View::Whole { view } else { View::MetadataList };
        let joint = if path.contains('?') { '&' } else { '?' };
        let mut token = String::new();
        loop {
            let path = format!(
                "{path}{joint}limit={PAGE}&continue={}",
                utf8_percent_encode(&token, NON_ALPHANUMERIC)
            );
            let call = Call { view, ..Call::new(Method::GET, &path, None) };
            let json = self.send(&call).await?;
            let Page { metadata, items } = call.decode(&json)?;
            if !items.into_iter().flatten().all(|item| each(item.get().as_bytes()))
                || metadata.r#continue.is_empty()
            {
                return Ok(metadata.resource_version);
            }
            token = metadata.r#continue;
        }
    }

    /// Whether any object at `path` is `wanted`, as the server has them now. A missing kind has none.
    pub async fn any(
        &self,
        path: &str,
        view: View,
        mut wanted: impl FnMut(&[u8]) -> bool,
    ) -> Result<bool, ApiError> {
        let mut found = false;
        let until_found = |json: &[u8]| {
            found = wanted(json);
            !found
        };
        match self.list(path, view, until_found).await {
            Err(error) if error.code != 404 => Err(error),
            _ => Ok(found),
        }
    }

    async fn current_version(&self, resource: &Resource) -> Result<u64, ApiError> {
        let path = format!("{}?limit=1", resource.collection(""));
        let call = Call { view: View::MetadataList, ..Call::new(Method::GET, &path, None) };
        Ok(call.decode::<Header>(&self.send(&call).await?)?.metadata.resource_version)
    }
}

/// One kind being watched.
pub(crate) struct Watch<'a, F> {
    pub runtime: &'a Runtime,
    pub resource: &'a Resource,
    pub view: View,
    pub start: Start,
    pub handle: F,
}

impl<F: FnMut(Event)> Watch<'_, F> {
    /// Never returns. The kind may be missing, and may come and go.
    pub async fn run(mut self) {
        let mut crd_changes = self.runtime.crd_changes.subscribe();
        let mut version = None;
        let (mut failures, mut has_warned) = (0, false);
        loop {
            let started = Instant::now();
            let outcome = match &mut version {
                Some(version) => self.follow(version).await,
                None => match self.list().await {
                    Ok(listed) => {
                        version = Some(listed);
                        continue;
                    }
                    Err(error) => Err(error),
                },
            };
            if started.elapsed() > Duration::from_secs(1) {
                failures = 0;
            }
            let mut limit = Duration::from_secs(3);
            match outcome {
                Ok(()) => {}
                Err(error) if error.code == 404 => {
                    version = None;
                    (self.handle)(Event::Restarted);
                    (self.handle)(Event::Synced { served: false });
                    while !self.runtime.index.lock().crds.contains_key(&self.resource.crd()) {
                        crd_changes.changed().await.ok();
                        failures = 0;
                    }
                    // The definition is there but not yet served, or does not have this version.
                    limit = Duration::from_mins(1);
                }
                Err(error) if error.code == 403 => {
                    if !std::mem::replace(&mut has_warned, true) {
                        warn!(%error, "watch is not allowed");
                    }
                    (version, limit) = (None, Duration::from_secs(10));
                    (self.handle)(Event::Refused(error));
                }
                Err(error) if error.code == 410 => version = None,
                Err(error) if error.code == 429 => debug!(%error, "watch is throttled"),
                Err(error) => warn!(%error, "watch failed"),
            }
            tokio::select! {
                () = sleep(backoff::delay(failures, Duration::from_millis(2), limit)) => {}
                _ = crd_changes.changed(), if version.is_none() => {}
            }
            failures += 1;
        }
    }

    async fn list(&mut self) -> Result<u64, ApiError> {
        let Self { runtime, resource, view, start, handle } = self;
        handle(Event::Restarted);
        let each = |json: &[u8]| {
            item(resource, json).into_iter().for_each(|item| handle(Event::Listed(item)));
            true
        };
        let version = match start {
            Start::List => runtime.client.list(&resource.collection(""), *view, each).await?,
            Start::Now => runtime.client.current_version(resource).await?,
        };
        handle(Event::Synced { served: true });
        Ok(version)
    }

    /// Follows the changes after `version`, moving it along, until the server ends the watch.
    async fn follow(&mut self, version: &mut u64) -> Result<(), ApiError> {
        let Self { runtime, resource, view, handle, .. } = self;
        let query =
            format!("watch=1&allowWatchBookmarks=1&timeoutSeconds={WATCH_SECONDS}&resourceVersion={version}");
        let path = format!("{}?{query}", resource.collection(""));
        let deadline = Duration::from_secs(WATCH_SECONDS + 5);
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
                *version = item.version;
                match r#type {
                    "ADDED" | "MODIFIED" => handle(Event::Changed(item)),
                    "DELETED" => handle(Event::Deleted(item)),
                    _ => {}
                }
            }
        };
        runtime.client.stream(&call, read).await
    }
}

fn item<'a>(resource: &Resource, json: &'a [u8]) -> Option<Item<'a>> {
    let HeaderMeta { namespace, name, resource_version, .. } =
        serde_json::from_slice::<Header>(json).ok()?.metadata;
    Some(Item { id: resource.kind.id(&namespace, &name), version: resource_version, json })
}
