//! A new password reaches its readers only once PostgreSQL has it.

use marline_api::confirmation::CONFIRM_FIRST;
use marline_testkit::{Handle, Postgres};

use crate::{
    lab::*,
    workloads::{Workload, reading},
};

/// A server of the test's own, behind the config `name` of `space`.
pub async fn own_server(space: &Space, name: &str) -> Postgres {
    space.lab.postgres().await;
    let postgres = Postgres::start().await.unwrap();
    space.make(PG, "ProviderConfig", name, space.credentials(name, &postgres.credentials()).await).await;
    postgres
}

/// The password `one` in a role `app`, a template, and a Deployment that reads it in three ways.
pub struct Shop {
    pub password: Handle,
    pub role: Handle,
    pub dsn: Handle,
    pub web: Workload,
}

impl Shop {
    pub async fn open(space: &Space, config: &str) -> Self {
        let password = space.password("one").await;
        let mut spec = own_config(config);
        spec["writeConnectionSecretToRef"] = json!({"name": "connection"});
        let role = space.role("app", spec).await;
        let dsn = space.template("dsn", "app:$(password > password)").await;
        synced(&role).await;
        space.output("dsn").holds("k", "app:one").await;
        Self {
            password,
            role,
            dsn,
            web: Workload::new(space, "web", reading(&["dsn", "connection", "password"])).await,
        }
    }
}

async fn value(secret: &Handle, key: &str) -> String {
    String::from_utf8(secret.data().await.unwrap().remove(key).unwrap()).unwrap()
}

#[tokio::test]
async fn nothing_follows_while_the_database_is_down_whatever_happens_to_the_operator() {
    let lab = Lab::own().await;
    let space = lab.space().await;
    let postgres = own_server(&space, "db").await;
    let Shop { password, role, dsn, web } = Shop::open(&space, "db").await;

    let before = lab.settle().await;
    password.set("password", "two").await;
    web.has_rolled(1).await;
    assert!(postgres.accepts("app", "two").await);
    let mut writes = lab.writes(before);
    writes.retain(|write| !write.contains("events") && !write.contains("state-"));
    let confirmed = writes.iter().rposition(|write| write == "patch roles/status app").unwrap();
    assert_eq!(
        writes[confirmed + 1..].iter().filter(|write| !write.contains("/status")).collect::<Vec<_>>(),
        ["update secrets dsn", "patch deployments web"]
    );

    postgres.stop().await;
    password.set("password", "three").await;
    dsn.says("Ready", "Waiting", &format!("Role '{}/app' has yet to confirm", space.name)).await;
    assert!(space.event("Waiting").await.contains("has yet to"));

    // Not even an operator that cannot load the provider lets the value through.
    lab.crash().await;
    password.set("password", "four").await;
    let no_providers = tempfile::tempdir().unwrap();
    let provider = space.global().handle("marline.dev/v1alpha1", "Provider", "postgresql");
    provider.patch(json!({"spec": {"mirror": format!("https://127.0.0.1:{}/", postgres.port())}})).await;
    lab.start_with(&lab.cluster.operator_kubeconfig(None), no_providers.path()).await;
    web.has_rolled(1).await;
    lab.crash().await;
    lab.start().await;
    role.reason("Synced", "ReconcileError").await;
    web.has_rolled(1).await;
    assert_eq!(value(&space.output("dsn"), "k").await, "app:two");
    assert_eq!(value(&space.output("connection"), "password").await, "two");

    postgres.resume().await.unwrap();
    space.output("dsn").holds("k", "app:four").await;
    assert!(postgres.accepts("app", "four").await);
    web.has_rolled(2).await;
    dsn.reason("Ready", "UpToDate").await;

    // A kill at each of several moments of a rotation.
    for (round, delay) in [0, 10, 25, 50, 100, 200].into_iter().enumerate() {
        let new = format!("round{round}");
        password.set("password", &new).await;
        tokio::time::sleep(std::time::Duration::from_millis(delay)).await;
        lab.crash().await;
        if value(&space.output("dsn"), "k").await.ends_with(&new) {
            assert!(postgres.accepts("app", &new).await, "published before it was confirmed");
        }
        lab.start().await;
        space.output("dsn").holds("k", format!("app:{new}")).await;
        assert!(postgres.accepts("app", &new).await);
        web.has_rolled(3 + round).await;
    }
}

#[tokio::test]
async fn only_a_resource_that_can_and_may_confirm_holds_others_back() {
    let (space, borrower) = (space().await, space().await);
    let (postgres, elsewhere) = tokio::join!(own_server(&space, "db"), own_server(&borrower, "db"));
    let Shop { password, role, dsn, .. } = Shop::open(&space, "db").await;
    let rotates = async |new: &str| {
        password.set("password", new).await;
        space.output("dsn").holds("k", format!("app:{new}")).await;
    };

    password.annotate("marline.dev/allow-namespaces", borrower.name.as_str()).await;
    let mut spec = own_config("db");
    spec["forProvider"] = json!({"passwordSecretRef": {"namespace": space.name}});
    synced(&borrower.role("borrowed", spec).await).await;
    elsewhere.stop().await;
    space.role("never-created", own_config("missing")).await.reason("Synced", "SourceNotFound").await;
    rotates("borrowed").await;
    role.annotate(CONFIRM_FIRST, "maybe").await;
    role.says("Synced", "InvalidInput", CONFIRM_FIRST).await;
    role.annotate(CONFIRM_FIRST, Json::Null).await;
    synced(&role).await;

    postgres.stop().await;
    password.set("other", "key").await;
    space.template("other", "$(password > other)").await.reason("Ready", "UpToDate").await;
    for (n, (patch, undo)) in [
        (
            json!({"metadata": {"annotations": {"crossplane.io/paused": "true"}}}),
            json!({"metadata": {"annotations": {"crossplane.io/paused": null}}}),
        ),
        (
            json!({"metadata": {"annotations": {CONFIRM_FIRST: "false"}}}),
            json!({"metadata": {"annotations": {CONFIRM_FIRST: null}}}),
        ),
        (
            json!({"spec": {"managementPolicies": ["Observe"]}}),
            json!({"spec": {"managementPolicies": ["*"]}}),
        ),
    ]
    .into_iter()
    .enumerate()
    {
        role.until("confirms", |role| role["status"]["confirms"].is_array()).await;
        password.set("password", format!("new{n}")).await;
        dsn.reason("Ready", "Waiting").await;
        role.patch(patch).await;
        space.output("dsn").holds("k", format!("app:new{n}")).await;
        role.until("does not confirm", |role| role["status"]["confirms"].is_null()).await;
        dsn.reason("Ready", "UpToDate").await;
        role.patch(undo).await;
    }
}

#[tokio::test]
async fn a_password_that_reaches_its_role_through_a_template_is_confirmed_first_too() {
    let space = space().await;
    let postgres = own_server(&space, "db").await;
    let master = space.secret("master", "k", "one").await;
    space.templated("password", json!({"data": {"password": "$(master > k)"}})).await;
    let dsn = space.template("dsn", "app:$(master > k)").await;
    synced(&space.role("app", own_config("db")).await).await;
    // A resource of another system reads the same key, and is no login unless it says so.
    let shared = space.lab.postgres().await;
    let (name, metadata) = (
        space.unique("copy"),
        json!({"name": space.unique("copy"), "annotations": {CONFIRM_FIRST: "false"}}),
    );
    let spec =
        json!({"forProvider": {"login": true, "passwordSecretRef": {"name": "password", "key": "password"}}});
    let copy = space.make_with(PG, "Role", metadata, spec).await;
    synced(&copy).await;

    postgres.stop().await;
    master.set("k", "two").await;
    space.output("password").holds("password", "two").await;
    tokio::join!(dsn.says("Ready", "Waiting", "/app' has yet to confirm"), copy.reason("Synced", "Waiting"));
    assert!(shared.accepts(&name, "one").await);
    postgres.resume().await.unwrap();
    space.output("dsn").holds("k", "app:two").await;
    assert!(postgres.accepts("app", "two").await);
    shared.comes_to_accept(&name, "two").await;
}

#[tokio::test]
async fn an_administrator_rotates_the_password_that_it_connects_with() {
    let lab = Lab::own().await;
    for is_templated in [true, false] {
        let space = lab.space().await;
        space.lab.postgres().await;
        let postgres = Postgres::start().await.unwrap();
        postgres.run("CREATE ROLE boss SUPERUSER LOGIN PASSWORD 'one'").await;
        let (password, mut settings) = (space.password("one").await, postgres.credentials());
        (settings["username"], settings["password"]) = ("boss".into(), "$(password > password)".into());
        space.templated("credentials", json!({"data": {"json": settings.to_string()}})).await;
        let mut config =
            json!({"credentials": {"source": "Secret", "secretRef": {"name": "credentials", "key": "json"}}});
        if !is_templated {
            config["config"] = json!({"passwordSecretRef": {"name": "password", "key": "password"}});
        }
        space.make(PG, "ProviderConfig", "db", config).await;
        let mut spec = own_config("db");
        spec["forProvider"] = json!({"superuser": true, "login": true, "passwordSecretRef": {"name": "password", "key": "password"}});
        let metadata = json!({"name": "boss", "annotations": {"crossplane.io/external-name": "boss"}});
        let boss = space.make_with(PG, "Role", metadata, spec).await;
        synced(&boss).await;

        let admin = postgres.admin().await.unwrap();
        let query = "SELECT rolpassword FROM pg_authid WHERE rolname = 'boss'";
        let hash = async || admin.query_one(query, &[]).await.unwrap().get::<_, String>(0);
        // Plainly, again half-way, and with a kill after the provider's call has landed.
        for news in [&["two"][..], &["three", "four", "five"], &["killed", "six"]] {
            let before = hash().await;
            for new in news {
                password.set("password", new).await;
                if *new == "killed" {
                    while hash().await == before {}
                    lab.crash().await;
                } else {
                    tokio::time::sleep(std::time::Duration::from_millis(60)).await;
                }
            }
            if news[0] == "killed" {
                lab.start().await;
            }
            settings["password"] = (*news.last().unwrap()).into();
            space.output("credentials").holds("json", settings.to_string()).await;
            assert!(postgres.accepts("boss", news.last().unwrap()).await);
            synced(&boss).await;
        }
        synced(
            &space
                .make(
                    PG,
                    "Role",
                    "after",
                    marline_api::form::completed(own_config("db"), &json!({"forProvider": {"login": false}}))
                        .into(),
                )
                .await,
        )
        .await;
        assert!(postgres.has_role("after").await);
    }
}
