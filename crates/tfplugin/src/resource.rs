//! The calls about a resource that change nothing outside.

use std::fmt;

use marline_cty::{Block, Schema, Value};

use crate::{Error, Plugin, wire};

/// A kind of resource, as [`ProviderSchema::resource`](crate::ProviderSchema::resource) gives it.
#[derive(Clone, Copy, Debug)]
pub struct ResourceType<'a> {
    /// Its name, such as `postgresql_role`.
    pub name: &'a str,
    /// Its schema.
    pub schema: &'a Schema,
    /// The version of its identity, if it has one.
    pub identity_version: Option<i64>,
    /// Whether its provider wants to plan destruction too.
    pub plan_destroy: bool,
}

/// One existing resource. Store all of it, as a secret, with its schema's version.
#[derive(Clone, PartialEq, Eq)]
pub struct Instance {
    /// Its attributes; never null, and with no unknown or write-only value.
    pub value: Value,
    /// The provider's own notes.
    pub private: Vec<u8>,
    /// The provider's identification of it, where it has one. Opaque here.
    pub identity: Option<Vec<u8>>,
}

impl Instance {
    /// The instance with the state of a reply; none if that is null.
    pub(crate) fn new(
        block: &Block,
        mut value: Value,
        private: Vec<u8>,
        identity: Option<wire::Identity>,
    ) -> Option<Self> {
        // A failed apply leaves unknowns behind.
        value.clear_unknowns();
        block.tidy(&mut value);
        let identity = identity.and_then(|identity| identity.data);
        (!value.is_null()).then_some(Self { value, private, identity })
    }

    pub(crate) fn wire_identity(&self) -> Option<wire::Identity> {
        self.identity.clone().map(|data| wire::Identity { data: Some(data) })
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Instance").finish_non_exhaustive()
    }
}

impl Plugin {
    /// Checks a resource's configuration, which planning does not do.
    pub async fn validate(&self, resource: ResourceType<'_>, config: &Value) -> Result<(), Error> {
        let request = wire::ValidateResource {
            type_name: resource.name.to_owned(),
            config: wire::DynamicValue::new(&resource.schema.block.ty(), config)?,
            capabilities: wire::CAPABILITIES,
        };
        wire::check(self.connection.call(request).await?.diagnostics)
    }

    /// Brings state JSON, stored under the schema version `stored_version`, to the current schema.
    pub async fn upgrade(
        &self,
        resource: ResourceType<'_>,
        stored_version: i64,
        state_json: &[u8],
    ) -> Result<Value, Error> {
        // Some providers would accept it, and drop what they do not know.
        if stored_version > resource.schema.version {
            return Err(Error::Downgrade { stored: stored_version, supported: resource.schema.version });
        }
        let ty = resource.schema.block.ty();
        // A provider may drop an attribute without a new version, and then refuse state that has it.
        let pruned = match stored_version == resource.schema.version {
            true => ty.prune_state(state_json).ok(),
            false => None,
        };
        let request = wire::Upgrade {
            type_name: resource.name.to_owned(),
            version: stored_version,
            state: wire::RawState { json: pruned.map_or_else(|| state_json.to_vec(), Vec::from) },
        };
        let reply = self.connection.call(request).await?;
        wire::check(reply.diagnostics)?;
        match reply.state.value(&ty)? {
            // Reading it would say that the resource is gone.
            Value::Null => Err(Error::Protocol("no state for the one that it was to upgrade")),
            value => Ok(value),
        }
    }

    /// Brings an identity to its current version. One of an unknown or later version is dropped, since the
    /// provider might refuse it; the next read gives a new one, as it does for state from before identities.
    pub async fn upgrade_identity(
        &self,
        resource: ResourceType<'_>,
        stored_version: Option<i64>,
        identity: Vec<u8>,
    ) -> Result<Option<Vec<u8>>, Error> {
        let version = match stored_version.zip(resource.identity_version) {
            Some((stored, current)) if stored == current => return Ok(Some(identity)),
            Some((stored, current)) if stored < current => stored,
            _ => return Ok(None),
        };
        let request = wire::UpgradeIdentity {
            type_name: resource.name.to_owned(),
            version,
            identity: wire::RawState { json: wire::Identity::json(&identity)? },
        };
        let reply = self.connection.call(request).await?;
        wire::check(reply.diagnostics)?;
        Ok(reply.identity.data)
    }

    /// The resource as it is now; none if it is gone.
    pub async fn read(
        &self,
        resource: ResourceType<'_>,
        instance: &Instance,
    ) -> Result<Option<Instance>, Error> {
        let ty = resource.schema.block.ty();
        let request = wire::Read {
            type_name: resource.name.to_owned(),
            state: wire::DynamicValue::new(&ty, &instance.value)?,
            private: instance.private.clone(),
            capabilities: wire::CAPABILITIES,
            identity: instance.wire_identity(),
        };
        let reply = self.connection.call(request).await?;
        wire::check(reply.diagnostics)?;
        wire::check_not_deferred(reply.deferred)?;
        Ok(Instance::new(&resource.schema.block, reply.state.value(&ty)?, reply.private, reply.identity))
    }

    /// The existing resource with this import id; none if there is none.
    pub async fn import(&self, resource: ResourceType<'_>, id: &str) -> Result<Option<Instance>, Error> {
        let request = wire::Import {
            type_name: resource.name.to_owned(),
            id: id.to_owned(),
            capabilities: wire::CAPABILITIES,
        };
        let reply = self.connection.call(request).await?;
        wire::check(reply.diagnostics)?;
        wire::check_not_deferred(reply.deferred)?;
        // Related resources of other types may come along.
        let Some(found) = reply.resources.into_iter().find(|found| found.type_name == resource.name) else {
            return Ok(None);
        };
        // An import often only parses the id; the read shows whether anything has it.
        let block = &resource.schema.block;
        match Instance::new(block, found.state.value(&block.ty())?, found.private, found.identity) {
            Some(instance) => self.read(resource, &instance).await,
            None => Ok(None),
        }
    }
}
