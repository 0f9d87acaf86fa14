//! Global KongClusterPlugins, synced to a stand-in for the Admin API.

use std::sync::Arc;

use anyhow::ensure;
use marline_testkit::{Handle, eventually, kong::Kong};

use crate::lab::*;

pub const KONG: &str = "configuration.konghq.com/v1";
const ADMIN: &str = "kong.marline.dev/v1alpha1";
pub const SYNC: &str = "marline.dev/sync-global-plugins";
const MARKER: &str = "Zq9m";

pub struct Site {
    space: Space,
    pub kong: Kong,
    crd: Handle,
    pub config: Handle,
}

impl Site {
    /// A gateway with a config that has not opted in.
    pub async fn on(lab: &Arc<Lab>) -> Self {
        let (space, kong) = (lab.space().await, Kong::start().await.unwrap());
        let crd = foreign_crd(&space.global(), KONG, "KongClusterPlugin", "Cluster", json!({})).await;
        space.provider("kong", json!({"source": "builtin/kong"})).await.reason("Ready", "Available").await;
        let mut config = json!({"url": kong.url()});
        let token = format!("{}\n", kong.token);
        for (name, value) in [
            ("token", &token),
            ("caCert", &kong.authority),
            ("clientCert", &kong.certificate),
            ("clientKey", &kong.key),
        ] {
            space.secret(&name.to_lowercase(), "k", value).await;
            config[format!("{name}SecretRef")] =
                json!({"namespace": space.name, "name": name.to_lowercase(), "key": "k"});
        }
        let spec = json!({"credentials": {"source": "None"}, "config": config});
        let config = space.global().make(ADMIN, "ProviderConfig", "edge", spec).await;
        Self { space, kong, crd, config }
    }

    fn source(&self, secret: &str) -> Json {
        json!({"secretKeyRef": {"namespace": self.space.name, "name": secret, "key": "k"}})
    }

    async fn plugin(&self, name: &str, plugin: &str, mut fields: Json) -> Handle {
        (fields["apiVersion"], fields["kind"]) = (KONG.into(), "KongClusterPlugin".into());
        (fields["metadata"], fields["plugin"]) =
            (json!({"name": name, "labels": {"global": "true"}}), plugin.into());
        self.space.global().apply(fields).await
    }

    pub fn mirror(&self, name: &str) -> Handle {
        self.space.global().handle(ADMIN, "Plugin", &format!("{name}.edge"))
    }

    async fn comes_to_have(&self, plugin: &str, pointer: &str, value: Json) {
        eventually(&format!("{plugin}{pointer} to be {value}"), async || {
            let stored = self.kong.global(plugin);
            ensure!(*stored.pointer(pointer).unwrap_or(&Json::Null) == value, "it is {stored}");
            Ok(())
        })
        .await;
    }

    /// Waits for an event about `name` with that reason and text.
    async fn tells(&self, name: &str, reason: &str, text: &str) {
        let is_it = |event: &Json| {
            event["involvedObject"]["name"] == name
                && event["reason"] == reason
                && event["message"].as_str().is_some_and(|message| message.contains(text))
        };
        let events = self.space.global().handle("v1", "Event", "");
        events.until(text, |list| list["items"].as_array().is_some_and(|all| all.iter().any(is_it))).await;
    }
}

#[tokio::test]
async fn global_plugins_follow_their_secrets_and_keep_the_last_good_config() {
    let site = Site::on(&Lab::own().await).await;
    let (space, kong, lab) = (&site.space, &site.kong, &site.space.lab);
    let limits = space.secret("limits", "k", "minute: 5").await;
    site.plugin("limits", "rate-limiting", json!({"configFrom": site.source("limits"), "tags": ["team"]}))
        .await;
    let password = space.secret("cookie", "k", "\"one\"\n").await;
    let patches = json!([{"path": "/secret", "valueFrom": site.source("cookie")}]);
    let session = site
        .plugin("cookie", "session", json!({"config": {"cookie_name": "c"}, "configPatches": patches}))
        .await;
    let local = site.plugin("local", "key-auth", json!({})).await;
    local.patch(json!({"metadata": {"labels": null}})).await;
    a_moment().await;
    assert_eq!(kong.writes(), [""; 0], "nothing is synced before the opt-in");

    site.config.annotate(SYNC, "true").await;
    site.comes_to_have("rate-limiting", "/config", json!({"minute": 5, "policy": "local"})).await;
    site.comes_to_have("session", "/config", json!({"secret": "one", "cookie_name": "c"})).await;
    assert_eq!(kong.global("rate-limiting")["tags"], json!(["team", "managed-by-marline"]));
    assert!(kong.global("key-auth").is_null());

    // A bad value never reaches the gateway, and holds up no other plugin.
    let before = kong.writes().len();
    for (value, text) in [
        ("minute: five", "config.minute: expected a number"),
        ("", "is empty"),
        ("# to do\n", "write {} to have the plugin's defaults"),
        (&format!("minute: 5\n{MARKER}: 1"), "config.<key>: unknown field"),
        (&format!("minute: [{MARKER}"), "is neither JSON nor YAML"),
    ] {
        limits.set("k", value).await;
        site.tells("limits", "KongSyncFailed", text).await;
    }
    limits.delete().await;
    site.tells("limits", "KongSyncFailed", "/limits' does not exist").await;
    space.secret("addresses", "k", format!("allow: [10.0.0.1, {MARKER}]")).await;
    site.plugin("addresses", "ip-restriction", json!({"configFrom": site.source("addresses")})).await;
    site.tells("addresses", "KongSyncFailed", "config.allow: not valid").await;
    password.set("k", MARKER).await;
    site.tells("cookie", "KongSyncFailed", "must be JSON").await;
    password.set("k", "\"two\"").await;
    site.comes_to_have("session", "/config/secret", "two".into()).await;
    assert_eq!(kong.writes()[before..], ["PUT session"]);
    assert_eq!(kong.global("rate-limiting")["config"]["minute"], 5);
    let limits = space.secret("limits", "k", r#"{"minute": 6}"#).await;
    site.tells("limits", "KongSynced", "up to date").await;
    assert_eq!(kong.global("rate-limiting")["config"]["minute"], 6);
    let shown =
        lab.kubectl("get events,plugins.kong.marline.dev,providerconfigs.kong.marline.dev -A -o json").await;
    let shown = shown + &lab.operator().log() + &lab.operator().metrics().await;
    assert!(!shown.contains(MARKER) && !shown.contains(&kong.token));

    // Edits follow, and drift is undone.
    session.patch(json!({"disabled": true, "config": null})).await;
    site.comes_to_have("session", "/config/cookie_name", "session".into()).await;
    let mut drifted = kong.global("session");
    assert_eq!(drifted["enabled"], false);
    drifted["config"]["secret"] = "edited".into();
    kong.store(drifted);
    site.mirror("cookie").annotate("crossplane.io/reconcile-requested-at", "now").await;
    site.comes_to_have("session", "/config/secret", "two".into()).await;

    // A restart writes only what changed meanwhile.
    lab.settle().await;
    lab.stop().await;
    let before = kong.writes().len();
    limits.set("k", "minute: 7").await;
    lab.start().await;
    site.comes_to_have("rate-limiting", "/config/minute", 7.into()).await;
    lab.settle().await;
    assert_eq!(kong.writes()[before..], ["PUT rate-limiting"]);

    kong.set_database(false);
    limits.set("k", "minute: 8").await;
    site.tells("limits", "KongSyncFailed", "a gateway without a database takes no writes").await;
    space.secret("token", "k", "wrong").await;
    site.tells("limits", "KongSyncFailed", "401 Unauthorized; check the token").await;
}

#[tokio::test]
async fn only_removing_a_plugin_takes_it_from_the_gateway_and_others_plugins_are_left_alone() {
    let site = Site::on(&Lab::own().await).await;
    let (kong, lab) = (&site.kong, &site.space.lab);
    site.config.annotate(SYNC, "true").await;

    // The rival is on the third page.
    (0..5).for_each(|n| kong.store(json!({"id": format!("0{n}"), "name": "key-auth", "route": {"id": n}})));
    kong.store(json!({"id": "theirs", "name": "key-auth", "tags": ["managed-by-marline"]}));
    let refused = site.plugin("auth", "key-auth", json!({})).await;
    site.tells("auth", "KongSyncFailed", "that is not Marline's, with the id \"theirs\"").await;
    refused.delete().await;
    site.mirror("auth").gone().await;
    assert_eq!(kong.writes(), [""; 0]);
    kong.remove("theirs");
    let first = site.plugin("auth", "key-auth", json!({"config": {"key_names": ["a"]}})).await;
    synced(&site.mirror("auth")).await;
    let id = kong.global("key-auth")["id"].clone();

    // A second object for one plugin waits, and then takes over in place.
    let second = site.plugin("auth2", "key-auth", json!({"config": {"key_names": ["b"]}})).await;
    site.tells("auth2", "KongSyncFailed", "belongs to Plugin 'auth.edge'").await;
    first.delete().await;
    site.comes_to_have("key-auth", "/config/key_names", json!(["b"])).await;

    // A mirror that is deleted comes back.
    let mirror = site.mirror("auth2");
    let uid = mirror.get().await["metadata"]["uid"].clone();
    mirror.delete().await;
    mirror.until("is back", |mirror| !mirror.is_null() && mirror["metadata"]["uid"] != uid).await;
    synced(&mirror).await;

    // Without the opt-in, nothing follows.
    site.config.annotate(SYNC, Json::Null).await;
    a_moment().await;
    second.patch(json!({"metadata": {"labels": null}})).await;
    a_moment().await;
    assert_eq!(kong.global("key-auth")["id"], id);
    assert!(kong.writes().iter().all(|write| write == "PUT key-auth"), "{:?}", kong.writes());
    site.config.annotate(SYNC, "true").await;
    site.comes_to_have("key-auth", "", Json::Null).await;

    // Nor does the loss of Kong's CRD delete anything, even if it is back by the time that Marline looks.
    site.plugin("limits", "rate-limiting", json!({"config": {"minute": 1}})).await;
    synced(&site.mirror("limits")).await;
    let before = kong.writes();
    site.crd.delete().await;
    site.tells("limits.edge", "KongPluginKept", "went with its CRD").await;
    site.crd.gone().await;
    lab.stop().await;
    foreign_crd(&site.space.global(), KONG, "KongClusterPlugin", "Cluster", json!({})).await;
    lab.start().await;
    a_moment().await;
    lab.settle().await;
    assert_eq!(kong.writes(), before);
    let limits = site.plugin("limits", "rate-limiting", json!({"config": {"minute": 2}})).await;
    site.comes_to_have("rate-limiting", "/config/minute", 2.into()).await;
    limits.delete().await;
    site.comes_to_have("rate-limiting", "", Json::Null).await;
}
