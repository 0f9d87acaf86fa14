//! OpenTofu with the provider binary that the operator runs, and its state in a local file.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use marline_api::Json;
use marline_testkit::{Postgres, Scratch, programs};
use serde_json::json;

use crate::roles::{Roles, VERSION};

pub struct Tofu {
    folder: Scratch,
}

impl Tofu {
    /// An initialised folder with an empty state.
    pub async fn init(postgres: &Postgres) -> Result<Self> {
        let (tofu, mirror) = (Self { folder: Scratch::new()? }, programs::plugin_dir());
        // The mirror files its providers under the name of one registry.
        let registry = fs::read_dir(&mirror)?.next().context("the mirror is empty")??.file_name();
        let provider =
            json!({"source": format!("{}/hashicorp/postgresql", registry.display()), "version": VERSION});
        let settings = json!({
            "terraform": {"required_providers": {"postgresql": provider}},
            "provider": {"postgresql": postgres.credentials()},
        });
        tofu.write("provider", &settings)?;
        // With this flag it asks no registry.
        tofu.run(&["init", &format!("-plugin-dir={}", mirror.display())]).await?;
        Ok(tofu)
    }

    /// Makes `roles` what the next [`apply`](Self::apply) brings about.
    pub fn declare(&self, roles: &Roles) -> Result<()> {
        let each = json!({"for_each": roles.passwords, "name": "${each.key}", "password": "${each.value}", "login": true});
        self.write("roles", &json!({"resource": {"postgresql_role": {"all": each}}}))
    }

    /// Runs `tofu apply`; the time is until it exits.
    pub async fn apply(&self) -> Result<Duration> {
        let start = Instant::now();
        self.run(&["apply", "-auto-approve"]).await?;
        Ok(start.elapsed())
    }

    /// Applies the change to one role without reading any.
    pub async fn apply_only(&self, role: &str) -> Result<()> {
        let target = format!("-target=postgresql_role.all[\"{role}\"]");
        self.run(&["apply", "-auto-approve", "-refresh=false", &target]).await
    }

    fn write(&self, name: &str, configuration: &Json) -> Result<()> {
        Ok(fs::write(self.folder.join(format!("{name}.tf.json")), configuration.to_string())?)
    }

    async fn run(&self, args: &[&str]) -> Result<()> {
        let output = programs::tofu(&self.folder, args).output().await.context("cannot run tofu")?;
        ensure!(
            output.status.success(),
            "tofu {} failed: {}",
            args[0],
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(())
    }
}
