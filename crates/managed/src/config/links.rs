//! One warm connection for each config, opened when needed and replaced when its settings change.

use std::{collections::HashMap, sync::Arc, time::Duration};

use marline_api::{
    catalog::Catalog,
    config::Settings,
    form,
    status::{Problem, Reason},
};
use marline_refs::Id;
use marline_runtime::Failure;
use parking_lot::Mutex;
use tokio::{
    sync::OnceCell,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Driver,
    driver::{Connection, Fault, FaultClass},
    redact::redact,
};

/// Longer than the default poll interval, so that a config in ordinary use stays warm.
const IDLE_LIMIT: Duration = Duration::from_mins(15);
/// How long a failure to connect stands for all of a config's users.
const FAILURE_LIFE: Duration = Duration::from_secs(2);
const READ_DEADLINE: Duration = Duration::from_mins(5);

pub struct Links {
    driver: Arc<dyn Driver>,
    catalog: Arc<Catalog>,
    links: Mutex<HashMap<Id, (Arc<Link>, Instant)>>,
}

/// A connection, and the settings it was opened with.
pub struct Link {
    pub settings: Settings,
    /// Cancelled when the config has other settings.
    pub retired: CancellationToken,
    /// Held while one resource stores the settings for the deletions of all.
    pub keeping: tokio::sync::Mutex<()>,
    /// Held while one resource polls for all.
    pub sweeping: tokio::sync::Mutex<()>,
    connection: OnceCell<Result<Box<dyn Connection>, (Fault, Instant)>>,
}

impl Links {
    pub fn new(driver: Arc<dyn Driver>, catalog: Arc<Catalog>) -> Self {
        Self { driver, catalog, links: Mutex::default() }
    }

    /// The link of `config` with those `settings`. It may not be connected yet.
    pub fn get(&self, config: &Id, settings: Settings) -> Arc<Link> {
        self.review(config, Some(&settings));
        let mut links = self.links.lock();
        let (link, used) =
            links.entry(config.clone()).or_insert_with(|| (Arc::new(Link::new(settings)), Instant::now()));
        *used = Instant::now();
        link.clone()
    }

    /// The connection of `link`, opened if this is its first use.
    pub async fn connect<'a>(&self, config: &Id, link: &'a Link) -> Result<&'a dyn Connection, Failure> {
        let connect = async || {
            link.read(self.driver.connect(&link.settings)).await.map_err(|fault| (fault, Instant::now()))
        };
        match link.connection.get_or_init(connect).await {
            Ok(connection) => Ok(&**connection),
            Err(_) if link.retired.is_cancelled() => Err(Failure::Stale),
            Err((fault, _)) => {
                let cause = self.describe(fault, &link.settings);
                let problem =
                    Reason::ReconcileError.because(format_args!("connect failed: {config}: {cause}"));
                Err(Failure::Transient(problem.during("CannotConnectToProvider")))
            }
        }
    }

    /// Fails if the driver can tell from `settings` alone that they are of no use.
    pub fn check(&self, settings: &Settings) -> Result<(), Problem> {
        self.driver
            .check(settings)
            .map_err(|fault| Reason::InvalidInput.because(self.describe(&fault, settings)))
    }

    fn describe(&self, fault: &Fault, settings: &Settings) -> String {
        let fields = &self.catalog.settings;
        let message = redact(&fault.message, &settings.secrets(fields));
        match form::spell("", fields, &fault.path).strip_prefix('.') {
            Some(setting) => format!("the setting {setting}: {message}"),
            None => message,
        }
    }

    /// Drops the link of `config` if it is dead, idle, or has other settings than the `current` ones.
    pub fn review(&self, config: &Id, current: Option<&Settings>) {
        let mut links = self.links.lock();
        let Some((link, used)) = links.get(config) else { return };
        let is_outdated = current.is_some_and(|settings| *settings != link.settings);
        let is_dead = match link.connection.get() {
            Some(Ok(connection)) => !connection.is_alive(),
            Some(Err((_, failed))) => failed.elapsed() > FAILURE_LIFE,
            None => false,
        };
        if is_outdated {
            link.retired.cancel();
        }
        // Whoever still holds the link can finish with it.
        if is_outdated || is_dead || (current.is_none() && used.elapsed() > IDLE_LIMIT) {
            links.remove(config);
        }
    }

    pub fn remove(&self, config: &Id) {
        self.links.lock().remove(config);
    }

    pub fn clear(&self) {
        self.links.lock().clear();
    }
}

impl Link {
    /// A link that is not connected yet.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            retired: CancellationToken::new(),
            keeping: ().into(),
            sweeping: ().into(),
            connection: OnceCell::new(),
        }
    }

    /// What the outside system calls itself, once connected.
    pub fn endpoint(&self) -> Option<&str> {
        self.connection.get()?.as_ref().ok()?.endpoint()
    }

    /// Runs a call that changes nothing. It is given up once the config has other settings, so that
    /// mending a wrong address takes effect without waiting for a time-out.
    pub async fn read<T>(&self, call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        match self.retired.run_until_cancelled(timeout(READ_DEADLINE, call)).await {
            Some(Ok(result)) => result,
            Some(Err(_)) => {
                Err(FaultClass::Failed.because(format_args!("no answer within {READ_DEADLINE:?}")))
            }
            None => Err(FaultClass::Failed.because("the config has changed")),
        }
    }
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;
    use marline_api::{mapping::Mapping, provider};

    use super::*;

    struct Unreachable;

    #[async_trait]
    impl Driver for Unreachable {
        async fn connect(&self, _: &Settings) -> Result<Box<dyn Connection>, Fault> {
            Err(FaultClass::Failed.because("unreachable"))
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_link_is_shared_until_it_is_idle_has_failed_or_is_outdated() {
        let catalog = Catalog::of_configs(provider::Spec::default(), Mapping::default());
        let (links, config) = (Links::new(Arc::new(Unreachable), Arc::new(catalog)), Id::secret("a", "b"));
        let get = || links.get(&config, Settings::default());
        let first = get();
        for (pause, is_kept) in [(IDLE_LIMIT, true), (IDLE_LIMIT * 2, false)] {
            tokio::time::advance(pause).await;
            links.review(&config, None);
            assert_eq!(Arc::ptr_eq(&first, &get()), is_kept);
        }

        let failed = get();
        assert!(links.connect(&config, &failed).await.is_err() && Arc::ptr_eq(&failed, &get()));
        tokio::time::advance(FAILURE_LIFE * 2).await;
        let outdated = get();
        assert!(!Arc::ptr_eq(&failed, &outdated));

        links.review(
            &config,
            Some(&Settings { from_credentials: ["x".into()].into(), ..Settings::default() }),
        );
        let hanging = outdated.read(std::future::pending::<Result<(), _>>());
        assert!(hanging.await.is_err_and(|fault| fault.message == "the config has changed"));
    }
}
