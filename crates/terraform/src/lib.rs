//! The driver for Terraform and OpenTofu providers. Their binaries run unmodified, one process for each
//! config, and their schemas become kinds. Nothing here knows any particular provider.

mod connection;
mod environment;
mod fault;
mod home;
mod limits;
mod package;
mod plan;
mod secrets;
mod state;
mod write_only;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use marline_api::{
    Json,
    catalog::{Catalog, Offer},
    config::{Settings, Trust},
    mapping::Mapping,
    provider,
    status::{Problem, Reason},
};
use marline_cty::Value;
use marline_managed::{
    Driver,
    driver::{Connection, Fault, FaultClass},
};
use marline_tfplugin::{Error, Plugin, ProviderSchema};

pub use crate::package::Pin;
use crate::{connection::Process, environment::environment, home::Home, state::Notes};

/// One version of one provider.
pub struct Terraform {
    /// The kinds that it gives.
    pub catalog: Arc<Catalog>,
    /// The package that it came from, if it was downloaded.
    pub pin: Option<Pin>,
    binary: PathBuf,
    schema: Arc<ProviderSchema>,
}

impl Terraform {
    /// The variables of the provider's process for a config of that `trust`. Of two with one name, the later counts.
    pub fn environment(&self, trust: Trust) -> Vec<(String, String)> {
        environment(&self.catalog.provider, &self.catalog.mapping, trust)
    }

    /// Finds or downloads the provider, and asks it for the schemas of the types that are wanted. A
    /// download must match `pinned`, what an earlier one gave.
    pub async fn load(
        plugin_dir: &Path,
        spec: provider::Spec,
        mapping: Mapping,
        pinned: Option<&Pin>,
    ) -> Result<Self, Problem> {
        let (binary, pin) = package::obtain(plugin_dir, &spec, pinned).await?;
        let failed = |error| Reason::ReconcileError.because(fault::from(error, FaultClass::Failed).message);
        let (_home, plugin) = launch(&binary, &spec, &mapping, Trust::Administrator).await.map_err(failed)?;
        let mut schema = plugin.schema(|name| spec.wants(name)).await.map_err(failed)?;
        schema.identity_versions = plugin.identity_versions().await.map_err(failed)?;
        let all_types = std::mem::take(&mut schema.resource_names);
        spec.check_resources(&all_types)?;
        mapping.check_deletion(&all_types)?;
        let offers = schema.resources.iter().map(|(name, schema)| Offer {
            name: name.clone(),
            description: schema.block.description.clone(),
            fields: marline_schema::fields(&schema.block),
        });
        let catalog = Catalog::new(
            spec,
            mapping,
            marline_schema::fields(&schema.provider.block),
            offers.collect(),
            &all_types,
        );
        catalog.check_names()?;
        Ok(Self { catalog: Arc::new(catalog), pin, binary, schema: Arc::new(schema) })
    }

    fn config(&self, settings: &Settings) -> Result<Value, Error> {
        Ok(self.schema.provider.block.conform(&settings.values.clone().into())?)
    }
}

#[async_trait]
impl Driver for Terraform {
    fn check(&self, settings: &Settings) -> Result<(), Fault> {
        self.config(settings).map(drop).map_err(|error| fault::from(error, FaultClass::Invalid))
    }

    fn public_notes(&self, notes: &Json) -> Json {
        Notes::parse(notes).map_or(Json::Null, |notes| serde_json::json!(notes.public()))
    }

    async fn connect(&self, settings: &Settings) -> Result<Box<dyn Connection>, Fault> {
        let Catalog { provider, mapping, .. } = &*self.catalog;
        let connect = async {
            let config = self.config(settings)?;
            let (home, plugin) = launch(&self.binary, provider, mapping, settings.trust).await?;
            if !self.schema.schema_optional {
                plugin.schema(|_| false).await?;
            }
            plugin.configure(&self.schema.provider, &config).await?;
            Ok(Process { plugin, _home: home, schema: self.schema.clone(), catalog: self.catalog.clone() })
        };
        Ok(Box::new(connect.await.map_err(|error| fault::from(error, FaultClass::Failed))?))
    }
}

/// Starts the provider in a home of its own, which has to outlive it.
async fn launch(
    binary: &Path,
    spec: &provider::Spec,
    mapping: &Mapping,
    trust: Trust,
) -> Result<(Home, Plugin), Error> {
    let home = Home::new().map_err(|cause| Error::Launch { binary: binary.to_owned(), cause })?;
    let mut variables = home.variables();
    variables.extend(environment(spec, mapping, trust));
    Ok((home, Plugin::launch(binary, &spec.provider_type(), &variables).await?))
}
