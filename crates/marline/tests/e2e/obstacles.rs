//! A login is not changed while it is known that its readers could not get the new value.

use anyhow::ensure;
use marline_api::{
    confirmation::{CONFIRM_FIRST, PUBLISHED},
    managed::RECONCILE_REQUESTED,
};
use marline_testkit::{Handle, Postgres, eventually};

use crate::{borrowers::borrowing_role, lab::*, order::own_server};

/// A role on a server of its own, with the password that the namespace's roles share.
struct Login {
    postgres: Postgres,
    role: Handle,
}

impl Login {
    async fn new(space: &Space, name: &str) -> Self {
        let postgres = own_server(space, name).await;
        let role = space.role(name, own_config(name)).await;
        synced(&role).await;
        Self { postgres, role }
    }

    /// Stops the server, and returns once Marline knows.
    async fn fail(&self) {
        self.postgres.stop().await;
        self.role.annotate(RECONCILE_REQUESTED, fastrand::u64(..).to_string()).await;
        self.role.reason("Synced", "ReconcileError").await;
    }

    /// Starts the server again, and spares the role its back-off.
    async fn recover(&self) {
        self.postgres.resume().await.unwrap();
        self.role.annotate(RECONCILE_REQUESTED, fastrand::u64(..).to_string()).await;
    }

    async fn is_held(&self, obstacle: &str, password: &str) {
        self.role.says("Synced", "Waiting", obstacle).await;
        assert!(self.postgres.accepts(&self.role.name, password).await);
    }

    async fn comes_to_accept(&self, password: &str) {
        self.postgres.comes_to_accept(&self.role.name, password).await;
    }

    async fn comes_to_have_no_dead_value(&self) {
        self.role.until("has no dead value", |role| !role["status"].to_string().contains(PUBLISHED)).await;
    }
}

/// Waits until the gauge `name` counts something. Other tests share the operator.
async fn counts(space: &Space, name: &str) {
    eventually(name, async || {
        let metrics = space.lab.operator().metrics().await;
        ensure!(metrics.lines().filter_map(|line| line.strip_prefix(name)).any(|count| count != " 0"));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_change_waits_for_a_failing_confirmer_and_two_that_fail_do_not_wait_for_ever() {
    let space = space().await;
    let (password, dsn) = (space.password("one").await, space.output("dsn"));
    let (a, b) = tokio::join!(Login::new(&space, "a"), Login::new(&space, "b"));
    space.template("dsn", "$(password > password)").await.reason("Ready", "UpToDate").await;

    b.fail().await;
    password.set("password", "two").await;
    a.is_held(&format!("Role '{}/b' cannot confirm it (ReconcileError)", space.name), "one").await;
    assert!(space.event("RotationHeld").await.contains("/b'"));
    counts(&space, "marline_held_rotations").await;
    space.role("new", own_config("a")).await;
    a.postgres.comes_to_accept("new", "two").await;

    // The one that recovers first waits for the other.
    a.fail().await;
    b.recover().await;
    b.is_held("/a' cannot confirm it", "one").await;
    dsn.holds("k", "one").await;
    a.recover().await;
    dsn.holds("k", "two").await;
    tokio::join!(a.comes_to_accept("two"), b.comes_to_accept("two"), synced(&a.role), synced(&b.role));

    b.fail().await;
    password.set("password", "three").await;
    a.is_held("/b' cannot confirm it", "two").await;
    b.role.annotate(CONFIRM_FIRST, "false").await;
    dsn.holds("k", "three").await;
}

#[tokio::test]
async fn a_confirmer_that_fails_half_way_leaves_a_dead_value_which_is_reported_and_can_be_put_back() {
    let space = space().await;
    let password = space.password("one").await;
    let (a, b) = tokio::join!(Login::new(&space, "a"), Login::new(&space, "b"));
    space.template("dsn", "$(password > password)").await.reason("Ready", "UpToDate").await;

    // The open transaction keeps the change to b under way until its server stops.
    let admin = b.postgres.admin().await.unwrap();
    admin.batch_execute("BEGIN; ALTER ROLE b CONNECTION LIMIT 9").await.unwrap();
    password.set("password", "two").await;
    a.comes_to_accept("two").await;
    synced(&a.role).await;
    b.postgres.stop().await;
    a.role.says(PUBLISHED, "ValueIsDead", "/b' cannot confirm it").await;
    counts(&space, "marline_dead_published_values").await;

    password.set("password", "one").await;
    a.comes_to_accept("one").await;
    a.comes_to_have_no_dead_value().await;
}

#[tokio::test]
async fn a_change_waits_for_a_template_that_carries_the_old_value_and_cannot_render_the_new() {
    let space = space().await;
    let password = space.password("1").await;
    let login = Login::new(&space, "app").await;
    let spec = json!({"sources": {"db": {"secret": "password"}}, "render": {"k": "{{ db.password | int }}"}});
    space.templated("number", spec).await.reason("Ready", "UpToDate").await;
    space.template("never-written", "$(password > password) $(missing > k)").await;

    password.set("password", "two").await;
    login.is_held("/number' cannot render it (InvalidTemplate)", "1").await;
    password.set("password", "3").await;
    space.output("number").holds("k", "3").await;

    // A mistyped name leaves the template with no reference to the password.
    space.template("dsn", "$(password > password)").await.reason("Ready", "UpToDate").await;
    let dsn = space.template("dsn", "$(pasword > password)").await;
    dsn.reason("Ready", "SourceNotFound").await;
    password.set("password", "4").await;
    login.is_held("/dsn' cannot render it (SourceNotFound)", "3").await;
    dsn.annotate(CONFIRM_FIRST, "false").await;
    space.output("number").holds("k", "4").await;
    dsn.annotate(CONFIRM_FIRST, Json::Null).await;
    login.role.says(PUBLISHED, "ValueIsDead", "/dsn' cannot render it").await;
    // A template whose value is dead already holds nothing, but the others still do.
    password.set("password", "forty").await;
    login.is_held("/number' cannot render it", "4").await;
    password.set("password", "40").await;
    space.output("number").holds("k", "40").await;
    space.template("dsn", "$(password > password)").await.reason("Ready", "UpToDate").await;
    login.comes_to_have_no_dead_value().await;

    // What the template lacks is an output that waits for the rotation.
    space.template("dsn", "$(later > k)").await.reason("Ready", "SourceNotFound").await;
    password.set("password", "5").await;
    login.is_held("/dsn' cannot render it", "40").await;
    space.template("later", "$(password > password)").await;
    space.output("dsn").holds("k", "5").await;

    // The output that it reads is waiting too, but will not have that key either.
    space.template("dsn", "$(later > typo)").await.reason("Ready", "KeyNotFound").await;
    password.set("password", "6").await;
    login.is_held("/dsn' cannot render it (KeyNotFound)", "5").await;
}

#[tokio::test]
async fn a_new_leader_goes_on_waiting_for_a_template_that_no_reference_leads_to() {
    let lab = Lab::own().await;
    let space = lab.space().await;
    let password = space.password("one").await;
    let login = Login::new(&space, "app").await;
    space.template("dsn", "$(password > password)").await.reason("Ready", "UpToDate").await;
    space.template("dsn", "$(pasword > password)").await.reason("Ready", "SourceNotFound").await;

    lab.stop().await;
    password.set("password", "two").await;
    lab.start().await;
    login.is_held("/dsn' cannot render it", "one").await;
    space.handle(TEMPLATES, "TemplatedSecret", "dsn").delete().await;
    login.comes_to_accept("two").await;
}

#[tokio::test]
async fn a_borrower_holds_no_change_and_neither_does_a_confirmer_that_needs_it() {
    let (space, borrower) = tokio::join!(space(), space());
    let password = space.password("one").await;
    password.annotate("marline.dev/allow-namespaces", borrower.name.as_str()).await;
    let (login, postgres) = tokio::join!(Login::new(&space, "app"), own_server(&borrower, "db"));
    let borrowed = Login { role: borrowing_role(&borrower, &space, "app").await, postgres };
    let text = format!("$({} > password > password)", space.name);
    borrower.template("dsn", &text).await.reason("Ready", "UpToDate").await;
    borrower.template("dsn", "$(missing > k)").await.reason("Ready", "SourceNotFound").await;
    borrowed.fail().await;
    password.set("password", "two").await;
    login.comes_to_accept("two").await;

    // The config of this role logs in as the first, and has each new password before that role does.
    login.role.patch(json!({"spec": {"forProvider": {"superuser": true}}})).await;
    synced(&login.role).await;
    let mut settings = login.postgres.credentials();
    (settings["username"], settings["password"]) = ("app".into(), "two".into());
    let mut config = space.credentials("as-app", &settings).await;
    config["config"] = json!({"passwordSecretRef": {"name": "password", "key": "password"}});
    space.make(PG, "ProviderConfig", "as-app", config).await;
    let second = space.role("second", own_config("as-app")).await;
    synced(&second).await;
    login.fail().await;
    password.set("password", "three").await;
    second.reason("Synced", "ReconcileError").await;
    login.recover().await;
    login.postgres.comes_to_accept("second", "three").await;
}
