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
    time::{Instant, sleep, sleep_until, timeout},
};
use tracing::warn;

use crate::{Metrics, View, backoff, pace::Pace, pauses::Pauses, transport};

const DEADLINE: Duration = Duration::from_secs(30);

/// A connection to the API server.
#[derive(Clone)]
pub struct Client {
    config: Arc<kube::Config>,
    /// The connections for new requests. Replaced when one of them goes silent.
    pool: watch::Sender<kube::Client>,
    /// Until when this process may write.
    pub(crate) term: watch::Sender<Instant>,
    /// The resource version at which the former leader was last at work.
    pub(crate) handover: Arc<OnceLock<u64>>,
    /// How often the cluster has been found to have gone back to an earlier state.
    pub(crate) restores: watch::Sender<u64>,
    pace: Arc<Mutex<Pace>>,
    pauses: Arc<Mutex<Pauses>>,
    /// For how long a throttled request is sent again.
    patience: Duration,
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
    /// Whether only the leader may send it.
    pub needs_term: bool,
}

impl<'a> Call<'a> {
    pub fn new(verb: Method, path: &'a str, body: Option<&'a Json>) -> Self {
        Self { verb, path, body, view: View::Whole, deadline: DEADLINE, needs_term: false }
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
        let (term, metrics) = (watch::Sender::new(Instant::now()), Metrics::default());
        metrics.term.get_or_init(|| term.subscribe());
        Ok(Self {
            config: Arc::new(config),
            pool,
            term,
            handover: Arc::default(),
            pace: Arc::default(),
            restores: watch::Sender::new(0),
            pauses: Arc::default(),
            patience: Duration::ZERO,
            reach: Arc::default(),
            metrics: Arc::new(metrics),
        })
    }

    /// The client of a command, which acts for its user and needs no Lease. With no queue to retry for it,
    /// it bears with throttling for about ten seconds.
    pub fn for_user(config: kube::Config) -> kube::Result<Self> {
        let term = watch::Sender::new(Instant::now() + Duration::from_hours(24));
        Ok(Self { term, patience: Duration::from_secs(10), ..Self::new(config)? })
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

    /// Whether the API server has answered nothing promptly for a while.
    pub(crate) fn is_server_slow(&self) -> bool {
        self.pace.lock().is_server_slow()
    }

    /// Has every watch list again, and every object reconciled.
    pub(crate) fn note_restore(&self) {
        warn!("the cluster has gone back to an earlier state; reading everything again");
        self.restores.send_modify(|count| *count += 1);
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
        self.send(&Call { needs_term: true, ..Call::new(verb, path, Some(body)) }).await
    }

    pub(crate) async fn fetch(&self, call: &Call<'_>) -> Result<Option<Bytes>, ApiError> {
        match self.send(call).await {
            Err(error) if error.code == 404 => Ok(None),
            reply => reply.map(Some),
        }
    }

    pub(crate) async fn send(&self, call: &Call<'_>) -> Result<Bytes, ApiError> {
        let (start, mut failures) = (Instant::now(), 0);
        loop {
            match self.send_once(call).await {
                Err(error) if error.code == 429 && start.elapsed() < self.patience => {}
                reply => return reply,
            }
            sleep(backoff::delay(failures, Duration::from_millis(50), Duration::from_secs(2))).await;
            failures += 1;
        }
    }

    async fn send_once(&self, call: &Call<'_>) -> Result<Bytes, ApiError> {
        let exchange =
            async |body: Body| body.collect_bytes().await.map_err(|error| call.error(0, root_cause(&error)));
        self.wait_to_send(call).await;
        let (write, start) = ((call.verb != Method::GET).then(|| self.pace.lock().start()), Instant::now());
        let reply = self.stream(call, exchange).await;
        let (code, mut pace) = (reply.as_ref().map_or_else(|error| error.code, |_| 200), self.pace.lock());
        pace.note_answer(code, start.elapsed());
        if let Some(write) = write {
            pace.end(write, code, start.elapsed());
        }
        reply
    }

    /// Returns once the API server takes requests like `call` again, and this process leads if it has to.
    pub(crate) async fn wait_to_send(&self, call: &Call<'_>) {
        loop {
            if call.needs_term {
                self.leading().await;
            }
            let Some(end) = self.pauses.lock().end(call.path, Instant::now()) else { return };
            sleep_until(end).await;
        }
    }

    /// Sends a request at once and has `read` take its body, all within the call's deadline.
    pub(crate) async fn stream<T>(
        &self,
        call: &Call<'_>,
        read: impl AsyncFnOnce(Body) -> Result<T, ApiError>,
    ) -> Result<T, ApiError> {
        let pool = self.pool.subscribe();
        let connections = pool.borrow().clone();
        self.metrics.count_request(call.verb.as_str());
        let exchange = async {
            let (head, body) = request(&connections, call).await?.into_parts();
            if head.status.is_success() {
                return read(body).await;
            }
            let status = body.collect_bytes().await.unwrap_or_default();
            self.pauses.lock().note_refusal(call.path, &head, &status, Instant::now());
            Err(call.refusal(head.status.as_u16(), &status))
        };
        timeout(call.deadline, exchange).await.unwrap_or_else(|_| {
            // The idle connections may be silent too. Those in use have deadlines of their own.
            if !pool.has_changed().unwrap_or_default()
                && let Ok(fresh) = transport::open(&self.config)
            {
                self.pool.send_replace(fresh);
            }
            Err(call.error(0, format_args!("no answer within {:?}", call.deadline)))
        })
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
    connections.send(request).await.map_err(|error| call.error(0, root_cause(&error)))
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
