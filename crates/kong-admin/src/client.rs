//! Requests to one Admin API.

use std::{error::Error, iter::successors, time::Duration};

use marline_api::{Json, JsonMap};
use marline_managed::driver::{Fault, FaultClass};
use reqwest::{
    Certificate, ClientBuilder, Identity, Method, StatusCode,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue},
    redirect::Policy,
};
use url::Url;

const DEADLINE: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 64 << 20;

pub struct Client {
    http: reqwest::Client,
    root: Url,
}

/// An answer. Its body holds configurations in clear, so it has no `Debug`.
pub struct Reply {
    pub status: StatusCode,
    /// Null unless it is JSON.
    pub body: Json,
}

impl Reply {
    /// The failure of a call that was not to get this answer. It tells nothing of the body.
    pub fn unexpected(&self) -> Fault {
        let hint = match self.status.as_u16() {
            401 | 403 => "check the token",
            405 => "a gateway without a database takes no writes",
            409 => "another plugin has this name or instance name",
            500.. => "see its log",
            _ => "check that the url is that of the Admin API",
        };
        let class = if self.status.is_server_error() { FaultClass::Lost } else { FaultClass::Failed };
        class.because(format_args!("the gateway answered {}; {hint}", self.status))
    }
}

impl Client {
    pub async fn new(settings: &JsonMap) -> Result<Self, Fault> {
        let text = |name: &str| settings.get(name).and_then(Json::as_str);
        let root = text("url").and_then(|url| Url::parse(url).ok()).filter(|url| {
            matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none()
        });
        let root = root.ok_or_else(|| invalid("url", "must be an http or https URL with no login in it"))?;
        // A redirect or a proxy would take the token and the plugins' secrets elsewhere.
        let mut builder = ClientBuilder::new().redirect(Policy::none()).no_proxy().timeout(DEADLINE);
        if let Some(token) = text("token") {
            let token = HeaderValue::from_str(token.trim_start_matches('\u{feff}').trim());
            let mut token = token.map_err(|_| invalid("token", "must be one line"))?;
            token.set_sensitive(true);
            let mut headers = HeaderMap::new();
            headers.insert("kong-admin-token", token);
            builder = builder.default_headers(headers);
        }
        builder = match root.scheme() {
            "https" => with_tls(builder, text)?,
            _ if text("ca_cert").or(text("client_cert")).is_some() => {
                return Err(invalid("url", "must be https, since certificates are given"));
            }
            _ => builder.tls_certs_only([]),
        };
        // Building reads the system's certificates from disk.
        let built = tokio::task::spawn_blocking(|| builder.build()).await;
        let built = built.map_err(|error| FaultClass::Failed.because(error))?;
        Ok(Self { http: built.map_err(|error| failure(FaultClass::Invalid, error))?, root })
    }

    /// Calls the path with these segments. Any answer is a success.
    pub async fn call(
        &self,
        verb: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<&Json>,
    ) -> Result<Reply, Fault> {
        let mut url = self.root.clone();
        url.path_segments_mut().expect("an http URL has a path").pop_if_empty().extend(path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let mut request = self.http.request(verb, url);
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, "application/json").body(body.to_string());
        }
        let lost = |error: reqwest::Error| {
            failure(if error.is_connect() { FaultClass::Failed } else { FaultClass::Lost }, error)
        };
        let (mut response, mut bytes) = (request.send().await.map_err(lost)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_REPLY_BYTES {
                return Err(FaultClass::Lost.because("the gateway's answer is larger than 64 MiB"));
            }
        }
        Ok(Reply { status: response.status(), body: serde_json::from_slice(&bytes).unwrap_or_default() })
    }
}

fn with_tls<'a>(
    mut builder: ClientBuilder,
    text: impl Fn(&str) -> Option<&'a str>,
) -> Result<ClientBuilder, Fault> {
    let pem = |name| text(name).map(|pem| pem.trim_start_matches('\u{feff}'));
    if let Some(pem) = pem("ca_cert") {
        let authorities = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|all| !all.is_empty());
        builder = builder
            .tls_certs_only(authorities.ok_or_else(|| invalid("ca_cert", "holds no PEM certificate"))?);
    }
    match (pem("client_cert"), pem("client_key")) {
        (None, None) => Ok(builder),
        (certificate, key) => {
            let both = [certificate.unwrap_or_default(), key.unwrap_or_default()].join("\n");
            let cause = "needs a PEM certificate here, and its PEM key in clientKeySecretRef";
            Ok(builder
                .identity(Identity::from_pem(both.as_bytes()).map_err(|_| invalid("client_cert", cause))?))
        }
    }
}

/// A fault of the setting or argument `name`.
pub fn invalid(name: &str, cause: impl ToString) -> Fault {
    Fault { path: vec![name.to_owned()], ..FaultClass::Invalid.because(cause) }
}

/// The innermost cause, which is the one that says what happened.
fn failure(class: FaultClass, error: reqwest::Error) -> Fault {
    let error = error.without_url();
    let cause = successors(Some(&error as &dyn Error), |error| (*error).source()).last().unwrap_or(&error);
    class.because(format_args!("cannot reach the gateway: {cause}"))
}
