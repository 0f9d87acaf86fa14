//! The same resources, declared once and managed twice: by `tofu` and by Marline.

use std::{collections::BTreeMap, fs};

use marline_api::{JsonMap, form};
use marline_testkit::{Handle, Scratch, programs};

use super::*;

/// What stands for `SIDE` in arguments, so that each has resources of its own.
pub const SIDES: [&str; 2] = ["tofu", "marline"];

pub struct Twins {
    space: Space,
    plugin: Plugin,
    api: String,
    folder: Scratch,
    /// The one resource of each type, as last declared.
    declared: BTreeMap<String, Json>,
    /// For each write-only argument, its last value and how many it has had.
    versions: BTreeMap<String, (Json, u32)>,
}

/// Marks a value that Marline takes from a Secret: a text, or a map of texts.
pub fn secret(value: impl Into<Json>) -> Json {
    json!({"secret": value.into()})
}

impl Twins {
    pub async fn new(space: &Space, plugin: Plugin, types: &[&str]) -> Self {
        let (api, folder) = (plugin.serve(space, types).await, Scratch::new().unwrap());
        let Plugin { name, version, settings, .. } = &plugin;
        let source = json!({"source": format!("registry.terraform.io/hashicorp/{name}"), "version": version});
        let settings =
            json!({"terraform": {"required_providers": {*name: source}}, "provider": {*name: settings}});
        fs::write(folder.join("provider.tf.json"), settings.to_string()).unwrap();
        let (declared, versions) = Default::default();
        let twins = Self { space: space.clone(), plugin, api, folder, declared, versions };
        // With this flag it asks no registry.
        twins.tofu(&["init", &format!("-plugin-dir={}", programs::plugin_dir().display())]).await.unwrap();
        twins
    }

    /// Has both bring about `resources`, which are arguments by type, and returns once both say that they have.
    pub async fn apply(&mut self, resources: &Json) {
        self.apply_with_tofu(resources).await.unwrap();
        for object in self.apply_with_marline(resources).await {
            synced(&object).await;
        }
    }

    /// As [`Self::apply`], where both must report `cause` for the resource of the type `failing`.
    pub async fn fail(&mut self, resources: &Json, failing: &str, cause: &str) {
        let error = self.apply_with_tofu(resources).await.unwrap_err();
        assert!(error.split_whitespace().collect::<Vec<_>>().join(" ").contains(cause), "{error}");
        self.apply_with_marline(resources).await;
        self.object(failing).says("Synced", "ReconcileError", cause).await;
    }

    /// What `look` finds outside. It has to be the same on both sides.
    pub async fn outside(&self, look: impl AsyncFn(&str) -> Json) -> Json {
        let mut found = Vec::new();
        for side in SIDES {
            found.push(rename(&look(side).await, side, "SIDE"));
        }
        assert_eq!(found[0], found[1], "tofu's and Marline's differ");
        found.swap_remove(0)
    }

    /// An attribute that both have to report alike.
    pub async fn attribute(&self, type_name: &str, name: &str) -> Json {
        let state: Json =
            serde_json::from_slice(&fs::read(self.folder.join("terraform.tfstate")).unwrap()).unwrap();
        let resource = state["resources"].as_array().unwrap().iter().find(|it| it["type"] == type_name);
        let reported = self.object(type_name).get().await["status"]["atProvider"][camel(name)].take();
        assert_eq!(resource.unwrap()["instances"][0]["attributes"][name], reported);
        reported
    }

    async fn apply_with_tofu(&mut self, resources: &Json) -> Result<(), String> {
        let mut configuration = json!({});
        for (type_name, arguments) in resources.as_object().unwrap() {
            configuration["resource"][type_name]["it"] = self.for_tofu(rename(arguments, "SIDE", "tofu"));
        }
        fs::write(self.folder.join("main.tf.json"), configuration.to_string()).unwrap();
        self.tofu(&["apply", "-auto-approve"]).await
    }

    /// Raises the version of each write-only value that has changed, as tofu's users have to.
    fn for_tofu(&mut self, arguments: Json) -> Json {
        let Json::Object(arguments) = arguments else { return arguments };
        let mut converted = json!({});
        for (name, value) in arguments {
            let value = value.get("secret").cloned().unwrap_or_else(|| self.for_tofu(value));
            if name.ends_with("_wo") {
                let (last, count) = self.versions.entry(name.clone()).or_default();
                if *last != value {
                    (*last, *count) = (value.clone(), *count + 1);
                }
                let word = if self.plugin.name == "kubernetes" { "revision" } else { "version" };
                converted[format!("{name}_{word}")] = (*count).into();
            }
            converted[name] = value;
        }
        converted
    }

    async fn apply_with_marline(&mut self, resources: &Json) -> Vec<Handle> {
        for type_name in self.declared.keys().filter(|type_name| resources[type_name].is_null()) {
            self.object(type_name).delete().await;
            self.object(type_name).gone().await;
        }
        let mut objects = Vec::new();
        for (type_name, arguments) in resources.as_object().unwrap() {
            let (spec, secrets) = for_marline(&rename(arguments, "SIDE", "marline"));
            let stamp = self.object(type_name).get().await["status"]["stamp"].take();
            for (name, data) in &secrets {
                let metadata = json!({"name": name});
                let secret =
                    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data});
                self.space.apply(secret).await;
            }
            let metadata = json!({"name": "it", "annotations": {"marline.dev/allow-replace": "true"}});
            let spec = json!({"forProvider": spec});
            let object = self.space.make_with(&self.api, &kind(type_name), metadata, spec).await;
            if self.declared.get(type_name).is_some_and(|former| for_marline(former).1 != secrets) {
                object.until("has confirmed the secret", |it| it["status"]["stamp"] != stamp).await;
            }
            objects.push(object);
        }
        self.declared = serde_json::from_value(rename(resources, "SIDE", "marline")).unwrap();
        objects
    }

    fn object(&self, type_name: &str) -> Handle {
        self.space.handle(&self.api, &kind(type_name), "it")
    }

    async fn tofu(&self, args: &[&str]) -> Result<(), String> {
        let output = programs::tofu(&self.folder, args).envs(self.plugin.env.clone()).output().await.unwrap();
        if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
    }
}

/// The `forProvider` for `arguments`, and the data of the Secrets that it refers to, by their names.
fn for_marline(arguments: &Json) -> (Json, JsonMap) {
    let Json::Object(arguments) = arguments else { return (arguments.clone(), JsonMap::new()) };
    let (mut spec, mut secrets) = (json!({}), JsonMap::new());
    for (argument, value) in arguments {
        let (field, name) = (camel(argument), argument.replace('_', "-"));
        let (reference, data) = match &value["secret"] {
            Json::Null => {
                let (value, inner) = for_marline(value);
                spec[field] = value;
                secrets.extend(inner);
                continue;
            }
            Json::String(text) => (json!({"name": name, "key": "k"}), json!({"k": text})),
            data => (json!({"name": name}), data.clone()),
        };
        spec[field + "SecretRef"] = reference;
        secrets.insert(name, data);
    }
    (spec, secrets)
}

fn camel(name: &str) -> String {
    form::Field::new(name, form::Type::Any).name
}

fn kind(type_name: &str) -> String {
    camel(&format!("x_{}", type_name.split_once('_').unwrap().1)).split_off(1)
}

fn rename(json: &Json, from: &str, to: &str) -> Json {
    serde_json::from_str(&json.to_string().replace(from, to)).unwrap()
}
