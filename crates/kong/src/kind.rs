//! The kinds that Kong's controller reads references from.

use std::sync::LazyLock;

use marline_api::resource::{Resource, Scope};
use marline_refs::Kind;

/// The API group of Kong's own kinds.
pub const GROUP: &str = "configuration.konghq.com";
/// The annotation that attaches plugins: names, separated by commas.
pub const PLUGINS: &str = "konghq.com/plugins";

/// A kind that holds references for Kong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KongKind {
    /// KongPlugin.
    Plugin,
    /// KongClusterPlugin.
    ClusterPlugin,
    /// KongConsumer.
    Consumer,
    /// Ingress.
    Ingress,
    /// Service.
    Service,
    /// The Gateway API's HTTPRoute.
    HttpRoute,
}

impl KongKind {
    /// Every kind.
    pub const ALL: [Self; 6] =
        [Self::Plugin, Self::ClusterPlugin, Self::Consumer, Self::Ingress, Self::Service, Self::HttpRoute];

    /// Which of them `kind` is, if any.
    pub fn of(kind: &Kind) -> Option<Self> {
        Self::ALL.into_iter().find(|candidate| candidate.kind() == kind)
    }

    /// Its group and kind.
    pub fn kind(self) -> &'static Kind {
        &self.resource().kind
    }

    /// Where it lives on the API server.
    pub fn resource(self) -> &'static Resource {
        static RESOURCES: LazyLock<[Resource; 6]> = LazyLock::new(|| {
            let kong = format!("{GROUP}/v1");
            KongKind::ALL.map(|kind| match kind {
                KongKind::Plugin => Resource::new(&kong, "KongPlugin", Scope::Namespaced),
                KongKind::ClusterPlugin => Resource::new(&kong, "KongClusterPlugin", Scope::Cluster),
                KongKind::Consumer => Resource::new(&kong, "KongConsumer", Scope::Namespaced),
                KongKind::Ingress => Resource::new("networking.k8s.io/v1", "Ingress", Scope::Namespaced),
                KongKind::Service => Resource::new("v1", "Service", Scope::Namespaced),
                KongKind::HttpRoute => {
                    Resource::new("gateway.networking.k8s.io/v1", "HTTPRoute", Scope::Namespaced)
                }
            })
        });
        &RESOURCES[self as usize]
    }

    /// Whether its objects are plugins. Those of the other kinds attach plugins with [`PLUGINS`].
    pub fn is_plugin(self) -> bool {
        matches!(self, Self::Plugin | Self::ClusterPlugin)
    }
}
