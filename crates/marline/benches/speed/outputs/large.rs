//! Templated Secrets in large clusters. Filling one takes long, so each is used for several rows.

use std::{
    cell::Cell,
    iter::successors,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::{PROBE, THOUSAND_LIMIT, TITLE, creation, enter, fan_out, rotations};
use crate::{
    Setup,
    keepers::{self, Keeper},
    lab::{concurrently, namespace, new_password, placed, secret},
    plane::{Plane, collection},
    race::{Contender, Heat, Report, Side, Work, heats, repeat},
    samples::Unit,
    templates::Templates,
    watch::PATIENCE,
};

const CREATE_LIMIT: Duration = Duration::from_secs(180);
const RESTART_LIMIT: Duration = Duration::from_secs(30);
const FAN_OUT_LIMIT: Duration = Duration::from_secs(45);
const REST: Duration = Duration::from_secs(10);

pub async fn ten_thousand(setup: &Setup, report: &mut Report) -> Result<()> {
    let (count, scores, mut contenders) =
        (setup.size(10_000), report.scores(TITLE), keepers::contenders(setup)?);
    contenders
        .retain(|(it, _)| it.side != Side::Defaults || !scores.is_over(&creation(setup.size(1000)), it));
    let work = async |heat: &mut Heat, keeper: &&'static Keeper| {
        let (plane, (mut probe, help)) = (heat.plane, enter(heat, keeper, PROBE).await?);
        let mut tenant = Templates::one(plane, keeper, help.clone(), "tenant", PROBE).await?;
        let mut many = Templates::many(plane, keeper, help, count).await?;
        let is_default = heat.contender.side == Side::Defaults;
        let created = many.apply(plane, if is_default { THOUSAND_LIMIT } else { CREATE_LIMIT }).await;
        if !heat.time(&creation(count), created.map(|time| vec![time]))? {
            return Ok(());
        }
        rest(heat, count).await?;
        if is_default && !keeper.watches_sources {
            return Ok(());
        }
        restart(heat, keeper, &mut probe, count).await?;
        // Last, since a contender that passes the limit stays busy.
        rotate_all(heat, &mut many, count, [&mut probe, &mut tenant]).await
    };
    heats(&contenders, 1, scores, work).await
}

async fn rest(heat: &mut Heat<'_>, count: usize) -> Result<()> {
    let (before, busy) = (heat.plane.quiet().await?, heat.processor_time()?);
    if heat.is_floor() {
        return Ok(());
    }
    sleep(REST).await;
    let (busy, after) = (heat.processor_time()? - busy, heat.plane.traffic().await?);
    heat.weigh(&Work::new(format!("Memory with {count} templates"), Unit::Bytes));
    heat.count(&Work::new(format!("Operator CPU in {} s at rest", REST.as_secs()), Unit::Seconds), busy);
    heat.count(&Work::new("API requests at rest", Unit::Count), after.requests - before.requests);
    count_needless(heat, "Writes at rest", after.writes - before.writes);
    Ok(())
}

/// The source changes while the operator is down, and the time is from the start of its process.
async fn restart(heat: &mut Heat<'_>, keeper: &Keeper, probe: &mut Templates, count: usize) -> Result<()> {
    let work = Work::timed(format!("Restart with {count} until a rotation is served"), "listing them", 2.0);
    let plane = heat.plane;
    if heat.is_floor() {
        let list = async || {
            let (path, start) = (collection(keeper.api_version, keeper.kind, ""), Instant::now());
            let (listed, time) = (plane.fetch(&path).await?, start.elapsed());
            ensure!(listed.matches("\"uid\"").count() >= count, "the list is incomplete");
            Ok(time)
        };
        return heat.time(&work, repeat(3, PATIENCE, list).await).map(drop);
    }
    let mut writes = Vec::new();
    let restart = async || {
        heat.stop().await;
        probe.change_source(plane).await?;
        let (before, start) = (plane.traffic().await?.writes - probe.sent(), Instant::now());
        let ((), served) =
            tokio::try_join!(heat.start(), async { Ok(probe.follow(plane, RESTART_LIMIT).await) })?;
        // One is the rotation's own.
        writes.push(plane.quiet().await?.writes - probe.sent() - before - 1.0);
        Ok(served? - start)
    };
    let times = repeat(3, Duration::from_secs(15), restart).await;
    heat.time(&work, times)?;
    count_needless(heat, "Other writes over a restart", writes.into_iter().fold(0.0, f64::max));
    Ok(())
}

fn count_needless(heat: &mut Heat, name: &str, writes: f64) {
    let work = Work { floor: "needed", within: Some(1.0), ..Work::new(name, Unit::Count) };
    heat.count(&work, writes);
    if heat.contender.side == Side::Marline {
        heat.scores.add(&work, &Contender::floor(), [0.0]);
    }
}

/// Changes the source of `many`, and meanwhile rotates the `probes`: one in their namespace, and one in another.
async fn rotate_all(
    heat: &mut Heat<'_>,
    many: &mut Templates,
    count: usize,
    [near, far]: [&mut Templates; 2],
) -> Result<()> {
    let [in_same, in_other] = ["the same", "another"].map(|namespace| {
        Work::timed(
            format!("One rotation during that fan-out, in {namespace} namespace"),
            "its quiet time",
            5.0,
        )
    });
    let (plane, is_floor, start) = (heat.plane, heat.is_floor(), Instant::now());
    // About twenty rotations in a fan-out at the server's pace.
    let pause = Duration::from_micros(50 * count as u64).max(Duration::from_millis(100));
    for _ in 0..3 {
        plane.quiet().await?;
        let is_done = Cell::new(false);
        let all = async {
            let rotation = many.rotate(plane, FAN_OUT_LIMIT).await;
            is_done.set(true);
            Ok(vec![rotation?.seen])
        };
        let meanwhile = async |probe: &mut Templates| {
            let mut times = Vec::new();
            loop {
                sleep(pause).await;
                if is_floor || (is_done.get() && !times.is_empty()) {
                    return Ok(times);
                }
                // A slow one also stands for those that fell due meanwhile and would have waited as long as it had
                // left. Otherwise a long stall would count once, and the quick rotations after it many times.
                let time = probe.rotate(plane, FAN_OUT_LIMIT).await?.seen;
                times.extend(successors(Some(time), |time| time.checked_sub(pause)));
            }
        };
        let (all, same, other) = tokio::join!(all, meanwhile(near), meanwhile(far));
        let is_in_time = heat.time(&fan_out(count), all)?;
        if !is_floor {
            heat.time(&in_same, same)?;
            heat.time(&in_other, other)?;
        }
        if !is_in_time || start.elapsed() > Duration::from_secs(20) {
            break;
        }
    }
    if heat.contender.side == Side::Marline {
        plane.quiet().await?;
        let quiet: Vec<_> =
            rotations(plane, near, 50).await?.iter().map(|it| it.seen.as_secs_f64()).collect();
        for work in [&in_same, &in_other] {
            heat.scores.add(work, &Contender::floor(), quiet.clone());
        }
    }
    Ok(())
}

/// All contenders use one control plane. Marline runs while it is filled, and the peers start afterwards.
pub async fn unrelated(setup: &Setup, report: &mut Report) -> Result<()> {
    let (count, plane, mut is_filled) = (setup.size(100_000), Plane::start().await?, false);
    let work = Work::new(format!("Memory among {count} unrelated Secrets"), Unit::Bytes);
    let contenders = keepers::contenders(setup)?;
    for (n, (contender, keeper)) in contenders.iter().filter(|(it, _)| it.side != Side::Floor).enumerate() {
        let measure = async |heat: &mut Heat| {
            let (mut probe, _) = enter(heat, keeper, &format!("probe-{n}")).await?;
            if !is_filled {
                fill(&plane, count).await?;
                is_filled = true;
                // Once it has seen this change, it has seen all of those Secrets.
                probe.rotate(&plane, PATIENCE).await?;
            }
            heat.weigh(&work);
            Ok(())
        };
        match contender.install(&plane).await {
            Ok(()) => Heat::run(&plane, contender, report.scores(TITLE), measure).await,
            Err(error) => report.scores(TITLE).fail(contender, &error),
        }
        ensure!(is_filled, "the unrelated Secrets were not created");
    }
    Ok(())
}

async fn fill(plane: &Plane, count: usize) -> Result<()> {
    let apart = "unrelated";
    plane.apply(&namespace(apart)).await?;
    let create =
        async |n| plane.create(&placed(secret(&format!("secret-{n}"), &new_password()), apart)).await;
    concurrently((0..count).map(create)).await
}
