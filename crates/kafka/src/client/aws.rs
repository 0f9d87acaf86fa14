//! The operator's AWS identity, and the login to Amazon MSK with it.

mod signature;

use std::time::Duration;

use jiff::Timestamp;
use marline_api::{Json, JsonMap, provider::Variable};
use reqwest::{Client, Method, RequestBuilder, Url, header, redirect::Policy};
use tokio::sync::Mutex;

use self::signature::{Keys, Scope, presign, query};
use crate::error::{Error, Result};

const STS_VERSION: (&str, &str) = ("Version", "2011-06-15");
const SESSION_NAME: (&str, &str) = ("RoleSessionName", "marline");

/// The Provider's variables, over the operator's own.
#[derive(Clone)]
pub struct Environment(pub Vec<Variable>);

pub struct Identity {
    environment: Environment,
    /// Temporary keys, and when they expire.
    held: Mutex<Option<(Keys, Timestamp)>>,
}

impl Identity {
    pub fn new(environment: Environment) -> Self {
        Self { environment, held: Mutex::default() }
    }

    /// What logs in at the broker `host`. Keys are renewed when they expire within `window`.
    pub async fn payload(&self, host: &str, role: Option<&str>, window: Duration) -> Result<String> {
        let variable = || self.variable("AWS_REGION").or_else(|| self.variable("AWS_DEFAULT_REGION"));
        let region = region_of(host).map(str::to_owned).or_else(variable);
        let region = region
            .ok_or_else(|| Error::failed(format_args!("{host} names no AWS region; set AWS_REGION")))?;
        let mut held = self.held.lock().await;
        let (keys, expiry) = match held.take().filter(|(_, expiry)| Timestamp::now() + window < *expiry) {
            Some(fresh) => fresh,
            None => {
                self.keys(&region, role).await.map_err(|error| error.within("cannot get AWS credentials"))?
            }
        };
        Ok(payload(&held.insert((keys, expiry)).0, host, &region, Timestamp::now()))
    }

    async fn keys(&self, region: &str, role: Option<&str>) -> Result<(Keys, Timestamp)> {
        let own = self.own_keys(region).await?;
        let Some(role) = role else { return Ok(own) };
        let mut url = self.sts(region)?;
        let scope = Scope { host: url.authority(), region, service: "sts", time: Timestamp::now() };
        let signed = presign(
            &own.0,
            &scope,
            &[("Action", "AssumeRole"), ("RoleArn", role), SESSION_NAME, STS_VERSION],
        );
        url.set_query(Some(&query(signed.iter().map(|(name, value)| (*name, &**value)))));
        from_sts(&fetch(request(Method::GET, url)?).await?)
    }

    /// From the first source that the environment names, in the order of AWS's own clients.
    async fn own_keys(&self, region: &str) -> Result<(Keys, Timestamp)> {
        let pair = |first, second| self.variable(first).zip(self.variable(second));
        if let Some((id, secret)) = pair("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY") {
            Ok((Keys { id, secret, token: self.variable("AWS_SESSION_TOKEN") }, Timestamp::MAX))
        } else if let Some((role, file)) = pair("AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE") {
            let token = read(&file)?;
            let action = ("Action", "AssumeRoleWithWebIdentity");
            let form =
                query([action, ("RoleArn", &role), ("WebIdentityToken", &token), SESSION_NAME, STS_VERSION]);
            let post = request(Method::POST, self.sts(region)?)?.body(form);
            from_sts(&fetch(post.header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")).await?)
        } else if let Some((url, file)) =
            pair("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")
        {
            let get = request(Method::GET, parse(&url)?)?.header(header::AUTHORIZATION, read(&file)?);
            let json: Json = serde_json::from_str(&fetch(get).await?).unwrap_or_default();
            temporary(|name| json[name].as_str(), "Token")
        } else {
            Err(Error::failed("the environment has no access keys, web identity token or Pod Identity"))
        }
    }

    fn sts(&self, region: &str) -> Result<Url> {
        let suffix = if region.starts_with("cn-") { ".cn" } else { "" };
        let given = self.variable("AWS_ENDPOINT_URL_STS").or_else(|| self.variable("AWS_ENDPOINT_URL"));
        parse(&given.unwrap_or_else(|| format!("https://sts.{region}.amazonaws.com{suffix}")))
    }

    fn variable(&self, name: &str) -> Option<String> {
        let given = self.environment.0.iter().rfind(|variable| variable.name == name);
        given
            .map(|given| given.value.clone())
            .or_else(|| std::env::var(name).ok())
            .filter(|value| !value.is_empty())
    }
}

fn payload(keys: &Keys, host: &str, region: &str, time: Timestamp) -> String {
    let scope = Scope { host, region, service: "kafka-cluster", time };
    let signed = presign(keys, &scope, &[("Action", "kafka-cluster:Connect")]);
    let fixed = [("version", "2020_10_22"), ("host", host), ("user-agent", "marline")];
    let entries = signed.iter().map(|(name, value)| (*name, &**value)).chain(fixed);
    Json::from(entries.map(|(name, value)| (name.to_lowercase(), value.into())).collect::<JsonMap>())
        .to_string()
}

fn region_of(host: &str) -> Option<&str> {
    host.strip_suffix(".cn").unwrap_or(host).strip_suffix(".amazonaws.com")?.rsplit('.').next()
}

fn parse(url: &str) -> Result<Url> {
    url.parse().map_err(|error| Error::failed(format_args!("an AWS endpoint is not a URL: {error}")))
}

fn read(path: &str) -> Result<String> {
    let token = std::fs::read_to_string(path).map(|token| token.trim().to_owned());
    token.map_err(|error| Error::failed(format_args!("cannot read {path}: {error}")))
}

fn request(method: Method, url: Url) -> Result<RequestBuilder> {
    let client = Client::builder().timeout(Duration::from_secs(20)).redirect(Policy::none());
    // Plain HTTP is for an agent on the node, and its keys must not pass through a proxy.
    let client = if url.scheme() == "http" { client.no_proxy() } else { client };
    Ok(client.build().map_err(Error::failed)?.request(method, url))
}

/// Neither the URL nor the text of a refusal is shown: both can hold a session token.
async fn fetch(request: RequestBuilder) -> Result<String> {
    let failed = |error: reqwest::Error| Error::failed(error.without_url());
    let response = request.send().await.map_err(failed)?;
    let (status, body) = (response.status(), response.text().await.map_err(failed)?);
    if status.is_success() {
        return Ok(body);
    }
    Err(Error::failed(format!("{status} {}", element(&body, "Code").unwrap_or_default()).trim_end()))
}

fn from_sts(xml: &str) -> Result<(Keys, Timestamp)> {
    temporary(|name| element(xml, name), "SessionToken")
}

fn temporary<'a>(field: impl Fn(&str) -> Option<&'a str>, token: &str) -> Result<(Keys, Timestamp)> {
    let keys = || {
        let [id, secret, token] =
            ["AccessKeyId", "SecretAccessKey", token].map(|name| field(name).map(str::to_owned));
        Some((Keys { id: id?, secret: secret?, token }, field("Expiration")?.parse().ok()?))
    };
    keys().ok_or_else(|| Error::failed("the answer holds no keys"))
}

/// The text of an XML element. Those that are read hold nothing that XML would escape.
fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0.trim())
}

#[cfg(test)]
mod tests;
