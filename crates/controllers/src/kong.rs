//! What is on whenever Kong is installed. The work itself is that of [`crate::rule`].

use marline_kong::{GROUP, KongKind};
use marline_runtime::Runtime;

/// The admission policy that refuses half-written plugins.
pub const POLICY: &str = include_str!("kong/plugins.yaml");

/// The installed kinds that hold references for Kong; none unless one of Kong's own is among them.
pub fn kinds(runtime: &Runtime) -> impl Iterator<Item = KongKind> + use<> {
    let mut kinds = KongKind::ALL.to_vec();
    kinds.retain(|kind| !is_custom(*kind) || runtime.crd(&kind.resource().crd()).is_some());
    let has_kong = kinds.iter().any(|kind| &*kind.kind().group == GROUP);
    kinds.into_iter().filter(move |_| has_kong)
}

/// Whether a CRD defines `kind`.
pub fn is_custom(kind: KongKind) -> bool {
    !matches!(kind, KongKind::Ingress | KongKind::Service)
}
