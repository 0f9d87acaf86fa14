//! Why a call failed: a [`Fault`], with the broker's error code if it gave one.

use heck::ToShoutySnakeCase;
use kafka_protocol::{ResponseError as Code, protocol::StrBytes};
use marline_api::JsonMap;
use marline_managed::driver::{Fault, FaultClass};
use serde::de::DeserializeOwned;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone)]
pub struct Error {
    pub code: Option<Code>,
    pub fault: Fault,
}

impl Error {
    pub fn invalid(message: impl ToString) -> Self {
        FaultClass::Invalid.because(message).into()
    }

    pub fn failed(message: impl ToString) -> Self {
        FaultClass::Failed.because(message).into()
    }

    /// Blames the argument or setting at the dotted `path`.
    pub fn at(mut self, path: &str) -> Self {
        self.fault.path = path.split('.').map(str::to_owned).collect();
        self
    }

    /// Puts `context` before its message.
    pub fn within(mut self, context: impl std::fmt::Display) -> Self {
        self.fault.message = format!("{context}: {}", self.fault.message);
        self
    }

    pub fn with_class(mut self, class: FaultClass) -> Self {
        self.fault.class = class;
        self
    }

    pub fn is(&self, code: Code) -> bool {
        self.code == Some(code)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self { code: None, fault }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        error.fault
    }
}

/// Fails with the broker's reason, unless `code` says that all went well.
pub fn check(code: i16, message: &Option<StrBytes>) -> Result<()> {
    let Some(code) = Code::try_from_code(code) else { return Ok(()) };
    let class = match code {
        Code::InvalidTopicException
        | Code::InvalidConfig
        | Code::InvalidPartitions
        | Code::InvalidRequest
        | Code::PolicyViolation
        | Code::UnacceptableCredential => FaultClass::Invalid,
        Code::RequestTimedOut => FaultClass::Lost,
        _ => FaultClass::Failed,
    };
    let name = code.to_string().to_shouty_snake_case();
    // That message is a dump of the request, and never the same twice.
    let reason = message.as_ref().filter(|text| !text.is_empty() && code != Code::ClusterAuthorizationFailed);
    let fault = class.because(reason.map_or(name.clone(), |reason| format!("{name}: {reason}")));
    let error = Error { code: Some(code), fault };
    Err(match code {
        Code::InvalidConfig => error.at("config"),
        Code::InvalidPartitions => error.at("partitions"),
        Code::InvalidReplicationFactor => error.at("replication_factor"),
        _ => error,
    })
}

/// As [`check`], for a deletion: that it is `absent` already is as good.
pub fn check_gone(code: i16, message: &Option<StrBytes>, absent: &[Code]) -> Result<()> {
    if absent.iter().any(|absent| absent.code() == code) { Ok(()) } else { check(code, message) }
}

/// Reads arguments, attributes or settings. The parser's own words could quote a secret.
pub fn parse<T: DeserializeOwned>(values: &JsonMap) -> Result<T> {
    serde_path_to_error::deserialize(values).map_err(|error| {
        let path = error.path().to_string();
        let cause = "the value is missing, out of range or of the wrong type";
        Error::invalid(cause).at(path.split('[').next().unwrap_or_default())
    })
}

/// A broker drops the connection over a longer text, and with it every other call of the batch.
pub fn check_length(text: &str) -> Result<()> {
    match i16::try_from(text.len()) {
        Ok(_) => Ok(()),
        Err(_) => Err(Error::invalid(format_args!("Kafka takes no text of more than {} bytes", i16::MAX))),
    }
}
