//! The walk down two schemas side by side.

use std::sync::LazyLock;

use marline_validate::{Additional, Schema, Type, Version};

use super::{handling, members, rules, values};
use crate::{
    change::{Change, Class, Effect, HARMLESS, Manifests, Stored},
    node::{Link, Node, join},
};

/// What stands for a value that unknown fields are preserved in.
pub static ANYTHING: LazyLock<Schema> =
    LazyLock::new(|| Schema { preserves_unknown: true, nullable: true, ..Schema::default() });

/// What stands for a value that has no schema, so that the fields of any object in it are dropped.
static UNDESCRIBED: LazyLock<Schema> = LazyLock::new(|| Schema { nullable: true, ..Schema::default() });

/// One schema, as it applies in its place.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub schema: &'a Schema,
    /// Whether unknown fields are preserved, which a list passes on to its items.
    pub is_open: bool,
}

/// The old and the new schema of one place.
pub type Pair<'a> = Node<'a, (Side<'a>, Side<'a>)>;

impl<'a> Side<'a> {
    pub fn of(schema: &'a Schema) -> Self {
        Self { schema, is_open: schema.preserves_unknown }
    }

    /// The schema of the fields that are not declared, if they are kept.
    pub fn others(self) -> Option<&'a Schema> {
        match &self.schema.additional {
            Some(Additional::Values(values)) => Some(values),
            Some(Additional::Allowed(allowed)) => allowed.then_some(&*UNDESCRIBED),
            None => self.is_open.then_some(&*ANYTHING),
        }
    }

    /// The schema of the field `name`, if it is kept.
    pub fn member(self, name: &str) -> Option<&'a Schema> {
        self.schema.properties.get(name).map(Box::as_ref).or(self.others())
    }

    fn items(self) -> Self {
        let schema =
            self.schema.items.as_deref().unwrap_or(if self.is_open { &ANYTHING } else { &UNDESCRIBED });
        Self { schema, is_open: self.is_open || schema.preserves_unknown }
    }

    /// Whether a value may be of type `ty`.
    pub fn takes(self, ty: Type) -> bool {
        match self.schema.ty {
            _ if self.schema.int_or_string => matches!(ty, Type::Integer | Type::String),
            Some(own) => own.includes(ty),
            None => true,
        }
    }

    /// Whether it only stands in for a schema.
    pub fn is_implied(self) -> bool {
        [&*ANYTHING, &*UNDESCRIBED].into_iter().any(|implied| std::ptr::eq(self.schema, implied))
    }

    fn type_name(self) -> String {
        match self.schema.ty {
            _ if self.schema.int_or_string => "an integer or a string".into(),
            Some(ty) => ty.to_string(),
            None => "any value".into(),
        }
    }
}

/// Collects the changes to one version.
pub struct Log<'a> {
    version: &'a Version,
    changes: Vec<Change>,
}

impl Log<'_> {
    pub fn note(&mut self, at: &Pair, class: Class, effect: Effect, message: impl ToString) {
        self.push(at.path(), class, effect, message);
    }

    pub fn note_field(
        &mut self,
        at: &Pair,
        name: &str,
        class: Class,
        effect: Effect,
        message: impl ToString,
    ) {
        self.push(join(&at.path(), name), class, effect, message);
    }

    fn push(&mut self, path: String, class: Class, effect: Effect, message: impl ToString) {
        let mut change = Change { path, ..Change::new(&self.version.name, class, effect, message) };
        // The root holds the metadata, so no update leaves it unchanged, and none is forgiven.
        if change.path.is_empty() && change.stored == Stored::Ratcheted {
            change.stored = Stored::Stuck;
        }
        if self.version.has_status && change.is_of_status() {
            change.manifests = Manifests::Unaffected;
        }
        self.changes.push(change);
    }
}

/// The changes between the schemas of two versions, under the name of the first.
pub fn compare(old: &Version, new: &Version) -> Vec<Change> {
    let mut log = Log { version: old, changes: Vec::new() };
    walk(&Pair::root((Side::of(&old.schema), Side::of(&new.schema))), &mut log);
    log.changes
}

pub fn walk(at: &Pair, log: &mut Log) {
    let (old, new) = at.here;
    if (old.is_open, old.schema) == (new.is_open, new.schema) || !types(at, log) {
        return;
    }
    if old.is_implied() && new.is_implied() {
        return members::openness(at, log);
    }
    values::compare(at, log);
    handling::compare(at, log);
    rules::compare(at, log);
    if old.takes(Type::Array) {
        walk(&at.child(Link::Item, (old.items(), new.items())), log);
    }
    if old.takes(Type::Object) {
        members::compare(at, log);
    }
}

/// Says whether every old value still has a type that is taken. If not, nothing else about it matters.
fn types(at: &Pair, log: &mut Log) -> bool {
    const ALL: [Type; 6] =
        [Type::Object, Type::Array, Type::String, Type::Integer, Type::Number, Type::Boolean];
    let (old, new) = at.here;
    let is_kept = at.is_root() || ALL.into_iter().all(|ty| new.takes(ty) || !old.takes(ty));
    let (from, to) = (old.type_name(), new.type_name());
    if !is_kept {
        let message = if old.is_implied() {
            format!("must now be {to}, where unknown fields of any type were preserved")
        } else {
            format!("the type changed from {from} to {to}")
        };
        log.note(at, Class::Type, (Stored::Unappliable, Manifests::Refused), message);
    } else if from != to {
        log.note(at, Class::Type, HARMLESS, format!("the type was widened from {from} to {to}"));
    }
    is_kept
}
