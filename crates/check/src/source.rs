//! What references lead to, and Secrets and ConfigMaps as the API server would store them.

use std::sync::Arc;

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::PAD},
};
use marline_api::{
    Json,
    meta::Meta,
    names,
    output::SIZE_LIMIT,
    source::{Data, Source},
    suspicious,
};
use marline_manifest::Mark;
use marline_refs::Kind;
use marline_validate::nearest;
use serde_json::json;

use crate::{Code, object::Object};

/// As lenient as Go's decoder.
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));
/// Stands in for a value that is not known.
const PLACEHOLDER: &[u8] = b"1111";

/// What is known of an object that a reference can lead to.
#[derive(Clone)]
pub struct Target {
    pub source: Arc<Source>,
    /// Whether its values are the real ones, and not placeholders.
    pub has_values: bool,
    /// It may also come to have any key that starts with one of these.
    pub open: Vec<String>,
}

impl Target {
    pub fn known(source: Source) -> Self {
        Self { source: Arc::new(source), has_values: true, open: Vec::new() }
    }

    /// A Secret that will have these `keys`, and maybe others that start with one of `open`.
    pub fn promised(meta: Meta, keys: impl IntoIterator<Item = String>, open: Vec<String>) -> Self {
        let values = keys.into_iter().map(|key| (key, PLACEHOLDER.to_vec())).collect();
        Self { source: Arc::new(Source::new(meta, "Opaque", values)), has_values: false, open }
    }

    /// An object of which nothing is known but that it will exist.
    pub fn opaque(meta: Meta) -> Self {
        Self::promised(meta, [], vec![String::new()])
    }

    /// Which of its first `reach` keys `missing` is probably a slip for, in quotes.
    pub fn nearest(&self, missing: &str, reach: usize) -> Option<String> {
        nearest(missing, self.source.keys().take(reach).map(String::as_str)).map(|key| format!("'{key}'"))
    }

    pub fn may_have(&self, key: &str) -> bool {
        self.source.values.as_ref().is_some_and(|values| values.contains_key(key))
            || self.open.iter().any(|start| key.starts_with(start))
    }
}

/// The schema of Secret or ConfigMap, in the form of a CRD.
pub fn crd(kind: &Kind) -> Json {
    // A key whose value is null is dropped, as by `kubectl apply`.
    let texts = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let mut properties = json!({"data": texts, "immutable": {"type": "boolean"}});
    if kind == Kind::secret() {
        properties["stringData"] = texts;
        properties["type"] = json!({"type": "string"});
        properties["sops"] = json!({"x-kubernetes-preserve-unknown-fields": true});
    } else {
        properties["binaryData"] = texts;
    }
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": properties}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "metadata": {"name": kind.name},
        "spec": {
            "group": "",
            "names": {"kind": kind.name, "plural": ""},
            "scope": "Namespaced",
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

/// Reads the Secret or ConfigMap `value`, which is `object`.
pub fn read(object: &mut Object, value: &Json) -> Target {
    let is_secret = object.id.is_secret();
    // Those of the second field replace those of the first.
    let fields = if is_secret {
        [("data", true), ("stringData", false)]
    } else {
        [("binaryData", true), ("data", false)]
    };
    let is_encrypted = value["sops"].is_object();
    let (mut values, mut has_values) = (Data::new(), true);
    for (field, is_base64) in fields {
        for (key, text) in value[field].as_object().into_iter().flatten() {
            let mut refuse =
                |mark, message| object.error(&format!("{field}[{key}]"), mark, Code::InvalidField, message);
            if !names::is_secret_key(key) {
                refuse(Mark::Key, "a key is at most 253 letters, digits, '-', '_' or '.'");
                continue;
            }
            let bytes = match text.as_str().filter(|_| !is_encrypted) {
                Some(text) if is_base64 => BASE64.decode(text.replace(['\r', '\n'], "")).ok().or_else(|| {
                    let hint = "is not valid base64; plain text goes under stringData";
                    refuse(Mark::Value, if is_secret { hint } else { "is not valid base64" });
                    None
                }),
                text => text.map(Vec::from),
            };
            has_values &= bytes.is_some();
            values.insert(key.clone(), bytes.unwrap_or_else(|| PLACEHOLDER.to_vec()));
        }
    }
    if values.values().map(Vec::len).sum::<usize>() > SIZE_LIMIT {
        object.error("data", Mark::Key, Code::InvalidField, "the values are larger than the limit of 1 MiB");
    }
    let r#type = value["type"].as_str().unwrap_or(if is_secret { "Opaque" } else { "" });
    if r#type == "kubernetes.io/service-account-token" {
        return Target::opaque(object.meta.clone());
    }
    let source = Source::new(object.meta.clone(), r#type, values);
    let mut warnings = suspicious::values(&source);
    for field in warnings.iter_mut().filter_map(|warning| warning.field.as_mut()) {
        let key = field.trim_start_matches("data[").trim_end_matches(']');
        if let Some((map, _)) = fields.iter().rfind(|(map, _)| !value[map][key].is_null()) {
            *field = format!("{map}[{key}]");
        }
    }
    object.warn(warnings);
    Target { has_values, ..Target::known(source) }
}
