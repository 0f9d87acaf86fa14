//! Keeps the marks on each object as the ledger has its users.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    mem::take,
    time::Duration,
};

use futures::{StreamExt, stream};
use marline_api::{meta::Meta, resource::Resource, rule::Marks, status::Reason};
use marline_refs::{ALLOW_NAMESPACES, Id, Kind};
use marline_runtime::{ApiError, backoff};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};
use tracing::warn;

use super::{
    marked::{each_marked, set_marks},
    shared::Shared,
};

const CONCURRENCY: usize = 16;

#[derive(Default)]
pub struct Guard {
    /// The objects whose marks may be wrong.
    doubtful: Mutex<HashSet<Id>>,
    /// Where each kind lives that may have marks. Those have to go even when it is no longer watched.
    resources: Mutex<HashMap<Kind, Resource>>,
    changes: Notify,
    flushing: tokio::sync::Mutex<()>,
}

impl Guard {
    /// Notes that objects of `resource` may have marks.
    pub fn learn(&self, resource: &Resource) {
        self.resources.lock().insert(resource.kind.clone(), resource.clone());
    }

    /// Has the marks of `targets` checked soon.
    pub fn check(&self, targets: impl IntoIterator<Item = Id>) {
        for target in targets {
            self.doubtful.lock().insert(target);
            self.changes.notify_one();
        }
    }

    /// Never returns.
    pub async fn run(&self, shared: &Shared) {
        let (mut retries, mut marked) = (0, shared.runtime.marked_secrets());
        loop {
            let has_failures = !shared.ledger.lock().unmarked.is_empty();
            let retry = backoff::delay(retries, Duration::from_millis(100), Duration::from_secs(20));
            tokio::select! {
                () = self.changes.notified() => retries *= u32::from(has_failures),
                Ok(secret) = marked.recv() => {
                    self.review(shared, &Resource::secrets(), &secret);
                    continue;
                }
                () = sleep(retry), if has_failures => {
                    let failed: Vec<_> = shared.ledger.lock().unmarked.keys().cloned().collect();
                    self.check(failed);
                    retries += 1;
                }
            }
            self.flush(shared).await;
        }
    }

    /// Returns once each object that was to be checked has its marks, or the ledger says why not.
    pub async fn flush(&self, shared: &Shared) {
        let _flushing = self.flushing.lock().await;
        let targets = take(&mut *self.doubtful.lock());
        stream::iter(targets).for_each_concurrent(CONCURRENCY, |target| self.mark(shared, target)).await;
    }

    /// Mends the marks that no watch tells of: those whose users went while Marline was down, and copies.
    pub async fn sweep(&self, shared: &Shared) -> Result<(), ApiError> {
        each_marked(&shared.runtime.client, |resource, meta| self.review(shared, resource, meta)).await?;
        self.flush(shared).await;
        Ok(())
    }

    /// Has the object with that metadata checked, unless its marks are right.
    fn review(&self, shared: &Shared, resource: &Resource, meta: &Meta) {
        let target = resource.kind.id(&meta.namespace, &meta.name);
        if wanted(shared, &target, meta).patch(meta).is_some() {
            self.learn(resource);
            self.check([target]);
        }
    }

    async fn mark(&self, shared: &Shared, target: Id) {
        let path = if target.is_secret() {
            Resource::secrets().path(&target)
        } else {
            self.resources.lock()[&target.kind].path(&target)
        };
        let marked = set_marks(&shared.runtime.client, &path, |meta| wanted(shared, &target, meta)).await;
        let problem = marked
            .err()
            .map(|error| Reason::ReconcileError.because(error).within(format_args!("cannot mark {target}")));
        let mut ledger = shared.ledger.lock();
        let before = match &problem {
            Some(problem) => ledger.unmarked.insert(target.clone(), problem.clone()),
            None => ledger.unmarked.remove(&target),
        };
        if before != problem {
            let kinds: BTreeSet<_> = ledger.users(&target).map(|(user, _)| user.kind.clone()).collect();
            drop(ledger);
            problem.inspect(|problem| warn!("{problem}"));
            kinds.iter().for_each(|kind| shared.wake_rules(kind));
        }
    }
}

/// The marks that `target`, which has that metadata, should carry.
fn wanted(shared: &Shared, target: &Id, meta: &Meta) -> Marks {
    let unknown = shared.unknown(|spec| spec.protect);
    // The consent that a claim was made under may have been that of an earlier object of this name.
    let has_consent = |user: &Id| shared.runtime.permits(user, target, meta.annotation(ALLOW_NAMESPACES));
    let ledger = shared.ledger.lock();
    Marks::wanted(meta, ledger.users(target).filter(|(user, _)| has_consent(user)), |kind| {
        unknown.includes(kind)
    })
}
