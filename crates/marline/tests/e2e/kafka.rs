//! The Kafka driver against real brokers.

mod acls;
mod cluster;
mod connections;
mod driver;
mod kept;
mod topics;
mod users;

use std::sync::Arc;

use marline_api::{
    config::{Settings, Trust},
    form::completed,
    managed::{EXTERNAL_NAME, RECONCILE_REQUESTED},
    mapping::Mapping,
    provider,
};
use marline_managed::driver::{Connection, Fault};
use marline_testkit::{Handle, kafka::Kafka};
use tokio::sync::OnceCell;

use crate::lab::*;

const ALLOW_DELETE: &str = "marline.dev/allow-delete";
const CONFIGS: &str = "kafka.m.crossplane.io/v1alpha1";
const CLUSTER_CONFIGS: &str = "kafka.crossplane.io/v1alpha1";
pub const TOPICS: &str = "topic.kafka.m.crossplane.io/v1alpha1";
const CLUSTER_TOPICS: &str = "topic.kafka.crossplane.io/v1alpha1";
pub const ACLS: &str = "acl.kafka.m.crossplane.io/v1alpha1";
pub const USERS: &str = "user.kafka.m.crossplane.io/v1alpha1";

pub async fn broker() -> &'static Kafka {
    static KAFKA: OnceCell<Kafka> = OnceCell::const_new();
    KAFKA.get_or_init(async || Kafka::start().await.unwrap()).await
}

/// Has `lab` serve Kafka's kinds, with the shared broker as the default in each scope.
pub async fn serve(lab: &Arc<Lab>) {
    let system = lab.within("marline-system").await;
    let provider = system.provider("kafka", json!({"source": "builtin/kafka"})).await;
    let (kafka, _) = tokio::join!(broker(), provider.reason("Ready", "Available"));
    let (spec, global) = (system.credentials("kafka", &kafka.credentials()).await, system.global());
    tokio::join!(
        global.make(CONFIGS, "ClusterProviderConfig", "default", spec.clone()),
        global.make(CLUSTER_CONFIGS, "ProviderConfig", "default", spec.clone())
    );
}

/// A new namespace on the shared control plane, and the shared broker.
async fn shared() -> (Space, &'static Kafka) {
    static SERVED: OnceCell<()> = OnceCell::const_new();
    let (space, kafka) = tokio::join!(space(), broker());
    SERVED.get_or_init(|| serve(&space.lab)).await;
    (space, kafka)
}

impl Space {
    /// Applies a Topic of one partition and one replica, unless `more` says otherwise.
    async fn topic(&self, name: &str, more: Json) -> Handle {
        self.topic_with(json!({"name": name}), more).await
    }

    async fn topic_with(&self, metadata: Json, more: Json) -> Handle {
        let spec = completed(more, &json!({"forProvider": {"partitions": 1, "replicationFactor": 1}}));
        self.make_with(
            if self.name.is_empty() { CLUSTER_TOPICS } else { TOPICS },
            "Topic",
            metadata,
            spec.into(),
        )
        .await
    }

    /// Applies the namespace's own config `name`, and a Secret of that name with `credentials`.
    async fn kafka_config(&self, name: &str, credentials: &Json) -> Handle {
        self.make(CONFIGS, "ProviderConfig", name, self.credentials(name, credentials).await).await
    }
}

fn named(name: &str, external_name: &str) -> Json {
    json!({"name": name, "annotations": {EXTERNAL_NAME: external_name}})
}

async fn edit(resource: &Handle, arguments: Json) {
    resource.patch(json!({"spec": {"forProvider": arguments}})).await;
}

async fn remove(resource: &Handle) {
    resource.delete().await;
    resource.gone().await;
}

/// Has the operator look at the outside now, and returns the object afterwards.
pub async fn look(resource: &Handle) -> Json {
    let token = fastrand::u64(..).to_string();
    resource.annotate(RECONCILE_REQUESTED, &*token).await;
    resource.until("has been looked at", |object| object["status"]["lastHandledReconcileAt"] == token).await
}

/// Logs in with `credentials` as a client would, and reads `topic` if one is given.
pub async fn visit(credentials: &Json, topic: Option<&str>) -> anyhow::Result<()> {
    let connection = connect(credentials).await?;
    if let Some(topic) = topic {
        connection.import("kafka_topic", topic).await.map_err(error)?;
    }
    Ok(())
}

/// A connection of the driver, with no operator around it.
async fn connect(credentials: &Json) -> anyhow::Result<Box<dyn Connection>> {
    let (_, driver) =
        marline_kafka::load(provider::Spec::new("builtin/kafka", "", Vec::new()), Mapping::default())?;
    let values = serde_json::from_value(credentials.clone())?;
    driver.connect(&Settings { values, trust: Trust::Tenant, ..Settings::default() }).await.map_err(error)
}

fn error(fault: Fault) -> anyhow::Error {
    anyhow::anyhow!("{}", fault.message)
}
