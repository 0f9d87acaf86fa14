//! What a provider's process has to go by: its settings, its environment, and the files that those name.

use std::{collections::HashMap, fs, time::Duration};

use marline_api::{
    Json, JsonMap,
    config::{Settings, Trust},
};
use marline_managed::driver::{Fault, FaultClass};
use tokio::{net::TcpStream, time::timeout};

/// How long a server has for each step: to be reached, to take a login, to answer.
pub const LIMIT: Duration = Duration::from_secs(10);
const LARGEST_FILE: u64 = 4 << 20;
/// Where a pod has its service account, which providers cannot read.
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct Setup {
    settings: Settings,
    variables: HashMap<String, String>,
}

impl Setup {
    pub fn new(settings: Settings, variables: Vec<(String, String)>) -> Self {
        let mut variables = HashMap::from_iter(variables);
        variables.retain(|_, value| !value.is_empty());
        Self { settings, variables }
    }

    pub fn values(&self) -> &JsonMap {
        &self.settings.values
    }

    pub fn text(&self, setting: &str) -> Option<&str> {
        text(self.values(), setting)
    }

    /// Whether the setting is there, and neither empty nor false.
    pub fn is_set(&self, setting: &str) -> bool {
        self.values().get(setting).is_some_and(is_set)
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// Whether the name of any variable `matches`, once it is in upper case.
    pub fn has_variable(&self, matches: impl Fn(&str) -> bool) -> bool {
        self.variables.keys().any(|name| matches(&name.to_uppercase()))
    }

    /// The file that a setting names, if the config may have it. It blocks.
    pub fn file(&self, path: &str) -> Option<Vec<u8>> {
        if self.settings.trust == Trust::Tenant || !path.starts_with('/') {
            return None;
        }
        let path = fs::canonicalize(path).ok()?;
        let is_hidden = fs::canonicalize(SERVICE_ACCOUNT).is_ok_and(|folder| path.starts_with(folder));
        let about = fs::metadata(&path).ok()?;
        if is_hidden || !about.is_file() || about.len() > LARGEST_FILE {
            return None;
        }
        fs::read(path).ok()
    }
}

/// The text under `name`, unless it is empty.
pub fn text<'a>(values: &'a JsonMap, name: &str) -> Option<&'a str> {
    values.get(name)?.as_str().filter(|text| !text.is_empty())
}

pub fn is_set(value: &Json) -> bool {
    match value {
        Json::Null => false,
        Json::Bool(flag) => *flag,
        Json::String(text) => !["", "false"].contains(&text.as_str()),
        Json::Array(items) => !items.is_empty(),
        Json::Number(_) | Json::Object(_) => true,
    }
}

/// Opens a TCP connection. An IPv6 `host` is in brackets.
pub async fn dial(host: &str, port: u16) -> Result<TcpStream, Fault> {
    let cause = match timeout(LIMIT, TcpStream::connect(format!("{host}:{port}"))).await {
        Ok(Ok(stream)) => {
            stream.set_nodelay(true).ok();
            return Ok(stream);
        }
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("no answer within {LIMIT:?}"),
    };
    Err(FaultClass::Failed.because(format_args!("cannot reach {host}:{port}: {cause}")))
}
