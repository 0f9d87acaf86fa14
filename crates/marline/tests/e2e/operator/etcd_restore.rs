//! etcd is restored from a snapshot while the operator runs.

use std::path::Path;

use marline_testkit::{Handle, Operator, process::Signal};

use super::comes_to_log;
use crate::{
    lab::*,
    workloads::{Workload, reading},
};

const NOTICED: &str = "has gone back to an earlier state";

/// Writes `object` until the cluster's version is above `least`, and returns that version.
async fn raise_version(object: &Handle, least: u64) -> u64 {
    loop {
        let written =
            object.patch(json!({"metadata": {"annotations": {"n": fastrand::u64(..).to_string()}}})).await;
        let version = written["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap();
        if version > least {
            return version;
        }
    }
}

#[tokio::test]
async fn the_leader_follows_a_restore_although_the_snapshot_has_an_earlier_leaders_lease() {
    let lab = Lab::own().await;
    let (space, postgres) = (lab.space().await, lab.postgres().await);
    let password = space.password("one").await;
    synced(&space.role("app", json!({})).await).await;
    space.template("t", "$(password > password)").await.reason("Ready", "UpToDate").await;
    let edited = space.template("edited", "before").await;
    edited.reason("Ready", "UpToDate").await;
    let snapshot = lab.cluster.snapshot().await.unwrap();
    lab.stop().await;
    lab.start().await;

    let filler = space.secret("filler", "k", "").await;
    raise_version(&filler, raise_version(&filler, 0).await + 200).await;
    password.set("password", "two").await;
    space.template("edited", "lost").await;
    space.output("t").holds("k", "two").await;
    space.output("edited").holds("k", "lost").await;
    Workload::new(&space, "lost", reading(&["t"])).await;
    let key = lab.within("marline-system").await.output("digest-key");
    let first_key = key.data().await.unwrap();
    lab.cluster.restore(&snapshot).await.unwrap();

    postgres.comes_to_accept("app", "one").await;
    password.set("password", "three").await;
    space.template("edited", "after").await;
    space.output("t").holds("k", "three").await;
    space.output("edited").holds("k", "after").await;
    assert!(postgres.accepts("app", "three").await);
    // The key of the baselines is younger than the snapshot, and has to outlast this process.
    Workload::new(&space, "web", reading(&["t"])).await;
    assert!(key.data().await.unwrap() == first_key);
    assert!(lab.operator().log().contains(NOTICED) && lab.operator().exit_status().is_none());
}

#[tokio::test]
async fn leader_and_standby_notice_a_restore_after_versions_have_caught_up() {
    let lab = Lab::own().await;
    let (space, lease) = (lab.space().await, lab.lease().await);
    let (source, filler) = (space.secret("source", "k", "1").await, space.secret("filler", "k", "").await);
    space.template("t", "$(source > k)").await.reason("Ready", "UpToDate").await;
    let standby = Operator::start(Path::new(MARLINE), lab.cluster.kubeconfig(), "info").await.unwrap();
    let snapshot = lab.cluster.snapshot().await.unwrap();

    // No object but a Secret goes back, so only the Lease can tell.
    let renewed = lease.get().await["spec"]["renewTime"].take();
    raise_version(&filler, raise_version(&filler, 0).await + 100).await;
    lease.until("is renewed", |lease| lease["spec"]["renewTime"] != renewed).await;
    source.set("k", "lost").await;
    space.output("t").holds("k", "lost").await;
    let leader = lab.operator();
    leader.signal(Signal::STOP);
    standby.signal(Signal::STOP);
    let reached = raise_version(&filler, 0).await;
    lab.cluster.restore(&snapshot).await.unwrap();
    source.set("k", "2").await;
    raise_version(&filler, reached).await;

    leader.signal(Signal::CONT);
    space.output("t").holds("k", "2").await;
    comes_to_log(&leader, NOTICED).await;
    // The standby never sees the Lease go back.
    standby.signal(Signal::CONT);
    comes_to_log(&standby, NOTICED).await;
    lab.stop().await;
    source.set("k", "3").await;
    space.output("t").holds("k", "3").await;
}
