//! A request, as far as a test needs to understand it.

use std::collections::HashMap;
use std::fmt;
use std::time::Instant;

use anyhow::Result;
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::request::Parts;
use http::{HeaderMap, Method, Request, Response};
use kube::Client;
use kube::client::Body;
use serde_json::Value as Json;

/// A request to the API server.
#[derive(Clone)]
pub struct Call {
    /// Its method.
    pub verb: Method,
    /// Its path, without the query.
    pub path: String,
    /// Its body; null if it has none.
    pub body: Json,
    /// The path of its object, which a create has only in part, and for a state Secret also whose that is.
    pub subject: String,
    /// When it reached the proxy.
    pub sent: Instant,
    query: String,
    headers: HeaderMap,
    bytes: Bytes,
}

/// A write that the API server has answered.
pub struct Write {
    /// The request.
    pub call: Call,
    /// The status of the answer.
    pub code: u16,
    /// When the answer came.
    pub answered: Instant,
}

impl Call {
    /// `states` has the object of each state Secret, since a read or a deletion does not name that.
    pub(super) fn new(head: Parts, bytes: Bytes, states: &mut HashMap<String, String>) -> Self {
        let mut call = Self {
            verb: head.method,
            path: head.uri.path().to_owned(),
            body: serde_json::from_slice(&bytes).unwrap_or_default(),
            subject: String::new(),
            sent: Instant::now(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            headers: head.headers,
            bytes,
        };
        let object = call.object();
        if let Some(owner) = call.body["metadata"]["annotations"]["marline.dev/object"].as_str() {
            states.insert(object.clone(), owner.to_owned());
        }
        call.subject = states.get(&object).map_or(object.clone(), |owner| format!("{object} of {owner}"));
        call
    }

    /// The path of the object, also for a create or a write of its status.
    pub fn object(&self) -> String {
        match self.body["metadata"]["name"].as_str().filter(|_| self.verb == Method::POST) {
            Some(name) => format!("{}/{name}", self.path),
            None => self.path.trim_end_matches("/status").to_owned(),
        }
    }

    /// Whether it is anything but a read.
    pub fn is_write(&self) -> bool {
        self.verb != Method::GET
    }

    /// Whether it concerns the kind with that plural name.
    pub fn is_of(&self, plural: &str) -> bool {
        self.path.split('/').any(|segment| segment == plural)
    }

    pub(super) fn is_watch(&self) -> bool {
        self.has_parameter("watch")
    }

    pub(super) async fn send(&self, server: &Client) -> Result<Response<Body>> {
        let mut request = Request::builder().method(&self.verb).uri(format!("{}?{}", self.path, self.query));
        for name in [ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT] {
            if let Some(value) = self.headers.get(&name) {
                request = request.header(name, value);
            }
        }
        Ok(server.send(request.body(self.bytes.clone().into())?).await?)
    }

    fn has_parameter(&self, name: &str) -> bool {
        form_urlencoded::parse(self.query.as_bytes()).any(|(other, _)| other == name)
    }
}

impl Write {
    /// Whether the API server has carried it out.
    pub fn took_effect(&self) -> bool {
        self.code < 300 && !self.call.has_parameter("dryRun")
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {:.500}", self.verb, self.path, self.body.to_string())
    }
}
