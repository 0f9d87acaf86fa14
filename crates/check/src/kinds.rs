//! The kinds that have a schema. Each is worked out when its first object asks for it.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use marline_api::{
    Json,
    catalog::{Catalog, ManagedType},
    provider,
    resource::{Resource, Scope},
    rule::{self, Installed, Paths},
    templated_secret,
};
use marline_manifest::Document;
use marline_refs::Kind;
use marline_validate::{Crd, is_crd};
use serde::Deserialize;
use serde_json::json;

use crate::{Finding, source, template};

#[derive(Default)]
pub struct Kinds {
    definitions: HashMap<Kind, Definition>,
    pub scopes: Installed,
}

/// All that is known of one kind.
#[derive(Default)]
pub struct Definition {
    /// A CRD among the inputs, which goes before any other.
    pub given: Option<Document>,
    pub served: Option<Served>,
    rule: Option<rule::Spec>,
    crd: OnceLock<Option<Result<Crd, marline_validate::Problem>>>,
    paths: OnceLock<Paths>,
}

/// What a kind is to Marline.
pub enum Served {
    Source,
    Template,
    Provider,
    Rule,
    Config(Arc<Catalog>, Resource),
    Managed(Arc<Catalog>, Arc<ManagedType>, Scope),
}

/// The group and kind of an object, and its version.
pub fn kind_of(object: &Json) -> (Kind, &str) {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    (Kind::new(group, object["kind"].as_str().unwrap_or_default()), version)
}

impl Kinds {
    /// Marline's own kinds, those of `catalogs`, and those that CRDs and rules among `documents` speak of.
    pub fn new(documents: &mut [Document], catalogs: &[Arc<Catalog>]) -> Self {
        let mut kinds = Self::default();
        kinds.serve(&Resource::secrets(), Served::Source);
        kinds.serve(&Resource::config_maps(), Served::Source);
        kinds.serve(&templated_secret::resource(), Served::Template);
        kinds.serve(&provider::resource(), Served::Provider);
        kinds.serve(&rule::resource(), Served::Rule);
        for catalog in catalogs {
            for config in &catalog.configs {
                kinds.serve(config, Served::Config(catalog.clone(), config.clone()));
            }
            for (ty, scope) in catalog.types.iter().flat_map(|ty| Scope::BOTH.map(|scope| (ty, scope))) {
                kinds.serve(ty.resource(scope), Served::Managed(catalog.clone(), ty.clone(), scope));
            }
        }
        for document in documents {
            if is_crd(&document.value) {
                kinds.define(document);
            } else if document.kind() == "ReferenceRule"
                && kind_of(&document.value).0 == rule::resource().kind
                && let Ok(rule) = rule::Spec::deserialize(&document.value["spec"])
            {
                kinds.definitions.entry(rule.target.clone()).or_default().rule = Some(rule.clone());
            }
        }
        kinds
    }

    pub fn get(&self, kind: &Kind) -> Option<&Definition> {
        self.definitions.get(kind)
    }

    /// The CRDs among the inputs that an object has needed, and that could not be read.
    pub fn faults(&self) -> impl Iterator<Item = Finding> {
        self.definitions.values().filter_map(|Definition { given, crd, .. }| {
            let (given, problem) = (given.as_ref()?, crd.get()?.as_ref()?.as_ref().err()?);
            Some(Finding::of_schema(given, problem.clone()).about(Resource::crds().kind.id("", given.name())))
        })
    }

    /// The kinds of `group` that have a schema.
    pub fn within<'a>(&'a self, group: &'a str) -> impl Iterator<Item = &'a str> {
        let kinds = self.scopes.range(Kind::new(group, "")..).map(|(kind, _)| kind);
        kinds.take_while(move |kind| *kind.group == *group).map(|kind| &*kind.name)
    }

    fn serve(&mut self, resource: &Resource, served: Served) {
        self.scopes.insert(resource.kind.clone(), resource.scope);
        self.definitions.entry(resource.kind.clone()).or_default().served = Some(served);
    }

    /// Takes the `spec` of a CRD, which can be most of the input, and leaves the rest of the document.
    fn define(&mut self, crd: &mut Document) {
        let Some(spec) = crd.value.get_mut("spec").map(Json::take) else { return };
        let (Some(group), Some(kind)) = (spec["group"].as_str(), spec["names"]["kind"].as_str()) else {
            return;
        };
        let kind = Kind::new(group, kind);
        self.scopes.insert(
            kind.clone(),
            if spec["scope"] == "Cluster" { Scope::Cluster } else { Scope::Namespaced },
        );
        let mut given = crd.clone();
        given.value["spec"] = spec;
        self.definitions.entry(kind).or_default().given = Some(given);
    }
}

impl Definition {
    /// The CRD of `kind`, unless only a rule speaks of it.
    pub fn crd(&self, kind: &Kind) -> Option<&Result<Crd, marline_validate::Problem>> {
        let crd = self.crd.get_or_init(|| match &self.given {
            Some(given) => Some(Crd::parse(&given.value)),
            None => Some(Crd::parse(&self.served.as_ref()?.crd(kind)?)),
        });
        crd.as_ref()
    }

    pub fn has_rule(&self) -> bool {
        self.rule.is_some()
    }

    /// Where the objects of another controller's `kind` have references.
    pub fn paths(&self, kind: &Kind) -> &Paths {
        self.paths.get_or_init(|| {
            let rule = self.rule.clone().or_else(|| rule::Spec::deserialize(json!({"target": kind})).ok());
            rule.map(|rule| rule.paths(self.given.as_ref().map(|crd| &crd.value))).unwrap_or_default()
        })
    }
}

impl Served {
    fn crd(&self, kind: &Kind) -> Option<Json> {
        match self {
            Self::Source => Some(source::crd(kind)),
            Self::Template => template::crd(kind),
            Self::Provider | Self::Rule => marline_schema::builtin_crd(kind),
            Self::Config(catalog, resource) => Some(marline_schema::provider_crd(catalog, resource)),
            Self::Managed(catalog, ty, scope) => {
                Some(marline_schema::provider_crd(catalog, ty.resource(*scope)))
            }
        }
    }
}
