//! Leadership. Only the holder of the Lease writes, and it stops before anyone else can start.
//!
//! The Lease changes every few seconds, so it is also the first object to show that the cluster has been restored.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use marline_api::Json;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};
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
/// The annotation by which the leader tells of a restore, for a standby that did not see the Lease go back.
const RESTORED: &str = "marline.dev/restored-at";

/// This process's part in the election.
pub struct Lease {
    client: Client,
    namespace: String,
    identity: String,
    /// The Lease as last seen, and since when it has been so.
    seen: (Json, Instant),
    /// How many restores this process has told of.
    restores_told: u64,
}

impl Lease {
    /// A candidate for the Lease `marline` in `namespace`.
    pub fn new(client: Client, namespace: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "marline".to_owned());
        let identity = format!("{host}_{:016x}", fastrand::u64(..));
        Self {
            client,
            namespace: namespace.to_owned(),
            identity,
            seen: (Json::Null, Instant::now()),
            restores_told: 0,
        }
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
        let mut due = self.seen.1 + RENEWAL;
        loop {
            sleep_until(due).await;
            let renewed = match self.claim().await {
                Err(error) if matches!(error.code, 404 | 409 | 422) => self.reclaim().await,
                renewed => renewed.map(|()| true),
            };
            due = match renewed {
                Ok(true) => self.seen.1 + RENEWAL,
                Ok(false) => return self.end_term(),
                Err(error) => {
                    warn!(%error, "cannot renew the lease");
                    Instant::now() + RETRY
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
        let own = self.seen.0.clone();
        self.look().await?;
        let lease = &self.seen.0;
        // A restore may bring back the Lease of an earlier leader.
        let is_from_the_past = has_gone_back(&own, lease)
            && lease["spec"]["renewTime"].as_str() < own["spec"]["renewTime"].as_str();
        let is_unbroken = self.holder() == self.identity
            || is_from_the_past
            || (lease.is_null() && self.client.is_leading());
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
        if has_gone_back(&self.seen.0, &lease) || tells_of_restore(&self.seen.0, &lease) {
            self.client.note_restore();
        }
        if lease != self.seen.0 {
            self.seen = (lease, Instant::now());
        }
        Ok(())
    }

    async fn claim(&mut self) -> Result<(), ApiError> {
        let (started, now) = (Instant::now(), format!("{:.6}", Timestamp::now()));
        let mut lease = self.seen.0.clone();
        if self.holder() != self.identity {
            if let Some(version) = version(&lease) {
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
        let restores = *self.client.restores.borrow();
        if restores != self.restores_told {
            lease["metadata"]["annotations"][RESTORED] = now.as_str().into();
        }
        lease["spec"]["renewTime"] = now.into();
        let lease = if self.seen.0.is_null() {
            self.create(&lease).await?
        } else {
            self.call(Method::PUT, &self.path("/marline"), Some(&lease)).await?
        };
        (self.seen, self.restores_told) = ((lease, started), restores);
        self.client.term.send_replace(started + TERM);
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
    }

    fn holder(&self) -> &str {
        self.seen.0["spec"]["holderIdentity"].as_str().unwrap_or_default()
    }

    fn path(&self, rest: &str) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases{rest}", self.namespace)
    }

    /// The short deadline leaves time to renew over another connection. A server that is slow for all gets
    /// longer, since giving up would only add a request.
    async fn call(&self, verb: Method, path: &str, body: Option<&Json>) -> Result<Json, ApiError> {
        let deadline = if self.client.is_server_slow() { TERM } else { TERM / 2 };
        let call = Call { deadline, ..Call::new(verb, path, body) };
        call.decode(&self.client.send(&call).await?)
    }
}

fn version(lease: &Json) -> Option<u64> {
    marline_api::meta::version(&lease["metadata"]["resourceVersion"]).ok()
}

/// A restored Lease keeps its old version, however far the rest of the cluster has moved on since.
fn has_gone_back(before: &Json, after: &Json) -> bool {
    version(before).zip(version(after)).is_some_and(|(before, after)| after < before)
}

fn tells_of_restore(before: &Json, after: &Json) -> bool {
    let [told, tells] = [before, after].map(|lease| lease["metadata"]["annotations"][RESTORED].as_str());
    !before.is_null() && tells.is_some() && tells != told
}
