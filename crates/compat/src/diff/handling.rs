//! Changes to how a value is filled in, dropped and merged.

use marline_validate::{ListType, Type, same_value};

use super::{
    members::is_watched,
    schemas::{Log, Pair},
};
use crate::{
    change::{Class, Effect, HARMLESS, LOSSY, Manifests, REINTERPRETED, Stored, TIGHTER},
    node::Link,
};

pub fn compare(at: &Pair, log: &mut Log) {
    default(at, log);
    nullable(at, log);
    topology(at, log);
}

/// The object that has this as a declared field, and the field's name.
fn holder<'a>(at: &Pair<'a>) -> Option<(&'a Pair<'a>, &'a str)> {
    match at.link {
        Link::Field(name) => Some((at.parent?, name)),
        _ => None,
    }
}

fn default(at: &Pair, log: &mut Log) {
    let (old, new) = at.here;
    let is_required = holder(at).is_some_and(|(holder, name)| holder.here.1.schema.requires(name));
    let is_watched = || holder(at).is_some_and(|(holder, name)| is_watched(holder, name));
    let (effect, message): (Effect, _) = match (&old.schema.default, &new.schema.default) {
        (None, Some(after)) if is_required && !is_watched() => {
            (HARMLESS, format!("now has the default {after}"))
        }
        (None, Some(after)) => {
            ((Stored::Defaulted, Manifests::Reinterpreted), format!("now has the default {after}"))
        }
        (Some(before), None) => {
            let effect = if is_required { (Stored::Unaffected, Manifests::Refused) } else { REINTERPRETED };
            (effect, format!("no longer has the default {before}"))
        }
        (Some(before), Some(after)) if !same_value(before, after) => {
            (REINTERPRETED, format!("the default changed from {before} to {after}"))
        }
        _ => return,
    };
    log.note(at, Class::Default, effect, message);
}

fn nullable(at: &Pair, log: &mut Log) {
    let (old, new) = at.here;
    if old.schema.nullable && !new.schema.nullable {
        let is_required = holder(at).is_some_and(|(holder, name)| holder.here.1.schema.requires(name));
        let effect = if is_required || at.link == Link::Item { TIGHTER } else { LOSSY };
        log.note(at, Class::Nullable, effect, "may no longer be null");
    } else if !old.schema.nullable && new.schema.nullable {
        // A null used to be dropped or defaulted before anything was checked.
        let is_seen = !new.schema.choices.is_empty()
            || match (at.link, at.parent) {
                (Link::Field(name), Some(holder)) => is_watched(holder, name),
                (Link::Entry, Some(holder)) => is_watched(holder, ""),
                _ => false,
            };
        match old.schema.default {
            Some(_) => log.note(
                at,
                Class::Nullable,
                REINTERPRETED,
                "may now be null, so null no longer gets the default",
            ),
            None if is_seen => {
                let message =
                    "may now be null, so null is no longer dropped before the constraints are checked";
                log.note(at, Class::Nullable, (Stored::Unaffected, Manifests::Refused), message);
            }
            None => log.note(at, Class::Nullable, HARMLESS, "may now be null"),
        }
    }
}

/// How server-side apply merges a list or a map, and what may repeat in a list.
fn topology(at: &Pair, log: &mut Log) {
    let (old, new) = at.here;
    let [before, after] = [old, new].map(|side| {
        let mut keys = side.schema.list_keys.clone();
        keys.sort();
        (side.schema.list_type.unwrap_or(ListType::Atomic), keys)
    });
    if old.takes(Type::Array) && before != after {
        let refused = (Stored::Unaffected, Manifests::Refused);
        let (effect, message) = match after {
            (ListType::Atomic, _) => {
                (REINTERPRETED, "is now atomic, so an apply replaces the items of other writers".into())
            }
            (ListType::Set, _) => (refused, "is now a set, so its items may not repeat".into()),
            (ListType::Map, keys) => {
                (refused, format!("is now a map by {}, which may not repeat", keys.join(" and ")))
            }
        };
        log.note(at, Class::ListType, effect, message);
    }
    match [old, new].map(|side| side.schema.map_type.as_deref() == Some("atomic")) {
        [false, true] => {
            log.note(
                at,
                Class::MapType,
                REINTERPRETED,
                "is now atomic, so an apply replaces the fields of other writers",
            );
        }
        [true, false] => log.note(at, Class::MapType, HARMLESS, "is no longer atomic"),
        _ => {}
    }
}
