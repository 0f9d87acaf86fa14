//! The requests that change topics.

use kafka_protocol::{
    ResponseError as Code,
    messages::{
        AlterPartitionReassignmentsRequest, BrokerId, CreatePartitionsRequest, CreateTopicsRequest,
        DeleteTopicsRequest, IncrementalAlterConfigsRequest,
        alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic},
        create_partitions_request::CreatePartitionsTopic,
        create_topics_request::{CreatableTopic, CreatableTopicConfig},
        delete_topics_request::DeleteTopicState,
        incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig},
    },
};
use uuid::Uuid;

use super::{Topic, config::Changes, describe::TOPIC};
use crate::{
    client::{Answers, Call, Cluster, TIMEOUT_MS, text},
    error::{Result, check, check_gone},
};

const SET: i8 = 0;
const DELETE: i8 = 1;
const BROKERS_DEFAULT: i16 = -1;

#[derive(Clone)]
pub struct Create(pub(super) Topic);

impl Call for Create {
    type Answer = ();

    fn key(&self) -> String {
        self.0.name.clone()
    }

    fn records(&self) -> usize {
        1 + self.0.partitions.unwrap_or(1).unsigned_abs() as usize + self.0.config.len()
    }

    async fn send(cluster: &Cluster, calls: &[Self]) -> Result<Answers<()>> {
        let topics = calls.iter().map(|Self(topic)| {
            let configs = topic.config.iter().filter_map(|(key, value)| {
                Some(
                    CreatableTopicConfig::default()
                        .with_name(text(key))
                        .with_value(Some(text(value.as_ref()?))),
                )
            });
            CreatableTopic::default()
                .with_name(text(&topic.name).into())
                .with_num_partitions(topic.partitions.unwrap_or(BROKERS_DEFAULT.into()))
                .with_replication_factor(topic.replication_factor.unwrap_or(BROKERS_DEFAULT))
                .with_configs(configs.collect())
        });
        let request =
            CreateTopicsRequest::default().with_topics(topics.collect()).with_timeout_ms(TIMEOUT_MS);
        let response = cluster.change_partitions(&request, |response| response.throttle_time_ms).await?;
        let results = response.topics.iter();
        Ok(results
            .map(|result| (result.name.to_string(), check(result.error_code, &result.error_message)))
            .collect())
    }
}

#[derive(Clone)]
pub struct Configure(pub String, pub Changes);

impl Call for Configure {
    type Answer = ();

    fn key(&self) -> String {
        self.0.clone()
    }

    fn records(&self) -> usize {
        self.1.len()
    }

    async fn send(cluster: &Cluster, calls: &[Self]) -> Result<Answers<()>> {
        let resources = calls.iter().map(|Self(name, changes)| {
            let configs = changes.iter().map(|(key, value)| {
                AlterableConfig::default()
                    .with_name(text(key))
                    .with_config_operation(if value.is_some() { SET } else { DELETE })
                    .with_value(value.as_deref().map(text))
            });
            AlterConfigsResource::default()
                .with_resource_type(TOPIC)
                .with_resource_name(text(name))
                .with_configs(configs.collect())
        });
        let response = cluster
            .change(&IncrementalAlterConfigsRequest::default().with_resources(resources.collect()))
            .await?;
        let results = response.responses.iter();
        Ok(results
            .map(|result| (result.resource_name.to_string(), check(result.error_code, &result.error_message)))
            .collect())
    }
}

/// Raises the number of partitions to this.
#[derive(Clone)]
pub struct Grow(pub String, pub i32);

impl Call for Grow {
    type Answer = ();

    fn key(&self) -> String {
        self.0.clone()
    }

    fn records(&self) -> usize {
        self.1.unsigned_abs() as usize
    }

    async fn send(cluster: &Cluster, calls: &[Self]) -> Result<Answers<()>> {
        let topics = calls.iter().map(|Self(name, count)| {
            CreatePartitionsTopic::default()
                .with_name(text(name).into())
                .with_count(*count)
                .with_assignments(None)
        });
        let request =
            CreatePartitionsRequest::default().with_topics(topics.collect()).with_timeout_ms(TIMEOUT_MS);
        let response = cluster.change_partitions(&request, |response| response.throttle_time_ms).await?;
        let results = response.results.iter();
        Ok(results
            .map(|result| (result.name.to_string(), check(result.error_code, &result.error_message)))
            .collect())
    }
}

/// Gives these partitions these replicas.
#[derive(Clone)]
pub struct Reassign(pub String, pub Vec<(i32, Vec<i32>)>);

impl Call for Reassign {
    type Answer = ();

    fn key(&self) -> String {
        self.0.clone()
    }

    fn records(&self) -> usize {
        self.1.len()
    }

    async fn send(cluster: &Cluster, calls: &[Self]) -> Result<Answers<()>> {
        let topics = calls.iter().map(|Self(name, moves)| {
            let partitions = moves.iter().map(|(index, replicas)| {
                let replicas = replicas.iter().copied().map(BrokerId).collect();
                ReassignablePartition::default().with_partition_index(*index).with_replicas(Some(replicas))
            });
            ReassignableTopic::default().with_name(text(name).into()).with_partitions(partitions.collect())
        });
        let request = AlterPartitionReassignmentsRequest::default()
            .with_topics(topics.collect())
            .with_timeout_ms(TIMEOUT_MS);
        let response = cluster.change(&request).await?;
        check(response.error_code, &response.error_message)?;
        let results = response.responses.iter().map(|topic| {
            let outcome = topic
                .partitions
                .iter()
                .try_for_each(|result| check(result.error_code, &result.error_message));
            (topic.name.to_string(), outcome)
        });
        Ok(results.collect())
    }
}

/// Goes by id where the broker can, so that it never hits a later topic of the same name.
#[derive(Clone)]
pub struct Delete {
    pub name: String,
    pub id: Option<Uuid>,
}

impl Call for Delete {
    type Answer = ();

    fn key(&self) -> String {
        self.name.clone()
    }

    async fn send(cluster: &Cluster, calls: &[Self]) -> Result<Answers<()>> {
        let mut request = DeleteTopicsRequest::default().with_timeout_ms(TIMEOUT_MS);
        let takes_ids = cluster.version::<DeleteTopicsRequest>().await? >= 6;
        for Self { name, id } in calls {
            match (takes_ids, id) {
                (true, Some(id)) => {
                    request.topics.push(DeleteTopicState::default().with_name(None).with_topic_id(*id))
                }
                (true, None) => {
                    request.topics.push(DeleteTopicState::default().with_name(Some(text(name).into())))
                }
                (false, _) => request.topic_names.push(text(name).into()),
            }
        }
        let response = cluster.change_partitions(&request, |response| response.throttle_time_ms).await?;
        let results = response.responses.iter().filter_map(|result| {
            let by_id = calls.iter().find(|call| call.id == Some(result.topic_id)).map(Self::key);
            let absent = [Code::UnknownTopicId, Code::UnknownTopicOrPartition];
            let name = by_id.or_else(|| Some(result.name.as_ref()?.to_string()))?;
            Some((name, check_gone(result.error_code, &result.error_message, &absent)))
        });
        Ok(results.collect())
    }
}
