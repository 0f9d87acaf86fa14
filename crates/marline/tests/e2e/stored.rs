//! What Marline has stored: today's formats open, later ones are refused, and a lost state is recovered.

use http::Method;
use marline_api::{
    meta::FORMAT,
    output::OWNERSHIP,
    rule::NUDGE,
    workload::{BASELINE, RESTARTED_AT},
};
use marline_testkit::Handle;
use sha2::{Digest, Sha256};

use crate::{lab::*, rules};

const APPS: &str = "apps.example.io/v1";
const RANDOM: &str = "random.m.marline.dev/v1alpha1";

/// Stores the samples, and returns the Secrets with the memos.
async fn store(global: &Space, samples: &[Json]) -> Vec<Handle> {
    let mut shards = std::collections::BTreeMap::<u64, Json>::new();
    for mut sample in samples.iter().cloned() {
        let [status, memo] = ["status", "memo"].map(|field| sample.as_object_mut().unwrap().remove(field));
        let object = global.apply(sample).await;
        if let Some(status) = status {
            let patch = json!({"status": status});
            object.send(Method::PATCH, "/status", "application/merge-patch+json", &patch).await.unwrap();
        }
        if let Some(memo) = memo {
            let digest = Sha256::digest(object.get().await["metadata"]["uid"].as_str().unwrap());
            let key = u64::from_be_bytes(*digest.first_chunk().unwrap());
            shards.entry(key % 16).or_insert(json!({"version": 1}))["objects"][key.to_string()] = memo;
        }
    }
    let mut stored = Vec::new();
    for (n, shard) in shards {
        let labels = json!({"marline.dev/state": "baselines"});
        let metadata =
            json!({"namespace": "marline-system", "name": format!("baselines-{n}"), "labels": labels});
        let data = json!({"state.json": shard.to_string()});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "marline.dev/state", "stringData": data});
        stored.push(global.apply(secret).await);
    }
    stored
}

fn as_version_two(document: &str) -> String {
    let mut document: Json = serde_json::from_str(document).unwrap();
    assert_eq!(std::mem::replace(&mut document["version"], 2.into()), 1);
    document.to_string()
}

#[tokio::test]
async fn the_first_formats_are_understood_and_later_ones_are_left_alone() {
    let lab = Lab::own().await;
    let (global, shop, system) =
        tokio::join!(lab.within(""), lab.within("shop"), lab.within("marline-system"));
    lab.stop().await;
    let spec = rules::fields(json!({"passwordSecretRef": rules::strings(&["name", "key"])}));
    rules::define(&global, APPS, "App", "Namespaced", json!({"spec": spec})).await;
    let samples: Vec<Json> = serde_saphyr::from_str(include_str!("stored/v1.yaml")).unwrap();
    let shards = store(&global, &samples).await;
    let (output, template) = (shop.output("auth"), shop.handle(TEMPLATES, "TemplatedSecret", "auth"));
    let mut values = output.data().await.unwrap();
    lab.start().await;

    template.reason("Ready", "UpToDate").await;
    values.remove("former");
    assert_eq!(output.data().await.unwrap(), values);

    let restart = format!("/spec/template/metadata/annotations/{}", RESTARTED_AT.replace('/', "~1"));
    let nudge = format!("/metadata/annotations/{}", NUDGE.replace('/', "~1"));
    for (api, kind, signal) in [("apps/v1", "Deployment", restart), (APPS, "App", nudge)] {
        shop.handle(api, kind, "behind").until("catches up", |it| it.pointer(&signal).is_some()).await;
        a_moment().await;
        assert_eq!(shop.handle(api, kind, "current").get().await.pointer(&signal), None);
    }

    global
        .handle("marline.dev/v1alpha1", "Provider", "random")
        .says("Ready", "InvalidInput", "random_nothing")
        .await;
    global.make(RANDOM, "ClusterProviderConfig", "default", json!({"credentials": {"source": "None"}})).await;
    let spec = json!({"forProvider": {"length": 8}, "writeConnectionSecretToRef": {"name": "token"}});
    let token = shop.make(RANDOM, "Password", "token", spec).await;
    shop.output("token").holds("attribute.result", "sAmple-1").await;

    let undo =
        async || lab.marline("rotate secret/db --key password -n shop --undo --force --no-rollouts").await;
    assert_eq!(undo().await.0, 0);
    shop.output("db").holds("password", "one").await;

    // As after a downgrade.
    lab.stop().await;
    let workload = shop.handle("apps/v1", "Deployment", "current");
    for (object, key) in [(&output, OWNERSHIP), (&workload, BASELINE)] {
        let document = object.get().await["metadata"]["annotations"][key].take();
        object.annotate(key, as_version_two(document.as_str().unwrap())).await;
    }
    let state = system.output(samples.last().unwrap()["metadata"]["name"].as_str().unwrap());
    for secret in [&state, &shards[0]] {
        let document = String::from_utf8(secret.data().await.unwrap().remove("state.json").unwrap()).unwrap();
        secret.set("state.json", as_version_two(&document)).await;
    }
    shop.output("db.previous").annotate(FORMAT, "2").await;
    shop.output("db").set("password", "three").await;
    let snapshot = async || tokio::join!(output.get(), workload.get(), state.get(), shards[0].get());
    let before = snapshot().await;
    lab.start().await;

    let later = "was written by a later release of Marline";
    template.says("Ready", "ReconcileError", &format!("{OWNERSHIP} {later}")).await;
    token.says("Synced", "ReconcileError", &format!("{}' {later}", state.name)).await;
    global.handle(rules::RULES, "ReferenceRule", "apps").says("Ready", "ReconcileError", later).await;
    rules::warned(&shop, "current", &format!("{BASELINE} {later}")).await;
    let (code, said) = undo().await;
    assert!(code == 2 && said.contains(&format!("db.previous' {later}")), "{said}");
    assert_eq!(snapshot().await, before);

    lab.stop().await;
    system.output("digest-key").annotate(FORMAT, "2").await;
    lab.start().await;
    rules::warned(&shop, "behind", &format!("digest-key' {later}")).await;
}

/// That a generated value stops instead is tested with its provider.
#[tokio::test]
async fn a_lost_state_is_recovered_by_import() {
    let lab = Lab::own().await;
    let (space, postgres) = (lab.space().await, lab.postgres().await);
    let password = space.password("first").await;
    let role = space.role("app", json!({"writeConnectionSecretToRef": {"name": "connection"}})).await;
    let doomed = space.role("doomed", json!({})).await;
    let arguments =
        json!({"role": "app", "database": "postgres", "objectType": "database", "privileges": ["CREATE"]});
    tokio::join!(synced(&role), synced(&doomed));
    let grant = space.make(PG, "Grant", "create", json!({"forProvider": arguments})).await;
    synced(&grant).await;
    let identity = "SELECT oid::text FROM pg_roles WHERE rolname = 'app'";
    let before = postgres.ask(identity).await;

    lab.stop().await;
    lab.kubectl("delete secrets -n marline-system -l marline.dev/state").await;
    password.set("password", "second").await;
    doomed.delete().await;
    lab.start().await;

    space.output("connection").holds("password", "second").await;
    assert!(postgres.accepts("app", "second").await);
    assert_eq!(postgres.ask(identity).await, before);
    doomed.gone().await;
    assert!(!postgres.has_role("doomed").await);

    // A grant cannot be imported, but making it again does no harm, and gives a state to delete it by.
    let may_create = "SELECT has_database_privilege('app', 'postgres', 'CREATE')::text";
    lab.settle().await;
    assert_eq!(postgres.ask(may_create).await.unwrap(), "true");
    grant.delete().await;
    grant.gone().await;
    assert_eq!(postgres.ask(may_create).await.unwrap(), "false");
}
