//! Moving in: taking kinds over from the controllers that had them.

use http::Method;
use marline_testkit::{Azure, Handle, eventually};

use crate::{
    azure::{KEY_VAULT, ROOT, provider, values},
    lab::*,
};

async fn deployment(space: &Space, metadata: Json) -> Handle {
    let pod =
        json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "none"}]}});
    space
        .make_with(
            "apps/v1",
            "Deployment",
            metadata,
            json!({"selector": {"matchLabels": {"a": "b"}}, "template": pod}),
        )
        .await
}

async fn reference_to(owner: &Handle) -> Json {
    let owner = owner.get().await;
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "controller": true}])
}

async fn write_status(object: &Handle, status: Json) {
    object
        .send(
            Method::PATCH,
            "/status?fieldManager=old",
            "application/merge-patch+json",
            &json!({"status": status}),
        )
        .await
        .unwrap();
}

#[tokio::test]
async fn templated_secrets_and_their_outputs_are_taken_over_in_place() {
    const CRD: &str = "templatedsecrets.k8s.basilfx.net";
    let lab = Lab::bare().await;
    let (space, admin) = (lab.space().await, lab.space().await);
    let (global, rbac) = (space.global(), "rbac.authorization.k8s.io");
    let crd = foreign_crd(&global, TEMPLATES, "TemplatedSecret", "Namespaced", json!({})).await;
    let rule = json!({"apiGroups": ["k8s.basilfx.net"], "resources": ["templatedsecrets/status"], "verbs": ["update"]});
    global.apply(json!({"apiVersion": format!("{rbac}/v1"), "kind": "ClusterRole", "metadata": {"name": "old"}, "rules": [rule]})).await;
    lab.kubectl(&format!(
        "create clusterrolebinding old --clusterrole=old --serviceaccount={}:default",
        admin.name
    ))
    .await;
    let controller = deployment(&admin, json!({"name": "old"})).await;

    let source = space.secret("source", "k", "a").await;
    let template = space.templated("t", json!({"data": {"A": "$(source > k)", "B": "b"}, "template": {"metadata": {"labels": {"x": "1"}}}})).await;
    let metadata = json!({"name": "t", "labels": {"x": "1", "y": "1"}, "ownerReferences": reference_to(&template).await});
    let output = json!({"metadata": metadata, "stringData": {"A": "a", "B": "b"}});
    let uid = space.output("").send(Method::POST, "", "application/json", &output).await.unwrap()["metadata"]
        ["uid"]
        .clone();
    let borrower = space.template("borrower", &format!("$({} > s > k)", admin.name)).await;
    // The old CRD lets through what Marline's would not.
    let malformed = space.templated("malformed", json!({"data": {"k": ["not text"]}})).await;

    lab.start().await;
    a_moment().await;
    assert_eq!(lab.writes(0).iter().filter(|write| write.contains("secrets")).count(), 0);
    assert!(lab.operator().log().contains(&format!("marline adopt {CRD}")));

    let (code, report) = lab.marline(&format!("adopt {CRD} --dry-run")).await;
    assert!(
        code == 1 && report.contains("3 objects, 1 unchanged") && report.contains("/borrower': NotGranted"),
        "{report}"
    );
    let (code, report) = lab.marline(&format!("adopt {CRD}")).await;
    assert!(
        code == 1 && report.contains(&format!("the Deployment {}/old has replicas", admin.name)),
        "{report}"
    );
    controller.patch(json!({"spec": {"replicas": 0}})).await;
    let keep_writing = async {
        for n in 0.. {
            write_status(&template, json!({"message": n.to_string()})).await;
            a_moment().await;
        }
    };
    let command = format!("adopt {CRD} -o json");
    let (code, report) =
        tokio::select! { refusal = lab.marline(&command) => refusal, () = keep_writing => unreachable!() };
    let report: Json = serde_json::from_str(&report).unwrap();
    assert_eq!(
        json!([code, report["verdict"], report["oldController"]]),
        json!([1, "Refused", ["'old' is writing the status of its objects"]])
    );
    assert!(crd.get().await["metadata"]["annotations"].is_null());

    // Neither the command nor the annotation goes through while an object would lose by it.
    let (code, report) = lab.marline(&format!("adopt {CRD}")).await;
    let harm = "/malformed': spec.data.k: must be a string, not a list";
    assert!(code == 1 && report.contains(harm) && report.contains("Not adopted"), "{report}");
    assert!(crd.get().await["metadata"]["annotations"].is_null());
    crd.annotate("marline.dev/adopt", "true").await;
    assert!(lab.within("default").await.event("BreakingChange").await.contains(harm));
    assert_eq!(crd.get().await["metadata"]["generation"], 1);

    crd.annotate("marline.dev/allow-breaking", "true").await;
    let adopted = crd.until("has Marline's schema", |crd| crd["metadata"]["generation"] == 2).await;
    assert!(adopted["metadata"]["annotations"]["marline.dev/allow-breaking"].is_null());
    template.reason("Ready", "UpToDate").await;
    lab.settle().await;
    assert_eq!(lab.marline(&format!("adopt {CRD}")).await.0, 0);
    borrower.reason("Ready", "NotGranted").await;
    malformed.says("Ready", "InvalidInput", "spec.data.k: the value has the wrong type").await;
    space.templated("t", json!({"data": {"A": "$(source > k)"}})).await.reason("Ready", "UpToDate").await;
    source.set("k", "new").await;
    space.output("t").holds("A", "new").await;
    let output = space.output("t").get().await;
    assert_eq!(
        json!([output["metadata"]["uid"], output["metadata"]["labels"], output["data"]["B"]]),
        json!([uid, {"y": "1"}, null])
    );

    // The old package's uninstaller would delete the CRD, and with it every output.
    eventually("the deletion to be refused", async || {
        match crd.send(Method::DELETE, "?dryRun=All", "application/json", &Json::Null).await {
            Err(refusal) if refusal.to_string().contains("Marline has adopted this CRD") => Ok(()),
            other => anyhow::bail!("{other:?}"),
        }
    })
    .await;
}

#[tokio::test]
async fn upjets_secret_keeps_reconciling_beside_the_providers_that_stay() {
    const CRD: &str = "secrets.keyvault.azure.upbound.io";
    let (lab, azure) = (Lab::own().await, Azure::start().await.unwrap());
    let (space, global) = (lab.space().await, lab.within("").await);
    azure.add_group("group");
    let (vault_id, version) = (azure.add_vault("group", "vault"), azure.put_secret("vault", "Stored", "one"));

    let package = space
        .global()
        .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "package"}}))
        .await;
    let owned = json!({"name": "old", "ownerReferences": reference_to(&package).await});
    let controller = deployment(&space, owned.clone()).await;
    let crd = foreign_crd(&global, KEY_VAULT, "Secret", "Cluster", owned).await;
    foreign_crd(&global, "keyvault.azure.upbound.io/v1beta2", "Vault", "Cluster", json!({})).await;
    foreign_crd(&global, ROOT, "ProviderConfig", "Cluster", json!({})).await;
    foreign_crd(&global, ROOT, "ProviderConfigUsage", "Cluster", json!({})).await;
    let metadata = json!({"name": "default", "finalizers": ["in-use.crossplane.io"]});
    let config = global
        .make_with(ROOT, "ProviderConfig", metadata, space.credentials("azure", &azure.credentials()).await)
        .await;
    let vault =
        global.make("keyvault.azure.upbound.io/v1beta2", "Vault", "vault", json!({"forProvider": {}})).await;
    write_status(&vault, json!({"atProvider": {"id": vault_id}})).await;

    let source = space.secret("source", "value", "one").await;
    let metadata = json!({
        "name": "secret",
        "annotations": {"crossplane.io/external-name": format!("Stored/{version}"), "crossplane.io/external-create-pending": "2024-06-01T00:00:00Z", "crossplane.io/external-create-succeeded": "2024-06-01T00:00:00Z"},
        "finalizers": ["finalizer.managedresource.crossplane.io"],
    });
    let spec = json!({
        "forProvider": {"name": "Stored", "keyVaultIdRef": {"name": "vault"}, "valueSecretRef": {"namespace": space.name, "name": "source", "key": "value"}},
        "initProvider": {"valueSecretRef": {"namespace": "", "name": "", "key": ""}},
        "providerConfigRef": {"name": "default"},
    });
    let secret = global.make_with(KEY_VAULT, "Secret", metadata, spec).await;
    write_status(&secret, json!({"atProvider": {"unheardOf": "lost with no harm"}})).await;
    let mut usages = Vec::new();
    for user in [&secret, &vault] {
        let metadata = json!({"name": user.name, "labels": {"crossplane.io/provider-config": "default"}, "ownerReferences": reference_to(user).await});
        usages.push(global.make_with(ROOT, "ProviderConfigUsage", metadata, json!({})).await);
    }
    let provider = provider(&space, &azure, &["azurerm_key_vault_secret"]).await;
    provider.says("Ready", "Conflict", &format!("marline adopt {CRD}")).await;
    assert!(secret.get().await["status"]["conditions"].is_null() && config.get().await["status"].is_null());

    source.set("value", "two").await;
    let (code, report) = lab.marline(&format!("adopt {CRD} --dry-run")).await;
    assert!(
        code == 1
            && report.contains("Secret 'secret': Update: spec.forProvider.valueSecretRef")
            && report.contains("/old has replicas"),
        "{report}"
    );
    source.set("value", "one").await;
    controller.delete().await;
    let (code, report) = lab.marline(&format!("adopt {CRD}")).await;
    assert!(code == 0 && report.contains("1 objects, 1 unchanged"), "{report}");
    provider.reason("Ready", "Available").await;
    synced(&secret).await;
    assert_eq!(values(&azure, "vault", "Stored"), ["one"]);
    package.delete().await;
    package.gone().await;
    assert!(crd.get().await["metadata"]["ownerReferences"].is_null());
    source.set("value", "two").await;
    secret.until("has a new version", |secret| secret["status"]["atProvider"]["version"] != version).await;
    assert_eq!(values(&azure, "vault", "Stored"), ["one", "two"]);

    let (code, report) = lab.marline("adopt providerconfigs.azure.upbound.io --dry-run").await;
    assert!(code == 0 && report.contains("1 objects, 1 unchanged"), "{report}");

    // The shared config stays for as long as the vault, which is still Upjet's, uses it.
    config.delete().await;
    secret.patch(json!({"spec": {"deletionPolicy": "Orphan"}})).await;
    secret.delete().await;
    secret.gone().await;
    a_moment().await;
    assert_eq!(
        config.get().await["metadata"]["finalizers"],
        json!(["in-use.crossplane.io", "marline.dev/in-use"])
    );
    usages[1].delete().await;
    config
        .until("has only Crossplane's finalizer", |config| {
            config["metadata"]["finalizers"] == json!(["in-use.crossplane.io"])
        })
        .await;
}

#[tokio::test]
async fn an_annotated_crd_keeps_its_schema_while_an_object_would_lose_a_field() {
    let space = space().await;
    let (global, api) = (space.global(), "moving.example.com/v1alpha1");
    let package = global.handle("v1", "Namespace", &space.name);
    let metadata = json!({"ownerReferences": reference_to(&package).await});
    let crd = foreign_crd(&global, api, "Pet", "Cluster", metadata).await;
    // What is blank is what a Go controller writes for a field that was left out.
    let blank = json!({"forProvider": {"unheardOf": {}}, "writeConnectionSecretToRef": {"name": "", "namespace": ""}});
    let mut spec = blank.clone();
    spec["publishConnectionDetailsTo"] = json!({"name": "hunter2"});
    let pet = global.make(api, "Pet", "rex", spec).await;
    crd.annotate("marline.dev/adopt", "true").await;

    let spec = json!({"source": "hashicorp/random", "version": "3.9.0", "group": "moving.example.com", "resources": ["random_pet"]});
    let provider = space.provider("moving", spec).await;
    let message = provider.reason("Ready", "BreakingChange").await;
    assert!(
        message.contains("stored: Pet 'rex': spec.publishConnectionDetailsTo: would be erased; change"),
        "{message}"
    );
    let (held, untouched) = (crd.get().await, pet.get().await);
    assert_eq!(
        json!([
            held["metadata"]["generation"],
            held["metadata"]["ownerReferences"],
            untouched["metadata"]["finalizers"]
        ]),
        json!([1, null, null])
    );

    pet.patch(json!({"spec": {"publishConnectionDetailsTo": null}})).await;
    provider.reason("Ready", "Available").await;
    assert_eq!(crd.get().await["metadata"]["generation"], 2);
}
