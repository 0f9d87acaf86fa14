//! A backup of one cluster, restored into another.

use marline_testkit::Handle;

use crate::{
    lab::*,
    order::{Shop, own_server},
};

/// Creates `objects` as backup tools do: with new UIDs, and without status or owners.
async fn restore(lab: &Lab, objects: &str) {
    let mut list: Json = serde_json::from_str(objects).unwrap();
    for object in list["items"].as_array_mut().unwrap() {
        object.as_object_mut().unwrap().remove("status");
        let is_kept =
            |field: &String| ["name", "namespace", "labels", "annotations", "finalizers"].contains(&&**field);
        object["metadata"].as_object_mut().unwrap().retain(|field, _| is_kept(field));
    }
    lab.cluster.kubectl(&["apply", "--server-side", "--filename", "-"], &list.to_string()).await.unwrap();
}

async fn pod_template(deployment: &Handle) -> Json {
    deployment.get().await["spec"]["template"].take()
}

#[tokio::test]
async fn a_restore_finds_the_same_resources_sends_logins_again_and_restarts_nothing() {
    let (old, new) = tokio::join!(Lab::own(), Lab::bare());
    let space = old.space().await;
    let postgres = own_server(&space, "db").await;
    let Shop { password, web, .. } = Shop::open(&space, "db").await;
    password.set("password", "two").await;
    web.has_rolled(1).await;

    let mut backup = Vec::new();
    for kinds in
        [&*format!("namespaces marline-system {}", space.name), "crds", "secrets,deployments,marline -A"]
    {
        backup.push(old.kubectl(&format!("get {kinds} -o json")).await);
    }
    // The backup is older than the last rotation.
    password.set("password", "three").await;
    postgres.comes_to_accept("app", "three").await;
    old.stop().await;
    let identity = "SELECT oid::text FROM pg_roles WHERE rolname = 'app'";
    let role = postgres.ask(identity).await;

    for objects in &backup {
        restore(&new, objects).await;
        new.cluster.kubectl(&["wait", "crds", "--all", "--for=condition=Established"], "").await.ok();
    }
    let restored = new.within(&space.name).await;
    let deployment = restored.handle("apps/v1", "Deployment", "web");
    let template = pod_template(&deployment).await;
    new.start().await;

    synced(&restored.handle(PG, "Role", "app")).await;
    let (code, said) = new.marline(&format!("wait secret/password --no-rollouts -n {}", space.name)).await;
    assert!(code == 0 && said.contains("All 3 dependants"), "{said}");
    assert!(postgres.accepts("app", "two").await);
    assert_eq!(postgres.ask(identity).await, role);
    assert_eq!(pod_template(&deployment).await, template);
    let owner = restored.output("dsn").get().await["metadata"]["ownerReferences"][0]["uid"].take();
    assert_eq!(owner, restored.handle(TEMPLATES, "TemplatedSecret", "dsn").get().await["metadata"]["uid"]);

    restored.password("four").await;
    restored.output("dsn").holds("k", "app:four").await;
    deployment.until("rolls", |it| it["spec"]["template"] != template).await;
}
