//! ProviderConfig and ClusterProviderConfig: how to reach an outside system.

mod nested;
mod secrets;

use std::collections::BTreeSet;

use heck::ToSnakeCase;
use marline_refs::{Edge, Id};
use serde::{Deserialize, Serialize};

use crate::{
    Json, JsonMap,
    catalog::Catalog,
    form::{self, Field, Resolver, SecretReader, completed},
    inputs::Inputs,
    managed::EdgeFinder,
    mapping::{Refusal, Tenants},
    status::{Problem, Reason},
};

/// The finalizer that holds a config or a Provider while resources use it.
pub const IN_USE: &str = "marline.dev/in-use";

/// The status field that lists the Secrets which the credentials name in turn.
pub const NAMED_SECRETS: &str = "namedSecrets";

const CONFIG: &str = "spec.config";
const SECRET_REF: &str = "spec.credentials.secretRef";

/// The spec of a config of any scope.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    credentials: Credentials,
    config: Json,
    #[serde(flatten)]
    mapped: Json,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Credentials {
    source: String,
    secret_ref: SecretKey,
    env: Json,
    fs: Json,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SecretKey {
    namespace: String,
    name: String,
    key: String,
}

/// Credentials that lie with the operator itself.
pub enum Ambient<'a> {
    /// In this environment variable.
    Variable(&'a str),
    /// In this file.
    File(&'a str),
}

/// All that a driver needs to connect. It has no `Debug`, so it cannot end up in a log.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// The settings, under the driver's names.
    pub values: JsonMap,
    /// Those that came from the credentials, and so may be secret whatever the schema says.
    pub from_credentials: BTreeSet<String>,
    /// Whose they are.
    pub trust: Trust,
}

/// How much of the operator's own standing a driver may lend to a config.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trust {
    /// None: the config is a namespace's own.
    #[default]
    Tenant,
    /// What the Provider sets.
    Administrator,
    /// That, and the operator's environment.
    OperatorIdentity,
}

impl Spec {
    /// The Secrets that the config `id` reads.
    pub fn edges(&self, id: &Id, catalog: &Catalog) -> Vec<Edge> {
        let mut finder = EdgeFinder::default();
        if self.credentials.source == "Secret" {
            finder.secret(self.credentials.secret_ref.id(id), None).ok();
        }
        form::collect(id, CONFIG, &catalog.settings, &self.config, &mut finder).ok();
        finder.0
    }

    /// The settings of the config `id`: the mapping's defaults, under the credentials, under the spec.
    pub fn settings(
        &self,
        id: &Id,
        catalog: &Catalog,
        inputs: &Inputs,
        ambient: impl Fn(Ambient) -> Result<String, String>,
    ) -> Result<Settings, Problem> {
        let mapping = &catalog.mapping.config;
        let mut secrets = SecretReader::new(inputs);
        let Credentials { source, secret_ref, env, fs } = &self.credentials;
        let read = |field: &str, place| {
            let text = ambient(place).map_err(|cause| invalid(field, cause))?;
            parse_credentials(&text, catalog).map_err(|cause| invalid(field, cause))
        };
        let mut trust = if id.is_namespaced() { Trust::Tenant } else { Trust::Administrator };
        let mut values = JsonMap::new();
        let credentials = match source.as_str() {
            "None" => JsonMap::new(),
            "Secret" => {
                let (source, key) = (secret_ref.id(id), &secret_ref.key);
                let text = secrets.read(&source, Some(key)).map_err(|problem| problem.at(SECRET_REF))?;
                let parsed = parse_credentials(text.as_str().unwrap_or_default(), catalog);
                parsed
                    .map_err(|cause| invalid(SECRET_REF, format!("the key '{key}' of {source}: {cause}")))?
            }
            _ if id.is_namespaced() => {
                let cause =
                    format!("{source} would use the operator's own rights; use a ClusterProviderConfig");
                return Err(invalid("spec.credentials.source", cause));
            }
            "Environment" => {
                read("spec.credentials.env", Ambient::Variable(env["name"].as_str().unwrap_or("")))?
            }
            "Filesystem" => read("spec.credentials.fs", Ambient::File(fs["path"].as_str().unwrap_or("")))?,
            identity => {
                trust = Trust::OperatorIdentity;
                values = mapping.identities.get(identity).cloned().unwrap_or_default();
                JsonMap::new()
            }
        };
        let from_credentials =
            credentials.keys().filter(|name| !mapping.public.contains(name)).cloned().collect();
        values.extend(credentials);
        for (path, setting) in mapping.fields.iter() {
            let value = path.split('.').fold(&self.mapped, |value, step| &value[step]);
            if !value.is_null() {
                values = nested::with(values, setting, value.clone());
            }
        }
        values.extend(form::collect(id, CONFIG, &catalog.settings, &self.config, &mut secrets)?);
        if id.is_namespaced() {
            check_tenant(&values, catalog)?;
        }
        let values = completed(values.into(), &mapping.defaults.clone().into());
        Ok(Settings { values, from_credentials, trust })
    }
}

impl Settings {
    /// Each secret value among them, as text, with its name.
    pub fn secrets(&self, fields: &[Field]) -> Vec<(String, String)> {
        let values = Json::from(self.values.clone());
        let marked = form::secrets(fields, &values);
        let from_credentials = fields.iter().filter(|field| self.from_credentials.contains(&field.argument));
        let suspects: Vec<Field> =
            from_credentials.map(|field| Field { secrecy: form::Secrecy::Secret, ..field.clone() }).collect();

        let mut found = marked.clone();
        let mut note = |path: &String, parts: Vec<&str>| {
            found.extend(parts.into_iter().map(|part| (path.clone(), part.to_owned())));
        };
        for (path, value) in &marked {
            note(path, secrets::embedded(value));
        }
        for (path, value) in &form::secrets(&suspects, &values) {
            note(path, secrets::secret_parts(path, value));
        }
        found
    }
}

impl SecretKey {
    fn id(&self, config: &Id) -> Id {
        Id::secret(if self.namespace.is_empty() { &config.namespace } else { &self.namespace }, &self.name)
    }
}

/// The settings in a JSON object, whose keys may be the provider's or their camelCase forms.
fn parse_credentials(text: &str, catalog: &Catalog) -> Result<JsonMap, String> {
    let json: Json = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("not valid JSON at line {}, column {}", error.line(), error.column()))?;
    // Upjet takes a list of equivalent credentials too.
    let entries = json.get(0).unwrap_or(&json).as_object().ok_or("not a JSON object")?;
    let mut settings = JsonMap::new();
    for (n, (key, value)) in entries.iter().enumerate() {
        let name = key.to_snake_case();
        let field = catalog.settings.iter().find(|field| field.argument == *key || field.argument == name);
        match (field, &catalog.mapping.config.credentials) {
            (_, Some(taken)) if !taken.contains(&name) => {}
            (Some(field), _) => {
                drop(settings.insert(field.argument.clone(), nested::normalised(value, &field.ty)))
            }
            (None, _) => {
                // The key is part of a Secret's value, so it is not quoted.
                let known: Vec<&str> = catalog.settings.iter().map(|field| field.argument.as_str()).collect();
                let (position, known) = (n + 1, known.join(", "));
                return Err(format!(
                    "key {position}, in alphabetical order, is not one of the settings {known}"
                ));
            }
        }
    }
    Ok(settings)
}

fn check_tenant(values: &JsonMap, catalog: &Catalog) -> Result<(), Problem> {
    let (none, mapped) = (Tenants::default(), catalog.mapping.config.tenants.as_ref());
    let refuse = |name: &str, cause: &str| {
        Err(Reason::InvalidInput.because(format_args!("the setting {name} {cause}")))
    };
    let allowed = match catalog.provider.tenant_settings.as_ref().or(mapped.map(|tenants| &tenants.allow)) {
        Some(allowed) => allowed,
        None if catalog.settings.is_empty() => return Ok(()),
        // Left without settings, many providers look for the machine's own credentials.
        None => {
            return Err(Reason::InvalidInput.because(
                "this provider takes no namespaced ProviderConfig until its Provider lists spec.tenantSettings",
            ));
        }
    };
    let Tenants { require, refuse: rules, .. } = mapped.unwrap_or(&none);
    let is_allowed =
        |name: &String| allowed.iter().any(|other| other.to_snake_case() == *name || other == name);
    if let Some(name) = values.keys().find(|name| !is_allowed(name)) {
        return refuse(name, "is not allowed in a namespaced ProviderConfig; use a ClusterProviderConfig");
    }
    let is_given = |name: &String| values.get(name).is_some_and(|value| !value.is_null() && value != "");
    if let Some(name) = require.iter().find(|name| !is_given(name)) {
        return refuse(name, "is required in a namespaced ProviderConfig");
    }
    Refusal::find(rules, values)
        .map_or(Ok(()), |(name, because)| refuse(name, &format!("is refused: {because}")))
}

fn invalid(field: &str, cause: impl ToString) -> Problem {
    Reason::InvalidInput.because(cause).at(field)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{form::Type, mapping::Mapping, provider};

    fn settings(provider: &str, namespace: &str, spec: Json, credentials: &str) -> Result<Json, String> {
        let fields =
            ["host", "database", "password", "sslrootcert", "connect_timeout", "client_id", "tenant_id"];
        let fields = fields.map(|name| Field::new(name, Type::String)).to_vec();
        let mapping = Mapping::parse(Mapping::shipped(provider)).unwrap();
        let catalog =
            Catalog::new(provider::Spec::new(provider, "", Vec::new()), mapping, fields, Vec::new(), &[]);

        let secret = json!({"credentials": {"source": "Secret", "secretRef": {"namespace": "ns", "name": "s", "key": "k"}}});
        let whole = Json::from(completed(spec, &secret));
        let (id, inputs) = (
            catalog.configs[1].kind.id(namespace, "c"),
            Inputs::of("ns", "s", &[("k", credentials.as_bytes())]),
        );
        let settings =
            Spec::deserialize(whole).unwrap().settings(&id, &catalog, &inputs, |_| Ok(credentials.into()));
        settings.map(|settings| settings.values.into()).map_err(|problem| problem.to_string())
    }

    #[test]
    fn the_spec_overrides_the_credentials_however_those_were_saved() {
        let credentials = "\u{feff}{\r\n\"host\": \"a\", \"connectTimeout\": 1}\r\n";
        let settings = settings("x", "", json!({"config": {"host": "b"}}), credentials);
        assert_eq!(settings, Ok(json!({"host": "b", "connect_timeout": 1})));
    }

    #[test]
    fn upjets_credentials_and_fields_feed_azure_and_nothing_is_purged() {
        let credentials = r#"[{"clientId": "c", "tenantId": "t", "galleryEndpointUrl": "ignored"}]"#;
        let settings = settings("azurerm", "", json!({"tenantID": "other"}), credentials).unwrap();
        assert_eq!((&settings["client_id"], &settings["tenant_id"]), (&json!("c"), &json!("other")));
        assert_eq!(settings["features"]["key_vault"]["purge_soft_deleted_secrets_on_destroy"], false);
    }

    #[test]
    fn setting_one_feature_keeps_the_defaults_of_the_others() {
        let defaults = json!({"features": {"key_vault": {"purge": false}}});
        for key_vault in [json!([]), json!([{}]), json!({})] {
            let settings = Json::from(completed(json!({"features": [{"key_vault": key_vault}]}), &defaults));
            let key_vault = &settings["features"][0]["key_vault"];
            assert_eq!(key_vault.get(0).unwrap_or(key_vault)["purge"], false);
        }
    }

    #[test]
    fn a_tenant_reaches_no_file_or_identity_of_the_operator() {
        for (provider, spec, credentials, expected) in [
            ("postgresql", json!({}), r#"{"sslrootcert": "/x"}"#, "sslrootcert is not allowed"),
            ("postgresql", json!({"config": {"sslrootcert": "/x"}}), "{}", "sslrootcert is not allowed"),
            ("postgresql", json!({}), r#"{"host": "h"}"#, "password is required"),
            (
                "postgresql",
                json!({}),
                r#"{"host": "h", "password": "p", "database": "d?sslkey=/x"}"#,
                "database is refused",
            ),
            ("postgresql", json!({"credentials": {"source": "Filesystem"}}), "{}", "operator's own rights"),
            ("unmapped", json!({"credentials": {"source": "None"}}), "{}", "spec.tenantSettings"),
        ] {
            let refusal = settings(provider, "ns", spec, credentials).unwrap_err();
            assert!(refusal.contains(expected), "{refusal}");
        }
    }

    #[test]
    fn broken_credentials_are_described_without_being_quoted() {
        for (credentials, expected) in [
            (r#"{"password": hunter2}"#, "not valid JSON at line 1, column 14"),
            (r#""hunter2""#, "not a JSON object"),
            (
                r#"{"host": "h", "hunter2": 1}"#,
                "key 2, in alphabetical order, is not one of the settings host, ",
            ),
        ] {
            let refusal = settings("x", "", json!({}), credentials).unwrap_err();
            assert!(refusal.contains(expected) && !refusal.contains("hunter2"), "{refusal}");
        }
    }
}
