//! `marline check`: finds in manifests what the cluster would find later.

mod lookup;
mod providers;
pub mod report;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use marline_api::templated_secret::Worker;
use marline_check::{Code, Finding, Options, Report, World};
use marline_manifest::Manifests;
use marline_runtime::Client;

use self::report::Format;
use crate::{
    options::{self, Cluster, Plugins},
    output::print,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Make a reference to something that is not among the inputs an error
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    plugins: Plugins,
    /// How to print the findings
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

/// The manifests, and where to look for what they refer to.
#[derive(clap::Args)]
pub struct Inputs {
    /// Files, folders, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The namespace of objects that name none [default: default; with --cluster, the context's]
    #[arg(short, long, value_name = "NAME", value_parser = options::namespace)]
    namespace: Option<String>,
    /// Look up in the cluster what is not among the inputs
    #[arg(long = "cluster")]
    is_online: bool,
    #[command(flatten)]
    cluster: Cluster,
}

pub async fn run(Args { inputs, strict, plugins, output }: Args) -> Result<ExitCode> {
    let (namespace, client) = inputs.connect().await?;
    let Manifests { documents, faults } = inputs.read();
    let (catalogs, unloaded) = providers::load(&documents, &namespace, &plugins).await;
    let world = World::new(documents, &catalogs, Options { namespace, strict, needs_values: false });
    let Report { mut findings, checked, skipped, .. } = judge(world, client).await?;
    findings.extend(faults.into_iter().map(Finding::from).chain(unloaded));
    print(&report::write(&mut findings, output, (checked, skipped), &std::io::stdout()))?;
    Ok(exit_code(&findings))
}

impl Inputs {
    /// The namespace of objects that name none, and the cluster if it is to be asked.
    pub async fn connect(&self) -> Result<(String, Option<Client>)> {
        let config = if self.is_online { Some(self.cluster.config().await?) } else { None };
        let namespace = self.namespace.as_ref().or(config.as_ref().map(|config| &config.default_namespace));
        Ok((
            namespace.map_or("default", String::as_str).to_owned(),
            config.map(Client::for_user).transpose()?,
        ))
    }

    pub fn read(&self) -> Manifests {
        marline_manifest::read(&self.paths)
    }
}

pub async fn judge(mut world: World, client: Option<Client>) -> Result<Report> {
    if let Some(client) = client {
        lookup::answer(&mut world, &client).await?;
    }
    let report = world.judge(&mut Worker::default());
    // The process is about to end, and freeing each object would be a fifth of its time.
    std::mem::forget(world);
    Ok(report)
}

pub fn exit_code(findings: &[Finding]) -> ExitCode {
    if findings.iter().any(|finding| finding.code == Code::Unreadable) {
        ExitCode::from(2)
    } else {
        ExitCode::from(u8::from(findings.iter().any(Finding::is_error)))
    }
}
