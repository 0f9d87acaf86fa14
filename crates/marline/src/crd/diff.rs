//! `marline crd diff`.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use marline_api::{Json, names, resource::Resource};
use marline_compat::{Change, diff};
use marline_manifest::{Document, Mark, in_parallel};
use marline_runtime::{Client, View, crds::guard};
use marline_validate::{Crd, is_crd};
use serde_json::json;

use super::report::{Entry, Report};
use crate::{options::Cluster, output::ReportForm};

#[derive(clap::Args)]
pub struct Args {
    /// The old and the new CRDs: each a file, a folder or - for standard input
    #[arg(value_name = "PATH", required = true, num_args = 1..=2)]
    paths: Vec<PathBuf>,
    /// Take the old CRDs from the cluster, and list the stored objects that the new ones would harm
    #[arg(long = "cluster")]
    from_cluster: bool,
    /// List compatible changes too
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: ReportForm,
    #[command(flatten)]
    cluster: Cluster,
}

/// A CRD that has been read. As compact JSON it takes a small part of the memory that its values would.
struct Definition {
    name: String,
    json: String,
    /// Where it was written; its value has been taken.
    document: Document,
}

/// CRDs by name.
type Definitions = BTreeMap<String, Definition>;

/// Says whether nothing breaks.
pub async fn run(args: Args) -> Result<bool> {
    let entries = match (&args.paths[..], args.from_cluster) {
        ([old, new], false) => {
            ensure!([old, new] != [Path::new("-"); 2], "only one of OLD and NEW can be standard input");
            between(&read(old)?, &read(new)?)?
        }
        ([new], true) => against(&Client::for_user(args.cluster.config().await?)?, &read(new)?).await?,
        _ => bail!("give OLD and NEW, or --cluster and NEW"),
    };
    let report = Report::new(entries, args.all);
    args.output.print(&report, &json!(report))?;
    Ok(!report.breaks())
}

/// Finding none is an error: a wrong path must not pass for a compatible change.
fn read(path: &Path) -> Result<Definitions> {
    let shrink = |mut document: Document| {
        let name = is_crd(&document.value).then(|| document.name().to_owned())?;
        Some(Definition { name, json: document.value.take().to_string(), document })
    };
    let mut definitions = Definitions::new();
    for definition in marline_manifest::read_as(&[path.to_owned()], shrink)?.into_iter().flatten() {
        let name = definition.name.clone();
        if let Some(other) = definitions.get(&name)
            && other.parse()? != definition.parse()?
        {
            let [first, second] =
                [other, &definition].map(|each| each.document.place("metadata.name", Mark::Key));
            bail!("{second}: {name} is also defined, differently, at {first}");
        }
        definitions.insert(name, definition);
    }
    ensure!(!definitions.is_empty(), "{} holds no CustomResourceDefinition", path.display());
    Ok(definitions)
}

impl Definition {
    fn parse(&self) -> Result<Crd> {
        let value = serde_json::from_str(&self.json)
            .with_context(|| format!("cannot read {}", self.document.file()))?;
        Crd::parse(&value).map_err(|problem| {
            anyhow!("{}: {problem}", self.document.place(&problem.path.to_string(), Mark::Key))
        })
    }
}

fn between(old: &Definitions, new: &Definitions) -> Result<Vec<Entry>> {
    let names = Vec::from_iter(old.keys().chain(new.keys()).collect::<BTreeSet<_>>());
    let compare = |name: &&String| {
        let [old, new] = [old, new].map(|side| side.get(*name).map(Definition::parse).transpose());
        Ok(Entry::new(name, diff(old?.as_ref(), new?.as_ref())))
    };
    in_parallel(&names, compare).into_iter().collect()
}

/// Compares each of `new` with the installed CRD of its name.
async fn against(client: &Client, new: &Definitions) -> Result<Vec<Entry>> {
    let compare = async |definition: &Definition| {
        let (Definition { name, document, .. }, new) = (definition, definition.parse()?);
        ensure!(names::is_dns_subdomain(name), "{}: {name:?} is not the name of a CRD", document.file());
        let live: Option<Json> =
            client.get(&Resource::crds().path(&Resource::crds().kind.id("", name)), View::Whole).await?;
        let old = live
            .as_ref()
            .map(Crd::parse)
            .transpose()
            .with_context(|| format!("cannot read the installed {name}"))?;
        let mut entry = Entry::new(name, diff(old.as_ref(), Some(&new)));
        let Some(old) = old else { return Ok(entry) };
        for version in old.versions.iter().filter(|version| version.served) {
            let breaks_it = |change: &Change| change.is_breaking() && change.version == version.name;
            // Nothing is read through a version that goes, unless objects are stored in it.
            let is_read = version.storage || new.version(&version.name).is_some_and(|version| version.served);
            if is_read && entry.changes.iter().any(breaks_it) {
                entry.add_objects(&version.name, guard::harmed(client, &old, version, &new).await?);
            }
        }
        Ok(entry)
    };
    stream::iter(new.values()).map(compare).buffered(8).try_collect().await
}
