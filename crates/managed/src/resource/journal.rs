//! Tells of what has been done outside, and keeps secrets out of all that is told.

use marline_api::{JsonMap, form};
use marline_runtime::Severity;
use tracing::info;

use super::Pass;
use crate::digests;

/// Something that was done to a resource.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    Created,
    Imported,
    Reconnected,
    Updated,
    Deleted,
    Kept,
}

impl Pass<'_> {
    /// Gives one log line and one event. `arguments` are the names of those that changed; `remark` goes on from
    /// the end of the message.
    pub(super) fn note<'n>(
        &self,
        action: Action,
        name: Option<&str>,
        arguments: impl IntoIterator<Item = &'n String>,
        remark: &str,
    ) {
        let spelled =
            arguments.into_iter().map(|name| form::spell("", &self.ty.fields, std::slice::from_ref(name)));
        let fields: Vec<String> =
            spelled.filter_map(|path| Some(path.strip_prefix('.')?.to_owned())).collect();
        let (object, fields) = (&self.object.id, Some(fields.join(",")).filter(|fields| !fields.is_empty()));
        let message = format!("{action:?} the external resource{remark}");
        let config = self.memory.record.binding.config.as_ref().map(tracing::field::display);
        info!(%object, group = %object.kind.group, config, name, fields, "{message}");
        self.objects.event(self.object, Severity::Normal, &format!("{action:?}ExternalResource"), &message);
    }

    /// `attributes`, without any digest of a secret value.
    pub(super) fn without_digests(&self, attributes: &JsonMap) -> JsonMap {
        let (record, mut shown) = (&self.memory.record, attributes.clone());
        let mut secrets = Vec::new();
        for values in [attributes, &record.arguments, &record.pending] {
            secrets
                .extend(form::secrets(&self.ty.fields, &values.clone().into()).into_iter().map(|(_, it)| it));
        }
        secrets.sort();
        secrets.dedup();
        if !secrets.is_empty() {
            digests::hide(&mut shown, &secrets);
        }
        shown
    }

    /// The external name of the resource with these attributes, if it has one that may be shown.
    pub(super) fn external_name(&self, attributes: &JsonMap, settings: &JsonMap) -> Option<String> {
        // The id of a generated value may be that value.
        if self.ty.mapping.repeatable && self.ty.mapping.claim.is_none() {
            return None;
        }
        self.ty.external_name(&self.without_digests(attributes), settings)
    }

    /// That of the resource on record.
    pub(super) fn recorded_name(&self, settings: &JsonMap) -> Option<String> {
        self.external_name(&self.memory.record.observed.as_ref()?.attributes, settings)
    }
}
