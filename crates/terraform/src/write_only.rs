//! A write-only value shows in no state and no plan. A provider sends it when the version beside it changes.

use marline_cty::{Block, Path, Place, Shape, Step, Type, Value};

use crate::fault;

const SUFFIXES: [&str; 2] = ["_version", "_revision"];

/// A write-only value that a configuration has.
pub struct WriteOnly {
    /// The top-level argument that is or holds it.
    pub argument: String,
    pub path: Path,
    pub version: Option<Version>,
}

pub struct Version {
    pub path: Path,
    is_text: bool,
    /// Whether the user sets it. Otherwise Marline counts it up.
    is_given: bool,
}

/// The write-only values of `config`. Each version that it lacks is set to 1.
pub fn complete(block: &Block, config: &mut Value) -> Vec<WriteOnly> {
    let places = block.find(config, |field, value| field.write_only && !value.is_null());
    let values: Vec<_> = places.iter().map(|place| WriteOnly::at(place, config)).collect();
    for version in values.iter().flat_map(|value| &value.version).filter(|version| !version.is_given) {
        config.set(&version.path, version.value(1));
    }
    values
}

impl WriteOnly {
    fn at(place: &Place, config: &Value) -> Self {
        let version = version_of(place.block, place.name).map(|name| {
            let path = place.object.clone().attribute(name);
            Version {
                is_text: place.block.fields[name].shape == Shape::Plain(Type::String),
                is_given: config.get(&path).is_some_and(|value| !value.is_null()),
                path,
            }
        });
        let path = place.path();
        Self { argument: fault::names(&path).swap_remove(0), path, version }
    }

    /// Whether it is an argument itself, rather than part of one.
    pub fn is_top_level(&self) -> bool {
        matches!(self.path.0[..], [Step::Attribute(_)])
    }

    /// Whether its version is at `path`, and not the user's.
    pub fn is_counted_at(&self, path: &Path) -> bool {
        self.version.as_ref().is_some_and(|version| !version.is_given && version.path == *path)
    }
}

impl Version {
    /// Leaves it as it is in `prior`, unless the user says otherwise.
    pub fn keep(&self, prior: &Value, config: &mut Value) {
        if let Some(stored) = prior.get(&self.path).filter(|_| !self.is_given) {
            config.set(&self.path, stored.clone());
        }
    }

    /// Makes it higher in `config` than in `prior`.
    pub fn raise(&self, prior: &mut Value, config: &mut Value) {
        let count = self.count(prior);
        if !self.is_given {
            config.set(&self.path, self.value(count.saturating_add(1)));
        } else if prior.get(&self.path) == config.get(&self.path) {
            // The user's version has to stay. Providers take a prior null for "not managed so far".
            prior.set(&self.path, self.value(count.saturating_sub(1)));
        }
    }

    fn count(&self, object: &Value) -> i64 {
        let count = match object.get(&self.path) {
            Some(Value::Number(number)) => number.as_i64(),
            Some(Value::String(text)) => text.parse().ok(),
            _ => None,
        };
        count.unwrap_or(0)
    }

    fn value(&self, count: i64) -> Value {
        if self.is_text { Value::String(count.to_string()) } else { Value::Number(count.into()) }
    }
}

/// The version that is named after the value `name`, or else the only one that is named after no value.
fn version_of<'a>(block: &'a Block, name: &str) -> Option<&'a str> {
    let versions = block.fields.iter().filter_map(|(version, field)| {
        let stem = SUFFIXES.iter().find_map(|suffix| version.strip_suffix(suffix))?;
        let is_count = matches!(field.shape, Shape::Plain(Type::Number | Type::String));
        (is_count && (field.optional || field.required)).then_some((stem, version.as_str()))
    });
    let shared: Vec<_> = versions
        .clone()
        .filter(|(stem, _)| stem.ends_with("_wo") && !block.fields.contains_key(*stem))
        .collect();
    match (versions.clone().find(|(stem, _)| *stem == name), &shared[..]) {
        (Some((_, version)), _) | (None, &[(_, version)]) => Some(version),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use marline_cty::{Field, Nested, Nesting};
    use serde_json::{Value as Json, json};

    use super::*;

    /// A list `logins` of blocks, each with two write-only values and the version `version`.
    fn schema(version: &str) -> Block {
        let field = |ty| Field { optional: true, ..Field::new(Shape::Plain(ty)) };
        let secret = || Field { write_only: true, ..field(Type::String) };
        let fields = [("key_wo", secret()), ("id_wo", secret()), (version, field(Type::Number))];
        let block = Block { fields: fields.map(|(name, f)| (name.to_owned(), f)).into(), ..Block::default() };
        let nested = Nested { block, nesting: Nesting::List, min_items: 0, max_items: 0, is_block: true };
        Block {
            fields: [("logins".to_owned(), Field::new(Shape::Nested(nested)))].into(),
            ..Block::default()
        }
    }

    /// The prior and the configured version, once it has been kept or raised.
    fn versions(name: &str, stored: Json, given: Json, is_raised: bool) -> Json {
        let block = schema(name);
        let mut prior = block.conform(&json!({"logins": [{name: stored}]})).unwrap();
        let mut config = block.conform(&json!({"logins": [{"key_wo": "k", name: given}]})).unwrap();
        let values = complete(&block, &mut config);
        assert_eq!((values.len(), values[0].argument.as_str()), (1, "logins"));
        let version = values[0].version.as_ref().unwrap();
        if is_raised {
            version.raise(&mut prior, &mut config)
        } else {
            version.keep(&prior, &mut config)
        }
        [prior, config].iter().map(|value| value.to_plain_json()["logins"][0][name].clone()).collect()
    }

    #[test]
    fn a_version_rises_only_for_a_value_that_is_to_be_sent() {
        for name in ["key_wo_version", "key_wo_revision", "credentials_wo_version"] {
            assert_eq!(versions(name, json!(4), Json::Null, true), json!([4, 5]));
            assert_eq!(versions(name, json!(4), Json::Null, false), json!([4, 4]));
            assert_eq!(versions(name, Json::Null, Json::Null, true), json!([null, 1]));
            assert_eq!(versions(name, Json::Null, Json::Null, false), json!([null, null]));
            assert_eq!(versions(name, json!(4), json!(4), true), json!([3, 4]));
            assert_eq!(versions(name, json!(4), json!(9), false), json!([4, 9]));
        }
    }

    #[test]
    fn the_version_of_something_else_is_left_alone() {
        for name in ["id_wo_version", "engine_version"] {
            assert_eq!(version_of(&nested(schema(name)), "key_wo"), None);
        }
    }

    fn nested(mut block: Block) -> Block {
        let Some((_, Field { shape: Shape::Nested(nested), .. })) = block.fields.pop_first() else {
            panic!()
        };
        nested.block
    }
}
