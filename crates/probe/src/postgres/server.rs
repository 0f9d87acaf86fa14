//! Logs in where and how the provider does, which is as the library lib/pq reads its settings.

use std::{net::Ipv6Addr, sync::Arc};

use marline_api::{Json, JsonMap};
use marline_managed::driver::{Fault, FaultClass};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    runtime::Handle,
    sync::{Semaphore, SemaphorePermit, oneshot},
    task::spawn_blocking,
    time::timeout,
};
use tokio_postgres::{Config, config::SslMode};
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{ClientConfig, pki_types::ServerName},
};

use super::{
    session::{Refusal, Session},
    verifier::is_hashed_as_given,
};
use crate::{
    setup::{LIMIT, Setup, dial, is_set, text},
    tls::{self, Identity, Verify},
};

/// The `application_name` of the probe's sessions.
pub const APPLICATION: &str = "marline";
/// Each login under way takes a thread, and one of the server's connections.
const LOGINS_AT_ONCE: usize = 2;
/// A message's length, and the code that asks for TLS.
const TLS_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];

pub struct Server {
    pub database: String,
    pub username: String,
    host: String,
    port: u16,
    setup: Arc<Setup>,
    turns: Semaphore,
}

impl Server {
    /// `None` unless the provider is sure to go the same way.
    pub fn of(setup: Setup) -> Option<Self> {
        // Kubernetes' variables for a Service have an underscore; those that steer lib/pq have none.
        let steers = |name: &str| (name.starts_with("PG") && !name.contains('_')) || name == "ALL_PROXY";
        if setup.has_variable(steers)
            || setup.text("scheme").is_some_and(|scheme| scheme != "postgres")
            || setup.is_set("aws_rds_iam_auth")
            || setup.is_set("azure_identity_auth")
        {
            return None;
        }
        let host = setup.text("host").filter(|host| is_host(host))?.to_owned();
        let port = match setup.values().get("port") {
            None | Some(Json::Null) => 5432,
            Some(Json::String(port)) => port.parse().ok()?,
            Some(port) => port.as_u64()?.try_into().ok()?,
        };
        let or_default = |setting| match setup.values().get(setting) {
            None | Some(Json::Null) => Some("postgres".to_owned()),
            Some(_) => setup.text(setting).map(str::to_owned),
        };
        let (database, username) = (or_default("database")?, or_default("username")?);
        // The provider puts the name in a URL as it is.
        if username.contains(':') {
            return None;
        }
        let turns = Semaphore::new(LOGINS_AT_ONCE);
        Some(Self { database, username, host, port, setup: Arc::new(setup), turns })
    }

    pub fn has_client_certificate(&self) -> bool {
        self.setup.is_set("clientcert")
    }

    /// Waits until one more password may be hashed.
    pub async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        self.turns.acquire().await.ok()
    }

    /// Logs in to `database` with the config's own login.
    pub async fn administer(&self, database: &str) -> Result<Session, Refusal> {
        self.log_in(&self.username, self.setup.text("password"), database).await
    }

    /// What is wrong with the config, if the provider is sure to meet that `refusal` of its login too.
    pub fn blame(&self, refusal: Refusal) -> Option<Fault> {
        let is_password_sure = self.setup.text("password").is_none_or(is_hashed_as_given);
        match refusal {
            Refusal::Unreachable(fault) => Some(fault),
            Refusal::WrongPassword(_) if !is_password_sure => None,
            Refusal::WrongPassword(cause) | Refusal::NoRight(cause) | Refusal::Other(cause) => {
                Some(FaultClass::Failed.because(format_args!("{}:{}: {cause}", self.host, self.port)))
            }
            Refusal::NeedsPassword | Refusal::Unclear => None,
        }
    }

    pub async fn log_in(
        &self,
        user: &str,
        password: Option<&str>,
        database: &str,
    ) -> Result<Session, Refusal> {
        // The provider would read these as parts of a URL.
        if database.contains(['?', '#', '%']) {
            return Err(Refusal::Unclear);
        }
        let mut config = Config::new();
        config.user(user).dbname(database).application_name(APPLICATION).ssl_mode(SslMode::Disable);
        if let Some(password) = password {
            config.password(password);
        }
        let _turn = timeout(LIMIT, self.turn()).await.map_err(|_| Refusal::Unclear)?;
        let setup = self.setup.clone();
        let tls = match ssl_mode(&setup) {
            "disable" => None,
            _ => Some(
                spawn_blocking(move || tls_config(&setup)).await.ok().flatten().ok_or(Refusal::Unclear)?,
            ),
        };
        let tcp = dial(&self.host, self.port).await.map_err(Refusal::Unreachable)?;
        let host = self.host.clone();
        let login = off_thread(async move {
            match tls {
                Some(tls) => Session::start(&config, secure(tcp, &host, tls).await?).await,
                None => Session::start(&config, tcp).await,
            }
        });
        match timeout(LIMIT, login).await {
            Ok(outcome) => outcome.unwrap_or(Err(Refusal::Unclear)),
            Err(_) => Err(Refusal::Other(format!("no answer within {LIMIT:?}"))),
        }
    }
}

/// Whether it means the same in a URL as outside.
fn is_host(host: &str) -> bool {
    match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c)),
    }
}

fn ssl_mode(setup: &Setup) -> &str {
    setup.text("sslmode").or(setup.text("ssl_mode")).unwrap_or("require")
}

fn tls_config(setup: &Setup) -> Option<ClientConfig> {
    let block = setup.values().get("clientcert").filter(|block| is_set(block));
    let block: Option<&JsonMap> = match block {
        Some(block) => Some(block.get(0).unwrap_or(block).as_object()?),
        None => None,
    };
    let is_inline = block.and_then(|block| block.get("sslinline")).is_some_and(is_set);
    let pem = |given: &str| if is_inline { Some(given.into()) } else { setup.file(given) };
    let identity = match block {
        Some(block) => {
            Some(Identity { certificate: pem(text(block, "cert")?)?, key: pem(text(block, "key")?)? })
        }
        None => None,
    };
    let authorities = match setup.text("sslrootcert") {
        Some(given) => Some(pem(given)?),
        None => None,
    };
    let roots = || tls::roots(setup, authorities.as_deref());
    let verify = match ssl_mode(setup) {
        "require" if authorities.is_none() => Verify::Nothing,
        "require" | "verify-ca" => Verify::Issuer(roots()?),
        "verify-full" => Verify::IssuerAndName(roots()?),
        _ => return None,
    };
    tls::config(verify, identity)
}

async fn secure(mut tcp: TcpStream, host: &str, tls: ClientConfig) -> Result<TlsStream<TcpStream>, Refusal> {
    tcp.write_all(&TLS_REQUEST).await.map_err(|_| Refusal::Unclear)?;
    match tcp.read_u8().await {
        Ok(b'S') => {}
        Ok(b'N') => return Err(Refusal::Other("the server has no TLS, which sslmode asks for".into())),
        _ => return Err(Refusal::Unclear),
    }
    let name =
        ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(|_| Refusal::Unclear)?;
    // The provider takes some certificates and ciphers that rustls does not.
    TlsConnector::from(Arc::new(tls)).connect(name, tcp).await.map_err(|_| Refusal::Unclear)
}

/// Runs `work` on another thread for as long as it is awaited, since a login hashes its password.
async fn off_thread<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Option<T> {
    let (mut reply, outcome) = oneshot::channel();
    spawn_blocking(move || {
        Handle::current().block_on(async {
            tokio::select! {
                outcome = work => drop(reply.send(outcome)),
                () = reply.closed() => {}
            }
        });
    });
    outcome.await.ok()
}

#[cfg(test)]
mod tests {
    use marline_api::config::{Settings, Trust};
    use serde_json::json;

    use super::*;

    fn setup(mut values: Json, variable: &str, trust: Trust) -> Setup {
        values["host"] = values.get("host").cloned().unwrap_or("db".into());
        let values = values.as_object().cloned().unwrap();
        Setup::new(Settings { values, trust, ..Settings::default() }, vec![(variable.into(), "x".into())])
    }

    #[test]
    fn the_probe_stays_away_where_the_provider_may_go_another_way() {
        let is_probed =
            |values, variable| Server::of(setup(values, variable, Trust::Administrator)).is_some();
        assert!(is_probed(
            json!({"host": "[::1]", "port": "5", "aws_rds_iam_auth": false}),
            "PG_SERVICE_HOST"
        ));
        for variable in ["PGHOST", "PGOPTIONS", "all_proxy"] {
            assert!(!is_probed(json!({}), variable), "{variable}");
        }
        for values in [
            json!({"scheme": "gcppostgres"}),
            json!({"aws_rds_iam_auth": true}),
            json!({"azure_identity_auth": "true"}),
            json!({"host": "/run/postgresql"}),
            json!({"host": "a,b"}),
            json!({"host": ""}),
            json!({"port": 65536}),
            json!({"database": ""}),
        ] {
            assert!(!is_probed(values.clone(), "HOME"), "{values}");
        }
    }

    #[test]
    fn a_tenants_config_has_no_file_read() {
        let file = json!({"sslrootcert": concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")});
        assert!(tls_config(&setup(file.clone(), "HOME", Trust::Administrator)).is_some());
        assert!(tls_config(&setup(file, "HOME", Trust::Tenant)).is_none());
    }
}
