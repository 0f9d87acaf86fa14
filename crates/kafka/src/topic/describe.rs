//! The requests that read topics.

use std::{collections::HashMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use kafka_protocol::{
    ResponseError as Code,
    messages::{
        BrokerId, CreateTopicsRequest, DescribeConfigsRequest, ListPartitionReassignmentsRequest,
        MetadataRequest, MetadataResponse, create_topics_request::CreatableTopic,
        describe_configs_request::DescribeConfigsResource, metadata_request::MetadataRequestTopic,
        metadata_response::MetadataResponseTopic,
    },
};
use marline_api::JsonMap;
use uuid::Uuid;

use super::replicas::{Broker, Partition};
use crate::{
    client::{Answers, Call, Cluster, TIMEOUT_MS, text},
    error::{Error, Result, check},
};

/// The resource type of a topic, in requests about configs.
pub const TOPIC: i8 = 2;
/// The source of a config that is set on the topic itself.
const OVERRIDE: i8 = 1;

pub struct Description {
    pub name: String,
    /// In standard base64, as provider-kafka shows it. Old brokers have none.
    pub id: Option<String>,
    pub partitions: Vec<Partition>,
    /// With defaults, and without the values that Kafka keeps secret.
    pub config: JsonMap,
    pub overrides: Vec<String>,
    /// The live brokers.
    pub brokers: Arc<[Broker]>,
}

/// A topic as the broker sees it. Looking never creates it.
#[derive(Clone)]
pub struct Describe(pub String);

impl Call for Describe {
    type Answer = Option<Description>;

    fn key(&self) -> String {
        self.0.clone()
    }

    async fn send(cluster: &Cluster, calls: &[Self]) -> Result<Answers<Self::Answer>> {
        let metadata = metadata(cluster, calls.iter().map(Self::key).collect()).await?;
        let brokers = metadata.brokers.iter();
        let brokers: Arc<[Broker]> = brokers
            .map(|broker| Broker { id: broker.node_id.0, rack: broker.rack.as_deref().map(str::to_owned) })
            .collect();

        let (mut answers, mut found) = (Answers::new(), HashMap::new());
        for topic in &metadata.topics {
            let name = topic.name.as_ref().map(|name| name.to_string()).unwrap_or_default();
            match check(topic.error_code, &None) {
                Ok(()) => drop(found.insert(name.clone(), outline(name, topic, &brokers))),
                Err(error) => drop(answers.insert(name, absent(error))),
            }
        }
        if found.is_empty() {
            return Ok(answers);
        }
        note_reassignments(cluster, &mut found).await?;

        let resource = |name: &String| {
            DescribeConfigsResource::default()
                .with_resource_type(TOPIC)
                .with_resource_name(text(name))
                .with_configuration_keys(None)
        };
        let request = DescribeConfigsRequest::default().with_resources(found.keys().map(resource).collect());
        for result in cluster.ask(&request).await?.results {
            let Some((name, mut topic)) = found.remove_entry(result.resource_name.as_str()) else { continue };
            let values = result
                .configs
                .iter()
                .filter_map(|entry| Some((entry.name.to_string(), entry.value.as_deref()?.into())));
            let overrides = result.configs.iter().filter(|entry| entry.config_source == OVERRIDE);
            (topic.config, topic.overrides) =
                (values.collect(), overrides.map(|entry| entry.name.to_string()).collect());
            topic.overrides.sort();
            answers.insert(
                name,
                check(result.error_code, &result.error_message).map_or_else(absent, |()| Ok(Some(topic))),
            );
        }
        Ok(answers)
    }
}

/// The partitions of the topics with those `names`, and the live brokers.
pub async fn metadata(cluster: &Cluster, names: Vec<String>) -> Result<MetadataResponse> {
    let topics = names.iter().map(|name| MetadataRequestTopic::default().with_name(Some(text(name).into())));
    let request =
        MetadataRequest::default().with_topics(Some(topics.collect())).with_allow_auto_topic_creation(false);
    let metadata = cluster.ask(&request).await?;
    check(metadata.error_code, &None).map(|()| metadata)
}

/// No other error says that a topic is not there. An illegal name is left to a create, which gives the reason.
fn absent(error: Error) -> Result<Option<Description>> {
    if error.is(Code::UnknownTopicOrPartition) || error.is(Code::InvalidTopicException) {
        Ok(None)
    } else {
        Err(error)
    }
}

fn outline(name: String, topic: &MetadataResponseTopic, brokers: &Arc<[Broker]>) -> Description {
    let ids = |brokers: &[BrokerId]| brokers.iter().map(|id| id.0).collect();
    let partitions = topic.partitions.iter().map(|partition| Partition {
        index: partition.partition_index,
        replicas: ids(&partition.replica_nodes),
        in_sync: ids(&partition.isr_nodes),
        adding: None,
    });
    let mut partitions: Vec<Partition> = partitions.collect();
    partitions.sort_by_key(|partition| partition.index);
    let id = (!topic.topic_id.is_nil()).then(|| BASE64_STANDARD.encode(topic.topic_id));
    Description {
        name,
        id,
        partitions,
        config: JsonMap::new(),
        overrides: Vec::new(),
        brokers: brokers.clone(),
    }
}

/// A reassignment ends once all its replicas are in sync, so the controller is asked only if some are not.
/// Without the right to ask, none is seen.
async fn note_reassignments(cluster: &Cluster, topics: &mut HashMap<String, Description>) -> Result<()> {
    if topics
        .values()
        .flat_map(|topic| &topic.partitions)
        .all(|partition| partition.in_sync.len() == partition.replicas.len())
        || cluster.version::<ListPartitionReassignmentsRequest>().await.is_err()
    {
        return Ok(());
    }
    let request = ListPartitionReassignmentsRequest::default().with_timeout_ms(TIMEOUT_MS).with_topics(None);
    let response = cluster.ask(&request).await?;
    if response.error_code != Code::ClusterAuthorizationFailed.code() {
        check(response.error_code, &response.error_message)?;
    }
    for moving in response.topics {
        let Some(topic) = topics.get_mut(moving.name.as_str()) else { continue };
        for ongoing in moving.partitions {
            if let Some(partition) = topic.partitions.get_mut(ongoing.partition_index.unsigned_abs() as usize)
            {
                partition.replicas = ongoing.replicas.iter().map(|id| id.0).collect();
                partition.adding = Some(ongoing.adding_replicas.len());
            }
        }
    }
    Ok(())
}

pub fn parse_id(id: &str) -> Option<Uuid> {
    Uuid::from_slice(&BASE64_STANDARD.decode(id).ok()?).ok()
}

/// Whether the controller has a topic. It is asked to validate a create with no partitions, which can never
/// succeed, and which it refuses for the name before it looks at the rest.
#[derive(Clone)]
pub struct Exists(pub String);

impl Call for Exists {
    type Answer = bool;

    fn key(&self) -> String {
        self.0.clone()
    }

    async fn send(cluster: &Cluster, calls: &[Self]) -> Result<Answers<bool>> {
        let topics = calls.iter().map(|call| {
            CreatableTopic::default()
                .with_name(text(&call.0).into())
                .with_num_partitions(0)
                .with_replication_factor(1)
        });
        let request =
            CreateTopicsRequest::default().with_topics(topics.collect()).with_timeout_ms(TIMEOUT_MS);
        let results = cluster.ask(&request.with_validate_only(true)).await?.topics.into_iter();
        let exists = |outcome: Result<()>| match outcome {
            Err(error) if error.code.is_some_and(|code| code.is_retriable()) => Err(error),
            outcome => Ok(outcome.is_err_and(|error| error.is(Code::TopicAlreadyExists))),
        };
        Ok(results
            .map(|result| (result.name.to_string(), exists(check(result.error_code, &result.error_message))))
            .collect())
    }
}
