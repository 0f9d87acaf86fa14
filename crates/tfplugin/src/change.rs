//! Planning a change, and applying it.

use std::fmt;

use marline_cty::{Block, Path, Type, Value};

use crate::{Error, Instance, Plugin, ResourceType, wire};

/// What a provider means to do to one resource.
pub struct Plan {
    /// The state to expect, with unknowns; null for a destroy. If it equals the prior state, there is
    /// nothing to apply.
    pub planned: Value,
    /// The changes that cannot be made in place. If there are any, destroy the resource and plan again.
    pub requires_replace: Vec<Path>,
    /// Whether it is from SDKv2, whose plans and results are not held to what was asked for.
    pub is_legacy: bool,
    /// Holds the provider's planned bytes untouched, with refinements that `planned` drops.
    request: wire::Apply,
}

impl Plan {
    /// The provider's own notes for the apply.
    pub fn private(&self) -> &[u8] {
        &self.request.private
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").finish_non_exhaustive()
    }
}

/// The outcome of an apply. A failure can come with state.
#[derive(Debug)]
#[must_use]
pub struct Applied {
    /// The state that the provider returned.
    ///
    /// After a failed create it is something that now exists. After any other failure it proves nothing,
    /// present or not: some providers return the new values as if they had been applied.
    pub instance: Option<Instance>,
    /// Why the change failed, wholly or in part.
    pub error: Option<Error>,
}

impl Plugin {
    /// Plans a create (no `prior`), an update, or a destroy (no `config`).
    pub async fn plan(
        &self,
        resource: ResourceType<'_>,
        prior: Option<&Instance>,
        config: Option<&Value>,
    ) -> Result<Plan, Error> {
        let block = &resource.schema.block;
        let ty = block.ty();
        let before = prior.map_or(&Value::Null, |prior| &prior.value);
        let config = config.unwrap_or(&Value::Null);
        // The client's own proposal, for the provider to amend.
        let request = wire::Apply {
            type_name: resource.name.to_owned(),
            prior: wire::DynamicValue::new(&ty, before)?,
            planned: wire::DynamicValue::new(&ty, &block.propose(before, config))?,
            config: wire::DynamicValue::new(&ty, config)?,
            private: prior.map(|prior| prior.private.clone()).unwrap_or_default(),
            identity: prior.and_then(Instance::wire_identity),
        };
        if config.is_null() && !resource.plan_destroy {
            return Ok(Plan {
                planned: Value::Null,
                requires_replace: Vec::new(),
                is_legacy: false,
                request,
            });
        }

        let question = wire::Plan {
            type_name: request.type_name.clone(),
            prior: request.prior.clone(),
            proposed: request.planned,
            config: request.config.clone(),
            private: request.private,
            capabilities: wire::CAPABILITIES,
            identity: request.identity,
        };
        let reply = self.connection.call(question).await?;
        wire::check(reply.diagnostics)?;
        wire::check_not_deferred(reply.deferred)?;
        let mut planned = reply.planned.value(&ty)?;
        // Applying a null plan destroys.
        if planned.is_null() != config.is_null() {
            return Err(Error::Protocol("a plan for another action than the one asked for"));
        }
        block.tidy(&mut planned);
        let paths = reply.requires_replace.into_iter().map(Path::from);
        let requires_replace = paths.filter(|path| is_changed(block, &ty, path, before, &planned)).collect();
        let request = wire::Apply {
            planned: reply.planned,
            private: reply.private,
            identity: reply.identity,
            ..request
        };
        Ok(Plan { planned, requires_replace, is_legacy: reply.is_legacy, request })
    }

    /// Carries out a plan.
    ///
    /// Do not cancel it: the change goes on and its state is lost. After [`Error::Lost`], read.
    pub async fn apply(&self, resource: ResourceType<'_>, plan: &Plan) -> Applied {
        let failed = |error| Applied { instance: None, error: Some(error) };
        // A provider would report success for this, and change nothing but the state.
        if !plan.requires_replace.is_empty() {
            return failed(Error::RequiresReplace(plan.requires_replace.clone()));
        }
        if self.is_stopped() {
            return failed(Error::Stopped);
        }
        let reply = match self.connection.call(plan.request.clone()).await {
            Ok(reply) => reply,
            Err(error) => return failed(error),
        };
        let error = wire::check(reply.diagnostics).err();
        // A request that the provider gave up may have arrived all the same.
        let error = error.map(|error| if self.is_stopped() { Error::Interrupted } else { error });
        let block = &resource.schema.block;
        let mut state = match reply.state.value(&block.ty()) {
            Ok(state) => state,
            Err(undecodable) => return failed(error.unwrap_or(undecodable)),
        };
        block.tidy(&mut state);
        let error = error.or_else(|| check_result(&block.ty(), &plan.planned, &state, reply.is_legacy).err());
        Applied { instance: Instance::new(block, state, reply.private, reply.identity), error }
    }
}

/// Holds the state after an apply that reported no error to its plan.
fn check_result(ty: &Type, planned: &Value, state: &Value, is_legacy: bool) -> Result<(), Error> {
    if state.is_null() != planned.is_null() {
        return Err(Error::Protocol("a state that contradicts its plan"));
    }
    let unknown = ty.encode_state(state).err().map(|error| error.path);
    let unplanned = if is_legacy { None } else { ty.unplanned(planned, state) };
    unknown.or(unplanned).map_or(Ok(()), |path| Err(Error::Unplanned(path)))
}

/// Whether an update changes what is at `path`. Providers also list paths that *would* force replacement.
fn is_changed(block: &Block, ty: &Type, path: &Path, prior: &Value, planned: &Value) -> bool {
    // A write-only value is null on both sides, so only the provider can tell.
    let write_only = block.field(path).is_some_and(|field| field.write_only);
    !prior.is_null() && !planned.is_null() && (write_only || !ty.equal_at(path, prior, planned))
}

#[cfg(test)]
mod tests {
    use marline_cty::{Field, Shape};
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_legacy_provider_may_depart_from_its_plan_and_none_may_leave_an_unknown() {
        let ty = Type::Object([("a".to_owned(), Type::String)].into());
        let object = |value: Value| Value::Map([("a".to_owned(), value)].into());
        let [planned, other, unknown] = ["x".into(), "y".into(), Value::Unknown].map(object);
        let passes =
            |planned, state| [true, false].map(|legacy| check_result(&ty, planned, state, legacy).is_ok());

        assert_eq!(passes(&planned, &planned), [true, true]);
        assert_eq!(passes(&unknown, &other), [true, true]);
        assert_eq!(passes(&planned, &other), [true, false]);
        assert_eq!(passes(&unknown, &unknown), [false, false]);
        assert_eq!(passes(&planned, &Value::Null), [false, false]);
        assert_eq!(passes(&Value::Null, &planned), [false, false]);
    }

    #[test]
    fn only_real_changes_in_an_update_force_replacement() {
        let text = || Field::new(Shape::Plain(Type::String));
        let fields = [("same", text()), ("new", text()), ("token", Field { write_only: true, ..text() })];
        let block = Block { fields: fields.map(|(name, f)| (name.to_owned(), f)).into(), ..Block::default() };
        let [prior, planned] =
            ["a", "b"].map(|new| block.conform(&json!({"same": "a", "new": new})).unwrap());
        let changed = |prior, planned| {
            ["same", "new", "token"]
                .map(|name| is_changed(&block, &block.ty(), &Path::default().attribute(name), prior, planned))
        };

        assert_eq!(changed(&prior, &planned), [false, true, true]);
        assert_eq!(changed(&Value::Null, &planned), [false; 3]);
        assert_eq!(changed(&prior, &Value::Null), [false; 3]);
    }
}
