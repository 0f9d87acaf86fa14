//! The options that several commands share.

use std::{env, path::PathBuf};

use anyhow::{Context, Error, Result, anyhow, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use marline_api::{
    installation::{Namespaces, Roster},
    names,
};

/// The system namespace, unless another is given.
pub const SYSTEM_NAMESPACE: &str = "marline-system";

/// How to reach the cluster.
#[derive(clap::Args)]
pub struct Cluster {
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The namespace of Marline's Lease and state
    #[arg(long, value_name = "NAME", default_value = SYSTEM_NAMESPACE, value_parser = namespace)]
    pub system_namespace: String,
}

/// Who serves which namespaces.
#[derive(clap::Args)]
pub struct Sharing {
    /// Serve only these namespaces and the system namespace [default: all]
    #[arg(long, value_name = "NAME,...", value_parser = namespaces)]
    pub namespaces: Option<Namespaces>,
    /// Let the installation with that system namespace serve those namespaces; may be repeated
    #[arg(long = "guest", id = "guest", value_name = "SYSTEM=NAME,...", requires = "namespaces", value_parser = guest)]
    guests: Vec<(String, Namespaces)>,
}

/// Where providers are.
#[derive(clap::Args)]
pub struct Plugins {
    /// Where provider binaries are found, and downloaded to [default: ~/.cache/marline/plugins]
    #[arg(long, value_name = "DIR", env = "MARLINE_PLUGIN_DIR")]
    plugin_dir: Option<PathBuf>,
}

impl Cluster {
    pub async fn config(&self) -> Result<kube::Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let is_in_pod = self.context.is_none()
            && env::var_os("KUBECONFIG").is_none()
            && env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        let kubeconfig = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::read(),
        };
        match kubeconfig {
            Ok(kubeconfig) => Ok(kube::Config::from_custom_kubeconfig(kubeconfig, &options)
                .await
                .map_err(without_content)?),
            Err(_) if is_in_pod && self.kubeconfig.is_none() => {
                kube::Config::incluster().context("cannot use the pod's service account")
            }
            Err(error) => {
                Err(without_content(error).context("cannot find a cluster; set KUBECONFIG or --kubeconfig"))
            }
        }
    }
}

impl Sharing {
    /// The roster of the host with that system namespace.
    pub fn roster(&self, host: &str) -> Result<Roster> {
        Roster::new(host, self.namespaces.clone().unwrap_or_default(), self.guests.clone())
            .map_err(Error::msg)
    }
}

impl Plugins {
    /// An absolute path, since providers run in a folder of their own.
    pub fn dir(&self) -> Result<PathBuf> {
        let cache = || {
            env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")))
        };
        let dir = self.plugin_dir.clone().or_else(|| Some(cache()?.join("marline/plugins")));
        Ok(std::path::absolute(dir.context("there is no home folder; set --plugin-dir")?)?)
    }
}

pub fn namespace(name: &str) -> Result<String> {
    ensure!(names::is_dns_label(name), "a namespace is at most 63 lower-case letters, digits or '-'");
    Ok(name.to_owned())
}

/// An empty list is refused: from an unset variable, it would come to mean all.
fn namespaces(list: &str) -> Result<Namespaces> {
    list.split(',').map(|name| namespace(name.trim())).collect()
}

fn guest(text: &str) -> Result<(String, Namespaces)> {
    let (system, list) =
        text.split_once('=').context("a guest is its system namespace, '=' and its namespaces")?;
    Ok((namespace(system)?, namespaces(list)?))
}

/// A parser's error goes on to quote the file, and so its tokens.
fn without_content(error: KubeconfigError) -> anyhow::Error {
    anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}
