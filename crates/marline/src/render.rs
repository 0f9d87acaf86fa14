//! `marline render`: prints the Secrets that TemplatedSecrets would give.

use std::{io, process::ExitCode};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use marline_api::{Json, output::Output};
use marline_check::{Finding, Options, Report, World};
use marline_manifest::Manifests;
use serde_json::json;

use crate::{
    check::{self, Inputs, report},
    output::ObjectForm,
};

/// Mistakes in other kinds are for `marline check`.
const KINDS: [&str; 4] = ["TemplatedSecret", "Secret", "ConfigMap", "ReferenceGrant"];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Print values that are text under stringData, not in base64
    #[arg(long)]
    decode: bool,
    #[command(flatten)]
    output: ObjectForm,
}

pub async fn run(Args { inputs, decode, output }: Args) -> Result<ExitCode> {
    let (namespace, client) = inputs.connect().await?;
    let Manifests { mut documents, faults } = inputs.read();
    documents.retain(|document| KINDS.contains(&document.kind()));
    let world = World::new(documents, &[], Options { namespace, strict: true, needs_values: true });
    let Report { mut findings, secrets, .. } = check::judge(world, client).await?;
    findings.extend(faults.into_iter().map(Finding::from));
    secrets.iter().try_for_each(|secret| output.print(&manifest(secret, decode)))?;
    report::sort(&mut findings);
    eprint!("{}", report::text(&findings, &io::stderr()));
    Ok(check::exit_code(&findings))
}

/// The operator adds an owner and its own annotations, which hold what only a cluster knows.
fn manifest(Output { id, r#type, data, labels, annotations, .. }: &Output, decode: bool) -> Json {
    let metadata = json!({"name": id.name, "namespace": id.namespace});
    let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": r#type});
    for (field, entries) in [("labels", labels), ("annotations", annotations)] {
        entries.iter().for_each(|(key, value)| secret["metadata"][field][key] = value.as_str().into());
    }
    for (key, value) in data {
        match str::from_utf8(value) {
            Ok(text) if decode => secret["stringData"][key] = text.into(),
            _ => secret["data"][key] = BASE64_STANDARD.encode(value).into(),
        }
    }
    secret
}
