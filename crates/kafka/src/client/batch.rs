//! Merges the calls of many objects into one request, and gives each its own answer.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use kafka_protocol::ResponseError as Code;
use marline_managed::driver::FaultClass;
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};

use super::{Cluster, retry};
use crate::error::Result;

/// How long a call waits for company.
const LINGER: Duration = Duration::from_millis(2);
/// The controller refuses a whole request that would write more than 10,000 records.
const MOST_RECORDS: usize = 9000;
/// How long to repeat a call that the broker has put off.
const PATIENCE: Duration = Duration::from_secs(30);

/// What each call of a batch came to, by its key.
pub type Answers<T> = HashMap<String, Result<T>>;

/// One object's share of a request.
pub trait Call: Clone + Send + Sync + 'static {
    type Answer: Send;

    /// What it is about. A request names nothing twice.
    fn key(&self) -> String;

    /// How many records it makes the controller write.
    fn records(&self) -> usize {
        1
    }

    fn send(cluster: &Cluster, calls: &[Self]) -> impl Future<Output = Result<Answers<Self::Answer>>> + Send;
}

type Waiting<C> = (C, oneshot::Sender<Result<<C as Call>::Answer>>);

/// Has one request under way at a time; what comes meanwhile makes up the next.
pub struct Batcher<C: Call>(mpsc::UnboundedSender<Waiting<C>>);

impl<C: Call> Batcher<C> {
    pub fn new(cluster: &Arc<Cluster>) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::spawn(serve(cluster.clone(), receiver));
        Self(sender)
    }

    pub async fn call(&self, call: C) -> Result<C::Answer> {
        let attempt = || {
            let (reply, answer) = oneshot::channel();
            self.0.send((call.clone(), reply)).ok();
            async { answer.await.unwrap_or_else(|_| unanswered()) }
        };
        let passing = [Code::NotController, Code::ThrottlingQuotaExceeded, Code::LeaderNotAvailable];
        retry(PATIENCE, attempt, |answer| passing.iter().any(|code| failed_with(answer, *code))).await
    }
}

async fn serve<C: Call>(cluster: Arc<Cluster>, mut receiver: mpsc::UnboundedReceiver<Waiting<C>>) {
    while let Some(first) = receiver.recv().await {
        sleep(LINGER).await;
        let mut waiting = VecDeque::from([first]);
        waiting.extend(std::iter::from_fn(|| receiver.try_recv().ok()));
        waiting.retain(|(_, reply)| !reply.is_closed());
        while !waiting.is_empty() {
            let (calls, replies): (Vec<C>, Vec<_>) = next_batch(&mut waiting).into_iter().unzip();
            let mut answers = C::send(&cluster, &calls).await;
            let mut is_misdirected = false;
            for (call, reply) in calls.iter().zip(replies) {
                let answer = match &mut answers {
                    Ok(answers) => answers.remove(&call.key()).unwrap_or_else(unanswered),
                    Err(error) => Err(error.clone()),
                };
                is_misdirected |= failed_with(&answer, Code::NotController);
                reply.send(answer).ok();
            }
            if is_misdirected {
                cluster.follow_controller().await.ok();
            }
        }
    }
}

/// Takes as many calls as fit in a request. One that is too big by itself goes alone, and fails alone.
fn next_batch<C: Call, R>(waiting: &mut VecDeque<(C, R)>) -> VecDeque<(C, R)> {
    let (mut keys, mut records) = (HashSet::new(), 0);
    let fits = |(call, _): &(C, R)| {
        let fits = (keys.is_empty() || records + call.records() <= MOST_RECORDS) && keys.insert(call.key());
        records += if fits { call.records() } else { 0 };
        fits
    };
    let batch;
    (batch, *waiting) = std::mem::take(waiting).into_iter().partition(fits);
    batch
}

fn failed_with<T>(answer: &Result<T>, code: Code) -> bool {
    answer.as_ref().is_err_and(|error| error.is(code))
}

fn unanswered<T>() -> Result<T> {
    Err(FaultClass::Lost.because("the broker's answer leaves it out").into())
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    impl Call for (u8, usize) {
        type Answer = ();

        fn key(&self) -> String {
            self.0.to_string()
        }

        fn records(&self) -> usize {
            self.1
        }

        async fn send(_: &Cluster, _: &[Self]) -> Result<Answers<()>> {
            unanswered()
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_call_goes_once_in_a_request_that_the_controller_takes(calls in vec((0..8u8, 1..12_000usize), 0..30)) {
            let mut waiting: VecDeque<_> = calls.iter().copied().zip(0..).collect();
            let mut sent = Vec::new();
            while !waiting.is_empty() {
                let (batch, numbers): (Vec<_>, Vec<usize>) = next_batch(&mut waiting).into_iter().unzip();
                prop_assert!(batch.len() == 1 || batch.iter().map(Call::records).sum::<usize>() <= MOST_RECORDS);
                prop_assert_eq!(batch.iter().map(Call::key).collect::<HashSet<_>>().len(), batch.len());
                sent.extend(numbers);
            }
            sent.sort();
            prop_assert!(sent.into_iter().eq(0..calls.len()));
        }
    }
}
