//! ACL bindings. One has no name and cannot change: it is its seven fields.

mod calls;

use std::sync::Arc;

use async_trait::async_trait;
use heck::ToSnakeCase;
use marline_api::{
    Json, JsonMap,
    catalog::Offer,
    form::{Allowed, Field, Input, Type},
};
use marline_managed::driver::{Desired, Observed, Plan};

use self::calls::{Create, Delete, Describe};
use crate::{
    client::{Batcher, Cluster},
    connection::{Resources, once_visible, plan},
    error::{Error, Result, check_length},
};

pub const TYPE: &str = "kafka_acl";

const NAME: &str = "resource_name";
const PRINCIPAL: &str = "resource_principal";
const HOST: &str = "resource_host";
// Kafka's Any and Match are left out: in a deletion they would be wildcards.
const RESOURCE: Choice = Choice::new("resource_type", 2, &["Topic", "Group", "Cluster", "TransactionalID"]);
const PATTERN: Choice = Choice::new("resource_pattern_type_filter", 3, &["Literal", "Prefixed"]);
const PERMISSION: Choice = Choice::new("resource_permission_type", DENY, &["Deny", "Allow"]);
const OPERATION: Choice = Choice::new(
    "resource_operation",
    2,
    &[
        "All",
        "Read",
        "Write",
        "Create",
        "Delete",
        "Alter",
        "Describe",
        "ClusterAction",
        "DescribeConfigs",
        "AlterConfigs",
        "IdempotentWrite",
    ],
);
const DENY: i8 = 2;
const ALLOW: i8 = 3;

/// An argument with a few values, whose codes in the protocol count up from `first`.
struct Choice {
    argument: &'static str,
    first: i8,
    values: &'static [&'static str],
}

/// A binding, in the protocol's terms.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Binding {
    name: String,
    principal: String,
    host: String,
    resource: i8,
    pattern: i8,
    operation: i8,
    permission: i8,
}

pub fn offer() -> Offer {
    let field = |name, about: &str| Field {
        description: about.into(),
        input: Input::Required,
        ..Field::new(name, Type::String)
    };
    let choice = |choice: Choice, about| Field {
        allowed: Allowed::OneOf(choice.values),
        ..field(choice.argument, about)
    };
    let fields = vec![
        field(
            NAME,
            "The resource's name or prefix, or * for all. The cluster has one name, so there it has no effect.",
        ),
        field(PRINCIPAL, "Who it applies to, such as User:alice."),
        field(HOST, "The address that they connect from, or * for all."),
        choice(RESOURCE, "The type of the resource."),
        choice(PATTERN, "Whether resourceName is a whole name or a prefix."),
        choice(OPERATION, "What is allowed or denied."),
        choice(PERMISSION, "A Deny overrules any Allow."),
        Field { input: Input::None, ..Field::new("id", Type::String) },
    ];
    Offer { name: TYPE.into(), description: "One Kafka ACL binding.".into(), fields }
}

pub struct Acls {
    describe: Batcher<Describe>,
    create: Batcher<Create>,
    delete: Batcher<Delete>,
}

#[async_trait]
impl Resources for Acls {
    fn id(&self, known: &Observed) -> Result<String> {
        Ok(Json::from(known.attributes.clone()).to_string())
    }

    /// An id is a JSON object of the seven fields. Any other text names nothing.
    async fn find(&self, id: &str) -> Result<Option<Observed>> {
        let fields = serde_json::from_str::<JsonMap>(id).unwrap_or_default().into_iter();
        match Binding::of(&fields.map(|(key, value)| (key.to_snake_case(), value)).collect()) {
            Ok(binding) => self.look_up(&binding).await,
            Err(_) => Ok(None),
        }
    }

    fn plan(&self, current: Option<&Observed>, desired: Desired) -> Result<Plan<'_>> {
        let wanted = Binding::of(desired.arguments)?;
        let is_there =
            current.is_some_and(|current| Binding::of(&current.attributes).is_ok_and(|now| now == wanted));
        let create = async move {
            self.create.call(Create(wanted.clone())).await?;
            Ok((once_visible(|| self.look_up(&wanted), |_| true).await?, None))
        };
        Ok(plan(&[(NAME, !is_there)], create))
    }

    async fn delete(&self, current: &Observed) -> Result<()> {
        self.delete.call(Delete(Binding::of(&current.attributes)?)).await
    }
}

impl Acls {
    pub fn new(cluster: &Arc<Cluster>) -> Self {
        Self { describe: Batcher::new(cluster), create: Batcher::new(cluster), delete: Batcher::new(cluster) }
    }

    async fn look_up(&self, binding: &Binding) -> Result<Option<Observed>> {
        let standing = self.describe.call(Describe(binding.clone())).await?;
        let mut attributes = binding.attributes();
        attributes.insert(
            "overrules_allow".into(),
            (binding.permission == DENY && standing.contains(&ALLOW)).into(),
        );
        Ok(standing.contains(&binding.permission).then_some(Observed { attributes, notes: Json::Null }))
    }
}

impl Binding {
    fn of(values: &JsonMap) -> Result<Self> {
        let text = |argument: &str| {
            let text = values.get(argument).and_then(Json::as_str).filter(|text| !text.is_empty());
            let text = text.ok_or_else(|| Error::invalid("it must not be empty"));
            text.and_then(|text| check_length(text).map(|()| text.to_owned()))
                .map_err(|error| error.at(argument))
        };
        let is_cluster = values.get(RESOURCE.argument).is_some_and(|resource| resource == "Cluster");
        Ok(Self {
            name: if is_cluster { "kafka-cluster".into() } else { text(NAME)? },
            principal: text(PRINCIPAL)?,
            host: text(HOST)?,
            resource: RESOURCE.code(values)?,
            pattern: PATTERN.code(values)?,
            operation: OPERATION.code(values)?,
            permission: PERMISSION.code(values)?,
        })
    }

    fn attributes(&self) -> JsonMap {
        let texts = [(NAME, &*self.name), (PRINCIPAL, &self.principal), (HOST, &self.host)];
        let codes = [
            (RESOURCE, self.resource),
            (PATTERN, self.pattern),
            (OPERATION, self.operation),
            (PERMISSION, self.permission),
        ];
        let chosen = codes
            .map(|(choice, code)| (choice.argument, choice.values[usize::from(code.abs_diff(choice.first))]));
        texts.into_iter().chain(chosen).map(|(argument, value)| (argument.to_owned(), value.into())).collect()
    }
}

impl Choice {
    const fn new(argument: &'static str, first: i8, values: &'static [&'static str]) -> Self {
        Self { argument, first, values }
    }

    fn code(&self, values: &JsonMap) -> Result<i8> {
        let given = values.get(self.argument).and_then(Json::as_str);
        let found = self.values.iter().zip(self.first..).find(|(value, _)| Some(**value) == given);
        let refusal =
            || Error::invalid(format_args!("it must be one of {}", self.values.join(", "))).at(self.argument);
        found.map(|(_, code)| code).ok_or_else(refusal)
    }
}
