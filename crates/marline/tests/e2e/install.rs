//! The chart, `marline rbac` and `marline uninstall`.

mod gitops;
mod sharing;

use std::{fs, path::Path, sync::Arc};

use anyhow::{Result, ensure};
use marline_testkit::{Port, Process, Scratch, eventually, kong::Kong, programs};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::Command,
};

use crate::lab::*;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const KONG: &str = "configuration.konghq.com/v1";
const ACCOUNT: &str = "system:serviceaccount:ops:marline";

/// Runs helm on the cluster of `lab`, or on none.
async fn helm(lab: Option<&Lab>, args: &str) -> Result<String> {
    let home = Scratch::new()?;
    let mut command = Command::new(programs::bin("helm"));
    command.current_dir(ROOT).env_clear().env("HOME", &*home).args(args.split(' '));
    command.env("KUBECONFIG", lab.map_or(Path::new("/nonexistent"), |lab| lab.cluster.kubeconfig()));
    let output = command.output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    Ok(String::from_utf8(output.stdout)?)
}

fn documents(yaml: &str) -> Vec<Json> {
    serde_saphyr::from_multiple(yaml).unwrap()
}

fn file(path: &str) -> Vec<Json> {
    documents(&fs::read_to_string(Path::new(ROOT).join(path)).unwrap())
}

/// The operator as the chart's pod would run it, but on loopback and with the lab's providers.
struct Pod {
    process: Process,
    port: Port,
    _folder: Scratch,
}

impl Pod {
    /// Runs that of the release in `namespace`, and waits until it leads and is ready.
    async fn start(lab: &Arc<Lab>, namespace: &str) -> Self {
        let pod = Self::spawn(lab, namespace).await;
        pod.logs(" ready\n").await;
        pod
    }

    async fn spawn(lab: &Arc<Lab>, namespace: &str) -> Self {
        let deployment = lab.within(namespace).await.handle("apps/v1", "Deployment", "marline").get().await;
        let (folder, port) = (Scratch::new().unwrap(), Port::reserve().unwrap());
        let spec = &deployment["spec"]["template"]["spec"];
        let account = spec["serviceAccountName"].as_str().unwrap();
        let token = lab.kubectl(&format!("create token {account} -n {namespace}")).await;
        let mut kubeconfig: Json =
            serde_json::from_slice(&fs::read(lab.cluster.kubeconfig()).unwrap()).unwrap();
        kubeconfig["users"][0]["user"]["token"] = token.trim().into();
        fs::write(folder.join("kubeconfig"), kubeconfig.to_string()).unwrap();

        let (container, text) = (&spec["containers"][0], |value: &Json| value.as_str().unwrap().to_owned());
        let volume = text(&container["volumeMounts"][0]["mountPath"]);
        let args = container["args"].as_array().unwrap().iter().map(text).map(|arg| {
            let arg = arg.replace(&volume, programs::plugin_dir().to_str().unwrap());
            arg.replace("0.0.0.0:8080", &port.address().to_string())
        });
        let env = container["env"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| (text(&entry["name"]), text(&entry["value"])));
        let mut command = std::process::Command::new(MARLINE);
        command
            .args(args)
            .env_clear()
            .envs(env)
            .env("KUBECONFIG", folder.join("kubeconfig"))
            .env("TMPDIR", &*folder);
        let process = Process::spawn(command, &folder.join("log")).unwrap();
        Self { process, port, _folder: folder }
    }

    async fn logs(&self, text: &str) {
        eventually(&format!("the operator to log '{text}'"), async || {
            let log = self.process.log();
            ensure!(log.contains(text), "{log}");
            Ok(())
        })
        .await;
    }

    async fn is_ready(&self) -> bool {
        let (mut probe, mut reply) = (TcpStream::connect(self.port.address()).await.unwrap(), String::new());
        probe.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").await.unwrap();
        probe.read_to_string(&mut reply).await.unwrap();
        reply.contains(" 200 ")
    }
}

/// `marline rbac | kubectl apply -f -`
async fn grant_rights(lab: &Lab) {
    let (code, roles) = lab.marline("rbac").await;
    assert_eq!(code, 0, "{roles}");
    let roles = roles.lines().filter(|line| !line.starts_with("warning: ")).collect::<Vec<_>>().join("\n");
    lab.cluster.kubectl(&["apply", "-f", "-"], &roles).await.unwrap();
}

async fn may(lab: &Lab, user: &str, request: &str) -> bool {
    let args: Vec<_> = ["auth", "can-i", "--as", user].into_iter().chain(request.split(' ')).collect();
    lab.cluster.kubectl(&args, "").await.is_ok()
}

#[tokio::test]
async fn the_chart_checks_its_values_and_the_generated_files_are_current() {
    helm(None, "lint --strict charts/marline").await.unwrap();
    for (value, field) in [
        ("kong.protcet=true", "protcet"),
        ("replicas=two", "replicas"),
        ("logLevel=loud", "logLevel"),
        ("namespaces={a,Shop}", "namespaces"),
    ] {
        let refusal =
            helm(None, &format!("template charts/marline --set {value}")).await.unwrap_err().to_string();
        assert!(refusal.contains("schema") && refusal.contains(field), "{refusal}");
    }
    for (values, cause) in [
        ("asGuest=true", "each need a list of namespaces"),
        ("namespaces={a},asGuest=true,kong.protect=true", "are for the host"),
        ("namespaces={a},guests.x={b},guests.y={b}", "guests.y: another installation has the namespace b"),
    ] {
        let refusal = helm(None, &format!("template charts/marline --set {values}")).await.unwrap_err();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
    let render = async |more: &str| {
        documents(
            &helm(None, &format!("template marline charts/marline -n marline-system{more}")).await.unwrap(),
        )
    };
    assert!(render("").await == file("deploy/marline.yaml"), "run deploy/generate");
    let crd = &file("charts/marline/crds/referencerules.yaml")[0];
    assert!(documents(&marline("crds", None).await.1).contains(crd), "run deploy/generate");

    let rules = |documents: Vec<Json>| {
        let rules = documents.iter().filter(|document| document["kind"] == "ReferenceRule");
        rules.map(|rule| rule["spec"].to_string()).collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(rules(render(" --set kong.protect=true").await), rules(file("examples/kong-protection.yaml")));
}

#[tokio::test]
async fn rbac_prints_the_least_that_files_call_for() {
    let folder = Scratch::new().unwrap();
    let object = |kind, name, spec| json!({"apiVersion": "marline.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let objects = [
        object(
            "Provider",
            "random",
            json!({"source": "hashicorp/random", "version": "3.9.0", "resources": ["random_password"]}),
        ),
        object("ReferenceRule", "all", json!({"target": {"group": "*", "kind": "Role"}})),
        object(
            "ReferenceRule",
            "sets",
            json!({"target": {"group": "apps", "kind": "ReplicaSet"}, "nudge": true}),
        ),
    ];
    fs::write(folder.join("objects.yaml"), objects.map(|object| format!("---\n{object}\n")).concat())
        .unwrap();
    let (code, output) = marline(&format!("rbac -o json {}", folder.display()), None).await;
    let [provider, rule, error] = output.lines().collect::<Vec<_>>()[..] else { panic!("{output}") };
    assert_eq!((code, error), (1, "error: ReferenceRule 'all': spec.target: this is no group and kind"));
    assert!(provider.contains("passwords/status") && !provider.contains("create") && !provider.contains('*'));
    assert_eq!(
        serde_json::from_str::<Json>(rule).unwrap()["rules"],
        json!([{"apiGroups": ["apps"], "resources": ["replicasets"], "verbs": ["get", "list", "patch", "watch"]}])
    );

    // With namespaces, a kind whose scope is not known gets no right beyond them.
    let (_, output) = marline(&format!("rbac -o json --namespaces a {}", folder.display()), None).await;
    let grants = output.lines().filter(|line| line.contains("replicasets"));
    let place = |line| serde_json::from_str::<Json>(line).unwrap()["metadata"]["namespace"].clone();
    assert_eq!(grants.map(place).collect::<Json>(), json!(["a", "marline-system"]));
}

#[tokio::test]
async fn the_chart_installs_an_operator_that_works_with_its_own_rights_and_leaves_cleanly() {
    let lab = Lab::bare().await;
    let (space, ops) = (lab.space().await, lab.within("ops").await);
    let global = space.global();
    let values = "--set kong.protect=true,reloaderAnnotations=true,podLabels.team=a,priorityClassName=system-node-critical";
    helm(Some(&lab), &format!("install marline charts/marline -n ops --create-namespace {values}"))
        .await
        .unwrap();
    let template = ops.handle("apps/v1", "Deployment", "marline").get().await["spec"]["template"].clone();
    lab.kubectl("label namespace ops pod-security.kubernetes.io/enforce=restricted").await;
    ops.make("v1", "Pod", "admitted", template["spec"].clone()).await;
    global
        .handle("rbac.authorization.k8s.io/v1", "ClusterRole", "marline")
        .until("has rules", |role| role["rules"].is_array())
        .await;
    let pod = Pod::start(&lab, "ops").await;

    // A template and a workload need nothing more.
    let password = space.password("one").await;
    space.template("dsn", "$(password > password)").await.reason("Ready", "UpToDate").await;
    let container = json!({"name": "app", "image": "app", "envFrom": [{"secretRef": {"name": "dsn"}}]});
    let spec = json!({"selector": {"matchLabels": {"a": "b"}}, "template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container]}}});
    let metadata = json!({"name": "app", "annotations": {"reloader.stakater.com/auto": "true"}});
    let app = space.make_with("apps/v1", "Deployment", metadata, spec).await;
    let before = app.get().await["spec"].clone();
    eventually("a restart", async || {
        password.set("password", fastrand::u64(..).to_string()).await;
        a_moment().await;
        ensure!(app.get().await["spec"] != before);
        Ok(())
    })
    .await;

    // Nor does Kong's protection.
    for (kind, scope) in
        [("KongPlugin", "Namespaced"), ("KongClusterPlugin", "Cluster"), ("KongConsumer", "Namespaced")]
    {
        foreign_crd(&global, KONG, kind, scope, json!({})).await;
    }
    let limits = space.secret("limits", "k", "minute: 5").await;
    let source = json!({"secretKeyRef": {"namespace": space.name, "name": "limits", "key": "k"}});
    let metadata = json!({"name": "limits", "labels": {"global": "true"}});
    let plugin = json!({"apiVersion": KONG, "kind": "KongClusterPlugin", "metadata": metadata, "plugin": "rate-limiting", "configFrom": source});
    let plugin = global.apply(plugin).await;
    let metadata = json!({"name": "app", "annotations": {"konghq.com/plugins": "limits"}});
    space.make_with("v1", "Service", metadata, json!({"ports": [{"port": 80}]})).await;
    for protected in [&limits, &plugin] {
        eventually("a refusal to delete", async || {
            let refusal =
                protected.send(http::Method::DELETE, "?dryRun=All", "application/json", &Json::Null).await;
            ensure!(
                refusal.is_err_and(|error| error.to_string().contains("marline-in-use")),
                "{}",
                pod.process.log()
            );
            Ok(())
        })
        .await;
    }
    assert!(!pod.process.log().contains("Forbidden"), "{}", pod.process.log());

    // A Provider says what it lacks, and `marline rbac` gives just that.
    let random = json!({"source": "hashicorp/random", "version": "3.9.0", "resources": ["random_password"]});
    let providers = [
        space.provider("random", random).await,
        space.provider("kong", json!({"source": "builtin/kong"})).await,
    ];
    providers[0].says("Ready", "Forbidden", "marline rbac").await;
    grant_rights(&lab).await;
    for provider in &providers {
        provider.reason("Ready", "Available").await;
    }
    let (group, none) = ("random.m.marline.dev/v1alpha1", json!({"source": "None"}));
    let config = global.make(group, "ClusterProviderConfig", "default", json!({"credentials": none})).await;
    let spec = json!({"forProvider": {"length": 20}, "writeConnectionSecretToRef": {"name": "generated"}});
    let generated = space.make(group, "Password", "generated", spec).await;
    synced(&generated).await;
    let kong = Kong::start().await.unwrap();
    let settings = json!({"url": kong.url(), "token": kong.token, "caCert": kong.authority, "clientCert": kong.certificate, "clientKey": kong.key});
    let metadata = json!({"name": "edge", "annotations": {"marline.dev/sync-global-plugins": "true"}});
    global
        .make_with(
            "kong.marline.dev/v1alpha1",
            "ProviderConfig",
            metadata,
            ops.credentials("kong", &settings).await,
        )
        .await;
    let mirror = global.handle("kong.marline.dev/v1alpha1", "Plugin", "limits.edge");
    synced(&mirror).await;

    for request in [
        "escalate clusterroles",
        "bind clusterroles",
        "create clusterrolebindings",
        "create pods",
        "delete crds",
    ] {
        assert!(!may(&lab, ACCOUNT, request).await, "{request}");
    }
    lab.kubectl("create clusterrolebinding tenant --clusterrole edit --user tenant").await;
    assert!(
        may(&lab, "tenant", "create templatedsecrets").await
            && !may(&lab, "tenant", "create passwords").await
    );

    // Leaving deletes nothing, and leaves nothing undeletable.
    let (code, refusal) = lab.marline("uninstall").await;
    assert!(code == 2 && refusal.contains("still running in the namespace \"ops\""), "{refusal}");
    assert!(pod.process.terminate().await.success());
    let secrets =
        async || lab.kubectl("get secrets -A --field-selector type!=helm.sh/release.v1 -o name").await;
    let (kept, writes) = (secrets().await, kong.writes());
    helm(Some(&lab), "uninstall marline -n ops").await.unwrap();
    let (code, report) = lab.marline("uninstall").await;
    assert!(code == 0 && report.contains("Admission policies removed: 2"), "{report}");
    let (_, again) = lab.marline("uninstall -o json").await;
    assert_eq!(
        serde_json::from_str::<Json>(&again).unwrap(),
        json!({"policies": 0, "marks": 0, "finalizers": 0})
    );
    assert!(kept.contains("secret/state-") && kept.contains("secret/generated") && secrets().await == kept);
    for object in [limits, plugin, generated, config, mirror].iter().chain(&providers) {
        object.delete().await;
        object.gone().await;
    }
    assert_eq!(kong.writes(), writes);
}
