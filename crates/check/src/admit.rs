//! What can be said of one document by itself: what the API server would, and which references it has.

use marline_api::{
    Json,
    annotations::{self, Place},
    provider,
    resource::Scope,
    rule, workload,
};
use marline_kong::KongKind;
use marline_manifest::{Document, Mark};
use marline_refs::{Grant, Id, Kind};
use marline_validate::nearest;
use serde::Deserialize;

use crate::{
    Code, Finding,
    kinds::{Definition, Kinds, Served, kind_of},
    managed,
    object::{self, Object, Role},
    reference::{Consent, Reference},
    source, template,
};

/// The kinds that are not skipped when their `apiVersion` is missing or misspelt.
const OWN_KINDS: [&str; 2] = ["TemplatedSecret", "ReferenceRule"];

pub fn grants() -> Kind {
    Kind::new("gateway.networking.k8s.io", "ReferenceGrant")
}

/// Reads `document`, which is in `namespace` unless it says otherwise.
pub fn admit(mut document: Document, kinds: &Kinds, namespace: &str) -> Object {
    let mut value = document.value.take();
    let id = identify(&value, kinds, namespace);
    let definition = kinds.get(&id.kind);
    let mut object = Object::new(document, id, &value["metadata"]);
    match definition {
        Some(definition) => check_schema(&mut object, &mut value, definition),
        None => check_kind(&mut object, &value, kinds),
    }
    match definition.and_then(|definition| definition.served.as_ref()) {
        Some(Served::Source) => object.role = Role::Source(source::read(&mut object, &value)),
        Some(Served::Template) => template::read(&mut object, value["spec"].take()),
        Some(Served::Managed(catalog, ty, _)) => managed::read(&mut object, &value["spec"], catalog, ty),
        Some(Served::Config(catalog, _)) => managed::read_config(&mut object, &value["spec"], catalog),
        Some(Served::Provider) => read_provider(&mut object, &value["spec"]),
        Some(Served::Rule) => read_rule(&mut object, &value["spec"], kinds),
        None => read_foreign(&mut object, &value, definition, kinds),
    }
    let served = definition.and_then(|definition| definition.served.as_ref());
    review_annotations(&mut object, &value, matches!(served, Some(Served::Managed(..))));
    if object.is_checked {
        let repeated = object.document.repeated_keys().map(|place| {
            Finding::error(Code::Duplicate, place, "this key replaces an earlier one")
                .about(&object.id)
                .lenient()
        });
        object.findings.extend(repeated.collect::<Vec<_>>());
    }
    object
}

fn identify(value: &Json, kinds: &Kinds, default: &str) -> Id {
    let (kind, _) = kind_of(value);
    let written = value["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty());
    let scope = kinds.scopes.get(&kind).copied().or_else(|| Some(KongKind::of(&kind)?.resource().scope));
    // Crossplane's namespaced kinds have `.m.` in their group.
    let is_legacy =
        || value["spec"]["forProvider"].is_object() && !kind.group.contains(".m.") && written.is_none();
    let is_cluster_wide = scope.map_or_else(is_legacy, |scope| scope == Scope::Cluster);
    let namespace = if is_cluster_wide { "" } else { written.unwrap_or(default) };
    kind.id(namespace, value["metadata"]["name"].as_str().unwrap_or_default())
}

fn check_schema(object: &mut Object, value: &mut Json, definition: &Definition) {
    let Some(Ok(crd)) = definition.crd(&object.id.kind) else { return };
    object.is_checked = true;
    let Some(version) = crd.version(kind_of(value).1).filter(|version| version.served) else {
        let served = crd.versions.iter().filter(|version| version.served);
        let slash = if crd.group.is_empty() { "" } else { "/" };
        let served: Vec<_> = served.map(|version| format!("{}{slash}{}", crd.group, version.name)).collect();
        let message = format!("must be {}", served.join(" or "));
        return object.error("apiVersion", Mark::Name, Code::InvalidField, message);
    };
    for problem in version.admit(value) {
        object.findings.push(Finding::of_schema(&object.document, problem).about(&object.id));
    }
}

/// An unknown kind is skipped, but not in silence if it looks like a slip or is Marline's to know.
fn check_kind(object: &mut Object, value: &Json, kinds: &Kinds) {
    let Kind { group, name, .. } = &object.id.kind;
    let meant = nearest(name, kinds.within(group));
    let own = || kinds.scopes.keys().find(|kind| kind.name == *name && OWN_KINDS.contains(&&**name));
    let unchecked = |field, message| object.finding(field, Mark::Name, Code::Unchecked, message).lenient();
    let finding = if value["apiVersion"].is_null() && own().is_some() {
        object.finding("apiVersion", Mark::Key, Code::InvalidField, "is required")
    } else if value["apiVersion"].is_null() {
        return;
    } else if name.is_empty() && value["metadata"].is_object() {
        object.finding("kind", Mark::Key, Code::InvalidField, "is required")
    } else if meant.is_some() || group.ends_with("marline.dev") && kinds.within(group).next().is_some() {
        unchecked("kind", "no such kind is served in this group, so the object is not checked").meaning(meant)
    } else if group.ends_with(".marline.dev") {
        unchecked("apiVersion", "no provider of this group is in --plugin-dir, so the schema is not checked")
    } else if let Some(own) = own().filter(|own| nearest(group, [&*own.group]).is_some()) {
        unchecked("apiVersion", "the group is not known, so the object is not checked")
            .meaning(Some(&own.group))
    } else {
        return;
    };
    object.findings.push(finding);
}

/// Reviews the object's own annotations, and those that it passes on to its pods or its Secret.
fn review_annotations(object: &mut Object, value: &Json, is_served: bool) {
    let is_managed = is_served || value["spec"]["forProvider"].is_object();
    let place = Place::of(&object.id.kind).unwrap_or(if is_managed { Place::Managed } else { Place::Other });
    let mut problems = annotations::review(&object.meta, place, "metadata");
    for pointer in ["/spec/template/metadata", "/spec/jobTemplate/spec/template/metadata"] {
        if let Some(metadata) = value.pointer(pointer) {
            let path = pointer[1..].replace('/', ".");
            problems.extend(annotations::review(&object::meta(&object.id, metadata), place, &path));
        }
    }
    object.is_checked |= !problems.is_empty();
    object.warn(problems);
}

fn read_provider(object: &mut Object, value: &Json) {
    let edges = provider::Spec::deserialize(value).map(|spec| spec.edges()).unwrap_or_default();
    let key = value["mapping"]["key"].as_str();
    object.references.extend(edges.into_iter().map(|edge| Reference::new("spec.mapping", edge.target, key)));
}

fn read_rule(object: &mut Object, value: &Json, kinds: &Kinds) {
    let Ok(rule) = rule::Spec::deserialize(value) else { return };
    let crd = kinds.get(&rule.target).and_then(|definition| definition.given.as_ref());
    if let Err(problem) = rule.check(crd.map(|crd| &crd.value)) {
        object.refuse(problem);
    }
}

/// Reads an object that Marline does not reconcile.
fn read_foreign(object: &mut Object, value: &Json, definition: Option<&Definition>, kinds: &Kinds) {
    if object.id.kind == grants() {
        object.role = Grant::deserialize(&value["spec"]).map_or(Role::None, Role::Grant);
    } else if let Some(kind) = KongKind::of(&object.id.kind) {
        read_kong(object, value, kind);
    } else if !read_workload(object, value) {
        managed::promise_connection(object, &value["spec"]);
        read_references(object, value, definition, kinds);
    }
    object.is_checked |= !object.references.is_empty();
}

fn read_kong(object: &mut Object, value: &Json, kind: KongKind) {
    let kong = marline_kong::Object::parse(kind, &object.id.namespace, value);
    kong.violations().iter().for_each(|problem| object.refuse(problem.clone()));
    for marline_kong::Reference { field, mut targets, key } in kong.references() {
        let reference = Reference::new(field, targets.remove(0), key.as_deref());
        object.references.push(Reference { fallback: targets.pop(), consent: Consent::Grant, ..reference });
    }
    object.is_checked |= kind.is_plugin();
    object.role = Role::Kong(kong);
}

/// Whether `object` is a workload that has asked for restarts.
fn read_workload(object: &mut Object, value: &Json) -> bool {
    let is_workload = Place::of(&object.id.kind) == Some(Place::Workload)
        && workload::has_opted_in(&object.meta, &value["spec"]["template"]);
    let pod = if is_workload { &value["spec"]["template"]["spec"] } else { return false };
    for workload::Use { input, field, is_optional, .. } in workload::uses(&object.id.namespace, pod) {
        // The key stands beside the name.
        let holder = field.rsplit_once('.').map_or(&*field, |(holder, _)| holder);
        let key = Some(&*input.key).filter(|_| !input.is_wide());
        let reference = Reference::new(format!("spec.template.spec.{holder}"), input.source.clone(), key);
        object.references.push(Reference { optional: is_optional, consent: Consent::None, ..reference });
    }
    true
}

/// The references that a ReferenceRule would find. Of Crossplane's resources they are plain without a CRD.
fn read_references(object: &mut Object, value: &Json, definition: Option<&Definition>, kinds: &Kinds) {
    let unknown = Definition::default();
    let Some(definition) = definition.or(value["spec"]["forProvider"].is_object().then_some(&unknown)) else {
        return;
    };
    let found = definition.paths(&object.id.kind).references(&object.id, value, &kinds.scopes);
    // Without a rule, nothing says whether a `secretName` is read or written.
    let is_read =
        |reference: &rule::Reference| definition.has_rule() || !reference.field.ends_with("secretName");
    for rule::Reference { field, target, key, optional, .. } in found.into_iter().filter(is_read) {
        let reference = Reference::new(field, target, key.as_deref());
        object.references.push(Reference { optional, consent: Consent::None, ..reference });
    }
}
