//! `spec.template`: all of the output but its values.

use serde::Deserialize;

use super::invalid;
use crate::{
    JsonMap,
    meta::Strings,
    names,
    source::{Data, STATE_TYPE},
    status::Problem,
};

/// Types that Kubernetes or Marline would act on with more power than the author has.
const REFUSED_TYPES: [&str; 3] =
    ["kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token", STATE_TYPE];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SecretTemplate {
    pub r#type: String,
    pub metadata: SecretMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SecretMetadata {
    pub name: String,
    pub labels: Strings,
    pub annotations: Strings,
}

impl SecretTemplate {
    pub fn check(&self) -> Result<(), Problem> {
        let SecretMetadata { name, labels, annotations } = &self.metadata;
        let refuse = |field: &str, cause: &str| Err(invalid(format!("spec.template.{field}"), cause));
        if REFUSED_TYPES.contains(&self.r#type.as_str()) {
            return refuse("type", &format!("a Secret of type {} cannot be templated", self.r#type));
        }
        if !name.is_empty() && !names::is_dns_subdomain(name) {
            return refuse("metadata.name", "a name is at most 253 lower-case letters, digits, '-' or '.'");
        }
        let is_label = |key, value| names::is_qualified_name(key) && names::is_label_value(value);
        if let Some((key, _)) = labels.iter().find(|(key, value)| !is_label(key, value)) {
            let rule = "a label's name and value are each at most 63 letters, digits, '-', '_' or '.'";
            return refuse(&format!("metadata.labels[{key}]"), rule);
        }
        if let Some(key) = annotations.keys().find(|key| !names::is_qualified_name(&key.to_lowercase())) {
            let rule = "an annotation's name is at most 63 letters, digits, '-', '_' or '.'";
            return refuse(&format!("metadata.annotations[{key}]"), rule);
        }
        Ok(())
    }
}

/// The API server checks this too, but its refusal quotes the value and so cannot be shown.
pub fn check_content(r#type: &str, data: &Data, field: &str) -> Result<(), Problem> {
    let has = |key| data.contains_key(key);
    let is_json = |key| data.get(key).is_some_and(|json| serde_json::from_slice::<JsonMap>(json).is_ok());
    let (is_valid, needs) = match r#type.strip_prefix("kubernetes.io/") {
        Some("tls") => (has("tls.crt") && has("tls.key"), "the keys tls.crt and tls.key"),
        Some("basic-auth") => (has("username") || has("password"), "the key username or password"),
        Some("ssh-auth") => {
            (data.get("ssh-privatekey").is_some_and(|key| !key.is_empty()), "a value in ssh-privatekey")
        }
        Some("dockerconfigjson") => (is_json(".dockerconfigjson"), "a JSON object in .dockerconfigjson"),
        Some("dockercfg") => (is_json(".dockercfg"), "a JSON object in .dockercfg"),
        _ => return Ok(()),
    };
    if is_valid { Ok(()) } else { Err(invalid(field, format!("a Secret of type {} needs {needs}", r#type))) }
}
