//! Mappings: what a provider's schema cannot say, as data. `docs/mappings.md` describes the format.

mod deletion;

use std::{collections::BTreeMap, sync::LazyLock};

use jiff::Timestamp;
use marline_template::jinja::bounds;
use minijinja::{Environment, UndefinedBehavior, Value};
use regex_lite::Regex;
use serde::{Deserialize, Deserializer, de::Error};
use wildmatch::WildMatch;

pub use self::deletion::Deletion;
use crate::{
    Json, JsonMap,
    meta::Strings,
    names,
    status::{Problem, Reason},
};

/// The mapping of one provider.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Mapping {
    /// The root API group.
    pub group: Option<String>,
    /// The API version of its kinds.
    pub version: Option<String>,
    /// The `kubectl get` category of its kinds.
    pub category: Option<String>,
    /// Variables for each of its processes.
    pub env: Strings,
    /// About its ProviderConfigs.
    pub config: ConfigMapping,
    /// About its resource types, by name or pattern.
    pub resources: BTreeMap<String, TypeMapping>,
    /// About deleting them, by name or pattern.
    pub deletion: BTreeMap<String, Deletion>,
}

/// What a mapping says about a provider's settings.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ConfigMapping {
    /// Settings that are sent unless the user gives others.
    pub defaults: JsonMap,
    /// The only settings taken from the credentials; other keys there are then ignored.
    pub credentials: Option<Vec<String>>,
    /// Settings of which only the schema says what is secret, even if they come from the credentials.
    pub public: Vec<String>,
    /// Settings, as dotted paths, that come from Secrets which other settings name.
    pub secrets: BTreeMap<String, SecretMapping>,
    /// Further credential sources, each with the settings that make the provider use its own identity.
    pub identities: BTreeMap<String, JsonMap>,
    /// Further fields of the spec, as dotted paths, each with the setting it feeds.
    pub fields: Strings,
    /// Further fields of the spec that are accepted and have no effect.
    pub ignored: Vec<String>,
    /// Which outside system the settings lead to. Configs that agree on it share their resources' names.
    pub endpoint: Option<Text>,
    /// What a namespaced ProviderConfig may do. Without this, it is refused if the provider has settings.
    pub tenants: Option<Tenants>,
}

/// A reference to a Secret that stands among the settings.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SecretMapping {
    /// The dotted path of an object with `name` and `namespace`.
    pub from: String,
    /// The field of that object which may name the key.
    pub key_field: String,
    /// The key otherwise.
    pub key: String,
}

/// What a namespaced ProviderConfig may do.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tenants {
    /// The settings it may use.
    pub allow: Vec<String>,
    /// The settings it must give, lest the provider look for credentials of its own.
    pub require: Vec<String>,
    /// Values it may not use.
    pub refuse: Vec<Refusal>,
}

/// What a mapping says about a resource type.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct TypeMapping {
    /// What precedes the root API group.
    pub group: Option<String>,
    /// The kind.
    pub kind: Option<String>,
    /// The plural of the kind.
    pub plural: Option<String>,
    /// The API versions at cluster scope, the stored one first.
    pub cluster_versions: Vec<String>,
    /// The argument that names the resource; by default `name`.
    pub name_argument: Option<String>,
    /// The default of that argument, from `external_name`.
    pub name: Option<Text>,
    /// The import id, from the arguments. With it a resource can be found before it is created.
    pub id: Option<Text>,
    /// For a type without an `id` whose create overwrites: the import id of what would be overwritten.
    pub lookup: Option<Text>,
    /// The external name, from the attributes.
    pub external_name: Option<Text>,
    /// What only one object may own; by default the import id.
    pub claim: Option<Text>,
    /// Where it lies, if other types can name the same thing.
    pub location: Option<Text>,
    /// Gives nothing if the attributes are of a resource that does not exist, for reads that never say so.
    pub exists: Option<Text>,
    /// Changes whenever anyone writes the resource, for secret values that a read does not show.
    pub revision: Option<Text>,
    /// Arguments that an import cannot read. They are taken to be as the spec says.
    pub unreadable: Vec<String>,
    /// Whether creating it twice does no harm.
    pub repeatable: bool,
    /// Whether creating it only adds a version to a store, so that a new secret value needs no replacement.
    pub versioned: bool,
    /// Whether it is nothing but its arguments, so that objects which agree on them share it. Needs an `id`.
    pub shared: bool,
    /// Has no effect, since every type is handed over. Stored mappings may have it.
    pub hand_over: bool,
    /// Maps whose keys are set one by one. A key that has been removed goes to the driver as null.
    pub per_key: Vec<String>,
    /// Lists, each with a word that a read shows as the items which it stands for.
    pub expands: BTreeMap<String, String>,
    /// Secret arguments that get a random value at creation if the spec gives none.
    pub generate: Vec<String>,
    /// What users should know about a resource with these attributes, although it matches its spec.
    pub warning: Option<Text>,
    /// The arguments that clients log in with.
    pub login: Vec<String>,
    /// Arguments and attributes that are secret although the schema does not say so.
    pub secret: Vec<String>,
    /// Arguments that users may not set.
    pub read_only: Vec<String>,
    /// Arguments that other resources can supply.
    pub references: BTreeMap<String, ReferenceMapping>,
    /// Further keys of the connection Secret.
    pub connection: BTreeMap<String, Text>,
    /// Values that the provider would get wrong.
    pub refuse: Vec<Refusal>,
}

/// Where an argument can come from.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReferenceMapping {
    /// The resource type.
    pub to: String,
    /// Its attribute; by default its external name.
    pub value: Option<String>,
}

/// Texts that some arguments must not hold.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refusal {
    arguments: Vec<String>,
    #[serde(deserialize_with = "regex")]
    matching: Regex,
    because: String,
}

/// A Jinja template over arguments or attributes, and `settings`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Text(String);

static JINJA: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_fuel(Some(bounds::STEP_LIMIT));
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.add_filter("json", |value: Value| match value.is_undefined() {
        true => Value::UNDEFINED,
        false => serde_json::json!(value).to_string().into(),
    });
    // The outside system's clock may be a little ahead.
    environment.add_test("past", |time: &str| {
        time.parse::<Timestamp>().is_ok_and(|time| Timestamp::now().duration_until(time).as_secs() < 2)
    });
    environment
});

impl Mapping {
    /// The mapping that Marline ships for a provider type; empty if it has none.
    pub fn shipped(provider_type: &str) -> &'static str {
        match provider_type {
            "aws" => include_str!("../mappings/aws.yaml"),
            "azurerm" => include_str!("../mappings/azurerm.yaml"),
            "postgresql" => include_str!("../mappings/postgresql.yaml"),
            "random" | "tls" => include_str!("../mappings/generators.yaml"),
            "vault" => include_str!("../mappings/vault.yaml"),
            _ => "{}",
        }
    }

    /// Reads a mapping.
    pub fn parse(yaml: &str) -> Result<Self, Problem> {
        let invalid = |cause: String| Reason::InvalidInput.because(cause).at("spec.mapping");
        // Taking an empty file for no mapping would rename kinds and drop the rules for tenants.
        let mapping: Option<Self> =
            serde_saphyr::from_str(yaml).map_err(|error| invalid(error.to_string()))?;
        let mapping =
            mapping.ok_or_else(|| invalid("the mapping is empty; write {} to have none".to_owned()))?;
        match mapping.bad_name() {
            Some(name) => {
                Err(invalid(format!("'{name}' cannot be the name of an API group, version, kind or plural")))
            }
            None => Ok(mapping),
        }
    }

    fn bad_name(&self) -> Option<&String> {
        let types = || self.resources.values();
        let mut groups = self.group.iter().chain(types().flat_map(|ty| &ty.group));
        let mut words =
            self.version.iter().chain(types().flat_map(|ty| ty.plural.iter().chain(&ty.cluster_versions)));
        let mut kinds = types().flat_map(|ty| &ty.kind);
        groups
            .find(|group| !names::is_dns_subdomain(group))
            .or_else(|| words.find(|word| !names::is_dns_label(word)))
            .or_else(|| kinds.find(|kind| !names::is_dns_label(&kind.to_ascii_lowercase())))
    }

    /// What it says about the resource type `name`: its own entry, else that of a matching pattern.
    pub fn of(&self, name: &str) -> TypeMapping {
        let by_pattern = || self.resources.iter().find(|(pattern, _)| WildMatch::new(pattern).matches(name));
        self.resources
            .get_key_value(name)
            .or_else(by_pattern)
            .map(|(_, found)| found.clone())
            .unwrap_or_default()
    }
}

impl Refusal {
    /// The first of `arguments` that one of `rules` refuses, and why.
    pub fn find<'a>(rules: &'a [Self], arguments: &JsonMap) -> Option<(&'a String, &'a str)> {
        rules.iter().find_map(|rule| {
            let text = |name: &String| arguments.get(name).and_then(Json::as_str);
            let name = rule
                .arguments
                .iter()
                .find(|name| text(name).is_some_and(|text| rule.matching.is_match(text)))?;
            Some((name, rule.because.as_str()))
        })
    }
}

impl Text {
    /// The text for `values` and `settings`; `None` if it is empty or needs a value that is not set.
    pub fn render(&self, values: &JsonMap, settings: &JsonMap) -> Option<String> {
        let mut context: JsonMap = values
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        context.insert("settings".to_owned(), settings.clone().into());
        JINJA.render_str(&self.0, minijinja::value::Serde(&context)).ok().filter(|text| !text.is_empty())
    }
}

impl TryFrom<String> for Text {
    type Error = minijinja::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        bounds::check_template(&text)?;
        JINJA.template_from_str(&text)?;
        Ok(Self(text))
    }
}

fn regex<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Regex, D::Error> {
    Regex::new(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(json: Json) -> JsonMap {
        JsonMap::deserialize(json).unwrap()
    }

    #[test]
    fn every_shipped_mapping_parses() {
        for provider in ["aws", "azurerm", "postgresql", "random", "vault"] {
            assert!(!Mapping::parse(Mapping::shipped(provider)).unwrap().resources.is_empty());
        }
    }

    #[test]
    fn a_mistake_in_a_mapping_is_named_with_its_line() {
        for (yaml, expected) in [
            ("resources:\n  a:\n    logn: []", "logn"),
            ("resources:\n  a:\n    id: '{{ name'", "syntax error"),
        ] {
            let problem = Mapping::parse(yaml).unwrap_err().to_string();
            assert!(problem.contains(expected) && problem.contains("line 3"), "{problem}");
        }
    }

    #[test]
    fn an_empty_mapping_and_a_name_that_kubernetes_would_refuse_are_refused() {
        for (yaml, expected) in [
            ("# nothing\n", "is empty"),
            ("resources: {a: {kind: Login.}}", "'Login.' cannot be"),
            ("resources: {a: {plural: ../x}}", "'../x' cannot be"),
            ("version: V1", "'V1' cannot be"),
        ] {
            assert!(Mapping::parse(yaml).is_err_and(|problem| problem.cause.contains(expected)), "{yaml}");
        }
        assert!(Mapping::parse("{}").is_ok());
    }

    #[test]
    fn values_stay_text_and_a_missing_one_gives_nothing() {
        let text = Text::try_from("{{ settings.host }}/{{ name }}".to_owned()).unwrap();
        let settings = object(json!({"host": "h"}));
        assert_eq!(text.render(&object(json!({"name": "<{{ 1 }}\n"})), &settings).unwrap(), "h/<{{ 1 }}\n");
        assert_eq!(text.render(&object(json!({"name": null})), &settings), None);
    }

    #[test]
    fn a_value_stays_one_json_text() {
        let text = Text::try_from("[{{ name | json }}]".to_owned()).unwrap();
        let render = |values| text.render(&object(values), &JsonMap::new());
        assert_eq!(render(json!({"name": "a\",\"b"})).unwrap(), r#"["a\",\"b"]"#);
        assert_eq!(render(json!({})), None);
    }

    #[test]
    fn passwords_that_postgresql_would_not_store_as_given_are_refused() {
        let rules = Mapping::parse(Mapping::shipped("postgresql")).unwrap().of("postgresql_role").refuse;
        let is_refused =
            |password: &str| Refusal::find(&rules, &object(json!({"password": password}))).is_some();
        let md5 = format!("md5{}", "0".repeat(32));
        assert!([r"a\b", "NuLL", "SCRAM-SHA-256$4096:x", &md5, "a\0b"].into_iter().all(is_refused));
        assert!(!["it's \"é\"", "nullable", "md5sum", "a b\n"].into_iter().any(is_refused));
    }
}
