//! The floor for a password: the provider's own calls, to a warm process.

use anyhow::{Context, Result};
use marline_testkit::{Postgres, programs};
use marline_tfplugin::{Instance, Plugin, ProviderSchema};
use serde_json::json;

use crate::roles::{SOURCE, VERSION};

const TYPE: &str = "postgresql_role";

/// A provider process that keeps one role.
pub struct Calls {
    plugin: Plugin,
    schema: ProviderSchema,
    role: Option<Instance>,
}

impl Calls {
    pub async fn start(postgres: &Postgres) -> Result<Self> {
        let binary = marline_tfplugin::find(programs::plugin_dir(), SOURCE, VERSION)?;
        let plugin = Plugin::launch(binary, "postgresql", &[]).await?;
        let schema = plugin.schema(|name| name == TYPE).await?;
        plugin.configure(&schema.provider, &schema.provider.block.conform(&postgres.credentials())?).await?;
        Ok(Self { plugin, schema, role: None })
    }

    /// Reads, plans and applies. Without the read, an update would revoke memberships granted since the last.
    pub async fn set(&mut self, name: &str, password: &str) -> Result<()> {
        let resource = self.schema.resource(TYPE).context("the provider has no roles")?;
        let config =
            resource.schema.block.conform(&json!({"name": name, "login": true, "password": password}))?;
        if let Some(role) = &self.role {
            self.role = self.plugin.read(resource, role).await?;
        }
        let plan = self.plugin.plan(resource, self.role.as_ref(), Some(&config)).await?;
        let applied = self.plugin.apply(resource, &plan).await;
        self.role = applied.instance;
        applied.error.map_or(Ok(()), |error| Err(error.into()))
    }
}
