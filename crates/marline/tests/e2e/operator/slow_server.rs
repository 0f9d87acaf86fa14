//! An API server that is late, or asks for a pause.

use std::{collections::HashMap, time::Duration};

use anyhow::ensure;
use marline_testkit::eventually;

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
