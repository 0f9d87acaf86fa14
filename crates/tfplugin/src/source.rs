//! Provider addresses, and where their binaries are in an unpacked mirror.

use std::{
    collections::BTreeSet,
    env::consts,
    fmt, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    str::FromStr,
    sync::LazyLock,
};

use crate::Error;

const DEFAULT_HOSTS: [&str; 2] = ["registry.opentofu.org", "registry.terraform.io"];

/// conda-forge files every provider here, whoever wrote it.
const FALLBACK_NAMESPACE: &str = "hashicorp";

/// A provider's address, `[host/]namespace/type`, in lower case. Each part is a safe file name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    host: Option<String>,
    namespace: String,
    type_name: String,
}

impl Source {
    /// The registry's host, with any port. OpenTofu's if the address names none.
    pub fn host(&self) -> &str {
        self.host.as_deref().unwrap_or(DEFAULT_HOSTS[0])
    }

    /// The publisher, such as `cyrilgdn`.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The last part, such as `postgresql`.
    pub fn type_name(&self) -> &str {
        &self.type_name
    }

    /// The folders that may hold this provider's versions, best first.
    fn folders(&self, plugin_dir: &Path) -> Vec<PathBuf> {
        let hosts = self.host.as_deref().map_or(DEFAULT_HOSTS.to_vec(), |host| vec![host]);
        let under = |namespace: &str| -> Vec<_> {
            hosts.iter().map(|host| plugin_dir.join(host).join(namespace).join(&self.type_name)).collect()
        };
        let mut folders = under(&self.namespace);
        if self.namespace != FALLBACK_NAMESPACE && !folders.iter().any(|folder| folder.is_dir()) {
            folders.extend(under(FALLBACK_NAMESPACE));
        }
        folders
    }

    fn binary_in(&self, folder: &Path) -> Option<PathBuf> {
        let prefix = format!("terraform-provider-{}", self.type_name);
        let executable = |path: &PathBuf| {
            fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        };
        let names = names_in(folder).filter(|name| name.starts_with(&prefix));
        names.map(|name| folder.join(name)).filter(executable).min()
    }
}

/// The full address, `host/namespace/type`.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.host(), self.namespace, self.type_name)
    }
}

impl FromStr for Source {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let expected = "namespace/type or host/namespace/type";
        let invalid = || Error::InvalidSource { what: "source", text: text.to_owned(), expected };
        let lower = text.to_ascii_lowercase();
        let (host, namespace, type_name) = match lower.split('/').collect::<Vec<_>>()[..] {
            [namespace, type_name] => (None, namespace, type_name),
            [host, namespace, type_name] if is_name(host, ".-:") => (Some(host), namespace, type_name),
            _ => return Err(invalid()),
        };
        if !is_name(namespace, "-_") || !is_name(type_name, "-_") {
            return Err(invalid());
        }
        Ok(Self { host: host.map(Into::into), namespace: namespace.into(), type_name: type_name.into() })
    }
}

/// Finds `<host>/<namespace>/<type>/<version>/<os>_<arch>/terraform-provider-<type>*` under `plugin_dir`.
///
/// A [`Source`] without a host is looked for under OpenTofu's registry, then Terraform's. A provider
/// with no folder in its own namespace is looked for under `hashicorp`.
pub fn find(plugin_dir: impl AsRef<Path>, source: &str, version: &str) -> Result<PathBuf, Error> {
    let provider = format!("{source} {version}");
    let source: Source = source.parse()?;
    if !is_name(version, ".-+") {
        let expected = "an exact version such as 1.2.3";
        return Err(Error::InvalidSource { what: "version", text: version.to_owned(), expected });
    }

    let folders = source.folders(plugin_dir.as_ref());
    let places =
        |version: &str| -> Vec<_> { folders.iter().map(|f| f.join(version).join(platform())).collect() };
    let binary = |version: &str| places(version).iter().find_map(|place| source.binary_in(place));
    binary(version).ok_or_else(|| {
        let versions: BTreeSet<_> = folders.iter().flat_map(|folder| names_in(folder)).collect();
        let versions = versions.into_iter().filter(|version| binary(version).is_some()).collect();
        Error::NotFound { provider, searched: places(version), versions }
    })
}

fn is_name(text: &str, punctuation: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
        && !text.contains("..")
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok())
}

/// This platform as Go names it, such as `linux_amd64`.
pub fn platform() -> &'static str {
    static PLATFORM: LazyLock<String> = LazyLock::new(|| {
        let arch = match consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        format!("{}_{arch}", consts::OS)
    });
    &PLATFORM
}
