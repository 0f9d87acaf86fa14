//! Deployments, StatefulSets and DaemonSets that restart when what they read changes.

mod baseline;
mod names;
mod pod;
mod reloader;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use marline_refs::{Access, DigestKey, Edge, Id, Input, Stamp};
use serde::Deserialize;
use serde_json::json;

pub use self::pod::{Use, uses};
use self::{baseline::Baseline, reloader::Reloader};
use crate::{
    Json,
    annotations::{self, Place},
    inputs::{Inputs, Unresolved},
    meta::Meta,
    output::STAMP,
    resource::{Resource, Scope},
    status::Problem,
};

/// The annotation by which a workload opts in.
pub const RELOAD: &str = "marline.dev/reload";
/// The annotation of the pod template whose change starts a rollout.
pub const RESTARTED_AT: &str = "marline.dev/restarted-at";
/// The annotation with the digests of what the pods were last started with.
pub const BASELINE: &str = "marline.dev/baseline";

/// The longest baseline that names its inputs, in bytes. All annotations of an object share 256 KiB.
const PLAIN_LIMIT: usize = 16 << 10;
/// What a packed baseline and its stamp may take of those together.
const ROOM: usize = 192 << 10;

/// The kinds that can be restarted.
pub fn resources() -> [Resource; 3] {
    ["Deployment", "StatefulSet", "DaemonSet"].map(|kind| Resource::new("apps/v1", kind, Scope::Namespaced))
}

/// Whether a workload with that metadata and pod template asks Marline for restarts. Its own word goes first.
pub fn has_opted_in(meta: &Meta, template: &Json) -> bool {
    match meta.switch(RELOAD) {
        Ok(None) => pod_meta(template).flag(RELOAD),
        own => own == Ok(Some(true)),
    }
}

fn pod_meta(template: &Json) -> Meta {
    Meta::deserialize(&template["metadata"]).unwrap_or_default()
}

/// Whether a workload with that metadata and pod template asks for restarts, of Marline or of Reloader.
pub fn is_annotated(meta: &Meta, template: &Json) -> bool {
    let on_template = template["metadata"]["annotations"].as_object().into_iter().flat_map(|all| all.keys());
    has_opted_in(meta, template)
        || meta.annotations.keys().chain(on_template).any(|key| key.contains(reloader::DOMAIN))
}

/// A workload, read for the metadata of its pod template alone.
#[derive(Deserialize)]
struct Outline {
    spec: OutlineSpec,
}

#[derive(Deserialize)]
struct OutlineSpec {
    template: OutlineTemplate,
}

#[derive(Deserialize)]
struct OutlineTemplate {
    #[serde(default)]
    metadata: Json,
}

/// What is kept of a workload that has opted in, or has tried to.
#[derive(PartialEq)]
pub struct Workload {
    /// What its pods need, each with whether they can start without it.
    uses: BTreeMap<Input, bool>,
    has_opted_in: bool,
    reloader: Reloader,
    flaws: Vec<Problem>,
    baseline: Result<Option<Baseline>, Problem>,
    stamp: Option<Stamp>,
}

/// What has to be done to a workload.
pub enum Step {
    /// Nothing, except to look again after this long.
    Keep(Option<Duration>),
    /// Send this merge patch, which leaves the pods alone.
    Note(Json),
    /// Send this merge patch, which restarts them for these changes.
    Restart(Json, Vec<Input>),
}

impl Workload {
    /// The workload `id`, unless it has nothing to do with Marline. Reloader's annotations count only `with_reloader`.
    pub fn parse(id: &Id, meta: &Meta, json: &[u8], with_reloader: bool) -> Option<Self> {
        let outline =
            json!({"metadata": serde_json::from_slice::<Outline>(json).ok()?.spec.template.metadata});
        let has_opted_in = has_opted_in(meta, &outline);
        let mut flaws = annotations::review(meta, Place::Workload, "metadata");
        flaws.extend(annotations::review(&pod_meta(&outline), Place::Workload, "spec.template.metadata"));
        if !has_opted_in && !with_reloader && flaws.is_empty() {
            return None;
        }
        let template = serde_json::from_slice::<Json>(json).ok()?["spec"]["template"].take();
        let found = uses(&id.namespace, &template["spec"]);
        let reloader =
            if with_reloader { Reloader::parse(id, meta, &template, &found) } else { Reloader::default() };
        let mut uses = BTreeMap::new();
        let is_followed = has_opted_in || reloader.is_on();
        for Use { input, is_optional, .. } in found.into_iter().filter(|_| is_followed) {
            *uses.entry(input).or_insert(true) &= is_optional;
        }
        flaws.extend(reloader.flaws.iter().cloned());
        (is_followed || !flaws.is_empty()).then(|| Self {
            flaws,
            uses,
            has_opted_in,
            reloader,
            baseline: meta.document(BASELINE),
            stamp: meta.stamp(),
        })
    }

    /// What it reads, and the kinds of source among whose names it searches.
    pub fn edges(&self, id: &Id) -> Vec<Edge> {
        let sources = self.uses.keys().map(|input| &input.source).chain(self.reloader.named());
        let mut edges: Vec<Edge> = sources.map(|source| Access::Reads.to(source.clone())).collect();
        edges.extend(self.reloader.searched(id).map(|all| Access::Observes.to(all)));
        edges.sort();
        edges.dedup();
        edges
    }

    /// Whether a pattern of its annotations matches `source`.
    pub fn searches_for(&self, source: &Id) -> bool {
        self.reloader.matches(source)
    }

    /// What is wrong with its annotations. The rest of them still count.
    pub fn flaws(&self) -> &[Problem] {
        &self.flaws
    }

    /// Compares `inputs` with what the pods were started with. `matched` are the sources that it
    /// [searches for](Self::searches_for).
    pub fn plan(
        &self,
        inputs: &Inputs,
        matched: &[Id],
        key: &DigestKey,
        now: Timestamp,
    ) -> Result<Step, Problem> {
        if !self.has_opted_in && !self.reloader.is_on() {
            return Ok(Step::Keep(None));
        }
        let stored = self.baseline.as_ref().map_err(Clone::clone)?.as_ref();
        let earlier = stored.filter(|baseline| baseline.is_keyed_with(key));
        let (mut baseline, mut stamp, mut changed) = (Baseline::new(key), Stamp::default(), Vec::new());
        let own = self.uses.iter().filter(|_| self.has_opted_in).map(|(input, _)| (input.clone(), true));
        for (input, counts) in own.chain(self.reloader.inputs(inputs, matched)) {
            let source = inputs.get(&input.source).ok();
            let content = source.as_ref().and_then(|source| source.content());
            let may_be_absent = self.uses.get(&input) == Some(&true);
            if baseline.carry(key, &input, content.map(|(_, values)| values), earlier, may_be_absent)
                && counts
            {
                changed.push(input.clone());
            }
            if counts {
                stamp.record_input(&input, content);
            }
        }

        let mut stamp = Some(stamp);
        if json!(baseline).to_string().len() > PLAIN_LIMIT {
            baseline = baseline.pack(key);
            // Restarts go by the baseline, so they still work where there is no room for a stamp.
            let room = ROOM.saturating_sub(json!(baseline).to_string().len());
            stamp = stamp.map(|it| by_source(&it, inputs)).filter(|it| json!(it).to_string().len() <= room);
        }

        let annotations = |baseline: &Baseline, stamp: Option<&Stamp>| json!({"annotations": {BASELINE: json!(baseline).to_string(), STAMP: stamp.map(|it| json!(it).to_string())}});
        let Some(earlier) = earlier.filter(|_| !changed.is_empty()) else {
            let is_noted = stored == Some(&baseline) && self.stamp == stamp;
            return Ok(if is_noted {
                Step::Keep(None)
            } else {
                Step::Note(json!({"metadata": annotations(&baseline, stamp.as_ref())}))
            });
        };
        self.check_startable(inputs)?;
        Ok(match (self.reloader.pause, earlier.due) {
            (Some(pause), None) => {
                let postponed =
                    Baseline { due: now.checked_add(pause).ok().or(Some(now)), ..earlier.clone() };
                Step::Note(json!({"metadata": annotations(&postponed, self.stamp.as_ref())}))
            }
            (Some(_), Some(due)) if now < due => Step::Keep(Some(now.duration_until(due).unsigned_abs())),
            _ => {
                let template = json!({"metadata": {"annotations": {RESTARTED_AT: now}}});
                Step::Restart(
                    json!({"metadata": annotations(&baseline, stamp.as_ref()), "spec": {"template": template}}),
                    changed,
                )
            }
        })
    }

    /// Restarting pods that could not start again would turn a lost Secret into an outage.
    fn check_startable(&self, inputs: &Inputs) -> Result<(), Problem> {
        for (input, _) in self.uses.iter().filter(|(_, is_optional)| !**is_optional) {
            let has_key = inputs
                .get(&input.source)
                .map(|source| input.is_wide() || source.keys().any(|key| *key == input.key));
            let missing =
                has_key.map_or(Some(Unresolved::NoSource), |has_key| (!has_key).then_some(Unresolved::NoKey));
            if let Some(problem) = missing.map(|why| why.problem(&input.source, &input.key)) {
                return Err(problem.within("not restarted, since new pods could not start"));
            }
        }
        Ok(())
    }
}

/// `stamp` with one entry for all the keys of each source.
fn by_source(stamp: &Stamp, inputs: &Inputs) -> Stamp {
    let mut shorter = Stamp::default();
    for id in stamp.inputs().map(|input| &input.source).collect::<BTreeSet<_>>() {
        let source = inputs.get(id).ok();
        shorter
            .record_input(&Input::new(id, Input::ALL), source.as_ref().and_then(|source| source.content()));
    }
    shorter
}

#[cfg(test)]
mod tests;
