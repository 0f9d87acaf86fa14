//! PostgreSQL behind a Provider, and roles with passwords in it.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use marline_api::Json;
use marline_testkit::Postgres;
use serde_json::json;

use crate::{
    lab::{Lab, NAMESPACE, concurrently, new_password, object, secret},
    plane::Plane,
    watch::Watch,
};

pub const API: &str = "postgresql.m.marline.dev/v1alpha1";
pub const SOURCE: &str = "cyrilgdn/postgresql";
pub const VERSION: &str = "1.26.0";

/// Roles that can log in. Each has a Secret of its own name.
pub struct Roles {
    prefix: String,
    pub passwords: BTreeMap<String, String>,
}

impl Roles {
    /// Names and passwords for `count` roles that do not exist yet.
    pub fn new(prefix: &str, count: usize) -> Self {
        let passwords = (0..count).map(|n| (format!("{prefix}-{n}"), new_password())).collect();
        Self { prefix: format!("{prefix}-"), passwords }
    }

    /// Applies their Secrets and Marline's Roles; the time is until the last is Ready.
    pub async fn apply(&self, plane: &Plane) -> Result<Duration> {
        self.apply_as(plane, API, spec).await
    }

    /// The same with the Roles of `api_version`, for which `spec` gives the spec by the name.
    pub async fn apply_as(
        &self,
        plane: &Plane,
        api_version: &str,
        spec: fn(&str) -> Json,
    ) -> Result<Duration> {
        let mut roles = plane.watch(api_version, "Role").await?;
        let apply = async |(name, password): (&String, &String)| {
            plane.apply(&secret(name, password)).await?;
            plane.apply(&object(api_version, "Role", name, spec(name))).await
        };
        let start = Instant::now();
        concurrently(self.passwords.iter().map(apply)).await?;
        Ok(roles.ready(self.passwords.len(), &self.prefix).await? - start)
    }

    /// Picks a new password for one of them, and returns the role with it.
    pub fn change_one(&mut self) -> (String, String) {
        let (name, password) = fastrand::choice(&mut self.passwords).expect("there is a role");
        *password = new_password();
        (name.clone(), password.clone())
    }

    /// Logs in as each.
    pub async fn check(&self, postgres: &Postgres) -> Result<()> {
        concurrently(self.passwords.iter().map(|(name, password)| check_login(postgres, name, password)))
            .await
    }
}

/// The spec of a Role that logs in with the password in the Secret `secret`.
pub fn spec(secret: &str) -> Json {
    json!({"forProvider": {"login": true, "passwordSecretRef": {"name": secret, "key": "password"}}})
}

pub async fn check_login(postgres: &Postgres, role: &str, password: &str) -> Result<()> {
    postgres
        .login(role, password, "postgres")
        .await
        .map(drop)
        .with_context(|| format!("{role} cannot log in"))
}

/// Starts a server, and has the operator serve its roles, databases and schemas.
pub async fn start_postgres(lab: &Lab) -> Result<Postgres> {
    let postgres = Postgres::start().await?;
    let mut providers = watch_providers(lab).await?;
    let types = ["postgresql_role", "postgresql_database", "postgresql_schema"];
    lab.apply(&provider("postgresql", &types)).await?;
    providers.ready(1, "postgresql").await?;

    lab.apply(&secret("postgres", &postgres.credentials().to_string())).await?;
    lab.apply(&config(API, "default", "postgres")).await?;
    Ok(postgres)
}

/// The manifest of a ClusterProviderConfig with the credentials in a Secret that was made from [`secret`].
pub fn config(api_version: &str, name: &str, secret: &str) -> Json {
    let reference = json!({"namespace": NAMESPACE, "name": secret, "key": "password"});
    json!({
        "apiVersion": api_version,
        "kind": "ClusterProviderConfig",
        "metadata": {"name": name},
        "spec": {"credentials": {"source": "Secret", "secretRef": reference}},
    })
}

/// The manifest of a Provider that serves `types` in the groups `NAME.marline.dev` and `NAME.m.marline.dev`.
pub fn provider(name: &str, types: &[&str]) -> Json {
    json!({
        "apiVersion": "marline.dev/v1alpha1",
        "kind": "Provider",
        "metadata": {"name": name},
        "spec": {"source": SOURCE, "version": VERSION, "resources": types, "group": format!("{name}.marline.dev")},
    })
}

pub async fn watch_providers(lab: &Lab) -> Result<Watch> {
    Watch::open(&lab.client, &marline_api::provider::resource().collection("")).await
}
