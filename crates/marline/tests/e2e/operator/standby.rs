//! Handing managed resources from one process to the next.

use std::{path::Path, time::Duration};

use anyhow::ensure;
use futures::future::join_all;
use marline_testkit::{Operator, Proxy, eventually, process::Signal};

use super::comes_to_log;
use crate::lab::*;

async fn standby(lab: &Lab, via: Option<&Proxy>) -> Operator {
    Operator::start(Path::new(MARLINE), &lab.cluster.operator_kubeconfig(via), "debug").await.unwrap()
}

async fn leads(operator: &Operator) {
    comes_to_log(operator, " ready\n").await;
}

/// How many calls it has made to outside systems, of those whose name starts with `call`.
async fn calls(operator: &Operator, call: &str) -> u64 {
    let (metrics, label) = (operator.metrics().await, format!("call=\"{call}"));
    let counts =
        metrics.lines().filter(|line| line.contains("call_duration_seconds_count") && line.contains(&label));
    counts.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

#[tokio::test]
async fn a_standby_is_warm_and_idle_and_only_one_process_at_a_time_calls_a_provider() {
    let lab = Lab::own().await;
    let (space, postgres, lease) = (lab.space().await, lab.postgres().await, lab.lease().await);
    let password = space.password("one").await;
    let former = space.role("former", json!({"forProvider": {"name": "reused"}})).await;
    synced(&former).await;

    // It follows the leader's Providers, writes nothing, and reports no backlog for an alert to fire on.
    let proxy = Proxy::start(&lab.cluster).await.unwrap();
    let second = standby(&lab, Some(&proxy)).await;
    assert!(second.log().contains("object=Provider 'postgresql' result=\"done\""), "{}", second.log());
    password.set("password", "two").await;
    postgres.comes_to_accept("reused", "two").await;
    former.patch(json!({"spec": {"forProvider": {"name": "renamed"}}})).await;
    synced(&former).await;
    let metrics = second.metrics().await;
    for sign in ["POST", "PUT", "PATCH", "DELETE", "call=", "kind=\"Role\""] {
        assert!(!metrics.contains(sign), "{metrics}");
    }

    // SIGTERM lets a create finish, and the Lease is kept until its state is saved.
    let lock = postgres.admin().await.unwrap();
    lock.batch_execute("BEGIN; LOCK pg_authid IN SHARE MODE").await.unwrap();
    let role = space.role("app", json!({})).await;
    postgres.comes_to_block_a_create().await;
    let (first, holder) = (lab.operator(), lease.get().await["spec"]["holderIdentity"].take());
    first.signal(Signal::TERM);
    a_moment().await;
    assert!(first.exit_status().is_none() && lease.get().await["spec"]["holderIdentity"] == holder);
    second.signal(Signal::STOP);
    lock.batch_execute("COMMIT").await.unwrap();
    assert!(first.wait().await.success());
    synced(&role).await;

    // The successor looks again before it acts, and finds nothing left to do.
    let start = lab.cluster.operator_requests().len();
    second.signal(Signal::CONT);
    leads(&second).await;
    eventually("both roles to be read", async || {
        ensure!(calls(&second, "read").await >= 2);
        Ok(())
    })
    .await;
    a_moment().await;
    let requests = lab.cluster.operator_requests().split_off(start);
    let first_of = |verb: &str, resource: &str| {
        requests.iter().position(|request| request.verb == verb && request.resource == resource).unwrap()
    };
    assert!(first_of("list", "roles") < first_of("get", "secrets"));
    assert_eq!((lab.writes(start), calls(&second, "apply").await), (Vec::<String>::new(), 0));
    // Nor does it remember an owner that has let go since it started.
    synced(&space.role("reused", json!({})).await).await;

    // Cut off from the API server, it has stopped even its polls by the time that the next one leads.
    let (third, before) = (standby(&lab, None).await, calls(&second, "read").await);
    role.annotate("crossplane.io/poll-interval", "1s").await;
    eventually("polls", async || {
        ensure!(calls(&second, "read").await > before + 1);
        Ok(())
    })
    .await;
    proxy.block();
    leads(&third).await;
    let before = calls(&second, "").await;
    password.set("password", "three").await;
    postgres.comes_to_accept("app", "three").await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(calls(&second, "").await, before);

    // The Lease is free again when it returns, but what it remembers is of no use.
    assert!(third.terminate().await.success());
    proxy.unblock();
    assert_eq!(second.wait().await.code(), Some(1));
    assert!(postgres.accepts("app", "three").await);
}

#[tokio::test]
async fn a_password_that_changed_while_nobody_led_goes_before_the_other_checks() {
    let lab = Lab::own().await;
    let (space, postgres) = (lab.space().await, lab.postgres().await);
    let make = async |n| {
        let name = format!("app{n}");
        space.secret(&name, "password", "one").await;
        space.role(&name, json!({"forProvider": {"passwordSecretRef": {"name": name}}})).await
    };
    for role in join_all((10..60).map(make)).await {
        synced(&role).await;
    }
    lab.stop().await;

    // By its name it would be the last. Each check begins with a read of the password.
    space.output("app59").set("password", "two").await;
    let start = lab.cluster.operator_requests().len();
    lab.start().await;
    postgres.comes_to_accept("app59", "two").await;
    let requests = lab.cluster.operator_requests().split_off(start);
    let mut reads =
        requests.iter().filter(|request| request.verb == "get" && request.name.starts_with("app"));
    let place = reads.position(|request| request.name == "app59").unwrap();
    assert!(place < 35, "{place} were checked before it");
}
