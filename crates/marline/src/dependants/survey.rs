//! Reads the graph from the API server, and notes what the caller may not see.

mod listing;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use marline_api::{Json, names, resource::Resource, rule, source::Source, templated_secret};
use marline_kong::KongKind;
use marline_refs::{Id, Kind};
use marline_runtime::{ApiError, Client, Object, View};

use self::listing::Listing;
use super::{Consumer, Dependants, Role, Sight, consumer::Reader};

/// Requests at once.
const CONCURRENCY: usize = 16;
/// With more namespaces than this, or more sources in one, a list of all is quicker than asking for each.
const FEW: usize = 50;

/// A way to read the graph around one source or one namespace, again and again.
pub struct Survey {
    pub client: Client,
    pub root: Option<Id>,
    pub namespace: String,
    /// The kinds whose objects may read from any namespace.
    kinds: Vec<(Resource, Reader)>,
    /// The collections that held no dependant at the first look. Later looks leave them out.
    barren: Option<HashSet<String>>,
    /// The kinds that the caller may not list, by where.
    refused: BTreeMap<String, BTreeSet<String>>,
    /// Those of them that are waited for, and hidden even in the survey's own namespace.
    unlisted: BTreeSet<String>,
}

impl Survey {
    /// Finds out which kinds there are to look at.
    pub async fn plan(client: Client, namespace: String, root: Option<Id>) -> Result<Self> {
        let (mut served, kong, ruled) = tokio::try_join!(
            client.discover_category("marline"),
            client.discover(KongKind::Plugin.kind()),
            ruled_kinds(&client),
        )?;
        served.retain(|it| &*it.kind.group != "marline.dev" && it.kind != templated_secret::resource().kind);
        let configs: Vec<Resource> =
            served.iter().filter(|it| it.kind.name.ends_with("ProviderConfig")).cloned().collect();
        let mut kinds = vec![(templated_secret::resource(), Reader::Template)];
        kinds.extend(served.into_iter().map(|it| (it.clone(), Reader::of_provider(&it.kind, &configs))));
        if kong.is_some() {
            let kong = [KongKind::Plugin, KongKind::ClusterPlugin, KongKind::Consumer];
            kinds.extend(kong.map(|kind| (kind.resource().clone(), Reader::Kong(kind))));
        }
        let mut refused = BTreeMap::new();
        match ruled {
            Some(ruled) => kinds.extend(ruled),
            None => _ = refused.insert(String::new(), [rule::resource().kind.name.to_string()].into()),
        }
        Ok(Self { client, root, namespace, kinds, barren: None, refused, unlisted: BTreeSet::new() })
    }

    /// The graph as it is now.
    pub async fn take(&mut self) -> Result<Dependants> {
        let mut listings =
            self.list(self.kinds.iter().map(|(resource, reader)| (resource, reader, ""))).await?;

        // Pods read from their own namespace only, and routes matter only below a plugin.
        let so_far = self.reach(&listings);
        let namespaces: BTreeSet<&str> =
            so_far.iter().filter(|id| is_source(id)).map(|id| &*id.namespace).collect();
        let namespaces =
            namespaces.into_iter().chain([&*self.namespace]).filter(|it| names::is_dns_label(it));
        listings.extend(self.list_pods(namespaces.collect()).await?);
        if so_far.iter().any(|id| KongKind::of(&id.kind).is_some_and(KongKind::is_plugin)) {
            let routes = [KongKind::Ingress, KongKind::Service, KongKind::HttpRoute]
                .map(|it| (it.resource(), Reader::Kong(it)));
            listings
                .extend(self.list(routes.iter().map(|(resource, reader)| (*resource, reader, ""))).await?);
        }

        let reached = self.reach(&listings);
        let (mut dependants, mut barren) = (Dependants::default(), HashSet::new());
        for Listing { collection, mut consumers, refusal, unlisted } in listings {
            self.unlisted.extend(unlisted);
            consumers.retain(|consumer| reached.contains(&consumer.id));
            barren.extend(consumers.is_empty().then_some(collection));
            refusal.map(|(place, kind)| self.refused.entry(place).or_default().insert(kind));
            // A rule may cover a kind that Marline knows better.
            consumers
                .retain(|it| !(matches!(it.role, Role::Other) && dependants.consumers.contains_key(&it.id)));
            dependants
                .consumers
                .extend(consumers.into_iter().map(|consumer| (consumer.id.clone(), consumer)));
        }
        self.barren.get_or_insert(barren);
        dependants.unlisted = self.unlisted.clone();
        for (above, below) in
            dependants.consumers.values().flat_map(edges).filter(|(above, _)| reached.contains(above))
        {
            dependants.below.entry(above.clone()).or_default().insert(below.clone());
        }
        dependants.sources = self.sources(reached.into_iter().filter(is_source).collect()).await?;

        for (place, kinds) in &self.refused {
            let kinds = Vec::from_iter(kinds.iter().map(String::as_str)).join(", ");
            dependants.hidden.insert(format!("you may not list {kinds}{place}"));
        }
        let unread = dependants.sources.iter().filter(|(_, sight)| matches!(sight, Sight::Hidden));
        dependants.hidden.extend(
            unread.map(|(id, _)| format!("you may not read some {}s in {}", id.kind.name, id.namespace)),
        );
        Ok(dependants)
    }

    /// All that is downstream of the root. Without a root, of anything in the namespace, and what that reads.
    fn reach(&self, listings: &[Listing]) -> HashSet<Id> {
        let consumers = || listings.iter().flat_map(|listing| &listing.consumers);
        let mut below: BTreeMap<&Id, Vec<&Id>> = BTreeMap::new();
        consumers().flat_map(edges).for_each(|(above, other)| below.entry(above).or_default().push(other));

        let is_inside = |id: &Id| self.root.is_none() && *id.namespace == *self.namespace;
        let inside =
            || consumers().filter(|it| is_inside(&it.id) && (!it.reads.is_empty() || it.condition.is_some()));
        let mut pending: Vec<&Id> = self.root.iter().chain(inside().map(|consumer| &consumer.id)).collect();
        pending.extend(below.keys().filter(|id| is_inside(id) && is_source(id)));
        let mut reached = HashSet::new();
        while let Some(id) = pending.pop() {
            if reached.insert(id.clone()) {
                pending.extend(below.get(id).into_iter().flatten());
            }
        }
        reached.extend(inside().flat_map(|consumer| &consumer.reads).map(|read| read.source.clone()));
        reached
    }

    /// Those sources, as they are now.
    pub async fn sources(&self, ids: BTreeSet<Id>) -> Result<BTreeMap<Id, Sight>> {
        let (mut sights, mut single) = (BTreeMap::new(), Vec::new());
        for group in Vec::from_iter(&ids).chunk_by(|a, b| (&a.kind, &a.namespace) == (&b.kind, &b.namespace))
        {
            let (kind, namespace) = (&group[0].kind, &group[0].namespace);
            let note = |json: &[u8]| {
                let source =
                    Source::parse(json).map(|source| (kind.id(namespace, &source.meta.name), source));
                sights.extend(
                    source.filter(|(id, _)| ids.contains(id)).map(|(id, it)| (id, Sight::Seen(Arc::new(it)))),
                );
                false
            };
            let is_listed = group.len() > FEW
                && names::is_dns_label(namespace)
                && allowed(
                    self.client
                        .any(&Resource::of_sources(kind).collection(namespace), View::Whole, note)
                        .await,
                )?
                .is_some();
            if is_listed {
                group.iter().for_each(|id| _ = sights.entry((*id).clone()).or_insert(Sight::Missing));
            } else {
                single.extend(group);
            }
        }
        let fetches =
            stream::iter(single).map(async |id: &Id| anyhow::Ok((id.clone(), self.source(id).await?)));
        sights.extend(fetches.buffer_unordered(CONCURRENCY).try_collect::<Vec<_>>().await?);
        Ok(sights)
    }

    /// The source `id`, as it is now.
    pub async fn source(&self, id: &Id) -> Result<Sight> {
        Ok(match allowed(self.client.source(id).await)? {
            Some(Some(source)) => Sight::Seen(Arc::new(source)),
            Some(None) => Sight::Missing,
            None => Sight::Hidden,
        })
    }
}

/// The kinds that ReferenceRules cover, unless the caller may not list those.
async fn ruled_kinds(client: &Client) -> Result<Option<Vec<(Resource, Reader)>>, ApiError> {
    let (resource, mut rules, mut kinds) = (rule::resource(), Vec::new(), Vec::new());
    let note = |json: &[u8]| {
        rules.extend(Object::<rule::Spec>::parse(&resource, json).and_then(|rule| rule.spec.ok()));
        false
    };
    let listed = allowed(client.any(&resource.collection(""), View::Whole, note).await)?;
    // A source is judged as one, whatever a rule says of it.
    for rule in rules.into_iter().filter(|rule| !is_source(&rule.target.id("", ""))) {
        let Some(target) = client.discover(&rule.target).await? else { continue };
        let crd = client.get::<Json>(&Resource::crds().path(&target.crd()), View::Whole).await;
        kinds.push((target, Reader::Other(rule.paths(allowed(crd)?.flatten().as_ref()))));
    }
    Ok(listed.map(|_| kinds))
}

/// The edges at either end of `consumer`, each from what is depended on to what depends on it.
fn edges(consumer: &Consumer) -> impl Iterator<Item = (&Id, &Id)> {
    let above = consumer
        .reads
        .iter()
        .chain(consumer.read_at_creation())
        .map(|read| &read.source)
        .chain(&consumer.uses);
    above
        .map(|above| (above, &consumer.id))
        .chain(consumer.writes.iter().map(|output| (&consumer.id, output)))
}

fn is_source(id: &Id) -> bool {
    id.is_secret() || id.kind == *Kind::config_map()
}

/// The reply, or nothing if the caller lacks the right to it.
pub fn allowed<T>(reply: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match reply {
        Err(error) if error.code == 403 => Ok(None),
        reply => reply.map(Some),
    }
}
