//! Random schemas, changes to them, and values. All are drawn from small pools, so that they often collide.

use std::sync::LazyLock;

use fastrand::Rng;

use super::yaml;
use crate::lab::*;

/// For each type, groups of keywords to choose one from.
static KEYWORDS: LazyLock<Json> = LazyLock::new(|| {
    yaml(
        r#"
string:
  - [{minLength: 1}, {minLength: 2}]
  - [{maxLength: 1}, {maxLength: 3}]
  - [{pattern: '^[a-z]+$'}, {pattern: '^[a-z0-9]*$'}, {pattern: '^\w+$'}, {pattern: a}]
  - [{enum: [a, ab]}, {enum: [a, ab, '']}, {enum: [a]}]
  - [{format: date}, {format: date-time}, {format: ipv4}, {format: duration}, {format: byte}, {format: hostname},
     {format: uuid}, {format: cidr}, {format: uri}, {format: email}, {format: k8s-short-name}, {format: unknown}]
  - [{default: a}, {default: ab}]
  - [{not: {enum: [a]}}, {anyOf: [{maxLength: 1}, {pattern: b}]}, {anyOf: [{maxLength: 1}]}]
  - [{x-kubernetes-validations: [{rule: size(self) < 3}]}, {x-kubernetes-validations: [{rule: self.startsWith('a')}]},
     {x-kubernetes-validations: [{rule: "self.startsWith('a') || size(self) < 3"}]}]
integer: &numbers
  - [{minimum: 0}, {minimum: 1}, {minimum: 0, exclusiveMinimum: true}]
  - [{maximum: 2}, {maximum: 4}, {maximum: 4, exclusiveMaximum: true}]
  - [{multipleOf: 2}, {multipleOf: 4}]
  - [{enum: [1, 2]}, {enum: [1, 2, 4]}]
  - [{default: 1}, {default: 2}]
  - [{x-kubernetes-validations: [{rule: self > 1}]}]
number: *numbers
boolean:
  - [{default: true}, {default: false}]
array:
  - [{minItems: 1}, {minItems: 2}]
  - [{maxItems: 1}, {maxItems: 2}]
  - [{x-kubernetes-list-type: atomic}, {x-kubernetes-list-type: set},
     {x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [a]}]
  - [{default: []}]
object:
  - [{required: [a]}, {required: [b]}, {required: [a, b]}]
  - [{minProperties: 1}, {minProperties: 2}]
  - [{maxProperties: 1}, {maxProperties: 2}]
  - [{x-kubernetes-preserve-unknown-fields: true}]
  - [{default: {}}]
  - [{oneOf: [{required: [a]}, {required: [b]}]}, {oneOf: [{required: [a]}, {required: [b]}, {required: [c]}]},
     {allOf: [{required: [a]}]}, {not: {required: [c]}}]
  - [{x-kubernetes-validations: [{rule: has(self.a)}]}, {x-kubernetes-validations: [{rule: has(self.a) || has(self.b)}]},
     {x-kubernetes-validations: [{rule: '!(has(self.a) && has(self.c))'}]},
     {x-kubernetes-validations: [{rule: 'size([self.a]) == 1'}]}]
"#,
    )
});

static SCALARS: LazyLock<Json> = LazyLock::new(|| {
    json!({
        "string": [
            "", "a", "a", "ab", "ab", "b", "abcd", "é", "A1", "10.0.0.1", "10.0.0.0/8", "2024-02-29", "2023-02-29", "5m",
            "2024-01-01T10:00:00+01:00", "a@b.io", "https://a.io/b", "123e4567-e89b-12d3-a456-426614174000",
        ],
        "integer": [-1, 0, 1, 1, 2, 2, 3, 4, 8],
        "number": [0, 0.5, 1, 2, 2, 3.5, 4],
        "boolean": [true, false],
    })
});

const TYPES: [&str; 6] = ["string", "integer", "number", "boolean", "array", "object"];
const NAMES: [&str; 3] = ["a", "b", "c"];

pub struct Generator(pub Rng);

impl Generator {
    fn pick<'a>(&mut self, pool: &'a Json) -> &'a Json {
        self.0.choice(pool.as_array().into_iter().flatten().collect::<Vec<_>>()).unwrap_or(&Json::Null)
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.0.u8(..count) == 0
    }

    /// A schema of at most `depth` more levels. The API server may refuse it.
    pub fn schema(&mut self, depth: usize) -> Json {
        let mut schema = match self.0.usize(..if depth == 0 { 8 } else { 24 }) {
            0 => json!({"x-kubernetes-int-or-string": true}),
            1 => json!({"x-kubernetes-preserve-unknown-fields": true}),
            2 | 3 => json!({"type": "string"}),
            scalar @ 4..8 => json!({"type": TYPES[scalar - 4]}),
            8..12 => json!({"type": "array", "items": without_rules(self.schema(depth - 1))}),
            12..14 => {
                json!({"type": "object", "additionalProperties": without_rules(self.schema(depth - 1))})
            }
            _ => {
                let names = &NAMES[..self.0.usize(1..=3)];
                json!({"type": "object", "properties": names.iter().map(|name| (*name, self.schema(depth - 1))).collect::<Json>()})
            }
        };
        (0..self.0.usize(..3)).for_each(|_| self.tweak(&mut schema, true));
        schema
    }

    /// Sets, changes or removes one group of keywords.
    fn tweak(&mut self, schema: &mut Json, may_have_rules: bool) {
        let nullable = json!([{"nullable": true}]);
        let group = if self.one_in(8) {
            &nullable
        } else {
            self.pick(&KEYWORDS[schema["type"].as_str().unwrap_or_default()])
        };
        let (keywords, count) = (schema.as_object_mut().unwrap(), group.as_array().map_or(0, Vec::len));
        let before = keywords.len();
        keywords.retain(|keyword, _| (0..count).all(|index| group[index].get(keyword).is_none()));
        if keywords.len() == before || self.0.bool() {
            keywords.extend(self.pick(group).as_object().cloned().unwrap_or_default());
        }
        // Rules see these formats as other types than string.
        let is_converted =
            matches!(schema["format"].as_str(), Some("date" | "date-time" | "duration" | "byte"));
        if !may_have_rules || is_converted {
            *schema = without_rules(schema.take());
        }
    }

    /// Changes one thing somewhere in `schema`.
    pub fn change(&mut self, schema: &mut Json, may_have_rules: bool) {
        let name = NAMES[self.0.usize(..3)];
        let fresh = without_rules(self.schema(0));
        let below =
            ["items", "additionalProperties"].into_iter().find(|keyword| schema.get(keyword).is_some());
        let (has_fields, has_field) =
            (schema.get("properties").is_some(), schema["properties"].get(name).is_some());
        match (self.0.u8(..12), below) {
            (0..6, Some(keyword)) => self.change(&mut schema[keyword], false),
            (0..6, None) if has_field => self.change(&mut schema["properties"][name], may_have_rules),
            (6, _) if has_field => drop(schema["properties"].as_object_mut().unwrap().remove(name)),
            (0..7, _) if has_fields => schema["properties"][name] = fresh,
            (7, _) => *schema = fresh,
            _ => self.tweak(schema, may_have_rules),
        }
    }

    /// A value that mostly has the types of `schema`, and ignores its constraints.
    pub fn value(&mut self, schema: &Json) -> Json {
        let is_loose = schema.is_null();
        let ty = schema["type"].as_str().filter(|_| !self.one_in(40));
        match ty.unwrap_or_else(|| TYPES[self.0.usize(..if is_loose { 4 } else { 6 })]) {
            _ if self.one_in(if schema["nullable"] == true { 4 } else { 15 }) => Json::Null,
            "array" => (0..self.0.usize(..4)).map(|_| self.value(&schema["items"])).collect(),
            "object" => {
                let mut object = json!({});
                for name in NAMES {
                    let field = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
                    let is_kept = !field.is_null() || schema["x-kubernetes-preserve-unknown-fields"] == true;
                    if if is_kept { !self.one_in(3) } else { self.one_in(20) } {
                        object[name] = self.value(field);
                    }
                }
                object
            }
            scalar => self.pick(&SCALARS[scalar]).clone(),
        }
    }
}

/// Within a list or map of no stated size, the API server would find rules too costly.
fn without_rules(mut schema: Json) -> Json {
    if let Some(keywords) = schema.as_object_mut() {
        keywords.remove("x-kubernetes-validations");
        keywords.values_mut().for_each(|value| *value = without_rules(value.take()));
    }
    schema
}
