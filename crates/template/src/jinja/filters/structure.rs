//! JSON and YAML, in and out.

use base64::{Engine, prelude::BASE64_STANDARD};
use minijinja::{
    Error, State, Value,
    value::{Serde, ValueKind},
};
use serde_json::{Map, Value as Json, json};

use super::{refuse, string, text};
use crate::jinja::strict::{Need, check};

pub fn fromjson(state: &State, value: &Value) -> Result<Value, Error> {
    let parsed = serde_json::from_str(text(state, value)?.trim_start_matches('\u{feff}'));
    parsed
        .map(import)
        .map_err(|error| refuse(format!("fromjson: the value is not JSON, at its line {}", error.line())))
}

/// A password such as `no` or `0123` stays the string that it is.
pub fn fromyaml(state: &State, value: &Value) -> Result<Value, Error> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        underscored_numbers_as_strings: true,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(&text(state, value)?, options).map(import).map_err(|error| {
        let line = error.location().map(|at| format!(", at its line {}", at.line())).unwrap_or_default();
        refuse(format!("fromyaml: the value is not one YAML document{line}"))
    })
}

/// A string stays on one line and there is no last newline, so the result fits after a `key:`.
pub fn toyaml(state: &State, value: &Value) -> Result<String, Error> {
    check(state, value, Need::Text)?;
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    let yaml = serde_json::to_value(value).ok();
    let yaml = yaml.and_then(|json| serde_saphyr::to_string_with_options(&json, options).ok());
    let yaml = yaml.ok_or_else(|| refuse("toyaml: the value has no YAML form"))?;
    Ok(yaml.trim_end_matches('\n').to_owned())
}

/// From `{registry: {username, password}}`, what `kubectl create secret docker-registry` would write.
pub fn dockerconfigjson(state: &State, logins: &Value) -> Result<Value, Error> {
    let usage = || refuse("dockerconfigjson takes {'REGISTRY': {'username': ..., 'password': ...}}");
    if logins.kind() != ValueKind::Map {
        check(state, logins, Need::Defined)?;
        return Err(usage());
    }
    let mut auths = Map::new();
    for registry in logins.try_iter()? {
        let login = logins.get_item(&registry)?;
        let field = |name: &str| {
            let value = login.get_attr(name)?;
            // A field that is there but undefined has an error that names the expression.
            let is_absent = value.is_undefined() && !login.try_iter()?.any(|key| key.as_str() == Some(name));
            if is_absent { Err(usage()) } else { text(state, &value) }
        };
        let (username, password) = (field("username")?, field("password")?);
        if username.contains(':') {
            return Err(refuse("dockerconfigjson: a username cannot hold ':'"));
        }
        let auth = BASE64_STANDARD.encode(format!("{username}:{password}"));
        auths.insert(
            text(state, &registry)?,
            json!({"username": username, "password": password, "auth": auth}),
        );
    }
    Ok(string(json!({"auths": auths}).to_string().as_bytes()))
}

fn import(json: Json) -> Value {
    match json {
        Json::String(text) => string(text.as_bytes()),
        Json::Array(items) => items.into_iter().map(import).collect(),
        Json::Object(fields) => {
            Value::from_pairs(fields.into_iter().map(|(key, value)| (string(key.as_bytes()), import(value))))
        }
        scalar => Serde(scalar).into(),
    }
}
