//! Lists consumers, as widely as the caller's rights allow.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use marline_api::{
    resource::{Resource, Scope},
    workload,
};
use marline_runtime::View;

use super::{CONCURRENCY, FEW, Survey, allowed};
use crate::dependants::{Consumer, consumer::Reader};

/// The consumers of one kind in one namespace, or in all.
pub struct Listing {
    pub collection: String,
    pub consumers: Vec<Consumer>,
    /// Where the caller may not look, and for what.
    pub refusal: Option<(String, String)>,
    /// The kind, if it is one for [`Survey::unlisted`].
    pub unlisted: Option<String>,
}

impl Survey {
    /// All that runs pods in `namespaces`.
    pub(super) async fn list_pods(&self, namespaces: BTreeSet<&str>) -> Result<Vec<Listing>> {
        let others = [("batch/v1", "CronJob"), ("batch/v1", "Job"), ("v1", "Pod")];
        let (mut kinds, mut listings) = (Vec::from(workload::resources()), Vec::new());
        kinds.extend(others.map(|(api_version, kind)| Resource::new(api_version, kind, Scope::Namespaced)));
        if namespaces.len() > FEW {
            listings = self.list(kinds.iter().map(|kind| (kind, &Reader::Pods, ""))).await?;
            // The caller may still have the right in each namespace.
            listings.retain(|listing| listing.refusal.is_none());
            kinds.retain(|kind| listings.iter().all(|listing| listing.collection != kind.collection("")));
        }
        let each =
            namespaces.into_iter().flat_map(|it| kinds.iter().map(move |kind| (kind, &Reader::Pods, it)));
        listings.extend(self.list(each).await?);
        Ok(listings)
    }

    /// Each kind in its namespace, or if that is empty in all.
    pub(super) async fn list<'a>(
        &self,
        kinds: impl IntoIterator<Item = (&'a Resource, &'a Reader, &'a str)>,
    ) -> Result<Vec<Listing>> {
        let list = async |(resource, reader, namespace): (&Resource, &Reader, &str)| {
            let (collection, mut consumers, mut refusal) = (resource.collection(namespace), Vec::new(), None);
            let mut places = vec![(
                namespace,
                if namespace.is_empty() { String::new() } else { format!(" in {namespace}") },
            )];
            if namespace.is_empty() && resource.scope == Scope::Namespaced {
                places = vec![("", format!(" outside {}", self.namespace)), (&self.namespace, String::new())];
            }
            places.retain(|_| self.barren.as_ref().is_none_or(|barren| !barren.contains(&collection)));
            let is_awaited = matches!(reader, Reader::Template | Reader::Managed(..))
                || workload::resources().contains(resource);
            let mut unlisted = None;
            for (namespace, place) in places {
                let note = |json: &[u8]| {
                    consumers.extend(reader.read(resource, json));
                    false
                };
                if allowed(self.client.any(&resource.collection(namespace), View::Whole, note).await)?
                    .is_some()
                {
                    break;
                }
                refusal = Some((place, resource.kind.name.to_string()));
                unlisted =
                    (is_awaited && namespace == self.namespace).then(|| resource.kind.name.to_string());
            }
            anyhow::Ok(Listing { collection, consumers, refusal, unlisted })
        };
        stream::iter(kinds).map(list).buffered(CONCURRENCY).try_collect().await
    }
}
