//! Whether a new value would suit all that read it, found by trying it on them.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use anyhow::Result;
use marline_api::{
    Json,
    inputs::Unresolved,
    source::{Data, Source},
    templated_secret::Worker,
};
use marline_refs::{Id, Input};

use crate::dependants::{Consumer, Dependants, Role, Sight, Survey};

type Sources = HashMap<Id, Arc<Source>>;

/// What would stop working if `input` had that `value`.
pub async fn objections(
    survey: &Survey,
    graph: &Dependants,
    input: &Input,
    value: &[u8],
) -> Result<BTreeSet<String>> {
    let before = all_sources(survey, graph).await?;
    let mut values = before[&input.source].values.clone().unwrap_or_default();
    let old = values.insert(input.key.clone(), value.to_vec()).unwrap_or_default();
    let mut objections = BTreeSet::from_iter(
        structure(&old).map(|what| format!("{input} holds {what}, which a random text cannot replace")),
    );

    let (mut after, mut worker) = (before.clone(), Worker::default());
    // A reader is tried again whenever one of its sources has moved on, so its last verdict is on new values only.
    let mut verdicts = HashMap::new();
    let mut pending = VecDeque::from([(input.source.clone(), values, 0)]);
    while let Some((id, values, depth)) = pending.pop_front() {
        after
            .entry(id.clone())
            .and_modify(|old| *old = Arc::new(Source::new(old.meta.clone(), &old.r#type, values)));
        for reader in graph.below(&id).filter_map(|id| graph.consumers.get(id)) {
            let (earlier, _) = attempt(reader, &before, &mut worker);
            let (problems, output) = attempt(reader, &after, &mut worker);
            let new = problems.into_iter().filter(|problem| !earlier.contains(problem));
            verdicts.insert(&reader.id, Vec::from_iter(new));
            // A way longer than there are consumers is a cycle.
            if let Some((id, values)) = output.filter(|_| depth < graph.consumers.len()) {
                pending.retain(|(other, ..)| *other != id);
                pending.push_back((id, values, depth + 1));
            }
        }
    }
    for (id, problems) in verdicts {
        objections
            .extend(problems.iter().map(|problem| format!("the new value would not suit {id}: {problem}")));
    }
    Ok(objections)
}

/// The problems that `reader` would have with `sources`, and what it would write.
fn attempt(reader: &Consumer, sources: &Sources, worker: &mut Worker) -> (Vec<String>, Option<(Id, Data)>) {
    let get = |id: &Id| sources.get(id).cloned().ok_or(Unresolved::NoSource);
    match &reader.role {
        Role::Template(spec) => {
            let inputs = reader.reads.iter().map(|read| (read.source.clone(), get(&read.source))).collect();
            match spec.render(&reader.id, &inputs, worker) {
                Ok(output) => (Vec::new(), Some((output.id, output.data))),
                Err(fault) => (vec![fault.to_string()], None),
            }
        }
        Role::Kong(object) => (object.problems(&get).iter().map(ToString::to_string).collect(), None),
        _ => (Vec::new(), None),
    }
}

/// The sources of the graph, and the others that its templates and plugins read.
async fn all_sources(survey: &Survey, graph: &Dependants) -> Result<Sources> {
    let mut sources: Sources =
        graph.sources.keys().filter_map(|id| Some((id.clone(), graph.source(id)?.clone()))).collect();
    let tried = graph.consumers.values().filter(|it| matches!(it.role, Role::Template(_) | Role::Kong(_)));
    let others = tried
        .flat_map(|it| &it.reads)
        .map(|read| read.source.clone())
        .filter(|id| !graph.sources.contains_key(id));
    for (id, sight) in survey.sources(others.collect()).await? {
        if let Sight::Seen(source) = sight {
            sources.insert(id, source);
        }
    }
    Ok(sources)
}

/// What `value` is, if it is more than a password.
fn structure(value: &[u8]) -> Option<&'static str> {
    let Ok(text) = str::from_utf8(value) else { return Some("binary data") };
    let is_document = serde_json::from_str(text).is_ok_and(|json: Json| json.is_object() || json.is_array());
    is_document
        .then_some("a JSON document")
        .or(text.contains("-----BEGIN ").then_some("a key or certificate"))
}
