//! Mishaps that take a control plane to themselves. After each, the estate works and has all its data.

use std::{
    panic::AssertUnwindSafe,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{FutureExt, future::join_all};
use marline_testkit::{Handle, Vault, eventually_within, process::Signal};
use tokio::time::{sleep, timeout};

use self::Incident::*;
use super::{
    audit::check_secrecy,
    estate::{Estate, RECOVERY},
    round::check_health,
    stage::Stage,
};
use crate::lab::*;

/// How the name of one begins.
pub const PREFIX: &str = "incident:";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Incident {
    EtcdRestored,
    /// PostgreSQL has committed a new password, and its reply never comes.
    ReplyHeld,
    /// A former leader's password reaches PostgreSQL after its successor's.
    LateOutsideWrite,
    ProviderFrozen,
    /// The token that Vault's provider got for its own login runs out.
    LoginExpired,
    ObjectsDeleted,
    NamespaceDeleted,
    NamespaceDeletedWithConfigs,
    /// New objects name the same things outside, and the old ones are pruned.
    ObjectsRenamed,
    ConfigsDeleted,
    CrdsDeleted,
}

const ALL: [Incident; 11] = [
    EtcdRestored,
    ReplyHeld,
    LateOutsideWrite,
    ProviderFrozen,
    LoginExpired,
    ObjectsDeleted,
    NamespaceDeleted,
    NamespaceDeletedWithConfigs,
    ObjectsRenamed,
    ConfigsDeleted,
    CrdsDeleted,
];

/// Plays those that `parts` name, or all for `incidents`. Returns how many have failed.
pub async fn play_all(parts: &[&str]) -> Result<usize> {
    let mut incidents = if parts.contains(&"incidents") { ALL.to_vec() } else { Vec::new() };
    for name in parts.iter().filter_map(|part| part.strip_prefix(PREFIX)) {
        let incident = ALL.into_iter().find(|incident| format!("{incident:?}") == name);
        incidents.push(incident.with_context(|| format!("the incident {name} is none of {ALL:?}"))?);
    }
    let (mut failures, mut spare) = (0, None);
    for incident in incidents {
        let stage = match spare.take() {
            Some(stage) => stage,
            None => Stage::new().await,
        };
        let start = Instant::now();
        if AssertUnwindSafe(play(&stage, incident)).catch_unwind().await.is_ok() {
            println!("{PREFIX}{incident:?}: passed, {:.0?}", start.elapsed());
            spare = Some(stage);
        } else {
            let logs = stage.take_logs();
            let lines: Vec<_> = logs.lines().filter(|line| !line.contains("DEBUG")).collect();
            println!("{}", lines[lines.len().saturating_sub(12)..].join("\n"));
            println!("FAILED\nReplay it with: cargo xtask soak {PREFIX}{incident:?}");
            failures += 1;
        }
    }
    Ok(failures)
}

async fn play(stage: &Stage, incident: Incident) {
    let has_own_configs = matches!(incident, NamespaceDeletedWithConfigs | ConfigsDeleted);
    let estate = &mut Estate::new(stage, has_own_configs).await;
    match incident {
        EtcdRestored => restore_etcd(stage, estate).await,
        ReplyHeld => hold_a_reply(stage, estate).await,
        LateOutsideWrite => deliver_a_former_leaders_write(stage, estate).await,
        ProviderFrozen => {
            stage.lab.operator().signal_children(Signal::STOP);
            estate.rotate("second").await;
        }
        LoginExpired => outlast_a_login(&estate.space).await,
        ObjectsRenamed => {
            estate.apply_resources("renamed").await;
            delete(&estate.resources(&estate.name)).await;
        }
        ObjectsDeleted | NamespaceDeleted | NamespaceDeletedWithConfigs | ConfigsDeleted | CrdsDeleted => {
            delete_and_apply_again(stage, estate, incident).await;
        }
    }
    estate.comes_to_work().await;
    estate.rotate("last").await;
    estate.comes_to_work().await;
    estate.has_its_data().await;

    let (logs, credentials) =
        (stage.take_logs(), [stage.postgres().await.admin_password(), stage.kafka.password()]);
    check_secrecy(&logs, &stage.proxy.take_writes(), &credentials).unwrap();
    check_health(stage, &logs).unwrap();
}

/// The snapshot is from before a rotation and a deletion.
async fn restore_etcd(stage: &Stage, estate: &mut Estate<'_>) {
    let mut deleted = Estate::new(stage, false).await;
    let snapshot = stage.lab.cluster.snapshot().await.unwrap();
    estate.rotate("second").await;
    estate.comes_to_work().await;
    delete(&deleted.resources(&deleted.name)).await;

    stage.lab.cluster.restore(&snapshot).await.unwrap();
    estate.expect("first");
    deleted.comes_to_work().await;
    deleted.has_its_data().await;
}

async fn hold_a_reply(stage: &Stage, estate: &mut Estate<'_>) {
    let role = format!(" ROLE \"{}\"", estate.name);
    let trap = stage.relay.trap(move |sql| sql.contains(&role));
    estate.rotate("second").await;
    let _reply = timeout(RECOVERY, trap).await.expect("a commit");
    estate.comes_to_work().await;
}

async fn deliver_a_former_leaders_write(stage: &Stage, estate: &mut Estate<'_>) {
    let [role, ..] = estate.resources(&estate.name);
    role.annotate("crossplane.io/poll-interval", "10s").await;
    stage.rest(Duration::from_secs(1), RECOVERY).await.unwrap();
    let (leader, trap) = (stage.lab.operator(), stage.relay.trap_begin());
    estate.rotate("second").await;
    let late = timeout(RECOVERY, trap).await.expect("a transaction");
    // Its provider goes on, and its way to the API server stays open.
    let _door = stage.door.lock().unwrap().clone();
    leader.signal(Signal::STOP);
    stage.start_operator().await;
    estate.rotate("third").await;
    estate.comes_to_work().await;

    let role = format!(" ROLE \"{}\"", estate.name);
    let landed = stage.relay.trap(move |sql| sql.contains(&role));
    drop(late);
    drop(timeout(RECOVERY, landed).await.expect("the late write"));
    leader.signal(Signal::CONT);
    assert_eq!(leader.wait().await.code(), Some(1));
}

async fn outlast_a_login(space: &Space) {
    const LIFE: Duration = Duration::from_secs(5);
    const API: &str = "vault.m.marline.dev/v1alpha1";
    let vault = Vault::start().await.unwrap();
    let (policy, life) = (r#"path "*" { capabilities = ["create", "read", "update"] }"#, LIFE.as_secs());
    let user =
        json!({"password": "own", "token_policies": ["writer"], "token_ttl": life, "token_max_ttl": life});
    for (path, body) in [
        ("sys/auth/userpass", json!({"type": "userpass"})),
        ("sys/policies/acl/writer", json!({"policy": policy})),
        ("auth/userpass/users/marline", user),
    ] {
        vault.request("POST", path, Some(body)).await.unwrap();
    }
    let spec = json!({"source": "hashicorp/vault", "version": "5.9.0", "resources": ["vault_kv_secret_v2"]});
    space.provider("vault", spec).await.reason("Ready", "Available").await;
    let settings = json!({
        "address": vault.credentials()["address"],
        "skip_child_token": true,
        "auth_login_userpass": [{"username": "marline", "password": "own"}],
    });
    space
        .global()
        .make(API, "ClusterProviderConfig", "default", space.credentials("vault", &settings).await)
        .await;
    let arguments = json!({"mount": "secret", "dataJsonSecretRef": {"name": "source", "key": "json"}});
    space.make(API, "KvSecretV2", "app", json!({"forProvider": arguments})).await;

    for value in ["before", "after"] {
        space.secret("source", "json", json!({"v": value}).to_string()).await;
        eventually_within(RECOVERY, value, async || {
            let stored = vault.request("GET", "secret/data/app", None).await?;
            ensure!(stored["data"]["data"]["v"] == value, "Vault has another value");
            Ok(())
        })
        .await;
        sleep(LIFE + Duration::from_secs(1)).await;
    }
}

async fn delete_and_apply_again(stage: &Stage, estate: &mut Estate<'_>, incident: Incident) {
    let (global, resources) = (estate.space.global(), estate.resources(&estate.name));
    match incident {
        ObjectsDeleted => delete(&resources).await,
        ConfigsDeleted => delete(&Vec::from_iter(estate.configs().into_iter().chain(resources))).await,
        CrdsDeleted => {
            for name in ["databases.postgresql.m.marline.dev", "topics.topic.kafka.m.crossplane.io"] {
                let crd = global.handle("apiextensions.k8s.io/v1", "CustomResourceDefinition", name);
                let uid = crd.get().await["metadata"]["uid"].take();
                crd.delete().await;
                crd.until("has gone", |crd| crd["metadata"]["uid"] != uid).await;
            }
        }
        _ => delete(&[global.handle("v1", "Namespace", &estate.name)]).await,
    }
    stage.rest(Duration::from_secs(1), RECOVERY).await.unwrap();
    estate.has_its_data().await;
    assert_eq!(
        estate.can_log_in().await,
        incident == CrdsDeleted,
        "a login works for as long as its Role exists"
    );
    estate.apply().await;
}

/// Deletes all of `objects` at once, as a prune does, and waits until they have gone.
async fn delete(objects: &[Handle]) {
    join_all(objects.iter().map(Handle::delete)).await;
    for object in objects {
        eventually_within(RECOVERY, &format!("{} to go", object.path), async || {
            let left = object.get().await;
            ensure!(left.is_null(), "its status is {}", left["status"]);
            Ok(())
        })
        .await;
    }
}
