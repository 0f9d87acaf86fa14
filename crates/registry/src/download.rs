//! A download from start to end: locate, fetch, verify, install.

use std::{fs, io, path::Path};

use marline_tfplugin::Source;
use sha2::{Digest, Sha256};
use tokio::{fs::File, io::AsyncWriteExt, task::spawn_blocking};
use url::Url;

use crate::{
    Error, Package,
    checksum::{Claim, zh, zh_from_hex},
    http::Http,
    install::Installation,
    mirror, platform, registry,
    release::Release,
};

const MAX_ZIP_BYTES: u64 = 1 << 30;

/// The provider to download. It has no `Debug`, as `mirror` may hold a password.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Its address. The host is asked unless there is a mirror.
    pub source: &'a Source,
    /// An exact version, such as `1.2.3`.
    pub version: &'a str,
    /// The base URL of a network mirror. Any `user:password@` is sent for its JSON documents only.
    pub mirror: Option<&'a str>,
    /// What the zip must hash to whatever the server says: `zh:` and its SHA-256 in hex.
    pub checksum: Option<&'a str>,
}

/// Downloads, verifies and installs a provider, so that [`find`](marline_tfplugin::find) finds it
/// under `plugin_dir`, which is created if need be.
///
/// The provider appears whole or not at all, also when the call is dropped or races another. What
/// is installed already is never replaced: the same package is a success, another an error.
pub async fn download(request: Request<'_>, plugin_dir: &Path) -> Result<Package, Error> {
    // This also makes the version safe in paths and URLs.
    semver::Version::parse(request.version)
        .map_err(|_| Error::Invalid { what: "version", expected: "an exact version such as 1.2.3" })?;
    let pinned = request.checksum.map(pin).transpose()?;

    let http = Http::default();
    let Release { url, zip: claims, contents } = match request.mirror {
        Some(base) => mirror::locate(&http, base, request).await?,
        None => registry::locate(&http, request).await?,
    };
    let claims: Vec<_> = pinned.into_iter().chain(claims).collect();
    if claims.is_empty() && contents.is_none() {
        return Err(Error::Unverifiable);
    }

    let (zip, checksum) = fetch(&http, url, plugin_dir).await?;
    claims.iter().try_for_each(|claim| claim.verify(std::array::from_ref(&checksum)))?;

    let installation = Installation {
        source: request.source.clone(),
        version: request.version.to_owned(),
        package: Package { checksum, platform: platform().to_owned() },
        zip,
        contents,
    };
    let plugin_dir = plugin_dir.to_owned();
    spawn_blocking(move || installation.run(&plugin_dir)).await.map_err(io::Error::from)?
}

fn pin(checksum: &str) -> Result<Claim, Error> {
    let invalid =
        Error::Invalid { what: "checksum", expected: "zh: and the 64 hex digits of the zip's SHA-256" };
    let checksum = checksum.strip_prefix("zh:").and_then(zh_from_hex).ok_or(invalid)?;
    Ok(Claim { origin: "pinned", checksums: vec![checksum] })
}

/// Streams a zip to disk and returns it with its `zh:` checksum. The file has no name, so not even
/// a crash leaves it behind.
async fn fetch(http: &Http, url: Url, plugin_dir: &Path) -> Result<(fs::File, String), Error> {
    let folder = plugin_dir.to_owned();
    let create = move || fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
    let mut file = File::from_std(spawn_blocking(create).await.map_err(io::Error::from)??);

    let mut hasher = Sha256::new();
    let mut body = http.get(url, None, MAX_ZIP_BYTES).await?;
    while let Some(chunk) = body.chunk().await? {
        hasher.update(&chunk);
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    Ok((file.into_std().await, zh(hasher.finalize().into())))
}
