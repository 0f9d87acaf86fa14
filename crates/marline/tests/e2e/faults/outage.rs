//! The faults that strike every schedule at once. Each schedule that asked for one is held at its own write.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;
use marline_testkit::{
    eventually, eventually_within,
    fault_proxy::Call,
    process::{Signal, is_running},
};

use super::{
    run::{Caught, Run},
    script::Fault,
    stage::Stage,
};

/// The runs that wait for an outage, each with what its trap has caught.
#[derive(Default)]
pub struct Waiting<'r, 'a>(pub Vec<(&'r mut Run<'a>, Option<Caught>)>);

impl Waiting<'_, '_> {
    pub async fn strike(&mut self, stage: &Stage, fault: Fault) -> Result<()> {
        match fault {
            Fault::CrashBefore | Fault::CrashAfter | Fault::CrashMidChange => {
                let children = stage.lab.operator().children();
                stage.lab.crash().await;
                self.hang_up();
                self.edit().await;
                have_ended(&children).await;
                stage.start_operator().await;
            }
            Fault::ProviderKilled => {
                stage.lab.operator().kill_children();
                self.edit().await;
                self.hang_up();
            }
            Fault::ApiServerRestart => {
                self.edit().await;
                stage.lab.cluster.restart_api_server().await?;
                self.hang_up();
            }
            Fault::LeaseCut | Fault::LeaderPaused => self.depose(stage, fault).await?,
            Fault::SilentWatch => {
                stage.proxy.watches().silence();
                self.edit().await;
                self.deliver().await;
            }
            _ => self.freeze(stage, fault).await,
        }
        Ok(())
    }

    async fn freeze(&mut self, stage: &Stage, fault: Fault) {
        let watches = stage.proxy.watches();
        watches.freeze(match fault {
            Fault::StaleSecrets => |watch: &Call| watch.is_of("secrets"),
            Fault::StaleObjects => |watch: &Call| !watch.is_of("secrets"),
            _ => |_: &Call| true,
        });
        self.edit().await;
        self.deliver().await;
        // It does all that it will on its outdated view, unless that has it try again and again.
        stage.rest(Duration::from_millis(500), Duration::from_secs(5)).await.ok();
        if fault == Fault::ExpiredWatch { watches.expire() } else { watches.thaw() }
    }

    /// Has a standby take over when the Lease expires. Only then do the leader's held writes arrive.
    async fn depose(&mut self, stage: &Stage, fault: Fault) -> Result<()> {
        let (leader, door) = (stage.lab.operator(), stage.door.lock().unwrap().clone());
        door.cut_lease(fault == Fault::LeaseCut);
        if fault == Fault::LeaderPaused {
            leader.signal(Signal::STOP);
        }
        stage.start_operator().await;
        self.edit().await;
        eventually_within(Duration::from_secs(90), "the standby to take over", async || {
            tokio::time::sleep(Duration::from_millis(200)).await;
            ensure!(stage.lab.operator().metrics().await.contains("marline_leader 1"));
            Ok(())
        })
        .await;
        let (writes, children) = (door.writes(), leader.children());
        stage.rest(Duration::from_secs(1), Duration::from_secs(5)).await.ok();
        self.deliver().await;
        leader.signal(Signal::CONT);
        door.cut_lease(false);
        ensure!(leader.wait().await.code() == Some(1), "the deposed leader did not exit with 1");
        ensure!(door.writes() == writes, "the deposed leader went on writing");
        have_ended(&children).await;
        Ok(())
    }

    async fn edit(&mut self) {
        join_all(self.0.iter_mut().map(|(run, _)| run.edit_meanwhile())).await;
    }

    async fn deliver(&mut self) {
        join_all(self.0.iter_mut().map(async |(run, caught)| {
            if let Some(Caught::Request(held)) = caught.take() {
                run.deliver(*held).await;
            }
        }))
        .await;
    }

    fn hang_up(&mut self) {
        self.0.iter_mut().for_each(|(_, caught)| *caught = None);
    }
}

async fn have_ended(processes: &[u32]) {
    eventually("the operator's children to end", async || {
        ensure!(!processes.iter().any(|pid| is_running(*pid)));
        Ok(())
    })
    .await;
}
