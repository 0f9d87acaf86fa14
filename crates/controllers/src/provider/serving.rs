//! A release whose kinds are being watched, and the change from one to the next.

use std::{
    collections::HashSet,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use marline_api::status::Reason;
use marline_managed::Family;
use marline_refs::{Id, Kind};
use marline_runtime::Failure;
use tokio::{sync::OnceCell, time::timeout};

use super::{Providers, release::Release};

const DEADLINE: Duration = Duration::from_mins(1);

pub struct Serving {
    pub release: Arc<Release>,
    pub family: Arc<Family>,
    /// The kinds whose CRDs are another controller's.
    foreign: HashSet<Kind>,
    working: OnceCell<()>,
}

impl Serving {
    /// Has its resources reconciled, unless they are already. Who owns what is read only now, since until
    /// this process led another was changing it.
    pub async fn work(&self) -> Result<(), Failure> {
        let start = async || in_time(self.family.catch_up()).await?.map(|()| self.family.run());
        self.working.get_or_try_init(start).await.copied()
    }
}

impl Providers {
    /// What serves the Provider `id`, if that is `release` without the `foreign` kinds.
    pub(super) fn serving_as(
        &self,
        id: &Id,
        release: &Arc<Release>,
        foreign: &HashSet<Kind>,
    ) -> Option<Arc<Serving>> {
        let serving = self.serving.lock().get(id).cloned();
        serving.filter(|serving| Arc::ptr_eq(&serving.release, release) && serving.foreign == *foreign)
    }

    /// Puts `release` in place of the running one.
    pub(super) async fn switch(
        &self,
        id: &Id,
        release: &Arc<Release>,
        foreign: &HashSet<Kind>,
    ) -> Result<(), Failure> {
        // Nothing is reconciled between the stop and the start, so the stop must not wait for a slow change.
        let running = self.serving.lock().get(id).cloned();
        if let Some(running) = running {
            running.family.lull().await;
        }
        self.stop(id).await;
        let driver = &release.driver;
        let family = Family::watch(
            &self.objects.runtime,
            driver.catalog.clone(),
            driver.driver.clone(),
            foreign,
            self.owners.clone(),
        );
        let serving =
            Serving { release: release.clone(), family, foreign: foreign.clone(), working: OnceCell::new() };
        let start = async {
            in_time(serving.family.served()).await?;
            if self.is_active.load(SeqCst) { serving.work().await } else { Ok(()) }
        };
        if let Err(failure) = start.await {
            serving.family.stop().await;
            return Err(failure);
        }
        self.serving.lock().insert(id.clone(), Arc::new(serving));
        Ok(())
    }

    pub(super) async fn stop(&self, id: &Id) {
        let serving = self.serving.lock().remove(id);
        if let Some(serving) = serving {
            serving.family.stop().await;
        }
    }
}

async fn in_time<T>(wait: impl Future<Output = T>) -> Result<T, Failure> {
    let late =
        |_| Failure::Transient(Reason::Waiting.because("the API server does not serve all its kinds yet"));
    timeout(DEADLINE, wait).await.map_err(late)
}
