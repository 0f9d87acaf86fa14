//! Requests to the API server: each with a deadline, writes only while leading, errors safe to show.
//!
//! It sends through kube's transport but reads the replies itself, because kube logs the body of a reply
//! that it cannot decode.

use std::{
    error::Error,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use http::{Method, Request, Response, header};
use kube::client::Body;
use marline_api::{Json, installation::Reach, meta::MANAGER};
use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use crate::{Metrics, View, backoff, pace::Pace, transport};

const DEADLINE: Duration = Duration::from_secs(30);

/// A connection to the API server.
#[derive(Clone)]
pub struct Client {
    config: Arc<kube::Config>,
    /// Replaced when its connections go silent.
    pool: watch::Sender<kube::Client>,
    /// Until when this process may write.
    pub(crate) term: watch::Sender<Instant>,
    /// The resource version at which the former leader was last at work.
    pub(crate) handover: Arc<OnceLock<u64>>,
    pace: Arc<Mutex<Pace>>,
    /// How many times a throttled request is sent again.
    retries: u32,
    /// The part of the cluster that it works on.
    pub reach: Arc<Reach>,
    /// What the process counts.
    pub metrics: Arc<Metrics>,
}

/// A request that failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {verb} {path}: {cause}")]
pub struct ApiError {
    /// The HTTP status; 0 if there was no answer.
    pub code: u16,
    verb: Method,
    path: String,
    cause: String,
}

/// A request.
pub(crate) struct Call<'a> {
    pub verb: Method,
    pub path: &'a str,
    pub body: Option<&'a Json>,
    pub view: View,
    pub deadline: Duration,
}

impl<'a> Call<'a> {
    pub fn new(verb: Method, path: &'a str, body: Option<&'a Json>) -> Self {
        Self { verb, path, body, view: View::Whole, deadline: DEADLINE }
    }

    pub fn error(&self, code: u16, cause: impl ToString) -> ApiError {
        let path = self.path.split('?').next().unwrap_or_default().to_owned();
        ApiError { code, verb: self.verb.clone(), path, cause: cause.to_string() }
    }

    /// The error for a `Status` that the server sent.
    pub fn refusal(&self, code: u16, status: &[u8]) -> ApiError {
        let status: Json = serde_json::from_slice(status).unwrap_or_default();
        let name = http::StatusCode::from_u16(code).map_or(code.to_string(), |code| code.to_string());
        // The server, or a webhook, may quote a Secret that it refuses, even keys that were not sent.
        if self.verb != Method::GET && self.path.starts_with("/api/v1/") && self.path.contains("/secrets") {
            let fields = ["data", "type", "metadata.labels", "metadata.annotations", "metadata.namespace"];
            let blamed = status["details"]["causes"][0]["field"].as_str().unwrap_or_default();
            let about = fields.iter().find(|field| blamed.starts_with(**field));
            let about = about.map(|field| format!(" about {field}")).unwrap_or_default();
            return self.error(code, format_args!("{name}{about} (the details could show values)"));
        }
        self.error(code, format_args!("{name}: {}", status["message"].as_str().unwrap_or("no details")))
    }

    pub fn decode<'de, T: Deserialize<'de>>(&self, json: &'de [u8]) -> Result<T, ApiError> {
        serde_json::from_slice(json).map_err(|_| self.error(0, "the reply is not of the expected form"))
    }
}

impl Client {
    /// A client that may not write until a [`Lease`](crate::Lease) says so.
    pub fn new(mut config: kube::Config) -> kube::Result<Self> {
        // The queue retries, with fresh inputs and without holding others up.
        config.default_retry = false;
        config.headers.push((header::USER_AGENT, header::HeaderValue::from_static(MANAGER)));
        let pool = watch::Sender::new(transport::open(&config)?);
        Ok(Self {
            config: Arc::new(config),
            pool,
            term: watch::Sender::new(Instant::now()),
            handover: Arc::default(),
            pace: Arc::default(),
            retries: 0,
            reach: Arc::default(),
            metrics: Arc::default(),
        })
    }

    /// The client of a command, which acts for its user and needs no Lease. With no queue to retry for it,
    /// it bears with throttling for about ten seconds.
    pub fn for_user(config: kube::Config) -> kube::Result<Self> {
        let term = watch::Sender::new(Instant::now() + Duration::from_hours(24));
        Ok(Self { term, retries: 10, ..Self::new(config)? })
    }

    /// The same connection, for that part of the cluster.
    pub fn within(&self, reach: Reach) -> Self {
        Self { reach: Arc::new(reach), ..self.clone() }
    }

    /// The same connection, for its guests' namespaces too.
    pub fn with_guests(&self) -> Self {
        self.within(self.reach.with_guests())
    }

    /// How many requests keep the API server busy without queueing there.
    pub(crate) fn window(&self) -> usize {
        self.pace.lock().window()
    }

    pub(crate) fn is_leading(&self) -> bool {
        *self.term.borrow() > Instant::now()
    }

    /// Returns once this process holds the Lease. Call it before any effect outside the cluster.
    pub async fn leading(&self) {
        self.term.subscribe().wait_for(|until| *until > Instant::now()).await.ok();
    }

    /// The object at `path`, if there is one.
    pub async fn get<T: DeserializeOwned>(&self, path: &str, view: View) -> Result<Option<T>, ApiError> {
        let call = Call { view, ..Call::new(Method::GET, path, None) };
        self.fetch(&call).await?.map(|json| call.decode(&json)).transpose()
    }

    /// Sends a write once this process leads, and returns the reply. A patch that is a list is a JSON
    /// patch; any other is a merge patch.
    pub async fn write(&self, verb: Method, path: &str, body: &Json) -> Result<Bytes, ApiError> {
        self.leading().await;
        self.send(&Call::new(verb, path, Some(body))).await
    }

    pub(crate) async fn fetch(&self, call: &Call<'_>) -> Result<Option<Bytes>, ApiError> {
        match self.send(call).await {
            Err(error) if error.code == 404 => Ok(None),
            reply => reply.map(Some),
        }
    }

    pub(crate) async fn send(&self, call: &Call<'_>) -> Result<Bytes, ApiError> {
        let mut failures = 0;
        loop {
            match self.send_once(call).await {
                Err(error) if error.code == 429 && failures < self.retries => {}
                reply => return reply,
            }
            sleep(backoff::delay(failures, Duration::from_millis(50), Duration::from_secs(2))).await;
            failures += 1;
        }
    }

    async fn send_once(&self, call: &Call<'_>) -> Result<Bytes, ApiError> {
        let exchange =
            async |body: Body| body.collect_bytes().await.map_err(|error| call.error(0, root_cause(&error)));
        let (write, start) = ((call.verb != Method::GET).then(|| self.pace.lock().start()), Instant::now());
        let reply = self.stream(call, exchange).await;
        if let Some(write) = write {
            self.pace.lock().end(
                write,
                reply.as_ref().map_or_else(|error| error.code, |_| 200),
                start.elapsed(),
            );
        }
        reply
    }

    /// Sends a request and has `read` take its body, all within the call's deadline.
    pub(crate) async fn stream<T>(
        &self,
        call: &Call<'_>,
        read: impl AsyncFnOnce(Body) -> Result<T, ApiError>,
    ) -> Result<T, ApiError> {
        let mut pool = self.pool.subscribe();
        let connections = pool.borrow().clone();
        self.metrics.count_request(call.verb.as_str());
        let exchange = async { read(request(&connections, call).await?.into_body()).await };
        tokio::select! {
            biased;
            result = exchange => result,
            _ = pool.changed() => Err(call.error(0, "the connection was given up")),
            () = sleep(call.deadline) => {
                // Whatever silenced this connection has probably silenced the rest of the pool too.
                if let Ok(fresh) = transport::open(&self.config) {
                    self.pool.send_replace(fresh);
                }
                Err(call.error(0, format_args!("no answer within {:?}", call.deadline)))
            }
        }
    }
}

async fn request(connections: &kube::Client, call: &Call<'_>) -> Result<Response<Body>, ApiError> {
    let content_type = match (&call.verb, call.body) {
        (&Method::PATCH, Some(Json::Array(_))) => "application/json-patch+json",
        (&Method::PATCH, _) => "application/merge-patch+json",
        _ => "application/json",
    };
    let request = Request::builder()
        .method(&call.verb)
        .uri(call.path)
        .header(header::ACCEPT, call.view.accept())
        .header(header::CONTENT_TYPE, content_type)
        .body(call.body.map_or_else(Body::empty, |body| body.to_string().into_bytes().into()))
        .map_err(|error| call.error(0, error))?;
    let response = connections.send(request).await.map_err(|error| call.error(0, root_cause(&error)))?;
    if response.status().is_success() {
        return Ok(response);
    }
    let code = response.status().as_u16();
    Err(call.refusal(code, &response.into_body().collect_bytes().await.unwrap_or_default()))
}

/// The innermost cause, which is the one that says what happened.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_secret_write_shows_the_field_and_nothing_of_the_reply() {
        let status = br#"{"message": "hunter2", "details": {"causes": [{"field": "data[hunter2]"}]}}"#;
        let error = Call::new(Method::PATCH, "/api/v1/namespaces/a/secrets/b", None).refusal(422, status);
        assert_eq!(
            error.to_string(),
            "cannot PATCH /api/v1/namespaces/a/secrets/b: 422 Unprocessable Entity about data \
             (the details could show values)"
        );
    }
}
