//! Keeps the referenced Secrets and ConfigMaps current, and writes Secrets.
//!
//! No values are listed: a source is fetched when it is first needed, and the watch brings its changes with
//! their values, so a rotation costs no read. An event about anything else is dropped undecoded.

use std::sync::Arc;

use futures::future::join_all;
use http::Method;
use marline_api::{Json, names, resource::Resource, source::Source, status::Reason};
use marline_refs::{Access, Id, Kind};
use tokio::sync::watch;

use crate::{
    ApiError, Client, Failure, Runtime, View,
    client::Call,
    queue::Priority,
    vital,
    watch::{Event, Item, Start, Watch},
};

/// Whether the watch of a kind of source has started, or why it may not.
pub type Started = watch::Receiver<Option<Result<(), ApiError>>>;

impl Client {
    /// The Secret or ConfigMap `id` as the server has it now.
    pub async fn source(&self, id: &Id) -> Result<Option<Source>, ApiError> {
        let path = Resource::of_sources(&id.kind).path(id);
        let call = Call::new(Method::GET, &path, None);
        let json = if is_valid(id) { self.fetch(&call).await? } else { None };
        json.map(|json| Source::parse(&json).ok_or_else(|| call.error(0, "unreadable reply"))).transpose()
    }
}

impl Runtime {
    /// The source `id` as the server has it now, with its values. Out of reach there is none.
    pub async fn fetch(self: &Arc<Self>, id: &Id) -> Result<Option<Source>, ApiError> {
        if self.client.reach.excludes(id) {
            return Ok(None);
        }
        self.watch_sources(&id.kind, &id.namespace).await?;
        let ticket = self.index.lock().ticket(id);
        let source = self.client.source(id).await?;
        self.index.lock().fetched(id, ticket, source.clone());
        Ok(source)
    }

    /// What is known of the source `id`, which an edge must lead to. It has values only if it is read.
    pub async fn source(self: &Arc<Self>, id: &Id) -> Result<Option<Arc<Source>>, Failure> {
        let held = || self.index.lock().source(id).map(Option::<&_>::cloned);
        if let Some(source) = held() {
            return Ok(source);
        }
        let lock = self.index.lock().fetch_lock(id).ok_or(Failure::Stale)?;
        let _fetching = lock.lock().await;
        if held().is_none() {
            self.fetch(id).await?;
        }
        held().ok_or(Failure::Stale)
    }

    /// The sources that `all`, an id with no name at the end of an edge, stands for.
    pub async fn sources_in(self: &Arc<Self>, all: &Id) -> Result<Vec<Id>, Failure> {
        self.watch_sources(&all.kind, &all.namespace).await?;
        let lock = self.index.lock().fetch_lock(all).ok_or(Failure::Stale)?;
        let _listing = lock.lock().await;
        let (ticket, mut listed) = (self.index.lock().ticket(all), Vec::new());
        if self.index.lock().members(all).is_none() {
            let path = Resource::of_sources(&all.kind).collection(&all.namespace);
            self.client
                .list_meta(&path, |source| listed.push(all.kind.id(&all.namespace, &source.name)))
                .await?;
            self.index.lock().listed(all, ticket, listed);
        }
        self.index.lock().members(all).ok_or(Failure::Stale)
    }

    /// Creates, replaces or patches the Secret `id` for `writer`.
    pub async fn write_secret(
        self: &Arc<Self>,
        writer: &Id,
        verb: Method,
        id: &Id,
        body: &Json,
    ) -> Result<(), Failure> {
        if !is_valid(id) {
            return Err(Reason::InvalidInput.because(format_args!("{id} is not a valid name")).into());
        }
        self.client.reach.check(id)?;
        let secrets = Resource::secrets();
        let is_creation = verb == Method::POST;
        let path = if is_creation { secrets.collection(&id.namespace) } else { secrets.path(id) };
        let ticket = self.index.lock().writing(id, writer);
        let reply = self.client.write(verb, &path, body).await.map(|json| Source::parse(&json));
        let outcome = reply.as_ref().map(Option::is_some).map_err(Clone::clone);
        self.index.lock().written(id, ticket, reply.ok().flatten(), writer);
        match outcome {
            Ok(is_readable) => is_readable.then_some(()).ok_or(Failure::Stale),
            // The view was outdated. Mend it now, in case the watch is behind.
            Err(error) if error.code == 409 || (error.code == 404 && !is_creation) => {
                self.fetch(id).await?;
                Err(Failure::Stale)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Deletes `secret` unless it has changed since it was read.
    pub async fn delete_secret(&self, secret: &Source) -> Result<(), ApiError> {
        let meta = &secret.meta;
        let id = Id::secret(&meta.namespace, &meta.name);
        let (path, ticket) = (Resource::secrets().path(&id), self.index.lock().ticket(&id));
        let only_if =
            serde_json::json!({"uid": meta.uid, "resourceVersion": meta.resource_version.to_string()});
        match self.client.write(Method::DELETE, &path, &serde_json::json!({"preconditions": only_if})).await {
            Err(error) if error.code != 404 => return Err(error),
            // Should the watch be behind, writing the same again would be taken for needless.
            _ if meta.finalizers.is_empty() => self.index.lock().fetched(&id, ticket, None),
            _ => {}
        }
        Ok(())
    }

    /// Puts the objects of `kind` whose Secrets changed while nobody led ahead of the other start-up checks.
    /// Nothing depends on it but the order, since every object is checked.
    pub(crate) async fn hurry_missed_changes(&self, kind: &Kind) {
        let (Some(&version), secrets) = (self.client.handover.get(), Resource::secrets()) else { return };
        let hurry = |event: Event| {
            let Event::Changed(secret) = event else { return };
            let mut index = self.index.lock();
            let readers = Vec::from_iter(index.graph.consumers(Access::Reads, &secret.id).cloned());
            index.wake(readers.iter().filter(|id| id.kind == *kind), Priority::of_change(readers.len()));
        };
        let watch = |part| Watch::new(self, &secrets, part, View::Metadata, Start::Now, hurry);
        join_all(self.client.reach.parts(&secrets).into_iter().map(|part| watch(part).replay(version))).await;
    }

    /// Returns once changes to the sources of `kind` in `namespace` are followed, which they then are until
    /// the process ends. It fails while Marline has no right to follow them.
    pub(crate) async fn watch_sources(
        self: &Arc<Self>,
        kind: &Kind,
        namespace: &str,
    ) -> Result<(), ApiError> {
        let resource = Resource::of_sources(kind);
        let parts = self.client.reach.parts(&resource);
        let Some(part) = parts.into_iter().find(|part| ["", namespace].contains(part)) else { return Ok(()) };
        let start = || {
            let (sender, outcome) = watch::channel(None);
            tokio::spawn(vital(self.clone().follow(resource, part.to_owned(), sender)));
            outcome
        };
        let mut outcome = self.source_watches.lock().entry(kind.id(part, "")).or_insert_with(start).clone();
        let outcome = outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        outcome.unwrap_or(Ok(()))
    }

    async fn follow(
        self: Arc<Self>,
        resource: Resource,
        part: String,
        outcome: watch::Sender<Option<Result<(), ApiError>>>,
    ) {
        let handle = |event: Event| {
            let mut index = self.index.lock();
            if let Event::Changed(item) | Event::Deleted(item) = &event {
                index.note_member(&item.id, matches!(event, Event::Changed(_)));
            }
            if let Event::Changed(item) = &event
                && item.id.is_secret()
            {
                self.check_stray(&mut index, item);
            }
            match event {
                Event::Changed(Item { id, version, json }) if index.is_news(&id, version) => {
                    match Source::parse(json) {
                        Some(source) => index.changed(&id, version, Some(source)),
                        None => index.distrust(&resource.kind, &part),
                    }
                }
                Event::Deleted(Item { id, version, .. }) if index.is_news(&id, version) => {
                    index.changed(&id, version, None);
                }
                Event::Synced { .. } if outcome.send_replace(Some(Ok(()))).is_some() => {
                    index.distrust(&resource.kind, &part)
                }
                Event::Doubted | Event::Restored => index.distrust(&resource.kind, &part),
                Event::Refused(error) => drop(outcome.send_replace(Some(Err(error)))),
                _ => {}
            }
        };
        Watch::new(&self, &resource, &part, View::Whole, Start::Now, handle).run().await;
    }
}

/// Users write these names, and they end up in a request's path.
fn is_valid(id: &Id) -> bool {
    names::is_dns_label(&id.namespace) && names::is_dns_subdomain(&id.name)
}
