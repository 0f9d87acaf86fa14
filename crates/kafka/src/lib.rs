//! The driver for Apache Kafka: topics, ACLs and users.
//!
//! ```text
//! Connection ──► Topics, Acls, Users ──► Batcher ──► Cluster ──► Session
//!                (what differs)          (many calls, (any live   (TCP, TLS, SASL)
//!                                         one request) broker)
//! ```

mod acl;
mod client;
mod connection;
mod error;
mod settings;
mod topic;
mod user;

use std::sync::Arc;

use async_trait::async_trait;
use marline_api::{catalog::Catalog, config::Settings, mapping::Mapping, provider, status::Problem};
use marline_managed::{
    Driver,
    driver::{Connection, Fault},
};

use crate::{
    client::{Cluster, Environment},
    connection::Admin,
    settings::Access,
};

/// The kinds that `spec` asks for, and the driver behind them.
pub fn load(spec: provider::Spec, mapping: Mapping) -> Result<(Arc<Catalog>, Arc<dyn Driver>), Problem> {
    let mut offers = vec![topic::offer(), acl::offer(), user::offer()];
    let all_types: Vec<String> = offers.iter().map(|offer| offer.name.clone()).collect();
    spec.check_resources(&all_types)?;
    offers.retain(|offer| spec.resources.is_empty() || spec.wants(&offer.name));
    let driver = Kafka(Environment(spec.env.clone()));
    Ok((Arc::new(Catalog::new(spec, mapping, settings::fields(), offers, &all_types)), Arc::new(driver)))
}

struct Kafka(Environment);

#[async_trait]
impl Driver for Kafka {
    fn reads_back(&self) -> bool {
        true
    }

    fn check(&self, settings: &Settings) -> Result<(), Fault> {
        Ok(Access::of(settings).map(drop)?)
    }

    fn batches(&self) -> bool {
        true
    }

    async fn connect(&self, settings: &Settings) -> Result<Box<dyn Connection>, Fault> {
        let cluster = Cluster::connect(Access::of(settings)?, self.0.clone()).await?;
        Ok(Box::new(Admin::new(Arc::new(cluster))))
    }
}
