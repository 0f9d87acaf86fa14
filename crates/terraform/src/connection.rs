//! A configured provider process, as a [`Connection`].

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use marline_api::{Json, catalog::Catalog};
use marline_managed::driver::{Applied, Connection, Desired, Fault, FaultClass, Observed, Plan};
use marline_tfplugin::{Error, Instance, Plugin, ProviderSchema, ResourceType};

use crate::{
    fault,
    home::Home,
    limits::{self, TIMEOUTS},
    plan::{Action, Change, Planner},
    state::{self, Notes},
};

pub struct Process {
    // Fields drop in this order: the process before its home.
    pub plugin: Plugin,
    pub _home: Home,
    pub schema: Arc<ProviderSchema>,
    pub catalog: Arc<Catalog>,
}

impl Process {
    fn resource(&self, name: &str) -> Result<ResourceType<'_>, Fault> {
        self.schema
            .resource(name)
            .ok_or_else(|| FaultClass::Invalid.because(format_args!("{name} is not served")))
    }

    async fn apply(&self, resource: ResourceType<'_>, action: Action) -> Applied {
        let is_update = matches!(action, Action::Update(_));
        let marline_tfplugin::Applied { instance, error } = match action {
            Action::Create(plan) | Action::Update(plan) => self.plugin.apply(resource, &plan).await,
            Action::Store(instance) => marline_tfplugin::Applied { instance: Some(instance), error: None },
        };
        let lost = |fault| Fault { class: FaultClass::Lost, ..fault };
        let fault = error.map(|error| match error {
            // The state is the provider's honest word, and the same update would only give it again.
            Error::Unplanned(_) if is_update => fault::from(error, FaultClass::Refused),
            // The provider has reported no failure, so the change may well have been made.
            Error::Value(_) | Error::Protocol(_) => lost(failed(error)),
            _ => failed(error),
        });
        match observed(resource, Ok(instance)) {
            Ok(observed) => Applied { observed, fault },
            Err(fault) => Applied { observed: None, fault: Some(lost(fault)) },
        }
    }
}

#[async_trait]
impl Connection for Process {
    fn is_alive(&self) -> bool {
        self.plugin.is_running()
    }

    async fn ping(&self) {
        self.plugin.ping().await;
    }

    async fn interrupt(&self) {
        self.plugin.stop().await;
    }

    async fn read(&self, type_name: &str, known: &Observed) -> Result<Option<Observed>, Fault> {
        let resource = self.resource(type_name)?;
        let read = async {
            self.plugin.read(resource, &state::upgraded(&self.plugin, resource, known).await?).await
        };
        observed(resource, read.await)
    }

    async fn import(&self, type_name: &str, id: &str) -> Result<Option<Observed>, Fault> {
        let resource = self.resource(type_name)?;
        observed(resource, self.plugin.import(resource, id).await)
    }

    async fn plan<'a>(
        &'a self,
        type_name: &'a str,
        current: Option<&Observed>,
        desired: Desired<'_>,
    ) -> Result<Plan<'a>, Fault> {
        let resource = self.resource(type_name)?;
        let prior = current.map(|current| state::instance(resource, current)).transpose().map_err(failed)?;
        let is_versioned = self.catalog.types.iter().any(|ty| ty.name == type_name && ty.mapping.versioned);
        let planner = Planner { plugin: &self.plugin, resource, desired, is_versioned };
        let Change { action, changes, replaces, unsent } = planner.plan(prior).await?;
        let timeouts = desired.arguments.get(TIMEOUTS).unwrap_or(&Json::Null);
        let limit = match &action {
            Action::Create(plan) => limits::limit("create", timeouts, plan.private()),
            Action::Update(plan) => limits::limit("update", timeouts, plan.private()),
            Action::Store(_) => None,
        };
        Ok(Plan { changes, replaces, unsent, limit, apply: Box::pin(self.apply(resource, action)) })
    }

    async fn delete(&self, type_name: &str, current: &Observed) -> Result<(), Fault> {
        let resource = self.resource(type_name)?;
        let delete = async {
            let plan = self.plugin.plan(resource, Some(&state::instance(resource, current)?), None).await?;
            self.plugin.apply(resource, &plan).await.error.map_or(Ok(()), Err)
        };
        delete.await.map_err(failed)
    }

    fn deletion_limit(&self, _: &str, current: &Observed) -> Option<Duration> {
        let timeouts = current.attributes.get(TIMEOUTS).unwrap_or(&Json::Null);
        limits::limit("delete", timeouts, &Notes::parse(&current.notes).ok()?.private())
    }
}

fn observed(
    resource: ResourceType,
    found: Result<Option<Instance>, Error>,
) -> Result<Option<Observed>, Fault> {
    found
        .and_then(|found| found.map(|instance| state::observed(resource, &instance)).transpose())
        .map_err(failed)
}

fn failed(error: Error) -> Fault {
    fault::from(error, FaultClass::Failed)
}
