//! What lies deeper in the settings: keys in any case, and references to further Secrets.

use marline_refs::{Access, Edge, Id};

use super::{Settings, invalid};
use crate::{
    Json, JsonMap,
    catalog::Catalog,
    form::{SecretReader, Type, completed},
    inputs::Inputs,
    mapping::SecretMapping,
    status::Problem,
};

impl Settings {
    /// The Secrets that these settings of the config `id` name in turn.
    pub fn edges(&self, id: &Id, catalog: &Catalog) -> Vec<Edge> {
        let named = catalog.mapping.config.secrets.values().filter_map(|secret| self.named(id, secret));
        named.flatten().map(|(source, _)| Access::Reads.to(source)).collect()
    }

    /// These settings, with the values of the Secrets that they name.
    pub fn with_secrets(mut self, id: &Id, catalog: &Catalog, inputs: &Inputs) -> Result<Self, Problem> {
        for (setting, secret) in &catalog.mapping.config.secrets {
            let Some((source, key)) = self.named(id, secret).transpose()? else { continue };
            let value = SecretReader::new(inputs).read(&source, Some(key));
            self.values =
                with(self.values.clone(), setting, value.map_err(|problem| problem.at(place(secret)))?);
        }
        Ok(self)
    }

    fn named<'a>(&'a self, id: &Id, secret: &'a SecretMapping) -> Option<Result<(Id, &'a str), Problem>> {
        let mut steps = secret.from.split('.');
        let first = self.values.get(steps.next()?)?;
        let reference =
            steps.try_fold(first, |value, step| value.get(step)).filter(|value| !value.is_null())?;
        let text = |field: &str| reference[field].as_str().filter(|text| !text.is_empty());
        let namespace = text("namespace").or(id.is_namespaced().then_some(&id.namespace));
        Some(match namespace.zip(text("name")) {
            Some((namespace, name)) => {
                Ok((Id::secret(namespace, name), text(&secret.key_field).unwrap_or(&secret.key)))
            }
            None => Err(invalid(&place(secret), "it needs a name and a namespace")),
        })
    }
}

fn place(secret: &SecretMapping) -> String {
    format!("the setting {}", secret.from)
}

/// `values`, with `value` at the dotted `path`.
pub(super) fn with(values: JsonMap, path: &str, value: Json) -> JsonMap {
    completed(path.rsplit('.').fold(value, |value, step| Json::from_iter([(step, value)])), &values.into())
}

/// `value` as Go reads it, which users of other controllers rely on: keys in any case, and null for not set.
pub(super) fn normalised(value: &Json, ty: &Type) -> Json {
    let (Json::Object(entries), Type::Object(fields)) = (value, ty) else { return value.clone() };
    let entry = |(key, value): (&String, &Json)| match fields
        .iter()
        .find(|field| field.argument.eq_ignore_ascii_case(key))
    {
        Some(field) => (field.argument.clone(), normalised(value, &field.ty)),
        None => (key.clone(), value.clone()),
    };
    entries.iter().filter(|(_, value)| !value.is_null()).map(entry).collect()
}
