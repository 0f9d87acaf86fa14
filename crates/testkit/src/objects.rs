//! Objects of any kind, as plain JSON, with the waits that tests keep needing.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{Method, Request};
use kube::Client;
use marline_api::resource::{Resource, Scope};
use serde_json::{Value as Json, json};

use crate::eventually;

/// One object, which need not exist. Its methods panic on an unexpected answer, as a test should.
#[derive(Clone)]
pub struct Handle {
    client: Client,
    /// Its path on the API server.
    pub path: String,
    /// Its name.
    pub name: String,
}

impl Handle {
    /// The object of that kind and name; `namespace` is empty at cluster scope.
    pub fn new(client: &Client, api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let resource = Resource::new(api_version, kind, Scope::Namespaced);
        Self {
            client: client.clone(),
            path: resource.path(&resource.kind.id(namespace, name)),
            name: name.to_owned(),
        }
    }

    /// Applies `manifest` server-side, refusing unknown fields.
    pub async fn apply(client: &Client, manifest: &Json) -> Result<Self> {
        let text = |value: &Json| value.as_str().unwrap_or_default().to_owned();
        let [api_version, kind] = ["apiVersion", "kind"].map(|field| text(&manifest[field]));
        let [namespace, name] = ["namespace", "name"].map(|field| text(&manifest["metadata"][field]));
        let handle = Self::new(client, &api_version, &kind, &namespace, &name);
        handle
            .send(Method::PATCH, "?fieldManager=user&force=true", "application/apply-patch+yaml", manifest)
            .await?;
        Ok(handle)
    }

    /// Sends a request to its path with `suffix` appended.
    pub async fn send(
        &self,
        verb: Method,
        suffix: &str,
        content_type: &str,
        body: &Json,
    ) -> kube::Result<Json> {
        let request = Request::builder()
            .method(verb)
            .uri(format!("{}{suffix}", self.path))
            .header("content-type", content_type);
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        self.client.request(request.body(body).map_err(kube::Error::HttpError)?).await
    }

    /// The object; null if it does not exist.
    pub async fn get(&self) -> Json {
        match self.send(Method::GET, "", "application/json", &Json::Null).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Json::Null,
            object => object.expect(&self.path),
        }
    }

    /// Sends a merge patch, and returns the result.
    pub async fn patch(&self, patch: Json) -> Json {
        self.send(Method::PATCH, "", "application/merge-patch+json", &patch).await.expect(&self.path)
    }

    /// Sets an annotation, or with null removes it.
    pub async fn annotate(&self, key: &str, value: impl Into<Json>) {
        self.patch(json!({"metadata": {"annotations": {key: value.into()}}})).await;
    }

    /// Asks for its deletion, without waiting.
    pub async fn delete(&self) {
        self.send(Method::DELETE, "", "application/json", &Json::Null).await.expect(&self.path);
    }

    /// Waits until it no longer exists.
    pub async fn gone(&self) {
        self.until("is gone", Json::is_null).await;
    }

    /// Waits until `holds`, and returns the object.
    pub async fn until(&self, what: &str, holds: impl Fn(&Json) -> bool) -> Json {
        eventually(&format!("{} {what}", self.path), async || {
            let object = self.get().await;
            ensure!(holds(&object), "its status is {:#}, its data {}", object["status"], object["data"]);
            Ok(object)
        })
        .await
    }

    /// Waits until the condition `type` has `reason` for the current generation, and returns its message.
    pub async fn reason(&self, r#type: &str, reason: &str) -> String {
        self.says(r#type, reason, "").await
    }

    /// As [`Self::reason`], with a message that also contains `text`.
    pub async fn says(&self, r#type: &str, reason: &str, text: &str) -> String {
        let message = |object: &Json| {
            let condition = object["status"]["conditions"]
                .as_array()?
                .iter()
                .find(|condition| condition["type"] == r#type)?;
            let is_current = condition["observedGeneration"] == object["metadata"]["generation"];
            let message = condition["message"].as_str().unwrap_or_default();
            (is_current && condition["reason"] == reason && message.contains(text))
                .then(|| message.to_owned())
        };
        let object = self
            .until(&format!("has {type}: {reason} with '{text}'"), |object| message(object).is_some())
            .await;
        message(&object).unwrap_or_default()
    }

    /// The values of this Secret.
    pub async fn data(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        let secret = self.get().await;
        secret.as_object().with_context(|| format!("{} does not exist", self.path))?;
        let data = secret["data"].as_object().into_iter().flatten();
        data.map(|(key, value)| {
            Ok((key.clone(), BASE64_STANDARD.decode(value.as_str().unwrap_or_default())?))
        })
        .collect()
    }

    /// Sets one key of this Secret.
    pub async fn set(&self, key: &str, value: impl AsRef<[u8]>) {
        self.patch(json!({"data": {key: BASE64_STANDARD.encode(value)}})).await;
    }

    /// Waits until this Secret has `value` under `key`.
    pub async fn holds(&self, key: &str, value: impl AsRef<[u8]>) {
        let encoded = BASE64_STANDARD.encode(&value);
        let what = format!("has {key} = {:.80}", String::from_utf8_lossy(value.as_ref()));
        self.until(&what, |secret| secret["data"][key] == encoded).await;
    }
}
