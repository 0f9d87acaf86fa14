//! As much of Keycloak's admin API as its provider needs for one user.

use std::sync::{Arc, Mutex};

use axum::{Router, extract::State, response::IntoResponse};
use http::{Method, StatusCode, Uri, header::LOCATION};
use tokio::{net::TcpListener, task::JoinSet};

use super::*;

const USERS: &str = "/admin/realms/shop/users";

pub struct Keycloak {
    url: String,
    user: Arc<Mutex<User>>,
    _server: JoinSet<()>,
}

#[derive(Default)]
struct User {
    fields: Json,
    passwords: Vec<Json>,
}

impl Keycloak {
    pub async fn start() -> Self {
        let (listener, user) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::default());
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (router, mut server) =
            (Router::new().fallback(answer).with_state(Arc::clone(&user)), JoinSet::new());
        server.spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { url, user, _server: server }
    }

    pub fn plugin(&self) -> Plugin {
        let settings = json!({"url": self.url, "client_id": "marline", "client_secret": "unchecked"});
        Plugin::new("keycloak", "5.7.0", settings)
    }

    /// Each password that the user has been given.
    pub fn passwords(&self) -> Vec<Json> {
        self.user.lock().unwrap().passwords.clone()
    }
}

async fn answer(
    State(user): State<Arc<Mutex<User>>>,
    method: Method,
    uri: Uri,
    body: String,
) -> impl IntoResponse {
    let (mut user, body) = (user.lock().unwrap(), serde_json::from_str::<Json>(&body).unwrap_or_default());
    let reply = match (method.as_str(), uri.path().strip_prefix(USERS)) {
        (_, None) => {
            json!({"access_token": "t", "token_type": "Bearer", "systemInfo": {"version": "26.0.0"}})
        }
        ("POST", Some("")) | ("PUT", Some("/1")) => {
            user.fields = body;
            user.fields["id"] = "1".into();
            Json::Null
        }
        ("PUT", Some("/1/reset-password")) => {
            user.passwords.push(body["value"].clone());
            Json::Null
        }
        ("GET", Some("/1")) => user.fields.clone(),
        _ => json!([]),
    };
    (StatusCode::OK, [(LOCATION, format!("{USERS}/1"))], reply.to_string())
}
