//! One tenant's rotations, alone and then beside another tenant in trouble.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use marline_api::Json;
use marline_testkit::{Port, Postgres};
use serde_json::json;
use tokio::{net::TcpListener, time::sleep};

use crate::{
    lab::{Lab, concurrently, object, secret},
    passwords::time_change,
    roles::{API, Roles, start_postgres},
    samples::Samples,
    table::{Row, Target},
    templates::Templates,
    watch::PATIENCE,
};

const NEIGHBOUR: &str = "neighbour";
const ROUNDS: usize = 60;

#[derive(Clone, Copy)]
enum Trouble {
    /// Its own database refuses connections.
    Refused,
    /// The database that both tenants use, through one config, refuses to create its roles.
    Shared,
    /// Its own database takes connections and never answers, so each call to its provider hangs.
    Hung,
}

pub async fn run(count: usize) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    let few = count.div_ceil(10);
    for (trouble, count) in [(Trouble::Refused, count), (Trouble::Shared, few), (Trouble::Hung, few)] {
        rows.extend(Lab::measure(async |lab| beside(lab, trouble, count).await).await?);
    }
    Ok(rows)
}

async fn beside(lab: &Lab, trouble: Trouble, count: usize) -> Result<[Row; 2]> {
    let postgres = start_postgres(lab).await?;
    let (mut role, mut template) = (Roles::new("role", 1), Templates::create(lab, 1).await?);
    role.apply(lab).await?;
    let [output_alone, login_alone] = rotate(lab, &postgres, &mut role, &mut template).await?;

    let port = Port::reserve()?;
    let _silent = match trouble {
        Trouble::Hung => Some(TcpListener::bind(port.address()).await?),
        _ => None,
    };
    move_in(lab, trouble, count, port.number()).await?;
    let (what, series, least) = match trouble {
        Trouble::Refused => ("roles whose database is down", "marline_failing_objects", count),
        Trouble::Shared => ("failing roles on the same config", "marline_failing_objects", count),
        Trouble::Hung => ("roles whose provider hangs", "marline_queue_depth", 0),
    };
    comes_to(lab, series, least).await?;
    let [output, login] = rotate(lab, &postgres, &mut role, &mut template).await?;
    let row = |work: &str, beside, alone| Row::timed(work, beside, ("alone", alone), Target::Within(2.0));
    Ok([
        row(&format!("An output, beside a tenant with {count} {what}"), &output, &output_alone),
        row("… and a password", &login, &login_alone),
    ])
}

async fn move_in(lab: &Lab, trouble: Trouble, count: usize, port: u16) -> Result<()> {
    let apply = async |mut manifest: Json| {
        manifest["metadata"]["namespace"] = NEIGHBOUR.into();
        lab.apply(&manifest).await
    };
    lab.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NEIGHBOUR}})).await?;
    let settings = json!({"host": "127.0.0.1", "port": port, "password": "unused", "sslmode": "disable"});
    apply(secret("own", &settings.to_string())).await?;
    let credentials = json!({"source": "Secret", "secretRef": {"name": "own", "key": "password"}});
    apply(object(API, "ProviderConfig", "own", json!({"credentials": credentials}))).await?;
    let spec = match trouble {
        Trouble::Shared => json!({"forProvider": {"roles": ["absent"]}}),
        _ => json!({"forProvider": {}, "providerConfigRef": {"kind": "ProviderConfig", "name": "own"}}),
    };
    concurrently((0..count).map(|n| apply(object(API, "Role", &format!("failing-{n}"), spec.clone())))).await
}

/// Waits until the operator's `series` for roles add up to `least`.
async fn comes_to(lab: &Lab, series: &str, least: usize) -> Result<()> {
    let (mut most, mut progress) = (0, Instant::now());
    loop {
        sleep(Duration::from_secs(1)).await;
        let metrics = lab.operator.get("/metrics").await?;
        let lines = metrics.lines().filter(|line| line.starts_with(series) && line.contains("\"Role\""));
        let sum: usize = lines.filter_map(|line| line.rsplit(' ').next()?.parse::<usize>().ok()).sum();
        if sum >= least {
            return Ok(());
        } else if sum > most {
            (most, progress) = (sum, Instant::now());
        }
        ensure!(progress.elapsed() < PATIENCE, "only {most} of {least} roles have been tried");
    }
}

/// The times of a template's and of a role's rotations.
async fn rotate(
    lab: &Lab,
    postgres: &Postgres,
    roles: &mut Roles,
    template: &mut Templates,
) -> Result<[Samples; 2]> {
    // At random, so as not to keep step with the neighbour's retries.
    let pause = || sleep(Duration::from_millis(fastrand::u64(100..300)));
    let [mut output, mut login] = <[Samples; 2]>::default();
    for round in 0..=ROUNDS {
        pause().await;
        output.record(round, template.rotate(lab, PATIENCE).await?.seen);
        pause().await;
        let (role, password) = roles.change_one();
        login.record(
            round,
            time_change(postgres, &role, &password, lab.set_password(&role, &password)).await?.0,
        );
    }
    Ok([output, login])
}
