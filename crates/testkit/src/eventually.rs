//! Waits for something to become true.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{sleep, timeout};

pub(crate) const PERIOD: Duration = Duration::from_millis(20);
pub(crate) const LIMIT: Duration = Duration::from_secs(30);

/// Calls `attempt` every 20 ms until it succeeds, and returns its value.
///
/// # Panics
///
/// After 30 seconds, with `what` was awaited and the last error.
pub async fn eventually<T>(what: &str, attempt: impl AsyncFnMut() -> Result<T>) -> T {
    eventually_within(LIMIT, what, attempt).await
}

/// Like [`eventually`], with another time limit.
pub async fn eventually_within<T>(
    limit: Duration,
    what: &str,
    mut attempt: impl AsyncFnMut() -> Result<T>,
) -> T {
    let mut last_error = anyhow!("the first attempt never finished");
    let attempts = async {
        loop {
            match attempt().await {
                Ok(value) => return value,
                Err(error) => last_error = error,
            }
            sleep(PERIOD).await;
        }
    };
    timeout(limit, attempts).await.unwrap_or_else(|_| panic!("waited {limit:?} for {what}: {last_error:#}"))
}
