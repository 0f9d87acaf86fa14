//! Calls the JSON APIs of servers on loopback.

use anyhow::{Context, Result, ensure};
use http::request::Builder;
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;

/// Sends a request over a connection of its own, so that no server is tied to a runtime.
///
/// An empty answer is null. Any status but 2xx is an error that carries the status and the answer.
pub(crate) async fn send(request: Builder, body: Option<Value>) -> Result<Value> {
    let request = request.body(body.map(|body| body.to_string()).unwrap_or_default())?;
    let what = format!("{} {}", request.method(), request.uri());
    let client = Client::builder(TokioExecutor::new()).build_http();
    let response = client.request(request).await.with_context(|| format!("cannot {what}"))?;

    let status = response.status();
    let answer = response.into_body().collect().await?.to_bytes();
    ensure!(status.is_success(), "{what} gave {status}: {}", String::from_utf8_lossy(&answer).trim());
    if answer.is_empty() {
        return Ok(Value::Null);
    }
    serde_json::from_slice(&answer).with_context(|| format!("{what} gave no JSON"))
}
