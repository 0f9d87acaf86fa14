//! Finds who still uses what an object no longer wants in its outputs.
//!
//! A protecting rule's users are known from the marks on the Secret, which outlast a restart. Workloads are
//! known only from their watches.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures::future::join_all;
use marline_api::{
    output::kept::{self, Users},
    rule::Marks,
    source::Source,
    status::Reason,
    workload::Workload,
};
use marline_refs::{Access, Id};
use tokio::time::timeout;

use crate::{Failure, Object, Objects, Runtime};

/// How long the rest of an output may be held up by the first list of workloads.
const LISTING_PATIENCE: Duration = Duration::from_secs(1);

/// What has to stay of one Secret.
pub struct Kept {
    pub users: Users,
    /// What its owner reports meanwhile.
    pub failure: Failure,
}

impl Runtime {
    /// Keeps in every output what the pod templates of these `workloads` name.
    pub fn keep_outputs_for(&self, workloads: &Arc<Objects<Workload>>) {
        self.index.lock().order.workloads.push(Arc::downgrade(workloads));
    }

    /// Those of the `keys` of `secret` that have to stay, if any. `None` stands for the whole Secret.
    /// Its `owner` is woken when a user changes.
    pub(super) async fn kept<S>(
        &self,
        owner: &Object<S>,
        secret: &Source,
        keys: Vec<Option<String>>,
    ) -> Option<Kept> {
        let is_protected = Marks::are_allowed(&owner.meta) && Marks::are_allowed(&secret.meta);
        if keys.is_empty() || !is_protected || owner.meta.is_deleting() {
            return None;
        }
        let workloads = Vec::from_iter(self.index.lock().order.workloads.iter().filter_map(Weak::upgrade));
        // A kind that Marline may not list has no workload that it serves.
        let listed = join_all(workloads.iter().map(|kind| kind.readable()));
        let are_listed = timeout(LISTING_PATIENCE, listed).await.is_ok();

        let (id, marks) = (Id::secret(&secret.meta.namespace, &secret.meta.name), Marks::of(&secret.meta));
        let mut users = Users::new();
        for key in keys {
            let user = match marks.user(key.as_deref()) {
                Some(user) => Some(user.to_owned()),
                None => self.workload_naming(&workloads, &id, key.as_deref(), &owner.id),
            };
            if user.is_some() || !are_listed {
                users.insert(key, user.unwrap_or_default());
            }
        }
        let failure = if are_listed {
            Failure::Blocked(kept::problem(&id, &users))
        } else {
            let cause =
                format!("nothing is removed from {id} until the workloads that may use it are listed");
            Failure::Transient(Reason::InUse.because(cause))
        };
        (!users.is_empty()).then_some(Kept { users, failure })
    }

    fn workload_naming(
        &self,
        workloads: &[Arc<Objects<Workload>>],
        secret: &Id,
        key: Option<&str>,
        owner: &Id,
    ) -> Option<String> {
        let names = |reader: &Id| {
            let workload = workloads.iter().find_map(|kind| kind.get(reader));
            workload.is_some_and(|workload| workload.spec.as_ref().is_ok_and(|spec| spec.names(secret, key)))
        };
        for reader in self.consumers(Access::Reads, secret).into_iter().filter(names) {
            self.index.lock().order.wake_after(&reader, owner);
            // An edit just before that would wake nobody.
            if names(&reader) {
                return Some(reader.to_string());
            }
        }
        None
    }
}
