//! `marline graph`: what depends on a Secret, and the state of each part.

mod diagram;
mod tree;

use std::{collections::BTreeMap, process::ExitCode};

use anstream::{AutoStream, ColorChoice};
use anyhow::Result;
use marline_api::Json;
use marline_refs::Id;
use serde_json::json;

use crate::{
    dependants::{Dependants, Place, Target, Verdict},
    output::print,
};

#[derive(clap::Args)]
pub struct Args {
    /// secret/NAME or configmap/NAME [default: the whole namespace]
    #[arg(value_name = "KIND/NAME", value_parser = Target::parse)]
    target: Option<Target>,
    /// The form of the graph
    #[arg(short, long, value_name = "FORMAT", default_value = "tree", value_parser = ["tree", "json", "dot", "mermaid"])]
    output: String,
    #[command(flatten)]
    place: Place,
}

/// A graph, judged and ready to be shown.
pub struct Picture<'a> {
    graph: &'a Dependants,
    verdicts: BTreeMap<&'a Id, Verdict>,
    warnings: BTreeMap<&'a Id, String>,
}

pub async fn run(Args { target, output, place }: Args) -> Result<ExitCode> {
    let mut survey = place.survey(target.as_ref()).await?;
    let graph = survey.take().await?;
    // What waits for a Secret is worth showing, but a mistyped name is not.
    if let Some(root) = survey.root.as_ref().filter(|_| graph.consumers.is_empty()) {
        graph.root(root)?;
    }
    let picture = Picture::of(&graph);
    print(&match &*output {
        "json" => format!("{:#}\n", picture.json()),
        "dot" => diagram::dot(&picture),
        "mermaid" => diagram::mermaid(&picture),
        _ => tree::draw(&picture, &survey, AutoStream::choice(&std::io::stdout()) != ColorChoice::Never),
    })?;
    graph.mention_hidden();
    Ok(ExitCode::SUCCESS)
}

impl<'a> Picture<'a> {
    pub fn of(graph: &'a Dependants) -> Self {
        Self { graph, verdicts: graph.judge(), warnings: graph.warnings() }
    }

    pub fn json(&self) -> Json {
        let node = |(id, verdict): (&&Id, &Verdict)| {
            let mut node = json!(verdict);
            (node["id"], node["group"], node["kind"]) =
                (name(id).into(), json!(id.kind.group), json!(id.kind.name));
            (node["namespace"], node["name"]) = (json!(id.namespace), json!(id.name));
            if let Some(warning) = self.warnings.get(id) {
                node["warning"] = json!(warning);
            }
            node
        };
        let edge = |(from, to)| json!({"from": name(from), "to": name(to), "type": self.relation(from, to)});
        let nodes: Json = self.verdicts.iter().map(node).collect();
        json!({"nodes": nodes, "edges": self.edges().map(edge).collect::<Json>(), "hidden": self.graph.hidden})
    }

    fn edges(&self) -> impl Iterator<Item = (&'a Id, &'a Id)> {
        self.graph.below.iter().flat_map(|(from, below)| below.iter().map(move |to| (from, to)))
    }

    /// How `to` depends on `from`.
    fn relation(&self, from: &Id, to: &Id) -> &'static str {
        match self.graph.consumers.get(to) {
            None => "writes",
            Some(consumer) if consumer.confirms().iter().any(|login| login.source == *from) => "confirms",
            Some(_) if self.graph.sources.contains_key(from) => "reads",
            Some(_) => "uses",
        }
    }
}

/// A name that no other object has.
fn name(id: &Id) -> String {
    let dot = if id.kind.group.is_empty() { "" } else { "." };
    format!("{}{dot}{}/{}/{}", id.kind.name, id.kind.group, id.namespace, id.name)
}
