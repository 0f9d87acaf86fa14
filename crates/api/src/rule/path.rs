//! A way into an object, such as `spec.users[].password`.

use crate::Json;

/// The steps from an object's root. Lists are entered whether or not a step says so.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path(pub Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Field(String),
    /// Every item of a list, or every value of a map.
    Each,
}

/// A value that a path has led to.
pub struct Found<'a> {
    /// Where it is, with the index of each list.
    pub field: String,
    /// The name of the field that holds it.
    pub name: &'a str,
    /// The object that has that field.
    pub parent: &'a Json,
    pub value: &'a Json,
}

impl Path {
    /// Reads the part of JSONPath that names fields: `a.b`, `a['b.c']`, and `[]`, `[*]` or `.*` for each.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let inner = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text);
        let (mut rest, mut steps) = (inner.strip_prefix('$').unwrap_or(inner), Vec::new());
        while !rest.is_empty() || steps.is_empty() {
            let (step, after) = step(rest, steps.is_empty()).ok_or_else(|| {
                format!("cannot read '{text}' from '{rest}' on; write a path such as spec.users[].password")
            })?;
            steps.push(step);
            rest = after;
        }
        Ok(Self(steps))
    }

    /// This path, one step further.
    pub fn then(&self, step: Step) -> Self {
        Self([&self.0[..], &[step]].concat())
    }

    /// Whether it leads to `other` or into it.
    pub fn is_within(&self, other: &Self) -> bool {
        let mut fields = self.fields();
        other.fields().all(|field| fields.next() == Some(field))
    }

    fn fields(&self) -> impl Iterator<Item = &Step> {
        self.0.iter().filter(|step| **step != Step::Each)
    }

    /// Checks that objects with that `schema` can have something there.
    pub fn check(&self, mut schema: &Json) -> Result<(), String> {
        if self.0.first() == Some(&Step::Field("metadata".into())) {
            return Ok(());
        }
        for step in &self.0 {
            let Step::Field(name) = step else {
                let Some(inner) = element(schema) else { return Ok(()) };
                schema = inner;
                continue;
            };
            while let Some(items) = schema.get("items") {
                schema = items;
            }
            schema = match schema["properties"].get(name).or(element(schema)) {
                Some(field) => field,
                None if is_free(schema) => return Ok(()),
                None => return Err(format!("the kind has no field '{name}' there")),
            };
        }
        Ok(())
    }

    /// Everything that it leads to in `object`.
    pub fn find<'a>(&self, object: &'a Json) -> Vec<Found<'a>> {
        let root = Found { field: String::new(), name: "", parent: object, value: object };
        let mut found = vec![root];
        for step in &self.0 {
            found = match step {
                Step::Field(name) => {
                    found.into_iter().flat_map(Found::items).filter_map(|found| found.member(name)).collect()
                }
                Step::Each => found.into_iter().flat_map(Found::each).collect(),
            };
        }
        found.into_iter().flat_map(Found::items).collect()
    }
}

impl Found<'_> {
    fn member(&self, name: &str) -> Option<Self> {
        let (name, value) = self.value.as_object()?.get_key_value(name)?;
        let field = match &*self.field {
            field if !is_plain(name) => format!("{field}['{name}']"),
            "" => name.clone(),
            field => format!("{field}.{name}"),
        };
        Some(Self { field, name, parent: self.value, value })
    }

    /// Itself, or if it is a list its items.
    fn items(self) -> Vec<Self> {
        if self.value.is_array() { self.each() } else { vec![self] }
    }

    fn each(self) -> Vec<Self> {
        let item = |(n, value)| Self { field: format!("{}[{n}]", self.field), value, ..self };
        match self.value {
            Json::Array(items) => items.iter().enumerate().map(item).collect(),
            Json::Object(members) => members.keys().filter_map(|name| self.member(name)).collect(),
            _ => Vec::new(),
        }
    }
}

/// The schema of the items of a list or the values of a map.
pub fn element(schema: &Json) -> Option<&Json> {
    schema.get("items").or(schema.get("additionalProperties")).filter(|inner| inner.is_object())
}

/// Whether objects may have fields that `schema` does not list.
pub fn is_free(schema: &Json) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"] == true
}

/// The step at the start of `text`, and what follows it.
fn step(text: &str, is_first: bool) -> Option<(Step, &str)> {
    if let Some(rest) = ["[]", "[*]", ".*"].iter().find_map(|each| text.strip_prefix(each)) {
        return Some((Step::Each, rest));
    }
    let quoted = |(open, close): &(&str, &str)| text.strip_prefix(open)?.split_once(close);
    if let Some((name, rest)) = [("['", "']"), ("[\"", "\"]")].iter().find_map(quoted) {
        return Some((Step::Field(name.into()), rest));
    }
    let text = text.strip_prefix('.').or(is_first.then_some(text))?;
    let (name, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
    is_plain(name).then(|| (Step::Field(name.into()), rest))
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_'))
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    #[test]
    fn every_usual_spelling_finds_the_same() {
        let object = json!({"spec": {"users": [{"from": "a"}, {}, {"from": ["b"]}]}});
        for text in [
            "spec.users[].from",
            "spec.users.from",
            ".spec.users[*].from",
            "$.spec['users'].*[\"from\"]",
            " {.spec.users[*].from}\r\n",
        ] {
            let found = Path::parse(text).unwrap().find(&object);
            let fields: Vec<_> = found.iter().map(|found| &*found.field).collect();
            assert_eq!(fields, ["spec.users[0].from", "spec.users[2].from[0]"], "{text}");
        }
    }

    #[test]
    fn what_cannot_be_read_is_pointed_at() {
        for (text, rest) in
            [("", ""), ("a..b", "..b"), ("a[0].b", "[0].b"), ("a.", "."), ("a['b", "['b"), ("/a/b", "/a/b")]
        {
            assert!(Path::parse(text).unwrap_err().contains(&format!("from '{rest}' on")), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_reported_field_is_a_path_to_the_same_value(names in vec("[a-cé./ *-]{1,4}", 1..5)) {
            let object = names.iter().rev().fold(json!(1), |inner, name| json!({name: inner}));
            let path = Path(names.into_iter().map(Step::Field).collect());
            prop_assert_eq!(Path::parse(&path.find(&object)[0].field), Ok(path));
        }

        #[test]
        fn any_text_is_a_path_or_an_error(text in r#"[aé$.*'"\[\]{} ]{0,8}"#) {
            prop_assert!(Path::parse(&text).map_or(true, |path| !path.0.is_empty()));
        }
    }
}
