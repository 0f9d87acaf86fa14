//! The kinds that one provider gives: its schema joined with its mapping.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use heck::{ToLowerCamelCase, ToUpperCamelCase};
use marline_refs::{Id, Kind};
use sha2::{Digest, Sha256};

use crate::{
    JsonMap,
    form::{self, Field, Input, Secrecy, Target, Type},
    mapping::{Mapping, TypeMapping},
    provider,
    resource::{Resource, Scope},
    status::{Problem, Reason},
};

/// The longest kind: with `List` appended it must still fit in 63 characters.
const KIND_LIMIT: usize = 59;

/// The kinds of one provider.
#[derive(Debug)]
pub struct Catalog {
    /// What the Provider asks for.
    pub provider: provider::Spec,
    /// The provider's mapping.
    pub mapping: Mapping,
    /// The provider's own settings.
    pub settings: Vec<Field>,
    /// The cluster-scoped ProviderConfig, the namespaced one, and ClusterProviderConfig.
    pub configs: [Resource; 3],
    /// The resource types that are served.
    pub types: Vec<Arc<ManagedType>>,
    /// The provider's kinds, served or not, that are named as the list of another would be.
    named_as_lists: HashSet<Kind>,
}

/// One resource type, served as a kind in each scope.
#[derive(Debug)]
pub struct ManagedType {
    /// The driver's name for it.
    pub name: String,
    /// What `kubectl explain` shows.
    pub description: String,
    /// Its arguments and attributes.
    pub fields: Vec<Field>,
    /// What the mapping says about it.
    pub mapping: TypeMapping,
    /// Its kind in each scope, in the order of [`Scope::BOTH`].
    pub resources: [Resource; 2],
    /// The argument that names it, if that has a default.
    pub name_argument: Option<String>,
}

/// A resource type as a driver describes it.
pub struct Offer {
    /// The driver's name for it.
    pub name: String,
    /// The driver's documentation.
    pub description: String,
    /// Its arguments and attributes.
    pub fields: Vec<Field>,
}

impl Catalog {
    /// Joins what a driver offers with what the Provider and its mapping say. Names avoid those of
    /// `all_types`, so that they do not depend on which are served.
    pub fn new(
        provider: provider::Spec,
        mapping: Mapping,
        settings: Vec<Field>,
        offers: Vec<Offer>,
        all_types: &[String],
    ) -> Self {
        let naming = Naming::new(&provider, &mapping, all_types);
        let config = |group, kind, scope| naming.resource(&naming.group(group), kind, scope);
        let configs = [
            config(Scope::Cluster, "ProviderConfig", Scope::Cluster),
            config(Scope::Namespaced, "ProviderConfig", Scope::Namespaced),
            config(Scope::Namespaced, "ClusterProviderConfig", Scope::Cluster),
        ];
        let types: Vec<_> =
            offers.into_iter().map(|offer| Arc::new(ManagedType::new(offer, &naming))).collect();
        let lists =
            all_types.iter().filter(|name| name.ends_with("_list")).flat_map(|name| naming.resources(name));
        let kinds =
            lists.chain(types.iter().flat_map(|ty| ty.resources.clone())).map(|resource| resource.kind);
        let named_as_lists = kinds.filter(|kind| kind.name.ends_with("List")).collect();
        Self { provider, mapping, settings, configs, types, named_as_lists }
    }

    /// The kind of a list of `resource`. The API server refuses one that is also a kind of objects.
    pub fn list_kind(&self, resource: &Resource) -> String {
        let usual = format!("{}List", resource.kind.name);
        match self.named_as_lists.contains(&Kind::new(&resource.kind.group, &usual)) {
            true => format!("{}Items", resource.kind.name),
            false => usual,
        }
    }

    /// Fails if two of its kinds have a name in common. The API server would never serve the second.
    pub fn check_names(&self) -> Result<(), Problem> {
        let configs = self.configs.iter().map(|resource| (&*resource.kind.name, resource));
        let types =
            self.types.iter().flat_map(|ty| ty.resources.iter().map(|resource| (&*ty.name, resource)));
        let mut owners = HashMap::new();
        for (owner, resource) in configs.chain(types) {
            let Resource { kind, plural, singular, .. } = resource;
            for name in [kind.name.to_string(), self.list_kind(resource), plural.clone(), singular.clone()] {
                if let Some(other) =
                    owners.insert((&kind.group, name.clone()), owner).filter(|it| *it != owner)
                {
                    let cause = format!(
                        "{other} and {owner} would both be called '{name}' in {}; leave one out, or give it \
                         another kind or plural in a mapping",
                        kind.group
                    );
                    return Err(Reason::InvalidInput.because(cause).at("spec.resources"));
                }
            }
        }
        Ok(())
    }

    /// The catalog with the configs alone, which takes no driver to know.
    pub fn of_configs(provider: provider::Spec, mapping: Mapping) -> Self {
        Self::new(provider, mapping, Vec::new(), Vec::new(), &[])
    }

    /// The `kubectl get` category of its kinds.
    pub fn category(&self) -> String {
        self.mapping.category.clone().unwrap_or_else(|| self.provider.provider_type())
    }

    /// The kinds of config that resources of `scope` can name.
    pub fn configs_for(&self, scope: Scope) -> &[Resource] {
        if scope == Scope::Cluster { &self.configs[..1] } else { &self.configs[1..] }
    }

    /// The config that a resource in `namespace` means by `kind` and `name`.
    pub fn config(&self, namespace: &str, kind: Option<&str>, name: &str) -> Id {
        let [legacy, namespaced, cluster] = &self.configs;
        match kind {
            _ if namespace.is_empty() => legacy.kind.id("", name),
            Some("ProviderConfig") => namespaced.kind.id(namespace, name),
            _ => cluster.kind.id("", name),
        }
    }

    /// Every kind that it serves.
    pub fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.configs.iter().chain(self.types.iter().flat_map(|ty| &ty.resources))
    }
}

impl ManagedType {
    fn new(Offer { name, description, mut fields }: Offer, naming: &Naming) -> Self {
        let mapping = naming.mapping.of(&name);
        // A mapping serves many versions of a provider, so it may name fields that this one lacks.
        let mut edit = |path: &str, edit: &dyn Fn(&mut Field)| form::find_mut(&mut fields, path).map(edit);
        for path in &mapping.secret {
            edit(path, &|field| field.secrecy = Secrecy::Secret);
        }
        for path in &mapping.read_only {
            edit(path, &|field| field.input = Input::None);
        }
        for (path, reference) in &mapping.references {
            let value = reference.value.as_ref().map(|attribute| attribute.to_lower_camel_case());
            let target = Target { resources: naming.resources(&reference.to), value };
            edit(path, &|field| field.target = Some(Box::new(target.clone())));
        }
        let name_argument = mapping.name_argument.as_deref().unwrap_or("name");
        let name_argument = form::find_mut(&mut fields, name_argument)
            .filter(|field| matches!(field.ty, Type::String) && field.secrecy == Secrecy::Public)
            .filter(|field| field.input == Input::Required || mapping.id.is_some())
            .map(|field| {
                if field.input == Input::Required {
                    field.input = Input::Optional;
                }
                field.argument.clone()
            });
        Self { resources: naming.resources(&name), name, description, fields, mapping, name_argument }
    }

    /// Its kind in `scope`.
    pub fn resource(&self, scope: Scope) -> &Resource {
        &self.resources[scope as usize]
    }

    /// The kinds that its references lead to.
    pub fn targets(&self) -> Vec<&Resource> {
        let (mut targets, mut pending) = (Vec::new(), Vec::from_iter(&self.fields));
        while let Some(field) = pending.pop() {
            targets.extend(field.target.iter().flat_map(|target| &target.resources));
            pending.extend(field.ty.fields());
        }
        targets
    }

    /// The API versions that are served in `scope`, the stored one first.
    pub fn versions(&self, scope: Scope) -> &[String] {
        match &self.mapping.cluster_versions[..] {
            versions @ [_, ..] if scope == Scope::Cluster => versions,
            _ => std::slice::from_ref(&self.resource(scope).version),
        }
    }

    /// The name that `external_name` gives to the resource, if the one says anything about the other.
    pub fn name_from(&self, external_name: &str) -> Option<String> {
        if external_name.is_empty() {
            return None;
        }
        let context = JsonMap::from_iter([("external_name".to_owned(), external_name.into())]);
        match &self.mapping.name {
            Some(name) => name.render(&context, &JsonMap::new()),
            None => self.mapping.id.is_some().then(|| external_name.to_owned()),
        }
    }

    /// The external name of a resource with these attributes.
    pub fn external_name(&self, attributes: &JsonMap, settings: &JsonMap) -> Option<String> {
        if let Some(text) = &self.mapping.external_name {
            return text.render(attributes, settings);
        }
        let attribute = self.name_argument.as_deref().filter(|_| self.mapping.id.is_some()).unwrap_or("id");
        let is_public = self.fields.iter().any(|field| field.argument == attribute && !field.has_secret());
        attributes.get(attribute)?.as_str().filter(|_| is_public).map(str::to_owned)
    }
}

struct Naming<'a> {
    root: String,
    mapping: &'a Mapping,
    /// The plurals of the types that are singular nouns.
    plurals: HashSet<String>,
}

impl<'a> Naming<'a> {
    fn new(provider: &provider::Spec, mapping: &'a Mapping, all_types: &[String]) -> Self {
        let plurals = all_types
            .iter()
            .map(|name| Resource::new("", &kind_of(name), Scope::Cluster))
            .filter(|resource| resource.plural != resource.singular)
            .map(|resource| resource.plural)
            .collect();
        let root = provider.group.as_ref().or(mapping.group.as_ref()).cloned();
        Self {
            root: root.unwrap_or_else(|| format!("{}.marline.dev", provider.provider_type())),
            mapping,
            plurals,
        }
    }

    fn group(&self, scope: Scope) -> String {
        match scope {
            Scope::Cluster => self.root.clone(),
            Scope::Namespaced => self.root.replacen('.', ".m.", 1),
        }
    }

    fn resource(&self, group: &str, kind: &str, scope: Scope) -> Resource {
        Resource::new(
            &format!("{group}/{}", self.mapping.version.as_deref().unwrap_or("v1alpha1")),
            kind,
            scope,
        )
    }

    fn resources(&self, type_name: &str) -> [Resource; 2] {
        let TypeMapping { group, kind, plural, cluster_versions, .. } = self.mapping.of(type_name);
        let kind = kind.unwrap_or_else(|| kind_of(type_name));
        let prefix = group.map(|group| group + ".").unwrap_or_default();
        Scope::BOTH.map(|scope| {
            let resource = self.resource(&format!("{prefix}{}", self.group(scope)), &kind, scope);
            let stored = cluster_versions.first().filter(|_| scope == Scope::Cluster).cloned();
            // Of `Tag` and `Tags` only one can be `tags`, and the API server would serve only the first.
            let evasive =
                self.plurals.contains(&resource.singular).then(|| format!("{}es", resource.singular));
            Resource {
                version: stored.unwrap_or(resource.version),
                plural: plural.clone().or(evasive.clone()).unwrap_or(resource.plural),
                singular: evasive.unwrap_or(resource.singular),
                ..resource
            }
        })
    }
}

/// `postgresql_grant_role` is `GrantRole`. A name that is too long ends in a digest of the whole.
fn kind_of(type_name: &str) -> String {
    let own = type_name.split_once('_').map(|(_, own)| own);
    let kind =
        own.filter(|own| own.starts_with(char::is_alphabetic)).unwrap_or(type_name).to_upper_camel_case();
    if kind.len() <= KIND_LIMIT {
        return kind;
    }
    let digest = Sha256::digest(type_name);
    format!("{}{:02X}{:02X}", &kind[..kind.floor_char_boundary(KIND_LIMIT - 4)], digest[0], digest[1])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn catalog(source: &str, types: &[&str]) -> Catalog {
        let provider = provider::Spec::new(source, "1.0.0", Vec::new());
        let mapping = Mapping::parse(Mapping::shipped(&provider.provider_type())).unwrap();
        let offer =
            |name: &&str| Offer { name: name.to_string(), description: String::new(), fields: Vec::new() };
        Catalog::new(
            provider,
            mapping,
            Vec::new(),
            types.iter().map(offer).collect(),
            &Vec::from_iter(types.iter().map(|name| name.to_string())),
        )
    }

    fn names(source: &str, r#type: &str) -> [String; 2] {
        let resources = catalog(source, &[r#type]).types[0].resources.clone();
        resources.map(|resource| format!("{} {}", resource.api_version(), resource.kind.name))
    }

    #[test]
    fn kinds_are_named_after_the_type_unless_the_mapping_knows_better() {
        assert_eq!(
            names("cyrilgdn/postgresql", "postgresql_grant_role"),
            ["postgresql.marline.dev/v1alpha1 GrantRole", "postgresql.m.marline.dev/v1alpha1 GrantRole"]
        );
        assert_eq!(
            names("hashicorp/azurerm", "azurerm_key_vault"),
            ["keyvault.azure.upbound.io/v1beta2 Vault", "keyvault.azure.m.upbound.io/v1beta1 Vault"]
        );
    }

    #[test]
    fn long_kinds_are_cut_and_stay_distinct() {
        let [a, b] = ["a", "b"].map(|end| kind_of(&format!("x_{}{end}", "long_".repeat(20))));
        assert!(a.len() == KIND_LIMIT && a != b);
    }

    #[test]
    fn a_type_and_its_list_keep_their_kinds_and_any_other_clash_is_named() {
        let both = catalog("x/x", &["x_rule", "x_rule_list"]);
        let kinds = both.types.iter().map(|ty| &ty.resources[0]);
        let kinds = kinds.map(|resource| format!("{} {}", resource.kind.name, both.list_kind(resource)));
        assert!(kinds.eq(["Rule RuleItems", "RuleList RuleListList"]) && both.check_names().is_ok());

        for (types, cause) in [
            (["x_ip_set", "x_ipset"], "x_ip_set and x_ipset would both be called 'ipsets' in x.marline.dev"),
            (["x_a", "x_provider_config"], "ProviderConfig and x_provider_config would both be called"),
        ] {
            let problem = catalog("x/x", &types).check_names().unwrap_err().to_string();
            assert!(problem.contains(cause), "{problem}");
        }
    }

    #[test]
    fn a_type_and_its_plural_get_different_names() {
        let types = catalog("x/x", &["x_tag", "x_tags", "x_settings"]).types;
        let names = types.iter().map(|ty| format!("{} {}", ty.resources[0].singular, ty.resources[0].plural));
        assert!(names.eq(["tag tags", "tagses tagses", "settings settings"]));
    }
}
