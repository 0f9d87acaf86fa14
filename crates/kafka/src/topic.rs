//! Topics. Each part of a change is tried whatever becomes of the others, and none recreates a topic.

mod change;
mod config;
mod describe;
mod offsets;
mod replicas;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use marline_api::{
    catalog::Offer,
    form::{Allowed, Field, Input, Type},
};
use marline_managed::driver::{Desired, FaultClass, Observed, Plan};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::{
    change::{Configure, Create, Delete, Grow, Reassign},
    config::Changes,
    describe::{Describe, Description, Exists},
    offsets::IsEmpty,
};
use crate::{
    client::{Batcher, Cluster, Direct, retry},
    connection::{GRACE, LAG, Resources, once_visible, plan},
    error::{Error, Result, check_length, parse},
};

pub const TYPE: &str = "kafka_topic";
/// How long a read may go on differing from a change. After that, it is how Kafka spells the new value.
const SETTLING: Duration = Duration::from_secs(5);

pub fn offer() -> Offer {
    let count = |name, most, about: &str| Field {
        description: about.into(),
        input: Input::Required,
        allowed: Allowed::Integers(1, most),
        ..Field::new(name, Type::Number)
    };
    let about_config = "Overrides of the topic's configs. A key that is removed returns to its default.";
    let mut fields = vec![
        count(
            "partitions",
            100_000,
            "The number of partitions. It can only grow, which moves keys to other partitions.",
        ),
        count(
            "replication_factor",
            i16::MAX.into(),
            "The number of replicas of each partition. A change reassigns them.",
        ),
        Field { description: about_config.into(), ..Field::new("config", Type::Map(Type::String.into())) },
    ];
    fields.extend(["name", "id"].map(|name| Field { input: Input::None, ..Field::new(name, Type::String) }));
    Offer { name: TYPE.into(), description: "A Kafka topic, named by its external name.".into(), fields }
}

/// A topic's arguments or attributes. A config without a value is to return to its default.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Topic {
    name: String,
    id: Option<String>,
    partitions: Option<i32>,
    replication_factor: Option<i16>,
    config: Changes,
}

/// What the attributes do not say.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Notes {
    /// The configs that are set on the topic itself.
    overrides: Vec<String>,
    /// Whether some partitions have more replicas than the replication factor shown.
    is_uneven: bool,
}

/// What has to change.
struct Difference {
    config: Changes,
    partitions: Option<i32>,
    replication_factor: Option<i16>,
}

pub struct Topics {
    describe: Batcher<Describe>,
    exists: Batcher<Exists>,
    create: Batcher<Create>,
    configure: Batcher<Configure>,
    grow: Batcher<Grow>,
    reassign: Batcher<Reassign>,
    delete: Batcher<Delete>,
    is_empty: Batcher<IsEmpty>,
    leaders: Arc<Direct>,
}

#[async_trait]
impl Resources for Topics {
    fn id(&self, known: &Observed) -> Result<String> {
        Ok(known.attributes.get("name").and_then(|name| name.as_str()).unwrap_or_default().to_owned())
    }

    async fn find(&self, name: &str) -> Result<Option<Observed>> {
        check_length(name)?;
        // A broker that is behind calls a topic unknown, so only the controller's word counts for that.
        let look = || async {
            let description = self.describe(name).await?;
            let is_behind = description.is_none() && self.exists.call(Exists(name.to_owned())).await?;
            Ok::<_, Error>((description, is_behind))
        };
        match retry(LAG, look, |found| matches!(found, Ok((_, true)))).await? {
            (_, true) => Err(Error::failed("the controller has the topic, but the broker does not show it")),
            (description, false) => Ok(description.map(observed)),
        }
    }

    fn plan(&self, current: Option<&Observed>, desired: Desired) -> Result<Plan<'_>> {
        let wanted: Topic = parse(desired.arguments)?;
        let mut texts = wanted.config.keys().chain(wanted.config.values().flatten());
        texts.try_for_each(|text| check_length(text)).map_err(|error| error.at("config"))?;
        let Some(current) = current else { return Ok(plan(&[("name", true)], self.create(wanted))) };
        let difference = wanted.difference(current)?;
        let changes = [
            ("config", !difference.config.is_empty()),
            ("partitions", difference.partitions.is_some()),
            ("replication_factor", difference.replication_factor.is_some()),
        ];
        let partitions = current.attributes.get("partitions").and_then(|count| count.as_i64());
        Ok(plan(&changes, self.update(wanted, difference, partitions.unwrap_or_default())))
    }

    async fn delete(&self, current: &Observed) -> Result<()> {
        let Topic { name, id, .. } = parse(&current.attributes)?;
        self.delete.call(Delete { name, id: id.as_deref().and_then(describe::parse_id) }).await
    }
}

impl Topics {
    pub fn new(cluster: &Arc<Cluster>) -> Self {
        Self {
            describe: Batcher::new(cluster),
            exists: Batcher::new(cluster),
            create: Batcher::new(cluster),
            configure: Batcher::new(cluster),
            grow: Batcher::new(cluster),
            reassign: Batcher::new(cluster),
            delete: Batcher::new(cluster),
            is_empty: Batcher::new(cluster),
            leaders: Arc::default(),
        }
    }

    /// Whether no record has ever been written to `current`.
    pub async fn is_unused(&self, current: &Observed) -> bool {
        let Ok(name) = self.id(current) else { return false };
        let ask = || self.is_empty.call(IsEmpty { name: name.clone(), leaders: self.leaders.clone() });
        // The leader of a new partition takes a moment to open its log.
        matches!(retry(GRACE, ask, |answer| matches!(answer, Ok(None))).await, Ok(Some(true)))
    }

    async fn describe(&self, name: &str) -> Result<Option<Description>> {
        self.describe.call(Describe(name.to_owned())).await
    }

    async fn create(&self, wanted: Topic) -> Result<(Observed, Option<Error>)> {
        let name = wanted.name.clone();
        self.create.call(Create(wanted)).await?;
        Ok((observed(once_visible(|| self.describe(&name), |_| true).await?), None))
    }

    async fn update(
        &self,
        wanted: Topic,
        difference: Difference,
        partitions: i64,
    ) -> Result<(Observed, Option<Error>)> {
        let (name, mut undone) = (&wanted.name, Vec::new());
        // What a read has to show, of all that the controller accepts.
        let mut accepted = Topic::default();
        if !difference.config.is_empty() {
            match self.configure.call(Configure(name.clone(), difference.config.clone())).await {
                Ok(()) => accepted.config = difference.config,
                Err(error) => undone.push(error),
            }
        }
        match difference.partitions {
            Some(fewer) if i64::from(fewer) < partitions => {
                let cause =
                    format!("the topic has {partitions} partitions, and Kafka cannot shrink it to {fewer}");
                undone.push(Error::invalid(cause).at("partitions"));
            }
            Some(more) => match self.grow.call(Grow(name.clone(), more)).await {
                Ok(()) => accepted.partitions = Some(more),
                Err(error) => undone.push(error),
            },
            None => {}
        }
        if let Some(factor) = difference.replication_factor {
            undone.extend(self.move_replicas(name, factor).await.err());
        }

        let read = || async { self.describe(name).await.map(|found| found.map(observed)) };
        let is_behind = |now: &Observed| {
            accepted.difference(now).is_ok_and(|rest| !rest.config.is_empty() || rest.partitions.is_some())
        };
        let now = retry(SETTLING, read, |now| matches!(now, Ok(Some(now)) if is_behind(now))).await?;
        let now = now.ok_or_else(|| Error::failed("the topic has gone"))?;
        // What may pass comes first, so that it is tried again.
        let undone = undone.into_iter().min_by_key(|error| error.fault.class == FaultClass::Invalid);
        let undone = undone.map(|error| match error.fault.class {
            FaultClass::Invalid => error.with_class(FaultClass::Refused),
            _ => error,
        });
        Ok((now, undone))
    }

    /// Starts a reassignment unless one is under way. Copying can take hours, so it is not waited for.
    async fn move_replicas(&self, name: &str, factor: i16) -> Result<()> {
        let at_fault = |error: Error| error.at("replication_factor");
        let topic = self.describe(name).await?.ok_or_else(|| Error::failed("the topic has gone"))?;
        if topic.partitions.iter().all(|partition| partition.adding.is_none()) {
            let Some(moves) =
                replicas::resize(&topic.partitions, &topic.brokers, factor.unsigned_abs().into())
            else {
                let cause = format!(
                    "{factor} replicas need as many live brokers, and the cluster has {}",
                    topic.brokers.len()
                );
                return Err(at_fault(Error::failed(cause)));
            };
            if moves.is_empty() {
                return Ok(());
            }
            self.reassign.call(Reassign(name.to_owned(), moves)).await.map_err(at_fault)?;
        }
        Err(at_fault(FaultClass::Underway.because("partitions are being reassigned").into()))
    }
}

impl Topic {
    fn difference(&self, current: &Observed) -> Result<Difference> {
        let (now, notes): (Self, _) =
            (parse(&current.attributes)?, Notes::deserialize(&current.notes).unwrap_or_default());
        let is_other_factor = |factor: &i16| notes.is_uneven || Some(*factor) != now.replication_factor;
        Ok(Difference {
            config: config::changes(&self.config, &now.config, &notes.overrides),
            partitions: self.partitions.filter(|count| Some(*count) != now.partitions),
            replication_factor: self.replication_factor.filter(is_other_factor),
        })
    }
}

fn observed(Description { name, id, partitions, config, overrides, .. }: Description) -> Observed {
    // The list of a partition that is moving also has the replicas still to be filled.
    let factors = || {
        partitions
            .iter()
            .map(|partition| partition.replicas.len().saturating_sub(partition.adding.unwrap_or(0)))
    };
    let attributes = [
        ("name", name.into()),
        ("id", id.into()),
        ("partitions", partitions.len().into()),
        ("replication_factor", factors().min().into()),
        ("config", config.into()),
    ];
    Observed {
        attributes: attributes.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
        notes: json!(Notes { overrides, is_uneven: factors().min() != factors().max() }),
    }
}
