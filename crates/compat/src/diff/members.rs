//! Changes to the fields of an object.

use std::sync::LazyLock;

use marline_validate::{ListType, RESOURCE_FIELDS, Schema, Type, nearest};

use super::schemas::{Log, Pair, Side, walk};
use crate::{
    change::{Class, HARMLESS, LOSSY, Manifests, Stored, TIGHTER},
    node::Link,
};

static STRING: LazyLock<Schema> = LazyLock::new(|| Schema { ty: Some(Type::String), ..Schema::default() });

pub fn compare(at: &Pair, log: &mut Log) {
    let (old, new) = at.here;
    let is_resource = at.is_root() || (old.schema.is_resource && new.schema.is_resource);
    let is_own = |name: &&String| !(is_resource && RESOURCE_FIELDS.contains(&name.as_str()));
    if is_resource {
        resource_fields(at, log);
    } else {
        embedding(at, log);
    }
    let added: Vec<_> =
        new.schema.properties.keys().filter(|name| !old.schema.properties.contains_key(*name)).collect();
    for name in old.schema.properties.keys().chain(added.iter().copied()).filter(is_own) {
        match (old.member(name), new.member(name)) {
            (Some(before), Some(after)) => {
                walk(&at.child(Link::Field(name), (Side::of(before), Side::of(after))), log)
            }
            (Some(_), None) => {
                let hint = nearest(name, added.iter().map(|name| name.as_str()));
                let hint = hint.map(|name| format!(", or renamed to {name}")).unwrap_or_default();
                log.note_field(at, name, Class::FieldRemoved, LOSSY, format!("was removed{hint}"));
            }
            (None, Some(after)) if after.default.is_some() && is_watched(at, name) => {
                let message = "is new, and its default counts towards the constraints of what holds it";
                log.note_field(at, name, Class::FieldAdded, TIGHTER, message);
            }
            (None, _) => log.note_field(at, name, Class::FieldAdded, HARMLESS, "is new"),
        }
    }
    match (old.others(), new.others()) {
        (Some(before), Some(after)) => walk(&at.child(Link::Entry, (Side::of(before), Side::of(after))), log),
        _ => openness(at, log),
    }
    required(at, log);
}

/// Whether fields that are not declared are kept.
pub fn openness(at: &Pair, log: &mut Log) {
    let (old, new) = at.here;
    match (old.others().is_some(), new.others().is_some()) {
        (true, false) if old.schema.additional.is_some() => {
            log.note(at, Class::FieldRemoved, LOSSY, "is no longer a map, so its entries are dropped");
        }
        (true, false) => log.note(at, Class::UnknownFields, LOSSY, "no longer preserves unknown fields"),
        (false, true) => {
            log.note(at, Class::UnknownFields, HARMLESS, "now keeps fields that are not declared")
        }
        _ => {}
    }
}

fn required(at: &Pair, log: &mut Log) {
    let (old, new) = at.here;
    for name in new.schema.required.iter().filter(|name| !old.schema.requires(name)) {
        let has_default = new.schema.properties.get(name).is_some_and(|field| field.default.is_some());
        let (effect, message) = match at.is_root() {
            true if RESOURCE_FIELDS.contains(&name.as_str()) => continue,
            _ if has_default => (HARMLESS, "is now required, and has a default"),
            true => ((Stored::Stuck, Manifests::Refused), "is now required"),
            false => (TIGHTER, "is now required"),
        };
        log.note_field(at, name, Class::Required, effect, message);
    }
    for name in old.schema.required.iter().filter(|name| !new.schema.requires(name)) {
        log.note_field(at, name, Class::Required, HARMLESS, "is no longer required");
    }
}

/// Whether a constraint on the object `at`, or on something above it, may turn on whether it has the field `name`.
pub fn is_watched(at: &Pair, name: &str) -> bool {
    at.here.1.schema.max_properties.is_some()
        || at.lineage().map(|node| node.here.1.schema).any(|schema| {
            let parts = || {
                schema.all_of.iter().chain(&schema.any_of).chain(&schema.one_of).chain(schema.not.as_deref())
            };
            parts().any(|part| turns_on(part, name))
                || !schema.choices.is_empty()
                || schema.list_type == Some(ListType::Set)
                || schema.list_keys.iter().any(|key| key == name)
                || schema
                    .rules
                    .iter()
                    .any(|rule| name.split(['-', '.', '/']).any(|word| rule.source.contains(word)))
        })
}

fn turns_on(part: &Schema, name: &str) -> bool {
    let below = part.properties.values().chain(&part.items).chain(&part.not).map(Box::as_ref);
    part.requires(name)
        || part.properties.contains_key(name)
        || part.min_properties.or(part.max_properties).is_some()
        || !part.choices.is_empty()
        || below.chain(&part.all_of).chain(&part.any_of).chain(&part.one_of).any(|part| turns_on(part, name))
}

/// A resource has these whether or not they are declared, and a schema can constrain only four strings in them.
fn resource_fields(at: &Pair, log: &mut Log) {
    fn field<'a>(side: Side<'a>, name: &str) -> Side<'a> {
        Side::of(side.schema.properties.get(name).map_or(&STRING, Box::as_ref))
    }
    let (old, new) = at.here;
    let metadata = at.child(Link::Field("metadata"), (field(old, "metadata"), field(new, "metadata")));
    for (parent, name) in [(at, "apiVersion"), (at, "kind"), (&metadata, "name"), (&metadata, "generateName")]
    {
        let (old, new) = parent.here;
        walk(&parent.child(Link::Field(name), (field(old, name), field(new, name))), log);
    }
}

fn embedding(at: &Pair, log: &mut Log) {
    let (old, new) = at.here;
    if new.schema.is_resource {
        log.note(
            at,
            Class::EmbeddedResource,
            TIGHTER,
            "must now be a resource, with apiVersion, kind and valid metadata",
        );
    } else if old.schema.is_resource {
        let is_kept =
            new.is_open && RESOURCE_FIELDS.iter().all(|name| !new.schema.properties.contains_key(*name));
        let message =
            "is no longer a resource, which has apiVersion, kind and metadata whatever its schema says";
        log.note(at, Class::EmbeddedResource, if is_kept { HARMLESS } else { LOSSY }, message);
    }
}
