//! Finds the outputs that a TemplatedSecret had under other names.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use marline_api::{meta::Meta, resource::Resource, status::READY, templated_secret::Spec};
use marline_refs::Id;
use marline_runtime::{Client, Failure, Object};
use parking_lot::Mutex;
use tokio::{sync::OnceCell, time::sleep};

use super::{FORMER_SECRETS, SECRET_NAME};

/// How long the list of a namespace serves all its objects, which tend to need it together.
const LISTING_LIFE: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Formers {
    listings: Arc<Mutex<HashMap<Arc<str>, Arc<Listing>>>>,
}

/// The Secrets of one namespace that may exist, by the UID of their controller.
#[derive(Default)]
struct Listing {
    secrets: Mutex<HashMap<String, BTreeSet<Id>>>,
    listed: OnceCell<()>,
}

impl Formers {
    /// Notes that a write of `output` has ended, well or not. That keeps a listing true.
    pub fn note(&self, object: &Object<Spec>, output: &Id) {
        if let Some(listing) = self.listings.lock().get(&output.namespace) {
            listing.add(&object.meta.uid, output.clone());
        }
    }

    /// Those that it may have besides `output`. The status names them all, unless a pass for another spec
    /// wrote one and did not get to say so.
    pub async fn of(
        &self,
        client: &Client,
        object: &Object<Spec>,
        output: &Id,
    ) -> Result<BTreeSet<Id>, Failure> {
        let (status, generation) = (&object.status, object.meta.generation);
        let named = status.get::<String>(SECRET_NAME).map(|name| Id::secret(&output.namespace, &name));
        let has_skipped_a_spec = generation > status.observed_generation.max(0) + 1;
        let has_failed_since = generation > 1 && !status.is(READY) && named.as_ref() != Some(output);
        let mut formers = BTreeSet::from_iter(named);
        let left: Vec<String> = status.get(FORMER_SECRETS).unwrap_or_default();
        formers.extend(left.iter().map(|name| Id::secret(&output.namespace, name)));
        if has_skipped_a_spec || has_failed_since {
            let listing = self.listing(&output.namespace);
            listing.listed.get_or_try_init(|| listing.fill(client, &output.namespace)).await?;
            formers.extend(listing.secrets.lock().get(&object.meta.uid).cloned().unwrap_or_default());
        }
        Ok(formers)
    }

    fn listing(&self, namespace: &Arc<str>) -> Arc<Listing> {
        let start = || {
            let (listings, namespace) = (self.listings.clone(), namespace.clone());
            tokio::spawn(async move {
                sleep(LISTING_LIFE).await;
                listings.lock().remove(&namespace);
            });
            Arc::default()
        };
        self.listings.lock().entry(namespace.clone()).or_insert_with(start).clone()
    }
}

impl Listing {
    fn add(&self, controller: &str, secret: Id) {
        self.secrets.lock().entry(controller.to_owned()).or_default().insert(secret);
    }

    async fn fill(&self, client: &Client, namespace: &str) -> Result<(), Failure> {
        let note = |secret: Meta| {
            secret.controller().inspect(|it| self.add(&it.uid, Id::secret(namespace, &secret.name)));
        };
        client.list_meta(&Resource::secrets().collection(namespace), note).await?;
        Ok(())
    }
}
