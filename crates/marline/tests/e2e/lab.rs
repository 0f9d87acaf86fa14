//! A control plane with an operator on it, and a namespace for each test.

use std::{
    path::{Path, PathBuf},
    process::Output,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::ensure;
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::Client;
use marline_testkit::{Cluster, Handle, Operator, Postgres, eventually, programs};
pub use serde_json::{Value as Json, json};
use tokio::{process::Command, sync::OnceCell};

pub const MARLINE: &str = env!("CARGO_BIN_EXE_marline");
pub const TEMPLATES: &str = "k8s.basilfx.net/v1alpha1";
pub const PG: &str = "postgresql.m.marline.dev/v1alpha1";
pub const PG_CLUSTER: &str = "postgresql.marline.dev/v1alpha1";

pub struct Lab {
    pub cluster: Cluster,
    operator: Mutex<Option<Arc<Operator>>>,
    postgres: OnceCell<Postgres>,
}

/// A namespace of a [`Lab`]; with an empty name, its cluster scope.
#[derive(Clone)]
pub struct Space {
    pub lab: Arc<Lab>,
    pub name: String,
    client: Client,
}

impl Lab {
    /// A control plane of the test's own, with no operator yet.
    pub async fn bare() -> Arc<Self> {
        Self::on(Cluster::start_audited().await.unwrap())
    }

    pub fn on(cluster: Cluster) -> Arc<Self> {
        Arc::new(Self { cluster, operator: Mutex::default(), postgres: OnceCell::new() })
    }

    /// For a test that stops the operator, or must be alone with it.
    pub async fn own() -> Arc<Self> {
        let lab = Self::bare().await;
        lab.start().await;
        lab
    }

    pub async fn shared() -> Arc<Self> {
        static LAB: OnceCell<Arc<Lab>> = OnceCell::const_new();
        LAB.get_or_init(Self::own).await.clone()
    }

    pub async fn start(&self) {
        self.start_with(&self.cluster.operator_kubeconfig(None), &programs::plugin_dir()).await;
    }

    pub async fn start_with(&self, kubeconfig: &Path, plugin_dir: &Path) {
        let operator =
            Operator::start_with(Path::new(MARLINE), kubeconfig, "trace", plugin_dir).await.unwrap();
        self.set_operator(operator);
    }

    /// Starts the operator with one more flag.
    pub async fn start_flagged(&self, flag: &str) {
        let (kubeconfig, plugin_dir) = (self.cluster.operator_kubeconfig(None), programs::plugin_dir());
        let arguments = ["--plugin-dir".as_ref(), plugin_dir.as_os_str(), flag.as_ref()];
        let operator = Operator::run(Path::new(MARLINE), &kubeconfig, "trace", &arguments).await.unwrap();
        self.set_operator(operator);
    }

    pub fn set_operator(&self, operator: Operator) {
        *self.operator.lock().unwrap() = Some(Arc::new(operator));
    }

    pub fn operator(&self) -> Arc<Operator> {
        self.operator.lock().unwrap().clone().unwrap()
    }

    pub async fn stop(&self) {
        assert!(self.operator().terminate().await.success());
    }

    /// Kills the operator, and spares its successor the wait for the Lease to expire.
    pub async fn crash(self: &Arc<Self>) {
        self.operator().kill().await;
        self.lease().await.delete().await;
    }

    pub async fn lease(self: &Arc<Self>) -> Handle {
        self.within("marline-system").await.handle("coordination.k8s.io/v1", "Lease", "marline")
    }

    /// A new namespace.
    pub async fn space(self: &Arc<Self>) -> Space {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let space = self.within(&format!("test{}", NEXT.fetch_add(1, Relaxed))).await;
        space
            .global()
            .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": space.name}}))
            .await;
        space
    }

    pub async fn within(self: &Arc<Self>, namespace: &str) -> Space {
        Space { lab: self.clone(), name: namespace.to_owned(), client: self.cluster.client().await }
    }

    /// A PostgreSQL server, with a Provider for it and a default config in each scope.
    pub async fn postgres(self: &Arc<Self>) -> &Postgres {
        let start = async || {
            let (postgres, system) = (Postgres::start().await.unwrap(), self.within("marline-system").await);
            let types =
                ["role", "database", "grant", "schema", "extension"].map(|name| format!("postgresql_{name}"));
            system
                .provider(
                    "postgresql",
                    json!({"source": "cyrilgdn/postgresql", "version": "1.26.0", "resources": types}),
                )
                .await
                .reason("Ready", "Available")
                .await;
            let spec = system.credentials("postgres", &postgres.credentials()).await;
            let global = system.global();
            tokio::join!(
                global.make(PG, "ClusterProviderConfig", "default", spec.clone()),
                global.make(PG_CLUSTER, "ProviderConfig", "default", spec.clone())
            );
            postgres
        };
        self.postgres.get_or_init(start).await
    }

    /// What the operator has written since the first `from` requests, its Lease aside, as `verb resource name`.
    pub fn writes(&self, from: usize) -> Vec<String> {
        let requests = self.cluster.operator_requests().into_iter().skip(from);
        let writes = requests.filter(|request| {
            !["get", "list", "watch"].contains(&&*request.verb) && request.resource != "leases"
        });
        writes
            .map(|write| {
                format!(
                    "{} {}{} {}",
                    write.verb,
                    write.resource,
                    if write.subresource.is_empty() { "" } else { "/status" },
                    write.name
                )
            })
            .collect()
    }

    /// Waits until the operator has been idle for a while, and returns how many requests it has made.
    pub async fn settle(&self) -> usize {
        let activity = async || (self.reconciles("").await, self.writes(0).len());
        eventually("the operator to come to rest", async || {
            let before = activity().await;
            tokio::time::sleep(Duration::from_millis(700)).await;
            ensure!(before == activity().await, "it is still at work");
            Ok(self.cluster.operator_requests().len())
        })
        .await
    }

    /// How many reconciles there have been of the kinds that start with `kind`.
    pub async fn reconciles(&self, kind: &str) -> u64 {
        let metrics = self.operator().metrics().await;
        let lines = metrics.lines().filter(|line| {
            line.starts_with("marline_reconciles_total") && line.contains(&format!("kind=\"{kind}"))
        });
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    pub async fn kubectl(&self, args: &str) -> String {
        self.cluster.kubectl(&args.split(' ').collect::<Vec<_>>(), "").await.unwrap()
    }

    /// Runs a `marline` command on this cluster.
    pub async fn marline(&self, args: &str) -> (i32, String) {
        marline(args, Some(self.cluster.kubeconfig().into())).await
    }
}

/// Runs a `marline` command; returns its exit code and all that it printed.
pub async fn marline(args: &str, kubeconfig: Option<PathBuf>) -> (i32, String) {
    let mut command = Command::new(MARLINE);
    command
        .env_clear()
        .env("MARLINE_PLUGIN_DIR", programs::plugin_dir())
        .env("KUBECONFIG", kubeconfig.unwrap_or("/nonexistent".into()));
    let Output { status, stdout, stderr } = command.args(args.split(' ')).output().await.unwrap();
    (status.code().unwrap(), String::from_utf8([stdout, stderr].concat()).unwrap())
}

/// A new namespace on the shared control plane.
pub async fn space() -> Space {
    Lab::shared().await.space().await
}

/// Gives the operator time to do what it must not.
pub async fn a_moment() {
    tokio::time::sleep(Duration::from_millis(700)).await;
}

impl Space {
    pub fn global(&self) -> Self {
        Self { name: String::new(), ..self.clone() }
    }

    pub fn handle(&self, api_version: &str, kind: &str, name: &str) -> Handle {
        Handle::new(&self.client, api_version, kind, &self.name, name)
    }

    pub async fn try_apply(&self, mut manifest: Json) -> anyhow::Result<Handle> {
        if !self.name.is_empty() {
            manifest["metadata"]["namespace"] = self.name.as_str().into();
        }
        Handle::apply(&self.client, &manifest).await
    }

    pub async fn apply(&self, manifest: Json) -> Handle {
        self.try_apply(manifest).await.unwrap()
    }

    pub async fn make(&self, api_version: &str, kind: &str, name: &str, spec: Json) -> Handle {
        self.make_with(api_version, kind, json!({"name": name}), spec).await
    }

    pub async fn make_with(&self, api_version: &str, kind: &str, metadata: Json, spec: Json) -> Handle {
        self.apply(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})).await
    }

    /// The API server's words for refusing that object.
    pub async fn refusal(&self, api_version: &str, kind: &str, spec: Json) -> String {
        let manifest =
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "refused"}, "spec": spec});
        self.try_apply(manifest).await.err().expect("a refusal").to_string()
    }

    pub fn output(&self, name: &str) -> Handle {
        self.handle("v1", "Secret", name)
    }

    /// Applies a Secret with one key.
    pub async fn secret(&self, name: &str, key: &str, value: impl AsRef<[u8]>) -> Handle {
        let data = json!({key: BASE64_STANDARD.encode(value)});
        self.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}))
            .await
    }

    /// Applies a TemplatedSecret whose output has the one key `k`.
    pub async fn template(&self, name: &str, text: &str) -> Handle {
        self.templated(name, json!({"data": {"k": text}})).await
    }

    pub async fn templated(&self, name: &str, spec: Json) -> Handle {
        self.make(TEMPLATES, "TemplatedSecret", name, spec).await
    }

    pub async fn provider(&self, name: &str, spec: Json) -> Handle {
        self.global().make("marline.dev/v1alpha1", "Provider", name, spec).await
    }

    /// Stores `settings` in the Secret `name`, and returns the spec of a config that reads them.
    pub async fn credentials(&self, name: &str, settings: &Json) -> Json {
        self.secret(name, "credentials", settings.to_string()).await;
        json!({"credentials": {"source": "Secret", "secretRef": {"namespace": self.name, "name": name, "key": "credentials"}}})
    }

    /// A name that no other test uses on the shared PostgreSQL server.
    pub fn unique(&self, name: &str) -> String {
        format!("{}-{name}", self.name)
    }

    /// Applies a Role that logs in with the key `password` of the Secret `password`, and has `more` in its spec.
    pub async fn role(&self, name: &str, more: Json) -> Handle {
        let spec = json!({"forProvider": {"login": true, "passwordSecretRef": {"name": "password", "key": "password"}}});
        self.make(PG, "Role", name, marline_api::form::completed(more, &spec).into()).await
    }

    pub async fn password(&self, value: &str) -> Handle {
        self.secret("password", "password", value).await
    }

    /// Waits for an event with that reason, and returns its message.
    pub async fn event(&self, reason: &str) -> String {
        let is_it = |event: &&Json| event["reason"] == reason;
        let find = |list: &Json| {
            list["items"].as_array()?.iter().find(is_it).map(|event| event["message"].to_string())
        };
        find(&self.handle("v1", "Event", "").until(reason, |list| find(list).is_some()).await).unwrap()
    }
}

/// The `providerConfigRef` of a resource that uses its namespace's own config `name`.
pub fn own_config(name: &str) -> Json {
    json!({"providerConfigRef": {"kind": "ProviderConfig", "name": name}})
}

pub async fn synced(resource: &Handle) {
    resource.reason("Synced", "ReconcileSuccess").await;
    resource.reason("Ready", "Available").await;
}

/// Questions to a PostgreSQL server.
pub trait Sql {
    async fn accepts(&self, user: &str, password: &str) -> bool;
    async fn comes_to_accept(&self, user: &str, password: &str);
    async fn run(&self, sql: &str);
    /// The one text that `query` gives, if it gives a row.
    async fn ask(&self, query: &str) -> Option<String>;
    async fn comes_to_answer(&self, query: &str, answer: &str);
    async fn comes_to_block_a_create(&self);
    async fn has_role(&self, name: &str) -> bool;
}

impl Sql for Postgres {
    async fn accepts(&self, user: &str, password: &str) -> bool {
        self.login(user, password, "postgres").await.is_ok()
    }

    async fn comes_to_accept(&self, user: &str, password: &str) {
        eventually("a login", async || self.login(user, password, "postgres").await).await;
    }

    async fn run(&self, sql: &str) {
        self.admin().await.unwrap().batch_execute(sql).await.unwrap();
    }

    async fn ask(&self, query: &str) -> Option<String> {
        self.admin().await.unwrap().query_opt(query, &[]).await.unwrap().map(|row| row.get(0))
    }

    async fn comes_to_answer(&self, query: &str, answer: &str) {
        eventually(query, async || {
            let given = self.ask(query).await;
            ensure!(given.as_deref() == Some(answer), "the answer is {given:?}");
            Ok(())
        })
        .await;
    }

    async fn comes_to_block_a_create(&self) {
        let query = "SELECT wait_event_type FROM pg_stat_activity WHERE query LIKE 'CREATE ROLE%'";
        self.comes_to_answer(query, "Lock").await;
    }

    async fn has_role(&self, name: &str) -> bool {
        self.ask(&format!("SELECT '' FROM pg_roles WHERE rolname = '{name}'")).await.is_some()
    }
}

/// A Provider's `env`.
pub fn variables(env: Vec<(String, String)>) -> Json {
    env.into_iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}

/// Installs a CRD as another controller would have it: one version, and any fields.
pub async fn foreign_crd(
    global: &Space,
    api_version: &str,
    kind: &str,
    scope: &str,
    mut metadata: Json,
) -> Handle {
    let (group, version) = api_version.split_once('/').unwrap();
    let plural = format!("{}s", kind.to_lowercase());
    metadata["name"] = format!("{plural}.{group}").into();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let spec = json!({"group": group, "names": {"kind": kind, "plural": plural}, "scope": scope, "versions": [version]});
    let crd = global.make_with("apiextensions.k8s.io/v1", "CustomResourceDefinition", metadata, spec).await;
    let is_established =
        |condition: &Json| condition["type"] == "Established" && condition["status"] == "True";
    crd.until("is established", |crd| {
        crd["status"]["conditions"].as_array().is_some_and(|all| all.iter().any(is_established))
    })
    .await;
    crd
}
