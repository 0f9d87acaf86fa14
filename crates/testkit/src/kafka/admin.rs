//! Looks at a cluster and changes it behind the operator's back. It shares no code with the driver.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use anyhow::{Context, Result, bail};
use aws_lc_rs::pbkdf2;
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::BytesMut;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records::{Compression, Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType};

use super::wire::{Request, call};
use super::{Kafka, Listener, Node};
use crate::eventually;

const TIMEOUT_MS: i32 = 60_000;
const TOPIC: i8 = 2;

/// A topic as a broker has it.
#[derive(Debug, PartialEq, Eq)]
pub struct Topic {
    /// Its id, in standard base64.
    pub id: String,
    /// The replicas of each partition.
    pub replicas: Vec<Vec<i32>>,
    /// The configs that are set on the topic itself.
    pub overrides: BTreeMap<String, String>,
}

/// A binding for any host: the resource's name, then the protocol's codes of the resource type, the pattern
/// type, the operation and the permission.
pub type Acl = (String, [i8; 4]);

impl Kafka {
    /// The topic `name`, if there is one.
    pub async fn topic(&self, name: &str) -> Result<Option<Topic>> {
        let wanted = metadata_request::MetadataRequestTopic::default().with_name(Some(text(name).into()));
        let request =
            MetadataRequest::default().with_topics(Some(vec![wanted])).with_allow_auto_topic_creation(false);
        let mut topic = self.call(12, &request).await?.topics.remove(0);
        if topic.error_code == ResponseError::UnknownTopicOrPartition.code() {
            return Ok(None);
        }
        check(topic.error_code)?;
        let resource = describe_configs_request::DescribeConfigsResource::default().with_resource_type(TOPIC);
        let resource = resource.with_resource_name(text(name)).with_configuration_keys(None);
        let configs = self
            .call(4, &DescribeConfigsRequest::default().with_resources(vec![resource]))
            .await?
            .results
            .remove(0);
        let overrides = configs.configs.iter().filter(|config| config.config_source == 1);
        topic.partitions.sort_by_key(|partition| partition.partition_index);
        Ok(Some(Topic {
            id: BASE64_STANDARD.encode(topic.topic_id),
            replicas: topic
                .partitions
                .iter()
                .map(|partition| partition.replica_nodes.iter().map(|id| id.0).collect())
                .collect(),
            overrides: overrides
                .map(|config| (config.name.to_string(), config.value.as_deref().unwrap_or_default().into()))
                .collect(),
        }))
    }

    /// The names of all topics.
    pub async fn topics(&self) -> Result<Vec<String>> {
        let topics = self.call(12, &MetadataRequest::default().with_topics(None)).await?.topics;
        Ok(topics.iter().filter_map(|topic| Some(topic.name.as_ref()?.to_string())).collect())
    }

    /// Creates topics with one replica, in one request.
    pub async fn create_topics(&self, names: &[String], partitions: i32) -> Result<()> {
        let topic = create_topics_request::CreatableTopic::default()
            .with_num_partitions(partitions)
            .with_replication_factor(1);
        let topics = names.iter().map(|name| topic.clone().with_name(text(name).into()));
        let request =
            CreateTopicsRequest::default().with_topics(topics.collect()).with_timeout_ms(TIMEOUT_MS);
        self.call(7, &request).await?.topics.iter().try_for_each(|topic| check(topic.error_code))
    }

    /// Deletes a topic.
    pub async fn delete_topic(&self, name: &str) -> Result<()> {
        let request = DeleteTopicsRequest::default()
            .with_topic_names(vec![text(name).into()])
            .with_timeout_ms(TIMEOUT_MS);
        check(self.call(5, &request).await?.responses[0].error_code)
    }

    /// Sets one config of a topic.
    pub async fn configure(&self, topic: &str, key: &str, value: &str) -> Result<()> {
        use incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
        let config = AlterableConfig::default().with_name(text(key)).with_value(Some(text(value)));
        let resource =
            AlterConfigsResource::default().with_resource_type(TOPIC).with_resource_name(text(topic));
        let request = IncrementalAlterConfigsRequest::default()
            .with_resources(vec![resource.with_configs(vec![config])]);
        check(self.call(1, &request).await?.responses[0].error_code)
    }

    /// Appends a record to partition 0, and returns its offset.
    pub async fn produce(&self, topic: &str) -> Result<i64> {
        self.produce_to(topic, 0).await
    }

    /// Appends a record to that partition, at whichever broker leads it, and returns its offset.
    pub async fn produce_to(&self, topic: &str, partition: i32) -> Result<i64> {
        let record = Record {
            transactional: false,
            control: false,
            delete_horizon: false,
            partition_leader_epoch: -1,
            producer_id: -1,
            producer_epoch: -1,
            timestamp_type: TimestampType::Creation,
            offset: 0,
            sequence: -1,
            timestamp: -1,
            key: Some("key".into()),
            value: Some("value".into()),
            headers: Default::default(),
        };
        let mut records = BytesMut::new();
        RecordBatchEncoder::encode(
            &mut records,
            [&record],
            &RecordEncodeOptions { version: 2, compression: Compression::None },
        )?;
        let partition = produce_request::PartitionProduceData::default()
            .with_index(partition)
            .with_records(Some(records.freeze()));
        let data = produce_request::TopicProduceData::default()
            .with_name(text(topic).into())
            .with_partition_data(vec![partition]);
        let request =
            ProduceRequest::default().with_acks(1).with_timeout_ms(TIMEOUT_MS).with_topic_data(vec![data]);
        let append = async || {
            for node in self.nodes.iter().filter(|node| node.is_up()) {
                let mut response = call(node.address(Listener::Internal), 9, &request).await?;
                let result = response.responses.remove(0).partition_responses.remove(0);
                if result.error_code == 0 {
                    return Ok(result.base_offset);
                }
            }
            bail!("no broker takes it")
        };
        Ok(eventually("a record to be appended", append).await)
    }

    /// Lets `user` add or remove one partition a second.
    pub async fn throttle(&self, user: &str) -> Result<()> {
        use alter_client_quotas_request::{EntityData, EntryData, OpData};
        let entity = EntityData::default().with_entity_type(text("user")).with_entity_name(Some(text(user)));
        let rate = OpData::default().with_key(text("controller_mutation_rate")).with_value(1.0);
        let entry = EntryData::default().with_entity(vec![entity]).with_ops(vec![rate]);
        let request = AlterClientQuotasRequest::default().with_entries(vec![entry]);
        check(self.call(1, &request).await?.entries[0].error_code)
    }

    /// The bindings of `principal`, in order.
    pub async fn acls(&self, principal: &str) -> Result<Vec<Acl>> {
        let mut request =
            DescribeAclsRequest::default().with_resource_name_filter(None).with_host_filter(None);
        // In a filter, 1 matches anything.
        [
            request.resource_type_filter,
            request.pattern_type_filter,
            request.operation,
            request.permission_type,
        ] = [1; 4];
        let response = self.call(3, &request.with_principal_filter(Some(text(principal)))).await?;
        check(response.error_code)?;
        let mut acls = Vec::new();
        for on in response.resources {
            let codes = on
                .acls
                .iter()
                .map(|acl| [on.resource_type, on.pattern_type, acl.operation, acl.permission_type]);
            acls.extend(codes.map(|codes| (on.resource_name.to_string(), codes)));
        }
        acls.sort();
        Ok(acls)
    }

    /// Creates a binding, and waits until it is in effect.
    pub async fn create_acl(&self, principal: &str, acl: &Acl) -> Result<()> {
        let mut creation =
            create_acls_request::AclCreation::default().with_resource_name(text(&acl.0)).with_host(text("*"));
        [
            creation.resource_type,
            creation.resource_pattern_type,
            creation.operation,
            creation.permission_type,
        ] = acl.1;
        let request =
            CreateAclsRequest::default().with_creations(vec![creation.with_principal(text(principal))]);
        check(self.call(3, &request).await?.results[0].error_code)?;
        eventually("the binding to show", async || {
            self.acls(principal).await?.into_iter().find(|other| other == acl).context("not yet")
        })
        .await;
        Ok(())
    }

    /// Gives `user` a SCRAM-SHA-512 password, and waits until the user shows.
    pub async fn set_password(&self, user: &str, password: &str) -> Result<()> {
        let (rounds, mut salted) = (NonZeroU32::new(4096).context("not zero")?, vec![0; 64]);
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA512, rounds, b"salt", password.as_bytes(), &mut salted);
        let upsertion =
            alter_user_scram_credentials_request::ScramCredentialUpsertion::default().with_name(text(user));
        let upsertion = upsertion
            .with_mechanism(2)
            .with_iterations(4096)
            .with_salt("salt".into())
            .with_salted_password(salted.into());
        let request = AlterUserScramCredentialsRequest::default().with_upsertions(vec![upsertion]);
        let before = self.iterations(user).await?;
        check(self.call(0, &request).await?.results[0].error_code)?;
        eventually("the user to show", async || {
            // The operator may have put its own password back already.
            let now = self.iterations(user).await?;
            (now != before || now.contains(&("SCRAM-SHA-512", 4096))).then_some(()).context("not yet")
        })
        .await;
        Ok(())
    }

    /// The SCRAM mechanisms that `user` has a password for.
    pub async fn mechanisms(&self, user: &str) -> Result<Vec<&'static str>> {
        Ok(self.iterations(user).await?.into_iter().map(|(mechanism, _)| mechanism).collect())
    }

    /// Those mechanisms, each with its number of iterations.
    pub async fn iterations(&self, user: &str) -> Result<Vec<(&'static str, i32)>> {
        let user = describe_user_scram_credentials_request::UserName::default().with_name(text(user));
        let request = DescribeUserScramCredentialsRequest::default().with_users(Some(vec![user]));
        let result = self.call(0, &request).await?.results.remove(0);
        if result.error_code != ResponseError::ResourceNotFound.code() {
            check(result.error_code)?;
        }
        let name = |code| if code == 1 { "SCRAM-SHA-256" } else { "SCRAM-SHA-512" };
        Ok(result.credential_infos.iter().map(|info| (name(info.mechanism), info.iterations)).collect())
    }

    /// The id of the node that is the active controller.
    pub async fn controller(&self) -> Result<usize> {
        let topic =
            describe_quorum_request::TopicData::default().with_topic_name(text("__cluster_metadata").into());
        let request = DescribeQuorumRequest::default()
            .with_topics(vec![topic.with_partitions(vec![Default::default()])]);
        let response = self.call(1, &request).await?;
        check(response.error_code)?;
        Ok(response.topics[0].partitions[0].leader_id.0.try_into()?)
    }

    async fn call<R: Request>(&self, version: i16, request: &R) -> Result<R::Response> {
        let node = self.nodes.iter().find(|node| node.is_up()).context("no broker is up")?;
        call(node.address(Listener::Internal), version, request).await
    }
}

/// How many live brokers `node` knows of.
pub(super) async fn brokers(node: &Node) -> Result<usize> {
    Ok(call(node.address(Listener::Internal), 12, &MetadataRequest::default()).await?.brokers.len())
}

fn check(code: i16) -> Result<()> {
    match ResponseError::try_from_code(code) {
        Some(error) => bail!("the broker says {error}"),
        None => Ok(()),
    }
}

fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}
