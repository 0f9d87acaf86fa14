//! One connection, and the limits that end every call through it.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use marline_api::config::Settings;
use tokio::{
    sync::{Mutex, OnceCell, OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Driver,
    driver::{Connection, Fault, FaultClass},
};

/// How long a call that changes nothing may take.
pub const READ_LIMIT: Duration = Duration::from_mins(5);
/// How many resources may be at work through one config.
pub const PLACES: usize = 64;
/// So many more may change a login, which must not wait for hours of slow creates.
const LOGIN_PLACES: usize = 16;
/// How long a failure to connect stands for all of a config's users.
pub(super) const FAILURE_LIFE: Duration = Duration::from_secs(2);
/// During a long call, the driver's process is pinged this often.
const PING_PERIOD: Duration = Duration::from_secs(2);
const PING_LIMIT: Duration = Duration::from_secs(5);

type Attempt = Result<Box<dyn Connection>, Fault>;

/// A connection, and the settings it was opened with.
pub struct Link {
    pub settings: Settings,
    /// Cancelled when the config has other settings.
    pub retired: CancellationToken,
    /// Held while one resource stores the settings for the deletions of all.
    pub keeping: Mutex<()>,
    /// Held while one resource polls for all.
    pub sweeping: Mutex<()>,
    /// When the outside system was last asked whether the settings work.
    pub(super) checked: Mutex<Option<Instant>>,
    connection: OnceCell<(Attempt, Instant)>,
    /// Whether a call was given up. Only the end of the process ends such a call for certain.
    is_spent: AtomicBool,
    /// Cancelled once the driver's process is found frozen.
    silent: CancellationToken,
    places: [Arc<Semaphore>; 2],
}

impl Link {
    /// A link that is not connected yet.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            retired: CancellationToken::new(),
            keeping: Mutex::default(),
            sweeping: Mutex::default(),
            checked: Mutex::default(),
            connection: OnceCell::new(),
            is_spent: AtomicBool::new(false),
            silent: CancellationToken::new(),
            places: [PLACES, LOGIN_PLACES].map(|count| Arc::new(Semaphore::new(count))),
        }
    }

    /// The link that replaces this one. Those still at work through this one keep their places.
    pub(super) fn successor(&self) -> Self {
        Self {
            retired: self.retired.clone(),
            places: self.places.clone(),
            ..Self::new(self.settings.clone())
        }
    }

    /// Its connection, opened if this is the first use.
    pub(super) async fn open(&self, driver: &dyn Driver) -> Result<&dyn Connection, &Fault> {
        let connect = async || (self.read(READ_LIMIT, driver.connect(&self.settings)).await, Instant::now());
        self.connection.get_or_init(connect).await.0.as_deref()
    }

    pub(super) fn connection(&self) -> Option<&dyn Connection> {
        self.connection.get()?.0.as_deref().ok()
    }

    /// How long ago it was opened, or failed to be.
    pub(super) fn age(&self) -> Option<Duration> {
        self.connection.get().map(|(_, opened)| opened.elapsed())
    }

    /// Whether it is of no further use.
    pub(super) fn is_dead(&self) -> bool {
        match self.connection() {
            Some(connection) => self.is_spent.load(Relaxed) || !connection.is_alive(),
            None => self.age().is_some_and(|age| age > FAILURE_LIFE),
        }
    }

    /// What the outside system calls itself, once connected.
    pub fn endpoint(&self) -> Option<&str> {
        self.connection()?.endpoint()
    }

    /// Waits for one of the config's places.
    pub async fn place(&self, is_for_login: bool) -> OwnedSemaphorePermit {
        let [ordinary, for_logins] = self.places.clone();
        let place = tokio::select! {
            biased;
            place = ordinary.acquire_owned() => place,
            place = for_logins.acquire_owned(), if is_for_login => place,
        };
        place.expect("the places are never closed")
    }

    /// Runs a call that changes nothing. It is also given up once the config has other settings, so that
    /// mending a wrong address takes effect without waiting for a time-out.
    pub async fn read<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let outcome = self.retired.run_until_cancelled(self.call(limit, call)).await;
        outcome.ok_or_else(|| FaultClass::Failed.because("the config has changed"))??
    }

    /// Runs `call` until `limit`, or until the driver's process is found frozen.
    pub async fn call<T>(&self, limit: Duration, call: impl Future<Output = T>) -> Result<T, Fault> {
        let cause = tokio::select! {
            biased;
            outcome = call => return Ok(outcome),
            () = sleep(limit) => format!("no answer within {limit:?}"),
            _ = self.silent.run_until_cancelled(self.find_frozen()) => {
                "the provider's process has stopped answering, and is replaced".to_owned()
            }
        };
        self.is_spent.store(true, Relaxed);
        Err(FaultClass::Lost.because(cause))
    }

    async fn find_frozen(&self) {
        let Some(connection) = self.connection() else { return pending().await };
        // One miss may only mean that this process was held up itself.
        let mut misses = 0;
        while misses < 2 {
            sleep(PING_PERIOD).await;
            let has_answered = timeout(PING_LIMIT, connection.ping()).await.is_ok();
            misses = if has_answered { 0 } else { misses + 1 };
        }
        self.silent.cancel();
    }
}
