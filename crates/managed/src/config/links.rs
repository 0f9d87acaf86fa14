//! One warm link for each config: opened when needed, and renewed when it is old, failing or outdated.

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
use tokio::time::{Instant, timeout};

use super::link::{FAILURE_LIFE, Link};
use crate::{
    Driver,
    driver::{Connection, Fault},
    redact::redact,
};

/// Longer than the default poll interval, so that a config in ordinary use stays warm.
const IDLE_LIMIT: Duration = Duration::from_mins(15);
/// A provider logs in when it starts, and few log in again when that expires.
const AGE_LIMIT: Duration = Duration::from_mins(30);
/// A link through which a call has failed is renewed at this age. That doubles while renewing does not help.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
const LAST_PATIENCE: Duration = Duration::from_mins(2);
const CHECK_LIMIT: Duration = Duration::from_secs(8);

pub struct Links {
    driver: Arc<dyn Driver>,
    catalog: Arc<Catalog>,
    entries: Mutex<HashMap<Id, Entry>>,
    /// Has a config reconciled, since its [fault](Self::fault) has changed.
    wake: Box<dyn Fn(&Id) + Send + Sync>,
}

/// What is known of a config while its settings stay the same.
struct Entry {
    link: Arc<Link>,
    used: Instant,
    /// Whether a call through the link has failed, which an expired login might explain.
    is_suspect: bool,
    /// The resource whose call that was. Its next success shows that renewing has helped.
    accuser: Option<Id>,
    patience: Duration,
    fault: Option<Problem>,
}

impl Links {
    pub fn new(
        driver: Arc<dyn Driver>,
        catalog: Arc<Catalog>,
        wake: impl Fn(&Id) + Send + Sync + 'static,
    ) -> Self {
        Self { driver, catalog, entries: Mutex::default(), wake: Box::new(wake) }
    }

    /// The link of `config` with those `settings`. It may not be connected yet.
    pub fn get(&self, config: &Id, settings: Settings) -> Arc<Link> {
        self.review(config, Some(&settings));
        let mut entries = self.entries.lock();
        let entry = entries.entry(config.clone()).or_insert_with(|| Entry::new(settings));
        entry.used = Instant::now();
        entry.link.clone()
    }

    /// The connection of `link`, opened if this is its first use.
    pub async fn connect<'a>(&self, config: &Id, link: &'a Link) -> Result<&'a dyn Connection, Failure> {
        match link.open(&*self.driver).await {
            Ok(connection) => Ok(connection),
            Err(_) if link.retired.is_cancelled() => Err(Failure::Stale),
            Err(fault) => {
                let cause = self.describe(fault, &link.settings);
                self.set_fault(config, link, Some(&cause));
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

    /// Why the present settings of `config` did not work when they were last tried.
    pub fn fault(&self, config: &Id) -> Option<Problem> {
        self.entries.lock().get(config)?.fault.clone()
    }

    /// Notes that a call of `user` through `link` has failed, and finds out whether the config is at fault.
    pub async fn note_failure(&self, config: &Id, link: &Link, user: &Id) {
        if let Some(entry) = self.entries.lock().get_mut(config)
            && std::ptr::eq(&*entry.link, link)
        {
            (entry.is_suspect, entry.accuser) = (true, Some(user.clone()));
        }
        // One check stands for all the calls that fail together.
        let (Some(connection), Ok(mut checked)) = (link.connection(), link.checked.try_lock()) else {
            return;
        };
        if link.is_dead() || checked.is_some_and(|at| at.elapsed() < FAILURE_LIFE) {
            return;
        }
        let cause = match timeout(CHECK_LIMIT, connection.check()).await {
            Ok(verdict) => verdict.err().map(|fault| self.describe(&fault, &link.settings)),
            Err(_) => Some(format!("no answer within {CHECK_LIMIT:?}")),
        };
        *checked = Some(Instant::now());
        self.set_fault(config, link, cause.as_deref());
    }

    /// Notes that the outside system has answered all the calls of `user` through `link`.
    pub fn note_success(&self, config: &Id, link: &Link, user: &Id) {
        if let Some(entry) = self.entries.lock().get_mut(config)
            && entry.accuser.as_ref() == Some(user)
        {
            (entry.is_suspect, entry.accuser, entry.patience) = (false, None, FIRST_PATIENCE);
        }
        self.set_fault(config, link, None);
    }

    /// Renews the link of `config` if that is due, and forgets it if its settings are not the `current` ones.
    /// Whoever still holds the former link can finish with it.
    pub fn review(&self, config: &Id, current: Option<&Settings>) {
        let mut entries = self.entries.lock();
        let Some(entry) = entries.get_mut(config) else { return };
        if current.is_some_and(|settings| *settings != entry.link.settings) {
            entry.link.retired.cancel();
            entries.remove(config);
            return;
        }
        let Some(age) = entry.link.age() else { return };
        let is_idle = current.is_none() && entry.used.elapsed() > IDLE_LIMIT;
        if entry.is_suspect && age > entry.patience {
            entry.patience = LAST_PATIENCE.min(entry.patience * 2);
            entry.renew();
        } else if entry.link.is_dead() || is_idle || age > AGE_LIMIT {
            entry.renew();
        }
    }

    /// Closes the connection of `config`, which has no users.
    pub fn close(&self, config: &Id) {
        if let Some(entry) = self.entries.lock().get_mut(config) {
            entry.renew();
        }
    }

    pub fn remove(&self, config: &Id) {
        self.entries.lock().remove(config);
    }

    pub fn clear(&self) {
        self.entries.lock().clear();
    }

    fn set_fault(&self, config: &Id, link: &Link, cause: Option<&str>) {
        let fault = cause.map(|cause| {
            Reason::ReconcileError
                .because(format_args!("connect failed: {cause}"))
                .during("CannotConnectToProvider")
        });
        let mut entries = self.entries.lock();
        let Some(entry) = entries.get_mut(config) else { return };
        // Messages often differ in a port or a time, which is not worth a write each.
        if entry.fault.is_some() != fault.is_some() && entry.link.settings == link.settings {
            entry.fault = fault;
            drop(entries);
            (self.wake)(config);
        }
    }

    fn describe(&self, fault: &Fault, settings: &Settings) -> String {
        let fields = &self.catalog.settings;
        let message = redact(&fault.message, &settings.secrets(fields));
        match form::spell("", fields, &fault.path).strip_prefix('.') {
            Some(setting) => format!("the setting {setting}: {message}"),
            None => message,
        }
    }
}

impl Entry {
    fn new(settings: Settings) -> Self {
        Self {
            link: Arc::new(Link::new(settings)),
            used: Instant::now(),
            is_suspect: false,
            accuser: None,
            patience: FIRST_PATIENCE,
            fault: None,
        }
    }

    fn renew(&mut self) {
        (self.link, self.is_suspect) = (Arc::new(self.link.successor()), false);
    }
}

#[cfg(test)]
mod tests;
