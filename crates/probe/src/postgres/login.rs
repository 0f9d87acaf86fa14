//! Whether a role has a password: by its verifier where the administrator may read that, and else by logging in.

use std::collections::HashMap;

use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::Mutex;
use postgres_protocol::escape::escape_literal;
use tokio::task::spawn_blocking;

use super::{
    server::Server,
    session::{Refusal, Session},
    verifier,
};

#[derive(Default)]
pub struct Logins {
    /// For each role, a digest of the verifier and the password that were last found to match.
    matched: Mutex<HashMap<String, Vec<u8>>>,
}

impl Logins {
    pub async fn check(&self, server: &Server, admin: &Session, role: &str, password: &str) -> Option<bool> {
        if !admin.holds("has_table_privilege('pg_authid', 'SELECT')").await? {
            return try_login(server, admin, role, password).await;
        }
        let query = format!("SELECT rolpassword FROM pg_authid WHERE rolname = {}", escape_literal(role));
        let stored = admin.value(&query).await?;
        let pair = digest(&SHA256, format!("{stored}\0{password}").as_bytes()).as_ref().to_vec();
        if self.matched.lock().get(role) == Some(&pair) {
            return Some(true);
        }
        let _turn = server.turn().await;
        let (name, password) = (role.to_owned(), password.to_owned());
        let matches = spawn_blocking(move || verifier::matches(&stored, &name, &password)).await.ok()??;
        if matches {
            self.matched.lock().insert(role.to_owned(), pair);
        }
        Some(matches)
    }
}

async fn try_login(server: &Server, admin: &Session, role: &str, password: &str) -> Option<bool> {
    // A certificate of another user, and a password that has expired, are refused as a wrong password is. Where
    // the administrator logs in under another name than its role's, so may this role.
    let is_telling = format!(
        "session_user = {} AND rolcanlogin AND coalesce(rolvaliduntil > now() + '1 minute', true) \
         FROM pg_roles WHERE rolname = {}",
        escape_literal(&server.username),
        escape_literal(role)
    );
    if server.has_client_certificate() || !admin.holds(&is_telling).await? {
        return None;
    }
    // A login that needs no password proves nothing.
    let Err(Refusal::NeedsPassword) = server.log_in(role, None, &server.database).await else { return None };
    match server.log_in(role, Some(password), &server.database).await {
        Ok(_) | Err(Refusal::NoRight(_)) => Some(true),
        Err(Refusal::WrongPassword(_)) if verifier::is_hashed_as_given(password) => Some(false),
        Err(_) => None,
    }
}
