//! One Kafka process: its ports, its files and its command line.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::ADMIN;
use crate::{Port, Process, programs};

pub const KEY_STORE: &str = "broker.pem";
pub const TRUST_STORE: &str = "authority.pem";

/// Small, and quick to start rather than to run. The first compiler alone is enough for admin calls.
const JVM: [&str; 6] = [
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
];

const PROPERTIES: &str = r"
process.roles=broker,controller
controller.listener.names=CONTROLLER
inter.broker.listener.name=INTERNAL
listener.security.protocol.map=CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT,SASL:SASL_PLAINTEXT,SASLTLS:SASL_SSL,MUTUALTLS:SSL
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
ssl.keystore.type=PEM
ssl.truststore.type=PEM
ssl.client.auth=required
ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
connection.failed.authentication.delay.ms=0
num.network.threads=1
num.io.threads=2
background.threads=2
log.index.size.max.bytes=4096
log.cleaner.dedupe.buffer.size=2097152
broker.heartbeat.interval.ms=250
broker.session.timeout.ms=4000
";

#[derive(Clone, Copy, Debug)]
pub enum Listener {
    Controller,
    /// For the brokers and the kit, who may do anything.
    Internal,
    Sasl,
    SaslTls,
    MutualTls,
}

pub struct Node {
    // Fields drop in this order: the server before the ports that it uses.
    server: Mutex<Option<Arc<Process>>>,
    ports: Vec<Port>,
    id: usize,
    folder: PathBuf,
}

impl Listener {
    const ALL: [Self; 5] = [Self::Controller, Self::Internal, Self::Sasl, Self::SaslTls, Self::MutualTls];
}

impl Node {
    pub fn reserve(id: usize, folder: &Path) -> Result<Self> {
        let ports = Listener::ALL.iter().map(|_| Port::reserve()).collect::<Result<_>>()?;
        Ok(Self { server: Mutex::default(), ports, id, folder: folder.to_owned() })
    }

    pub fn address(&self, listener: Listener) -> SocketAddr {
        self.ports[listener as usize].address()
    }

    pub fn configure(&self, all: &[Self], cluster: &str, password: &str, more: &[&str]) -> Result<()> {
        let id = self.id;
        let voters: Vec<_> =
            all.iter().map(|node| format!("{}@{}", node.id, node.address(Listener::Controller))).collect();
        let listeners =
            Listener::ALL.map(|listener| format!("{listener:?}://{}", self.address(listener)).to_uppercase());
        let mut lines = vec![
            PROPERTIES.to_owned(),
            format!("node.id={id}\nlog.dirs=data-{id}\ncontroller.quorum.voters={}", voters.join(",")),
            format!("listeners={}\nadvertised.listeners={}", listeners.join(","), listeners[1..].join(",")),
            format!("ssl.keystore.location={KEY_STORE}\nssl.truststore.location={TRUST_STORE}"),
            format!("super.users=User:{ADMIN};User:ANONYMOUS"),
        ];
        let plain = format!("plain.PlainLoginModule required user_{ADMIN}=\"{password}\"");
        let scram = "scram.ScramLoginModule required";
        for listener in ["sasl", "sasltls"] {
            for (mechanism, module) in
                [("plain", &*plain), ("scram-sha-256", scram), ("scram-sha-512", scram)]
            {
                let key = format!("listener.name.{listener}.{mechanism}.sasl.jaas.config");
                lines.push(format!("{key}=org.apache.kafka.common.security.{module};"));
            }
        }
        lines.extend(more.iter().map(|line| line.to_string()));
        fs::write(self.folder.join(format!("{id}.properties")), lines.join("\n"))?;
        self.format(cluster)
    }

    /// Formats the storage. Kafka's own tool would cost the start of another JVM.
    fn format(&self, cluster: &str) -> Result<()> {
        let data = self.folder.join(format!("data-{}", self.id));
        fs::create_dir(&data)?;
        Ok(fs::write(
            data.join("meta.properties"),
            format!("version=1\ncluster.id={cluster}\nnode.id={}\n", self.id),
        )?)
    }

    pub fn launch(&self) -> Result<()> {
        let (java, jars) = programs::kafka();
        let mut command = Command::new(java);
        command
            .args(JVM)
            .arg("-cp")
            .arg(jars.join("*"))
            .args(["kafka.Kafka", &format!("{}.properties", self.id)]);
        command.current_dir(&self.folder).env_clear();
        let server = Process::spawn(command, &self.folder.join(format!("kafka-{}.log", self.id)))?;
        *self.server.lock() = Some(Arc::new(server));
        Ok(())
    }

    pub async fn ready<T, F: Future<Output = Result<T>>>(&self, probe: impl Fn() -> F) -> Result<T> {
        let server = self.server.lock().clone().context("it has not been started")?;
        server.ready(probe).await
    }

    pub fn is_up(&self) -> bool {
        self.server.lock().is_some()
    }

    pub async fn kill(&self) {
        let server = self.server.lock().take();
        if let Some(server) = server {
            server.kill().await;
        }
    }
}
