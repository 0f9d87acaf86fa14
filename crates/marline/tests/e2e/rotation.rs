//! `marline graph`, `marline wait` and `marline rotate`.

use futures::future::join_all;
use marline_testkit::{Handle, fault_proxy::FaultProxy};
use tempfile::NamedTempFile;

use crate::{
    lab::*,
    order::{Shop, own_server},
    rules::RULES,
    workloads::{manifest, reading},
};

async fn run(space: &Space, args: &str) -> (i32, String) {
    space.lab.marline(&format!("{args} -n {}", space.name)).await
}

/// Runs a command that has to end with `code` and to say each of `texts`.
async fn says(space: &Space, args: &str, code: i32, texts: &[&str]) -> String {
    let (actual, said) = run(space, args).await;
    assert!(actual == code && texts.iter().all(|text| said.contains(text)), "{args} gave {actual}:\n{said}");
    said
}

async fn password(secret: &Handle) -> String {
    String::from_utf8(secret.data().await.unwrap().remove("password").unwrap()).unwrap()
}

/// Does what the Deployment's controller and a node would.
async fn finish_rollout(deployment: &Handle) {
    let generation = deployment.get().await["metadata"]["generation"].take();
    let status = json!({"observedGeneration": generation, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    deployment
        .send(http::Method::PATCH, "/status", "application/merge-patch+json", &json!({"status": status}))
        .await
        .unwrap();
}

#[tokio::test]
async fn graph_and_wait_show_each_dependant_and_what_holds_it_up() {
    let (space, stranger) = (space().await, space().await);
    let postgres = own_server(&space, "db").await;
    let Shop { password, dsn, web, .. } = Shop::open(&space, "db").await;
    space.apply(manifest("Deployment", "legacy", json!({}), reading(&["dsn"]))).await;
    // It cannot work, and must not make Secrets look like another controller's objects.
    space.global().make(RULES, "ReferenceRule", &space.name, json!({"target": {"kind": "Secret"}})).await;

    let rolling = [
        "Deployment '",
        "/web': RollingOut: its controller has not seen",
        "/legacy': Marline does not restart it",
    ];
    says(&space, "wait secret/password --timeout 0", 1, &rolling).await;
    says(&space, "wait secret/password --no-rollouts", 0, &["All 3 dependants"]).await;
    finish_rollout(&web.handle).await;
    let tree = says(&space, "graph secret/password", 0, &[]).await.replace(&format!("{}/", space.name), "");
    let expected = "Secret password  Current
├─ Role app (confirms first)  Current
│  └─ Secret connection  Current
│     └─ Deployment web  Current
│        ! reads the key 'password' of Secret 'password' directly, so a pod that starts during a rotation gets an unconfirmed value
├─ Deployment web  see above
└─ TemplatedSecret dsn  Current
   └─ Secret dsn  Current
      ├─ Deployment legacy  Untracked  Marline does not restart it
      └─ Deployment web  see above
";
    assert_eq!(tree, expected);
    let prying = stranger.template("prying", &format!("$({} > password > password)", space.name)).await;
    prying.reason("Ready", "NotGranted").await;
    says(&space, "wait secret/password", 0, &["All 3 dependants", "/prying': NotGranted"]).await;
    says(&space, "graph", 0, &["Secret db  Current\n└─ ProviderConfig db", "Role app", "Secret dsn"]).await;
    says(&space, "graph secret/password -o dot", 0, &["digraph marline {", "[label=\"confirms\"];"]).await;
    says(&space, "graph secret/password -o mermaid", 0, &["flowchart LR", "-->|writes|"]).await;
    says(&space, "graph secret/pasword", 2, &["/pasword' does not exist"]).await;
    says(&space, "wait password", 2, &["write secret/NAME"]).await;

    postgres.stop().await;
    password.set("password", "s3cr3t-two").await;
    dsn.reason("Ready", "Waiting").await;
    let behind = [
        "3 of 3 dependants",
        "/app': Behind: ReconcileError",
        "/dsn': Behind: Waiting: Role '",
        "/web': Behind",
    ];
    let mut said = says(&space, "wait secret/password --timeout 1s", 1, &behind).await;
    said += &says(&space, "graph secret/password -o json", 0, &[]).await;
    assert!(!said.contains("s3cr3t"));
    let graph: Json = serde_json::from_str(&said[said.find("{\n").unwrap()..]).unwrap();
    let output = graph["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|node| node["id"] == format!("Secret/{}/dsn", space.name));
    assert_eq!(output.unwrap()["state"], "Behind");

    let recovery = async {
        postgres.resume().await.unwrap();
        web.has_rolled(1).await;
        finish_rollout(&web.handle).await;
    };
    let waiting = async {
        says(&space, "wait secret/password --timeout 5m", 0, &["/dsn' has caught up"]).await;
        let deployment = web.handle.get().await;
        assert_eq!(deployment["status"]["observedGeneration"], deployment["metadata"]["generation"]);
        assert!(postgres.accepts("app", "s3cr3t-two").await);
    };
    tokio::join!(recovery, waiting);
}

#[tokio::test]
async fn rotate_checks_first_and_can_be_undone_while_one_system_is_down() {
    let space = space().await;
    let (first, second) = tokio::join!(own_server(&space, "first"), own_server(&space, "second"));
    let shop = Shop::open(&space, "first").await;
    synced(&space.role("twin", own_config("second")).await).await;
    let rotate = "rotate secret/password --key password --no-rollouts";

    says(&space, &format!("{rotate} --undo"), 2, &["no previous value is kept"]).await;
    says(&space, "rotate secret/password --key pasword", 2, &["has no key 'pasword'; it has: password"])
        .await;
    let said = says(&space, rotate, 0, &["All 4 dependants"]).await;
    let rotated = password(&shop.password).await;
    assert!(rotated.len() == 32 && !said.contains(&rotated));
    assert!(first.accepts("app", &rotated).await && second.accepts("twin", &rotated).await);
    assert_eq!(shop.web.rollouts().await, 1);

    second.stop().await;
    says(&space, rotate, 1, &["Nothing was changed", "/twin' could not confirm a new value: ReconcileError"])
        .await;
    assert_eq!(password(&shop.password).await, rotated);
    says(&space, &format!("{rotate} --force --timeout 1s"), 1, &["/twin': Behind", "--undo"]).await;
    shop.role.says("Synced", "Waiting", "/twin' cannot confirm it").await;
    assert!(first.accepts("app", &rotated).await);
    shop.web.has_rolled(1).await;

    for outcome in ["Wrote the previous value", "is already"] {
        says(&space, &format!("{rotate} --undo"), 0, &[outcome]).await;
        assert_eq!(password(&shop.password).await, rotated);
        assert!(first.accepts("app", &rotated).await);
    }
    space.output("dsn").holds("k", format!("app:{rotated}")).await;
    shop.web.has_rolled(1).await;

    shop.password.set("password", "by-hand").await;
    says(&space, &format!("{rotate} --undo"), 1, &["has changed since it was last rotated"]).await;
    shop.role.annotate("crossplane.io/paused", "true").await;
    let initial = json!({"passwordSecretRef": {"name": "password", "key": "password"}});
    space.role("watcher", json!({"managementPolicies": ["Observe"]})).await;
    space.make(PG, "Role", "founder", json!({"forProvider": {}, "initProvider": initial})).await;
    let deaf = ["/app' is paused", "/watcher' may not update", "/founder' reads it under initProvider only"];
    says(&space, rotate, 1, &deaf).await;
}

#[tokio::test]
async fn rotate_leaves_alone_what_a_tool_maintains_or_a_reader_could_not_use() {
    let lab = Lab::own().await;
    let space = lab.space().await;
    let refused = async |name: &str, text: &str| {
        let before = space.output(name).get().await;
        says(&space, &format!("rotate secret/{name} --key k"), 1, &["Nothing was changed", text]).await;
        assert_eq!(space.output(name).get().await["data"], before["data"]);
    };

    space.secret("charted", "k", "1").await.annotate("meta.helm.sh/release-name", "shop").await;
    refused("charted", "Helm maintains").await;
    let synced = space.secret("synced", "k", "1").await;
    let patch = json!({"stringData": {"k": "2"}});
    synced
        .send(http::Method::PATCH, "?fieldManager=argocd-controller", "application/merge-patch+json", &patch)
        .await
        .unwrap();
    refused("synced", "argocd-controller maintains").await;
    space.secret("credentials", "k", r#"{"host": "db"}"#).await;
    refused("credentials", "holds a JSON document").await;

    space.secret("port", "k", "5432").await;
    space.template("copy", "$(port > k)").await;
    let parsing =
        json!({"sources": {"copy": {"secret": "copy"}}, "render": {"k": "{{ copy.k | fromjson + 1 }}"}});
    space.templated("next", parsing).await.reason("Ready", "UpToDate").await;
    refused("copy", "TemplatedSecret 'copy' maintains").await;
    refused("port", "/next': spec.render[k]").await;

    foreign_crd(&space.global(), "configuration.konghq.com/v1", "KongPlugin", "Namespaced", json!({})).await;
    space.secret("redis", "k", r#""quoted""#).await;
    let patch = json!({"path": "/password", "valueFrom": {"secretKeyRef": {"name": "redis", "key": "k"}}});
    let metadata = json!({"name": "limit"});
    space.apply(json!({"apiVersion": "configuration.konghq.com/v1", "kind": "KongPlugin", "metadata": metadata, "plugin": "rate-limiting", "configPatches": [patch]})).await;
    refused("redis", "would not suit KongPlugin").await;

    // Both sides of a diamond have the new value by the time that it counts.
    space.secret("top", "k", "1").await;
    space.template("side", "$(top > k)").await;
    let sources = json!({"top": {"secret": "top"}, "side": {"secret": "side"}});
    let bottom =
        json!({"sources": sources, "render": {"k": "{{ 'same' if top.k == side.k else top.none }}"}});
    space.templated("bottom", bottom).await.reason("Ready", "UpToDate").await;
    says(&space, "rotate secret/top --key k", 0, &["All 2 dependants"]).await;

    says(&space, "rotate secret/charted --key k --force", 0, &["Wrote a new value"]).await;
    assert_eq!(space.output("charted").data().await.unwrap()["k"].len(), 32);
}

/// A kubeconfig for the service account `user` of `space`.
async fn kubeconfig_of_user(space: &Space) -> NamedTempFile {
    let mut config: Json =
        serde_json::from_slice(&std::fs::read(space.lab.cluster.kubeconfig()).unwrap()).unwrap();
    let token = space.lab.kubectl(&format!("-n {} create token user", space.name)).await;
    config["users"][0]["user"]["token"] = token.trim().into();
    config["contexts"][0]["context"]["namespace"] = space.name.as_str().into();
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    file
}

#[tokio::test]
async fn among_many_namespaces_a_workload_is_found_with_the_rights_of_its_own() {
    let space = space().await;
    let (lab, name) = (&space.lab, &space.name);
    space.secret("source", "k", "1").await.annotate("marline.dev/allow-namespaces", "*").await;
    let tenants = join_all((0..51).map(async |_| {
        let tenant = lab.space().await;
        tenant.template("copy", &format!("$({name} > source > k)")).await;
        tenant
    }))
    .await;
    tenants[0].apply(manifest("Deployment", "web", json!({}), reading(&["copy"]))).await;
    let tenant = &tenants[0].name;
    for command in [
        format!("create serviceaccount user -n {name}"),
        format!("create clusterrole {name} --verb=get,list --resource=templatedsecrets,secrets"),
        format!("create clusterrolebinding {name} --clusterrole={name} --serviceaccount={name}:user"),
        format!("create role user --verb=list --resource=deployments -n {tenant}"),
        format!("create rolebinding user --role=user --serviceaccount={name}:user -n {tenant}"),
    ] {
        lab.kubectl(&command).await;
    }
    let file = kubeconfig_of_user(&space).await;
    let (code, said) = marline("graph secret/source", Some(file.path().into())).await;
    assert!(code == 0 && said.contains(&format!("Deployment {tenant}/web")), "{said}");
}

#[tokio::test]
async fn a_caller_with_few_rights_is_told_what_is_hidden() {
    let space = space().await;
    space.secret("source", "k", "1").await;
    space.template("copy", "$(source > k)").await.reason("Ready", "UpToDate").await;
    let kubectl = async |args: &str| space.lab.kubectl(&format!("-n {} {args}", space.name)).await;
    kubectl("create serviceaccount user").await;
    for (role, rule) in [
        ("templates", "--verb=list --resource=templatedsecrets"),
        ("source", "--verb=get --resource=secrets --resource-name=source"),
    ] {
        kubectl(&format!("create role {role} {rule}")).await;
        kubectl(&format!("create rolebinding {role} --role={role} --serviceaccount={}:user", space.name))
            .await;
    }
    let file = kubeconfig_of_user(&space).await;

    let (code, said) = marline("wait secret/source", Some(file.path().into())).await;
    let outside = format!("you may not list TemplatedSecret outside {}", space.name);
    let texts = [
        "/copy': Unknown",
        &outside,
        "you may not list CronJob, DaemonSet, Deployment",
        "you may not read some Secrets",
    ];
    assert!(code == 1 && texts.iter().all(|text| said.contains(text)), "{said}");

    // To see nothing that is behind is not to see that nothing is.
    kubectl("delete templatedsecret copy").await;
    kubectl("patch role source --type=json --patch=[{\"op\":\"add\",\"path\":\"/rules/0/resourceNames/-\",\"value\":\"source.previous\"}]").await;
    for command in ["wait secret/source", "rotate secret/source --key k"] {
        let (code, said) = marline(command, Some(file.path().into())).await;
        assert!(code == 1 && said.contains("dependants that cannot be checked"), "{said}");
    }
}

#[tokio::test]
async fn a_command_that_is_throttled_asks_again() {
    let space = space().await;
    space.secret("source", "k", "1").await;
    space.template("copy", "$(source > k)").await.reason("Ready", "UpToDate").await;
    let proxy = FaultProxy::new(&space.lab.cluster).await.unwrap();
    let (door, trap) =
        (proxy.door(&space.lab.cluster).await.unwrap(), proxy.trap(|call| call.is_of("templatedsecrets")));
    let command = format!("wait secret/source -n {}", space.name);
    let ((code, said), ()) = tokio::join!(marline(&command, Some(door.kubeconfig().into())), async {
        trap.await.unwrap().refuse(429)
    });
    assert!(code == 0 && said.contains("All 1 dependants"), "{said}");
}

#[tokio::test]
async fn completions_name_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let (code, script) = marline(&format!("completions {shell}"), None).await;
        assert!(code == 0 && script.contains("rotate") && script.contains("no-rollouts"), "{shell}");
    }
}
