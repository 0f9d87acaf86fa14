//! The objects that a user applies, and the Secrets that must come of them. No I/O.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use marline_api::workload::RELOAD;

use self::Scenario::*;
use crate::{
    kafka::{ACLS, TOPICS, USERS},
    kong_sync::KONG,
    lab::*,
    workloads::{manifest, reading},
};

/// In every secret value, so that a leak can be searched for.
pub const MARKER: &str = "Zq9marker7Xw";
/// The API of another controller's kind `App`, for which a ReferenceRule nudges and protects.
pub const APPS: &str = "apps.example.io/v1";
/// The name of the user's Secret, and of its key.
pub const PASSWORD: &str = "password";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scenario {
    /// A TemplatedSecret in the original syntax, whose output each revision renames.
    Substitution,
    /// One that needs a worker process, and whose output each revision gives another type.
    Jinja,
    Workload,
    Rule,
    /// A PostgreSQL role, and a template and a Deployment that have to wait for it.
    Role,
    /// A role with a config of its own, which is deleted first, after its credentials.
    Config,
    Topic,
    Acl,
    /// A Kafka user, whose connection Secret each revision renames.
    User,
    Provider,
    /// A global KongClusterPlugin. A gateway has one of each name, so a round has one of these.
    Kong,
}

/// What the user has last asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Intent {
    pub exists: bool,
    /// The number of the Secret's value.
    pub value: u32,
    pub revision: u32,
    pub is_broken: bool,
}

impl Intent {
    pub fn password(self) -> String {
        format!("{MARKER}{}", self.value)
    }
}

impl Scenario {
    pub const ALL: [Self; 11] =
        [Substitution, Jinja, Workload, Rule, Role, Config, Topic, Acl, User, Provider, Kong];

    pub fn has_role(self) -> bool {
        matches!(self, Role | Config)
    }

    /// Whether deleting the namespace takes its objects along.
    pub fn is_namespaced(self) -> bool {
        !matches!(self, Provider | Kong)
    }

    /// About how many writes an edit leads to, so that a random fault tends to strike.
    pub fn usual_writes(self) -> usize {
        match self {
            Workload | Rule => 1,
            Substitution | Jinja | Provider => 2,
            Topic | Acl => 3,
            Role | Config | User => 5,
            Kong => 8,
        }
    }

    /// Its objects, in the order in which they are applied and deleted. Their outside resources are called
    /// `name`, as is their namespace.
    pub fn manifests(self, name: &str, intent: Intent, postgres: &Json) -> Vec<Json> {
        let Intent { revision, is_broken, .. } = intent;
        let or_missing = |right| if is_broken { "missing" } else { right };
        let key = or_missing(PASSWORD);
        let reference = json!({"name": PASSWORD, "key": key});
        let object = |api: &str, kind: &str, spec: Json| json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec});
        let login = |api, kind, arguments: Json| {
            object(
                api,
                kind,
                json!({"forProvider": arguments, "writeConnectionSecretToRef": {"name": self.connection(intent)}}),
            )
        };
        let role = |key| {
            let password = json!({"name": PASSWORD, "key": key});
            login(
                PG,
                "Role",
                json!({"login": true, "connectionLimit": revision + 1, "passwordSecretRef": password}),
            )
        };
        let template = |output: &str, key| {
            let text = format!("{revision}:$({PASSWORD} > {key})");
            object(
                TEMPLATES,
                "TemplatedSecret",
                json!({"template": {"metadata": {"name": output}}, "data": {"k": text}}),
            )
        };
        let workload = |kind, secrets: &[&str]| {
            let mut pod = reading(secrets);
            pod["containers"][0]["image"] = format!("app:{revision}").into();
            manifest(kind, name, json!({RELOAD: "true"}), pod)
        };
        match self {
            Substitution => vec![template(&format!("out{revision}"), key)],
            Jinja => {
                let spec = json!({
                    "template": {"metadata": {"name": "out"}, "type": format!("example.io/r{revision}")},
                    "sources": {"s": {"secret": PASSWORD}},
                    "render": {"k": format!("{revision}:{{{{ s.{key} | replace(' ', '') }}}}")},
                });
                vec![object(TEMPLATES, "TemplatedSecret", spec)]
            }
            Workload => ["Deployment", "StatefulSet", "DaemonSet"].map(|kind| workload(kind, &[key])).into(),
            Rule => vec![object(
                APPS,
                "App",
                json!({"passwordSecretRef": reference, "note": revision.to_string()}),
            )],
            Role => {
                vec![
                    role(key),
                    template("dsn", PASSWORD),
                    workload("Deployment", &["dsn", "connection", PASSWORD]),
                ]
            }
            Config => {
                let data = json!({"json": postgres.to_string()});
                let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
                let credentials =
                    json!({"source": "Secret", "secretRef": {"name": name, "key": or_missing("json")}});
                let spec = json!({"credentials": credentials, "config": {"connectTimeout": 60 + revision}});
                let mut role = role(PASSWORD);
                role["spec"]["providerConfigRef"] = json!({"kind": "ProviderConfig", "name": name});
                vec![secret, object(PG, "ProviderConfig", spec), role]
            }
            Topic => {
                let retention = if is_broken { "soon".to_owned() } else { retention(intent) };
                let arguments =
                    json!({"partitions": 1, "replicationFactor": 1, "config": {"retention.ms": retention}});
                vec![object(TOPICS, "Topic", json!({"forProvider": arguments}))]
            }
            Acl => {
                let binding = json!({
                    "resourceName": revision.to_string(),
                    "resourceType": "Topic",
                    "resourcePrincipal": format!("User:{name}"),
                    "resourceHost": "*",
                    "resourceOperation": "Read",
                    "resourcePermissionType": "Allow",
                    "resourcePatternTypeFilter": "Literal",
                });
                let config = json!({"kind": "ClusterProviderConfig", "name": or_missing("default")});
                vec![object(
                    ACLS,
                    "AccessControlList",
                    json!({"forProvider": binding, "providerConfigRef": config}),
                )]
            }
            User => {
                let mechanisms = &["SCRAM-SHA-512", "SCRAM-SHA-256"][..=revision as usize % 2];
                vec![login(USERS, "User", json!({"mechanisms": mechanisms, "passwordSecretRef": reference}))]
            }
            Provider => {
                let spec = json!({
                    "source": "hashicorp/random",
                    "version": "3.9.0",
                    "group": format!("{name}.example.io"),
                    "resources": [format!("random_{}", or_missing("pet"))],
                    "env": [{"name": "REVISION", "value": revision.to_string()}],
                });
                vec![object("marline.dev/v1alpha1", "Provider", spec)]
            }
            Kong => {
                let text =
                    json!({"cookie_name": revision.to_string(), "secret": format!("$({PASSWORD} > {key})")});
                let plugin = json!({
                    "apiVersion": KONG,
                    "kind": "KongClusterPlugin",
                    "metadata": {"name": name, "labels": {"global": "true"}},
                    "plugin": "session",
                    "configFrom": {"secretKeyRef": {"namespace": name, "name": "config", "key": "json"}},
                });
                let spec =
                    json!({"template": {"metadata": {"name": "config"}}, "data": {"json": text.to_string()}});
                vec![plugin, object(TEMPLATES, "TemplatedSecret", spec)]
            }
        }
    }

    fn connection(self, intent: Intent) -> String {
        if self == User { format!("connection{}", intent.revision) } else { "connection".to_owned() }
    }

    /// A fresh render: the name of each output, and its one value that matters.
    pub fn outputs(self, intent: Intent) -> BTreeMap<String, String> {
        let rendered = |name: &str| (name.to_owned(), format!("{}:{}", intent.revision, intent.password()));
        let connection = (self.connection(intent), intent.password());
        match self {
            Substitution => [rendered(&format!("out{}", intent.revision))].into(),
            Jinja => [rendered("out")].into(),
            Role => [rendered("dsn"), connection].into(),
            Config | User => [connection].into(),
            // The gateway shows what is in it.
            Kong => [("config".to_owned(), String::new())].into(),
            Workload | Rule | Topic | Acl | Provider => [].into(),
        }
    }
}

/// The `retention.ms` of the topic.
pub fn retention(intent: Intent) -> String {
    (1_000_000 + intent.revision).to_string()
}

/// The value that matters in the `data` of an output, or of a patch to one. It is empty if the patch removes it.
pub fn value_in(data: &Json) -> Option<String> {
    let encoded = data.get("k").or(data.get(PASSWORD))?.as_str().unwrap_or_default();
    Some(String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).unwrap_or_default()).into_owned())
}
