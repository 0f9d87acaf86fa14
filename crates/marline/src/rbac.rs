//! `marline rbac`: the rights that Providers and ReferenceRules need, as roles that join the operator's.

mod library;
mod role;

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Context, Result, ensure};
use marline_api::{
    Json,
    inputs::Unresolved,
    mapping::Mapping,
    provider,
    resource::{Resource, Scope},
    rule::{self, Role},
    source::Source,
};
use marline_controllers::drivers;
use marline_kong::KongKind;
use marline_refs::Kind;
use serde::Deserialize;

use self::{library::Library, role::Rights};
use crate::{
    options::{Cluster, Plugins, Sharing},
    output::ObjectForm,
};

const READ: &[&str] = &["get", "list", "watch"];

#[derive(clap::Args)]
pub struct Args {
    /// Files or folders with Providers and ReferenceRules, and the CRDs and ConfigMaps that they name; - is
    /// standard input [default: those in the cluster]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    output: ObjectForm,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    plugins: Plugins,
    #[command(flatten, next_help_heading = "As the host is run; without PATH, the cluster says")]
    sharing: Sharing,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let library = Library::open(&args.paths, &args.cluster).await?;
    let roster = match library.roster().await?.filter(|_| args.sharing.namespaces.is_none()) {
        Some(published) => published,
        None => args.sharing.roster(&args.cluster.system_namespace)?,
    };
    let show = |grant: &Json| args.output.print(grant);
    let (mut found, mut code) = (0, ExitCode::SUCCESS);
    for resource in [provider::resource(), rule::resource()] {
        for object in library.all(&resource).await? {
            found += 1;
            let id = resource.kind.id("", object["metadata"]["name"].as_str().unwrap_or_default());
            let rights = if resource == rule::resource() {
                of_rule(&library, &object["spec"]).await
            } else {
                of_provider(&library, &object["spec"], &args.plugins).await
            };
            // One broken object must not cost the others their roles.
            match rights {
                Ok(rights) => rights.grants(&id, &roster).iter().try_for_each(show)?,
                Err(error) => {
                    eprintln!("error: {id}: {error:#}");
                    code = ExitCode::FAILURE;
                }
            }
        }
    }
    ensure!(found > 0, "found no Provider or ReferenceRule");
    Ok(code)
}

async fn of_provider(library: &Library, spec: &Json, plugins: &Plugins) -> Result<Rights> {
    let spec = provider::Spec::deserialize(spec).context("spec")?;
    let mut inputs = Vec::new();
    for edge in spec.edges() {
        let object = library.get(&Resource::config_maps(), &edge.target).await?;
        let source = object.and_then(|object| Source::parse(object.to_string().as_bytes()));
        inputs.push((edge.target, source.map(Arc::new).ok_or(Unresolved::NoSource)));
    }
    let mapping = Mapping::parse(&spec.mapping_text(&inputs.into_iter().collect())?)?;
    let catalog = drivers::load(&plugins.dir()?, spec, mapping, None).await?.catalog;

    let mut rights = Rights::default();
    for resource in catalog.resources() {
        rights.add(resource, "", &[READ, &["patch"]].concat());
        rights.add(resource, "/status", &["patch"]);
    }
    for ty in &catalog.types {
        // A connection Secret blocks its owner's deletion, which some clusters allow only with this right.
        ty.resources.iter().for_each(|resource| rights.add(resource, "/finalizers", &["update"]));
        ty.targets().into_iter().for_each(|target| rights.add(target, "", READ));
    }
    for scope in Scope::BOTH {
        let usages =
            Resource::new(&catalog.configs[scope as usize].api_version(), "ProviderConfigUsage", scope);
        rights.add(&usages, "", &["list", "watch"]);
    }
    if catalog.provider.builtin() == Some("kong") {
        rights.add(catalog.types[0].resource(Scope::Cluster), "", &["create", "delete"]);
    }
    Ok(rights)
}

async fn of_rule(library: &Library, spec: &Json) -> Result<Rights> {
    let spec = rule::Spec::deserialize(spec).context("spec")?;
    let target = library.locate(&spec.target).await?;
    let crd = library.crd(&target).await?;
    spec.check(crd.as_ref())?;
    if crd.is_none() && !library::is_built_in(&spec.target) {
        eprintln!(
            "warning: without the CRD of {}, the kinds that it refers to are not known, and are left out",
            spec.target.name
        );
    }
    let paths = spec.paths(crd.as_ref());
    let mut resources = Vec::new();
    for kind in paths.candidates() {
        let crd = library.crd(&library::guess(kind)).await?;
        resources.extend(crd.as_ref().and_then(Resource::of_crd).filter(|resource| resource.kind == *kind));
    }
    let installed = resources.iter().map(|resource| (resource.kind.clone(), resource.scope)).collect();
    let mut related: Vec<(Role, &Kind)> = paths.related(&installed).into_iter().collect();
    if KongKind::of(&spec.target).is_some_and(|kind| !kind.is_plugin()) {
        for plugin in [KongKind::Plugin, KongKind::ClusterPlugin] {
            related.push((Role::Plugin, plugin.kind()));
            resources.push(plugin.resource().clone());
        }
    }
    let (verbs, mut rights) = (spec.rights(related), Rights::default());
    for resource in resources.iter().chain([&target]) {
        rights.add(resource, "", verbs.get(&resource.kind).copied().unwrap_or_default());
    }
    Ok(rights)
}
