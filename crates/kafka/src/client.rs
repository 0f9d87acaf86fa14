//! A small admin client. Brokers forward changes to the controller, so one session with any of them does.

mod aws;
mod batch;
mod direct;
mod requests;
mod sasl;
mod session;
mod tls;

use std::{sync::OnceLock, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use kafka_protocol::{
    messages::{MetadataRequest, MetadataResponse},
    protocol::StrBytes,
};
use marline_managed::driver::FaultClass;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, sleep_until},
};

pub use self::{
    aws::Environment,
    batch::{Answers, Batcher, Call},
    direct::Direct,
    sasl::Scram,
};
use self::{aws::Identity, requests::Request, session::Session, tls::Connector};
use crate::{
    error::{Error, Result, check},
    settings::{Access, Address},
};

/// How long the controller may take over a change. A session waits longer than this for any answer.
pub const TIMEOUT_MS: i32 = 20_000;
/// A broker that has not answered after this long is joined by the next.
const HEAD_START: Duration = Duration::from_millis(300);
const LONGEST_THROTTLE: Duration = Duration::from_mins(1);

pub struct Cluster {
    /// The id that its brokers report.
    pub id: Option<String>,
    dialer: Dialer,
    line: Mutex<Line>,
    /// Until when the quota on partitions allows no change to them.
    throttled_until: Mutex<Instant>,
    /// Why no session could be opened again. From then on every call fails at once.
    end: OnceLock<Error>,
}

struct Dialer {
    access: Access,
    aws: Identity,
}

struct Line {
    session: Option<Session>,
    /// The brokers as they last described themselves.
    advertised: Vec<Address>,
    /// A cluster with ZooKeeper takes changes at this broker only.
    controller: Option<Address>,
}

impl Cluster {
    pub async fn connect(access: Access, environment: Environment) -> Result<Self> {
        let dialer = Dialer { access, aws: Identity::new(environment) };
        let (session, metadata) = dialer.open(&dialer.access.brokers).await?;
        let advertised = metadata.brokers.iter().map(|broker| address(&broker.host, broker.port)).collect();
        let line = Mutex::new(Line { session: Some(session), advertised, controller: None });
        let id = metadata.cluster_id.map(|id| id.to_string());
        Ok(Self { id, dialer, line, throttled_until: Mutex::new(Instant::now()), end: OnceLock::new() })
    }

    pub fn is_alive(&self) -> bool {
        self.end.get().is_none()
    }

    /// Fails unless a broker answers.
    pub async fn check(&self) -> Result<()> {
        check(self.ask(&brokers_only()).await?.error_code, &None)
    }

    /// Sends a request that changes nothing, a second time if the connection breaks under it.
    pub async fn ask<R: Request>(&self, request: &R) -> Result<R::Response> {
        match self.change(request).await {
            Err(error) if error.fault.class == FaultClass::Lost => self.change(request).await,
            response => response,
        }
    }

    /// Sends a request once.
    pub async fn change<R: Request>(&self, request: &R) -> Result<R::Response> {
        self.send(request, |_| false).await
    }

    /// Sends a request that adds or removes partitions, once their quota allows. `throttle` gives the
    /// milliseconds for which the response holds up the next such request. No other request waits for that.
    pub async fn change_partitions<R: Request>(
        &self,
        request: &R,
        throttle: fn(&R::Response) -> i32,
    ) -> Result<R::Response> {
        let mut throttled_until = self.throttled_until.lock().await;
        sleep_until(*throttled_until).await;
        // A broker reads nothing from a connection for as long as it throttles it.
        let response = self.send(request, |response| throttle(response) > 0).await?;
        let pause = Duration::from_millis(throttle(&response).try_into().unwrap_or_default());
        *throttled_until = Instant::now() + pause.min(LONGEST_THROTTLE);
        Ok(response)
    }

    async fn send<R: Request>(
        &self,
        request: &R,
        ends_session: impl Fn(&R::Response) -> bool,
    ) -> Result<R::Response> {
        let mut line = self.line.lock().await;
        // A session whose answer was not read to its end is not put back.
        let mut session = self.session(&mut line).await?;
        let response = session.call(request).await?;
        if !ends_session(&response) {
            line.session = Some(session);
        }
        Ok(response)
    }

    /// The version in which `R` would be sent.
    pub async fn version<R: Request>(&self) -> Result<i16> {
        let mut line = self.line.lock().await;
        let session = self.session(&mut line).await?;
        line.session.insert(session).version::<R>()
    }

    /// Has the next request go to the broker that is said to be the controller.
    async fn follow_controller(&self) -> Result<()> {
        let metadata = self.ask(&brokers_only()).await?;
        let controller = metadata.brokers.iter().find(|broker| broker.node_id == metadata.controller_id);
        let controller = controller.map(|broker| address(&broker.host, broker.port));
        let mut line = self.line.lock().await;
        line.session.take_if(|session| controller.as_ref().is_some_and(|other| *other != session.address));
        line.controller = controller;
        Ok(())
    }

    async fn session(&self, line: &mut Line) -> Result<Session> {
        if let Some(error) = self.end.get() {
            return Err(error.clone());
        }
        line.session.take_if(Session::is_spent);
        match line.session.take() {
            Some(session) => Ok(session),
            None => self.reopen(line).await.map_err(|error| self.end.get_or_init(|| error).clone()),
        }
    }

    async fn reopen(&self, line: &mut Line) -> Result<Session> {
        let given = &self.dialer.access.brokers;
        let others = line.advertised.iter().filter(|address| !given.contains(address));
        let addresses: Vec<Address> = line.controller.iter().chain(given).chain(others).cloned().collect();
        let (session, metadata) = self.open(&addresses).await?;
        line.advertised = metadata.brokers.iter().map(|broker| address(&broker.host, broker.port)).collect();
        Ok(session)
    }

    /// As [`Dialer::open`], but only to this cluster.
    async fn open(&self, addresses: &[Address]) -> Result<(Session, MetadataResponse)> {
        let (session, metadata) = self.dialer.open(addresses).await?;
        if metadata.cluster_id.as_deref() != self.id.as_deref() {
            return Err(Error::failed(format_args!("{} now belongs to another cluster", session.address)));
        }
        Ok((session, metadata))
    }
}

impl Dialer {
    /// Logs in at the first of `addresses` to answer. If none does, the error is that of the first.
    async fn open(&self, addresses: &[Address]) -> Result<(Session, MetadataResponse)> {
        // Made anew each time, since files may have been replaced.
        let tls = &self.access.tls.as_ref().map(Connector::new).transpose()?;
        let mut attempts = FuturesUnordered::new();
        for (n, address) in (0..).zip(addresses) {
            attempts.push(async move {
                sleep(HEAD_START * n.min(10)).await;
                (n, Session::dial(address, tls.as_ref(), self.access.dial_timeout()).await)
            });
        }
        let mut failure = Error::failed("there is no broker");
        let mut session = loop {
            match attempts.next().await {
                Some((_, Ok(session))) => break session,
                Some((0, Err(error))) => failure = error,
                Some(_) => {}
                None => return Err(failure.with_class(FaultClass::Failed)),
            }
        };
        drop(attempts);
        let metadata = self.log_in(&mut session).await;
        Ok((session, metadata.map_err(|error| error.with_class(FaultClass::Failed))?))
    }

    async fn log_in(&self, session: &mut Session) -> Result<MetadataResponse> {
        if let Some(login) = &self.access.login {
            sasl::log_in(session, login, &self.aws).await?;
        }
        let metadata = session.call(&brokers_only()).await.map_err(|error| match self.access.login {
            None => error.within("the broker may expect a SASL login"),
            Some(_) => error,
        })?;
        check(metadata.error_code, &None).map(|()| metadata)
    }
}

/// Repeats `attempt`, ever more slowly, while its outcome `is_premature`, and for `limit` at most.
pub async fn retry<T, F: Future<Output = T>>(
    limit: Duration,
    attempt: impl Fn() -> F,
    is_premature: impl Fn(&T) -> bool,
) -> T {
    let (deadline, mut pause) = (Instant::now() + limit, Duration::from_millis(5));
    loop {
        let outcome = attempt().await;
        if !is_premature(&outcome) || Instant::now() >= deadline {
            return outcome;
        }
        sleep_until(deadline.min(Instant::now() + pause)).await;
        pause = Duration::from_secs(1).min(pause * 2);
    }
}

pub fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}

fn brokers_only() -> MetadataRequest {
    MetadataRequest::default().with_topics(Some(Vec::new())).with_allow_auto_topic_creation(false)
}

pub fn address(host: &str, port: i32) -> Address {
    Address { host: host.to_owned(), port: port.try_into().unwrap_or_default() }
}
