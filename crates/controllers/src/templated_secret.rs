//! Renders each TemplatedSecret into its Secret.

mod formers;
mod health;
mod workers;

use std::{sync::Arc, time::Duration};

use marline_api::{
    output::Output,
    preview::Preview,
    status::{Problem, READY, Reason},
    templated_secret::{self, Fault, Quick, Spec},
};
use marline_refs::Id;
use marline_runtime::{Controller, Failure, Object, Objects, Runtime, Tasks};

use self::{formers::Formers, workers::Workers};

const SECRET_NAME: &str = "secretName";
const FORMER_SECRETS: &str = "formerSecrets";
const PREVIEWS_AT_ONCE: usize = 16;

/// The controller of TemplatedSecrets.
pub struct TemplatedSecrets {
    objects: Arc<Objects<Spec>>,
    workers: Workers,
    formers: Formers,
}

/// The outputs of one object.
struct Outputs {
    present: Id,
    /// The names of the others that may still exist.
    formers: Vec<Arc<str>>,
}

impl TemplatedSecrets {
    /// Starts to watch them.
    pub fn watch(runtime: &Arc<Runtime>, tasks: &Tasks) -> Self {
        let edges = |id: &Id, spec: &Spec, _: &_| spec.edges(id);
        let objects = Objects::reconciled(runtime, templated_secret::resource(), tasks, edges);
        Self { objects, workers: Workers::new(tasks), formers: Formers::default() }
    }

    /// What would happen to the output of each. It only reads.
    pub async fn preview(&self) -> Vec<(Id, Result<Preview, Failure>)> {
        self.objects.known().await;
        let preview =
            async |object: &Object<Spec>| self.objects.preview(object, &self.render(object).await?).await;
        self.objects.judge_all(PREVIEWS_AT_ONCE, preview).await
    }

    async fn render(&self, object: &Object<Spec>) -> Result<Output, Failure> {
        let spec = object.spec.as_ref().map_err(Clone::clone)?;
        let quick = spec.render(&object.id, &self.objects.inputs(object).await?, &mut Quick);
        match quick.map_err(failure) {
            Err(Failure::Transient(_)) => self.render_in_worker(object).await,
            done => done,
        }
    }

    async fn render_in_worker(&self, object: &Object<Spec>) -> Result<Output, Failure> {
        let turn = self.workers.turn(&object.id.namespace).await.ok_or(Failure::Stale)?;
        // The wait may have been long: the inputs may have changed, or the object be mended or gone.
        let inputs = self.objects.inputs(object).await?;
        let object = self.objects.newest(object)?;
        let rendering = turn.run(move |worker| {
            let spec = object.spec.as_ref().map_err(Problem::clone)?;
            spec.render(&object.id, &inputs, worker)
        });
        rendering.await.map_err(failure)
    }

    /// It sets `outputs` once the present one is written, which it may be although this fails.
    async fn write(&self, object: &Object<Spec>, outputs: &mut Option<Outputs>) -> Result<Id, Failure> {
        let output = self.render(object).await?;
        let published = self.objects.publish(object, &output).await;
        self.formers.note(object, &output.id);
        match &published {
            Err(failure) if failure.problem().is_none_or(|it| it.reason != Reason::InUse) => {
                return Err(failure.clone());
            }
            _ => {}
        }
        // After a rename the new output comes first, so there is never none.
        let formers = self.formers.of(&self.objects.runtime.client, object, &output.id).await?;
        let withdrawn = self.objects.withdraw(object, &formers, Some(&output.id)).await;
        let left = formers.iter().filter(|id| withdrawn.is_err() && **id != output.id);
        *outputs =
            Some(Outputs { present: output.id.clone(), formers: left.map(|id| id.name.clone()).collect() });
        withdrawn.and(published).map(|()| output.id)
    }
}

impl Controller for TemplatedSecrets {
    type Spec = Spec;

    fn objects(&self) -> &Objects<Spec> {
        &self.objects
    }

    async fn reconcile(&self, object: &Object<Spec>) -> Result<Option<Duration>, Failure> {
        if object.meta.is_deleting() {
            self.forget(&object.id).await;
            return Ok(None);
        }
        let mut outputs = None;
        let written = self.write(object, &mut outputs).await;
        let noted = self.note_health(object, written.as_ref().err()).await;
        let warnings =
            self.objects.warn(object, &object.spec.as_ref().map(Spec::warnings).unwrap_or_default());
        let message = match &written {
            Ok(secret) => format!("{secret} is up to date.{warnings}"),
            Err(failure) => failure.problem().map(sentence).unwrap_or_default(),
        };
        let outcome = written.clone().map(|_| (Reason::UpToDate, message.clone()));
        let conclusion = self.objects.conclude(object, READY, outcome, |status| {
            status.set("message", marline_api::status::shorten(&message));
            if let Some(Outputs { present, formers }) = outputs {
                status.set(SECRET_NAME, &present.name);
                status.set(FORMER_SECRETS, Some(formers).filter(|formers| !formers.is_empty()));
            }
        });
        conclusion.await.and(noted).map(|()| None)
    }

    async fn forget(&self, id: &Id) {
        self.objects.runtime.set_broken(id, None);
    }
}

fn failure(fault: Fault) -> Failure {
    match fault.into_problem() {
        problem if problem.reason == Reason::ReconcileError => Failure::Transient(problem),
        problem => Failure::Blocked(problem),
    }
}

/// Tools match on the sentences about `spec.data`, which name no field. A line and column need one.
fn sentence(problem: &Problem) -> String {
    let is_jinja = |field: &String| field.starts_with("spec.render") || field.starts_with("spec.sources");
    if problem.field.as_ref().is_some_and(is_jinja) { problem.to_string() } else { problem.cause.clone() }
}
