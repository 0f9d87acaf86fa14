//! How fast templated Secrets follow their source, against a bare client that writes the same Secrets.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use crate::{
    lab::Lab,
    samples::Samples,
    table::{Row, Target},
    templates::{Bare, Templates},
};

const ROUNDS: usize = 5;

pub async fn latency(lab: &mut Lab, samples: usize) -> Result<Vec<Row>> {
    let templates = Templates::create(lab, 1).await?;
    let (marline, bare) = alternate(lab, templates, samples, |bare| bare.answered).await?;
    let work = "Source written until its one output is seen";
    Ok(vec![Row::timed(work, &marline, ("one bare write", &bare), Target::Within(3.0))])
}

pub async fn fan_out(lab: &mut Lab, count: usize) -> Result<Vec<Row>> {
    let templates = Templates::create(lab, count).await?;
    Ok(vec![last_seen(lab, templates, &format!("{count} outputs")).await?])
}

/// The row for a change that reaches all of `templates`, which give those `outputs`.
pub async fn last_seen(lab: &mut Lab, templates: Templates, outputs: &str) -> Result<Row> {
    let (marline, bare) = alternate(lab, templates, 1, |bare| bare.seen).await?;
    let work = format!("Source written until the last of {outputs} is seen");
    Ok(Row::timed(&work, &marline, ("bare writes", &bare), Target::Within(1.25)))
}

/// The timings of Marline and of the bare client, `samples` of each in every round.
async fn alternate(
    lab: &mut Lab,
    mut templates: Templates,
    samples: usize,
    figure: fn(Bare) -> Duration,
) -> Result<(Samples, Samples)> {
    // Lets each write meet an idle server.
    let pause = || sleep(Duration::from_millis(5));
    let (mut marline, mut bare) = (Samples::default(), Samples::default());
    for round in 0..=ROUNDS {
        for _ in 0..samples {
            pause().await;
            marline.record(round, templates.rotate(lab).await?);
        }
        lab.settle().await?;

        // Even a paused operator's watch would cost the server time that is not the bare client's.
        lab.stop_operator().await?;
        for _ in 0..samples {
            pause().await;
            bare.record(round, figure(templates.write_bare(lab).await?));
        }
        // The new operator undoes the bare writes, which also warms it up.
        lab.restart_operator().await?;
        templates.follow_source().await?;
    }
    Ok((marline, bare))
}
