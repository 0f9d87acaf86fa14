//! Asks an outside system what its Terraform provider cannot tell: which system it is, whether it takes the
//! config's login, whether a password works, and whether something is empty.
//!
//! A probe changes nothing, and connects only when it is asked. Where it cannot connect just as the provider
//! does, it does not connect, and cannot tell.

mod postgres;
mod setup;
mod tls;
mod vault;
mod wrapper;

use std::sync::Arc;

use async_trait::async_trait;
use marline_api::{JsonMap, config::Trust};
use marline_managed::{
    Driver,
    driver::{Fault, Observed},
};

use crate::{postgres::Postgres, setup::Setup, vault::Vault, wrapper::Probed};

/// `driver` with the probe for that type of provider, if there is one. `environment` gives the variables of the
/// provider's process.
pub fn wrap(
    provider_type: &str,
    driver: Arc<dyn Driver>,
    environment: impl Fn(Trust) -> Vec<(String, String)> + Send + Sync + 'static,
) -> Arc<dyn Driver> {
    let probe: fn(Setup) -> Box<dyn Probe> = match provider_type {
        "postgresql" => |setup| Box::new(Postgres::new(setup)),
        "vault" => |setup| Box::new(Vault::new(setup)),
        _ => return driver,
    };
    Arc::new(Probed { driver, probe, environment: Box::new(environment) })
}

/// One config's answers to the questions of a [`Connection`](marline_managed::driver::Connection).
#[async_trait]
trait Probe: Send + Sync {
    async fn identify(&self) -> Option<String>;

    async fn check(&self) -> Result<(), Fault>;

    async fn is_unused(&self, _type_name: &str, _current: &Observed) -> bool {
        false
    }

    async fn has_login(&self, _type_name: &str, _current: &Observed, _arguments: &JsonMap) -> Option<bool> {
        None
    }

    /// Refuses arguments that the provider would take, with another result than they ask for.
    fn check_arguments(&self, _type_name: &str, _arguments: &JsonMap) -> Result<(), Fault> {
        Ok(())
    }
}
