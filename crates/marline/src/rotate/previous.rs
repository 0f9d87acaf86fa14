//! The values that `--undo` returns to.
//!
//! They lie in a Secret of their own, since a further key would reach every pod that takes the whole Secret.

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use marline_api::{
    meta::FORMAT,
    names,
    output::STAMP,
    resource::Resource,
    source::{PREVIOUS_TYPE, Source},
};
use marline_refs::{Id, Input, Stamp};
use serde_json::json;

use crate::dependants::{Sight, Survey};

/// What is kept for one key.
pub struct Previous<'a> {
    input: &'a Input,
    id: Id,
    kept: Option<Source>,
}

impl<'a> Previous<'a> {
    pub async fn load(survey: &Survey, input: &'a Input) -> Result<Self> {
        let id = Id::secret(&input.source.namespace, &format!("{}.previous", input.source.name));
        ensure!(
            names::is_dns_subdomain(&id.name),
            "the name of {} is too long to have '.previous' added",
            input.source
        );
        let kept = match survey.source(&id).await? {
            Sight::Seen(kept) if kept.r#type == PREVIOUS_TYPE => Some((*kept).clone()),
            Sight::Seen(_) => bail!("{id} is in the way: the previous value is kept under that name"),
            Sight::Missing => None,
            Sight::Hidden => bail!("your credentials may not read {id}, where the previous value is kept"),
        };
        kept.iter().try_for_each(|kept| kept.meta.check_format())?;
        Ok(Self { input, id, kept })
    }

    pub fn value(&self) -> Result<Vec<u8>> {
        let value = self.kept.as_ref().and_then(|kept| kept.values.as_ref()?.get(&self.input.key));
        value.cloned().with_context(|| {
            format!("`marline rotate` has not changed {}, so no previous value is kept", self.input)
        })
    }

    /// Whether `secret` still holds what replaced that value.
    pub fn was_replaced_by(&self, secret: &Source) -> bool {
        self.stamp().is_current(self.input, secret.content())
    }

    /// Keeps the value in `secret`, which `new` is about to replace.
    pub async fn save(&self, survey: &Survey, secret: &Source, new: &[u8]) -> Result<()> {
        let (key, mut stamp, mut next) =
            (&self.input.key, self.stamp(), secret.values.clone().unwrap_or_default());
        let old = next.insert(key.clone(), new.to_vec()).unwrap_or_default();
        stamp.record_input(self.input, Some((&secret.meta.uid, &next)));
        let owner =
            json!({"apiVersion": "v1", "kind": "Secret", "name": secret.meta.name, "uid": secret.meta.uid});
        let body = json!({
            "metadata": {
                "name": self.id.name,
                "resourceVersion": self.kept.as_ref().map(|kept| kept.meta.resource_version.to_string()),
                "annotations": {FORMAT: "1", STAMP: json!(stamp).to_string()},
                "ownerReferences": [owner],
            },
            "type": PREVIOUS_TYPE,
            "data": {key: BASE64_STANDARD.encode(old)},
        });
        let secrets = Resource::secrets();
        let (verb, path) = match self.kept {
            Some(_) => (Method::PATCH, secrets.path(&self.id)),
            None => (Method::POST, secrets.collection(&self.id.namespace)),
        };
        survey.client.write(verb, &path, &body).await.context("cannot keep the previous value")?;
        Ok(())
    }

    fn stamp(&self) -> Stamp {
        self.kept.as_ref().and_then(|kept| kept.meta.stamp()).unwrap_or_default()
    }
}
