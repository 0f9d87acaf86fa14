//! Whether resources that wait for each other lose time, against applying each when it can be made.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use marline_api::Json;
use marline_testkit::Postgres;
use serde_json::json;

use crate::{
    lab::{Lab, object},
    roles::{API, start_postgres},
    samples::Samples,
    table::{Row, Target},
};

pub async fn build(lab: &Lab) -> Result<Vec<Row>> {
    let postgres = start_postgres(lab).await?;
    let mut watches =
        [lab.watch(API, "Role").await?, lab.watch(API, "Database").await?, lab.watch(API, "Schema").await?];
    let (mut at_once, mut in_turn) = (Samples::default(), Samples::default());
    for round in 0..=9 {
        let (name, start) = (format!("at-once-{round}"), Instant::now());
        for link in chain(&name).iter().rev() {
            lab.apply(link).await?;
        }
        let [.., schemas] = &mut watches;
        at_once.record(round, schemas.ready(1, &name).await? - start);
        check(&postgres, &name).await?;
        lab.settle().await?;

        let (name, start) = (format!("in-turn-{round}"), Instant::now());
        for (link, watch) in chain(&name).iter().zip(&mut watches) {
            lab.apply(link).await?;
            watch.ready(1, &name).await?;
        }
        in_turn.record(round, start.elapsed());
        check(&postgres, &name).await?;
        lab.settle().await?;
    }
    let work = "Schema, Database and Role applied in reverse until Ready";
    Ok(vec![Row::timed(work, &at_once, ("each in turn", &in_turn), Target::Within(1.5))])
}

/// A role, a database that it owns, and a schema in that, all called `name`.
fn chain(name: &str) -> [Json; 3] {
    let link = |kind, arguments: Json| object(API, kind, name, json!({"forProvider": arguments}));
    [
        link("Role", json!({})),
        link("Database", json!({"ownerRef": {"name": name}})),
        link("Schema", json!({"databaseRef": {"name": name}})),
    ]
}

async fn check(postgres: &Postgres, name: &str) -> Result<()> {
    let session = postgres.login("postgres", postgres.admin_password(), name).await?;
    let query =
        "SELECT pg_get_userbyid(datdba) FROM pg_database, pg_namespace WHERE datname = $1 AND nspname = $1";
    let row = session.query_opt(query, &[&name]).await?.with_context(|| format!("no schema {name}"))?;
    ensure!(row.get::<_, &str>(0) == name, "the database {name} has another owner");
    Ok(())
}
