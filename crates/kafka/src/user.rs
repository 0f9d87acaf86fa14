//! SCRAM users. A user exists while it has a credential for at least one mechanism.

mod calls;
mod writes;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;
use marline_api::{
    JsonMap,
    catalog::Offer,
    form::{Allowed, Field, Input, Secrecy, Type},
};
use marline_managed::driver::{Desired, Observed, Plan};
use serde::Deserialize;
use serde_json::json;

use self::{
    calls::{Alter, Describe},
    writes::{Writes, next_iterations},
};
use crate::{
    client::{Batcher, Cluster, Scram},
    connection::{Resources, once_visible, plan},
    error::{Error, Result, check_length, parse},
};

pub const TYPE: &str = "kafka_user";

/// A user's mechanisms, each with its number of iterations. That is all that Kafka tells.
type Credentials = BTreeMap<Scram, i32>;

pub fn offer() -> Offer {
    let fields = vec![
        Field {
            description: "The mechanisms that the user can log in with. Any other is removed.".into(),
            allowed: Allowed::OneOf(&Scram::NAMES),
            default: Some(json!([Scram::Sha512.name()]).into()),
            ..Field::new("mechanisms", Type::List(Type::String.into()))
        },
        Field {
            description: "The password. Without it a new user gets a random one, in the connection Secret."
                .into(),
            secrecy: Secrecy::Secret,
            ..Field::new("password", Type::String)
        },
        Field { input: Input::None, ..Field::new("name", Type::String) },
    ];
    Offer { name: TYPE.into(), description: "A Kafka SCRAM user, named by its external name.".into(), fields }
}

/// A user's arguments or attributes.
#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    name: String,
    mechanisms: Vec<String>,
    password: Option<String>,
}

pub struct Users {
    describe: Batcher<Describe>,
    alter: Batcher<Alter>,
}

#[async_trait]
impl Resources for Users {
    fn id(&self, known: &Observed) -> Result<String> {
        Ok(parse::<User>(&known.attributes)?.name)
    }

    async fn find(&self, name: &str) -> Result<Option<Observed>> {
        check_length(name)?;
        Ok(self.describe(name).await?.map(|credentials| observed(name, &credentials, Writes::default())))
    }

    async fn find_again(&self, known: &Observed) -> Result<Option<Observed>> {
        let name = self.id(known)?;
        Ok(self.describe(&name).await?.map(|credentials| observed(&name, &credentials, Writes::of(known))))
    }

    fn plan(&self, current: Option<&Observed>, desired: Desired) -> Result<Plan<'_>> {
        let wanted: User = parse(desired.arguments)?;
        wanted.check()?;
        let had = current.map(|current| parse::<User>(&current.attributes)?.mechanisms()).transpose()?;
        let mechanisms = match &had {
            Some(had) if !desired.enforce.contains("mechanisms") => had.clone(),
            _ => wanted.mechanisms()?,
        };
        let is_rotated = wanted.password.is_some() && desired.resend.contains("password");
        let changes = [("mechanisms", had.as_ref() != Some(&mechanisms)), ("password", is_rotated)];
        let writes = current.map(Writes::of).unwrap_or_default();
        Ok(plan(&changes, self.enrol(wanted, mechanisms, is_rotated, writes)))
    }

    async fn delete(&self, current: &Observed) -> Result<()> {
        let name = self.id(current)?;
        for mechanism in Scram::ALL {
            self.alter.call(Alter::removal(&name, mechanism)).await?;
        }
        Ok(())
    }
}

impl Users {
    pub fn new(cluster: &Arc<Cluster>) -> Self {
        Self { describe: Batcher::new(cluster), alter: Batcher::new(cluster) }
    }

    async fn describe(&self, name: &str) -> Result<Option<Credentials>> {
        self.describe.call(Describe(name.to_owned())).await
    }

    /// Sets credentials before it removes any, so that the user can always log in.
    async fn enrol(
        &self,
        user: User,
        mechanisms: BTreeSet<Scram>,
        is_rotated: bool,
        mut writes: Writes,
    ) -> Result<(Observed, Option<Error>)> {
        let before = self.describe(&user.name).await?.unwrap_or_default();
        let mut after = before.clone();
        for mechanism in
            mechanisms.iter().copied().filter(|mechanism| is_rotated || !before.contains_key(mechanism))
        {
            let unknown = || {
                Error::invalid("adding a mechanism takes the password, which Kafka does not tell")
                    .at("password")
            };
            let password = user.password.as_ref().ok_or_else(unknown)?;
            let iterations = next_iterations(before.get(&mechanism).copied());
            self.alter.call(Alter::setting(&user.name, mechanism, password, iterations)?).await?;
            after.insert(mechanism, iterations);
            writes.note(mechanism, iterations, password);
        }
        for mechanism in before.keys().filter(|mechanism| !mechanisms.contains(mechanism)) {
            self.alter.call(Alter::removal(&user.name, *mechanism)).await?;
            after.remove(mechanism);
        }
        once_visible(|| self.describe(&user.name), |now| *now == after).await?;
        Ok((observed(&user.name, &after, writes), None))
    }
}

impl User {
    /// Refuses what Kafka would store, but nobody could log in with.
    fn check(&self) -> Result<()> {
        if !self.name.is_ascii() || self.name.contains('\0') {
            let cause = "Kafka lets a user log in only if its name is in ASCII, with no NUL";
            return Err(Error::invalid(cause));
        }
        if self.password.as_deref() == Some("") {
            return Err(
                Error::invalid("Kafka's own client cannot log in with an empty password").at("password")
            );
        }
        Ok(())
    }

    fn mechanisms(&self) -> Result<BTreeSet<Scram>> {
        if self.mechanisms.is_empty() {
            return Ok([Scram::Sha512].into());
        }
        let unknown =
            || Error::invalid(format_args!("each must be {}", Scram::NAMES.join(" or "))).at("mechanisms");
        self.mechanisms.iter().map(|name| Scram::named(name).ok_or_else(unknown)).collect()
    }
}

/// Whether `current` still has the password among `arguments`, as Marline set it.
pub fn has_login(current: &Observed, arguments: &JsonMap) -> Option<bool> {
    Writes::of(current).has_password(arguments.get("password")?.as_str()?)
}

fn observed(name: &str, credentials: &Credentials, writes: Writes) -> Observed {
    let mechanisms = credentials.keys().map(|mechanism| mechanism.name()).collect();
    let attributes =
        JsonMap::from_iter([("name".to_owned(), name.into()), ("mechanisms".to_owned(), mechanisms)]);
    Observed { attributes, notes: writes.into_notes(credentials) }
}
