//! A configured provider process, as a [`Connection`].

use std::sync::Arc;

use async_trait::async_trait;
use marline_managed::driver::{Applied, Connection, Desired, Fault, FaultClass, Observed, Plan};
use marline_tfplugin::{Error, Instance, Plugin, ProviderSchema, ResourceType};

use crate::{
    fault, plan,
    state::{self, Notes},
};

pub struct Process {
    pub plugin: Plugin,
    pub schema: Arc<ProviderSchema>,
}

impl Process {
    fn resource(&self, name: &str) -> Result<ResourceType<'_>, Fault> {
        self.schema
            .resource(name)
            .ok_or_else(|| FaultClass::Invalid.because(format_args!("{name} is not served")))
    }
}

#[async_trait]
impl Connection for Process {
    fn is_alive(&self) -> bool {
        self.plugin.is_running()
    }

    async fn read(&self, type_name: &str, known: &Observed) -> Result<Option<Observed>, Fault> {
        let resource = self.resource(type_name)?;
        let read = async {
            let notes = Notes::of(known)?;
            let value =
                self.plugin.upgrade(resource, notes.schema_version, notes.state(known).as_bytes()).await?;
            self.plugin.read(resource, &notes.instance(value)).await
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
        let (plan, changes) = plan::plan(&self.plugin, resource, prior, desired).await?;
        let replaces = plan.requires_replace.iter().map(fault::names).collect();
        let apply = async move {
            let applied = self.plugin.apply(resource, &plan).await;
            match observed(resource, Ok(applied.instance)) {
                Ok(observed) => Applied { observed, fault: applied.error.map(failed) },
                Err(fault) => {
                    Applied { observed: None, fault: Some(Fault { class: FaultClass::Lost, ..fault }) }
                }
            }
        };
        Ok(Plan { changes, replaces, unsent: Vec::new(), limit: None, apply: Box::pin(apply) })
    }

    async fn delete(&self, type_name: &str, current: &Observed) -> Result<(), Fault> {
        let resource = self.resource(type_name)?;
        let delete = async {
            let plan = self.plugin.plan(resource, Some(&state::instance(resource, current)?), None).await?;
            self.plugin.apply(resource, &plan).await.error.map_or(Ok(()), Err)
        };
        delete.await.map_err(failed)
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
