//! Requests and answers as plain values, so that the services need no I/O.

use anyhow::Result;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, WWW_AUTHENTICATE};
use http::{Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Bytes, Incoming};
use serde_json::{Value, json};

/// A request, read to its end.
pub(super) struct Call {
    pub(super) method: Method,
    /// In lower case, and without the port.
    pub(super) host: String,
    pub(super) token: Option<String>,
    pub(super) body: Bytes,
    path: String,
}

impl Call {
    pub(super) async fn read(request: Request<Incoming>) -> Result<Self> {
        let (head, body) = request.into_parts();
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        Ok(Self {
            host: header(HOST).trim_end_matches(":443").to_lowercase(),
            token: header(AUTHORIZATION).strip_prefix("Bearer ").map(String::from),
            path: head.uri.path().to_owned(),
            method: head.method,
            body: body.collect().await?.to_bytes(),
        })
    }

    /// The parts of the path.
    pub(super) fn segments(&self) -> Vec<&str> {
        self.path.trim_matches('/').split('/').collect()
    }

    /// The body, which must be a JSON object.
    pub(super) fn json(&self) -> Result<Value, Refusal> {
        let body = serde_json::from_slice(&self.body).ok().filter(Value::is_object);
        body.ok_or_else(|| {
            Refusal::new(StatusCode::BAD_REQUEST, "BadParameter", "the body is no JSON object")
        })
    }

    /// The refusal of what the stand-in does not imitate. Clients retry server errors for minutes.
    pub(super) fn unsupported(&self) -> Refusal {
        let message = format!("the stand-in lacks {} {}{}", self.method, self.host, self.path);
        Refusal::new(StatusCode::BAD_REQUEST, "NotImplemented", message)
    }
}

/// A body with status 200, none with 204, or an error.
pub(super) type Answer = Result<Option<Value>, Refusal>;

/// An error, in Azure's terms.
#[derive(Debug)]
pub(super) struct Refusal {
    status: StatusCode,
    code: &'static str,
    message: String,
    challenge: Option<String>,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), challenge: None }
    }

    pub(super) fn not_found(code: &'static str, name: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, code, format!("{name} was not found"))
    }

    /// Tells the client where to get a token.
    pub(super) fn challenge(challenge: String) -> Self {
        let refusal = Self::new(StatusCode::UNAUTHORIZED, "Unauthorized", "the token is missing or wrong");
        Self { challenge: Some(challenge), ..refusal }
    }
}

pub(super) fn respond(answer: Answer) -> Response<String> {
    let mut response = Response::builder().header(CONTENT_TYPE, "application/json");
    let (status, body) = match answer {
        Ok(Some(body)) => (StatusCode::OK, body.to_string()),
        Ok(None) => (StatusCode::NO_CONTENT, String::new()),
        Err(Refusal { status, code, message, challenge }) => {
            if let Some(challenge) = challenge {
                response = response.header(WWW_AUTHENTICATE, challenge);
            }
            (status, json!({"error": {"code": code, "message": message}}).to_string())
        }
    };
    response.status(status).body(body).expect("the headers are valid")
}
