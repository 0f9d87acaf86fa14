//! The credentials JSON: where the brokers are, and how to log in.

use std::{fmt, time::Duration};

use jiff::SignedDuration;
use marline_api::{
    config::{Settings, Trust},
    form::{Allowed, Field, Input, Secrecy, Type},
};
use serde::Deserialize;

use crate::{
    client::Scram,
    error::{Error, Result, parse},
};

const DEFAULT_PORT: u16 = 9092;
const MOST_BROKERS: usize = 256;

/// Settings that have been checked.
pub struct Access {
    pub brokers: Vec<Address>,
    pub login: Option<Login>,
    pub tls: Option<Tls>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

pub enum Login {
    Plain {
        username: String,
        password: String,
    },
    Scram {
        mechanism: Scram,
        username: String,
        password: String,
    },
    /// As the operator's own AWS identity, or the role that it assumes.
    Iam {
        role: Option<String>,
        expiry_window: Duration,
    },
}

#[derive(Deserialize)]
struct Wire {
    #[serde(default)]
    brokers: Vec<String>,
    sasl: Option<Sasl>,
    tls: Option<Tls>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Sasl {
    mechanism: String,
    username: String,
    password: String,
    role_arn: String,
    iam_credentials_expiry_window: String,
}

/// What is not set is empty. The mapping fills in `ca`, `certificate` and `key` from Secrets.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tls {
    pub ca: String,
    pub certificate: String,
    pub key: String,
    pub ca_certificate_file: String,
    pub client_certificate_path: Option<Files>,
    pub insecure_skip_verify: bool,
    pub server_name: String,
    pub min_version: String,
    pub max_version: String,
    pub cipher_suites: Vec<String>,
    pub curve_preferences: Vec<String>,
    pub next_protos: Vec<String>,
    pub dial_timeout_seconds: u16,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Files {
    pub cert_file: String,
    pub key_file: String,
}

/// The settings. Those that take no input may stand in the credentials only.
pub fn fields() -> Vec<Field> {
    let text = |name| Field::new(name, Type::String);
    let texts = |name| Field::new(name, Type::List(Type::String.into()));
    let secret = |name, secrecy| Field { secrecy, ..text(name) };
    let object = |name, parts: &[&'static str]| {
        Field::new(name, Type::Object(parts.iter().map(|part| text(part)).collect()))
    };
    let reference = |name, parts| Field { input: Input::None, ..object(name, parts) };
    let mut sasl = ["mechanism", "username", "roleArn", "iamCredentialsExpiryWindow"].map(text).to_vec();
    sasl.push(secret("password", Secrecy::Secret));
    let mut tls = vec![
        secret("ca", Secrecy::SecretOrInline),
        secret("certificate", Secrecy::SecretOrInline),
        secret("key", Secrecy::Secret),
        reference("caCertificateSecretRef", &["name", "namespace", "caField"]),
        reference("clientCertificateSecretRef", &["name", "namespace", "certField", "keyField"]),
        object("clientCertificatePath", &["certFile", "keyFile"]),
        Field::new("insecureSkipVerify", Type::Bool),
        Field {
            allowed: Allowed::Integers(0, u16::MAX.into()),
            ..Field::new("dialTimeoutSeconds", Type::Number)
        },
    ];
    tls.extend(["caCertificateFile", "serverName", "minVersion", "maxVersion"].map(text));
    tls.extend(["cipherSuites", "curvePreferences", "nextProtos"].map(texts));
    vec![texts("brokers"), Field::new("sasl", Type::Object(sasl)), Field::new("tls", Type::Object(tls))]
}

impl Access {
    pub fn of(settings: &Settings) -> Result<Self> {
        let Wire { brokers, sasl, tls } = parse(&settings.values)?;
        if !(1..=MOST_BROKERS).contains(&brokers.len()) {
            let cause = format!("list between 1 and {MOST_BROKERS} brokers, each as host:port");
            return Err(Error::invalid(cause).at("brokers"));
        }
        let address = |(n, text): (usize, &String)| {
            let malformed = || Error::invalid(format_args!("entry {} is not host:port", n + 1)).at("brokers");
            Address::parse(text).ok_or_else(malformed)
        };
        let brokers = brokers.iter().enumerate().map(address).collect::<Result<_>>()?;
        let login = sasl.map(Sasl::login).transpose()?;
        let tls = tls.or_else(|| matches!(login, Some(Login::Iam { .. })).then(Tls::default));
        let access = Self { brokers, login, tls };
        if settings.trust == Trust::Tenant
            && let Some(setting) = access.ambient_setting()
        {
            let cause = "it would use the operator's own files or identity; use a ClusterProviderConfig";
            return Err(Error::invalid(cause).at(setting));
        }
        Ok(access)
    }

    pub fn dial_timeout(&self) -> Duration {
        let given = self.tls.as_ref().map(|tls| tls.dial_timeout_seconds).filter(|seconds| *seconds > 0);
        Duration::from_secs(given.unwrap_or(10).into())
    }

    fn ambient_setting(&self) -> Option<&'static str> {
        match (&self.login, &self.tls) {
            (Some(Login::Iam { .. }), _) => Some("sasl.mechanism"),
            (_, Some(tls)) if !tls.ca_certificate_file.is_empty() => Some("tls.caCertificateFile"),
            (_, Some(tls)) if tls.client_certificate_path.is_some() => Some("tls.clientCertificatePath"),
            _ => None,
        }
    }
}

impl Sasl {
    fn login(self) -> Result<Login> {
        let Self { mechanism, username, password, role_arn, iam_credentials_expiry_window: window } = self;
        let mechanism = mechanism.to_ascii_uppercase().replace('_', "-");
        if mechanism == "AWS-MSK-IAM" {
            let window = window.parse::<SignedDuration>().ok().and_then(|window| window.try_into().ok());
            let window = window.filter(|window| *window <= Duration::from_mins(15));
            return Ok(Login::Iam {
                role: Some(role_arn).filter(|role| !role.is_empty()),
                expiry_window: window.unwrap_or(Duration::from_mins(5)),
            });
        }
        let is_complete = !username.is_empty() && !password.is_empty();
        match Scram::named(&mechanism) {
            None if mechanism != "PLAIN" => {
                let cause = "it must be PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or AWS-MSK-IAM";
                Err(Error::invalid(cause).at("sasl.mechanism"))
            }
            _ if !is_complete => Err(Error::invalid("it needs a username and a password").at("sasl")),
            None => Ok(Login::Plain { username, password }),
            Some(mechanism) => Ok(Login::Scram { mechanism, username, password }),
        }
    }
}

impl Address {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok()?),
            None => (text, DEFAULT_PORT),
        };
        let host = match url::Host::parse(host).ok()? {
            url::Host::Ipv6(address) => address.to_string(),
            host => host.to_string(),
        };
        Some(Self { host, port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use marline_api::{Json, JsonMap};
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn refusal(mut values: Json, trust: Trust) -> Option<String> {
        values["brokers"] = values.get("brokers").cloned().unwrap_or(json!(["a:1"]));
        let settings =
            Settings { values: JsonMap::deserialize(values).unwrap(), trust, ..Settings::default() };
        Access::of(&settings)
            .err()
            .map(|error| format!("{}: {}", error.fault.path.join("."), error.fault.message))
    }

    #[test]
    fn a_mistake_is_named_by_its_setting_and_never_quoted() {
        for (values, expected) in [
            (json!({"brokers": []}), "brokers: list between"),
            (json!({"brokers": "hunter2"}), "brokers: the value is"),
            (json!({"brokers": ["a:1", "me:hunter2@b:1"]}), "brokers: entry 2 is not"),
            (json!({"brokers": ["a:1,b:1"]}), "brokers: entry 1 is not"),
            (json!({"sasl": {"mechanism": "hunter2"}}), "sasl.mechanism: it must be"),
            (json!({"sasl": {"mechanism": "plain", "password": "hunter2"}}), "sasl: it needs"),
            (json!({"sasl": {"password": ["hunter2"]}}), "sasl.password: the value is"),
            (json!({"tls": {"dialTimeoutSeconds": -1}}), "tls.dialTimeoutSeconds: the value is"),
        ] {
            let refusal = refusal(values, Trust::Administrator).unwrap();
            assert!(refusal.starts_with(expected) && !refusal.contains("hunter2"), "{refusal}");
        }
    }

    #[test]
    fn files_and_the_operators_identity_are_for_administrators() {
        for values in [
            json!({"sasl": {"mechanism": "aws-msk-iam"}}),
            json!({"tls": {"caCertificateFile": "ca"}}),
            json!({"tls": {"clientCertificatePath": {"certFile": "c", "keyFile": "k"}}}),
        ] {
            assert_eq!(refusal(values.clone(), Trust::Administrator), None);
            assert!(refusal(values, Trust::Tenant).unwrap().contains("operator's own"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_address_reads_back_and_its_port_is_optional(host in "[g-w][a-z_-]{0,9}(\\.[g-w]{1,5}){0,2}|::1|127\\.0\\.0\\.1", port: u16) {
            let text = Address { host: host.clone(), port }.to_string();
            prop_assert_eq!(Address::parse(&text), Some(Address { host: host.clone(), port }));
            prop_assert_eq!(Address::parse(text.rsplit_once(':').unwrap().0), Some(Address { host, port: 9092 }));
        }
    }
}
