//! Rules while the operator stops, starts, or lacks rights.

use marline_testkit::programs;

use super::*;

#[tokio::test]
async fn a_restart_writes_nothing_and_catches_up_with_what_happened_meanwhile() {
    let lab = Lab::own().await;
    let space = lab.space().await;
    let (apps, policy) = (Apps::of(&space), policy(&space, "marline-in-use"));
    apps.install(json!({})).await;
    let [one, two, left] = [
        space.secret("one", "k", "1").await,
        space.secret("two", "k", "1").await,
        space.secret("left", "k", "1").await,
    ];
    let both = apps.make("both", json!({"tls": [{"secretName": "one"}, {"secretName": "two"}]})).await;
    let leaver = apps.reading("leaver", "left").await;
    apps.reading("broken", "nothing").await;
    counts(&apps.rule("nudges", json!({"nudge": true})).await, 3, 1).await;
    assert!(policy.get().await.is_null());
    let rule = apps.rule("protects", json!({"protect": true})).await;
    counts(&rule, 3, 1).await;
    assert_eq!(policy.get().await["metadata"]["labels"], json!({"app.kubernetes.io/managed-by": "marline"}));
    nudged_by(&both, one.set("k", "2")).await;

    lab.stop().await;
    let from = lab.cluster.operator_requests().len();
    lab.start().await;
    lab.settle().await;
    lab.stop().await;
    assert_eq!(lab.writes(from), [""; 0]);
    let requests = lab.cluster.operator_requests().into_iter().skip(from);
    assert_eq!(requests.filter(|request| request.verb == "list" && request.resource == "apps").count(), 1);

    protected(&one, "/both'").await;
    one.set("k", "3").await;
    let plain =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "two"}, "stringData": {"k": "3"}});
    two.send(Method::PUT, "", "application/json", &plain).await.unwrap();
    leaver.delete().await;
    let from = lab.cluster.operator_requests().len();
    nudged_by(&both, lab.start()).await;
    protected(&two, "/both'").await;
    released(&left).await;
    lab.settle().await;
    assert_eq!(
        Vec::from_iter(lab.writes(from).iter().filter(|write| write.contains(" apps"))),
        ["patch apps both"]
    );

    // Killed before it has stored a nudge, it still notices that the value has gone back.
    nudged_by(&both, one.set("k", "4")).await;
    lab.crash().await;
    one.set("k", "3").await;
    nudged_by(&both, lab.start()).await;

    lab.stop().await;
    let config = marline_testkit::client_config(lab.cluster.kubeconfig()).await.unwrap();
    let client = marline_runtime::Client::for_user(config).unwrap();
    assert_eq!(marline_controllers::rule::remove_marks(&client).await.unwrap(), 2);
    released(&one).await;
    lab.start().await;
    protected(&one, "/both'").await;

    lab.stop().await;
    lab.kubectl("delete referencerules --all").await;
    lab.start().await;
    policy.gone().await;
    released(&one).await;
    eventually("the baselines to go", async || {
        ensure!(!lab.kubectl("get secrets -n marline-system -o name").await.contains("baselines"));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_missing_right_is_a_condition_until_it_is_granted() {
    let lab = Lab::bare().await;
    let space = lab.space().await;
    let (apps, global, rbac) = (Apps::of(&space), space.global(), "rbac.authorization.k8s.io/v1");
    apps.install(json!({})).await;
    let grant = async |verbs: &[&str]| {
        let own = [
            "",
            "apps",
            "batch",
            "marline.dev",
            "k8s.basilfx.net",
            "apiextensions.k8s.io",
            "coordination.k8s.io",
            "gateway.networking.k8s.io",
        ];
        let rules = json!([
            {"apiGroups": own, "resources": ["*"], "verbs": ["*"]},
            {"apiGroups": [apps.api.trim_end_matches("/v1")], "resources": ["apps"], "verbs": verbs},
        ]);
        global.apply(json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": {"name": "limited"}, "rules": rules})).await;
    };
    grant(&["get"]).await;
    lab.kubectl("create clusterrolebinding limited --clusterrole limited --user limited").await;
    let path = lab.cluster.operator_kubeconfig(None);
    let mut kubeconfig: Json = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    kubeconfig["users"][0]["user"]["as"] = "limited".into();
    std::fs::write(&path, kubeconfig.to_string()).unwrap();
    lab.start_with(&path, &programs::plugin_dir()).await;

    let (secret, app) = (space.secret("s", "k", "1").await, apps.reading("app", "s").await);
    let rule = apps.rule("r", json!({"nudge": true})).await;
    rule.says("Ready", "Forbidden", "may not list and watch apps.apps.").await;
    lab.stop().await;
    lab.start_with(&path, &programs::plugin_dir()).await;
    grant(&["get", "list", "watch"]).await;
    rule.says("Ready", "Forbidden", "may not patch apps.apps.").await;
    secret.set("k", "2").await;
    nudged_by(&app, grant(&["get", "list", "watch", "patch"])).await;
    counts(&rule, 1, 0).await;
    apps.rule("r", json!({"protect": true})).await.says("Ready", "Forbidden", "marline-in-use").await;
}
