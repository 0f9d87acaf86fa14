//! An application's objects, with data behind them that nothing may lose.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Result, ensure};
use marline_api::form::completed;
use marline_testkit::{Handle, eventually, eventually_within};

use super::{scenario::MARKER, stage::Stage, user::PREFIX};
use crate::{kafka::TOPICS, lab::*};

/// Long enough for a silent call to be given up and made again.
pub const RECOVERY: Duration = Duration::from_secs(90);
const ROWS: i64 = 3;
const KAFKA_CONFIGS: &str = "kafka.m.crossplane.io/v1alpha1";
const KINDS: [(&str, &str); 3] = [(PG, "Role"), (PG, "Database"), (TOPICS, "Topic")];

/// A Role with a template that reads its password, the role's Database with rows, and a Topic with records.
pub struct Estate<'a> {
    stage: &'a Stage,
    /// Of its namespace, and of its role, database and topic outside.
    pub name: String,
    pub space: Space,
    /// Whether its configs are in its namespace, rather than the cluster's.
    has_own_configs: bool,
    password: String,
    records: i64,
}

impl<'a> Estate<'a> {
    /// Applies it, and fills it with data.
    pub async fn new(stage: &'a Stage, has_own_configs: bool) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("{PREFIX}estate{}", NEXT.fetch_add(1, Relaxed));
        let space = stage.lab.within(&name).await;
        let mut estate =
            Self { stage, name, space, has_own_configs, password: format!("{MARKER}first"), records: 0 };
        estate.apply().await;
        estate.comes_to_work().await;
        let owner = stage.postgres().await.login(&estate.name, &estate.password, &estate.name).await.unwrap();
        owner
            .batch_execute(&format!("CREATE TABLE orders AS SELECT generate_series(1, {ROWS})"))
            .await
            .unwrap();
        estate.has_its_data().await;
        estate
    }

    /// Applies all its manifests, as a sync from Git does.
    pub async fn apply(&self) {
        let Self { stage, name, space, .. } = self;
        space
            .global()
            .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await;
        if self.has_own_configs {
            for (api, secret, settings) in [
                (PG, "postgres", stage.relay.credentials()),
                (KAFKA_CONFIGS, "kafka", stage.kafka.credentials()),
            ] {
                space.make(api, "ProviderConfig", "own", space.credentials(secret, &settings).await).await;
            }
        }
        space.password(&self.password).await;
        space.template("url", "$(password > password)").await;
        self.apply_resources(name).await;
    }

    /// Applies the Role, Database and Topic as objects called `object`. Those of another name than the estate's
    /// give that as their external name.
    pub async fn apply_resources(&self, object: &str) {
        let role = json!({"login": true, "passwordSecretRef": {"name": "password", "key": "password"}});
        let topic = json!({"partitions": 1, "replicationFactor": 1});
        let config = if self.has_own_configs { own_config("own") } else { json!({}) };
        let mut metadata = json!({"name": object});
        if object != self.name {
            metadata["annotations"] = json!({"crossplane.io/external-name": self.name});
        }
        for ((api, kind), arguments) in KINDS.into_iter().zip([role, json!({"owner": self.name}), topic]) {
            let spec = completed(json!({"forProvider": arguments}), &config);
            let manifest = json!({"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec});
            // Its CRD may be on its way back.
            eventually(kind, async || self.space.try_apply(manifest.clone()).await).await;
        }
    }

    /// The Role, Database and Topic called `object`.
    pub fn resources(&self, object: &str) -> [Handle; 3] {
        KINDS.map(|(api, kind)| self.space.handle(api, kind, object))
    }

    /// Its own configs and their credentials.
    pub fn configs(&self) -> [Handle; 4] {
        let config = |api| self.space.handle(api, "ProviderConfig", "own");
        [self.space.output("postgres"), self.space.output("kafka"), config(PG), config(KAFKA_CONFIGS)]
    }

    /// Gives its Secret the password with that `label`. A new estate has `first`.
    pub async fn rotate(&mut self, label: &str) {
        self.expect(label);
        self.space.password(&self.password).await;
    }

    /// Notes that its Secret has come to hold that password in some other way.
    pub fn expect(&mut self, label: &str) {
        self.password = format!("{MARKER}{label}");
    }

    /// Waits until every resource in its namespace is well, and the published password opens the database.
    pub async fn comes_to_work(&self) {
        eventually_within(RECOVERY, "the estate to work", async || {
            tokio::time::sleep(Duration::from_millis(200)).await;
            self.works().await
        })
        .await;
    }

    /// Checks that no row or record is lost, and adds a record.
    pub async fn has_its_data(&mut self) {
        let postgres = self.stage.postgres().await;
        let database = postgres.login("postgres", postgres.admin_password(), &self.name).await;
        let rows =
            database.expect("the database is lost").query_one("SELECT count(*) FROM orders", &[]).await;
        assert_eq!(rows.expect("the table is lost").get::<_, i64>(0), ROWS, "rows are lost");
        let offset = eventually("the topic", async || self.stage.kafka.produce(&self.name).await).await;
        assert_eq!(offset, self.records, "records are lost");
        self.records += 1;
    }

    pub async fn can_log_in(&self) -> bool {
        self.stage.postgres().await.accepts(&self.name, &self.password).await
    }

    async fn works(&self) -> Result<()> {
        for collection in self.resources("") {
            let list = self.stage.get(&collection.path).await?;
            let objects = list["items"].as_array().map_or(&[][..], Vec::as_slice);
            ensure!(objects.len() == 1, "{} has {} objects", collection.path, objects.len());
            let conditions = &objects[0]["status"]["conditions"];
            let is_true = |r#type| {
                conditions
                    .as_array()
                    .into_iter()
                    .flatten()
                    .any(|it| it["type"] == r#type && it["status"] == "True")
            };
            ensure!(is_true("Synced") && is_true("Ready"), "{} has {conditions}", collection.path);
        }
        let published = self.space.output("url").data().await?;
        ensure!(published["k"] == self.password.as_bytes(), "another password is published");
        self.stage.postgres().await.login(&self.name, &self.password, &self.name).await.map(drop)
    }
}
