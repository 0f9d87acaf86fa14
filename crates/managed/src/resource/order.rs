//! A resource's part in an ordered rotation: what it waits for, and what others wait for.

use marline_api::{
    Json,
    confirmation::{CONFIRMED, confirms_first},
    form::{self, Resolver},
    managed::reference::Choice,
    status::Problem,
};
use marline_refs::{Id, Input};
use marline_runtime::Failure;

use super::{Pass, wanted::Wanted};

impl Pass<'_> {
    /// Fails while another resource has yet to confirm a value that this one would send.
    pub(super) async fn check_order(&self, wanted: &Wanted) -> Result<(), Failure> {
        let changed =
            self.findings.stamp.changed_since(&self.object.status.get(CONFIRMED).unwrap_or_default());
        let is_own = |own: &Input| changed.iter().any(|input| own.overlaps(input));
        // What others wait for must not wait for them.
        if !self.policies.update
            || wanted.arguments == self.memory.record.arguments
            || self.confirms().iter().any(is_own)
        {
            return Ok(());
        }
        self.family.runtime.check_order(&self.object.id, &changed).await
    }

    /// The Secret keys whose other readers wait for this resource.
    pub(super) fn confirms(&self) -> Vec<Input> {
        let (id, mut found) = (&self.object.id, KeyFinder(Vec::new()));
        // While a misspelt flag is being reported, nothing gets ahead.
        let flag = confirms_first(&self.object.meta).unwrap_or(Some(true));
        for field in self.ty.fields.iter().filter(|_| self.policies.update) {
            let is_login = self.ty.mapping.login.contains(&field.argument);
            if flag.unwrap_or(is_login) {
                form::collect(id, "", std::slice::from_ref(field), &self.spec.for_provider, &mut found).ok();
            }
        }
        // A namespace that borrows a Secret has no say in its rotation.
        found.0.retain(|input| !id.is_namespaced() || input.source.namespace == id.namespace);
        found.0
    }
}

/// Notes each Secret key that is referred to, whether or not it exists.
struct KeyFinder(Vec<Input>);

impl Resolver for KeyFinder {
    fn secret(&mut self, source: Id, key: Option<&str>) -> Result<Json, Problem> {
        self.0.push(Input::new(&source, key.unwrap_or(Input::ALL)));
        Ok(true.into())
    }

    fn resources(&mut self, _: &str, _: Choice) -> Result<Option<Json>, Problem> {
        Ok(None)
    }
}
