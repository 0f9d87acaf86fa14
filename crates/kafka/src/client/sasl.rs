//! Logs a session in.

mod scram;

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use tokio::time::Instant;

use self::scram::Conversation;
pub use self::scram::Scram;
use super::{aws::Identity, session::Session};
use crate::{
    error::{Result, check},
    settings::Login,
};

pub async fn log_in(session: &mut Session, login: &Login, aws: &Identity) -> Result<()> {
    match login {
        Login::Plain { username, password } => {
            begin(session, "PLAIN").await?;
            say(session, format!("\0{username}\0{password}")).await.map(drop)
        }
        Login::Scram { mechanism, username, password } => {
            begin(session, mechanism.name()).await?;
            let conversation = Conversation::new(*mechanism, username);
            let challenge = say(session, conversation.greeting()).await?;
            let (proof, expected) = conversation.answer(&challenge, password)?;
            expected.verify(&say(session, proof).await?)
        }
        Login::Iam { role, expiry_window } => {
            let payload = aws.payload(&session.address.host, role.as_deref(), *expiry_window).await?;
            begin(session, "AWS_MSK_IAM").await?;
            say(session, payload).await.map(drop)
        }
    }
}

async fn begin(session: &mut Session, mechanism: &'static str) -> Result<()> {
    let response = session.call(&SaslHandshakeRequest::default().with_mechanism(mechanism.into())).await?;
    let offered: Vec<&str> = response.mechanisms.iter().map(|name| name.as_str()).collect();
    let offered = if offered.is_empty() { "no SASL login".to_owned() } else { offered.join(", ") };
    check(response.error_code, &Some(format!("{} takes {offered}", session.address).into()))
}

async fn say(session: &mut Session, message: String) -> Result<Bytes> {
    let sent = Instant::now();
    let response = session.call(&SaslAuthenticateRequest::default().with_auth_bytes(message.into())).await?;
    check(response.error_code, &response.error_message)?;
    // The broker hangs up on a request that comes after the login has run out.
    let lifetime = u64::try_from(response.session_lifetime_ms).ok().filter(|lifetime| *lifetime > 0);
    session.expires = lifetime.and_then(|lifetime| sent.checked_add(Duration::from_millis(lifetime / 4 * 3)));
    Ok(response.auth_bytes)
}
