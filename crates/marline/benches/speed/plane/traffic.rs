//! Counts requests by the API server's own metrics, which unlike an audit log slow no client down.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::Plane;
use crate::watch::PATIENCE;

/// Discovery, and what the control plane or a leader election asks for by the clock.
const HOUSEKEEPING: [&str; 2] = ["", "leases"];

/// The requests of all clients so far, watches and [`HOUSEKEEPING`] aside.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Traffic {
    pub requests: f64,
    pub writes: f64,
}

impl Plane {
    pub async fn traffic(&self) -> Result<Traffic> {
        let (metrics, mut traffic) = (self.fetch("/metrics").await?, Traffic::default());
        let series = metrics
            .lines()
            .filter_map(|line| line.strip_prefix("apiserver_request_total{")?.split_once("} "));
        for (labels, count) in series {
            let has = |name: &str, value: &str| {
                labels.split(',').any(|label| label == format!("{name}=\"{value}\""))
            };
            if !has("verb", "WATCH") && !HOUSEKEEPING.iter().any(|resource| has("resource", resource)) {
                let count: f64 = count.parse()?;
                traffic.requests += count;
                traffic.writes += if has("verb", "GET") || has("verb", "LIST") { 0.0 } else { count };
            }
        }
        ensure!(traffic.writes > 0.0, "the API server's metrics show no request");
        Ok(traffic)
    }

    /// Waits until the requests have stopped, so that one measurement's work is not billed to the next.
    pub async fn quiet(&self) -> Result<Traffic> {
        let (start, mut before) = (Instant::now(), self.traffic().await?);
        loop {
            sleep(Duration::from_millis(500)).await;
            let now = self.traffic().await?;
            if now == before {
                return Ok(now);
            }
            ensure!(start.elapsed() < PATIENCE, "the requests do not stop");
            before = now;
        }
    }
}
