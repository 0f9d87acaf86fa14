//! Users edit objects while faults strike, and what Marline promises must hold all the same.
//!
//! A *schedule* is one user's edits to one scenario, in a namespace of its own, with the faults that meet them.
//! The schedules of a *round* take their steps together, so that one outage serves them all.
//!
//! ```text
//! script ──► round ──► run ──► user ──► API server ◄── proxy ◄── operator ──► PostgreSQL, Kafka
//!              │        ├──► verify: the world is as the user last asked
//!              │        └──► audit: every write on the way there was allowed
//!              └──► outage
//! ```
//!
//! An *incident* is one mishap, played by itself on an *estate* that holds data.

mod audit;
mod estate;
mod incidents;
mod outage;
mod regressions;
mod round;
mod run;
mod scenario;
mod script;
mod soak;
mod stage;
mod user;
mod verify;

use self::{script::Round, stage::Stage};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_seeded_slice_of_the_fault_schedules_keeps_every_promise() {
    let stage = Stage::new().await;
    for name in ["regressions", "quick:1"] {
        let report = round::play(&stage, &Round::named(name, &Default::default()).unwrap()).await;
        assert!(report.failures.is_empty() && report.faults > 0, "{report}");
    }
    regressions::a_config_that_comes_back_keeps_its_credentials(&stage).await;
    regressions::nothing_is_created_for_an_object_that_slipped_away(&stage).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "it takes over half an hour; `cargo xtask soak` runs it"]
async fn soak() {
    let parts = std::env::var("MARLINE_SOAK").unwrap_or_default();
    soak::run(parts.split_whitespace().collect()).await.unwrap_or_else(|error| panic!("{error:#}"));
}
