//! TemplatedSecret: a Secret built from other Secrets.

use std::collections::BTreeSet;

use marline_refs::{Access, Edge, Id, Stamp};
use marline_template::{Reference, Template};
use serde::Deserialize;

use crate::{
    JsonMap,
    inputs::{Inputs, Unresolved},
    meta::Strings,
    names,
    output::{Output, Purpose, SIZE_LIMIT},
    resource::{Resource, Scope},
    source::{Data, STATE_TYPE},
    status::{Problem, Reason},
};

/// The most source keys that one object may refer to, which keeps its stamp within an annotation.
const REFERENCE_LIMIT: usize = 1000;

/// Types that Kubernetes or Marline would act on with more power than the author has.
const REFUSED_TYPES: [&str; 3] =
    ["kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token", STATE_TYPE];

/// Where TemplatedSecrets live.
pub fn resource() -> Resource {
    Resource::new("k8s.basilfx.net/v1alpha1", "TemplatedSecret", Scope::Namespaced)
}

/// The spec of a TemplatedSecret.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    data: Strings,
    template: SecretTemplate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SecretTemplate {
    r#type: String,
    metadata: SecretMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SecretMetadata {
    name: String,
    labels: Strings,
    annotations: Strings,
}

impl Spec {
    /// The Secret that the object `id` writes.
    pub fn target(&self, id: &Id) -> Id {
        let name = &self.template.metadata.name;
        Id::secret(&id.namespace, if name.is_empty() { &id.name } else { name })
    }

    /// Its sources and its output. An invalid spec has no sources: only an edit can mend it.
    pub fn edges(&self, id: &Id) -> Vec<Edge> {
        let templates = self.templates().unwrap_or_default();
        let references = templates.iter().flat_map(|(_, template)| template.references());
        let sources: BTreeSet<Id> = references.map(|reference| source(id, reference)).collect();
        let reads = sources.into_iter().map(|source| Access::Reads.to(source));
        reads.chain([Access::Writes.to(self.target(id))]).collect()
    }

    /// The Secret that `inputs` give. Of several problems, the same one is always reported.
    pub fn render(&self, id: &Id, inputs: &Inputs) -> Result<Output, Problem> {
        let SecretTemplate { r#type, metadata } = &self.template;
        self.template.check()?;
        let mut stamp = Stamp::default();
        let mut data = Data::new();
        let mut size = 0;
        for (key, template) in self.templates()? {
            let pieces = template.resolve(|reference| {
                let source = source(id, reference);
                let value = inputs.value(&source, reference.key, &mut stamp);
                value.map_err(|why| unresolved(reference, &source, why).at(field(key)))
            })?;
            size += pieces.iter().map(|piece| piece.len()).sum::<usize>();
            if size > SIZE_LIMIT {
                return Err(invalid(field(key), "the output would exceed 1 MiB, the limit of a Secret"));
            }
            data.insert(key.clone(), pieces.concat());
        }
        check_content(r#type, &data)?;
        Ok(Output {
            id: self.target(id),
            r#type: if r#type.is_empty() { "Opaque" } else { r#type }.to_owned(),
            data,
            labels: metadata.labels.clone(),
            annotations: metadata.annotations.clone(),
            stamp,
            purpose: Purpose::Template,
        })
    }

    fn templates(&self) -> Result<Vec<(&String, Template<'_>)>, Problem> {
        let mut templates = Vec::new();
        let mut distinct = BTreeSet::new();
        for (key, text) in &self.data {
            if !names::is_secret_key(key) {
                let rule = "a key is at most 253 letters, digits, '-', '_' or '.', is not '.' and does not start with '..'";
                return Err(invalid(field(key), rule));
            }
            let template = Template::parse(text).map_err(|error| invalid(field(key), error))?;
            distinct.extend(template.references().map(|found| (found.namespace, found.secret, found.key)));
            if distinct.len() > REFERENCE_LIMIT {
                return Err(invalid(field(key), format!("more than {REFERENCE_LIMIT} different references")));
            }
            templates.push((key, template));
        }
        Ok(templates)
    }
}

impl SecretTemplate {
    fn check(&self) -> Result<(), Problem> {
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
fn check_content(r#type: &str, data: &Data) -> Result<(), Problem> {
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
    if is_valid {
        Ok(())
    } else {
        Err(invalid("spec.data", format!("a Secret of type {} needs {needs}", r#type)))
    }
}

fn source(id: &Id, reference: Reference) -> Id {
    Id::secret(reference.namespace.unwrap_or(&id.namespace), reference.secret)
}

/// Tools match on these sentences in `status.message`, so their wording is fixed.
fn unresolved(reference: Reference, source: &Id, why: Unresolved) -> Problem {
    let Reference { text, key, secret, .. } = reference;
    let Problem { reason, cause, .. } = why.problem(source, key);
    let because = match why {
        Unresolved::NotGranted => cause,
        Unresolved::NoSource => "the secret does not exist".to_owned(),
        Unresolved::NoKey => format!("the key '{key}' was not found in secret '{secret}'"),
    };
    reason.because(format_args!("Unable to resolve variable '{text}' because {because}."))
}

fn field(key: &str) -> String {
    format!("spec.data[{key}]")
}

fn invalid(field: impl ToString, cause: impl ToString) -> Problem {
    Reason::InvalidTemplate.because(cause).at(field)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Json;

    fn render(spec: Json, value: &[u8]) -> Result<Output, Problem> {
        let inputs = Inputs::of("ns", "a", &[("b", value)]);
        Spec::deserialize(spec).unwrap().render(&resource().kind.id("ns", "t"), &inputs)
    }

    fn refusal(spec: Json) -> String {
        render(spec, b"hunter2").err().unwrap().to_string()
    }

    #[test]
    fn the_first_failure_by_key_is_reported() {
        assert_eq!(
            refusal(json!({"data": {"z": "$(gone > b)", "k": "$(a > b) $(a > c)"}})),
            "spec.data[k]: Unable to resolve variable '$(a > c)' because the key 'c' was not found in secret 'a'."
        );
    }

    #[test]
    fn exactly_one_mebibyte_is_the_limit() {
        let spec = |extra: &str| json!({"data": {"x": "$(a>b)".repeat(1024), "y": extra}});
        assert_eq!(render(spec(""), &[0; 1024]).unwrap().data["x"].len(), SIZE_LIMIT);
        assert!(render(spec("1"), &[0; 1024]).is_err_and(|problem| problem.cause.contains("1 MiB")));
    }

    #[test]
    fn an_output_of_a_hundred_gigabytes_is_refused_without_being_built() {
        let refused = render(json!({"data": {"x": "$(a>b)".repeat(100_000)}}), &vec![0; SIZE_LIMIT]);
        assert!(refused.is_err_and(|problem| problem.cause.contains("1 MiB")));
    }

    #[test]
    fn what_the_api_server_would_refuse_is_named_without_its_value() {
        let many: String = (0..=REFERENCE_LIMIT).map(|n| format!("$(a>k{n})")).collect();
        let typed =
            |r#type: &str| json!({"data": {".dockerconfigjson": "$(a>b)"}, "template": {"type": r#type}});
        for (spec, expected) in [
            (json!({"data": {"a/b": ""}}), "spec.data[a/b]: a key is"),
            (json!({"data": {"k": many}}), "spec.data[k]: more than 1000"),
            (json!({"template": {"metadata": {"name": "../x"}}}), "spec.template.metadata.name:"),
            (
                json!({"template": {"metadata": {"labels": {"k": "a b"}}}}),
                "spec.template.metadata.labels[k]:",
            ),
            (typed("kubernetes.io/dockerconfigjson"), "spec.data: a Secret of type kubernetes.io/docker"),
            (typed("kubernetes.io/tls"), "spec.data: a Secret of type kubernetes.io/tls needs the keys"),
            (typed(STATE_TYPE), "spec.template.type:"),
        ] {
            let refusal = refusal(spec);
            assert!(refusal.starts_with(expected) && !refusal.contains("hunter2"), "{refusal}");
        }
    }
}
