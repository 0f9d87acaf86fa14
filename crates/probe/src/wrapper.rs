//! Puts a [`Probe`] beside a driver. Every other call goes to the driver.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use marline_api::{
    Json, JsonMap,
    config::{Settings, Trust},
};
use marline_managed::{
    Driver,
    driver::{Connection, Desired, Fault, Observed, Plan},
};

use crate::{Probe, setup::Setup};

type Environment = dyn Fn(Trust) -> Vec<(String, String)> + Send + Sync;

pub struct Probed {
    pub driver: Arc<dyn Driver>,
    pub probe: fn(Setup) -> Box<dyn Probe>,
    pub environment: Box<Environment>,
}

struct ProbedConnection {
    connection: Box<dyn Connection>,
    probe: Box<dyn Probe>,
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide the driver's own method")]
#[async_trait]
impl Driver for Probed {
    fn check(&self, settings: &Settings) -> Result<(), Fault> {
        self.driver.check(settings)
    }

    fn batches(&self) -> bool {
        self.driver.batches()
    }

    fn reads_back(&self) -> bool {
        self.driver.reads_back()
    }

    fn public_notes(&self, notes: &Json) -> Json {
        self.driver.public_notes(notes)
    }

    async fn connect(&self, settings: &Settings) -> Result<Box<dyn Connection>, Fault> {
        let connection = self.driver.connect(settings).await?;
        let probe = (self.probe)(Setup::new(settings.clone(), (self.environment)(settings.trust)));
        Ok(Box::new(ProbedConnection { connection, probe }))
    }
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide the driver's own method")]
#[async_trait]
impl Connection for ProbedConnection {
    fn is_alive(&self) -> bool {
        self.connection.is_alive()
    }

    fn endpoint(&self) -> Option<&str> {
        self.connection.endpoint()
    }

    async fn identify(&self) -> Option<String> {
        self.probe.identify().await
    }

    async fn check(&self) -> Result<(), Fault> {
        self.connection.check().await?;
        self.probe.check().await
    }

    async fn ping(&self) {
        self.connection.ping().await;
    }

    async fn interrupt(&self) {
        self.connection.interrupt().await;
    }

    async fn is_unused(&self, type_name: &str, current: &Observed) -> bool {
        self.probe.is_unused(type_name, current).await
    }

    async fn has_login(&self, type_name: &str, current: &Observed, arguments: &JsonMap) -> Option<bool> {
        self.probe.has_login(type_name, current, arguments).await
    }

    async fn read(&self, type_name: &str, known: &Observed) -> Result<Option<Observed>, Fault> {
        self.connection.read(type_name, known).await
    }

    async fn import(&self, type_name: &str, id: &str) -> Result<Option<Observed>, Fault> {
        self.connection.import(type_name, id).await
    }

    async fn plan<'a>(
        &'a self,
        type_name: &'a str,
        current: Option<&Observed>,
        desired: Desired<'_>,
    ) -> Result<Plan<'a>, Fault> {
        self.probe.check_arguments(type_name, desired.arguments)?;
        self.connection.plan(type_name, current, desired).await
    }

    async fn delete(&self, type_name: &str, current: &Observed) -> Result<(), Fault> {
        self.connection.delete(type_name, current).await
    }

    fn deletion_limit(&self, type_name: &str, current: &Observed) -> Option<Duration> {
        self.connection.deletion_limit(type_name, current)
    }
}
