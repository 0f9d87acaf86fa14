//! The driver for Apache Kafka: topics, ACLs and users.

use std::sync::Arc;

use marline_api::{
    catalog::Catalog,
    mapping::Mapping,
    provider,
    status::{Problem, Reason},
};
use marline_managed::Driver;

/// The kinds that `spec` asks for, and the driver behind them.
pub fn load(_spec: provider::Spec, _mapping: Mapping) -> Result<(Arc<Catalog>, Arc<dyn Driver>), Problem> {
    Err(Reason::InvalidInput.because("builtin/kafka is not available").at("spec.source"))
}
