//! What `/metrics` shows. Labels are kinds and verbs, never names or values.

use marline_refs::Kind;
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

type Counters<const N: usize> = Family<[(&'static str, String); N], Counter>;

/// The counters of this process.
#[derive(Default)]
pub struct Metrics {
    reconciles: Counters<3>,
    requests: Counters<1>,
    broken_references: Family<[(&'static str, String); 2], Gauge>,
    pub(crate) leader: Gauge,
}

impl Metrics {
    /// All of them, in the OpenMetrics text format.
    pub fn encode(&self) -> String {
        let mut registry = Registry::with_prefix("marline");
        registry.register("reconciles", "Reconciles, by kind and result", self.reconciles.clone());
        registry.register("api_requests", "Requests to the API server, by verb", self.requests.clone());
        let about = "References of other controllers' objects that do not resolve, by kind";
        registry.register("broken_references", about, self.broken_references.clone());
        registry.register("leader", "Whether this process holds the Lease", self.leader.clone());
        let mut text = String::new();
        encode(&mut text, &registry).expect("a String takes any text");
        text
    }

    /// Says how many references of the objects of `kind` are broken.
    pub fn set_broken_references(&self, kind: &Kind, count: usize) {
        let labels = [("group", kind.group.to_string()), ("kind", kind.name.to_string())];
        self.broken_references.get_or_create(&labels).set(count as i64);
    }

    pub(crate) fn count_reconcile(&self, kind: &Kind, result: &str) {
        let labels = [("group", &*kind.group), ("kind", &*kind.name), ("result", result)];
        self.reconciles.get_or_create(&labels.map(|(name, value)| (name, value.to_owned()))).inc();
    }

    pub(crate) fn count_request(&self, verb: &str) {
        self.requests.get_or_create(&[("verb", verb.to_owned())]).inc();
    }
}
