//! The driver for Kong's Admin API. It keeps global plugins on a gateway that has a database.

mod client;
mod fields;
mod plugin;
mod plugins;
mod refusal;

use std::sync::Arc;

use async_trait::async_trait;
use marline_api::{
    catalog::Catalog,
    config::Settings,
    mapping::Mapping,
    provider,
    resource::{Resource, Scope},
    status::{Problem, Reason},
};
use marline_managed::{
    Driver,
    driver::{Connection, Fault},
};

/// The cluster-scoped kind `kind` of this driver: `Plugin` or `ProviderConfig`.
pub fn resource(kind: &str) -> Resource {
    Resource::new("kong.marline.dev/v1alpha1", kind, Scope::Cluster)
}

/// The kinds that `spec` asks for, and the driver behind them.
pub fn load(spec: provider::Spec, mapping: Mapping) -> Result<(Arc<Catalog>, Arc<dyn Driver>), Problem> {
    let offer = fields::plugin();
    let types = [offer.name.clone()];
    spec.check_resources(&types)?;
    let catalog = Catalog::new(spec, mapping, fields::settings(), vec![offer], &types);
    // The sync of KongClusterPlugins looks for the kinds under these names alone.
    if *catalog.types[0].resource(Scope::Cluster) != resource("Plugin") {
        return Err(Reason::InvalidInput
            .because("the kinds of builtin/kong cannot be renamed")
            .at("spec.group"));
    }
    Ok((Arc::new(catalog), Arc::new(Kong)))
}

struct Kong;

#[async_trait]
impl Driver for Kong {
    fn reads_back(&self) -> bool {
        true
    }

    async fn connect(&self, settings: &Settings) -> Result<Box<dyn Connection>, Fault> {
        Ok(Box::new(plugins::Plugins::open(&settings.values).await?))
    }
}
