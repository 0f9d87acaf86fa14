//! An API server that is late, or asks for a pause.

use std::{collections::HashMap, time::Duration};

use anyhow::ensure;
use futures::future::join_all;
use marline_testkit::eventually;
use tokio::time::sleep;

use super::{comes_to_log, start_behind_proxy};
use crate::lab::*;

async fn comes_to_show(lab: &Lab, metric: &str) {
    eventually(metric, async || {
        ensure!(lab.operator().metrics().await.contains(metric));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn one_late_request_leaves_the_others_alone() {
    let lab = Lab::bare().await;
    let (proxy, door) = start_behind_proxy(&lab).await;
    let space = lab.space().await;
    let write = proxy.trap(|call| call.is_write() && call.object().ends_with("/secrets/t"));
    let template = space.template("t", "x").await;
    let write = write.await.unwrap();

    door.delay_lease_once(Duration::from_mins(1));
    comes_to_log(&lab.operator(), "cannot renew the lease").await;
    write.answer().await;
    template.reason("Ready", "UpToDate").await;
    let log = lab.operator().log();
    assert!(!log.contains("watch failed") && !log.contains("result=\"failed\""), "{log}");
}

#[tokio::test]
async fn every_caller_keeps_a_pause_and_no_leader_is_shown_once_the_term_has_run_out() {
    const PAUSE: Duration = Duration::from_secs(12);
    let lab = Lab::bare().await;
    let (proxy, door) = start_behind_proxy(&lab).await;
    let space = lab.space().await;
    let source = space.secret("source", "k", "1").await;
    space.template("t", "$(source > k)").await.reason("Ready", "UpToDate").await;

    door.throttle(Some(PAUSE.as_secs()));
    proxy.watches().expire();
    source.set("k", "2").await;
    comes_to_show(&lab, "marline_leader 0").await;
    door.throttle(None);
    space.output("t").holds("k", "2").await;
    comes_to_show(&lab, "marline_leader 1").await;

    let mut last = HashMap::new();
    for call in door.throttled() {
        let before = last.insert(call.path.clone(), call.sent);
        assert!(before.is_none_or(|before| call.sent - before >= PAUSE), "{call} came too soon");
    }
    assert!(last.contains_key("/api/v1/secrets") && last.keys().any(|path| path.contains("leases")));
}

#[tokio::test]
async fn no_more_work_is_started_while_the_server_answers_nothing() {
    /// More than ever run at once.
    const COUNT: usize = 70;
    /// Longer than a reconcile keeps its place on a server that answers.
    const A_WHILE: Duration = Duration::from_secs(3);
    let lab = Lab::bare().await;
    let (proxy, door) = start_behind_proxy(&lab).await;
    let space = lab.space().await;
    let mut traps =
        Vec::from_iter((0..COUNT).map(|_| proxy.trap(|call| call.path.contains("/secrets/source"))));
    door.cut_lease(true);
    comes_to_show(&lab, "marline_leader 0").await;

    let template = async |n| space.template(&format!("t{n}"), &format!("$(source{n} > k)")).await;
    let templates = join_all((0..COUNT).map(template)).await;
    let mut reads = vec![traps.remove(0).await.unwrap()];
    sleep(A_WHILE).await;
    reads.extend(traps.iter_mut().filter_map(|trap| trap.try_recv().ok()));
    sleep(A_WHILE).await;
    assert!(reads.len() < COUNT && traps.iter_mut().all(|trap| trap.try_recv().is_err()));

    drop((traps, reads));
    door.cut_lease(false);
    for template in templates {
        template.reason("Ready", "SourceNotFound").await;
    }
}
