//! Waits for something to become true.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{sleep, timeout};

const PERIOD: Duration = Duration::from_millis(20);
const LIMIT: Duration = Duration::from_secs(30);

/// Calls `attempt` every 20 ms until it succeeds, and returns its value.
///
/// # Panics
///
/// After 30 seconds, with `what` was awaited and the last error.
pub async fn eventually<T>(what: &str, attempt: impl AsyncFnMut() -> Result<T>) -> T {
    eventually_within(LIMIT, what, attempt).await
}

/// Like [`eventually`], with another time limit.
pub async fn eventually_within<T>(limit: Duration, what: &str, attempt: impl AsyncFnMut() -> Result<T>) -> T {
    retry(limit, attempt).await.unwrap_or_else(|error| panic!("waited {limit:?} for {what}: {error:#}"))
}

/// Returns the first success, or the last error once `limit` has passed, even if an attempt hangs.
pub(crate) async fn retry<T>(limit: Duration, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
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
    timeout(limit, attempts).await.map_err(|_| last_error)
}
