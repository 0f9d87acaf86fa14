//! TemplatedSecrets.

use std::collections::BTreeSet;

use marline_api::{
    Json, JsonMap,
    inputs::{Inputs, Unresolved},
    meta::Meta,
    output::Output,
    source::Source,
    status::Reason,
    templated_secret::{self, Engine, Fault, Position, Spec},
};
use marline_manifest::Mark;
use marline_refs::{Id, Kind};
use marline_template::{
    Template,
    jinja::{self, Cause, Job, Quick, Rendered},
};
use serde::Deserialize;
use serde_json::json;

use crate::{
    Finding, World,
    form::is_unresolved,
    object::{self, Object, Role},
    reference::Reference,
    source::Target,
};

/// The most keys of one object that are reported to fail, since each may run until its time is up.
const FAILURES: usize = 10;

/// The most references that are followed. With more, the object is past the operator's limits.
const REFERENCES: usize = 5000;

pub struct Templated {
    spec: Spec,
    written: Json,
}

/// As in the operator, the engine within is spared the templates that are sure to be over in a moment.
pub struct QuickFirst<'a>(pub &'a mut dyn Engine);

impl Engine for QuickFirst<'_> {
    fn run(&mut self, job: &Job) -> Result<Rendered, jinja::Error> {
        match Quick.run(job) {
            Err(jinja::Error { cause: Cause::NotRun(_), .. }) => self.0.run(job),
            outcome => outcome,
        }
    }
}

/// The CRD without its rule about a source, which [`Spec::validate`] has too. Compiling the first CEL rule
/// takes longer than all else in the check of one file.
pub fn crd(kind: &Kind) -> Option<Json> {
    let mut crd = marline_schema::builtin_crd(kind)?;
    let source =
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/sources/additionalProperties";
    crd.pointer_mut(source)?.as_object_mut()?.remove("x-kubernetes-validations");
    Some(crd)
}

pub fn read(object: &mut Object, written: Json) {
    let Ok(spec) = Option::<Spec>::deserialize(&written).map(Option::unwrap_or_default) else {
        object.output = Some((Spec::default().target(&object.id), Target::opaque(Meta::default())));
        return;
    };
    // Each key is asked alone, so that a mistake in one hides no reference of another.
    for (key, text) in entries(&written["data"]) {
        let Ok(template) = Template::parse(text.as_str().unwrap_or_default()) else { continue };
        let mut seen = BTreeSet::new();
        for found in template.references().filter(|found| seen.insert(found.text)) {
            let source = Id::secret(found.namespace.unwrap_or(&object.id.namespace), found.secret);
            let reference = Reference::new(format!("spec.data[{key}]"), source, Some(found.key));
            object.references.push(Reference { text: Some(found.text.to_owned()), waits: true, ..reference });
        }
    }
    let sources = spec.references(&object.id).into_iter().filter(|found| found.key.is_none());
    object.references.extend(sources.map(
        |templated_secret::Reference { field, source, optional, .. }| Reference {
            optional,
            waits: true,
            ..Reference::new(field, source, None)
        },
    ));
    object.references.truncate(REFERENCES);
    object.warn(spec.warnings());
    let target = spec.target(&object.id);
    let meta = object::meta(&target, &written["template"]["metadata"]);
    object.output = Some((target, Target::promised(meta, spec.keys().cloned(), Vec::new())));
    object.role = Role::Template(Box::new(Templated { spec, written }));
}

/// `output` as its readers will find it.
pub fn written(output: &Output) -> Target {
    let meta =
        Meta { labels: output.labels.clone(), annotations: output.annotations.clone(), ..Meta::default() };
    Target::known(Source::new(meta, &output.r#type, output.data.clone()))
}

impl Templated {
    /// The output, or else what is wrong beside the references. That may be nothing, if a value is not known.
    pub fn render(
        &self,
        object: &Object,
        world: &World,
        engine: &mut dyn Engine,
    ) -> Result<Output, Vec<Finding>> {
        let is_known = |reference: &Reference| match reference.follow(object, world) {
            Ok(target) => target.has_values,
            Err(why) => why == Unresolved::NoSource && reference.may_be_absent(object, world),
        };
        let mut faults = self.spec.validate(engine);
        if faults.is_empty() && object.references.iter().all(is_known) {
            match self.spec.render(&object.id, &world.inputs(object, |_| true), engine) {
                Ok(output) => return Ok(output),
                Err(fault) if is_unresolved(&fault.problem) && !is_in_jinja(&fault) => {}
                Err(fault) => faults.push(fault),
            }
        }
        // The operator stops at the first key that fails, and needs every source.
        let failed: BTreeSet<_> = faults.iter().filter_map(|fault| fault.problem.field.clone()).collect();
        let rest = entries(&self.written["render"])
            .filter(|(key, _)| !failed.contains(&format!("spec.render[{key}]")));
        let (known, inputs) = (self.sources(object, is_known), world.inputs(object, |_| true));
        let listed = self.sources(object, |reference| {
            is_known(reference) || reference.follow(object, world).is_ok_and(|target| target.open.is_empty())
        });
        let alone = rest.filter_map(|(key, text)| {
            let key = json!({key: text});
            if let Some(fault) = try_key(object, &known, &key, &inputs, engine) {
                return Some(self.finding(object, world, fault));
            }
            // A placeholder can lead into a branch that the real value would not, so this is less sure.
            let fault =
                (listed.len() > known.len()).then(|| try_key(object, &listed, &key, &inputs, engine))??;
            let doubt =
                (fault.problem.reason == Reason::KeyNotFound).then(|| self.finding(object, world, fault))?;
            Some(if world.options.strict { doubt } else { doubt.lenient() })
        });
        Err(faults
            .into_iter()
            .map(|fault| self.finding(object, world, fault))
            .chain(alone.take(FAILURES))
            .collect())
    }

    /// Of a template, only the `source.key` that is missing is shown. All else may be a value.
    fn finding(&self, object: &Object, world: &World, fault: Fault) -> Finding {
        let Some(Position { key, line, column }) = fault.position.clone() else {
            return object.problem(fault.into_problem(), Mark::Key);
        };
        let problem = fault.into_problem();
        let hidden = object.problem(problem.clone(), Mark::Line(line));
        let shown = || {
            let text = self.written["render"][&key].as_str()?.lines().nth(line.checked_sub(1)?)?;
            let is_name = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.');
            let lookup: String = text.chars().skip(column.checked_sub(1)?).take_while(is_name).collect();
            let (source, key) = lookup.split_once('.').filter(|_| problem.reason == Reason::KeyNotFound)?;
            let source =
                object.references.iter().find(|found| found.field == format!("spec.sources[{source}]"))?;
            let meant = source.follow(object, world).ok()?.nearest(key, world.reach());
            let finding = object.problem(problem, Mark::Text(&lookup)).meaning(meant);
            (finding.place.line >= hidden.place.line).then_some(finding)
        };
        shown().unwrap_or(hidden)
    }

    /// The entries of `spec.sources` for which `keep` holds.
    fn sources(&self, object: &Object, keep: impl Fn(&Reference) -> bool) -> JsonMap {
        let kept = object.references.iter().filter(|reference| reference.key.is_none() && keep(reference));
        let names =
            kept.filter_map(|reference| reference.field.strip_prefix("spec.sources[")?.strip_suffix(']'));
        names.map(|name| (name.to_owned(), self.written["sources"][name].clone())).collect()
    }
}

/// What goes wrong in `render`, unless it needs more than these `sources`.
fn try_key(
    object: &Object,
    sources: &JsonMap,
    render: &Json,
    inputs: &Inputs,
    engine: &mut dyn Engine,
) -> Option<Fault> {
    let spec = Spec::deserialize(json!({"sources": sources, "render": render})).ok()?;
    spec.validate(engine)
        .is_empty()
        .then(|| spec.render(&object.id, inputs, engine).err())?
        .filter(is_in_jinja)
}

fn is_in_jinja(fault: &Fault) -> bool {
    fault.problem.field.as_ref().is_some_and(|field| field.starts_with("spec.render["))
}

fn entries(map: &Json) -> impl Iterator<Item = (&String, &Json)> {
    map.as_object().into_iter().flatten()
}
