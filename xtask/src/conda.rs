//! Solves and installs packages from conda-forge.

use std::path::Path;

use anyhow::{Context, Result};
use rattler::install::{IndicatifReporter, Installer};
use rattler::package_cache::PackageCache;
use rattler_conda_types::{Channel, ChannelConfig, MatchSpec, ParseStrictness, RepoDataRecord, Subdir};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use rattler_virtual_packages::{VirtualPackageOverrides, VirtualPackages};

const CHANNEL: &str = "conda-forge";

/// Makes `prefix` hold exactly `specs` and what they depend on. Downloads are kept in `cache`.
pub fn install(prefix: &Path, specs: &[&str], cache: &Path) -> Result<()> {
    tokio::runtime::Runtime::new()?.block_on(async {
        let records = solve(specs, cache).await?;
        Installer::new()
            .with_package_cache(PackageCache::new(cache.join("packages")))
            .with_reporter(IndicatifReporter::builder().clear_when_done(true).finish())
            .install(prefix, records)
            .await?;
        Ok(())
    })
}

/// Finds the builds that satisfy `specs` on this machine.
async fn solve(specs: &[&str], cache: &Path) -> Result<Vec<RepoDataRecord>> {
    let specs = specs
        .iter()
        .map(|spec| MatchSpec::from_str(spec, ParseStrictness::Strict))
        .collect::<Result<Vec<_>, _>>()?;
    let channel = Channel::from_str(CHANNEL, &ChannelConfig::default_with_root_dir(cache.to_owned()))?;
    let platform = Subdir::current().context("conda has no packages for this platform")?;

    let available = Gateway::builder()
        .with_cache_dir(cache.join("index"))
        .finish()
        .query([channel], [platform, Subdir::NoArch], specs.clone())
        .recursive(true)
        .await
        .with_context(|| format!("cannot read the index of {CHANNEL}"))?;
    let virtual_packages = VirtualPackages::detect(&VirtualPackageOverrides::default(), None)?
        .into_generic_virtual_packages()
        .collect();

    let task = SolverTask { specs, virtual_packages, ..SolverTask::from_iter(&available) };
    Ok(resolvo::Solver.solve(task)?.records)
}
