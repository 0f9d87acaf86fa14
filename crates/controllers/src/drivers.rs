//! From a Provider's source to its kinds and the driver behind them.

use std::{path::Path, sync::Arc};

use marline_api::{
    catalog::Catalog,
    mapping::Mapping,
    provider::Spec,
    status::{Problem, Reason},
};
use marline_managed::Driver;
use marline_terraform::{Pin, Terraform};

/// One version of one provider.
pub struct Loaded {
    /// The kinds that it gives.
    pub catalog: Arc<Catalog>,
    /// What reaches the outside system.
    pub driver: Arc<dyn Driver>,
    /// The package that it came from, if it was downloaded.
    pub pin: Option<Pin>,
}

/// Loads the provider of `spec`. A download must match `pinned`, what an earlier one gave.
pub async fn load(
    plugin_dir: &Path,
    spec: Spec,
    mapping: Mapping,
    pinned: Option<&Pin>,
) -> Result<Loaded, Problem> {
    let (catalog, driver) = match spec.builtin() {
        Some("kafka") => marline_kafka::load(spec, mapping)?,
        Some("kong") => marline_kong_admin::load(spec, mapping)?,
        Some(_) => {
            let cause = "the built-in providers are builtin/kafka and builtin/kong";
            return Err(Reason::InvalidInput.because(cause).at("spec.source"));
        }
        None => {
            let terraform = Arc::new(Terraform::load(plugin_dir, spec, mapping, pinned).await?);
            let (catalog, pin) = (terraform.catalog.clone(), terraform.pin.clone());
            let provider_type = catalog.provider.provider_type();
            let driver = marline_probe::wrap(&provider_type, terraform.clone(), move |trust| {
                terraform.environment(trust)
            });
            return Ok(Loaded { catalog, driver, pin });
        }
    };
    Ok(Loaded { catalog, driver, pin: None })
}
