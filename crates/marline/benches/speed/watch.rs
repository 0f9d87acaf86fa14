//! Notes when changes to objects become visible.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use http::Request;
use kube::{Client, api::WatchEvent};
use marline_api::Json;
use tokio::{
    sync::mpsc::{UnboundedReceiver, unbounded_channel},
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::lab::{has_condition, name_of};

/// After this long without progress, a result is taken to be missing, not slow.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A task reads the events and notes their time, so it does not matter when they are asked for.
pub struct Watch {
    events: UnboundedReceiver<(Instant, kube::Result<WatchEvent<Json>>)>,
    _reader: JoinSet<()>,
}

/// Objects by name, and when the last of them was seen.
pub struct Seen {
    pub at: Instant,
    pub objects: BTreeMap<String, Json>,
}

struct Change {
    at: Instant,
    object: Json,
    is_deletion: bool,
}

impl Watch {
    /// Follows `collection` from now on.
    pub async fn open(client: &Client, collection: &str) -> Result<Self> {
        Self::select(client, collection, "").await
    }

    /// Follows the objects of `collection` that the field selector `fields` matches.
    pub async fn select(client: &Client, collection: &str, fields: &str) -> Result<Self> {
        let collection = format!("{collection}?fieldSelector={fields}");
        let first = Request::get(format!("{collection}&limit=1")).body(Vec::new())?;
        let list: Json = patiently(|| client.request(first.clone())).await?;
        let mut version =
            list["metadata"]["resourceVersion"].as_str().context("a list without a version")?.to_owned();
        let client = client.clone();
        let from = move |version: &str| {
            let request = Request::get(format!("{collection}&watch=true&resourceVersion={version}"));
            request.body(Vec::new()).expect("the path is valid")
        };
        let mut stream = Box::pin(patiently(|| client.request_events::<Json>(from(&version))).await?);
        // The watch has taken a connection, and the first timed request should not have to open another.
        client.apiserver_version().await?;

        let ((sender, events), mut reader) = (unbounded_channel(), JoinSet::new());
        reader.spawn(async move {
            loop {
                while let Some(event) = stream.next().await {
                    if let Ok(WatchEvent::Added(object) | WatchEvent::Modified(object)) = &event {
                        version =
                            object["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
                    }
                    sender.send((Instant::now(), event)).ok();
                }
                // The server ends a watch that falls behind.
                let Ok(resumed) = client.request_events(from(&version)).await else { return };
                stream = Box::pin(resumed);
            }
        });
        Ok(Self { events, _reader: reader })
    }

    /// Waits until `count` different objects have changed into a state that `is_right`.
    pub async fn until(&mut self, count: usize, is_right: impl Fn(&Json) -> bool) -> Result<Seen> {
        self.gather(count, |change| !change.is_deletion && is_right(&change.object)).await
    }

    /// Waits until `count` objects whose names start with `prefix` are Ready, and returns when they were.
    pub async fn ready(&mut self, count: usize, prefix: &str) -> Result<Instant> {
        let is_ready = |object: &Json| name_of(object).starts_with(prefix) && has_condition(object, "Ready");
        Ok(self.until(count, is_ready).await?.at)
    }

    /// Waits until `count` objects have been deleted, and returns when they were.
    pub async fn gone(&mut self, count: usize) -> Result<Instant> {
        Ok(self.gather(count, |change| change.is_deletion).await?.at)
    }

    /// Strikes each object from `missing` when it changes into a state that `is_right`, and returns when the last
    /// did. It waits for ever, and loses nothing if it is cancelled.
    pub async fn strike(
        &mut self,
        missing: &mut BTreeSet<String>,
        is_right: impl Fn(&Json) -> bool,
    ) -> Result<Instant> {
        loop {
            let Change { at, object, is_deletion } = self.next().await?;
            if !is_deletion && is_right(&object) && missing.remove(name_of(&object)) && missing.is_empty() {
                return Ok(at);
            }
        }
    }

    async fn gather(&mut self, count: usize, is_right: impl Fn(&Change) -> bool) -> Result<Seen> {
        let (mut objects, mut last_wrong) = (BTreeMap::new(), Json::Null);
        loop {
            let change = timeout(PATIENCE, self.next()).await.with_context(|| {
                let (right, status) = (objects.len(), &last_wrong["status"]);
                format!("only {right} of {count} came right; another's status is {status}")
            })??;
            if is_right(&change) {
                objects.insert(name_of(&change.object).to_owned(), change.object);
            } else {
                last_wrong = change.object;
            }
            if objects.len() == count {
                return Ok(Seen { at: change.at, objects });
            }
        }
    }

    async fn next(&mut self) -> Result<Change> {
        loop {
            let (at, event) = self.events.recv().await.context("the watch has ended")?;
            let (object, is_deletion) = match event? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, false),
                WatchEvent::Deleted(object) => (object, true),
                WatchEvent::Error(status) => bail!("the watch has failed: {}", status.message),
                WatchEvent::Bookmark(_) => continue,
            };
            return Ok(Change { at, object, is_deletion });
        }
    }
}

/// The API server throttles reads of a new kind until it has filled its cache.
async fn patiently<T, F: Future<Output = kube::Result<T>>>(request: impl Fn() -> F) -> kube::Result<T> {
    let start = Instant::now();
    loop {
        match request().await {
            Err(kube::Error::Api(status)) if status.code == 429 && start.elapsed() < PATIENCE => {
                sleep(Duration::from_millis(100)).await;
            }
            reply => return reply,
        }
    }
}
