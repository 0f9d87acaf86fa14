//! The operator as a process: what it writes and when, leadership, restarts and broken connections.

mod conflicts;
mod etcd_restore;
mod slow_server;
mod standby;

use std::{path::Path, time::Duration};

use anyhow::ensure;
use marline_testkit::{
    Operator, Proxy, eventually, eventually_within,
    fault_proxy::{Door, FaultProxy},
    process, programs,
};

use crate::lab::*;

/// Starts an operator whose requests the test can catch.
async fn start_behind_proxy(lab: &Lab) -> (FaultProxy, Door) {
    let proxy = FaultProxy::new(&lab.cluster).await.unwrap();
    let door = proxy.door(&lab.cluster).await.unwrap();
    lab.start_with(door.kubeconfig(), &programs::plugin_dir()).await;
    (proxy, door)
}

async fn comes_to_log(operator: &Operator, text: &str) {
    eventually(&format!("'{text}' in the log"), async || {
        ensure!(operator.log().contains(text), "{}", operator.log());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_change_wakes_only_its_consumers_and_writes_each_output_once() {
    let lab = Lab::own().await;
    let space = lab.space().await;
    let source = space.secret("source", "k", "1").await;
    space.secret("other", "k", "1").await;
    // A diamond: `both` must wait for `middle`, or it would be written twice.
    space.template("both", "$(source > k)$(middle > k)").await;
    space.template("middle", "m$(source > k)").await;
    for n in 0..20 {
        space.template(&format!("bystander{n}"), "$(other > k)").await;
    }
    space.template("loop", "$(loop > k)").await.reason("Ready", "Cycle").await;
    space.template("lost", "$(missing > k)").await.reason("Ready", "SourceNotFound").await;
    space.output("both").holds("k", "1m1").await;

    let (start, reconciles) = (lab.settle().await, lab.reconciles("").await);
    let mut requests = lab.cluster.operator_requests().into_iter();
    assert!(
        !requests.any(|it| it.verb == "get" && it.name.starts_with("bystander")),
        "a new output needs no read"
    );
    space.secret("unrelated", "k", "1").await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(lab.reconciles("").await, reconciles);
    source.annotate("note", "only metadata").await;
    source.set("unused", "x").await;
    lab.settle().await;
    assert_eq!(lab.writes(start), [""; 0]);

    let reconciles = lab.reconciles("").await;
    source.set("k", "2").await;
    space.output("both").holds("k", "2m2").await;
    lab.settle().await;
    assert_eq!(lab.writes(start), ["update secrets middle", "update secrets both"]);
    assert!(lab.reconciles("").await - reconciles <= 7);
    let reads = lab.cluster.operator_requests().into_iter().skip(start);
    assert_eq!(reads.filter(|request| request.resource == "secrets" && request.verb == "get").count(), 0);
}

#[tokio::test]
async fn what_changed_while_it_was_down_is_caught_and_a_plain_restart_writes_nothing() {
    let lab = Lab::own().await;
    let (space, postgres) = (lab.space().await, lab.postgres().await);
    let password = space.password("old").await;
    let role = space.role("app", json!({"writeConnectionSecretToRef": {"name": "connection"}})).await;
    let doomed = space.role("doomed", json!({})).await;
    space.template("t", "$(password > password)").await;
    space.template("edited", "right").await;
    tokio::join!(synced(&role), synced(&doomed));

    let start = lab.settle().await;
    lab.stop().await;
    lab.start().await;
    eventually("both roles to be looked at", async || {
        ensure!(lab.reconciles("Role").await >= 2);
        Ok(())
    })
    .await;
    lab.settle().await;
    assert_eq!(lab.writes(start), [""; 0]);

    lab.stop().await;
    password.set("password", "new").await;
    space.output("edited").set("k", "wrong").await;
    doomed.delete().await;
    lab.start().await;
    postgres.comes_to_accept("app", "new").await;
    assert!(!postgres.accepts("app", "old").await);
    space.output("t").holds("k", "new").await;
    space.output("connection").holds("password", "new").await;
    space.output("edited").holds("k", "right").await;
    doomed.gone().await;
    assert!(!postgres.has_role("doomed").await);
}

#[tokio::test]
async fn only_the_leader_writes_and_a_standby_takes_over_after_a_stop_or_a_kill() {
    let lab = Lab::own().await;
    let (space, lease) = (lab.space().await, lab.lease().await);
    let standby =
        async || Operator::start(Path::new(MARLINE), lab.cluster.kubeconfig(), "info").await.unwrap();
    let second = standby().await;
    let source = space.secret("source", "k", "1").await;
    space.template("t", "$(source > k)").await;
    space.output("t").holds("k", "1").await;
    let metrics = second.metrics().await;
    assert!(metrics.contains("marline_leader 0") && metrics.contains("GET"));
    assert!(!["POST", "PUT", "PATCH"].iter().any(|verb| metrics.contains(verb)), "{metrics}");
    assert_eq!(lease.get().await["spec"]["leaseDurationSeconds"], 15);

    // Released: the standby does not wait for the 15 seconds.
    let first = lease.get().await["spec"]["holderIdentity"].take();
    lab.stop().await;
    assert_ne!(lease.get().await["spec"]["holderIdentity"], first);
    source.set("k", "2").await;
    space.output("t").holds("k", "2").await;

    // Frozen: the next takes over at expiry, and the old leader exits when it wakes.
    let third = standby().await;
    second.signal(process::Signal::STOP);
    source.set("k", "3").await;
    space.output("t").holds("k", "3").await;
    assert!(third.metrics().await.contains("marline_leader 1"));
    source.set("k", "4").await;
    second.signal(process::Signal::CONT);
    assert_eq!(second.wait().await.code(), Some(1));
    space.output("t").holds("k", "4").await;
}

#[tokio::test]
async fn it_outlives_silent_connections_and_an_api_server_restart() {
    let lab = Lab::bare().await;
    let proxy = Proxy::start(&lab.cluster).await.unwrap();
    lab.start_with(&lab.cluster.operator_kubeconfig(Some(&proxy)), &programs::plugin_dir()).await;
    let space = lab.space().await;
    let (source, lost) = (space.secret("source", "k", "1").await, space.secret("lost", "k", "1").await);
    let dependent = space.template("dependent", "$(lost > k)").await;
    let deleted = space.template("deleted", "x").await;
    space.template("t", "$(source > k)").await;
    space.output("t").holds("k", "1").await;

    proxy.freeze();
    source.set("k", "2").await;
    // If the Lease happens to get a new connection, only a watch's own deadline tells.
    let is_followed = async || {
        ensure!(space.output("t").get().await["data"]["k"] == "Mg==");
        Ok(())
    };
    eventually_within(Duration::from_mins(1), "the output to follow", is_followed).await;

    // The restart expires every watch, so these changes are never sent as events.
    proxy.block();
    source.set("k", "3").await;
    lost.delete().await;
    deleted.delete().await;
    space.template("created", "x").await;
    lab.cluster.restart_api_server().await.unwrap();
    proxy.unblock();
    let space = lab.within(&space.name).await;
    space.output("t").holds("k", "3").await;
    space.output("created").holds("k", "x").await;
    space.handle(TEMPLATES, "TemplatedSecret", &dependent.name).reason("Ready", "SourceNotFound").await;
    assert_eq!(lab.operator().exit_status(), None);
}

#[tokio::test]
async fn a_kill_during_a_create_leaves_no_provider_and_gives_one_role() {
    let lab = Lab::own().await;
    let (space, postgres) = (lab.space().await, lab.postgres().await);
    space.password("secret").await;
    let lock = postgres.admin().await.unwrap();
    lock.batch_execute("BEGIN; LOCK pg_authid IN SHARE MODE").await.unwrap();
    let role = space.role("app", json!({})).await;
    postgres.comes_to_block_a_create().await;
    role.reason("Synced", "Waiting").await;

    let providers = lab.operator().children();
    assert!(!providers.is_empty());
    lab.crash().await;
    eventually("the providers to end", async || {
        ensure!(!providers.iter().any(|pid| process::is_running(*pid)));
        Ok(())
    })
    .await;
    // As if the create had arrived, and its answer had not.
    lock.batch_execute("CREATE ROLE app; COMMIT").await.unwrap();
    lab.start().await;
    synced(&role).await;
    assert!(postgres.accepts("app", "secret").await);

    // A provider that dies during a change is started again, and the change is not taken on trust.
    lock.batch_execute("BEGIN; LOCK pg_authid IN SHARE MODE").await.unwrap();
    space.password("next").await;
    role.reason("Synced", "Waiting").await;
    lab.operator().kill_children();
    role.says("Synced", "ReconcileError", "no answer from the provider").await;
    // As if it had arrived, and the Secret then went back to the value last confirmed.
    space.password("secret").await;
    lock.batch_execute("ALTER ROLE app PASSWORD 'next'; COMMIT").await.unwrap();
    postgres.comes_to_accept("app", "secret").await;
}
