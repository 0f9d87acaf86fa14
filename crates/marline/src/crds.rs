//! `marline crds`: prints definitions, without a cluster.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, anyhow};
use marline_api::{Json, mapping::Mapping, provider, status::Problem};
use marline_controllers::drivers;

use crate::{options::Plugins, output::ObjectForm};

#[derive(clap::Args)]
pub struct Args {
    /// Print this provider's kinds, such as cyrilgdn/postgresql@1.26.0
    #[arg(long, value_name = "SOURCE@VERSION")]
    provider: Option<String>,
    /// Only these resource types; * stands for any text
    #[arg(long, value_name = "TYPE", requires = "provider", value_delimiter = ',', default_value = "*")]
    resources: Vec<String>,
    /// Use this mapping in place of the one that Marline ships
    #[arg(long, value_name = "FILE", requires = "provider")]
    mapping: Option<PathBuf>,
    #[command(flatten)]
    plugins: Plugins,
    #[command(flatten)]
    output: ObjectForm,
}

pub async fn run(Args { provider, resources, mapping, plugins, output }: Args) -> Result<ExitCode> {
    let show = |crd: Json| output.print(&crd);
    let Some(provider) = provider else {
        marline_schema::builtin_crds().into_iter().try_for_each(show)?;
        return Ok(ExitCode::SUCCESS);
    };
    let (source, version) = provider
        .split_once('@')
        .or(provider.starts_with("builtin/").then_some((&provider, "")))
        .context("write --provider as SOURCE@VERSION")?;
    let spec = provider::Spec::new(source, version, resources);
    let mapping = match mapping {
        Some(path) => {
            std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?
        }
        None => spec.shipped_mapping().to_owned(),
    };
    // The fields that a problem names are those of a Provider object, which is not what the user wrote here.
    let cause = |problem: Problem| anyhow!(problem.cause);
    let mapping = Mapping::parse(&mapping).map_err(cause)?;
    let catalog = drivers::load(&plugins.dir()?, spec, mapping, None).await.map_err(cause)?.catalog;
    catalog.resources().try_for_each(|resource| show(marline_schema::provider_crd(&catalog, resource)))?;
    Ok(ExitCode::SUCCESS)
}
