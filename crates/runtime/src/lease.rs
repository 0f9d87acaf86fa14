//! Leadership. Only the holder of the Lease writes, and it stops before anyone else can start.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use marline_api::Json;
use serde_json::json;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use crate::{ApiError, Client, client::Call};

/// The longest that a killed holder leaves the work undone.
const DURATION: Duration = Duration::from_secs(15);
/// The part of that which a standby needs to notice and to catch up. It takes a Lease unchanged for the rest.
const HEAD_START: Duration = Duration::from_secs(2);
/// How long after a renewal the holder may write. The time until a standby may start lets its requests land.
const TERM: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(500);
/// How often a standby looks.
const POLL: Duration = Duration::from_millis(250);

/// This process's part in the election.
pub struct Lease {
    client: Client,
    namespace: String,
    identity: String,
    /// The Lease as last seen, and since when it has been so.
    seen: (Json, Instant),
}

impl Lease {
    /// A candidate for the Lease `marline` in `namespace`.
    pub fn new(client: Client, namespace: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "marline".to_owned());
        let identity = format!("{host}_{:016x}", fastrand::u64(..));
        Self { client, namespace: namespace.to_owned(), identity, seen: (Json::Null, Instant::now()) }
    }

    /// Returns once this process leads. Each time it finds another leading, it calls `standing_by`.
    pub async fn acquire(&mut self, standing_by: impl Fn()) {
        loop {
            match self.contend().await {
                Ok(true) => return info!(identity = self.identity, "leading"),
                Ok(false) => standing_by(),
                Err(error) if error.code == 409 => {}
                Err(error) => {
                    warn!(%error, "cannot take part in the election");
                    sleep(RETRY).await;
                }
            }
            sleep(POLL).await;
        }
    }

    /// Renews the Lease, and returns if another process may have led. While the API server cannot be
    /// reached, the term runs out and writes wait.
    pub async fn keep(&mut self) {
        let mut pause = RENEWAL;
        loop {
            sleep(pause).await;
            let renewed = match self.claim().await {
                Err(error) if matches!(error.code, 404 | 409 | 422) => self.reclaim().await,
                renewed => renewed.map(|()| true),
            };
            pause = match renewed {
                Ok(true) => RENEWAL,
                Ok(false) => return self.end_term(),
                Err(error) => {
                    warn!(%error, "cannot renew the lease");
                    RETRY
                }
            };
        }
    }

    /// Stops writing and hands the Lease back, so that a standby need not wait for it to expire.
    pub async fn release(mut self) -> Result<(), ApiError> {
        self.end_term();
        self.look().await?;
        if self.holder() == self.identity {
            self.seen.0["spec"]["holderIdentity"] = Json::Null;
            self.call(Method::PUT, &self.path("/marline"), Some(&self.seen.0)).await?;
        }
        Ok(())
    }

    /// Takes the Lease unless another holds it.
    async fn contend(&mut self) -> Result<bool, ApiError> {
        let held = self.is_anothers().then(|| self.seen.clone());
        self.look().await?;
        // Deleting the Lease does not end its holder's term.
        if let Some(held) = held.filter(|_| self.seen.0.is_null()) {
            self.seen = held;
        }
        if self.is_anothers() {
            return Ok(false);
        }
        self.claim().await.map(|()| true)
    }

    /// Renews a Lease that someone has touched, unless another process may have led meanwhile: all that
    /// this one remembers of the outside would then be in doubt.
    async fn reclaim(&mut self) -> Result<bool, ApiError> {
        self.look().await?;
        let is_unbroken =
            self.holder() == self.identity || (self.seen.0.is_null() && self.client.is_leading());
        if is_unbroken { self.claim().await.map(|()| true) } else { Ok(false) }
    }

    /// Expiry is judged by this process's clock alone, so the clocks need not agree.
    fn is_anothers(&self) -> bool {
        let duration =
            self.seen.0["spec"]["leaseDurationSeconds"].as_u64().map_or(DURATION, Duration::from_secs);
        !["", &self.identity].contains(&self.holder()) && self.seen.1.elapsed() + HEAD_START < duration
    }

    async fn look(&mut self) -> Result<(), ApiError> {
        let lease = match self.call(Method::GET, &self.path("/marline"), None).await {
            Err(error) if error.code == 404 => Json::Null,
            lease => lease?,
        };
        if lease != self.seen.0 {
            self.seen = (lease, Instant::now());
        }
        Ok(())
    }

    async fn claim(&mut self) -> Result<(), ApiError> {
        let (started, now) = (Instant::now(), format!("{:.6}", Timestamp::now()));
        let mut lease = self.seen.0.clone();
        if self.holder() != self.identity {
            if let Ok(version) = marline_api::meta::version(&lease["metadata"]["resourceVersion"]) {
                self.client.handover.get_or_init(|| version);
            }
            let transitions = lease["spec"]["leaseTransitions"].as_u64().map_or(0, |count| count + 1);
            lease["metadata"]["name"] = "marline".into();
            lease["spec"] = json!({
                "holderIdentity": self.identity,
                "leaseDurationSeconds": DURATION.as_secs(),
                "acquireTime": now,
                "leaseTransitions": transitions,
            });
        }
        lease["spec"]["renewTime"] = now.into();
        let lease = if self.seen.0.is_null() {
            self.create(&lease).await?
        } else {
            self.call(Method::PUT, &self.path("/marline"), Some(&lease)).await?
        };
        self.seen = (lease, started);
        self.client.term.send_replace(started + TERM);
        self.client.metrics.leader.set(1);
        Ok(())
    }

    async fn create(&self, lease: &Json) -> Result<Json, ApiError> {
        match self.call(Method::POST, &self.path(""), Some(lease)).await {
            Err(error) if error.code == 404 => {
                let namespace = json!({"metadata": {"name": self.namespace}});
                self.call(Method::POST, "/api/v1/namespaces", Some(&namespace)).await?;
                self.call(Method::POST, &self.path(""), Some(lease)).await
            }
            created => created,
        }
    }

    fn end_term(&self) {
        self.client.term.send_replace(Instant::now());
        self.client.metrics.leader.set(0);
    }

    fn holder(&self) -> &str {
        self.seen.0["spec"]["holderIdentity"].as_str().unwrap_or_default()
    }

    fn path(&self, rest: &str) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases{rest}", self.namespace)
    }

    /// The short deadline also makes renewals the quickest way to notice silent connections.
    async fn call(&self, verb: Method, path: &str, body: Option<&Json>) -> Result<Json, ApiError> {
        let call = Call { deadline: Duration::from_secs(5), ..Call::new(verb, path, body) };
        call.decode(&self.client.send(&call).await?)
    }
}
