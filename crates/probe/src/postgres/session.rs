//! One login, and the questions asked through it.

use std::error::Error as _;

use marline_managed::driver::Fault;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::timeout,
};
use tokio_postgres::{Client, Config, Error, NoTls, SimpleQueryMessage, error::SqlState};

use crate::setup::LIMIT;

/// It ends when dropped.
pub struct Session(Client);

/// Why there is no session. The texts are the server's own.
pub enum Refusal {
    Unreachable(Fault),
    /// The server asks for a password, and none was given.
    NeedsPassword,
    WrongPassword(String),
    /// The login is good, but may not connect to the database.
    NoRight(String),
    /// Any other that every client would meet.
    Other(String),
    /// Another client, or another try, may fare better.
    Unclear,
}

impl Session {
    pub async fn start(
        config: &Config,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self, Refusal> {
        let (client, connection) = config.connect_raw(stream, NoTls).await?;
        // A connection with a question unanswered would outlive its client.
        tokio::spawn(timeout(LIMIT * 3, connection));
        Ok(Self(client))
    }

    /// The first value of each row that `query` gives, with an empty text for a null.
    pub async fn values(&self, query: &str) -> Option<Vec<String>> {
        // A database's owner can set its search path, and so choose the operators that the administrator runs.
        // One message is one transaction, so a pooler's other clients see nothing of these settings.
        let limit = LIMIT.as_millis();
        let batch =
            format!("SET LOCAL search_path = pg_catalog; SET LOCAL statement_timeout = {limit}; {query}");
        let messages = timeout(LIMIT, self.0.simple_query(&batch)).await.ok()?.ok()?;
        let values = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                Some(row.try_get(0).ok().flatten().unwrap_or_default().to_owned())
            }
            _ => None,
        });
        Some(values.collect())
    }

    pub async fn value(&self, query: &str) -> Option<String> {
        self.values(query).await?.pop()
    }

    pub async fn holds(&self, condition: &str) -> Option<bool> {
        Some(self.value(&format!("SELECT {condition}")).await? == "t")
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let Some(refusal) = error.as_db_error() else {
            let needs_password = error.source().is_some_and(|cause| cause.to_string() == "password missing");
            return if needs_password { Self::NeedsPassword } else { Self::Unclear };
        };
        let cause = refusal.message().to_owned();
        match *refusal.code() {
            SqlState::INVALID_PASSWORD => Self::WrongPassword(cause),
            SqlState::INSUFFICIENT_PRIVILEGE => Self::NoRight(cause),
            SqlState::INVALID_AUTHORIZATION_SPECIFICATION
            | SqlState::INVALID_CATALOG_NAME
            | SqlState::CANNOT_CONNECT_NOW => Self::Other(cause),
            _ => Self::Unclear,
        }
    }
}
