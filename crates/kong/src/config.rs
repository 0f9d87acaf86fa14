//! A plugin's configuration: inline, from one Secret, or patched from several.

use std::collections::HashSet;

use marline_api::{
    Json, JsonMap,
    inputs::Unresolved,
    status::{Problem, Reason},
};
use marline_refs::Id;

use crate::{
    Fault, KongKind, Reference, Secrets, apply_patch, parse_config, patch,
    rules::text,
    value::{MAX_BYTES, as_doubles},
};

/// The most patches of one plugin.
const MAX_PATCHES: usize = 1000;

/// Where a plugin names a Secret.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    ConfigFrom,
    Patch(usize),
}

impl Place {
    /// Each place that `plugin` uses, with its `secretKeyRef`, which is null if it lacks one.
    pub(crate) fn all(plugin: &Json) -> impl Iterator<Item = (Self, &Json)> {
        let from = Some(&plugin["configFrom"]).filter(|from| !from.is_null());
        let patches = plugin["configPatches"].as_array().into_iter().flatten().enumerate();
        let patches = patches.map(|(index, patch)| (Self::Patch(index), &patch["valueFrom"]));
        let places = from.map(|from| (Self::ConfigFrom, from)).into_iter().chain(patches);
        places.map(|(place, source)| (place, &source["secretKeyRef"]))
    }

    /// The field of its `secretKeyRef`.
    pub(crate) fn reference(self) -> String {
        match self {
            Self::ConfigFrom => "configFrom.secretKeyRef".to_owned(),
            Self::Patch(index) => format!("configPatches[{index}].valueFrom.secretKeyRef"),
        }
    }
}

/// One value that is read from a Secret.
#[derive(Clone)]
struct Input {
    place: Place,
    secret: Id,
    key: Box<str>,
    path: Box<str>,
}

impl Input {
    fn problem(&self, fault: Fault) -> Problem {
        match (fault, self.place) {
            (Fault::Path(cause), Place::Patch(index)) => {
                Reason::InvalidInput.because(cause).at(format_args!("configPatches[{index}].path"))
            }
            (Fault::Value(cause) | Fault::Path(cause), place) => Reason::InvalidInput
                .because(format_args!("key '{}' of {} {cause}", self.key, self.secret))
                .at(place.reference()),
        }
    }
}

/// The fields of a plugin that make its configuration.
#[derive(Clone, Default)]
pub struct PluginConfig {
    /// `config` as JSON text, which is a fraction of the size of a tree. Empty if there is none.
    inline: Box<str>,
    inputs: Box<[Input]>,
    /// Whether a reference is half-written, and so missing from `inputs`.
    is_partial: bool,
}

/// What comes of a plugin's configuration. It has no `Debug`, since it holds secret values.
pub struct Resolution {
    /// The configuration, if it resolves. An empty value does, and is a problem as well.
    pub config: Option<JsonMap>,
    /// What is wrong with the Secrets, values and paths. Half-written references are among the
    /// [`violations`](crate::violations) instead.
    pub problems: Vec<Problem>,
}

impl PluginConfig {
    /// Reads `plugin`, an object of `kind` in `namespace`.
    pub fn parse(kind: KongKind, namespace: &str, plugin: &Json) -> Self {
        let input = |(place, reference): (Place, &Json)| {
            let namespace =
                if kind == KongKind::ClusterPlugin { text(&reference["namespace"])? } else { namespace };
            let path = match place {
                Place::ConfigFrom => None,
                Place::Patch(index) => plugin["configPatches"][index]["path"].as_str(),
            };
            let secret = Id::secret(namespace, text(&reference["name"])?);
            Some(Input {
                place,
                secret,
                key: text(&reference["key"])?.into(),
                path: path.unwrap_or_default().into(),
            })
        };
        let inputs: Box<[_]> = Place::all(plugin).filter_map(input).collect();
        let inline = Some(&plugin["config"]).filter(|config| !config.is_null()).map(Json::to_string);
        Self {
            inline: inline.unwrap_or_default().into(),
            is_partial: inputs.len() < Place::all(plugin).count(),
            inputs,
        }
    }

    /// Forgets all of the inline config that no patch can run into. The problems stay the same.
    pub(crate) fn outline(self) -> Self {
        let steps = self.inputs.iter().filter_map(|input| patch::steps(&input.path).ok());
        let outline = outline(&self.inline(), &steps.flatten().collect());
        let is_bare = outline.as_object().is_some_and(JsonMap::is_empty);
        Self { inline: if is_bare { Box::default() } else { outline.to_string().into() }, ..self }
    }

    fn inline(&self) -> Json {
        serde_json::from_str(&self.inline).map_or_else(|_| JsonMap::new().into(), as_doubles)
    }

    /// The Secret keys that it reads.
    pub fn references(&self) -> impl Iterator<Item = Reference> {
        self.inputs.iter().map(|input| Reference {
            field: input.place.reference(),
            targets: vec![input.secret.clone()],
            key: Some(input.key.to_string()),
        })
    }

    /// The configuration that Kong's controller would send. Every input is tried, so that one pass shows
    /// all that is wrong.
    pub fn resolve(&self, secrets: Secrets) -> Resolution {
        let refuse = |field, cause| Resolution {
            config: None,
            problems: vec![Reason::InvalidInput.because(cause).at(field)],
        };
        if self.inputs.len() > MAX_PATCHES {
            return refuse("configPatches", format!("has more than {MAX_PATCHES} items"));
        }
        let (mut config, mut whole, mut size) = (self.inline(), None, 0);
        let (mut problems, mut resolves) = (Vec::new(), !self.is_partial);
        for input in &self.inputs {
            let unresolved =
                |why: Unresolved| why.problem(&input.secret, &input.key).at(input.place.reference());
            let outcome = secrets(&input.secret).map_err(unresolved).and_then(|secret| {
                let value = secret.values.as_ref().and_then(|values| values.get(&*input.key));
                let value = value.ok_or_else(|| unresolved(Unresolved::NoKey))?;
                size += value.len();
                let applied = match input.place {
                    Place::Patch(_) => apply_patch(&mut config, &input.path, value),
                    Place::ConfigFrom => parse_config(value).map(|parsed| {
                        let empty = "is empty, so Kong runs the plugin with its defaults alone";
                        problems.extend(parsed.is_none().then(|| input.problem(Fault::value(empty))));
                        whole = Some(parsed.unwrap_or_default());
                    }),
                };
                applied.map_err(|fault| input.problem(fault))
            });
            resolves &= outcome.is_ok();
            problems.extend(outcome.err());
            if size > 4 * MAX_BYTES {
                return refuse("configPatches", "read more than 4 MiB in all".to_owned());
            }
        }
        let is_patched = self.inputs.iter().any(|input| matches!(input.place, Place::Patch(_)));
        let config = match (config, whole) {
            _ if !resolves => None,
            (Json::Object(config), None) => Some(config),
            (Json::Object(config), whole @ Some(_)) if config.is_empty() => whole,
            (Json::Object(_), Some(_)) if !is_patched => None,
            (Json::Object(_), Some(_)) => {
                return refuse("configFrom", "cannot be set together with configPatches".to_owned());
            }
            _ => {
                return refuse(
                    if is_patched { "configPatches" } else { "config" },
                    "must give an object".to_owned(),
                );
            }
        };
        Resolution { config, problems }
    }
}

/// The shape of `value`: only the members in `names`, and no scalars but null.
fn outline(value: &Json, names: &HashSet<String>) -> Json {
    match value {
        Json::Object(members) => {
            let named = members.iter().filter(|(name, _)| names.contains(*name));
            named.map(|(name, member)| (name.clone(), outline(member, names))).collect()
        }
        Json::Array(items) => items.iter().map(|item| outline(item, names)).collect(),
        Json::Null => Json::Null,
        _ => 0.into(),
    }
}
