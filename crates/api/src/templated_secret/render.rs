//! `spec.sources` and `spec.render`: keys made by Jinja.

use std::{borrow::Cow, collections::BTreeMap};

use marline_refs::{Id, Kind, Stamp};
use marline_template::jinja::{self, Cause, Engine, Goal, Job, Reads};
use serde::Deserialize;

use super::{Fault, Position, REFERENCE_LIMIT, Reference, Spec, TOO_LARGE, check_key, invalid};
use crate::{
    inputs::{Inputs, Unresolved},
    names,
    source::Data,
    status::{Problem, Reason},
};

/// The most that the sources of one object may hold together, well within a worker's memory.
const SOURCES_MIB: usize = 8;

/// What a template would not take for the name of a source.
const RESERVED: [&str; 9] = ["true", "false", "none", "True", "False", "None", "not", "loop", "self"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SourceSpec {
    secret: String,
    config_map: String,
    namespace: String,
    optional: bool,
}

impl SourceSpec {
    fn id(&self, owner: &Id) -> Id {
        let namespace = if self.namespace.is_empty() { &*owner.namespace } else { &self.namespace };
        if self.secret.is_empty() {
            Kind::config_map().id(namespace, &self.config_map)
        } else {
            Id::secret(namespace, &self.secret)
        }
    }

    fn problem(&self, name: &str) -> Option<Problem> {
        let is_word = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let cause = if !is_word {
            "a source's name is letters, digits or '_' and does not start with a digit"
        } else if RESERVED.contains(&name) {
            "this name means something else in Jinja"
        } else if self.secret.is_empty() == self.config_map.is_empty() {
            "a source names either a secret or a configMap"
        } else if !names::is_dns_subdomain(&format!("{}{}", self.secret, self.config_map)) {
            "a Secret's or ConfigMap's name is at most 253 lower-case letters, digits, '-' or '.'"
        } else if !self.namespace.is_empty() && !names::is_dns_label(&self.namespace) {
            "a namespace is at most 63 lower-case letters, digits or '-'"
        } else {
            return None;
        };
        Some(invalid(source_field(name), cause))
    }
}

impl Spec {
    pub(super) fn source_references(&self, id: &Id) -> impl Iterator<Item = Reference> {
        let valid = self.sources.iter().filter(|(name, source)| source.problem(name).is_none());
        valid.map(|(name, source)| Reference {
            field: source_field(name),
            source: source.id(id),
            key: None,
            optional: source.optional,
        })
    }

    /// What is wrong with the sources and the keys, the templates aside.
    pub(super) fn jinja_problems(&self) -> impl Iterator<Item = Problem> {
        let keys = self.render.keys().filter_map(|key| {
            let twice =
                || self.data.contains_key(key).then(|| invalid(field(key), "spec.data has this key too"));
            check_key(key, || field(key)).err().or_else(twice)
        });
        self.sources.iter().filter_map(|(name, source)| source.problem(name)).chain(keys)
    }

    /// The first fault of each template that shows without inputs.
    pub(super) fn check_jinja(&self, engine: &mut dyn Engine) -> Vec<Fault> {
        let faults = self.render.iter().filter_map(|(key, text)| {
            let job = Job {
                templates: Cow::Owned([(key.clone(), text.clone())].into()),
                sources: self.sources.keys().map(|name| (name.clone(), None)).collect(),
                goal: Goal::Check,
            };
            // Nothing is looked up, so nothing can be missing.
            Some(fault(engine.run(&job).err()?, |_, _| unreachable!()))
        });
        faults.collect()
    }

    /// The values of `spec.render`, of at most `room` bytes. `stamp` gets what they depend on.
    pub(super) fn render_jinja(
        &self,
        id: &Id,
        inputs: &Inputs,
        room: usize,
        stamp: &mut Stamp,
        engine: &mut dyn Engine,
    ) -> Result<Data, Fault> {
        let sources = self.gather(id, inputs)?;
        if self.render.is_empty() {
            return Ok(Data::new());
        }
        let owner = format!("{}/{}", id.namespace, id.name);
        let job = Job { templates: Cow::Borrowed(&self.render), sources, goal: Goal::Render { owner, room } };
        let missing = |name: &str, key: &str| {
            let source = self.sources[name].id(id);
            inputs.source(&source).err().unwrap_or(Unresolved::NoKey).problem(&source, key)
        };
        let rendered = engine.run(&job).map_err(|error| fault(error, missing))?;
        for (name, reads) in &rendered.reads {
            record(&self.sources[name].id(id), reads, inputs, stamp);
        }
        if stamp.inputs().count() > REFERENCE_LIMIT {
            let cause = format!("the templates read more than {REFERENCE_LIMIT} different keys");
            return Err(invalid("spec.render", cause).into());
        }
        Ok(rendered.values)
    }

    /// The values of each source. Being optional excuses its absence, and not a lack of consent.
    fn gather<'a>(
        &self,
        id: &Id,
        inputs: &'a Inputs,
    ) -> Result<BTreeMap<String, Option<Cow<'a, Data>>>, Problem> {
        let (mut sources, mut size) = (BTreeMap::new(), 0);
        for (name, spec) in &self.sources {
            let source = spec.id(id);
            let values = match inputs.source(&source) {
                Ok((_, values)) => Some(values),
                Err(Unresolved::NoSource) if spec.optional => None,
                Err(why) => return Err(why.problem(&source, "").at(source_field(name))),
            };
            size += values.into_iter().flatten().map(|(key, value)| key.len() + value.len()).sum::<usize>();
            if size > SOURCES_MIB << 20 {
                let cause = format!("the sources hold more than {SOURCES_MIB} MiB together");
                return Err(invalid(source_field(name), cause));
            }
            sources.insert(name.clone(), values.map(Cow::Borrowed));
        }
        Ok(sources)
    }
}

fn record(source: &Id, reads: &Reads, inputs: &Inputs, stamp: &mut Stamp) {
    // What cannot be a key is absent for good.
    for key in reads.keys.iter().filter(|key| names::is_secret_key(key)) {
        if inputs.value(source, key, stamp).is_err() {
            stamp.record_absent(source, key);
        }
    }
    match inputs.source(source) {
        Ok((uid, values)) if reads.listed => stamp.record_keys(source, uid, values.keys()),
        Err(_) if reads.listed => stamp.record_absent(source, marline_refs::Input::KEYS),
        _ => {}
    }
}

fn fault(error: jinja::Error, missing: impl FnOnce(&str, &str) -> Problem) -> Fault {
    let jinja::Error { key, position, cause } = error;
    let problem = match cause {
        Cause::Invalid(cause) => Reason::InvalidTemplate.because(cause),
        Cause::Missing { source, key } => missing(&source, &key),
        Cause::TooLarge => Reason::InvalidTemplate.because(TOO_LARGE),
        Cause::TooMuchWork => Reason::InvalidTemplate.because(
            "the templates exceed their budget of steps, bytes and hashing; is there a runaway loop?",
        ),
        Cause::NotRun(cause) => Reason::ReconcileError.because(cause),
    };
    Fault {
        problem: problem.at(field(&key)),
        position: position.map(|(line, column)| Position { key, line, column }),
    }
}

fn field(key: &str) -> String {
    format!("spec.render[{key}]")
}

fn source_field(name: &str) -> String {
    format!("spec.sources[{name}]")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::*, *};
    use crate::Json;

    fn spec(text: &str) -> Spec {
        let sources = json!({"db": {"secret": "db"}, "extra": {"configMap": "extra", "optional": true}});
        Spec::deserialize(json!({"sources": sources, "render": {"k": text}})).unwrap()
    }

    fn render(spec: &Spec) -> Result<Output, Fault> {
        let inputs = Inputs::of("ns", "db", &[("password", b"hunter2"), ("user", b"app")]);
        spec.render(&resource().kind.id("ns", "t"), &inputs, &mut InProcess)
    }

    #[test]
    fn the_stamp_has_what_was_read_and_no_more() {
        for (text, expected) in [
            ("plain", ""),
            ("{{ db.user }}{% if false %}{{ db.password }}{% endif %}", "db/user"),
            ("{% if db and db is defined %}{{ db.nope | default(1) }}{% endif %}", "db/nope"),
            ("{{ 'user' in db }}{{ extra.x | default(1) }}", "db/user extra/x"),
            ("{% for key in db %}{% endfor %}", "db/* db/password db/user"),
            ("{{ extra is defined }}", "extra/*"),
            // The key that was not found is a password.
            ("{{ db[db.password] | default(1) }}", "db/* db/password"),
        ] {
            let stamp = json!(render(&spec(text)).unwrap().stamp);
            let inputs = stamp["inputs"].as_object().unwrap().keys();
            let mut inputs: Vec<&str> = inputs.map(|input| input.split_once("/ns/").unwrap().1).collect();
            inputs.sort();
            assert_eq!(inputs.join(" "), expected, "{text}");
        }
    }

    #[test]
    fn what_is_missing_has_the_reason_of_any_reference() {
        for (text, reason, expected) in [
            ("a\né {{ db.nope }}", Reason::KeyNotFound, "line 2, column 6: Secret 'ns/db' has no key 'nope'"),
            ("{{ db['a.b'] | upper }}", Reason::KeyNotFound, "Secret 'ns/db' has no key 'a.b'"),
            ("{{ extra.x }}", Reason::SourceNotFound, "ConfigMap 'ns/extra' does not exist"),
            ("{{ db[db.password] }}", Reason::InvalidTemplate, "`db[...]` is undefined"),
        ] {
            let fault = render(&spec(text)).err().unwrap();
            assert_eq!(fault.problem.reason, reason, "{fault}");
            let message = fault.to_string();
            assert!(message.starts_with("spec.render[k]: line ") && message.ends_with(expected), "{message}");
        }
    }

    #[test]
    fn both_languages_share_one_mebibyte() {
        let spec = |extra| json!({"data": {"a": extra}, "render": {"b": "{{ 'x' * 1048576 }}"}});
        let render = |extra| render(&Spec::deserialize(spec(extra)).unwrap());
        assert_eq!(render("").unwrap().data["b"].len(), SIZE_LIMIT);
        assert!(render("1").is_err_and(|fault| fault.problem.cause == TOO_LARGE));
    }

    #[test]
    fn validation_finds_the_fault_of_each_field_without_inputs() {
        let spec: Json = json!({
            "data": {"both": "", "bad": "$(a>b>c>d)"},
            "sources": {"db": {"secret": "db"}, "db-2": {"secret": "db"}, "none": {"secret": "db"}, "half": {}},
            "render": {"both": "", "fine": "{{ db.x | bcrypt }}", "open": "\n {{ db.x", "typo": "{{ bd.x }}"},
        });
        let faults = Spec::deserialize(spec).unwrap().validate(&mut InProcess);
        let found = faults.iter().map(|Fault { problem, position }| {
            (problem.field.as_deref().unwrap(), position.as_ref().map(|position| position.line))
        });
        assert_eq!(
            found.collect::<Vec<_>>(),
            [
                ("spec.data[bad]", None),
                ("spec.sources[db-2]", None),
                ("spec.sources[half]", None),
                ("spec.sources[none]", None),
                ("spec.render[both]", None),
                ("spec.render[open]", Some(2)),
                ("spec.render[typo]", Some(1)),
            ]
        );
    }
}
