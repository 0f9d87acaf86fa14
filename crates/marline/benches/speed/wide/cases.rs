//! The inputs.

use std::collections::BTreeMap;

use marline_api::Json;
use serde_json::json;

use crate::{
    Setup,
    keepers::MARLINE,
    lab::{NAMESPACE, namespace, object, placed, secret},
    roles::{self, API, config, provider},
    table::Target,
};

/// Objects of one kind that are created, changed and deleted together.
pub struct Case {
    pub title: String,
    /// How many times, after a warm-up if more than once.
    pub rounds: usize,
    /// None where a bare client has nothing comparable to do.
    pub floor: Option<Target>,
    pub manifests: Box<dyn Fn(&Version) -> Manifests>,
}

pub struct Version {
    /// A name that no other round has.
    pub name: String,
    /// The generation that the objects get: 1 or 2.
    pub edition: usize,
    pub password: String,
}

#[derive(Default)]
pub struct Manifests {
    /// What must be there first. If there are outputs, the first is the Secret [`Version::source`].
    pub inputs: Vec<Json>,
    pub objects: Vec<Json>,
    /// Values of each object's output, which is named like it; empty if it has none.
    pub output: BTreeMap<String, String>,
}

impl Version {
    pub fn source(&self) -> String {
        format!("{}-source", self.name)
    }

    fn secret(&self) -> Json {
        secret(&self.source(), &self.password)
    }

    fn names(&self, count: usize) -> impl Iterator<Item = String> {
        (0..count).map(|n| format!("{}-{n}", self.name))
    }

    /// One template that joins the edition and the `(secret, key, value)` of each group under a key of its own.
    fn template(&self, inputs: Vec<Json>, groups: Vec<Vec<[String; 3]>>, is_jinja: bool) -> Manifests {
        let (mut spec, mut output) = (json!({}), BTreeMap::new());
        for (n, group) in groups.into_iter().enumerate() {
            let [mut text, mut rendered] = [(); 2].map(|()| format!("{}:", self.edition));
            for [secret, key, value] in group {
                if is_jinja {
                    let alias = secret.replace('-', "_");
                    spec["sources"][&alias] = json!({"secret": secret});
                    text += &format!("{{{{ {alias}.{key} }}}}");
                } else {
                    text += &format!("$({secret} > {key})");
                }
                rendered += &value;
            }
            spec[if is_jinja { "render" } else { "data" }][format!("key{n}")] = text.into();
            output.insert(format!("key{n}"), rendered);
        }
        Manifests {
            inputs,
            objects: vec![object(MARLINE.api_version, MARLINE.kind, &self.name, spec)],
            output,
        }
    }

    fn password_part(&self) -> [String; 3] {
        [self.source(), "password".into(), self.password.clone()]
    }
}

fn case(
    title: impl Into<String>,
    rounds: usize,
    floor: Target,
    manifests: impl Fn(&Version) -> Manifests + 'static,
) -> Case {
    Case { title: title.into(), rounds, floor: Some(floor), manifests: Box::new(manifests) }
}

pub fn templates(setup: &Setup) -> Vec<Case> {
    let (bytes, count) = (setup.size(500) << 10, setup.size(200));
    let mut cases = vec![small_template()];
    for (language, is_jinja) in [("", false), (" in Jinja", true)] {
        let large = move |version: &Version| {
            let (mut source, value) = (version.secret(), "x".repeat(bytes));
            source["stringData"]["large"] = value.as_str().into();
            let parts = vec![version.password_part(), [version.source(), "large".into(), value]];
            version.template(vec![source], vec![parts], is_jinja)
        };
        let keys = move |version: &Version| {
            let mut source = version.secret();
            let group = |n| {
                source["stringData"][format!("k{n}")] = format!("value {n}").into();
                vec![version.password_part(), [version.source(), format!("k{n}"), format!("value {n}")]]
            };
            let groups = (0..count).map(group).collect();
            version.template(vec![source], groups, is_jinja)
        };
        cases.extend([
            case(
                format!("A template{language} with a value of {} KiB", bytes >> 10),
                3,
                Target::Within(3.0),
                large,
            ),
            case(format!("A template{language} with {count} keys"), 3, Target::Within(3.0), keys),
            many_sources(count, language, is_jinja),
        ]);
    }
    cases.push(across_namespaces(setup.size(1000)));
    cases
}

fn small_template() -> Case {
    let manifests = |version: &Version| {
        version.template(vec![version.secret()], vec![vec![version.password_part()]], false)
    };
    case("A small template", 5, Target::Within(3.0), manifests)
}

fn many_sources(count: usize, language: &str, is_jinja: bool) -> Case {
    case(format!("A template{language} with {count} sources"), 3, Target::Within(3.0), move |version| {
        let (mut inputs, mut parts) = (vec![version.secret()], vec![version.password_part()]);
        for name in version.names(count - 1) {
            inputs.push(secret(&name, "fixed"));
            parts.push([name, "password".into(), "fixed".into()]);
        }
        version.template(inputs, vec![parts], is_jinja)
    })
}

fn across_namespaces(count: usize) -> Case {
    let manifests = move |version: &Version| {
        let mut source = version.secret();
        source["metadata"]["annotations"] =
            json!({"marline.dev/allow-namespaces": format!("{}-*", version.name)});
        let text = format!("{}:$({NAMESPACE} > {} > password)", version.edition, version.source());
        let template = |name: String| {
            placed(object(MARLINE.api_version, MARLINE.kind, &name, json!({"data": {"key": text}})), &name)
        };
        Manifests {
            inputs: [source].into_iter().chain(version.names(count).map(|name| namespace(&name))).collect(),
            objects: version.names(count).map(template).collect(),
            output: [("key".into(), format!("{}:{}", version.edition, version.password))].into(),
        }
    };
    case(format!("A template in each of {count} namespaces"), 1, Target::Within(1.5), manifests)
}

pub fn postgres(setup: &Setup) -> Vec<Case> {
    let count = setup.size(100);
    let configs = |count| {
        move |version: &Version| {
            let one = |name: String| {
                let mut config = config(API, &name, "postgres");
                config["spec"]["config"] = json!({"connectTimeout": 10 + version.edition});
                config
            };
            Manifests { objects: version.names(count).map(one).collect(), ..Manifests::default() }
        }
    };
    let with_own_configs = move |version: &Version| {
        let mut manifests = roles_of(version, count);
        for (role, name) in manifests.objects.iter_mut().zip(version.names(count)) {
            role["spec"]["providerConfigRef"] = json!({"kind": "ClusterProviderConfig", "name": name});
            manifests.inputs.push(config(API, &name, "postgres"));
        }
        manifests
    };
    vec![
        case("One ProviderConfig", 3, Target::None, configs(1)),
        case(format!("{count} ProviderConfigs"), 1, Target::None, configs(count)),
        role(),
        managed(API, "Database", |version| json!({"connectionLimit": 10 + version.edition})),
        case(format!("{count} Roles"), 1, Target::None, move |version| roles_of(version, count)),
        case(format!("{count} Roles, each with its own ProviderConfig"), 1, Target::None, with_own_configs),
    ]
}

fn role() -> Case {
    case("One Role", 3, Target::None, |version| roles_of(version, 1))
}

fn roles_of(version: &Version, count: usize) -> Manifests {
    let mut spec = roles::spec(&version.source());
    spec["forProvider"]["connectionLimit"] = (10 + version.edition).into();
    logins(version, count, API, "Role", &spec)
}

/// Their connection Secrets get a password only once the outside has confirmed it.
fn logins(version: &Version, count: usize, api_version: &str, kind: &str, spec: &Json) -> Manifests {
    let login = |name: String| {
        let mut login = object(api_version, kind, &name, spec.clone());
        login["spec"]["writeConnectionSecretToRef"] = json!({"name": name});
        login
    };
    Manifests {
        inputs: vec![version.secret()],
        objects: version.names(count).map(login).collect(),
        output: [("password".into(), version.password.clone())].into(),
    }
}

fn managed(api_version: &'static str, kind: &'static str, arguments: fn(&Version) -> Json) -> Case {
    case(format!("One {kind}"), 3, Target::None, move |version| {
        let resource = object(api_version, kind, &version.name, json!({"forProvider": arguments(version)}));
        Manifests { objects: vec![resource], ..Manifests::default() }
    })
}

pub fn kafka() -> Vec<Case> {
    let user = |version: &Version| {
        let mechanisms = &["SCRAM-SHA-512", "SCRAM-SHA-256"][..version.edition];
        let reference = json!({"name": version.source(), "key": "password"});
        let spec = json!({"forProvider": {"mechanisms": mechanisms, "passwordSecretRef": reference}});
        logins(version, 1, "user.kafka.m.crossplane.io/v1alpha1", "User", &spec)
    };
    vec![
        managed(
            "topic.kafka.m.crossplane.io/v1alpha1",
            "Topic",
            |version| json!({"partitions": version.edition, "replicationFactor": 1}),
        ),
        managed("acl.kafka.m.crossplane.io/v1alpha1", "AccessControlList", |version| {
            json!({
                "resourcePrincipal": format!("User:{}", version.name),
                "resourceHost": "*",
                "resourcePermissionType": "Allow",
                "resourceOperation": "Read",
                "resourceType": "Topic",
                "resourcePatternTypeFilter": "Literal",
                "resourceName": format!("orders-{}", version.edition),
            })
        }),
        case("One User", 3, Target::None, user),
    ]
}

pub fn administration() -> Vec<Case> {
    let alone = |title, manifest: fn(&Version) -> Json| {
        let manifests =
            move |version: &Version| Manifests { objects: vec![manifest(version)], ..Manifests::default() };
        Case { floor: None, ..case(title, 3, Target::None, manifests) }
    };
    vec![
        alone("One ReferenceRule", |version| {
            let spec = json!({"target": {"group": "networking.k8s.io", "kind": "Ingress"}, "protect": version.edition > 1});
            placed(object("marline.dev/v1alpha1", "ReferenceRule", &version.name, spec), "")
        }),
        alone("One Provider", |version| {
            provider(&version.name, &["postgresql_role", "postgresql_schema"][..version.edition])
        }),
    ]
}

pub fn distant(setup: &Setup) -> Vec<Case> {
    let count = setup.size(200);
    let one_namespace = move |version: &Version| {
        let mut manifests =
            version.template(vec![version.secret()], vec![vec![version.password_part()]], false);
        let spec = manifests.objects[0]["spec"].take();
        let template = |name: String| object(MARLINE.api_version, MARLINE.kind, &name, spec.clone());
        Manifests { objects: version.names(count).map(template).collect(), ..manifests }
    };
    let sources = many_sources(count, "", false);
    vec![
        small_template(),
        sources,
        case(format!("{count} templates"), 1, Target::Within(1.5), one_namespace),
        role(),
    ]
}
