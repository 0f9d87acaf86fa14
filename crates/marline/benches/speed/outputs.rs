//! How fast templated Secrets are made and follow their source, and what that costs, side by side.

mod large;

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

pub use self::large::{ten_thousand, unrelated};
use crate::{
    Setup,
    keepers::{self, Keeper},
    lab::{Lab, NAMESPACE},
    plane::Plane,
    race::{Heat, Report, Side, Work, heats, repeat},
    samples::{Samples, Unit},
    table::{Row, Target},
    templates::{Help, Rotation, Templates},
    watch::PATIENCE,
};

const TITLE: &str = "Templated Secrets";
/// Half of the names from `app-0` on come before it, so it has an average place in a queue that a list fills.
const PROBE: &str = "app-55-probe";
const ONE_LIMIT: Duration = Duration::from_secs(5);
const THOUSAND_LIMIT: Duration = Duration::from_secs(20);

pub async fn rotation(setup: &Setup, report: &mut Report) -> Result<()> {
    let work = async |heat: &mut Heat, keeper: &&'static Keeper| {
        let (mut probe, help) = enter(heat, keeper, PROBE).await?;
        heat.weigh(&Work::new("Memory, idle", Unit::Bytes));
        let follows = one(heat, &mut probe, setup.size(300)).await?;

        let (plane, count) = (heat.plane, setup.size(1000));
        let mut many = Templates::many(plane, keeper, help, count).await?;
        let created = many.apply(plane, THOUSAND_LIMIT).await;
        if heat.time(&creation(count), created.map(|time| vec![time]))? && follows {
            let rotate = async || {
                plane.quiet().await?;
                Ok(many.rotate(plane, THOUSAND_LIMIT).await?.seen)
            };
            heat.time(&fan_out(count), repeat(3, Duration::from_secs(4), rotate).await)?;
        }
        Ok(())
    };
    heats(&keepers::contenders(setup)?, 2, report.scores(TITLE), work).await
}

/// Has the contender keep one template called `name`, and returns that with the help that the contender gets.
async fn enter(heat: &mut Heat<'_>, keeper: &'static Keeper, name: &str) -> Result<(Templates, Help)> {
    let help = match heat.contender.side {
        Side::Floor => Help::bare(heat.plane).await?,
        Side::Best if !keeper.watches_sources => Help::Nudge,
        _ => Help::None,
    };
    if heat.is_floor() {
        // Even a paused operator's watch would cost the server time that is not the bare client's.
        heat.stop().await;
    }
    let probe = Templates::one(heat.plane, keeper, help.clone(), NAMESPACE, name).await?;
    heat.plane.quiet().await?;
    Ok((probe, help))
}

/// Measures single rotations, and tells whether the contender follows its source at all.
async fn one(heat: &mut Heat<'_>, probe: &mut Templates, samples: usize) -> Result<bool> {
    let (plane, whole) = (heat.plane, Work { margin: None, ..Work::timed("One rotation", "one write", 2.5) });
    if let Err(error) = rotations(plane, probe, samples.div_ceil(20)).await {
        return heat.time(&whole, Err(error));
    }
    let (before, busy) = (plane.quiet().await?.requests - probe.sent(), heat.processor_time()?);
    let measured = match rotations(plane, probe, samples).await {
        Ok(measured) => measured,
        Err(error) => return heat.time(&whole, Err(error)),
    };
    let (after, busy) = (plane.quiet().await?.requests - probe.sent(), heat.processor_time()? - busy);

    let seen: Vec<_> = measured.iter().map(|rotation| rotation.seen).collect();
    let written = measured.iter().map(|rotation| rotation.written).collect();
    heat.time(&whole, Ok(if heat.is_floor() { written } else { seen.clone() }))?;
    for (name, percent) in [("… above the limit of two writes, median", 50), ("… and p99", 99)] {
        let work = Work { floor: "two writes", above_floor: Some(percent), ..Work::new(name, Unit::Seconds) };
        heat.time(&work, Ok(seen.clone()))?;
    }
    let count = measured.len() as f64;
    heat.count(&Work::new("Operator CPU for one rotation", Unit::Seconds), busy / count);
    heat.count(&Work::new("API requests for one rotation", Unit::Count), (after - before) / count);
    Ok(true)
}

async fn rotations(plane: &Plane, probe: &mut Templates, most: usize) -> Result<Vec<Rotation>> {
    let rotate = async || {
        // Lets each meet an idle server, also where a status and an event follow the output.
        sleep(Duration::from_millis(20)).await;
        probe.rotate(plane, ONE_LIMIT).await
    };
    repeat(most, Duration::from_secs(5), rotate).await
}

fn creation(count: usize) -> Work {
    Work::timed(format!("{count} new templates until Ready"), "the writes needed", 1.25)
}

fn fan_out(count: usize) -> Work {
    Work::timed(format!("One source, {count} outputs"), "bare writes", 1.0)
}

/// The row for a change that reaches all of Marline's `templates`, which give those `outputs`.
pub async fn last_seen(lab: &Lab, mut templates: Templates, outputs: &str) -> Result<Row> {
    let [mut marline, mut bare] = <[Samples; 2]>::default();
    let alternate = async |floor: &mut Lab| {
        let help = Help::bare(floor).await?;
        floor.stop_operator().await?;
        let mut copies = Templates::many(floor, &keepers::MARLINE, help, templates.count()).await?;
        copies.apply(floor, PATIENCE).await?;
        for round in 0..=5 {
            marline.record(round, templates.rotate(lab, PATIENCE).await?.seen);
            lab.settle().await?;
            bare.record(round, copies.rotate(floor, PATIENCE).await?.seen);
        }
        Ok(())
    };
    Lab::measure(alternate).await?;
    let work = format!("Source written until the last of {outputs} is seen");
    Ok(Row::timed(&work, &marline, ("bare writes", &bare), Target::Within(1.25)))
}
