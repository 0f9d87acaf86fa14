//! The probe for the provider cyrilgdn/postgresql.

mod contents;
mod login;
mod server;
mod session;
mod verifier;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use marline_api::JsonMap;
use marline_managed::driver::{Fault, FaultClass, Observed};
use tokio::{sync::Mutex, time::sleep};
use unicode_normalization::is_nfc;

use self::{login::Logins, server::Server, session::Session};
use crate::{
    Probe,
    setup::{Setup, text},
};

const ROLE: &str = "postgresql_role";
const DATABASE: &str = "postgresql_database";
const SCHEMA: &str = "postgresql_schema";
const LONGEST_NAME: usize = 63;
/// How long the administrator's session stays open for further questions.
const SESSION_LIFE: Duration = Duration::from_secs(2);

/// A copy of a server has the same system identifier, but not the same start.
const IDENTITY: &str = "SELECT system_identifier || to_char(pg_postmaster_start_time() AT TIME ZONE 'UTC', \
                        ' YYYY-MM-DD HH24:MI:SS.US') FROM pg_control_system()";

/// The session that a login gave, if it gave one.
type Attempt = Option<Arc<Session>>;

pub struct Postgres {
    /// `None` if the probe cannot connect as the provider does.
    server: Option<Server>,
    session: Arc<Mutex<Option<Attempt>>>,
    logins: Logins,
}

#[async_trait]
impl Probe for Postgres {
    async fn identify(&self) -> Option<String> {
        self.session().await?.value(IDENTITY).await
    }

    async fn check(&self) -> Result<(), Fault> {
        let Some(server) = &self.server else { return Ok(()) };
        match server.administer(&server.database).await {
            Ok(_) => Ok(()),
            Err(refusal) => server.blame(refusal).map_or(Ok(()), Err),
        }
    }

    async fn is_unused(&self, type_name: &str, current: &Observed) -> bool {
        let Some((server, name)) = self.server.as_ref().zip(text(&current.attributes, "name")) else {
            return false;
        };
        let answer = match type_name {
            DATABASE => contents::is_empty_database(server, name).await,
            SCHEMA => {
                let database = text(&current.attributes, "database").unwrap_or(&server.database);
                contents::is_empty_schema(server, database, name).await
            }
            _ => None,
        };
        answer == Some(true)
    }

    async fn has_login(&self, type_name: &str, current: &Observed, arguments: &JsonMap) -> Option<bool> {
        let role = text(&current.attributes, "name").filter(|_| type_name == ROLE)?;
        let password = text(arguments, "password_wo").or(text(arguments, "password"))?;
        // The provider takes this word to mean no password.
        if password.eq_ignore_ascii_case("null") {
            return None;
        }
        self.logins.check(self.server.as_ref()?, &*self.session().await?, role, password).await
    }

    fn check_arguments(&self, type_name: &str, arguments: &JsonMap) -> Result<(), Fault> {
        let cause = match text(arguments, "name").filter(|_| [ROLE, DATABASE, SCHEMA].contains(&type_name)) {
            Some(name) if name.len() > LONGEST_NAME => "PostgreSQL would cut the name to 63 bytes",
            Some(name) if !is_nfc(name) => "the provider would change the name to Unicode's normal form C",
            _ => return Ok(()),
        };
        Err(Fault { path: vec!["name".to_owned()], ..FaultClass::Invalid.because(cause) })
    }
}

impl Postgres {
    pub fn new(setup: Setup) -> Self {
        Self { server: Server::of(setup), session: Arc::default(), logins: Logins::default() }
    }

    /// The administrator's session in the config's database. Questions that come together share it, or the
    /// failure to open it.
    async fn session(&self) -> Option<Arc<Session>> {
        let server = self.server.as_ref()?;
        let mut shared = self.session.lock().await;
        if shared.is_none() {
            *shared = Some(server.administer(&server.database).await.ok().map(Arc::new));
            let shared = self.session.clone();
            tokio::spawn(async move {
                sleep(SESSION_LIFE).await;
                *shared.lock().await = None;
            });
        }
        shared.clone().flatten()
    }
}
