//! Says why the gateway refuses a plugin, without a word that may come from a Secret.
//!
//! Removing whole secret values from a message is not enough here: the gateway quotes single values and keys
//! from inside a Secret's JSON or YAML. So only what is known to be harmless is let through.

use std::collections::HashSet;

use marline_api::Json;

/// The gateway's messages that are the same whatever the value.
const FIXED: [&str; 12] = [
    "required field missing",
    "unknown field",
    "expected a string",
    "expected a number",
    "expected an integer",
    "expected a boolean",
    "expected an array",
    "expected a set",
    "expected a map",
    "expected a record",
    "length must be at least 1",
    "value must be greater than 0",
];

/// The faults in `fields`, which nests like the body. If the configuration holds secrets, `public` are the
/// documents whose keys may be named.
pub fn describe(fields: &Json, public: Option<&[&Json]>) -> String {
    let names = public.map(|documents| {
        let mut names = HashSet::from(["@entity"]);
        documents.iter().for_each(|document| keys(document, &mut names));
        names
    });
    let mut faults = Vec::new();
    collect(fields, "", names.as_ref(), &mut faults);
    faults.dedup();
    format!(
        "the gateway finds the plugin invalid{}{}",
        if faults.is_empty() { "" } else { ": " },
        faults.join("; ")
    )
}

fn keys<'a>(document: &'a Json, names: &mut HashSet<&'a str>) {
    match document {
        Json::Object(members) => members.iter().for_each(|(name, member)| {
            names.insert(name);
            keys(member, names);
        }),
        Json::Array(items) => items.iter().for_each(|item| keys(item, names)),
        _ => {}
    }
}

fn collect(fields: &Json, path: &str, names: Option<&HashSet<&str>>, faults: &mut Vec<String>) {
    match fields {
        Json::Object(members) => {
            for (name, member) in members {
                let name = if names.is_none_or(|names| names.contains(&**name)) { name } else { "<key>" };
                collect(member, format!("{path}.{name}").trim_start_matches('.'), names, faults);
            }
        }
        Json::Array(items) => items.iter().for_each(|item| collect(item, path, names, faults)),
        Json::String(message) if names.is_none() || path == "name" || FIXED.contains(&&**message) => {
            faults.push(format!("{path}: {message}"));
        }
        Json::String(_) => faults.push(format!("{path}: not valid (the details could show values)")),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn with_secrets_only_known_keys_and_fixed_messages_are_shown() {
        let config = json!({"allow": [null, "invalid ip: hunter2"], "hunter3": "unknown field", "minute": "expected a number"});
        let (fields, schema) =
            (json!({"config": config}), json!({"fields": [{"config": [{"allow": {}}, {"minute": {}}]}]}));
        assert_eq!(
            describe(&fields, Some(&[&schema])),
            "the gateway finds the plugin invalid: config.allow: not valid (the details could show values); \
             config.<key>: unknown field; config.minute: expected a number"
        );
        assert!(
            describe(&fields, None).contains("config.allow: invalid ip: hunter2; config.hunter3: unknown")
        );
    }
}
