//! Each kind's create, update and delete, and each command, on small and large inputs, nearby and far away.
//!
//! The floor is a second control plane without an operator, where a bare client repeats the user's writes and the
//! operator's writes of outputs and status.

mod cases;
mod commands;
mod lifecycle;

use std::time::Duration;

use anyhow::Result;
use marline_testkit::kafka::Kafka;
use serde_json::json;

use self::{cases::Case, commands::Commands};
use crate::{
    Setup,
    lab::{Lab, object, placed, secret},
    plane::Plane,
    roles::{config, start_postgres, watch_providers},
    table::Row,
};

const ROUND_TRIP: Duration = Duration::from_millis(20);

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let (mut rows, floor) = (Vec::new(), Plane::start().await?);
    let nearby = async |lab: &mut Lab| {
        measure(lab, &floor, cases::templates(setup), "", &mut rows).await?;
        let postgres = start_postgres(lab).await?;
        measure(lab, &floor, cases::postgres(setup), "", &mut rows).await?;
        drop(postgres);
        let kafka = start_kafka(lab).await?;
        measure(lab, &floor, cases::kafka(), "", &mut rows).await?;
        drop(kafka);
        measure(lab, &floor, cases::administration(), "", &mut rows).await?;
        rows.extend(Commands::new(lab)?.general(lab).await?);
        Ok(())
    };
    Lab::measure(nearby).await?;
    drop(floor);

    let (plane, floor) =
        tokio::try_join!(Plane::start_distant(ROUND_TRIP), Plane::start_distant(ROUND_TRIP))?;
    let distant = async |lab: &mut Lab| {
        let _postgres = start_postgres(lab).await?;
        measure(lab, &floor, cases::distant(setup), &format!(", {ROUND_TRIP:?} away"), &mut rows).await
    };
    Lab::measure_in(plane, distant).await?;
    Ok(rows)
}

async fn measure(lab: &Lab, floor: &Plane, cases: Vec<Case>, place: &str, rows: &mut Vec<Row>) -> Result<()> {
    for case in cases {
        let title = format!("{}{place}", case.title);
        rows.extend(
            lifecycle::measure(lab, floor, &case, &title).await.map_err(|error| error.context(title))?,
        );
    }
    Ok(())
}

async fn start_kafka(lab: &Lab) -> Result<Kafka> {
    let (kafka, mut providers) = (Kafka::start().await?, watch_providers(lab).await?);
    let provider = object("marline.dev/v1alpha1", "Provider", "kafka", json!({"source": "builtin/kafka"}));
    lab.apply(&placed(provider, "")).await?;
    providers.ready(1, "kafka").await?;
    lab.apply(&secret("kafka", &kafka.credentials().to_string())).await?;
    lab.apply(&config("kafka.m.crossplane.io/v1alpha1", "default", "kafka")).await?;
    Ok(kafka)
}
