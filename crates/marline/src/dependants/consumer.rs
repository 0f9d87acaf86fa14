//! From the JSON of each sort of consumer to its edges and its own account of itself.

use marline_api::{
    Json,
    config::NAMED_SECRETS,
    confirmation::{CONFIRMED, CONFIRMS},
    managed::{self, reference::Resolved},
    meta::{Meta, Partial},
    resource::{Resource, Scope},
    rule::{self, Installed, Paths},
    status::{Condition, READY, SYNCED},
    templated_secret, workload,
};
use marline_kong::KongKind;
use marline_refs::{Id, Input, Kind, Stamp};
use marline_runtime::Object;
use serde::Deserialize;
use serde_json::json;

use super::rollout;

/// Something that depends on a Secret, directly or not.
pub struct Consumer {
    pub id: Id,
    pub reads: Vec<Input>,
    pub writes: Option<Id>,
    /// The configs, resources and plugins that it works through. No secret value comes this way.
    pub uses: Vec<Id>,
    /// The condition that says how its last reconcile went, if that was of its present spec.
    pub condition: Option<Condition>,
    pub role: Role,
}

pub enum Role {
    Template(Box<templated_secret::Spec>),
    Managed(Managed),
    Config,
    /// Something that runs pods. It is restarted if it has opted in, or has a stamp for another reason.
    Pods {
        has_opted_in: bool,
        stamp: Option<Stamp>,
        unfinished_rollout: Option<String>,
    },
    Kong(marline_kong::Object),
    /// Another controller's object under a ReferenceRule.
    Other,
}

pub struct Managed {
    /// Its place on the API server.
    pub path: String,
    pub confirmed: Option<Stamp>,
    pub confirms: Vec<Input>,
    /// What `initProvider` reads.
    initial: Vec<Input>,
    pub is_paused: bool,
    /// Whether a new value is sent outside at all.
    pub updates: bool,
}

/// How to read the objects of one kind.
pub enum Reader {
    Template,
    /// With the kinds of config that there are.
    Managed(Paths, Vec<Resource>),
    Config(Paths),
    Pods,
    Kong(KongKind),
    Other(Paths),
}

impl Reader {
    /// For one of the kinds that Providers serve, among which are `configs`.
    pub fn of_provider(kind: &Kind, configs: &[Resource]) -> Self {
        let any_rule =
            rule::Spec::deserialize(json!({"target": kind})).expect("a target is all that a rule needs");
        let paths = any_rule.paths(None);
        if configs.iter().any(|config| config.kind == *kind) {
            return Self::Config(paths);
        }
        let is_own =
            |config: &&Resource| format!(".{}", kind.group).ends_with(&format!(".{}", config.kind.group));
        let mut configs: Vec<Resource> = configs.iter().filter(is_own).cloned().collect();
        configs.sort_by_key(|config| std::cmp::Reverse(config.kind.group.len()));
        Self::Managed(paths, configs)
    }

    pub fn read(&self, resource: &Resource, json: &[u8]) -> Option<Consumer> {
        match self {
            Self::Template => {
                let object = Object::<templated_secret::Spec>::parse(resource, json)?;
                let (condition, id, spec) = (condition(&object, READY), object.id, object.spec.ok()?);
                let reads =
                    spec.references(&id).into_iter().map(|it| input(&it.source, it.key.as_deref())).collect();
                let writes = Some(spec.target(&id));
                Some(Consumer { reads, writes, condition, ..Consumer::new(id, Role::Template(spec.into())) })
            }
            Self::Managed(paths, configs) => managed(resource, json, paths, configs),
            Self::Config(paths) => {
                let object = Object::<Json>::parse(resource, json)?;
                let mut reads = secrets(paths, &object.id, &json!({"spec": object.spec.as_ref().ok()}));
                let named: Vec<Id> = object.status.get(NAMED_SECRETS).unwrap_or_default();
                reads.extend(named.iter().map(|secret| input(secret, None)));
                Some(Consumer {
                    reads,
                    condition: condition(&object, READY),
                    ..Consumer::new(object.id, Role::Config)
                })
            }
            Self::Pods => pods(resource, json),
            Self::Kong(kind) => {
                let (id, _, object) = whole(resource, json)?;
                let object = marline_kong::Object::parse(*kind, &id.namespace, &object);
                let (mut reads, mut uses) = (Vec::new(), Vec::new());
                for marline_kong::Reference { targets, key, .. } in object.references() {
                    match &targets[..] {
                        [secret] if secret.is_secret() => reads.push(input(secret, key.as_deref())),
                        _ => uses.extend(targets),
                    }
                }
                Some(Consumer { reads, uses, ..Consumer::new(id, Role::Kong(object)) })
            }
            Self::Other(paths) => {
                let (id, _, object) = whole(resource, json)?;
                Some(Consumer { reads: secrets(paths, &id, &object), ..Consumer::new(id, Role::Other) })
            }
        }
    }
}

impl Consumer {
    fn new(id: Id, role: Role) -> Self {
        Self { id, reads: Vec::new(), writes: None, uses: Vec::new(), condition: None, role }
    }

    /// The keys whose later values it never takes.
    pub fn read_at_creation(&self) -> &[Input] {
        match &self.role {
            Role::Managed(managed) => &managed.initial,
            _ => &[],
        }
    }

    /// The keys whose other readers wait for it.
    pub fn confirms(&self) -> &[Input] {
        match &self.role {
            Role::Managed(managed) => &managed.confirms,
            _ => &[],
        }
    }
}

fn managed(resource: &Resource, json: &[u8], paths: &Paths, configs: &[Resource]) -> Option<Consumer> {
    let object = Object::<Json>::parse(resource, json)?;
    let (id, status, written) = (&object.id, &object.status, object.spec.as_ref().ok()?);
    let spec = managed::Spec::deserialize(written).ok()?;
    let policies = spec.policies(&object.meta);

    let reference = &written["providerConfigRef"];
    let config = configs
        .iter()
        .find(|config| *config.kind.name == *reference["kind"].as_str().unwrap_or("ProviderConfig"));
    let config = config.zip(reference["name"].as_str()).map(|(config, name)| {
        config.kind.id(if config.scope == Scope::Cluster { "" } else { &id.namespace }, name)
    });
    let role = Role::Managed(Managed {
        path: resource.path(id),
        confirmed: status.get(CONFIRMED),
        confirms: status.get(CONFIRMS).unwrap_or_default(),
        initial: secrets(paths, id, &json!({"spec": {"forProvider": spec.init_provider}})),
        is_paused: policies.is_none(),
        updates: policies.is_none_or(|policies| policies.update) && !object.meta.is_deleting(),
    });
    Some(Consumer {
        reads: secrets(paths, id, &json!({"spec": {"forProvider": spec.for_provider}})),
        writes: spec.connection_secret(id),
        uses: config.into_iter().chain(Resolved::all_in(status).into_iter().map(|it| it.target)).collect(),
        condition: condition(&object, SYNCED),
        ..Consumer::new(id.clone(), role)
    })
}

fn pods(resource: &Resource, json: &[u8]) -> Option<Consumer> {
    let (id, meta, object) = whole(resource, json)?;
    let is_workload = workload::resources().contains(resource);
    // What made it stands for it.
    if !is_workload && meta.controller().is_some() {
        return None;
    }
    let templates = ["/spec/jobTemplate/spec/template/spec", "/spec/template/spec", "/spec"];
    let pod = templates.iter().find_map(|pointer| object.pointer(pointer))?;
    let mut reads: Vec<Input> = workload::uses(&id.namespace, pod).into_iter().map(|it| it.input).collect();
    let stamp =
        meta.stamp().filter(|_| is_workload && workload::is_annotated(&meta, &object["spec"]["template"]));
    // Reloader's annotations can name sources that the pod does not.
    let stamped = stamp
        .iter()
        .flat_map(Stamp::inputs)
        .filter(|input| reads.iter().all(|read| read.source != input.source));
    reads.extend(stamped.cloned().collect::<Vec<_>>());
    let (has_opted_in, unfinished_rollout) = (
        is_workload && workload::has_opted_in(&meta, &object["spec"]["template"]),
        rollout::unfinished(&id.kind.name, &object),
    );
    Some(Consumer { reads, ..Consumer::new(id, Role::Pods { has_opted_in, stamp, unfinished_rollout }) })
}

fn whole(resource: &Resource, json: &[u8]) -> Option<(Id, Meta, Json)> {
    let object: Json = serde_json::from_slice(json).ok()?;
    let meta = Partial::deserialize(&object).ok()?.metadata;
    Some((resource.kind.id(&meta.namespace, &meta.name), meta, object))
}

fn condition<S>(object: &Object<S>, r#type: &str) -> Option<Condition> {
    object
        .status
        .condition(r#type)
        .filter(|_| object.status.observed_generation == object.meta.generation)
        .cloned()
}

fn secrets(paths: &Paths, owner: &Id, object: &Json) -> Vec<Input> {
    let references = paths.references(owner, object, &Installed::new()).into_iter();
    let references = references.filter(|it| it.target.is_secret() && it.check().is_ok());
    references.map(|it| input(&it.target, it.key.as_deref())).collect()
}

fn input(source: &Id, key: Option<&str>) -> Input {
    Input::new(source, key.unwrap_or(Input::ALL))
}
