//! Changes to the keywords that constrain one value.

use marline_validate::{Schema, Type, is_checked_format, same_value};

use super::{
    patterns,
    schemas::{Log, Pair, Side},
};
use crate::{
    Json,
    change::{Class, HARMLESS, TIGHTER},
};

pub fn compare(at: &Pair, log: &mut Log) {
    let (old, new) = at.here;
    // Where the old values can be listed, trying each is better than reasoning.
    let is_spared = !old.schema.choices.is_empty()
        && old.schema.choices.iter().all(|value| accepts(new.schema, value) || !accepts(old.schema, value));
    let mut note = |class, is_tighter: bool, message: String| {
        log.note(at, class, if is_tighter && !is_spared { TIGHTER } else { HARMLESS }, message);
    };
    choices(old.schema, new.schema, &mut note);
    bounds(old, new.schema, &mut note);
    if old.takes(Type::String) {
        text(old.schema, new.schema, &mut note);
    }
    alternatives(old, new.schema, &mut note);
}

/// Takes a change, and whether it may refuse a value that was accepted.
trait Note: FnMut(Class, bool, String) {}

impl<F: FnMut(Class, bool, String)> Note for F {}

fn accepts(schema: &Schema, value: &Json) -> bool {
    schema.check(value).is_empty()
}

fn choices(old: &Schema, new: &Schema, note: &mut impl Note) {
    let missing = |from: &Schema, other: &Schema| {
        let missing =
            from.choices.iter().filter(|value| !other.choices.iter().any(|other| same_value(value, other)));
        Some(missing.map(Json::to_string).collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
    };
    match (missing(old, new), missing(new, old)) {
        (Some(_), _) if new.choices.is_empty() => note(Class::Enum, false, "is no longer an enum".into()),
        (_, Some(added)) if old.choices.is_empty() => {
            note(Class::Enum, true, format!("must now be one of {added}"))
        }
        (Some(removed), _) => note(Class::Enum, true, format!("may no longer be {removed}")),
        (_, Some(added)) => note(Class::Enum, false, format!("may now be {added} too")),
        (None, None) => {}
    }
}

fn bounds(side: Side, new: &Schema, note: &mut impl Note) {
    type Keyword = (&'static str, Type, fn(&Schema) -> (Option<f64>, bool));
    const KEYWORDS: [Keyword; 8] = [
        ("minimum", Type::Integer, |schema| (schema.minimum, schema.exclusive_minimum)),
        ("maximum", Type::Integer, |schema| (schema.maximum, schema.exclusive_maximum)),
        ("minLength", Type::String, |schema| (schema.min_length.filter(|min| *min > 0.0), false)),
        ("maxLength", Type::String, |schema| (schema.max_length, false)),
        ("minItems", Type::Array, |schema| (schema.min_items.filter(|min| *min > 0.0), false)),
        ("maxItems", Type::Array, |schema| (schema.max_items, false)),
        ("minProperties", Type::Object, |schema| (schema.min_properties.filter(|min| *min > 0.0), false)),
        ("maxProperties", Type::Object, |schema| (schema.max_properties, false)),
    ];
    let (old, is_whole) = (side.schema, !side.takes(Type::Number));
    let spell = |bound: (Option<f64>, bool)| match bound {
        (None, _) => "none".into(),
        (Some(limit), false) => limit.to_string(),
        (Some(limit), true) => format!("{limit} (exclusive)"),
    };
    for (keyword, _, read) in KEYWORDS.into_iter().filter(|(_, ty, _)| side.takes(*ty)) {
        // Every bound as a lower one, so that greater is tighter.
        let tightness = |(limit, is_exclusive): (Option<f64>, bool)| {
            let limit = if keyword.starts_with("min") { limit? } else { -limit? };
            Some(match (is_whole, is_exclusive) {
                (true, true) => (limit.floor() + 1.0, false),
                (true, false) => (limit.ceil(), false),
                (false, _) => (limit, is_exclusive),
            })
        };
        let (before, after) = (read(old), read(new));
        if tightness(before) != tightness(after) {
            let message = format!("{keyword} changed from {} to {}", spell(before), spell(after));
            note(Class::Bound, tightness(after) > tightness(before), message);
        }
    }
    if side.takes(Type::Integer) && old.multiple_of != new.multiple_of {
        let step = old.multiple_of.or(is_whole.then_some(1.0));
        let is_tighter =
            new.multiple_of.is_some_and(|factor| step.is_none_or(|step| (step / factor).fract() != 0.0));
        let [before, after] = [old, new].map(|schema| spell((schema.multiple_of, false)));
        note(Class::Bound, is_tighter, format!("multipleOf changed from {before} to {after}"));
    }
}

fn text(old: &Schema, new: &Schema, note: &mut impl Note) {
    match (&old.pattern, &new.pattern) {
        (Some(before), None) => note(Class::Pattern, false, format!("need no longer match {before}")),
        (before, Some(after)) if before.as_ref() != Some(after) => {
            let was = before.as_ref().map(|before| format!(", in place of {before}")).unwrap_or_default();
            note(
                Class::Pattern,
                !patterns::includes(after, before.as_ref()),
                format!("must now match {after}{was}"),
            );
        }
        _ => {}
    }
    let [before, after] =
        [old, new].map(|schema| schema.format.as_deref().filter(|format| is_checked_format(format)));
    match (before, after) {
        (Some(before), None) => {
            note(Class::Format, false, format!("need no longer have the format {before}"))
        }
        (before, Some(after)) if before.map(|name| name.replace('-', "")) != Some(after.replace('-', "")) => {
            note(Class::Format, true, format!("must now have the format {after}"));
        }
        _ => {}
    }
}

fn alternatives(side: Side, new: &Schema, note: &mut impl Note) {
    let old = side.schema;
    let within = |some: &[Schema], all: &[Schema]| some.iter().all(|part| all.contains(part));
    // These two only say again that a value is an integer or a string.
    let is_idiom = |parts: &[Schema]| new.int_or_string && parts.iter().any(|part| part.ty.is_some());
    let is_out_of_reach = |part: &Schema| {
        let is_new = |name: &String| {
            side.member(name).is_none() && new.member(name).is_none_or(|field| field.default.is_none())
        };
        old.ty == Some(Type::Object) && part.required.iter().any(is_new)
    };
    let mut compare = |keyword: &str, before: &[Schema], after: &[Schema], is_looser: bool| {
        if before.len() != after.len() || !within(before, after) || !within(after, before) {
            let how = if before.is_empty() {
                "added"
            } else if after.is_empty() {
                "removed"
            } else {
                "changed"
            };
            note(Class::Alternatives, !is_looser && !after.is_empty(), format!("{keyword} was {how}"));
        }
    };
    let is_implied = |part: &Schema| old.all_of.contains(part) || is_idiom(&part.any_of);
    compare("allOf", &old.all_of, &new.all_of, new.all_of.iter().all(is_implied));
    let has_more = |before: &[Schema], after: &[Schema]| !before.is_empty() && within(before, after);
    compare("anyOf", &old.any_of, &new.any_of, has_more(&old.any_of, &new.any_of) || is_idiom(&new.any_of));
    let reachable = |parts: &[Schema]| parts.iter().filter(|part| !is_out_of_reach(part)).count();
    let is_looser = has_more(&old.one_of, &new.one_of)
        && reachable(&old.one_of) == reachable(&new.one_of)
        && new.one_of.iter().all(|part| old.one_of.contains(part) || is_out_of_reach(part));
    compare("oneOf", &old.one_of, &new.one_of, is_looser);
    let [before, after] =
        [old, new].map(|schema| schema.not.as_deref().map(std::slice::from_ref).unwrap_or_default());
    compare("not", before, after, after.iter().all(is_out_of_reach));
}
