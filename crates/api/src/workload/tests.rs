use std::sync::Arc;

use marline_refs::Kind;
use proptest::{prelude::*, test_runner::RngSeed};
use serde::Deserialize;

use super::*;
use crate::source::Source;

/// A Deployment, the Secrets of its namespace, and a clock.
struct World {
    workload: Json,
    secrets: BTreeMap<String, Arc<Source>>,
    key: DigestKey,
    now: Timestamp,
}

impl World {
    fn new(annotations: Json, container: Json) -> Self {
        let template = json!({"spec": {"containers": [container]}});
        let workload = json!({"metadata": {"resourceVersion": "1", "annotations": annotations}, "spec": {"template": template}});
        Self { workload, secrets: BTreeMap::new(), key: DigestKey::new(b"key"), now: Timestamp::UNIX_EPOCH }
    }

    /// It reads the key `a` of the Secret `s`.
    fn reading(is_optional: bool) -> Self {
        let reference = json!({"name": "s", "key": "a", "optional": is_optional});
        Self::new(json!({RELOAD: "true"}), json!({"env": [{"valueFrom": {"secretKeyRef": reference}}]}))
    }

    /// Makes the Secret anew, with `entries` such as `a=1 b=2`; `@` starts an annotation of Reloader's.
    fn set(&mut self, name: &str, entries: &str) -> &mut Self {
        self.now += Duration::from_secs(1);
        let mut meta = Meta { uid: self.now.to_string(), ..Meta::default() };
        let flags = entries.split(' ').filter_map(|entry| entry.strip_prefix('@'));
        meta.annotations.extend(flags.map(|flag| (format!("reloader.stakater.com/{flag}"), "true".into())));
        let values = entries.split(' ').filter_map(|entry| entry.split_once('='));
        let values = values.map(|(key, value)| (key.to_owned(), value.into())).collect();
        self.secrets.insert(name.to_owned(), Arc::new(Source::new(meta, "Opaque", values)));
        self
    }

    fn parse(&self) -> Option<Workload> {
        let meta = Meta::deserialize(&self.workload["metadata"]).unwrap();
        Workload::parse(
            &resources()[0].kind.id("shop", "web"),
            &meta,
            self.workload.to_string().as_bytes(),
            true,
        )
    }

    /// Takes steps until there is nothing to do, and counts the restarts.
    fn restarts(&mut self) -> usize {
        let sources =
            || self.secrets.iter().map(|(name, secret)| (Id::secret("shop", name), Ok(secret.clone())));
        let (inputs, mut restarts) = (sources().collect(), 0);
        let mut matched: Vec<Id> = sources().map(|(id, _)| id).collect();
        while let Some(workload) = self.parse() {
            matched.retain(|id| workload.searches_for(id));
            let patch = match workload.plan(&inputs, &matched, &self.key, self.now) {
                Ok(Step::Keep(_)) | Err(_) => break,
                Ok(Step::Note(patch)) => patch,
                Ok(Step::Restart(patch, _)) => patch,
            };
            restarts += usize::from(!patch["spec"].is_null());
            for (key, value) in patch["metadata"]["annotations"].as_object().unwrap() {
                self.workload["metadata"]["annotations"][key] = value.clone();
            }
        }
        restarts
    }
}

#[test]
fn a_packed_baseline_restarts_for_the_same_changes_and_takes_over_from_a_plain_one() {
    let variable =
        |n| json!({"valueFrom": {"secretKeyRef": {"name": "s", "key": format!("k{n}"), "optional": true}}});
    let mut world =
        World::new(json!({RELOAD: "true"}), json!({"env": (0..1000).map(variable).collect::<Json>()}));
    world.set("s", "k0=1 k1=1");
    // As a release wrote it that packed nothing.
    let (mut plain, values) = (Baseline::new(&world.key), world.secrets["s"].values.clone());
    for input in world.parse().unwrap().uses.keys() {
        plain.carry(&world.key, input, values.as_ref(), None, true);
    }
    let plain = Json::from(json!(plain).to_string());
    world.workload["metadata"]["annotations"][BASELINE] = plain.clone();
    assert_eq!(world.restarts(), 0);
    assert!(world.workload["metadata"]["annotations"].to_string().len() < 1000 * 17);

    for (entries, restarts) in [("k0=1 k1=1 unused=1", 0), ("k0=1 k1=2", 1), ("k0=1", 1), ("k0=1 k999=1", 1)]
    {
        assert_eq!(world.set("s", entries).restarts(), restarts, "{entries}");
    }
    world.secrets.clear();
    assert_eq!(world.restarts(), 0);
    assert_eq!(world.set("s", "k0=1 k999=1").restarts(), 0);
    world.workload["metadata"]["annotations"][BASELINE] = plain;
    assert_eq!(world.restarts(), 1);
}

#[test]
fn every_place_that_names_a_source_is_found() {
    let reference = |name| json!({"name": name});
    let spec = json!({
        "containers": [{
            "env": [{"value": "x"}, {"valueFrom": {"configMapKeyRef": {"name": "a", "key": "k", "optional": true}}}],
            "volumeMounts": [reference("one"), reference("two")],
        }],
        "initContainers": [{"envFrom": [{"secretRef": reference("b")}]}],
        "volumes": [
            {"name": "one", "secret": {"secretName": "c", "items": [{"key": "x"}, {"key": "y"}]}},
            {"name": "two", "projected": {"sources": [{"configMap": reference("d")}]}},
            {"name": "unmounted", "configMap": reference("e")},
            {"name": "disk", "csi": {"nodePublishSecretRef": reference("f")}},
        ],
        "imagePullSecrets": [reference("g")],
    });
    let show =
        |it: Use| format!("{} {}{}", it.field, String::from(it.input), if it.is_optional { "?" } else { "" });
    assert_eq!(
        uses("n", &spec).into_iter().map(show).collect::<Vec<_>>(),
        [
            "containers[0].env[1].valueFrom.configMapKeyRef.name configmap/n/a/k?",
            "initContainers[0].envFrom[0].secretRef.name secret/n/b/**",
            "volumes[0].secret.secretName secret/n/c/x",
            "volumes[0].secret.secretName secret/n/c/y",
            "volumes[1].projected.sources[0].configMap.name configmap/n/d/**",
            "volumes[2].configMap.name configmap/n/e/**?",
            "volumes[3].csi.nodePublishSecretRef.name secret/n/f/**?",
            "imagePullSecrets[0].name secret/n/g/**?",
        ]
    );
}

#[test]
fn only_an_optional_source_restarts_by_appearing() {
    for (is_optional, restarts) in [(true, 1), (false, 0)] {
        let mut world = World::reading(is_optional);
        assert_eq!(world.restarts(), 0);
        assert_eq!(world.set("s", "a=1").restarts(), restarts);
        assert_eq!(world.set("s", "b=1").restarts(), restarts);
    }
}

#[test]
fn a_new_key_sets_a_new_baseline() {
    let mut world = World::reading(false);
    world.set("s", "a=1").restarts();
    world.key = DigestKey::new(b"another");
    assert_eq!(world.restarts(), 0);
    assert_eq!(world.set("s", "a=2").restarts(), 1);
}

#[test]
fn the_stored_form_is_fixed() {
    let mut world = World::reading(false);
    world.workload["metadata"]["annotations"][BASELINE] =
        r#"{"version":1,"key":"XV0TlWPJW1lnub2a","inputs":{"secret/shop/s/a":"Qbp7HXUmoyEygVSo"}}"#.into();
    let stored = world.workload["metadata"]["annotations"][BASELINE].clone();
    assert_eq!(world.set("s", "a=2").restarts(), 1);
    world.workload["metadata"]["annotations"][BASELINE] = stored;
    assert_eq!(world.set("s", "a=1").restarts(), 0);
}

#[test]
fn reloaders_annotations_mean_what_they_mean_there() {
    for (annotations, flags, restarts_for) in [
        ("R/auto=true", "", "used"),
        ("secret.R/auto=T", "", "used"),
        ("configmap.R/auto=true", "", ""),
        ("R/auto=true", "@ignore", ""),
        ("R/auto=true;secrets.exclude.R/reload=x, used", "", ""),
        ("R/search=true", "", ""),
        ("R/search=true", "@match", "used"),
        ("secret.R/reload=other;R/auto=false", "", "other"),
        ("secret.R/reload=u.ed, oth.*", "", "used other"),
        ("secret.R/reload=other[, used", "", "used"),
    ] {
        let pairs = annotations.replace("R/", "reloader.stakater.com/");
        let pairs = pairs.split(';').filter_map(|pair| pair.split_once('=')).collect();
        let mut world = World::new(
            pairs,
            json!({"env": [{"valueFrom": {"secretKeyRef": {"name": "used", "key": "a"}}}]}),
        );
        assert_eq!(world.set("used", "a=1").set("other", "a=1").restarts(), 0);
        let restarted = ["used", "other"]
            .into_iter()
            .filter(|name| world.set(name, &format!("a=1 b=2 {flags}")).restarts() == 1);
        assert_eq!(restarted.collect::<Vec<_>>().join(" "), restarts_for, "{annotations} {flags}");
    }
}

#[test]
fn the_pod_templates_annotations_count_only_if_the_workload_has_none() {
    let mut world = World::new(json!({}), json!({"envFrom": [{"configMapRef": {"name": "c"}}]}));
    world.workload["spec"]["template"]["metadata"] =
        json!({"annotations": {"reloader.stakater.com/auto": "true"}});
    let edge = Access::Reads.to(Kind::config_map().id("shop", "c"));
    assert_eq!(world.parse().unwrap().edges(&edge.target), std::slice::from_ref(&edge));
    world.workload["metadata"]["annotations"]["reloader.stakater.com/auto"] = "false".into();
    assert!(world.parse().is_none());
}

#[test]
fn changes_within_a_pause_period_give_one_restart_at_its_end() {
    let annotations = json!({"secret.reloader.stakater.com/reload": "s", "deployment.reloader.stakater.com/pause-period": "1m30s"});
    let mut world = World::new(annotations, json!({}));
    world.set("s", "a=1").restarts();
    assert_eq!(world.set("s", "a=2").restarts(), 0);
    world.now += Duration::from_secs(88);
    assert_eq!(world.set("s", "a=3").restarts(), 0);
    world.now += Duration::from_secs(1);
    assert_eq!(world.restarts(), 1);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn it_restarts_exactly_when_the_value_that_it_reads_is_another(
        states in prop::collection::vec(prop::option::of((prop::option::of(0..3u8), 0..3u8)), 0..20),
    ) {
        let (mut world, mut running) = (World::reading(false), None);
        for state in states {
            world.secrets.clear();
            if let Some((a, b)) = state {
                world.set("s", &format!("{} b={b}", a.map(|a| format!("a={a}")).unwrap_or_default()));
            }
            let value = state.and_then(|(a, _)| a);
            prop_assert_eq!(world.restarts(), usize::from(running.zip(value).is_some_and(|(old, new)| old != new)));
            running = value.or(running);
        }
    }
}

#[test]
fn no_pattern_follows_the_value_that_a_rotation_puts_aside() {
    let mut world = World::new(json!({"secret.reloader.stakater.com/reload": "db.*"}), json!({}));
    for value in ["a=1", "a=2"] {
        let aside = world.set("db.previous", value).secrets.get_mut("db.previous").unwrap();
        Arc::make_mut(aside).r#type = crate::source::PREVIOUS_TYPE.into();
        assert_eq!(world.restarts(), 0);
    }
}
