//! Takes a case from creation to deletion, with Marline and with the bare client in turn.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use marline_api::{
    Json,
    resource::{Resource, Scope},
};
use marline_testkit::Handle;
use serde_json::json;
use tokio::time::sleep;

use super::{
    cases::{Case, Manifests, Version},
    commands::Commands,
};
use crate::{
    keepers::MARLINE,
    lab::{Lab, concurrently, has_condition, name_of, new_password},
    plane::{MERGE, Plane, collection},
    samples::Samples,
    table::Row,
    watch::Watch,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Create,
    Update,
    /// The source changes.
    Rotate,
    Delete,
}

/// The objects and outputs by name, as a step left them.
#[derive(Default)]
struct Written {
    objects: BTreeMap<String, Json>,
    outputs: BTreeMap<String, Json>,
}

pub async fn measure(lab: &Lab, floor: &Plane, case: &Case, title: &str) -> Result<Vec<Row>> {
    let (mut times, mut commands) = (BTreeMap::<Step, [Samples; 2]>::new(), Vec::new());
    for round in usize::from(case.rounds == 1)..=case.rounds {
        let name = format!("wide{:06x}", fastrand::u32(..1 << 24));
        let mut version = Version { name, edition: 1, password: new_password() };
        let first = (case.manifests)(&version);
        concurrently(first.inputs.iter().map(|input| lab.apply(input))).await?;
        if case.floor.is_some() {
            copy_crd(lab, floor, &first.objects[0]).await?;
            // The others only matter to an operator.
            let inputs =
                first.inputs.iter().enumerate().filter(|(n, input)| *n == 0 || input["kind"] == "Namespace");
            concurrently(inputs.map(|(_, input)| floor.apply(input))).await?;
        }
        for step in [Step::Create, Step::Update, Step::Rotate, Step::Delete] {
            match step {
                Step::Update => version.edition = 2,
                Step::Rotate if first.output.is_empty() => continue,
                Step::Rotate => version.password = new_password(),
                Step::Delete if round == case.rounds && first.objects[0]["kind"] == MARLINE.kind => {
                    let manifests = (case.manifests)(&version);
                    commands = Commands::new(lab)?.on_templates(lab, &manifests, title).await?;
                }
                Step::Create | Step::Delete => {}
            }
            let (manifests, [ours, bare]) = ((case.manifests)(&version), times.entry(step).or_default());
            rest(lab, &manifests).await?;
            let (time, written) = take(lab, step, &manifests, None).await?;
            ours.record(round, time);
            if case.floor.is_some() {
                rest(lab, &manifests).await?;
                bare.record(round, take(floor, step, &manifests, Some(&written)).await?.0);
            }
        }
        let sources = first.inputs.iter().filter(|input| input["kind"] == "Secret");
        concurrently(sources.map(|source| delete(lab, source))).await?;
    }
    let row = |(step, [ours, bare]): (&Step, &[Samples; 2])| {
        let work = format!("{title}: {}", format!("{step:?}").to_lowercase());
        match case.floor {
            Some(target) => Row::timed(&work, ours, ("the API writes, bare", bare), target),
            None => Row::alone(&work, ours),
        }
    };
    Ok(times.iter().map(row).chain(commands).collect())
}

/// Takes `step`, and times it until watches show all of its results. With `written`, it makes those too.
async fn take(
    plane: &Plane,
    step: Step,
    manifests: &Manifests,
    written: Option<&Written>,
) -> Result<(Duration, Written)> {
    let Manifests { inputs, objects, output } = manifests;
    let [api_version, kind] =
        ["apiVersion", "kind"].map(|field| objects[0][field].as_str().unwrap_or_default());
    let mut kept = Watch::open(&plane.client, &collection(api_version, kind, "")).await?;
    let mut secrets = Watch::open(&plane.client, &collection("v1", "Secret", "")).await?;
    let data: Vec<_> = output.iter().map(|(key, value)| (key, BASE64_STANDARD.encode(value))).collect();
    let send = async |object: &Json| {
        match step {
            Step::Create | Step::Update => plane.apply(object).await?,
            Step::Rotate => {}
            Step::Delete => delete(plane, object).await?,
        }
        match written {
            Some(written) => written.repeat(plane, step, object).await,
            None => Ok(()),
        }
    };

    let (mut result, start) = (Written::default(), Instant::now());
    if step == Step::Rotate {
        let patch = json!({"stringData": {"password": inputs[0]["stringData"]["password"]}});
        plane.handle(&inputs[0]).send(Method::PATCH, "?fieldManager=user", MERGE, &patch).await?;
    }
    concurrently(objects.iter().map(send)).await?;
    let mut end = if step == Step::Delete { kept.gone(objects.len()).await? } else { start };
    if step <= Step::Update {
        let seen = kept
            .until(objects.len(), |object| is_current(object, 1 + u8::from(step == Step::Update)))
            .await?;
        (end, result.objects) = (seen.at, seen.objects);
    }
    // An update of a managed resource leaves its connection Secret as it is.
    if !output.is_empty() && step != Step::Delete && (step != Step::Update || kind == MARLINE.kind) {
        let is_output = |secret: &Json| {
            name_of(secret) != name_of(&inputs[0])
                && data.iter().all(|(key, value)| secret["data"][*key] == *value)
        };
        let seen = secrets.until(objects.len(), is_output).await?;
        (end, result.outputs) = (end.max(seen.at), seen.objects);
    }
    Ok((end - start, result))
}

impl Written {
    /// Writes the output and the status of `object`, as far as the operator did.
    async fn repeat(&self, plane: &Plane, step: Step, object: &Json) -> Result<()> {
        if let Some(seen) = self.outputs.get(name_of(object)) {
            let mut output = json!({"apiVersion": "v1", "kind": "Secret", "metadata": object["metadata"], "data": seen["data"]});
            output["metadata"]["annotations"] = seen["metadata"]["annotations"].clone();
            if step == Step::Create {
                plane.create(&output).await?
            } else {
                plane.patch(&output, "", &output).await?
            }
        }
        match self.objects.get(name_of(object)) {
            Some(seen) => plane.patch(object, "/status", &json!({"status": seen["status"]})).await,
            None => Ok(()),
        }
    }
}

/// Whether `object` is Ready, and its conditions say that all is well with that `generation`.
fn is_current(object: &Json, generation: u8) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    has_condition(object, "Ready")
        && conditions
            .all(|condition| condition["status"] == "True" && condition["observedGeneration"] == generation)
}

async fn delete(plane: &Plane, manifest: &Json) -> Result<()> {
    plane.handle(manifest).send(Method::DELETE, "", "application/json", &Json::Null).await?;
    Ok(())
}

/// Lets the operator finish what follows a step, such as events.
async fn rest(lab: &Lab, manifests: &Manifests) -> Result<()> {
    sleep(Duration::from_millis(50)).await;
    if manifests.objects.len() > 1 { lab.quiet().await.map(drop) } else { Ok(()) }
}

/// Has `floor` serve the kind of `object`.
async fn copy_crd(lab: &Lab, floor: &Plane, object: &Json) -> Result<()> {
    let [api_version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default());
    if Handle::new(&floor.client, api_version, kind, "", "").get().await.is_null() {
        let name = Resource::new(api_version, kind, Scope::Namespaced).crd().name.clone();
        let mut crd: Json =
            serde_json::from_str(&lab.fetch(&format!("{}/{name}", Resource::crds().collection(""))).await?)?;
        (crd["metadata"], crd["status"]) = (json!({"name": name}), Json::Null);
        floor.define(&crd).await?;
    }
    Ok(())
}
