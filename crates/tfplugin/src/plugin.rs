//! A running provider: its start and its configuration.

use std::{
    collections::BTreeMap,
    fs, io,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use marline_cty::{Schema, Value};
use tokio::{io::BufReader, task::JoinSet, time::timeout};

use crate::{Error, ProviderSchema, confine, handshake, process::Process, rpc::Connection, wire};

/// Generous, because the largest providers are most of a gigabyte to page in.
const LAUNCH_DEADLINE: Duration = Duration::from_secs(60);

/// The first release with write-only attributes.
const TERRAFORM_VERSION: &str = "1.11.0";

/// A provider's process and the connection to it. Calls may run concurrently.
///
/// Dropping it kills and reaps the process. The kernel kills it if this process dies first.
#[derive(Debug)]
pub struct Plugin {
    process: Process,
    pub(crate) connection: Connection,
    is_stopped: AtomicBool,
    _drains: JoinSet<()>,
}

impl Plugin {
    /// Starts the provider `type_name` with only the handshake's variables and `env`, and connects to it.
    ///
    /// Its working directory is private and is removed once connected, so relative paths name nothing. In a
    /// pod, it cannot read the service account's token.
    pub async fn launch(
        binary: impl AsRef<Path>,
        type_name: &str,
        env: &[(String, String)],
    ) -> Result<Self, Error> {
        let binary = binary.as_ref();
        timeout(LAUNCH_DEADLINE, Self::start(binary, type_name, env, Path::new(confine::SERVICE_ACCOUNT)))
            .await
            .unwrap_or_else(|_| Err(io::Error::new(io::ErrorKind::TimedOut, "no handshake in time")))
            .map_err(|cause| Error::Launch { binary: binary.to_owned(), cause })
    }

    pub(crate) async fn start(
        binary: &Path,
        type_name: &str,
        env: &[(String, String)],
        hidden: &Path,
    ) -> io::Result<Self> {
        let socket_dir = handshake::socket_dir()?;
        let mut command = handshake::command(binary, type_name, socket_dir.path())?;
        command.envs(env.iter().cloned());
        confine::hide(&mut command, hidden)?;
        let (process, stdout) = Process::spawn(command).await?;
        let mut stdout = BufReader::new(stdout);
        let (protocol, socket) = handshake::read(&mut stdout).await?;
        let connection = Connection::open(protocol, &socket).await?;

        // The connection needs no files. Without them nobody else can connect, and a crash leaves nothing
        // behind. Older providers put their socket outside the folder.
        let _ = fs::remove_file(socket);
        drop(socket_dir);

        let mut drains = JoinSet::new();
        let stdio = connection.drain_stdio();
        drains.spawn(async move { drop(stdio.await) });
        drains.spawn(async move { drop(tokio::io::copy_buf(&mut stdout, &mut tokio::io::sink()).await) });
        Ok(Self { process, connection, is_stopped: AtomicBool::new(false), _drains: drains })
    }

    /// The id of the process.
    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// Whether the process is alive, connected and not stopped. Once false it stays so: launch another.
    pub fn is_running(&self) -> bool {
        self.process.is_running() && !self.connection.is_broken() && !self.is_stopped()
    }

    /// Returns unless the process is frozen, however busy it is.
    pub async fn ping(&self) {
        self.connection.ping().await;
    }

    /// Asks the calls under way to end, each with what it has done so far. Nothing more can be applied.
    pub async fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
        // A provider that cannot stop finishes its calls, or is killed.
        let _ = self.connection.call(wire::Stop {}).await;
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::Relaxed)
    }

    /// The provider's schema, with the resource types that `wanted` accepts.
    ///
    /// This must be the first call to each process, unless [`ProviderSchema::schema_optional`] is set.
    pub async fn schema(&self, wanted: impl Fn(&str) -> bool) -> Result<ProviderSchema, Error> {
        let reply = self.connection.call(wire::GetSchema {}).await?;
        ProviderSchema::decode(reply, self.connection.protocol, wanted)
    }

    /// The version of the identity of each type that has one. Ask for the schema first.
    pub async fn identity_versions(&self) -> Result<BTreeMap<String, i64>, Error> {
        let reply = match self.connection.call(wire::GetIdentitySchemas {}).await {
            Err(Error::Lost { code: tonic::Code::Unimplemented, .. }) => return Ok(BTreeMap::new()),
            reply => reply?,
        };
        wire::check(reply.diagnostics)?;
        Ok(reply.schemas.into_iter().map(|(name, schema)| (name, schema.version)).collect())
    }

    /// Validates the provider's own configuration, then applies it to the whole process.
    ///
    /// Call it once, before reading, planning or importing. Most providers do not try their credentials yet.
    pub async fn configure(&self, schema: &Schema, config: &Value) -> Result<(), Error> {
        let config = wire::DynamicValue::new(&schema.block.ty(), config)?;
        let validate = wire::ValidateProvider { config: config.clone() };
        wire::check(self.connection.call(validate).await?.diagnostics)?;
        let configure = wire::Configure {
            terraform_version: TERRAFORM_VERSION.to_owned(),
            config,
            capabilities: wire::CAPABILITIES,
        };
        wire::check(self.connection.call(configure).await?.diagnostics)
    }
}
