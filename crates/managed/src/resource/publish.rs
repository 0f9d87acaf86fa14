//! Tells the cluster what the outside has confirmed: the external name and the connection Secret.

use marline_api::{
    JsonMap,
    form::{self, Field},
    managed::{self, EXTERNAL_NAME},
    output::Purpose,
    status::Reason,
};
use marline_refs::Id;
use marline_runtime::Failure;

use super::{CONNECTION_SECRET, Pass, intent, wanted::Wanted};

impl Pass<'_> {
    /// Writes the external name, and closes the record of a create.
    pub(super) async fn annotate(&self, settings: &JsonMap) -> Result<(), Failure> {
        let observed = self.memory.record.observed.as_ref().filter(|_| !self.ty.mapping.repeatable);
        let name = observed.and(self.recorded_name(settings));
        // An id that is the digest of a secret value.
        let hidden = observed
            .filter(|_| name.is_none())
            .and_then(|it| self.ty.external_name(&it.attributes, settings));
        let annotated = self.objects.edit(self.object, |meta| {
            // A name that the user has edited since this pass began is for the next pass to follow.
            if meta
                .annotation(EXTERNAL_NAME)
                .is_none_or(|now| Some(now) == self.object.meta.annotation(EXTERNAL_NAME))
            {
                if let Some(name) = name {
                    meta.annotations.insert(EXTERNAL_NAME.to_owned(), name);
                } else if hidden.is_some() {
                    meta.annotations.remove(EXTERNAL_NAME);
                }
            }
            if intent::check(meta).is_err() {
                intent::mark(meta, intent::SUCCEEDED);
            }
        });
        annotated.await
    }

    pub(super) async fn publish(&mut self, wanted: &Wanted, settings: &JsonMap) -> Result<(), Failure> {
        let (record, secret) = (&self.memory.record, self.spec.connection_secret(&self.object.id));
        let former: Option<Id> = self.object.status.get(CONNECTION_SECRET);
        self.findings.connection_secret = Some(former.clone());
        if let (Some(secret), Some(observed)) = (&secret, &record.observed) {
            // A read omits what is write-only, and the arguments still have it.
            let values =
                form::completed(observed.attributes.clone().into(), &record.arguments.clone().into());
            let values = form::completed(values.into(), &self.passed_on(wanted).into());
            let mapped = self
                .ty
                .mapping
                .connection
                .iter()
                .filter_map(|(key, text)| Some((key.clone(), text.render(&values, settings)?)));
            let secrets = form::secrets(&self.ty.fields, &values.clone().into());
            let secrets = secrets.into_iter().map(|(path, value)| (format!("attribute.{path}"), value));
            let stamp = if self.policies.update { self.findings.stamp.clone() } else { Default::default() };
            // What was set at creation only may be write-only, and so be known to the Secret alone.
            let is_complete =
                record.created && wanted.initial_shape.as_object().is_none_or(JsonMap::is_empty);
            let purpose = if is_complete { Purpose::Connection } else { Purpose::PartialConnection };
            let output = managed::connection_output(secret.clone(), secrets.chain(mapped), stamp, purpose);
            if output.data.is_empty()
                && !self.policies.is_owner()
                && self.ty.fields.iter().any(Field::has_secret)
            {
                let cause =
                    "a read of this resource shows none of its secret values, so there is nothing to write";
                return Err(Reason::Unavailable.because(cause).at("spec.writeConnectionSecretToRef").into());
            }
            self.objects.publish(self.object, &output).await?;
        }
        let mut formers = record.connection_secrets.clone();
        formers.extend(former);
        self.objects.withdraw(self.object, &formers, secret.as_ref()).await?;
        if formers.iter().any(|former| Some(former) != secret.as_ref()) {
            self.memory.record.connection_secrets.retain(|kept| Some(kept) == secret.as_ref());
            self.save().await?;
        }
        self.findings.connection_secret = Some(secret);
        Ok(())
    }
}
