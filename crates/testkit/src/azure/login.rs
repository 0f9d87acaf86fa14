//! The one service principal, and the endpoint that gives it tokens.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::{Method, StatusCode};
use serde_json::json;

use super::call::{Answer, Call, Refusal};
use crate::random_secret;

pub(super) const HOST: &str = "login.microsoftonline.com";

/// A service principal that may do anything in its subscription.
pub(super) struct Account {
    pub(super) tenant_id: String,
    pub(super) subscription_id: String,
    pub(super) client_id: String,
    pub(super) client_secret: String,
    token: String,
}

impl Default for Account {
    /// One with fresh ids and secrets.
    fn default() -> Self {
        let [tenant_id, subscription_id, client_id, object_id] = [(); 4]
            .map(|()| uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()))
            .map(|uuid| uuid.into_uuid().to_string());
        // The provider reads who it is from the claims, and checks no signature.
        let claims = json!({"tid": tenant_id, "appid": client_id, "oid": object_id});
        let parts = [json!({"typ": "JWT", "alg": "RS256"}).to_string(), claims.to_string(), random_secret()];
        let token = parts.map(|part| URL_SAFE_NO_PAD.encode(part)).join(".");
        Self { tenant_id, subscription_id, client_id, client_secret: random_secret(), token }
    }
}

impl Account {
    /// Challenges a call to the service `resource` that lacks the token.
    pub(super) fn authenticate(&self, call: &Call, resource: &str) -> Result<(), Refusal> {
        if call.token.as_ref() == Some(&self.token) {
            return Ok(());
        }
        let tenant = &self.tenant_id;
        Err(Refusal::challenge(format!(
            r#"Bearer authorization="https://{HOST}/{tenant}", resource="https://{resource}""#
        )))
    }
}

pub(super) fn answer(account: &Account, call: &Call) -> Answer {
    let (&Method::POST, &[tenant, "oauth2", "v2.0", "token"]) = (&call.method, &call.segments()[..]) else {
        return Err(call.unsupported());
    };
    let sent =
        |name: &str, value: &str| form_urlencoded::parse(&call.body).any(|(n, v)| n == name && v == value);
    if tenant.eq_ignore_ascii_case(&account.tenant_id)
        && sent("client_id", &account.client_id)
        && sent("client_secret", &account.client_secret)
    {
        Ok(Some(json!({"access_token": account.token, "token_type": "Bearer", "expires_in": 3599})))
    } else {
        Err(Refusal::new(StatusCode::UNAUTHORIZED, "invalid_client", "wrong tenant, client or client secret"))
    }
}
