//! Secret arguments that Marline makes up when the spec gives none.
//!
//! One is made for a create only, so taking a resource over resets nothing. Like any argument, it is on
//! record before it is sent.

use marline_api::{Json, JsonMap, output, source::Source};
use marline_runtime::{Failure, random};

use super::{Pass, wanted::Wanted};

impl Pass<'_> {
    /// Adds to `wanted` the values that the resource has been given before.
    pub(super) async fn recall_generated(&self, wanted: &mut Wanted) -> Result<(), Failure> {
        let record = &self.memory.record;
        for name in self.left_open(wanted) {
            let recorded = record.id.as_ref().and(record.pending.get(name).or(record.arguments.get(name)));
            let value = match &record.observed {
                Some(known) if self.is_redirected(wanted, known) => None,
                None if recorded.is_none() => self.published(name).await?,
                _ => recorded.cloned(),
            };
            value.into_iter().for_each(|value| wanted.set(name, value));
        }
        Ok(())
    }

    /// `wanted`, with a new value for each that it still lacks.
    pub(super) fn with_generated(&self, wanted: &Wanted) -> Wanted {
        let mut complete = wanted.clone();
        self.left_open(wanted).into_iter().for_each(|name| complete.set(name, random::password().into()));
        complete
    }

    /// Those that an observer gives itself. It sends nothing, and passes them on as they are.
    pub(super) fn passed_on(&self, wanted: &Wanted) -> JsonMap {
        let names = self.ty.mapping.generate.iter().filter(|_| !self.policies.is_owner());
        names.filter_map(|name| Some((name.clone(), wanted.arguments.get(name)?.clone()))).collect()
    }

    fn left_open(&self, wanted: &Wanted) -> Vec<&String> {
        let is_open =
            |name: &&String| !wanted.arguments.contains_key(*name) && wanted.initial_shape[name].is_null();
        self.ty.mapping.generate.iter().filter(is_open).collect()
    }

    /// The object's own connection Secret, which outlasts a record, a status and a former controller.
    pub(super) async fn own_connection_secret(&self) -> Result<Option<Source>, Failure> {
        let Some(id) = self.spec.connection_secret(&self.object.id) else { return Ok(None) };
        Ok(self.family.runtime.fetch(&id).await?.filter(|secret| {
            output::is_output_of(secret, &self.object.id)
                || secret.meta.controller().is_some_and(|owner| owner.uid == self.object.meta.uid)
        }))
    }

    /// The key `name` of that Secret.
    async fn published(&self, name: &str) -> Result<Option<Json>, Failure> {
        let secret = self.own_connection_secret().await?;
        let value = secret.and_then(|secret| String::from_utf8(secret.values?.remove(name)?).ok());
        Ok(value.filter(|value| !value.is_empty()).map(Json::from))
    }
}
