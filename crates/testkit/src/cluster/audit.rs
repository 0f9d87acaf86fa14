//! The API server's own record of one user's requests.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

/// A completed request. Parts that it does not have are empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// The Kubernetes verb, such as `get`, `watch` or `patch`.
    pub verb: String,
    /// The plural name of the kind, such as `secrets`.
    pub resource: String,
    /// The subresource, such as `status`.
    pub subresource: String,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The HTTP status of the response.
    pub code: u16,
}

pub(super) struct Log {
    policy: PathBuf,
    events: PathBuf,
}

impl Log {
    /// Sets up an empty log in `folder` for the requests of `user`.
    pub(super) fn prepare(folder: &Path, user: &str) -> Result<Self> {
        let log = Self { policy: folder.join("audit-policy.json"), events: folder.join("audit.log") };
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived", "ResponseStarted"],
            "rules": [{"level": "Metadata", "users": [user]}],
        });
        fs::write(&log.policy, policy.to_string())?;
        fs::write(&log.events, "")?;
        Ok(log)
    }

    /// Makes an API server write this log, without delay and into a single file.
    pub(super) fn enable(&self, api_server: &mut Command) {
        api_server.arg("--audit-policy-file").arg(&self.policy).arg("--audit-log-path").arg(&self.events);
        api_server.args(["--audit-log-mode", "blocking", "--audit-log-maxsize", "100000"]);
    }

    pub(super) fn read(&self) -> Result<Vec<Request>> {
        // The last line may still be on its way.
        let events = fs::read(&self.events)?;
        let lines = events.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        lines.map(parse).collect()
    }
}

fn parse(line: &[u8]) -> Result<Request> {
    let event: Value = serde_json::from_slice(line)?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let object = &event["objectRef"];
    Ok(Request {
        verb: text(&event["verb"]),
        resource: text(&object["resource"]),
        subresource: text(&object["subresource"]),
        namespace: text(&object["namespace"]),
        name: text(&object["name"]),
        code: event["responseStatus"]["code"].as_u64().unwrap_or_default().try_into()?,
    })
}
