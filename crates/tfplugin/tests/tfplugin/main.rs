//! The client against real providers.

mod failures;
mod find;
mod lifecycle;
mod postgresql;
mod process;
mod schemas;

use marline_cty::Value;
use marline_testkit::programs::plugin_dir;
use marline_tfplugin::{Diagnostic, Error, Instance, Plan, Plugin, ProviderSchema, ResourceType, find};
use serde_json::{Value as Json, json};

const RANDOM: (&str, &str) = ("random", "3.9.0");
const TLS: (&str, &str) = ("tls", "4.3.0");
const HELM: (&str, &str) = ("helm", "3.1.2");
const POSTGRESQL: (&str, &str) = ("postgresql", "1.26.0");

async fn launch((name, version): (&str, &str), env: &[(String, String)]) -> Plugin {
    let binary = find(plugin_dir(), &format!("hashicorp/{name}"), version).unwrap();
    Plugin::launch(binary, name, env).await.unwrap()
}

/// A running provider, and the one resource type under test.
struct Subject {
    plugin: Plugin,
    schema: ProviderSchema,
    name: &'static str,
}

impl Subject {
    async fn unconfigured(provider: (&str, &str), name: &'static str) -> Self {
        let plugin = launch(provider, &[]).await;
        let schema = plugin.schema(|candidate| candidate == name).await.unwrap();
        Self { plugin, schema, name }
    }

    async fn new(provider: (&str, &str), name: &'static str) -> Self {
        let subject = Self::unconfigured(provider, name).await;
        subject.configure(json!({})).await.unwrap();
        subject
    }

    async fn configure(&self, json: Json) -> Result<(), Error> {
        let schema = &self.schema.provider;
        self.plugin.configure(schema, &schema.block.conform(&json).unwrap()).await
    }

    fn resource(&self) -> ResourceType<'_> {
        self.schema.resource(self.name).unwrap()
    }

    async fn validate(&self, json: Json) -> Result<Value, Error> {
        let config = self.resource().schema.block.conform(&json).unwrap();
        self.plugin.validate(self.resource(), &config).await.map(|()| config)
    }

    async fn plan(&self, prior: Option<&Instance>, json: Json) -> Plan {
        let config = self.validate(json).await.unwrap();
        self.plugin.plan(self.resource(), prior, Some(&config)).await.unwrap()
    }

    async fn apply(&self, plan: &Plan) -> Option<Instance> {
        let applied = self.plugin.apply(self.resource(), plan).await;
        assert!(applied.error.is_none(), "{applied:?}");
        applied.instance
    }

    async fn create(&self, json: Json) -> Instance {
        self.apply(&self.plan(None, json).await).await.unwrap()
    }

    fn changed(&self, prior: &Instance, plan: &Plan) -> Vec<String> {
        self.resource().schema.block.changed(&prior.value, &plan.planned)
    }
}

#[track_caller]
fn only_diagnostic(error: Error) -> Diagnostic {
    match error {
        Error::Diagnostics(mut diagnostics) if diagnostics.len() == 1 => diagnostics.remove(0),
        other => panic!("expected one diagnostic, got {other:?}"),
    }
}
