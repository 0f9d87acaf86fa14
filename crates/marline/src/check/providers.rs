//! Loads the providers that the inputs need, from the plugin folder alone.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use marline_api::{catalog::Catalog, mapping::Mapping, provider::Spec, status::Problem};
use marline_check::{Declared, Finding, declared_providers, provider_groups};
use marline_controllers::drivers;
use marline_manifest::Document;
use marline_tfplugin::{Error, find};

use crate::options::Plugins;

const BUILTIN: [&str; 2] = ["builtin/kafka", "builtin/kong"];

/// The kinds of the Providers among `documents`, and of those that other objects there imply.
pub async fn load(
    documents: &[Document],
    namespace: &str,
    plugins: &Plugins,
) -> (Vec<Arc<Catalog>>, Vec<Finding>) {
    let (mut catalogs, mut findings) = (Vec::new(), Vec::new());
    // Without a home folder there is no plugin folder, and the built-in providers need none.
    let dir = plugins.dir().unwrap_or_default();
    let declared = declared_providers(documents, namespace);
    for provider in &declared {
        match load_declared(&dir, provider).await {
            Ok(catalog) => catalogs.push(catalog),
            Err(finding) => findings.push(*finding),
        }
    }
    let mut groups = provider_groups(documents);
    catalogs.iter().for_each(|catalog| groups.retain(|group| !serves(catalog, group)));
    let mut at_hand = BUILTIN
        .map(|source| everything(source, ""))
        .into_iter()
        .chain([&dir].into_iter().flat_map(|dir| installed(dir)));
    while !groups.is_empty()
        && let Some(spec) = at_hand.next()
    {
        let outline = Catalog::of_configs(spec.clone(), shipped(&spec));
        // Another version than the one declared would have other schemas.
        let is_declared =
            declared.iter().any(|provider| provider.spec.provider_type() == spec.provider_type());
        if !is_declared
            && groups.iter().any(|group| serves(&outline, group))
            && let Ok(catalog) = launch(&dir, spec, outline.mapping).await
        {
            groups.retain(|group| !serves(&catalog, group));
            catalogs.push(catalog);
        }
    }
    (catalogs, findings)
}

async fn load_declared(dir: &Path, provider: &Declared<'_>) -> Result<Arc<Catalog>, Box<Finding>> {
    let (spec, mapping) = (&provider.spec, provider.mapping()?);
    // The loader would download what is missing.
    if spec.builtin().is_none()
        && matches!(find(dir, &spec.source, &spec.version), Err(Error::NotFound { .. }))
    {
        let because =
            format!("{} {} is not in {}; see --plugin-dir", spec.source, spec.version, dir.display());
        return Err(Box::new(provider.unchecked("spec.source", because)));
    }
    launch(dir, spec.clone(), mapping).await.map_err(|problem| Box::new(provider.refused(problem)))
}

/// Manifests may be a stranger's, so they set no variable of a program that runs here.
async fn launch(dir: &Path, mut spec: Spec, mapping: Mapping) -> Result<Arc<Catalog>, Problem> {
    spec.env.clear();
    let mapping = Mapping { env: shipped(&spec).env, ..mapping };
    Ok(drivers::load(dir, spec, mapping, None).await?.catalog)
}

/// Whether `group`, in its cluster-scoped form, is that of the provider's configs or one below it.
fn serves(catalog: &Catalog, group: &str) -> bool {
    let below = group.strip_suffix(&*catalog.configs[0].kind.group);
    below.is_some_and(|start| start.is_empty() || start.ends_with('.'))
}

fn shipped(spec: &Spec) -> Mapping {
    Mapping::parse(spec.shipped_mapping()).expect("the shipped mappings are valid")
}

fn everything(source: &str, version: &str) -> Spec {
    Spec::new(source, version, vec!["*".to_owned()])
}

/// The newest version of each provider in `dir`.
fn installed(dir: &Path) -> Vec<Spec> {
    let inside =
        |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let versions = inside(dir.to_owned()).flat_map(inside).flat_map(inside).flat_map(inside);
    let mut specs: Vec<_> = versions
        .filter_map(|folder| {
            let (source, version) = folder.strip_prefix(dir).ok()?.to_str()?.rsplit_once('/')?;
            find(dir, source, version).is_ok().then(|| everything(source, version))
        })
        .collect();
    let numbers =
        |spec: &Spec| spec.version.split('.').map(|part| part.parse().ok()).collect::<Vec<Option<u64>>>();
    specs.sort_by_cached_key(|spec| (numbers(spec), spec.source.clone()));
    let newest: BTreeMap<_, _> = specs.into_iter().map(|spec| (spec.provider_type(), spec)).collect();
    newest.into_values().collect()
}
