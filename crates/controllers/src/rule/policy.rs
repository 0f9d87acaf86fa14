//! A ValidatingAdmissionPolicy with its binding. The API server enforces it, so it holds while Marline is down.

use std::time::Duration;

use http::Method;
use marline_api::{Json, status::Reason};
use marline_runtime::{ApiError, Client, Failure, View};
use serde_json::json;
use tokio::{sync::Mutex, time::Instant};

const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
const BINDINGS: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";
/// The API server loads changed policies once a second.
const LOADING: Duration = Duration::from_millis(1500);

pub struct Policy {
    client: Client,
    name: String,
    /// The policy and its binding, each with the path of its kind.
    parts: [(&'static str, Json); 2],
    state: Mutex<State>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unknown,
    Absent,
    InForceFrom(Instant),
}

impl Policy {
    /// The policy in `yaml`, bound to everything that it matches.
    pub fn new(client: &Client, yaml: &str) -> Self {
        let mut policy: Json = serde_saphyr::from_str(yaml).expect("the built-in policies are valid YAML");
        policy["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "marline"});
        let name = policy["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let spec = json!({"policyName": name, "validationActions": ["Deny"]});
        let binding = json!({"metadata": policy["metadata"], "spec": spec});
        let parts = [(POLICIES, policy), (BINDINGS, binding)];
        Self { client: client.clone(), name, parts, state: Mutex::new(State::Unknown) }
    }

    /// Writes what differs, and returns from when it is in force. It then takes that for granted.
    pub async fn install(&self) -> Result<Instant, Failure> {
        let mut state = self.state.lock().await;
        if let State::InForceFrom(moment) = *state {
            return Ok(moment);
        }
        let mut moment = Instant::now();
        for (collection, manifest) in &self.parts {
            let path = format!("{collection}/{}", self.name);
            let written =
                match self.client.get(&path, View::Whole).await.map_err(|error| self.failure(error))? {
                    None => self.client.write(Method::POST, collection, manifest).await,
                    Some(live) if contains(&live, manifest) => continue,
                    Some(live) => {
                        let mut manifest = manifest.clone();
                        manifest["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
                        self.client.write(Method::PUT, &path, &manifest).await
                    }
                };
            written.map_err(|error| self.failure(error))?;
            moment = Instant::now() + LOADING;
        }
        *state = State::InForceFrom(moment);
        Ok(moment)
    }

    /// Has the next [`Self::install`] look whether someone has changed it.
    pub async fn doubt(&self) {
        let mut state = self.state.lock().await;
        if matches!(*state, State::InForceFrom(moment) if moment <= Instant::now()) {
            *state = State::Unknown;
        }
    }

    pub async fn exists(&self) -> Result<bool, Failure> {
        self.look(&mut *self.state.lock().await).await
    }

    pub async fn remove(&self) -> Result<(), Failure> {
        let mut state = self.state.lock().await;
        if self.look(&mut state).await? {
            *state = State::Unknown;
            for (collection, _) in self.parts.iter().rev() {
                match self
                    .client
                    .write(Method::DELETE, &format!("{collection}/{}", self.name), &json!({}))
                    .await
                {
                    Err(error) if error.code != 404 => return Err(self.failure(error)),
                    _ => {}
                }
            }
            *state = State::Absent;
        }
        Ok(())
    }

    async fn look(&self, state: &mut State) -> Result<bool, Failure> {
        if *state == State::Unknown {
            match self.client.get::<Json>(&format!("{POLICIES}/{}", self.name), View::Metadata).await {
                Ok(Some(_)) => {}
                // An operator that may not read it has not installed it.
                Err(error) if error.code != 403 => return Err(self.failure(error)),
                _ => *state = State::Absent,
            }
        }
        Ok(*state != State::Absent)
    }

    fn failure(&self, error: ApiError) -> Failure {
        let reason = if error.code == 403 { Reason::Forbidden } else { Reason::ReconcileError };
        Failure::Transient(reason.because(error).within(format_args!("the admission policy {}", self.name)))
    }
}

/// Whether `live` is `wanted` but for further fields, such as the API server's defaults.
fn contains(live: &Json, wanted: &Json) -> bool {
    match (live, wanted) {
        (_, Json::Object(wanted)) => wanted.iter().all(|(name, wanted)| contains(&live[name], wanted)),
        (Json::Array(live), Json::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| contains(live, wanted))
        }
        _ => live == wanted,
    }
}
