//! Keeps rotations in order from the moment the operator starts, before any provider is loaded.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream};
use marline_api::resource::Resource;
use marline_refs::{Id, Kind};
use marline_runtime::{Failure, Runtime, backoff, crds};
use tokio::time::sleep;
use tracing::warn;

use crate::state;

/// Returns once it is known what each managed resource has confirmed.
pub async fn stand_in(runtime: &Arc<Runtime>) {
    for failures in 0.. {
        let Err(failure) = watch_kinds_in_use(runtime).await else { return };
        failure.problem().inspect(|problem| warn!("{problem}"));
        sleep(backoff::delay(failures, Duration::from_millis(100), Duration::from_secs(20))).await;
    }
}

async fn watch_kinds_in_use(runtime: &Arc<Runtime>) -> Result<(), Failure> {
    let mut kinds: BTreeMap<Kind, BTreeSet<Id>> = BTreeMap::new();
    let note = |object: Id, _: Vec<&str>| {
        kinds.entry(object.kind.clone()).or_default().insert(object.kind.id(&object.namespace, ""));
    };
    state::each(runtime, note).await?;
    let watch = |(kind, places): (Kind, BTreeSet<Id>)| async move {
        let is_ours =
            |resource: &_| runtime.crd(&Resource::crd(resource)).is_some_and(|crd| crds::is_ours(&crd));
        if let Some(resource) = runtime.client.discover(&kind).await?.filter(is_ours) {
            runtime.stand_in(resource, places).await;
        }
        Ok(())
    };
    stream::iter(kinds).map(watch).buffer_unordered(8).try_collect().await
}
