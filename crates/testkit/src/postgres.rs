//! A PostgreSQL server that checks passwords.

mod access;
mod installation;
mod relay;
mod relocate;

use std::fs;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio_postgres::{Client, Config, NoTls};

pub use self::access::ClientTls;
use self::installation::Installation;
pub use self::relay::{Commit, HeldBegin, HeldCommit, SqlRelay};
use crate::process::Signal;
use crate::{Port, Process, Scratch, random_secret};

const HOST: &str = "127.0.0.1";
const ADMIN: &str = "postgres";
const DATABASE: &str = "postgres";

const SETTINGS: &[&str] = &[
    "unix_socket_directories=",
    "fsync=off",
    // Keeps shared memory's files in the data folder, so that they go with it.
    "dynamic_shared_memory_type=mmap",
];

/// PostgreSQL on loopback TCP, with SCRAM-SHA-256 logins and the superuser `postgres`.
pub struct Postgres {
    // Fields drop in this order: the server before the port and the folder that it uses.
    server: Mutex<Option<Process>>,
    port: Port,
    admin_password: String,
    installation: Installation,
    folder: Scratch,
}

impl Postgres {
    /// Starts an empty server and waits until it takes logins.
    pub async fn start() -> Result<Self> {
        let folder = Scratch::new()?;
        let postgres = Self {
            server: Mutex::default(),
            port: Port::reserve()?,
            admin_password: random_secret(),
            installation: Installation::prepare(&folder)?,
            folder,
        };
        postgres.initialise().await?;
        postgres.resume().await?;
        Ok(postgres)
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// The superuser's password.
    pub fn admin_password(&self) -> &str {
        &self.admin_password
    }

    /// The superuser's login, as settings of the Terraform provider.
    pub fn credentials(&self) -> Value {
        json!({
            "host": HOST,
            "port": self.port(),
            "username": ADMIN,
            "password": self.admin_password,
            "sslmode": "disable",
        })
    }

    /// Logs in. The client works only as long as the calling runtime.
    pub async fn login(&self, user: &str, password: &str, database: &str) -> Result<Client> {
        let mut config = Config::new();
        config.host(HOST).port(self.port()).user(user).password(password).dbname(database);
        let (client, connection) = config.connect(NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// Logs in as the superuser.
    pub async fn admin(&self) -> Result<Client> {
        self.login(ADMIN, &self.admin_password, DATABASE).await
    }

    /// Ends every session and stops the server, if it runs.
    pub async fn stop(&self) {
        let mut server = self.server.lock().await;
        if let Some(process) = server.take() {
            // SIGTERM would wait for the sessions to end by themselves.
            process.signal(Signal::INT);
            process.wait().await;
        }
    }

    /// Starts the server again with the same data and port, unless it runs, and waits until it takes logins.
    pub async fn resume(&self) -> Result<()> {
        let mut server = self.server.lock().await;
        if server.is_none() {
            let mut command = self.installation.command("postgres");
            command.args(["-D", "data", "-h", HOST, "-p", &self.port().to_string()]);
            command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
            // SIGQUIT stops it at once too, but leaks no System V memory segment as SIGKILL would.
            let log = self.folder.join("postgres.log");
            let process = Process::spawn_ending_with(Signal::QUIT, command, &log)?;
            process.ready(|| self.admin()).await?;
            *server = Some(process);
        }
        Ok(())
    }

    async fn initialise(&self) -> Result<()> {
        let password_file = self.folder.join("password");
        fs::write(&password_file, &self.admin_password)?;
        self.installation.hand_over(&password_file)?;

        let mut command = self.installation.command("initdb");
        command
            .args(["--pgdata", "data", "--no-sync", "--encoding", "UTF8", "--locale", "C"])
            .args(["--auth", "scram-sha-256", "--username", ADMIN, "--pwfile"])
            .arg(password_file);
        let initdb = Process::spawn_ending_with(Signal::QUIT, command, &self.folder.join("initdb.log"))?;
        ensure!(initdb.wait().await.success(), "initdb failed:\n{}", initdb.log());
        Ok(())
    }
}
