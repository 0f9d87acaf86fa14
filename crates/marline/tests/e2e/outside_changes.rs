//! A password that is changed behind Marline's back is put right, and one that is not is left alone.

use futures::future::join_all;
use marline_api::{
    form::completed,
    managed::{POLL_INTERVAL, RECONCILE_REQUESTED},
};
use marline_testkit::{Handle, Postgres, eventually, kafka::Kafka};

use crate::{
    kafka::{self, USERS, look},
    lab::*,
    probes::without_superuser,
};

const PUBLISHED: &str = "the-published-one";

/// Where a login is.
enum System<'a> {
    Postgres(&'a Postgres),
    Kafka(&'a Kafka),
}

impl System<'_> {
    async fn overwrite(&self, name: &str) {
        match self {
            Self::Postgres(postgres) => {
                postgres.run(&format!("ALTER ROLE \"{name}\" PASSWORD 'other'")).await
            }
            Self::Kafka(kafka) => kafka.set_password(name, "other").await.unwrap(),
        }
    }

    async fn accepts(&self, name: &str) -> bool {
        match self {
            Self::Postgres(postgres) => postgres.accepts(name, PUBLISHED).await,
            Self::Kafka(broker) => {
                kafka::visit(&broker.credentials_of("SCRAM-SHA-512", name, PUBLISHED), None).await.is_ok()
            }
        }
    }

    async fn comes_to_accept(&self, name: &str) {
        eventually(&format!("the password of {name} to be put right"), async || {
            anyhow::ensure!(self.accepts(name).await, "it is refused");
            Ok(())
        })
        .await;
    }

    /// What changes whenever the password is set, even to the same.
    async fn salt(&self, name: &str) -> String {
        match self {
            Self::Postgres(postgres) => postgres
                .ask(&format!("SELECT rolpassword FROM pg_authid WHERE rolname = '{name}'"))
                .await
                .unwrap(),
            Self::Kafka(kafka) => format!("{:?}", kafka.iterations(name).await.unwrap()),
        }
    }
}

#[tokio::test]
async fn a_changed_password_is_put_right_on_request_after_a_takeover_and_at_a_poll() {
    let lab = Lab::own().await;
    let (postgres, broker, (), space) =
        tokio::join!(lab.postgres(), kafka::broker(), kafka::serve(&lab), lab.space());
    let limited = completed(without_superuser(postgres, "limited").await, &postgres.credentials());
    space.make(PG, "ProviderConfig", "limited", space.credentials("limited", &limited.into()).await).await;
    space.password(PUBLISHED).await;
    let user = json!({"forProvider": {"passwordSecretRef": {"name": "password", "key": "password"}}});
    let make = async |name: &str| -> [(System, Handle); 3] {
        let name = |kind| space.unique(&format!("{name}-{kind}"));
        [
            (System::Postgres(postgres), space.role(&name("by-superuser"), json!({})).await),
            (System::Postgres(postgres), space.role(&name("by-limited"), own_config("limited")).await),
            (System::Kafka(broker), space.make(USERS, "User", &name("user"), user.clone()).await),
        ]
    };
    let (changed, unchanged) = (make("changed").await, make("unchanged").await);
    let all = || changed.iter().chain(&unchanged).map(|(_, object)| object);
    join_all(all().map(synced)).await;
    let salts = || join_all(unchanged.iter().map(|(system, object)| system.salt(&object.name)));
    let overwrite = || join_all(changed.iter().map(|(system, object)| system.overwrite(&object.name)));
    let repaired = || join_all(changed.iter().map(|(system, object)| system.comes_to_accept(&object.name)));
    let before = salts().await;

    // Whoever is told that the request has been handled can log in.
    lab.settle().await;
    overwrite().await;
    join_all(all().map(look)).await;
    for (system, object) in &changed {
        assert!(system.accepts(&object.name).await, "{}", object.name);
    }

    lab.crash().await;
    overwrite().await;
    lab.start().await;
    repaired().await;

    let often = json!({"metadata": {"annotations": {POLL_INTERVAL: "1s", RECONCILE_REQUESTED: "often"}}});
    for object in all() {
        object.patch(often.clone()).await;
        object
            .until("has been looked at", |object| object["status"]["lastHandledReconcileAt"] == "often")
            .await;
    }
    for _ in 0..2 {
        overwrite().await;
        repaired().await;
    }
    join_all(all().map(synced)).await;
    assert_eq!(salts().await, before);
    assert!(!lab.operator().log().contains(PUBLISHED));
}
