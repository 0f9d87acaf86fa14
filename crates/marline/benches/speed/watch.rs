//! Notes when changes to objects become visible.

use std::{
    collections::BTreeMap,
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
    time::timeout,
};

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

impl Watch {
    /// Follows `collection` from now on.
    pub async fn open(client: &Client, collection: &str) -> Result<Self> {
        let list: Json =
            client.request(Request::get(format!("{collection}?limit=1")).body(Vec::new())?).await?;
        let mut version =
            list["metadata"]["resourceVersion"].as_str().context("a list without a version")?.to_owned();
        let (client, collection) = (client.clone(), collection.to_owned());
        let from = move |version: &str| {
            let request = Request::get(format!("{collection}?watch=true&resourceVersion={version}"));
            request.body(Vec::new()).expect("the path is valid")
        };
        let mut stream = Box::pin(client.request_events::<Json>(from(&version)).await?);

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
        let (mut objects, mut last_wrong) = (BTreeMap::new(), Json::Null);
        loop {
            let Ok(next) = timeout(PATIENCE, self.events.recv()).await else {
                bail!(
                    "only {} of {count} came right; another's status is {}",
                    objects.len(),
                    last_wrong["status"]
                );
            };
            let (at, event) = next.context("the watch has ended")?;
            match event? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) if is_right(&object) => {
                    objects.insert(object["metadata"]["name"].as_str().unwrap_or_default().into(), object);
                }
                WatchEvent::Added(object) | WatchEvent::Modified(object) => last_wrong = object,
                WatchEvent::Error(status) => bail!("the watch has failed: {}", status.message),
                WatchEvent::Deleted(_) | WatchEvent::Bookmark(_) => {}
            }
            if objects.len() == count {
                return Ok(Seen { at, objects });
            }
        }
    }

    /// Waits until `count` objects whose names start with `prefix` are Ready, and returns when they were.
    pub async fn ready(&mut self, count: usize, prefix: &str) -> Result<Instant> {
        let is_ready = |object: &Json| {
            let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
            object["metadata"]["name"].as_str().is_some_and(|name| name.starts_with(prefix))
                && conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
        };
        Ok(self.until(count, is_ready).await?.at)
    }
}
