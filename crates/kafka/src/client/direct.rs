//! Sessions with particular brokers, for what only a partition's leader knows.

use std::{collections::HashMap, slice, time::Duration};

use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{Cluster, requests::Request, session::Session};
use crate::settings::Address;

/// How long a broker has to take a login and answer.
const LIMIT: Duration = Duration::from_secs(10);
/// How long a broker that has kept a call waiting in vain is not waited for again.
const SILENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Direct(Mutex<HashMap<Address, Broker>>);

enum Broker {
    Connected(Session),
    SilentSince(Instant),
}

impl Direct {
    /// The answer of the broker at `address` to a request that changes nothing, if it gives one soon.
    pub async fn ask<R: Request>(
        &self,
        cluster: &Cluster,
        address: &Address,
        request: &R,
    ) -> Option<R::Response> {
        let session = {
            let mut brokers = self.0.lock().await;
            brokers.retain(|_, broker| broker.is_current());
            match brokers.get(address) {
                Some(Broker::SilentSince(_)) => return None,
                _ => brokers.remove(address).and_then(Broker::into_session),
            }
        };
        let exchange = async {
            let mut session = match session {
                Some(session) => session,
                None => cluster.open(slice::from_ref(address)).await.ok()?.0,
            };
            let response = session.call(request).await.ok()?;
            Some((session, response))
        };
        let started = Instant::now();
        let (broker, response) = match timeout(LIMIT, exchange).await.ok().flatten() {
            Some((session, response)) => (Broker::Connected(session), Some(response)),
            // A quick refusal costs nothing to meet again.
            None if started.elapsed() < Duration::from_secs(1) => return None,
            None => (Broker::SilentSince(Instant::now()), None),
        };
        self.0.lock().await.insert(address.clone(), broker);
        response
    }
}

impl Broker {
    fn is_current(&mut self) -> bool {
        match self {
            Self::Connected(session) => !session.is_spent(),
            Self::SilentSince(since) => since.elapsed() < SILENCE,
        }
    }

    fn into_session(self) -> Option<Session> {
        match self {
            Self::Connected(session) => Some(session),
            Self::SilentSince(_) => None,
        }
    }
}
