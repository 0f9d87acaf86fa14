use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

/// `entries` are like `key=value|@label=value`.
fn meta(entries: &str) -> Meta {
    let mut meta = Meta::default();
    for (key, value) in entries.split('|').filter_map(|entry| entry.split_once('=')) {
        match key.strip_prefix('@') {
            Some(label) => meta.labels.insert(label.into(), value.into()),
            None => meta.annotations.insert(key.into(), value.into()),
        };
    }
    meta
}

fn told(entries: &str, place: Place) -> String {
    review(&meta(entries), place, "metadata").iter().map(ToString::to_string).collect()
}

#[test]
fn in_doubt_a_resource_is_paused() {
    for (entries, is_paused) in [
        ("crossplane.io/paused=True", true),
        ("crossplane.io/paused=until monday", true),
        ("crossplane.io/paused=", true),
        ("crossplane.io/pause=yes", true),
        ("marline.dev/paused=true", true),
        ("crosplane.io/pasued=true", true),
        ("@crossplane.io/paused=true", true),
        ("crossplane.io/paused=false|crossplane.io/pause=true", true),
        ("crossplane.io/paused= No", false),
        ("crossplane.io/pause=false", false),
        ("cluster.x-k8s.io/paused=true", false),
    ] {
        assert_eq!(meta(entries).flag(PAUSED), is_paused, "{entries}");
    }
}

#[test]
fn consent_goes_no_further_than_is_plainly_meant() {
    for (entries, allowed) in [
        ("marline.dev/allowed-namespaces=a", Some("a")),
        ("marline.io/allowNamespace=a", Some("a")),
        ("marline.dev.allow_namespaces=a", Some("a")),
        ("marline.dev/allow-namespaces=a|marline.dev/allowed-namespaces=*", Some("a")),
        ("marline.dev/disallow-namespaces=a", Some("")),
        ("marline.dev/deny-namespaces=a", Some("")),
        ("marline.dev/namespaces=a", Some("")),
        ("marline.dev/allow-namespaces=*, !a", Some("")),
        ("@crossplane.io/claim-namespace=a", None),
        ("example.com/allow-namespaces=a", None),
    ] {
        assert_eq!(meta(entries).annotation(ALLOW_NAMESPACES), allowed, "{entries}");
    }
}

#[test]
fn each_flaw_is_told_with_what_comes_of_it() {
    for (entries, place, expected) in [
        ("marline.dev/alow-delete=true", Place::Managed, "mean marline.dev/allow-delete? It allows nothing"),
        ("marline.dev/relaod=true", Place::Workload, "mean marline.dev/reload? It is taken for that"),
        ("marline.dev/reload=self", Place::Workload, r#"reload]: it must be "true" or "false""#),
        ("marline.dev/reload=true", Place::Source, "it belongs on a Deployment"),
        ("marline.dev/allow-namespaces=a", Place::Template, "under spec.template.metadata"),
        ("marline.dev/allow-namespaces=a;b", Place::Source, "must be a list"),
        ("marline.dev/stages=1", Place::Source, "no effect; the nearest is marline.dev/"),
        (
            "crossplane.io/externalname=a",
            Place::Managed,
            "mean crossplane.io/external-name? It has no effect",
        ),
        ("@marline.dev/reload=true", Place::Workload, "labels[marline.dev/reload]: this is a label"),
    ] {
        assert!(told(entries, place).contains(expected), "{entries}: {}", told(entries, place));
    }
}

#[test]
fn what_marline_and_crossplane_write_is_no_flaw() {
    let crossplanes = "external-create-pending external-create-succeeded external-create-failed external-name \
        composition-resource-name composite claim-name claim-namespace provider-config";
    let keys =
        crossplanes.split(' ').map(|name| format!("crossplane.io/{name}")).chain(WRITTEN.map(String::from));
    for key in keys {
        assert_eq!(told(&format!("{key}=x"), Place::Source), "");
    }
    assert_eq!(told("marline.dev/reload=Yes|@marline.dev/reload=true", Place::Workload), "");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_slip_of_one_letter_is_told_and_fails_closed(at in 0..1000usize, letter in "[a-zA-Z_-]?") {
        let mistyped = |key: &str, value: &str| {
            let at = at % key.len();
            let slip = format!("{}{letter}{}", &key[..at], &key[at + 1..]);
            (slip != key && slip.contains('/') && at != key.find('.').unwrap()).then(|| meta(&format!("{slip}={value}")))
        };
        let is_told = |meta: &Meta| review(meta, Place::Managed, "").len() == 1;
        for key in [ALLOW_DELETE, ALLOW_REPLACE] {
            prop_assert!(mistyped(key, "true").is_none_or(|meta| is_told(&meta) && meta.switch(key) == Ok(Some(false))));
        }
        prop_assert!(mistyped(PROTECT, "false").is_none_or(|meta| meta.switch(PROTECT) == Ok(None)));
        prop_assert!(mistyped(PAUSED, "true").is_none_or(|meta| is_told(&meta) && meta.flag(PAUSED)));
        let narrowed = mistyped(ALLOW_NAMESPACES, "a");
        prop_assert!(narrowed.is_none_or(|meta| is_told(&meta) && meta.annotation(ALLOW_NAMESPACES).is_some()));
    }
}
