//! The servers for Terraform providers, driven by the real providers where that is quick.

mod azurerm;
mod moto;
mod vault;

use anyhow::{Context, Result};
use marline_testkit::programs::plugin_dir;
use marline_tfplugin::{Instance, Plugin, ProviderSchema, ResourceType, find};
use serde_json::Value;

/// A configured provider.
struct Provider {
    plugin: Plugin,
    schema: ProviderSchema,
}

impl Provider {
    async fn start(
        (name, version): (&str, &str),
        resources: &[&str],
        env: &[(String, String)],
        settings: &Value,
    ) -> Result<Self> {
        let binary = find(plugin_dir(), &format!("hashicorp/{name}"), version)?;
        let plugin = Plugin::launch(binary, name, env).await?;
        let schema = plugin.schema(|resource| resources.contains(&resource)).await?;
        plugin.configure(&schema.provider, &schema.provider.block.conform(settings)?).await?;
        Ok(Self { plugin, schema })
    }

    fn resource(&self, name: &str) -> ResourceType<'_> {
        self.schema.resource(name).expect("the resource was asked for")
    }

    async fn import(&self, resource: &str, id: &str) -> Result<Option<Instance>> {
        Ok(self.plugin.import(self.resource(resource), id).await?)
    }

    /// Creates or updates a resource.
    async fn write(&self, resource: &str, prior: Option<&Instance>, config: Value) -> Result<Instance> {
        let resource = self.resource(resource);
        let config = resource.schema.block.conform(&config)?;
        self.plugin.validate(resource, &config).await?;
        let plan = self.plugin.plan(resource, prior, Some(&config)).await?;
        let applied = self.plugin.apply(resource, &plan).await;
        applied.error.map_or(Ok(()), Err)?;
        applied.instance.context("the provider returned no state")
    }

    async fn destroy(&self, resource: &str, prior: &Instance) -> Result<()> {
        let resource = self.resource(resource);
        let plan = self.plugin.plan(resource, Some(prior), None).await?;
        Ok(self.plugin.apply(resource, &plan).await.error.map_or(Ok(()), Err)?)
    }
}
