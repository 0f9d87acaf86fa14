//! The operators that keep templated Secrets, and how each is asked for the same one.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use marline_api::Json;
use serde_json::json;

use crate::{
    Setup,
    lab::{has_condition, object, secret},
    race::{Contender, Peer},
};

/// What each output has under `url`, before and after the password.
pub const URL: [&str; 2] = ["postgres://app:", "@db/shop"];

pub struct Keeper {
    pub api_version: &'static str,
    pub kind: &'static str,
    /// The spec that makes the output of the key `password` in that Secret.
    pub spec: fn(source: &str) -> Json,
    pub is_ready: fn(&Json) -> bool,
    pub watches_sources: bool,
    /// What a namespace needs first, given a kubeconfig. The last of it must become Ready.
    pub preparation: fn(namespace: &str, kubeconfig: &str) -> Vec<Json>,
}

pub const MARLINE: Keeper = Keeper {
    api_version: "k8s.basilfx.net/v1alpha1",
    kind: "TemplatedSecret",
    spec: |source| json!({"data": {"url": URL.join(&format!("$({source} > password)"))}}),
    is_ready: |object| has_condition(object, "Ready"),
    watches_sources: true,
    preparation: |_, _| Vec::new(),
};

const TEMPLATED_SECRETS: (Peer, Keeper) = (
    Peer {
        name: "templated-secrets",
        has_crds: true,
        closed: &["--metrics-bind-address=0", "--health-probe-bind-address=0"],
        lifted: &["--zap-devel=false"],
        has_fixed_limits: true,
    },
    Keeper {
        is_ready: |object| {
            object["status"]["message"].as_str().is_some_and(|text| text.ends_with("up to date."))
        },
        watches_sources: false,
        ..MARLINE
    },
);

const EXTERNAL_SECRETS: (Peer, Keeper) = (
    Peer {
        name: "external-secrets",
        has_crds: true,
        closed: &["--metrics-addr=0", "--live-addr=0"],
        lifted: &[
            "--concurrent=16",
            "--client-qps=1000000",
            "--client-burst=1000000",
            "--enable-secrets-caching",
            "--loglevel=error",
        ],
        has_fixed_limits: false,
    },
    Keeper {
        api_version: "external-secrets.io/v1",
        kind: "ExternalSecret",
        spec: |source| {
            json!({
                "secretStoreRef": {"name": "cluster"},
                "data": [{"secretKey": "password", "remoteRef": {"key": source, "property": "password"}}],
                "target": {"template": {"data": {"url": URL.join("{{ .password }}")}}},
            })
        },
        watches_sources: false,
        preparation: |namespace, kubeconfig| {
            let kubernetes =
                json!({"remoteNamespace": namespace, "authRef": {"name": "kubeconfig", "key": "password"}});
            let spec = json!({"provider": {"kubernetes": kubernetes}});
            vec![
                secret("kubeconfig", kubeconfig),
                object("external-secrets.io/v1", "SecretStore", "cluster", spec),
            ]
        },
        ..MARLINE
    },
);

const SECRETGEN: (Peer, Keeper) = (
    Peer {
        name: "secretgen",
        has_crds: true,
        closed: &["--metrics-bind-address=0"],
        lifted: &[],
        has_fixed_limits: true,
    },
    Keeper {
        api_version: "secretgen.carvel.dev/v1alpha1",
        kind: "SecretTemplate",
        spec: |source| {
            // It can only join base64, which works since the prefix and the password are multiples of 3 bytes.
            let url = URL.map(|text| BASE64_STANDARD.encode(text)).join("$(.db.data.password)");
            json!({
                "inputResources": [{"name": "db", "ref": {"apiVersion": "v1", "kind": "Secret", "name": source}}],
                "template": {"type": "Opaque", "data": {"url": url}},
            })
        },
        is_ready: |object| has_condition(object, "ReconcileSucceeded"),
        ..MARLINE
    },
);

/// Marline, the floor, and the peers that `setup` has.
pub fn contenders(setup: &Setup) -> Result<Vec<(Contender, &'static Keeper)>> {
    let mut all = vec![(Contender::marline(), &MARLINE), (Contender::floor(), &MARLINE)];
    for (peer, keeper) in [&TEMPLATED_SECRETS, &EXTERNAL_SECRETS, &SECRETGEN] {
        all.extend(peer.contenders(setup)?.into_iter().map(|contender| (contender, keeper)));
    }
    Ok(all)
}
