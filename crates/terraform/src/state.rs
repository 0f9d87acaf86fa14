//! A provider's state, in the form that the reconciler stores.

use base64::{Engine, prelude::BASE64_STANDARD};
use marline_api::{Json, JsonMap};
use marline_managed::driver::Observed;
use marline_tfplugin::{Error, Instance, ResourceType};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// What a provider needs besides the attributes.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notes {
    pub schema_version: i64,
    /// In base64, as is the identity.
    private: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    identity: Option<String>,
    /// The state as Terraform writes it, where plain JSON would lose a dynamic type or a number's digits.
    #[serde(skip_serializing_if = "Option::is_none")]
    exact: Option<String>,
}

impl Notes {
    pub fn of(observed: &Observed) -> Result<Self, Error> {
        Self::deserialize(&observed.notes).map_err(|_| Error::Protocol("a state that cannot be read back"))
    }

    /// The state JSON of `observed`, whose notes these are.
    pub fn state(&self, observed: &Observed) -> String {
        self.exact.clone().unwrap_or_else(|| json!(observed.attributes).to_string())
    }

    pub fn instance(&self, value: marline_cty::Value) -> Instance {
        let decode = |text: &String| BASE64_STANDARD.decode(text).unwrap_or_default();
        Instance { value, private: decode(&self.private), identity: self.identity.as_ref().map(decode) }
    }
}

pub fn observed(resource: ResourceType, instance: &Instance) -> Result<Observed, Error> {
    let (plain, exact) =
        (instance.value.to_plain_json(), resource.schema.block.ty().encode_state(&instance.value)?);
    let notes = Notes {
        schema_version: resource.schema.version,
        private: BASE64_STANDARD.encode(&instance.private),
        identity: instance.identity.as_ref().map(|identity| BASE64_STANDARD.encode(identity)),
        exact: (serde_json::from_str::<Json>(&exact).ok().as_ref() != Some(&plain)).then_some(exact),
    };
    Ok(Observed { attributes: JsonMap::deserialize(plain).unwrap_or_default(), notes: json!(notes) })
}

/// The instance behind `observed`, which was read under the current schema.
pub fn instance(resource: ResourceType, observed: &Observed) -> Result<Instance, Error> {
    let notes = Notes::of(observed)?;
    Ok(notes.instance(resource.schema.block.ty().decode_state(notes.state(observed).as_bytes())?))
}
