//! What the driver answers, with no operator around it.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use marline_api::{
    config::{Settings, Trust},
    form,
    mapping::Mapping,
};
use marline_managed::{
    Driver,
    driver::{Connection, Desired, Fault, FaultClass, Observed, Plan},
};
use marline_testkit::{Azure, Vault, programs};

use super::{keycloak::Keycloak, *};

/// A connection, and the one type under test.
struct Subject {
    driver: Arc<dyn Driver>,
    connection: Box<dyn Connection>,
    type_name: &'static str,
}

impl Subject {
    async fn new(plugin: &Plugin, type_name: &'static str) -> Self {
        Self::from(&programs::plugin_dir(), plugin, &[type_name]).await
    }

    /// It serves all `types`, and is about the first.
    async fn from(plugin_dir: &Path, plugin: &Plugin, types: &[&'static str]) -> Self {
        let spec = serde_json::from_value(plugin.spec(types)).unwrap();
        let loaded = marline_controllers::drivers::load(plugin_dir, spec, Mapping::default(), None).await;
        let driver = loaded.unwrap().driver;
        let connection = done(driver.connect(&settings(&plugin.settings)).await);
        Self { driver, connection, type_name: types[0] }
    }

    async fn plan(&self, current: Option<&Observed>, arguments: &Json, resend: &[&str]) -> Plan<'_> {
        let arguments = arguments.as_object().unwrap();
        let enforce = arguments.keys().cloned().collect();
        let resend: BTreeSet<_> = resend.iter().map(|name| name.to_string()).collect();
        let desired = Desired { arguments, enforce: &enforce, resend: &resend };
        done(self.connection.plan(self.type_name, current, desired).await)
    }

    async fn apply(&self, current: Option<&Observed>, arguments: &Json) -> Observed {
        let applied = self.plan(current, arguments, &[]).await.apply.await;
        done(applied.fault.map_or(Ok(()), Err));
        applied.observed.unwrap()
    }

    async fn read(&self, known: &Observed) -> Observed {
        done(self.connection.read(self.type_name, known).await).unwrap()
    }
}

fn settings(values: &Json) -> Settings {
    Settings {
        values: values.as_object().unwrap().clone(),
        trust: Trust::Administrator,
        ..Settings::default()
    }
}

#[track_caller]
fn done<T>(result: Result<T, Fault>) -> T {
    result.map_err(|fault| fault.message).unwrap()
}

#[tokio::test]
async fn an_identity_of_an_older_provider_is_upgraded_and_one_of_no_version_is_made_anew() {
    const TYPE: &str = "aws_s3_bucket_server_side_encryption_configuration";
    let moto = Moto::start().await.unwrap();
    let older = programs::plugin_dir().ancestors().nth(2).unwrap().join("older/plugins");
    let plugin = Plugin { version: "6.18.0", ..Plugin::aws(&moto) };
    let buckets = Subject::from(&older, &plugin, &["aws_s3_bucket", TYPE]).await;
    buckets.apply(None, &json!({"bucket": "files"})).await;
    let old = Subject { type_name: TYPE, ..buckets };
    let rule = json!({"apply_server_side_encryption_by_default": {"sse_algorithm": "AES256"}});
    let stored = old.apply(None, &json!({"bucket": "files", "rule": rule})).await;
    assert_eq!(stored.notes["identityVersion"], 0);
    let mut released = stored.clone();
    released.notes.as_object_mut().unwrap().remove("identityVersion");

    let new = Subject::new(&Plugin::aws(&moto), TYPE).await;
    let current = new.read(&stored).await;
    assert_eq!(current.notes["identityVersion"], 1);
    assert_ne!(current.notes["identity"], stored.notes["identity"]);
    assert_eq!(new.read(&released).await.notes, current.notes);
    // Going back works too, although this state has an attribute that the older one lacks.
    assert_eq!(old.read(&current).await.notes["identity"], stored.notes["identity"]);
    done(new.connection.delete(TYPE, &current).await);
}

#[tokio::test]
async fn the_limits_are_the_providers_unless_the_user_gives_others() {
    let space = space().await;
    let subject = Subject::new(&Plugin::kubernetes(&space), "kubernetes_job_v1").await;
    let pod = json!({"restart_policy": "Never", "container": [{"name": "main", "image": "none"}]});
    let plain = json!({
        "metadata": {"name": "job", "namespace": space.name},
        "spec": {"template": {"metadata": {}, "spec": pod}},
        "wait_for_completion": false,
    });
    let mut patient = plain.clone();
    patient["timeouts"] = json!({"create": "24h", "update": "2h", "delete": "3h"});
    let (minute, hours) = (Some(Duration::from_mins(1)), |count| Some(Duration::from_hours(count)));
    assert_eq!(subject.plan(None, &plain, &[]).await.limit, minute);
    assert_eq!(subject.plan(None, &patient, &[]).await.limit, hours(24));

    // The provider takes the limit of a deletion from its private data, as the public notes have it.
    let deletion_limit = |current: &Observed| {
        let notes = subject.driver.public_notes(&current.notes);
        let limit = subject.connection.deletion_limit(subject.type_name, current);
        let bare = Observed { attributes: Default::default(), notes };
        assert_eq!(subject.connection.deletion_limit(subject.type_name, &bare), limit);
        limit
    };
    let mut current = subject.read(&subject.apply(None, &plain).await).await;
    assert_eq!(deletion_limit(&current), minute);
    for (arguments, limit) in [(&patient, hours(3)), (&plain, minute)] {
        assert_eq!(subject.plan(Some(&current), arguments, &[]).await.changes, ["timeouts"]);
        current = subject.read(&subject.apply(Some(&current), arguments).await).await;
        assert_eq!(deletion_limit(&current), limit);
        assert!(subject.plan(Some(&current), arguments, &[]).await.changes.is_empty());
    }
    patient["metadata"]["labels"] = json!({"a": "b"});
    assert_eq!(subject.plan(Some(&current), &patient, &[]).await.limit, hours(2));
}

#[tokio::test]
async fn public_notes_hold_no_value_and_find_a_resource_of_dynamic_type() {
    let space = space().await;
    let subject = Subject::new(&Plugin::kubernetes(&space), "kubernetes_manifest").await;
    let metadata = json!({"name": "made", "namespace": space.name});
    let manifest =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"k": "marker"}});
    let arguments = json!({"manifest": manifest});
    assert_eq!(subject.plan(None, &arguments, &[]).await.limit, None);
    let made = subject.apply(None, &arguments).await;
    assert!(made.notes.to_string().contains("marker"));

    let notes = subject.driver.public_notes(&made.notes);
    assert_eq!(notes, json!({"schemaVersion": 1, "private": "", "lacksExact": true}));
    let found = subject.read(&Observed { notes, ..made }).await;
    assert_eq!(found.attributes["object"]["data"]["k"], "marker");
    done(subject.connection.delete(subject.type_name, &found).await);
    assert!(space.handle("v1", "ConfigMap", "made").get().await.is_null());
}

#[tokio::test]
async fn a_secret_is_unsent_if_no_plan_has_it_and_the_read_shows_another() {
    let keycloak = Keycloak::start().await;
    let subject = Subject::new(&keycloak.plugin(), "keycloak_user").await;
    let user = |password, enabled| json!({"realm_id": "shop", "username": "app", "enabled": enabled, "initial_password": {"value": password}});
    let current = subject.read(&subject.apply(None, &user("first", true)).await).await;
    for enabled in [true, false] {
        for (password, is_unsent) in [("first", false), ("second", true)] {
            let plan = subject.plan(Some(&current), &user(password, enabled), &["initial_password"]).await;
            assert_eq!((plan.unsent == ["initial_password"], plan.changes.is_empty()), (is_unsent, enabled));
        }
    }
    assert_eq!(keycloak.passwords(), ["first"]);
}

#[tokio::test]
async fn a_secret_that_cannot_change_in_place_is_unsent_if_the_provider_would_overlook_any_value() {
    let azure = Azure::start().await.unwrap();
    let login = azure.credentials();
    let settings = json!({
        "client_id": login["clientId"],
        "client_secret": login["clientSecret"],
        "tenant_id": login["tenantId"],
        "subscription_id": login["subscriptionId"],
        "use_cli": false,
        "resource_provider_registrations": "none",
        "features": {},
    });
    let mut plugin = Plugin { env: azure.env(), ..Plugin::new("azurerm", "4.74.0", settings) };
    plugin.env.push(("ARM_PROVIDER_ENHANCED_VALIDATION".into(), "false".into()));
    let subject = Subject::new(&plugin, "azurerm_linux_virtual_machine").await;
    let group = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/g/providers";
    let arguments = json!({
        "name": "m",
        "resource_group_name": "g",
        "location": "westeurope",
        "size": "Standard_F2",
        "admin_username": "app",
        "admin_password": "New-password-1",
        "network_interface_ids": [format!("{group}/Microsoft.Network/networkInterfaces/n")],
        "os_disk": [{"caching": "None", "storage_account_type": "Standard_LRS"}],
        "source_image_id": format!("{group}/Microsoft.Compute/images/i"),
    });
    // Planning needs no machine, only a state. The first value is what an import leaves there.
    for (stored, expected) in
        [("ignored-as-imported", (1, 0)), ("New-password-1", (0, 0)), ("Old-password-1", (0, 1))]
    {
        let own =
            json!({"id": "m", "admin_password": stored, "priority": "Regular", "platform_fault_domain": -1});
        let state = Observed { attributes: form::completed(own, &arguments), notes: json!({}) };
        let password = BTreeSet::from(["admin_password".to_owned()]);
        let desired =
            Desired { arguments: arguments.as_object().unwrap(), enforce: &password, resend: &password };
        let plan = done(subject.connection.plan(subject.type_name, Some(&state), desired).await);
        assert_eq!((plan.unsent.len(), plan.replaces.len()), expected, "{stored}: {:?}", plan.replaces);
    }
}

#[tokio::test]
async fn a_write_only_value_without_a_version_is_unsent() {
    let vault = Vault::start().await.unwrap();
    let plugin = Plugin::new("vault", "5.9.0", vault.credentials());
    let subject = Subject::new(&plugin, "vault_azure_secret_backend_static_role").await;
    let mut arguments = json!({"backend": "azure", "role": "app", "application_object_id": "a"});
    // Planning needs no such engine, only a state.
    let state = Observed { attributes: arguments.as_object().unwrap().clone(), notes: json!({}) };
    arguments["client_secret"] = "new".into();
    arguments["ttl"] = 60.into();
    assert_eq!(subject.plan(Some(&state), &arguments, &["client_secret"]).await.unsent, ["client_secret"]);
    assert!(subject.plan(Some(&state), &arguments, &[]).await.unsent.is_empty());
}

#[tokio::test]
async fn settings_that_do_not_fit_the_schema_are_refused_without_their_values() {
    let plugin = Plugin::new("postgresql", "1.26.0", Json::Null);
    let spec = serde_json::from_value(plugin.spec(&["postgresql_role"])).unwrap();
    let loaded =
        marline_controllers::drivers::load(&programs::plugin_dir(), spec, Mapping::default(), None).await;
    let driver = loaded.unwrap().driver;
    assert!(driver.check(&settings(&json!({"port": "5432"}))).is_ok());
    let Fault { class, path, message } = driver.check(&settings(&json!({"port": "marker"}))).unwrap_err();
    assert_eq!(
        (class, &path[..], &*message),
        (FaultClass::Invalid, &["port".to_owned()][..], "expected a number")
    );
}
