//! TemplatedSecret: a Secret built from other Secrets and from ConfigMaps.

mod data;
mod fault;
mod render;
mod shape;
mod slips;

use std::collections::{BTreeMap, BTreeSet};

use marline_refs::{Access, Edge, Id, Stamp};
pub use marline_template::{
    jinja::{Engine, InProcess, Quick},
    worker::{Worker, serve as serve_as_worker},
};
use serde::Deserialize;

pub use self::fault::{Fault, Position};
use self::{render::SourceSpec, shape::SecretTemplate};
use crate::{
    inputs::Inputs,
    meta::Strings,
    names,
    output::{Output, Purpose, SIZE_LIMIT},
    resource::{Resource, Scope},
    status::{Problem, Reason},
};

/// The most source keys that one object may refer to, which keeps its stamp within an annotation.
const REFERENCE_LIMIT: usize = 1000;

const TOO_LARGE: &str = "the output would exceed 1 MiB, the limit of a Secret";

/// Where TemplatedSecrets live.
pub fn resource() -> Resource {
    Resource::new("k8s.basilfx.net/v1alpha1", "TemplatedSecret", Scope::Namespaced)
}

/// The spec of a TemplatedSecret.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    data: Strings,
    sources: BTreeMap<String, SourceSpec>,
    render: BTreeMap<String, String>,
    template: SecretTemplate,
}

/// A place where a spec names a Secret or ConfigMap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The field that does.
    pub field: String,
    /// What it names.
    pub source: Id,
    /// The key. Which ones Jinja reads of a source shows only in rendering.
    pub key: Option<String>,
    /// Whether the source may be absent.
    pub optional: bool,
}

impl Spec {
    /// The Secret that the object `id` writes.
    pub fn target(&self, id: &Id) -> Id {
        let name = &self.template.metadata.name;
        Id::secret(&id.namespace, if name.is_empty() { &id.name } else { name })
    }

    /// The keys of its output.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.data.keys().chain(self.render.keys())
    }

    /// What it refers to. An invalid `data` or `sources` refers to nothing: only an edit can mend it.
    pub fn references(&self, id: &Id) -> Vec<Reference> {
        let mut references = data::references(&self.data, id);
        references.extend(self.source_references(id));
        references
    }

    /// Its sources and its output.
    pub fn edges(&self, id: &Id) -> Vec<Edge> {
        let sources: BTreeSet<Id> = self.references(id).into_iter().map(|found| found.source).collect();
        let reads = sources.into_iter().map(|source| Access::Reads.to(source));
        reads.chain([Access::Writes.to(self.target(id))]).collect()
    }

    /// What is wrong with it whatever its inputs are, at most once for each key.
    pub fn validate(&self, engine: &mut dyn Engine) -> Vec<Fault> {
        let data = data::parse(&self.data).filter_map(Result::err);
        let problems = self.template.check().err().into_iter().chain(data).chain(self.jinja_problems());
        problems.map(Fault::from).chain(self.check_jinja(engine)).collect()
    }

    /// The Secret that `inputs` give. Of several faults, the same one is always reported.
    ///
    /// `engine` is used only for `spec.render`. If it cannot take that, the reason is `ReconcileError`.
    pub fn render(&self, id: &Id, inputs: &Inputs, engine: &mut dyn Engine) -> Result<Output, Fault> {
        let SecretTemplate { r#type, metadata } = &self.template;
        self.template.check()?;
        self.jinja_problems().next().map_or(Ok(()), Err)?;
        let mut stamp = Stamp::default();
        let mut data = data::render(&self.data, id, inputs, &mut stamp)?;
        let room = SIZE_LIMIT - data.values().map(Vec::len).sum::<usize>();
        data.extend(self.render_jinja(id, inputs, room, &mut stamp, engine)?);
        shape::check_content(
            r#type,
            &data,
            if self.render.is_empty() { "spec.data" } else { "spec.render" },
        )?;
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
}

fn check_key(key: &str, field: impl FnOnce() -> String) -> Result<(), Problem> {
    let rule =
        "a key is at most 253 letters, digits, '-', '_' or '.', is not '.' and does not start with '..'";
    if names::is_secret_key(key) { Ok(()) } else { Err(invalid(field(), rule)) }
}

fn invalid(field: impl ToString, cause: impl ToString) -> Problem {
    Reason::InvalidTemplate.because(cause).at(field)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Json, source::STATE_TYPE};

    fn render(spec: Json, value: &[u8]) -> Result<Output, Problem> {
        let inputs = Inputs::of("ns", "a", &[("b", value)]);
        let spec = Spec::deserialize(spec).unwrap();
        spec.render(&resource().kind.id("ns", "t"), &inputs, &mut InProcess).map_err(Fault::into_problem)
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
