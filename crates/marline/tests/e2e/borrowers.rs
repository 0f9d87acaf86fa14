//! A resource that confirms another namespace's Secret has a say over its own namespace, and over no other.

use marline_testkit::Handle;

use crate::{
    lab::*,
    order::own_server,
    workloads::{Workload, reading},
};

/// A role that logs in with the Secret `password` of `central`, through the config `db` of `space`.
pub async fn borrowing_role(space: &Space, central: &Space, name: &str) -> Handle {
    let mut spec = own_config("db");
    spec["forProvider"] = json!({"passwordSecretRef": {"namespace": central.name}});
    let role = space.role(name, spec).await;
    synced(&role).await;
    role
}

#[tokio::test]
async fn readers_wait_for_a_confirmer_of_their_own_namespace_and_nobody_else_does() {
    let (central, shop, relayed, other) = tokio::join!(space(), space(), space(), space());
    let (postgres, password) = (own_server(&shop, "db").await, central.password("one").await);
    let borrowers = [&shop, &relayed, &other].map(|space| space.name.as_str()).join(",");
    password.annotate("marline.dev/allow-namespaces", borrowers).await;
    let text = format!("$({} > password > password)", central.name);
    borrowing_role(&shop, &central, "app").await;
    // This namespace's role gets the value through a template.
    relayed.make(PG, "ProviderConfig", "db", relayed.credentials("db", &postgres.credentials()).await).await;
    relayed.templated("password", json!({"data": {"password": text}})).await;
    synced(&relayed.role("relayed", own_config("db")).await).await;
    for space in [&central, &shop, &relayed, &other] {
        space.template("dsn", &text).await.reason("Ready", "UpToDate").await;
    }
    let web = Workload::new(&shop, "web", reading(&["dsn"])).await;

    postgres.stop().await;
    password.set("password", "two").await;
    for space in [&central, &other] {
        space.output("dsn").holds("k", "two").await;
    }
    for (space, role) in [(&shop, "app"), (&relayed, "relayed")] {
        let dsn = space.handle(TEMPLATES, "TemplatedSecret", "dsn");
        dsn.says("Ready", "Waiting", &format!("Role '{}/{role}' has yet to confirm", space.name)).await;
        space.output("dsn").holds("k", "one").await;
    }
    assert_eq!(web.rollouts().await, 0);
    let (_, graph) = central.lab.marline(&format!("graph secret/password -n {}", central.name)).await;
    let line = |name: String| graph.lines().find(|line| line.contains(&name)).expect(&graph);
    assert!(line(format!("Role {}/app", shop.name)).contains("confirms first"), "{graph}");
    assert!(line(format!("TemplatedSecret {}/dsn", shop.name)).contains("Behind"), "{graph}");
    assert!(line(format!("TemplatedSecret {}/dsn", other.name)).contains("Current"), "{graph}");

    postgres.resume().await.unwrap();
    web.has_rolled(1).await;
    assert!(postgres.accepts("app", "two").await);
    let wait = format!("wait secret/password -n {} --no-rollouts", central.name);
    let (code, text) = central.lab.marline(&wait).await;
    assert_eq!(code, 0, "{text}");
}

#[tokio::test]
async fn a_borrower_still_waits_for_the_owners_confirmer() {
    let (central, shop) = tokio::join!(space(), space());
    let (owned, borrowed) = tokio::join!(own_server(&central, "db"), own_server(&shop, "db"));
    let password = central.password("one").await;
    password.annotate("marline.dev/allow-namespaces", shop.name.as_str()).await;
    synced(&central.role("app", own_config("db")).await).await;
    let role = borrowing_role(&shop, &central, "app").await;

    owned.stop().await;
    password.set("password", "two").await;
    role.says("Synced", "Waiting", &format!("an object in {} has yet to confirm", central.name)).await;
    assert!(borrowed.accepts("app", "one").await);
    owned.resume().await.unwrap();
    borrowed.comes_to_accept("app", "two").await;
}
