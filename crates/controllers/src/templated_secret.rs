//! Renders each TemplatedSecret into its Secret.

use std::{sync::Arc, time::Duration};

use marline_api::{
    output::Output,
    preview::Preview,
    status::{READY, Reason},
    templated_secret::{self, Spec},
};
use marline_refs::Id;
use marline_runtime::{Controller, Failure, Limits, Object, Objects, Runtime, Tasks};

const SECRET_NAME: &str = "secretName";

/// The controller of TemplatedSecrets.
pub struct TemplatedSecrets(Arc<Objects<Spec>>);

impl TemplatedSecrets {
    /// Starts to watch them.
    pub fn watch(runtime: &Arc<Runtime>, tasks: &Tasks) -> Self {
        Self(Objects::reconciled(runtime, templated_secret::resource(), tasks, |id, spec: &Spec, _| {
            spec.edges(id)
        }))
    }

    /// What would happen to the output of each. It only reads.
    pub async fn preview(&self) -> Vec<(Id, Result<Preview, Failure>)> {
        self.0.known().await;
        let mut previews = Vec::new();
        for object in self.0.all() {
            let preview = async { self.0.preview(&object, &self.render(&object).await?).await };
            previews.push((object.id.clone(), preview.await));
        }
        previews
    }

    async fn render(&self, object: &Object<Spec>) -> Result<Output, Failure> {
        let spec = object.spec.as_ref().map_err(Clone::clone)?;
        Ok(spec.render(&object.id, &self.0.inputs(object).await?)?)
    }

    async fn write(&self, object: &Object<Spec>) -> Result<Id, Failure> {
        let output = self.render(object).await?;
        self.0.publish(object, &output).await?;
        // After a rename the new output comes first, so there is never none.
        if let Some(former) =
            object.status.get::<String>(SECRET_NAME).filter(|name| **name != *output.id.name)
        {
            self.0.withdraw(object, &Id::secret(&object.id.namespace, &former)).await?;
        }
        Ok(output.id)
    }
}

impl Controller for TemplatedSecrets {
    type Spec = Spec;

    const LIMITS: Limits = Limits { lane: 16, total: 32 };

    fn objects(&self) -> &Objects<Spec> {
        &self.0
    }

    async fn reconcile(&self, object: &Object<Spec>) -> Result<Option<Duration>, Failure> {
        if object.meta.is_deleting() {
            return Ok(None);
        }
        let written = self.write(object).await;
        let message = match &written {
            Ok(secret) => format!("{secret} is up to date."),
            Err(failure) => failure.problem().map(|problem| problem.cause.clone()).unwrap_or_default(),
        };
        let outcome = written.clone().map(|_| (Reason::UpToDate, message.clone()));
        let conclusion = self.0.conclude(object, READY, outcome, |status| {
            status.set("message", marline_api::status::shorten(&message));
            written.iter().for_each(|secret| status.set(SECRET_NAME, &secret.name));
        });
        conclusion.await.map(|()| None)
    }
}
