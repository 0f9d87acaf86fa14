//! `marline adopt`: hands a kind from its present controller to Marline.

mod activity;
mod report;

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::Method;
use marline_api::{Json, meta::Meta, names, resource::Resource, templated_secret};
use marline_controllers::{provider::Providers, templated_secret::TemplatedSecrets};
use marline_refs::Id;
use marline_runtime::{
    Client, Runtime, Tasks, View,
    crds::{self, ADOPT},
};
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;

use self::report::{Report, Verdict};
use crate::{
    options::{self, Cluster, Plugins},
    output::ReportForm,
};

#[derive(clap::Args)]
pub struct Args {
    /// The CustomResourceDefinition, such as templatedsecrets.k8s.basilfx.net
    crd: String,
    /// Only say what adopting it would do
    #[arg(long)]
    dry_run: bool,
    /// Report only on the objects in this namespace
    #[arg(short, long, value_name = "NAME", requires = "dry_run", value_parser = options::namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    output: ReportForm,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    plugins: Plugins,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let name = args.crd.strip_prefix("crd/").unwrap_or(&args.crd);
    ensure!(names::is_dns_subdomain(name), "'{name}' is not the name of a CustomResourceDefinition");
    let client = Client::for_user(args.cluster.config().await?)?;
    let path = Resource::crds().path(&Resource::crds().kind.id("", name));
    let crd: Json = client
        .get(&path, View::Whole)
        .await?
        .with_context(|| format!("there is no CustomResourceDefinition {name}"))?;
    let (meta, resource) =
        (Meta::deserialize(&crd["metadata"])?, Resource::of_crd(&crd).context("it serves no version")?);
    if crds::is_ours(&meta) && !meta.flag(ADOPT) {
        bail!("{name} is already Marline's own");
    }

    let activity = activity::find(&client, &resource, &meta, &args.cluster.system_namespace);
    let (activity, mut report) = tokio::try_join!(activity, preview(&client, &crd, &resource, &args))?;
    report.old_controller = activity;
    report.verdict = match (args.dry_run, report.is_possible()) {
        (true, _) => Verdict::DryRun,
        (false, false) => Verdict::Refused,
        (false, true) => {
            guard(&client).await?;
            // Without its owners, removing the old package does not collect it.
            let metadata = json!({"annotations": {ADOPT: "true"}, "ownerReferences": null});
            client.write(Method::PATCH, &path, &json!({"metadata": metadata})).await?;
            Verdict::Adopted
        }
    };
    args.output.print(&report, &json!(report))?;
    Ok(if report.verdict == Verdict::Adopted || report.is_clean() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// Runs the operator's own logic on the kind's objects, short of every write.
async fn preview(client: &Client, crd: &Json, resource: &Resource, args: &Args) -> Result<Report> {
    let tasks = Tasks::default();
    let start = timeout(
        Duration::from_secs(30),
        Runtime::start(client.clone(), &args.cluster.system_namespace, &tasks),
    );
    let runtime = start.await.context("cannot watch CRDs, Secrets and ReferenceGrants in all namespaces")?;
    let (manifest, mut previews) = if resource.kind == templated_secret::resource().kind {
        let manifest = marline_schema::builtin_crds().into_iter().find(|own| crds::id(own) == resource.crd());
        (
            manifest.context("it is not Marline's kind")?,
            TemplatedSecrets::watch(&runtime, &tasks).preview().await,
        )
    } else {
        let previews = Providers::watch(&runtime, &args.plugins.dir()?, &tasks).preview(&resource.kind).await;
        previews.map_err(|failure| anyhow!(report::describe(&failure)))?
    };
    let obstacles = crds::guard::obstacles(client, crd, &manifest).await;
    let mut obstacles = obstacles.map_err(|failure| anyhow!(report::describe(&failure)))?;
    let is_wanted = |id: &Id| args.namespace.as_deref().is_none_or(|namespace| *id.namespace == *namespace);
    previews.retain(|(id, _)| is_wanted(id));
    obstacles.objects.retain(|(id, _)| is_wanted(id));
    Ok(Report::new(&resource.crd().name, previews, &obstacles))
}

/// Has the API server refuse to delete adopted CRDs, which the old package's uninstaller would try.
async fn guard(client: &Client) -> Result<()> {
    let manifests: Vec<Json> = serde_saphyr::from_str(include_str!("adopt/guard.yaml"))?;
    for (manifest, plural) in
        manifests.iter().zip(["validatingadmissionpolicies", "validatingadmissionpolicybindings"])
    {
        match client
            .write(Method::POST, &format!("/apis/admissionregistration.k8s.io/v1/{plural}"), manifest)
            .await
        {
            Err(error) if error.code != 409 => return Err(error.into()),
            _ => {}
        }
    }
    Ok(())
}
