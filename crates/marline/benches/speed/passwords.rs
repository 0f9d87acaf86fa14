//! How fast roles are created and their passwords changed, against `tofu apply` on the same server.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use marline_testkit::Postgres;
use tokio::time::sleep;

use crate::{
    lab::Lab,
    roles::{Roles, check_login, start_postgres},
    samples::Samples,
    table::{Row, Target},
    tofu::Tofu,
    watch::PATIENCE,
};

pub async fn create(lab: &Lab, count: usize) -> Result<Vec<Row>> {
    let postgres = start_postgres(lab).await?;
    let (mut marline, mut tofu) = (Samples::default(), Samples::default());
    for round in 0..=3 {
        // A few are enough to warm up.
        let count = if round == 0 { count.div_ceil(10) } else { count };
        let ours = Roles::new(&format!("marline{round}"), count);
        marline.record(round, ours.apply(lab).await?);
        ours.check(&postgres).await?;
        lab.settle().await?;

        let (theirs, folder) = (Roles::new(&format!("tofu{round}"), count), Tofu::init(&postgres).await?);
        folder.declare(&theirs)?;
        tofu.record(round, folder.apply().await?);
        theirs.check(&postgres).await?;
    }
    let work = format!("{count} Roles and their Secrets applied until all are Ready");
    Ok(vec![Row::timed(&work, &marline, ("`tofu apply`", &tofu), Target::Faster(1.0))])
}

pub async fn alone(lab: &Lab) -> Result<Vec<Row>> {
    change(lab, "Source written until PostgreSQL accepts the password", 1, 15, Target::Faster(5.0)).await
}

pub async fn among(lab: &Lab, count: usize) -> Result<Vec<Row>> {
    change(lab, &format!("One password among {count} roles, until accepted"), count, 5, Target::Faster(25.0))
        .await
}

/// Changes one password among `count` in each round.
async fn change(lab: &Lab, work: &str, count: usize, rounds: usize, target: Target) -> Result<Vec<Row>> {
    let postgres = start_postgres(lab).await?;
    let [mut ours, mut theirs] = ["marline", "tofu"].map(|prefix| Roles::new(prefix, count));
    let tofu = Tofu::init(&postgres).await?;
    tofu.declare(&theirs)?;
    tofu.apply().await?;
    ours.apply(lab).await?;
    lab.settle().await?;

    let [mut marline, mut tofu_accepted, mut tofu_exited] = <[Samples; 3]>::default();
    for round in 0..=rounds {
        let (role, password) = ours.change_one();
        let (accepted, ()) =
            time_change(&postgres, &role, &password, lab.set_password(&role, &password)).await?;
        marline.record(round, accepted);
        lab.settle().await?;

        let (role, password) = theirs.change_one();
        tofu.declare(&theirs)?;
        let (accepted, exited) = time_change(&postgres, &role, &password, tofu.apply()).await?;
        tofu_accepted.record(round, accepted);
        tofu_exited.record(round, exited);
    }
    tokio::try_join!(ours.check(&postgres), theirs.check(&postgres))?;
    Ok(vec![
        Row::timed(work, &marline, ("`tofu apply`", &tofu_exited), target),
        Row::timed(
            "… not waiting for `tofu` to exit",
            &marline,
            ("until accepted", &tofu_accepted),
            Target::None,
        ),
    ])
}

/// Runs `change`, and returns its result with the time until PostgreSQL had the new `password`.
///
/// Trying to log in costs as much as what is measured, so the stored hash is polled, and a login follows.
pub async fn time_change<T>(
    postgres: &Postgres,
    role: &str,
    password: &str,
    change: impl Future<Output = Result<T>>,
) -> Result<(Duration, T)> {
    let admin = postgres.admin().await?;
    let query = admin.prepare("SELECT rolpassword FROM pg_authid WHERE rolname = $1").await?;
    let hash = async || anyhow::Ok(admin.query_one(&query, &[&role]).await?.get::<_, String>(0));
    let old_hash = hash().await?;

    let start = Instant::now();
    let accepted = async {
        while hash().await? == old_hash {
            ensure!(start.elapsed() < 10 * PATIENCE, "the password of {role} has not changed");
            // The timer rounds up to a millisecond. Longer pauses later take less from a slow change.
            sleep(start.elapsed() / 200).await;
        }
        Ok(start.elapsed())
    };
    let (result, accepted) = tokio::try_join!(change, accepted)?;
    check_login(postgres, role, password).await?;
    Ok((accepted, result))
}
