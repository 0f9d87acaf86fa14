//! From what users type to a driver's arguments.

use marline_refs::{Id, Stamp};
use serde::Deserialize;

use super::{Field, Input, Secrecy, Type};
use crate::{
    Json, JsonMap,
    inputs::Inputs,
    managed::reference::Choice,
    status::{Problem, Reason},
};

/// Gives references their values. One walk serves both finding an object's edges and resolving them, so
/// the two cannot disagree.
pub trait Resolver {
    /// The text under `key` of `source`, or without a key an object of all its texts.
    fn secret(&mut self, source: Id, key: Option<&str>) -> Result<Json, Problem>;

    /// The values that the resources in `choice` give to the field at `path`.
    fn resources(&mut self, path: &str, choice: Choice) -> Result<Option<Json>, Problem>;
}

/// The arguments in `values`, which stand at `path` in the object `owner`.
pub fn collect(
    owner: &Id,
    path: &str,
    fields: &[Field],
    values: &Json,
    resolver: &mut impl Resolver,
) -> Result<JsonMap, Problem> {
    Walk { owner, resolver }.object(path, fields, values)
}

/// Reads Secrets for a [`Resolver`], and remembers what it handed out.
pub struct SecretReader<'a> {
    inputs: &'a Inputs,
    /// The keys read.
    pub stamp: Stamp,
}

impl<'a> SecretReader<'a> {
    /// A reader of `inputs`.
    pub fn new(inputs: &'a Inputs) -> Self {
        Self { inputs, stamp: Stamp::default() }
    }

    /// See [`Resolver::secret`].
    pub fn read(&mut self, source: &Id, key: Option<&str>) -> Result<Json, Problem> {
        let Some(key) = key else {
            let keys = self.inputs.keys(source).map_err(|why| why.problem(source, ""))?;
            return keys.map(|key| Ok((key.clone(), self.read(source, Some(key))?))).collect();
        };
        let value =
            self.inputs.value(source, key, &mut self.stamp).map_err(|why| why.problem(source, key))?;
        let refuse =
            |fault| Reason::InvalidInput.because(format_args!("the key '{key}' of {source} {fault}"));
        match str::from_utf8(value) {
            // Providers take an empty text for "not set", report success and keep the old value.
            Ok("") => Err(refuse("is empty")),
            Ok(text) => Ok(text.into()),
            Err(_) => Err(refuse("is not UTF-8 text")),
        }
    }
}

/// By itself it serves forms that refer to no resources, such as a provider's settings.
impl Resolver for SecretReader<'_> {
    fn secret(&mut self, source: Id, key: Option<&str>) -> Result<Json, Problem> {
        self.read(&source, key)
    }

    fn resources(&mut self, _: &str, _: Choice) -> Result<Option<Json>, Problem> {
        Ok(None)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SecretRef {
    namespace: String,
    name: String,
    key: Option<String>,
}

struct Walk<'a, R> {
    owner: &'a Id,
    resolver: &'a mut R,
}

impl<R: Resolver> Walk<'_, R> {
    fn object(&mut self, path: &str, fields: &[Field], values: &Json) -> Result<JsonMap, Problem> {
        let mut arguments = JsonMap::new();
        for field in fields.iter().filter(|field| field.input != Input::None) {
            if let Some(value) = self.field(path, field, values)? {
                arguments.insert(field.argument.clone(), value);
            }
        }
        Ok(arguments)
    }

    fn field(&mut self, parent: &str, field: &Field, values: &Json) -> Result<Option<Json>, Problem> {
        if field.secrecy != Secrecy::Public {
            let name = field.secret_ref();
            let secret = self.secret(&field.ty, &values[&name]);
            let secret = secret.map_err(|problem| problem.at(format_args!("{parent}.{name}")))?;
            if secret.is_some() || field.secrecy == Secrecy::Secret {
                return Ok(secret);
            }
        }
        let path = || format!("{parent}.{}", field.name);
        match &field.target {
            Some(target) => self.resolver.resources(&path(), Choice::new(self.owner, field, target, values)),
            None if values[&field.name].is_null() => Ok(None),
            None => self.value(&path(), &field.ty, &values[&field.name]),
        }
    }

    fn value(&mut self, path: &str, ty: &Type, value: &Json) -> Result<Option<Json>, Problem> {
        let mut item = |step: &dyn ToString, ty, value| {
            Ok(self.value(&format!("{path}[{}]", step.to_string()), ty, value)?.unwrap_or_default())
        };
        Ok(Some(match (ty, value) {
            _ if ty.fields().is_empty() && !matches!(ty, Type::Object(_)) => value.clone(),
            (Type::Object(_), Json::Array(items)) => match &items[..] {
                [] => return Ok(None),
                [only] => item(&0, ty, only)?,
                _ => return Err(Reason::InvalidInput.because("at most one item is allowed").at(path)),
            },
            (Type::List(ty) | Type::Set(ty), Json::Array(items)) => {
                items.iter().enumerate().map(|(n, value)| item(&n, ty, value)).collect::<Result<_, _>>()?
            }
            (Type::Map(ty), Json::Object(entries)) => {
                let entries = entries.iter().map(|(key, value)| Ok((key.clone(), item(key, ty, value)?)));
                entries.collect::<Result<_, _>>()?
            }
            (Type::Object(fields), Json::Object(_)) => self.object(path, fields, value)?.into(),
            _ => return Err(Reason::InvalidInput.because("the value has the wrong type").at(path)),
        }))
    }

    fn secret(&mut self, ty: &Type, reference: &Json) -> Result<Option<Json>, Problem> {
        if let Json::Array(references) = reference {
            let values = references.iter().filter_map(|item| self.secret(&Type::String, item).transpose());
            return values.collect::<Result<_, _>>().map(Some);
        }
        let SecretRef { namespace, name, key } = SecretRef::deserialize(reference).unwrap_or_default();
        // Other controllers have stored unset references as empty strings.
        if name.is_empty() {
            return Ok(None);
        }
        let source = Id::secret(if namespace.is_empty() { &self.owner.namespace } else { &namespace }, &name);
        let value = self.resolver.secret(source.clone(), key.as_deref())?;
        match (ty, value) {
            (Type::String | Type::Number | Type::Bool, value) => Ok(Some(value)),
            // Anything may be meant, so text that is not JSON is itself the value.
            (Type::Any, Json::String(text)) => Ok(Some(serde_json::from_str(&text).unwrap_or(text.into()))),
            (_, Json::String(text)) => serde_json::from_str(&text).map(Some).map_err(|_| {
                let key = key.unwrap_or_default();
                Reason::InvalidInput.because(format_args!("the key '{key}' of {source} must hold JSON"))
            }),
            (_, value) => Ok(Some(value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use marline_refs::Kind;
    use serde_json::json;

    use super::*;
    use crate::form::tests::sample;

    fn arguments(values: Json, secret: &[u8]) -> Result<Json, String> {
        let inputs = Inputs::of("ns", "s", &[("k", secret)]);
        let owner = Kind::new("test", "Thing").id("ns", "t");
        let collected = collect(&owner, "spec", &sample(), &values, &mut SecretReader::new(&inputs));
        collected.map(Json::Object).map_err(|problem| problem.to_string())
    }

    #[test]
    fn secrets_are_resolved_at_any_depth_and_map_keys_are_untouched() {
        let reference = json!({"name": "s", "key": "k"});
        let values = json!({
            "tags": {"costCentre": "1"},
            "users": [{"userName": "a", "apiKeySecretRef": reference}],
            "tokensSecretRef": [reference, reference],
            "headersSecretRef": {"name": "s"},
            "passwordSecretRef": {"name": "", "namespace": "", "key": ""},
        });
        let expected = json!({
            "tags": {"costCentre": "1"},
            "users": [{"user_name": "a", "api_key": "${v}"}],
            "tokens": ["${v}", "${v}"],
            "headers": {"k": "${v}"},
        });
        assert_eq!(arguments(values, b"${v}"), Ok(expected));
    }

    #[test]
    fn a_single_block_may_be_a_list_or_an_object() {
        for block in [json!({"ipRule": "x"}), json!([{"ipRule": "x"}])] {
            assert_eq!(arguments(json!({"netAcl": block}), b""), Ok(json!({"net_acl": {"ip_rule": "x"}})));
        }
    }

    #[test]
    fn a_value_that_cannot_be_sent_is_refused_by_field() {
        let values = json!({"users": [{"apiKeySecretRef": {"name": "s", "key": "k"}}]});
        for (secret, fault) in [(&b""[..], "is empty"), (b"\xff", "is not UTF-8 text")] {
            let expected = format!("spec.users[0].apiKeySecretRef: the key 'k' of Secret 'ns/s' {fault}");
            assert_eq!(arguments(values.clone(), secret), Err(expected));
        }
    }
}
