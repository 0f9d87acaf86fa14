//! Whether a topic has ever had a record.

use std::{collections::HashMap, sync::Arc};

use futures::future::join_all;
use kafka_protocol::messages::{
    BrokerId, ListOffsetsRequest, MetadataResponse,
    list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic},
};

use super::describe::metadata;
use crate::{
    client::{Answers, Call, Cluster, Direct, TIMEOUT_MS, address},
    error::Result,
};

/// In place of a time, asks for the end of the log.
const LATEST: i64 = -1;
/// A consumer is not told of records that have yet to be replicated. One that gives this id is.
const DEBUGGER: BrokerId = BrokerId(-2);

/// Whether the log of each partition ends at offset 0. There is no answer while a leader gives none.
#[derive(Clone)]
pub struct IsEmpty {
    pub name: String,
    pub leaders: Arc<Direct>,
}

impl Call for IsEmpty {
    type Answer = Option<bool>;

    fn key(&self) -> String {
        self.name.clone()
    }

    async fn send(cluster: &Cluster, calls: &[Self]) -> Result<Answers<Option<bool>>> {
        let metadata = metadata(cluster, calls.iter().map(Self::key).collect()).await?;
        let asked = metadata.brokers.iter().map(async |broker| {
            let request = request_for(broker.node_id, &metadata)?;
            calls.first()?.leaders.ask(cluster, &address(&broker.host, broker.port), &request).await
        });
        let mut ends = HashMap::new();
        for topic in join_all(asked).await.into_iter().flatten().flat_map(|response| response.topics) {
            for partition in topic.partitions.iter().filter(|partition| partition.error_code == 0) {
                ends.insert((topic.name.clone(), partition.partition_index), partition.offset);
            }
        }
        let answers = metadata.topics.iter().filter_map(|topic| {
            let name = topic.name.clone()?;
            let ends: Vec<Option<i64>> = topic
                .partitions
                .iter()
                .map(|partition| ends.get(&(name.clone(), partition.partition_index)).copied())
                .collect();
            let is_empty = if topic.is_internal || ends.iter().flatten().any(|end| *end != 0) {
                Some(false)
            } else if topic.error_code != 0 || ends.is_empty() || ends.contains(&None) {
                None
            } else {
                Some(true)
            };
            Some((name.to_string(), Ok(is_empty)))
        });
        Ok(answers.collect())
    }
}

/// Asks about the partitions that `leader` leads, if there are any. The epoch makes a former leader refuse.
fn request_for(leader: BrokerId, metadata: &MetadataResponse) -> Option<ListOffsetsRequest> {
    let mut request = ListOffsetsRequest::default().with_replica_id(DEBUGGER).with_timeout_ms(TIMEOUT_MS);
    for topic in &metadata.topics {
        let led = topic.partitions.iter().filter(|partition| partition.leader_id == leader);
        let partitions: Vec<_> = led
            .map(|partition| {
                ListOffsetsPartition::default()
                    .with_partition_index(partition.partition_index)
                    .with_current_leader_epoch(partition.leader_epoch)
                    .with_timestamp(LATEST)
            })
            .collect();
        if let Some(name) = &topic.name
            && !partitions.is_empty()
        {
            request
                .topics
                .push(ListOffsetsTopic::default().with_name(name.clone()).with_partitions(partitions));
        }
    }
    (!request.topics.is_empty()).then_some(request)
}
