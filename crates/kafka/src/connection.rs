//! The [`Connection`] of one config, which hands each call to the type that it is about.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use marline_api::JsonMap;
use marline_managed::driver::{Applied, Connection, Desired, Fault, FaultClass, Observed, Plan};

use crate::{
    acl::{self, Acls},
    client::{Cluster, retry},
    error::{Error, Result},
    topic::{self, Topics},
    user::{self, Users},
};

/// A broker answers from its own copy of the metadata. This is how long that may take to show a change.
pub const LAG: Duration = Duration::from_secs(20);
/// How long a resource that was there has to be missing before it counts as gone.
pub const GRACE: Duration = Duration::from_secs(2);

/// The resources of one type.
#[async_trait]
pub trait Resources: Send + Sync {
    /// The import id of `known`.
    fn id(&self, known: &Observed) -> Result<String>;
    async fn find(&self, id: &str) -> Result<Option<Observed>>;
    /// `known`, as it is now.
    async fn find_again(&self, known: &Observed) -> Result<Option<Observed>> {
        self.find(&self.id(known)?).await
    }
    fn plan(&self, current: Option<&Observed>, desired: Desired) -> Result<Plan<'_>>;
    async fn delete(&self, current: &Observed) -> Result<()>;
}

pub struct Admin {
    cluster: Arc<Cluster>,
    topics: Topics,
    acls: Acls,
    users: Users,
}

impl Admin {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            topics: Topics::new(&cluster),
            acls: Acls::new(&cluster),
            users: Users::new(&cluster),
            cluster,
        }
    }

    fn of(&self, type_name: &str) -> Result<&dyn Resources> {
        match type_name {
            topic::TYPE => Ok(&self.topics),
            acl::TYPE => Ok(&self.acls),
            user::TYPE => Ok(&self.users),
            _ => Err(Error::invalid(format_args!("{type_name} is not served"))),
        }
    }
}

#[async_trait]
impl Connection for Admin {
    fn is_alive(&self) -> bool {
        self.cluster.is_alive()
    }

    fn endpoint(&self) -> Option<&str> {
        self.cluster.id.as_deref()
    }

    async fn check(&self) -> Result<(), Fault> {
        Ok(self.cluster.check().await?)
    }

    async fn is_unused(&self, type_name: &str, current: &Observed) -> bool {
        type_name == topic::TYPE && self.topics.is_unused(current).await
    }

    async fn has_login(&self, type_name: &str, current: &Observed, arguments: &JsonMap) -> Option<bool> {
        if type_name == user::TYPE { user::has_login(current, arguments) } else { None }
    }

    async fn read(&self, type_name: &str, known: &Observed) -> Result<Option<Observed>, Fault> {
        let resources = self.of(type_name)?;
        Ok(retry(GRACE, || resources.find_again(known), |found| matches!(found, Ok(None))).await?)
    }

    async fn import(&self, type_name: &str, id: &str) -> Result<Option<Observed>, Fault> {
        Ok(self.of(type_name)?.find(id).await?)
    }

    async fn plan<'a>(
        &'a self,
        type_name: &'a str,
        current: Option<&Observed>,
        desired: Desired<'_>,
    ) -> Result<Plan<'a>, Fault> {
        Ok(self.of(type_name)?.plan(current, desired)?)
    }

    async fn delete(&self, type_name: &str, current: &Observed) -> Result<(), Fault> {
        let resources = self.of(type_name)?;
        resources.delete(current).await?;
        // Whoever takes the name next must not find the old one. It is deleted whatever this read says.
        let id = resources.id(current)?;
        retry(GRACE, || resources.find(&id), |found| matches!(found, Ok(Some(_)))).await.ok();
        Ok(())
    }
}

/// The plan to change those arguments in place by `apply`, which gives the result and what it left undone.
pub fn plan<'a>(
    changes: &[(&str, bool)],
    apply: impl Future<Output = Result<(Observed, Option<Error>)>> + Send + 'a,
) -> Plan<'a> {
    let changes = changes.iter().filter(|(_, differs)| *differs).map(|(name, _)| name.to_string()).collect();
    let apply = async {
        match apply.await {
            Ok((observed, undone)) => Applied { observed: Some(observed), fault: undone.map(Fault::from) },
            Err(error) => Applied { observed: None, fault: Some(error.into()) },
        }
    };
    Plan { changes, replaces: Vec::new(), unsent: Vec::new(), limit: None, apply: Box::pin(apply) }
}

/// What `read` gives once it `shows` a change that the controller has accepted.
pub async fn once_visible<T, F: Future<Output = Result<Option<T>>>>(
    read: impl Fn() -> F,
    shows: impl Fn(&T) -> bool,
) -> Result<T> {
    let found =
        retry(LAG, read, |found| matches!(found, Ok(found) if !found.as_ref().is_some_and(&shows))).await;
    let late = || Error::failed(format_args!("the broker does not show the change after {LAG:?}"));
    found
        .and_then(|found| found.filter(shows).ok_or_else(late))
        .map_err(|error| error.with_class(FaultClass::Lost))
}
