//! A control plane, PostgreSQL, Kafka and a stand-in for Kong, and an operator that reaches the first two through traps.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use http::Method;
use marline_testkit::{
    Cluster, Handle, Operator, Postgres, SqlRelay, eventually,
    fault_proxy::{Door, FaultProxy},
    kafka::Kafka,
    programs,
};
use tokio::time::sleep;

use super::scenario::APPS;
use crate::{
    kafka,
    kong_sync::{SYNC, Site},
    lab::*,
    rules::{self, RULES},
};

pub struct Stage {
    pub lab: Arc<Lab>,
    pub proxy: FaultProxy,
    pub relay: SqlRelay,
    pub kafka: &'static Kafka,
    pub gateway: Site,
    /// That of the newest operator.
    pub door: std::sync::Mutex<Arc<Door>>,
    global: Space,
    rule: Handle,
    /// The operators whose logs have not been searched to their end, and how far they have.
    operators: std::sync::Mutex<Vec<(Arc<Operator>, usize)>>,
}

impl Stage {
    pub async fn new() -> Self {
        // Servers that start together can starve each other past the waits below.
        static STARTING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let _starting = STARTING.lock().await;
        let (cluster, broker) = tokio::join!(Cluster::start(), kafka::broker());
        let lab = Lab::on(cluster.unwrap());
        let proxy = FaultProxy::new(&lab.cluster).await.unwrap();
        let door = proxy.door(&lab.cluster).await.unwrap();
        lab.start_with(door.kubeconfig(), &programs::plugin_dir()).await;

        let (system, global) = tokio::join!(lab.within("marline-system"), lab.within(""));
        let spec = json!({"passwordSecretRef": rules::strings(&["name", "key"]), "note": {"type": "string"}});
        let app = rules::define(&global, APPS, "App", "Namespaced", json!({"spec": rules::fields(spec)}));
        let (postgres, gateway, ..) = tokio::join!(lab.postgres(), Site::on(&lab), kafka::serve(&lab), app);
        gateway.config.annotate(SYNC, "true").await;
        // Thousands of logins would spend much of the time on hashing. The provider takes no fewer rounds.
        postgres.run("ALTER SYSTEM SET scram_iterations = 1000").await;
        postgres.run("SELECT pg_reload_conf()").await;
        postgres
            .run(&format!(
                "SET scram_iterations = 1000; ALTER ROLE postgres PASSWORD '{}'",
                postgres.admin_password()
            ))
            .await;
        let relay = SqlRelay::start(postgres).await.unwrap();
        system.credentials("postgres", &relay.credentials()).await;

        let target = json!({"group": APPS.trim_end_matches("/v1"), "kind": "App"});
        let spec = json!({"target": target, "nudge": true, "protect": true});
        let rule = global.make(RULES, "ReferenceRule", "apps", spec).await;
        rule.reason("Ready", "Available").await;
        let (door, operators) = (Arc::new(door).into(), vec![(lab.operator(), 0)].into());
        Self { lab, proxy, relay, kafka: broker, gateway, door, global, rule, operators }
    }

    pub async fn postgres(&self) -> &Postgres {
        self.lab.postgres().await
    }

    /// Starts another operator behind a door of its own. It may not get ready, while a trap holds one of its writes.
    pub async fn start_operator(&self) {
        let (door, plugin_dir) = (self.proxy.door(&self.lab.cluster).await.unwrap(), programs::plugin_dir());
        let arguments = ["--plugin-dir".as_ref(), plugin_dir.as_os_str()];
        let operator = Operator::spawn(MARLINE.as_ref(), door.kubeconfig(), "trace", &arguments).unwrap();
        operator.ready(|| operator.get("/healthz")).await.unwrap();
        self.lab.set_operator(operator);
        self.operators.lock().unwrap().push((self.lab.operator(), 0));
        *self.door.lock().unwrap() = door.into();
    }

    /// What the operators have logged since the last call.
    pub fn take_logs(&self) -> String {
        let mut logs = String::new();
        self.operators.lock().unwrap().retain_mut(|(operator, searched)| {
            let (is_running, log) = (operator.exit_status().is_none(), operator.log());
            let end = log.rfind('\n').unwrap_or_default();
            logs += &log[std::mem::replace(searched, end)..end];
            is_running
        });
        logs
    }

    /// Whatever is at `path`.
    pub fn at(&self, path: &str) -> Handle {
        let mut handle = self.global.output("");
        handle.path = path.to_owned();
        handle
    }

    pub fn path(&self, api_version: &str, kind: &str, namespace: &str, name: &str) -> String {
        let mut space = self.global.clone();
        space.name = namespace.to_owned();
        space.handle(api_version, kind, name).path
    }

    /// What is at `path`; null if nothing is.
    pub async fn get(&self, path: &str) -> Result<Json> {
        self.send(Method::GET, path, "application/json", &Json::Null).await
    }

    /// Sends a user's request, again if the API server is restarting. A 404 gives null.
    pub async fn send(&self, verb: Method, path: &str, content_type: &str, body: &Json) -> Result<Json> {
        let mut patience = 0..600;
        loop {
            match self.at(path).send(verb.clone(), "", content_type, body).await {
                Err(kube::Error::Api(status)) if status.code == 404 => return Ok(Json::Null),
                Err(kube::Error::Api(status)) if status.code < 500 => {
                    return Err(kube::Error::Api(status).into());
                }
                Err(_) if patience.next().is_some() => sleep(Duration::from_millis(200)).await,
                reply => return Ok(reply?),
            }
        }
    }

    /// Waits, for `limit` at most, until the operator has written nothing for `period`.
    pub async fn rest(&self, period: Duration, limit: Duration) -> Result<()> {
        let start = Instant::now();
        while let Some(left) = period.checked_sub(self.proxy.last_write().max(start).elapsed()) {
            ensure!(start.elapsed() < limit, "the operator keeps writing");
            sleep(left).await;
        }
        Ok(())
    }

    /// Waits until the rule has counted every App. It promises nothing about one that it has not.
    pub async fn rule_has_caught_up(&self) {
        eventually("the rule to count every App", async || {
            let (apps, rule) =
                (self.get(&self.path(APPS, "App", "", "")).await?, self.get(&self.rule.path).await?);
            let status = &rule["status"];
            ensure!(
                status["objects"] == apps["items"].as_array().map_or(0, Vec::len),
                "its status is {status}"
            );
            ensure!(status["conditions"][0]["reason"] == "Available", "its status is {status}");
            Ok(())
        })
        .await;
    }
}
