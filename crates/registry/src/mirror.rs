//! OpenTofu's provider network mirror protocol.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, de::IgnoredAny};
use url::{Position, Url};

use crate::{
    Error, Request,
    checksum::Claim,
    http::{Http, Login, below, resolve},
    platform,
    release::{Release, no_build, unknown_version},
};

#[derive(Deserialize)]
struct Index {
    versions: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct Archives {
    archives: BTreeMap<String, Archive>,
}

#[derive(Deserialize)]
struct Archive {
    url: String,
    hashes: Option<Vec<String>>,
}

/// Asks the mirror whose base URL is `mirror` for the requested release.
pub async fn locate(http: &Http, mirror: &str, request: Request<'_>) -> Result<Release, Error> {
    let Request { source, version, .. } = request;
    let (base, login) = parse(mirror).ok_or(Error::Invalid {
        what: "mirror",
        expected: "a URL such as https://example.com/providers/, with any user and password percent-encoded",
    })?;
    let provider = below(&base, &source.to_string());

    let unknown = |url| Error::UnknownProvider { provider: source.to_string(), url };
    let index = http.json(below(&provider, "index.json"), login.as_ref()).await;
    let (Index { versions }, _) = index.map_err(|error| error.if_not_found(unknown))?;
    if !versions.contains_key(version) {
        return Err(unknown_version(request, versions.keys()));
    }

    let (Archives { archives }, url) =
        http.json(below(&provider, &format!("{version}.json")), login.as_ref()).await?;
    let archive = archives.get(platform()).ok_or_else(|| no_build(request, archives.keys().cloned()))?;
    let hashes = || archive.hashes.iter().flatten();
    let zip = claim(hashes().filter(|hash| hash.starts_with("zh:")).map(|hash| hash.to_ascii_lowercase()));
    let contents = claim(hashes().filter(|hash| hash.starts_with("h1:")).cloned());
    Ok(Release { url: resolve(&url, &archive.url)?, zip: Vec::from_iter(zip), contents })
}

/// One claim for all hashes of a scheme: as in OpenTofu, one match among them is enough.
fn claim(hashes: impl Iterator<Item = String>) -> Option<Claim> {
    let checksums: Vec<_> = hashes.collect();
    (!checksums.is_empty()).then_some(Claim { origin: "listed by the mirror", checksums })
}

/// Takes the credentials out of a mirror's URL, so that no link resolved against it inherits them.
fn parse(mirror: &str) -> Option<(Url, Option<Login>)> {
    // An `@` after the host means that a `/`, `?` or `#` in the password cut it short, and the
    // rest of it would show in errors.
    let mut url = Url::parse(mirror).ok().filter(|url| !url[Position::BeforePath..].contains('@'))?;
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (user, password) = (decode(url.username()), url.password().map(decode));
    let login =
        (!user.is_empty() || password.is_some()).then(|| Login { origin: url.origin(), user, password });
    url.set_username("").ok()?;
    url.set_password(None).ok()?;
    Some((url, login))
}
