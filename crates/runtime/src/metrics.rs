//! What `/metrics` shows. Labels are kinds, verbs and reasons, never names or values.

mod memory;

use std::{
    sync::{OnceLock, Weak, atomic::AtomicU64},
    time::Duration,
};

use marline_refs::Kind;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::{Family, MetricConstructor},
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Registry, Unit},
};
use tokio::{sync::watch::Receiver, time::Instant};

use crate::Runtime;

type Labels = Vec<(&'static str, String)>;

/// The counters of this process.
pub struct Metrics {
    reconciles: Family<Labels, Counter>,
    reconcile_time: Family<Labels, Histogram, Seconds>,
    propagation: Family<Labels, Histogram, Seconds>,
    requests: Family<Labels, Counter>,
    provider_calls: Family<Labels, Histogram, Seconds>,
    broken_references: Family<Labels, Gauge>,
    /// Until when this process may write.
    pub(crate) term: OnceLock<Receiver<Instant>>,
    /// Its queues are looked at only when someone asks.
    pub(crate) runtime: OnceLock<Weak<Runtime>>,
}

/// Histograms from a millisecond to a few minutes.
#[derive(Clone)]
struct Seconds;

impl MetricConstructor<Histogram> for Seconds {
    fn new_metric(&self) -> Histogram {
        Histogram::new(exponential_buckets(0.001, 4.0, 10))
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let [reconcile_time, propagation, provider_calls] =
            [Seconds, Seconds, Seconds].map(Family::new_with_constructor);
        let (reconciles, requests, broken_references, term, runtime) = Default::default();
        Self {
            reconciles,
            reconcile_time,
            propagation,
            requests,
            provider_calls,
            broken_references,
            term,
            runtime,
        }
    }
}

impl Metrics {
    /// All of them, in the OpenMetrics text format.
    pub fn encode(&self) -> String {
        let mut registry = Registry::with_prefix("marline");
        registry.register("reconciles", "Reconciles, by kind and result", self.reconciles.clone());
        registry.register("api_requests", "Requests to the API server, by verb", self.requests.clone());
        let about = "References of other controllers' objects that do not resolve, by kind";
        registry.register("broken_references", about, self.broken_references.clone());
        let is_leading = self.term.get().is_some_and(|until| *until.borrow() > Instant::now());
        let about = "Whether this process holds the Lease and may write";
        registry.register("leader", about, ConstGauge::new(i64::from(is_leading)));
        for (name, about, times) in [
            ("reconcile_duration", "How long reconciles take", &self.reconcile_time),
            ("propagation", "From a change to a source until a dependant has followed it", &self.propagation),
            ("provider_call_duration", "Calls to outside systems, by call and result", &self.provider_calls),
        ] {
            registry.register_with_unit(name, about, Unit::Seconds, times.clone());
        }
        self.add_queues(&mut registry);

        let memory = Family::<Labels, Gauge>::default();
        for (process, bytes) in memory::resident() {
            memory.get_or_create(&vec![("process", process.to_owned())]).inc_by(bytes);
        }
        registry.register_with_unit(
            "resident_memory",
            "Memory of the operator and its children",
            Unit::Bytes,
            memory,
        );

        let mut text = String::new();
        encode(&mut text, &registry).expect("a String takes any text");
        text
    }

    /// Says how many references of the objects of `kind` are broken.
    pub fn set_broken_references(&self, kind: &Kind, count: usize) {
        self.broken_references.get_or_create(&labels(kind, [])).set(count as i64);
    }

    /// Records a `call` about a resource of `kind` to its outside system.
    pub fn time_provider_call(&self, kind: &Kind, call: &str, has_failed: bool, time: Duration) {
        let labels = labels(kind, [("call", call), ("result", if has_failed { "failed" } else { "done" })]);
        self.provider_calls.get_or_create(&labels).observe(time.as_secs_f64());
    }

    pub(crate) fn count_reconcile(&self, kind: &Kind, result: &str, time: Duration) {
        self.reconciles.get_or_create(&labels(kind, [("result", result)])).inc();
        self.reconcile_time.get_or_create(&labels(kind, [])).observe(time.as_secs_f64());
    }

    pub(crate) fn time_propagation(&self, kind: &Kind, time: Duration) {
        self.propagation.get_or_create(&labels(kind, [])).observe(time.as_secs_f64());
    }

    pub(crate) fn count_request(&self, verb: &str) {
        self.requests.get_or_create(&vec![("verb", verb.to_owned())]).inc();
    }

    fn add_queues(&self, registry: &mut Registry) {
        let (depth, failing) = <(Family<Labels, Gauge>, Family<Labels, Gauge>)>::default();
        let age = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        if let Some(runtime) = self.runtime.get().and_then(Weak::upgrade) {
            runtime.index.lock().add_order_metrics(registry);
            for (kind, queue) in &runtime.index.lock().queues {
                let Some(load) = queue.load(Instant::now()) else { continue };
                depth.get_or_create(&labels(kind, [])).inc_by(load.waiting as i64);
                let oldest = age.get_or_create(&labels(kind, []));
                oldest.set(oldest.get().max(load.oldest_change.as_secs_f64()));
                for (reason, count) in load.failing {
                    failing.get_or_create(&labels(kind, [("reason", &reason)])).inc_by(count);
                }
            }
        }
        registry.register("queue_depth", "Objects that are waiting for a reconcile", depth);
        registry.register(
            "failing_objects",
            "Objects whose last reconcile did not succeed, by reason",
            failing,
        );
        registry.register_with_unit(
            "oldest_change",
            "The age of the oldest change yet to be followed",
            Unit::Seconds,
            age,
        );
    }
}

fn labels<const N: usize>(kind: &Kind, more: [(&'static str, &str); N]) -> Labels {
    let all = [("group", &*kind.group), ("kind", &*kind.name)].into_iter().chain(more);
    all.map(|(name, value)| (name, value.to_owned())).collect()
}
