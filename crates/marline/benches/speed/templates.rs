//! One source with its TemplatedSecrets, and two ways to change their outputs.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use marline_api::{Json, output::STAMP};
use marline_refs::{Id, Stamp};
use serde_json::json;

use crate::{
    lab::{Lab, NAMESPACE, concurrently, new_password, object, secret},
    watch::Watch,
};

const API: &str = "k8s.basilfx.net/v1alpha1";
const SOURCE: &str = "source";

pub struct Templates {
    count: usize,
    /// What the source holds.
    password: String,
    /// The outputs as last seen.
    outputs: BTreeMap<String, Json>,
    secrets: Watch,
}

/// How long bare writes took.
pub struct Bare {
    /// Until the last was answered.
    pub answered: Duration,
    /// Until the watch showed the last.
    pub seen: Duration,
}

impl Templates {
    /// Applies them, and waits for their outputs.
    pub async fn create(lab: &Lab, count: usize) -> Result<Self> {
        Self::apply(lab, count, json!({"data": {"url": url(&format!("$({SOURCE} > password)"))}})).await
    }

    /// The same in Jinja, where `password` must give the password of the source `db`.
    pub async fn create_jinja(lab: &Lab, count: usize, password: &str) -> Result<Self> {
        let spec = json!({"sources": {"db": {"secret": SOURCE}}, "render": {"url": url(password)}});
        Self::apply(lab, count, spec).await
    }

    async fn apply(lab: &Lab, count: usize, spec: Json) -> Result<Self> {
        let (password, secrets) = (new_password(), lab.watch("v1", "Secret").await?);
        lab.apply(&secret(SOURCE, &password)).await?;
        let apply =
            async |n| lab.apply(&object(API, "TemplatedSecret", &format!("app-{n}"), spec.clone())).await;
        concurrently((0..count).map(apply)).await?;

        let mut templates = Self { count, password, outputs: BTreeMap::new(), secrets };
        templates.follow_source().await?;
        lab.settle().await?;
        Ok(templates)
    }

    /// Changes the source; the time is from just before that until the last output is seen.
    pub async fn rotate(&mut self, lab: &Lab) -> Result<Duration> {
        self.password = new_password();
        let start = Instant::now();
        lab.set_password(SOURCE, &self.password).await?;
        Ok(self.follow_source().await? - start)
    }

    /// Sends the outputs the patches that the operator would send. The operator must be stopped.
    pub async fn write_bare(&mut self, lab: &Lab) -> Result<Bare> {
        let (password, mut stamp) = (new_password(), Stamp::default());
        stamp.record(&Id::secret(NAMESPACE, SOURCE), "", "password", password.as_bytes());
        let (annotations, data) = (json!({STAMP: json!(stamp).to_string()}), data(&password));
        let write = async |(name, output): (&String, &Json)| {
            let version = &output["metadata"]["resourceVersion"];
            let metadata = json!({"resourceVersion": version, "labels": {}, "annotations": annotations});
            // Another manager's name would make the objects larger.
            lab.patch_secret(name, "marline", &json!({"metadata": metadata, "data": data})).await
        };

        let start = Instant::now();
        concurrently(self.outputs.iter().map(write)).await?;
        Ok(Bare { answered: start.elapsed(), seen: self.hold(data).await? - start })
    }

    /// Waits until every output has changed to what the source holds.
    pub async fn follow_source(&mut self) -> Result<Instant> {
        self.hold(data(&self.password)).await
    }

    async fn hold(&mut self, data: Json) -> Result<Instant> {
        let seen = self.secrets.until(self.count, |secret| secret["data"] == data).await?;
        self.outputs = seen.objects;
        Ok(seen.at)
    }
}

fn url(password: &str) -> String {
    format!("postgres://app:{password}@db/shop")
}

fn data(password: &str) -> Json {
    json!({"url": BASE64_STANDARD.encode(url(password))})
}
