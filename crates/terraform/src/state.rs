//! A provider's state, in the form that the reconciler stores.

use base64::{Engine, prelude::BASE64_STANDARD};
use marline_api::{Json, JsonMap};
use marline_managed::driver::Observed;
use marline_tfplugin::{Error, Instance, Plugin, ResourceType};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::limits;

/// What a provider needs besides the attributes.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notes {
    schema_version: i64,
    /// In base64, as is the identity.
    private: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    identity: Option<String>,
    /// The first release stored none.
    #[serde(skip_serializing_if = "Option::is_none")]
    identity_version: Option<i64>,
    /// The state as Terraform writes it, where plain JSON would lose a dynamic type or a number's digits.
    #[serde(skip_serializing_if = "Option::is_none")]
    exact: Option<String>,
    /// Whether `exact` has been left out, for the secrets that it may hold.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    lacks_exact: bool,
}

impl Notes {
    pub fn parse(notes: &Json) -> Result<Self, Error> {
        Self::deserialize(notes).map_err(|_| Error::Protocol("a state that cannot be read back"))
    }

    /// The part that holds no secret. Of the provider's own data, only the time limits are sure to hold none.
    pub fn public(&self) -> Self {
        Self {
            schema_version: self.schema_version,
            private: BASE64_STANDARD.encode(limits::copy(&self.private(), &[])),
            lacks_exact: self.lacks_exact || self.exact.is_some(),
            ..Self::default()
        }
    }

    pub fn private(&self) -> Vec<u8> {
        decode(&self.private)
    }

    /// The state JSON of `observed`, whose notes these are.
    fn state(&self, resource: ResourceType, observed: &Observed) -> String {
        if let Some(exact) = &self.exact {
            return exact.clone();
        }
        let (block, plain) = (&resource.schema.block, json!(observed.attributes));
        // A dynamic value then gets the type that it would have in a configuration.
        if self.lacks_exact
            && let Ok(exact) = block.conform(&plain).and_then(|it| block.ty().encode_state(&it))
        {
            return exact;
        }
        plain.to_string()
    }
}

pub fn observed(resource: ResourceType, instance: &Instance) -> Result<Observed, Error> {
    let (plain, exact) =
        (instance.value.to_plain_json(), resource.schema.block.ty().encode_state(&instance.value)?);
    let notes = Notes {
        schema_version: resource.schema.version,
        private: BASE64_STANDARD.encode(&instance.private),
        identity: instance.identity.as_ref().map(|identity| BASE64_STANDARD.encode(identity)),
        identity_version: resource.identity_version.filter(|_| instance.identity.is_some()),
        exact: (serde_json::from_str::<Json>(&exact).ok().as_ref() != Some(&plain)).then_some(exact),
        lacks_exact: false,
    };
    Ok(Observed { attributes: JsonMap::deserialize(plain).unwrap_or_default(), notes: json!(notes) })
}

/// The instance behind `observed`, which was read under the current schema.
pub fn instance(resource: ResourceType, observed: &Observed) -> Result<Instance, Error> {
    let notes = Notes::parse(&observed.notes)?;
    let value = resource.schema.block.ty().decode_state(notes.state(resource, observed).as_bytes())?;
    Ok(Instance { value, private: notes.private(), identity: notes.identity.as_deref().map(decode) })
}

/// The instance behind `known`, which any version of the provider may have read.
pub async fn upgraded(
    plugin: &Plugin,
    resource: ResourceType<'_>,
    known: &Observed,
) -> Result<Instance, Error> {
    let notes = Notes::parse(&known.notes)?;
    let value =
        plugin.upgrade(resource, notes.schema_version, notes.state(resource, known).as_bytes()).await?;
    let identity = match &notes.identity {
        Some(identity) => plugin.upgrade_identity(resource, notes.identity_version, decode(identity)).await?,
        None => None,
    };
    Ok(Instance { value, private: notes.private(), identity })
}

fn decode(text: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(text).unwrap_or_default()
}
