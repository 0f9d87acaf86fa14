//! Works out which kinds to watch, and what to look for in each, from the rules and the CRDs.

use std::{collections::HashMap, sync::Arc};

use marline_api::{
    Json,
    resource::{Resource, Scope},
    rule::{Installed, Paths, Role, Spec},
    status::{Problem, Reason},
};
use marline_kong::KongKind;
use marline_refs::{Id, Kind};
use marline_runtime::{ApiError, Object, Runtime, View};

use crate::kong;

/// All that is done with the objects of one kind. When it changes, the kind is read again.
#[derive(PartialEq)]
pub struct Plan {
    pub resource: Resource,
    pub rules: Vec<Rule>,
    /// The paths of those rules, each once.
    pub paths: Vec<Paths>,
    /// What the kind is to Kong, if that is installed.
    pub kong: Option<KongKind>,
    /// The kinds that its references may lead to.
    pub installed: Installed,
    /// Whether other objects depend on those of this kind.
    pub is_target: bool,
}

/// A rule whose kind is installed.
#[derive(PartialEq)]
pub struct Rule {
    pub id: Id,
    pub spec: Spec,
    /// Its place in [`Plan::paths`].
    pub paths: usize,
    /// The kinds that the references of its objects lead to, Secret aside.
    pub related: Vec<(Role, Resource)>,
    /// What is wrong with one of its paths.
    pub problem: Option<Problem>,
}

#[derive(Default)]
pub struct Plans {
    pub kinds: HashMap<Kind, Plan>,
    /// The rules that are in no plan, and why.
    pub idle: HashMap<Id, Problem>,
}

/// Makes plans, and remembers enough to need no request while nothing changes.
pub struct Planner {
    runtime: Arc<Runtime>,
    defined: HashMap<Id, (Revision, Option<Resource>)>,
    discovered: HashMap<Kind, Result<Option<Resource>, ApiError>>,
    read: HashMap<Id, Read>,
}

/// The UID and generation of a CRD.
type Revision = (String, i64);

/// What a rule came to with one revision of its CRD.
struct Read {
    from: (Spec, Option<Revision>),
    paths: Paths,
    problem: Option<Problem>,
}

pub fn namespaces() -> Resource {
    Resource::new("v1", "Namespace", Scope::Cluster)
}

impl Plan {
    pub fn rule(&self, id: &Id) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.id == *id)
    }

    /// Whether `rule` needs the labels of namespaces.
    pub fn is_narrowed(&self, rule: &Rule) -> bool {
        self.resource.scope == Scope::Namespaced && !rule.spec.namespace_selector.is_empty()
    }
}

impl Plans {
    fn of(&mut self, resource: &Resource) -> &mut Plan {
        self.kinds.entry(resource.kind.clone()).or_insert_with(|| Plan {
            resource: resource.clone(),
            rules: Vec::new(),
            paths: Vec::new(),
            kong: None,
            installed: Installed::new(),
            is_target: false,
        })
    }
}

impl Planner {
    pub fn new(runtime: Arc<Runtime>) -> Self {
        Self { runtime, defined: HashMap::new(), discovered: HashMap::new(), read: HashMap::new() }
    }

    pub async fn plan(&mut self, rules: &[Arc<Object<Spec>>]) -> Result<Plans, ApiError> {
        let (mut plans, mut plugins) = (Plans::default(), Vec::new());
        for kind in kong::kinds(&self.runtime) {
            let resource = match kong::is_custom(kind) {
                true => self.defined(kind.resource()).await?,
                false => Some(kind.resource().clone()),
            };
            let Some(resource) = resource else { continue };
            let plan = plans.of(&resource);
            (plan.kong, plan.is_target) = (Some(kind), kind.is_plugin());
            plugins.extend(kind.is_plugin().then_some((Role::Plugin, resource)));
        }
        self.read.retain(|id, _| rules.iter().any(|rule| rule.id == *id));
        self.discovered
            .retain(|kind, _| rules.iter().flat_map(|rule| &rule.spec).any(|spec| spec.target == *kind));
        for object in rules {
            let Ok(spec) = &object.spec else { continue };
            match self.locate(spec).await? {
                Ok(resource) => self.add(&mut plans, &object.id, spec, &resource, &plugins).await?,
                Err(problem) => drop(plans.idle.insert(object.id.clone(), problem)),
            }
        }
        Ok(plans)
    }

    /// Asks again about the kinds that no CRD announces by name. A failure leaves the last answer.
    pub async fn rediscover(&mut self) {
        for (kind, answer) in &mut self.discovered {
            let fresh = self.runtime.client.discover(kind).await;
            if fresh.is_ok() || answer.is_err() {
                *answer = fresh;
            }
        }
    }

    async fn add(
        &mut self,
        plans: &mut Plans,
        id: &Id,
        spec: &Spec,
        resource: &Resource,
        plugins: &[(Role, Resource)],
    ) -> Result<(), ApiError> {
        let (paths, problem) = self.read(id, spec, resource).await?;
        let mut found = HashMap::new();
        for kind in paths.candidates() {
            found.extend(self.defined(&guess(kind)).await?.map(|resource| (kind, resource)));
        }
        let installed = found.iter().map(|(kind, resource)| ((*kind).clone(), resource.scope)).collect();
        let related = paths.related(&installed).into_iter();
        let mut related: Vec<_> = related.map(|(role, kind)| (role, found[kind].clone())).collect();
        if plans.of(resource).kong.is_some_and(|kind| !kind.is_plugin()) {
            related.extend_from_slice(plugins);
        }
        related.iter().for_each(|(_, resource)| plans.of(resource).is_target = true);

        let plan = plans.of(resource);
        plan.installed.extend(installed);
        let paths = plan.paths.iter().position(|other| *other == paths).unwrap_or_else(|| {
            plan.paths.push(paths);
            plan.paths.len() - 1
        });
        let rule = Rule { id: id.clone(), spec: spec.clone(), paths, related, problem };
        let is_narrowed = plan.is_narrowed(&rule);
        plan.rules.push(rule);
        if is_narrowed {
            plans.of(&namespaces()).is_target = true;
        }
        Ok(())
    }

    /// Where the target of a rule lives, or why the rule has none.
    async fn locate(&mut self, spec: &Spec) -> Result<Result<Resource, Problem>, ApiError> {
        let kind = &spec.target;
        if let Some(problem) = spec.check(None).err().filter(|_| kind == Kind::secret()) {
            return Ok(Err(problem));
        }
        if let Some(resource) = self.defined(&guess(kind)).await? {
            return Ok(Ok(resource));
        }
        if !self.discovered.contains_key(kind) {
            self.discovered.insert(kind.clone(), self.runtime.client.discover(kind).await);
        }
        Ok(match self.discovered[kind].clone() {
            Ok(Some(resource)) => Ok(self.defined(&resource).await?.unwrap_or(resource)),
            Ok(None) => {
                let cause = format_args!("the API group '{}' has no kind {} yet", kind.group, kind.name);
                Err(Reason::SourceNotFound.because(cause).at("spec.target"))
            }
            Err(error) => Err(Reason::ReconcileError.because(error).at("spec.target")),
        })
    }

    /// The kind of `resource` as its CRD defines it, if there is one of that name.
    async fn defined(&mut self, resource: &Resource) -> Result<Option<Resource>, ApiError> {
        let (crd, Some(revision)) = (resource.crd(), self.revision(resource)) else { return Ok(None) };
        if self.defined.get(&crd).is_none_or(|(known, _)| *known != revision) {
            let defined = self.fetch(resource).await?.as_ref().and_then(Resource::of_crd);
            self.defined.insert(crd.clone(), (revision, defined));
        }
        Ok(self.defined[&crd].1.clone().filter(|defined| defined.kind == resource.kind))
    }

    /// The paths of the rule `id`, and what is wrong with them.
    async fn read(
        &mut self,
        id: &Id,
        spec: &Spec,
        target: &Resource,
    ) -> Result<(Paths, Option<Problem>), ApiError> {
        let from = (spec.clone(), self.revision(target));
        if self.read.get(id).is_none_or(|read| read.from != from) {
            let crd = if from.1.is_some() { self.fetch(target).await? } else { None };
            let (paths, problem) = (spec.paths(crd.as_ref()), spec.check(crd.as_ref()).err());
            self.read.insert(id.clone(), Read { from, paths, problem });
        }
        Ok((self.read[id].paths.clone(), self.read[id].problem.clone()))
    }

    fn revision(&self, resource: &Resource) -> Option<Revision> {
        self.runtime.crd(&resource.crd()).map(|crd| (crd.uid, crd.generation))
    }

    async fn fetch(&self, resource: &Resource) -> Result<Option<Json>, ApiError> {
        self.runtime.client.get(&Resource::crds().path(&resource.crd()), View::Whole).await
    }
}

/// `kind` with the regular plural, which gives the likely name of its CRD.
fn guess(kind: &Kind) -> Resource {
    Resource::new(&format!("{}/v1", kind.group), &kind.name, Scope::Cluster)
}
