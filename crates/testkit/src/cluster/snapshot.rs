//! Backing etcd up and restoring it, as an administrator would.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Cluster, commands};
use crate::Scratch;

const FILE: &str = "snapshot.db";

/// All that etcd held at one moment.
pub struct Snapshot(Scratch);

impl Cluster {
    /// Takes a snapshot of the running etcd.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let folder = Scratch::new()?;
        run(commands::save_snapshot(&self.site, &folder.join(FILE))).await?;
        Ok(Snapshot(folder))
    }

    /// Stops the control plane, and starts it again from `snapshot`. Resource versions go back with it.
    pub async fn restore(&self, snapshot: &Snapshot) -> Result<()> {
        let (mut controllers, mut api_server, mut etcd) =
            (self.controllers.lock().await, self.api_server.lock().await, self.etcd.lock().await);
        for server in [&controllers, &api_server, &etcd] {
            server.kill().await;
        }
        fs::remove_dir_all(self.site.folder.join(commands::ETCD_DATA))?;
        run(commands::restore_snapshot(&self.site, &snapshot.0.join(FILE))).await?;
        *etcd = self.site.start_etcd().await?;
        *api_server = self.site.start_api_server().await?;
        *controllers = self.site.start_controllers().await?;
        Ok(())
    }
}

async fn run(command: Command) -> Result<()> {
    let output = tokio::process::Command::from(command).kill_on_drop(true).output().await?;
    ensure!(output.status.success(), "etcdctl failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
