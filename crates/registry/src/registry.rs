//! OpenTofu's provider registry protocol, with service discovery.

use serde::Deserialize;
use url::Url;

use crate::{
    Error, Request,
    checksum::{Claim, zh_from_hex},
    http::{Http, below, is_loopback, resolve, unusable},
    platform,
    release::{Release, no_build, unknown_version},
};

#[derive(Deserialize)]
struct Services {
    #[serde(rename = "providers.v1")]
    providers: Option<String>,
}

#[derive(Deserialize)]
struct Versions {
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Version {
    version: String,
    platforms: Option<Vec<Platform>>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    arch: String,
}

#[derive(Deserialize)]
struct Build {
    filename: String,
    download_url: String,
    shasum: String,
    shasums_url: String,
}

/// Asks the registry on the source's host for the requested release.
pub async fn locate(http: &Http, request: Request<'_>) -> Result<Release, Error> {
    let Request { source, version, .. } = request;
    let base = discover(http, source.host()).await?;
    let provider = below(&base, &format!("{}/{}", source.namespace(), source.type_name()));

    let unknown = |url| Error::UnknownProvider { provider: source.to_string(), url };
    let (Versions { versions }, _) =
        http.json(below(&provider, "versions"), None).await.map_err(|error| error.if_not_found(unknown))?;
    let Some(listed) = versions.iter().find(|listed| listed.version == version) else {
        return Err(unknown_version(request, versions.iter().map(|listed| &listed.version)));
    };

    let platforms = listed.platforms.iter().flatten().map(|Platform { os, arch }| format!("{os}_{arch}"));
    let url = below(&provider, &format!("{version}/download/{}", platform().replacen('_', "/", 1)));
    let (build, url): (Build, _) =
        http.json(url, None).await.map_err(|error| error.if_not_found(|_| no_build(request, platforms)))?;

    let shasum = zh_from_hex(&build.shasum).ok_or_else(|| unusable(&url, "its shasum is not a SHA-256"))?;
    let line = sum_of(http, resolve(&url, &build.shasums_url)?, &build.filename).await?;
    let zip = vec![
        Claim { origin: "the registry's shasum", checksums: vec![shasum] },
        Claim { origin: "the registry's sums file", checksums: vec![line] },
    ];
    Ok(Release { url: resolve(&url, &build.download_url)?, zip, contents: None })
}

/// The base URL of the provider registry on `host`.
async fn discover(http: &Http, host: &str) -> Result<Url, Error> {
    let at = |scheme: &str| {
        Url::parse(&format!("{scheme}://{host}/.well-known/terraform.json"))
            .map_err(|_| Error::Invalid { what: "source", expected: "its host to be a name or name:port" })
    };
    let url = at(if is_loopback(&at("https")?) { "http" } else { "https" })?;
    let (Services { providers }, url) = http.json(url, None).await?;
    resolve(&url, &providers.ok_or_else(|| unusable(&url, "this host has no provider registry"))?)
}

/// The checksum of `filename` in a file as `sha256sum` writes it.
async fn sum_of(http: &Http, sums: Url, filename: &str) -> Result<String, Error> {
    let (bytes, url) = http.document(sums, None).await?;
    String::from_utf8_lossy(&bytes)
        .lines()
        .filter_map(|line| line.split_once(' '))
        .find(|(_, name)| name.trim_start_matches([' ', '*']) == filename)
        .and_then(|(digits, _)| zh_from_hex(digits))
        .ok_or_else(|| unusable(&url, format!("it has no SHA-256 for {filename:?}")))
}
