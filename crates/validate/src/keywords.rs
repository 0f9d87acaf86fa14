//! The checks that a schema's keywords ask for.

use std::collections::HashMap;

use serde_json::Map;

use crate::{
    Json, format, metadata,
    path::Trail,
    problem::{Problem, ProblemKind},
    schema::{Additional, ListType, Schema, Type, same_value},
};

/// Checks `value`, and says whether it is sound enough for CEL rules, which rely on types, required fields,
/// enums and upper limits.
pub fn check(schema: &Schema, value: &Json, at: &Trail, problems: &mut Vec<Problem>) -> bool {
    let mut walk = Walk { problems, is_sound: true };
    walk.value(schema, value, at);
    walk.is_sound
}

struct Walk<'a> {
    problems: &'a mut Vec<Problem>,
    is_sound: bool,
}

impl Walk<'_> {
    fn invalid(&mut self, at: &Trail, message: String) {
        self.problems.push(Problem::invalid(at, message));
    }

    fn unsound(&mut self, problem: Problem) {
        self.is_sound = false;
        self.problems.push(problem);
    }

    fn value(&mut self, schema: &Schema, value: &Json, at: &Trail) {
        if let Some(message) = type_error(schema, value) {
            return self.unsound(Problem::invalid(at, message));
        }
        let is_choice = !value.is_null() && schema.choices.iter().any(|choice| same_value(choice, value));
        if !schema.choices.is_empty() && !is_choice {
            let choices: Vec<_> = schema.choices.iter().map(Json::to_string).collect();
            self.unsound(Problem::invalid(at, format!("must be one of {}", choices.join(", "))));
        }
        match value {
            Json::Null => return,
            Json::Bool(_) => {}
            Json::Number(number) => self.number(schema, number.as_f64().unwrap_or_default(), at),
            Json::String(text) => self.string(schema, text, at),
            Json::Array(items) => self.list(schema, items, at),
            Json::Object(fields) => self.object(schema, fields, at),
        }
        if schema.is_resource && !at.is_root() {
            metadata::check(value, at, self.problems);
        }
        self.alternatives(schema, value, at);
    }

    fn number(&mut self, schema: &Schema, number: f64, at: &Trail) {
        match schema.minimum {
            Some(min) if schema.exclusive_minimum && number <= min => {
                self.invalid(at, format!("must be above {min}"))
            }
            Some(min) if number < min => self.invalid(at, format!("must be at least {min}")),
            _ => {}
        }
        match schema.maximum {
            Some(max) if schema.exclusive_maximum && number >= max => {
                self.invalid(at, format!("must be below {max}"))
            }
            Some(max) if number > max => self.invalid(at, format!("must be at most {max}")),
            _ => {}
        }
        if let Some(factor) = schema.multiple_of {
            // Decimal fractions are not exact: 0.3 / 0.1 is not quite 3.
            let times = number / factor;
            let slack = if factor.fract() == 0.0 { 0.0 } else { times.abs() * 1e-9 };
            if (times - times.round()).abs() > slack {
                self.invalid(at, format!("must be a multiple of {factor}"));
            }
        }
    }

    fn size(&mut self, size: usize, (min, max): (Option<f64>, Option<f64>), unit: &str, at: &Trail) {
        let plural = |count: f64| if count == 1.0 { "" } else { "s" };
        match min.filter(|min| (size as f64) < *min) {
            Some(1.0) => self.invalid(at, "must not be empty".into()),
            Some(min) => self.invalid(at, format!("must have at least {min} {unit}s")),
            None => {}
        }
        if let Some(max) = max.filter(|max| size as f64 > *max) {
            self.unsound(Problem::invalid(at, format!("must have at most {max} {unit}{}", plural(max))));
        }
    }

    fn string(&mut self, schema: &Schema, text: &str, at: &Trail) {
        self.size(text.chars().count(), (schema.min_length, schema.max_length), "character", at);
        if let Some(pattern) = &schema.pattern {
            match pattern.matches(text) {
                Some(true) => {}
                Some(false) => self.invalid(at, format!("must match {pattern}")),
                None => {
                    let message = format!("the pattern {pattern} was skipped: it cannot be compiled here");
                    self.problems.push(Problem::new(at, ProblemKind::Skipped, message));
                }
            }
        }
        if let Some(name) = schema.format.as_deref().filter(|name| !format::holds(name, text)) {
            self.unsound(Problem::invalid(at, format!("must have the format {name}")));
        }
    }

    fn list(&mut self, schema: &Schema, items: &[Json], at: &Trail) {
        self.size(items.len(), (schema.min_items, schema.max_items), "item", at);
        let mut seen = HashMap::new();
        for (index, item) in items.iter().enumerate() {
            let at = at.index(index);
            if let Some(schema) = &schema.items {
                self.value(schema, item, &at);
            }
            let identity: Vec<_> = match schema.list_type {
                Some(ListType::Set) => vec![Some(item)],
                Some(ListType::Map) => schema.list_keys.iter().map(|key| item.get(key)).collect(),
                _ => continue,
            };
            match *seen.entry(identity).or_insert(index) {
                first if first == index => {}
                first if schema.list_keys.is_empty() => self.invalid(&at, format!("repeats item {first}")),
                first => self
                    .invalid(&at, format!("has the same {} as item {first}", schema.list_keys.join(" and "))),
            }
        }
    }

    fn object(&mut self, schema: &Schema, fields: &Map<String, Json>, at: &Trail) {
        self.size(fields.len(), (schema.min_properties, schema.max_properties), "field", at);
        for name in schema.required.iter().filter(|name| !fields.contains_key(*name)) {
            self.unsound(Problem::missing(&at.key(name)));
        }
        for (name, value) in fields {
            match schema.member(name) {
                Some(schema) => self.value(schema, value, &at.key(name)),
                None if schema.additional == Some(Additional::Allowed(false)) => {
                    self.invalid(&at.key(name), "is not allowed".into());
                }
                None => {}
            }
        }
    }

    fn alternatives(&mut self, schema: &Schema, value: &Json, at: &Trail) {
        for part in &schema.all_of {
            self.value(part, value, at);
        }
        let errors = |branch: &Schema| {
            let mut problems = Vec::new();
            check(branch, value, &Trail::Root, &mut problems);
            problems.retain(Problem::is_error);
            problems
        };
        for (branches, most, keyword) in [(&schema.any_of, usize::MAX, "anyOf"), (&schema.one_of, 1, "oneOf")]
        {
            let failures: Vec<_> =
                branches.iter().filter_map(|branch| errors(branch).into_iter().next()).collect();
            let fitting = branches.len() - failures.len();
            if fitting == 0 && !branches.is_empty() {
                let reasons: Vec<_> = failures.iter().map(Problem::to_string).collect();
                self.invalid(at, format!("fits no alternative of {keyword} ({})", reasons.join(", or ")));
            } else if fitting > most {
                self.invalid(
                    at,
                    format!("fits {fitting} alternatives of {keyword}, and must fit exactly one"),
                );
            }
        }
        if schema.not.as_deref().is_some_and(|forbidden| errors(forbidden).is_empty()) {
            self.invalid(at, "has a form that the schema forbids with `not`".into());
        }
    }
}

fn type_error(schema: &Schema, value: &Json) -> Option<String> {
    let actual = Type::of(value);
    let fits = |ty: Type| actual.map_or(schema.nullable, |actual| ty.includes(actual));
    let wanted = match schema.ty {
        _ if schema.int_or_string && (fits(Type::Integer) || fits(Type::String)) => return None,
        _ if schema.int_or_string => "an integer or a string".into(),
        Some(ty) if !fits(ty) => ty.to_string(),
        _ => return None,
    };
    let needs_quotes = schema.ty == Some(Type::String) && (value.is_number() || value.is_boolean());
    let hint = if needs_quotes { "; put it in quotes" } else { "" };
    Some(format!("must be {wanted}, not {}{hint}", actual.map_or("null".into(), |actual| actual.to_string())))
}
