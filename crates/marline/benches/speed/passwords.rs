//! How fast roles are created and their passwords changed, side by side on one PostgreSQL server.

mod calls;
mod estate;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use marline_testkit::Postgres;
use tokio::time::{sleep, timeout};

use self::estate::{Estate, PROVIDER_SQL, Way};
use crate::{
    Setup,
    lab::Lab,
    race::{Contender, Over, Report, Scores, Side, Work},
    roles::{check_login, start_postgres},
    samples::Unit,
    watch::PATIENCE,
};

const ROUNDS: usize = 15;
/// A contender that has taken this long over a row sits out its further rounds.
const ALLOWANCE: Duration = Duration::from_secs(10);
/// How long provider-sql is given to notice a change by itself.
const UNTOLD_LIMIT: Duration = Duration::from_secs(5);

/// An estate, with a turn for each who changes its passwords.
type Team<'a> = (Estate, Vec<Turn<'a>>);

struct Turn<'a> {
    contender: &'a Contender,
    times: Result<Vec<Duration>>,
    taken: Duration,
}

pub async fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let scores = report.scores("PostgreSQL roles");
    let (marline, floor) = ([Contender::marline()], [Contender::floor()]);
    let tofu = [Side::Defaults, Side::Best].map(|side| Contender::peer("tofu apply", side));
    // No flag of it bears on roles, so one process serves both sides.
    let sql = PROVIDER_SQL.contenders(setup)?;
    let measure = async |lab: &mut Lab| {
        let (postgres, mut _provider_sql) = (start_postgres(lab).await?, None);
        let mut entrants = vec![(Way::Marline, &marline[..]), (Way::Calls, &floor), (Way::Tofu, &tofu)];
        if let Some(peer) = sql.first() {
            match estate::start_provider_sql(lab, &postgres, peer).await {
                Ok(running) => {
                    _provider_sql = Some(running);
                    entrants.push((Way::ProviderSql, &sql));
                }
                Err(error) => scores.fail(peer, &error),
            }
        }
        for (stage, count) in [1, setup.size(300)].into_iter().enumerate() {
            let name = format!("{count} new roles until Ready");
            let creation = Work { margin: Some(1.0), ..Work::new(name, Unit::Seconds) };
            let mut teams = Vec::new();
            for (way, contenders) in &entrants {
                match Estate::create(lab, &postgres, *way, stage, count).await {
                    Ok((estate, time)) => {
                        if stage > 0 && contenders[0].side != Side::Floor {
                            scores.add(&creation, &contenders[0], [time.as_secs_f64()]);
                        }
                        let turn =
                            |contender| Turn { contender, times: Ok(Vec::new()), taken: Duration::ZERO };
                        teams.push((estate, contenders.iter().map(turn).collect()));
                    }
                    Err(error) => scores.fail(&contenders[0], &error),
                }
                lab.quiet().await?;
            }
            let among = if stage == 0 { "one role".to_owned() } else { format!("among {count} roles") };
            let name = format!("Password until PostgreSQL accepts it, {among}");
            change(lab, &postgres, teams, &Work::timed(name, "the provider's own calls", 1.5), scores).await;
        }
        Ok(())
    };
    Lab::measure(measure).await
}

/// Has each contender change one password in each round.
async fn change(lab: &Lab, postgres: &Postgres, mut teams: Vec<Team<'_>>, work: &Work, scores: &mut Scores) {
    for _ in 0..ROUNDS {
        for (estate, turns) in &mut teams {
            for turn in turns.iter_mut().filter(|turn| turn.taken < ALLOWANCE) {
                let Ok(times) = &mut turn.times else { continue };
                // For what the last contender does after PostgreSQL has the password.
                sleep(Duration::from_millis(200)).await;
                let (side, start) = (turn.contender.side, Instant::now());
                let limit = if estate.is_told(side) { PATIENCE } else { UNTOLD_LIMIT };
                match timeout(limit, estate.change_one(lab, postgres, side)).await {
                    Ok(Ok(time)) => times.push(time),
                    Ok(Err(error)) => turn.times = Err(error),
                    Err(_) => turn.times = Err(Over { limit, done: 0, count: 1 }.into()),
                }
                turn.taken += start.elapsed();
            }
        }
        teams.reverse();
    }
    for Turn { contender, times, .. } in teams.into_iter().flat_map(|(_, turns)| turns) {
        if let Err(error) = scores.time(work, contender, times) {
            scores.fail(contender, &error);
        }
    }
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
