//! A plain JSON client that makes the writes which a TemplatedSecret needs.

use anyhow::Result;
use http::Method;
use marline_api::{Json, output::STAMP};
use marline_refs::{Id, Stamp};
use serde_json::json;

use super::data;
use crate::{
    lab::{NAMESPACE, name_of, secret},
    plane::Plane,
};

/// What Marline wrote for one TemplatedSecret, so that the bare client's objects are as large.
#[derive(Clone)]
pub struct Bare {
    name: String,
    output: String,
    status: String,
}

impl Bare {
    /// Copies from the Ready object of the manifest `template`.
    pub async fn learn(plane: &Plane, template: &Json) -> Self {
        let mut output = plane.handle(&output_of(template)).get().await;
        let metadata = &output["metadata"];
        output["metadata"] =
            json!({"annotations": metadata["annotations"], "ownerReferences": metadata["ownerReferences"]});
        let status = json!({"status": plane.handle(template).get().await["status"]});
        Self { name: name_of(template).into(), output: output.to_string(), status: status.to_string() }
    }

    /// Applies `template`, creates its output and writes its status.
    pub async fn create(&self, plane: &Plane, template: &Json, password: &str) -> Result<()> {
        let renamed = |text: &str| serde_json::from_str::<Json>(&text.replace(&self.name, name_of(template)));
        let (handle, options) = (plane.handle(template), "?fieldManager=user&force=true");
        let mut applied =
            handle.send(Method::PATCH, options, "application/apply-patch+yaml", template).await?;
        let mut output = renamed(&self.output)?;
        output["metadata"]["ownerReferences"][0]["uid"] = applied["metadata"]["uid"].take();
        for field in ["namespace", "name"] {
            output["metadata"][field] = template["metadata"][field].clone();
        }
        output["data"] = data(password);
        plane.create(&output).await?;
        plane.patch(template, "/status", &renamed(&self.status)?).await
    }
}

/// Gives the output of `template` a new value and a new stamp.
pub async fn update(plane: &Plane, template: &Json, password: &str) -> Result<()> {
    let mut stamp = Stamp::default();
    stamp.record(&Id::secret(NAMESPACE, "source"), "", "password", password.as_bytes());
    let patch =
        json!({"metadata": {"annotations": {STAMP: json!(stamp).to_string()}}, "data": data(password)});
    plane.patch(&output_of(template), "", &patch).await
}

fn output_of(template: &Json) -> Json {
    let mut output = secret("", "");
    output["metadata"] = template["metadata"].clone();
    output
}
