//! GET requests, with the rules on schemes, redirects, credentials, sizes and time.

use std::{error::Error as StdError, io, iter, time::Duration};

use bytes::Bytes;
use reqwest::{Client, header::LOCATION, redirect::Policy};
use serde::de::DeserializeOwned;
use tokio::{sync::OnceCell, task::spawn_blocking};
use url::{Host, Origin, Position, Url};

use crate::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;
const MAX_DOCUMENT_BYTES: u64 = 16 << 20;

/// Basic credentials, and the only origin that may see them.
pub struct Login {
    pub origin: Origin,
    pub user: String,
    pub password: Option<String>,
}

/// The clients of one download, built when first needed. They are two so that plain http stays on
/// this machine whatever the proxy variables say, and works without a CA store.
#[derive(Default)]
pub struct Http {
    secure: OnceCell<Client>,
    loopback: OnceCell<Client>,
}

impl Http {
    /// Fetches a JSON document, and tells where it was in the end: its links are relative to that.
    pub async fn json<T: DeserializeOwned>(
        &self,
        url: Url,
        login: Option<&Login>,
    ) -> Result<(T, Url), Error> {
        let (bytes, url) = self.document(url, login).await?;
        let value =
            serde_json::from_slice(&bytes).map_err(|cause| unusable(&url, format!("bad JSON: {cause}")))?;
        Ok((value, url))
    }

    /// Fetches a small file into memory, and tells where it was in the end.
    pub async fn document(&self, url: Url, login: Option<&Login>) -> Result<(Vec<u8>, Url), Error> {
        let mut body = self.get(url, login, MAX_DOCUMENT_BYTES).await?;
        let mut bytes = Vec::new();
        while let Some(chunk) = body.chunk().await? {
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes, body.response.url().clone()))
    }

    /// Starts to fetch at most `limit` bytes. Redirects are followed here, as each hop needs its own
    /// choice of client and of credentials.
    pub async fn get(&self, mut url: Url, login: Option<&Login>, limit: u64) -> Result<Body, Error> {
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.client(&url).await?.get(url.clone());
            if let Some(login) = login.filter(|login| login.origin == url.origin()) {
                request = request.basic_auth(&login.user, login.password.as_ref());
            }
            let response = request.send().await.map_err(|cause| transport(&url, cause))?;
            let status = response.status();
            match response.headers().get(LOCATION).and_then(|location| location.to_str().ok()) {
                Some(location) if status.is_redirection() => url = resolve(&url, location)?,
                _ if status.is_success() => return Ok(Body { response, limit, received: 0 }),
                _ => return Err(Error::Status { url: shown(&url), status }),
            }
        }
        Err(unusable(&url, format!("more than {MAX_REDIRECTS} redirects")))
    }

    async fn client(&self, url: &Url) -> Result<&Client, Error> {
        let builder = Client::builder()
            .user_agent(concat!("marline/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(STALL_TIMEOUT);
        let (client, builder) = match url.scheme() {
            "https" => (&self.secure, builder),
            "http" if is_loopback(url) => (&self.loopback, builder.no_proxy().tls_certs_only([])),
            _ => return Err(Error::Insecure(shown(url))),
        };
        let build = || async {
            // Building reads the CA store from disk.
            let built = spawn_blocking(|| builder.build()).await.map_err(io::Error::from)?;
            built.map_err(|cause| Error::Client(root_cause(cause)))
        };
        client.get_or_try_init(build).await
    }
}

/// A successful answer that is still arriving.
pub struct Body {
    response: reqwest::Response,
    limit: u64,
    received: u64,
}

impl Body {
    /// The next bytes, or `None` at the end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        // What the server still promises counts too, so that an oversized answer fails at once.
        if self.received.saturating_add(self.response.content_length().unwrap_or(0)) > self.limit {
            return Err(unusable(self.response.url(), format!("it is larger than {} MiB", self.limit >> 20)));
        }
        let chunk = self.response.chunk().await.map_err(|cause| transport(self.response.url(), cause))?;
        self.received += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        Ok(chunk)
    }
}

/// Whether `url` names this machine.
pub fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    })
}

/// Resolves a link found in the document at `base`.
pub fn resolve(base: &Url, link: &str) -> Result<Url, Error> {
    base.join(link).map_err(|cause| unusable(base, format!("bad link: {cause}")))
}

/// `path` below `base`, whether or not that ends in a slash.
pub fn below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}

/// The error for an answer from `url` that cannot be used.
pub fn unusable(url: &Url, problem: impl Into<String>) -> Error {
    Error::Protocol { url: shown(url), problem: problem.into() }
}

fn transport(url: &Url, cause: reqwest::Error) -> Error {
    Error::Transport { url: shown(url), cause: root_cause(cause) }
}

fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    iter::successors(error.source(), |&cause| cause.source()).last().unwrap_or(&error).to_string()
}

/// `url` without credentials, and without the query, where signed links keep their token.
fn shown(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Choosing a client sends nothing.
    #[tokio::test]
    async fn plain_http_is_for_loopback_only() {
        let http = Http::default();
        for (url, allowed) in [
            ("https://remote.invalid", true),
            ("http://127.0.0.2:8080", true),
            ("http://[::1]", true),
            ("http://localhost", true),
            ("http://remote.invalid", false),
            ("http://localhost.invalid", false),
            ("http://127.0.0.1@remote.invalid", false),
            ("http://192.0.2.1", false),
        ] {
            let refused = matches!(http.client(&url.parse().unwrap()).await, Err(Error::Insecure(_)));
            assert_eq!(refused, !allowed, "{url}");
        }
    }
}
