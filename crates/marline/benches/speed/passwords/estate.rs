//! Roles in PostgreSQL, and the ways to keep them.

use std::time::Duration;

use anyhow::Result;
use marline_api::Json;
use marline_testkit::Postgres;
use serde_json::json;
use tokio::time::sleep;

use super::{calls::Calls, time_change};
use crate::{
    lab::{object, secret},
    plane::Plane,
    race::{Contender, Peer, Running, Side},
    roles::Roles,
    tofu::Tofu,
};

pub const PROVIDER_SQL: Peer = Peer {
    name: "provider-sql",
    has_crds: true,
    closed: &["--metrics-bind-address=0"],
    lifted: &[],
    has_fixed_limits: false,
};
const SQL_API: &str = "postgresql.sql.m.crossplane.io/v1alpha1";

#[derive(Clone, Copy, Debug)]
pub enum Way {
    Marline,
    ProviderSql,
    Tofu,
    /// Straight to the provider that Marline and OpenTofu run.
    Calls,
}

pub struct Estate {
    roles: Roles,
    keeper: Keeper,
}

enum Keeper {
    Marline,
    ProviderSql,
    Tofu(Tofu),
    Calls(Box<Calls>),
}

impl Estate {
    /// Creates `count` roles that are named after `way` and `stage`, and returns the time that it took.
    pub async fn create(
        plane: &Plane,
        postgres: &Postgres,
        way: Way,
        stage: usize,
        count: usize,
    ) -> Result<(Self, Duration)> {
        // The calls for one role are the same however many there are.
        let count = if matches!(way, Way::Calls) { 1 } else { count };
        let roles = Roles::new(&format!("{way:?}{stage}").to_lowercase(), count);
        let (keeper, time) = match way {
            Way::Marline => (Keeper::Marline, roles.apply(plane).await?),
            Way::ProviderSql => (Keeper::ProviderSql, roles.apply_as(plane, SQL_API, sql_role).await?),
            Way::Tofu => {
                let tofu = Tofu::init(postgres).await?;
                tofu.declare(&roles)?;
                let time = tofu.apply().await?;
                (Keeper::Tofu(tofu), time)
            }
            Way::Calls => {
                let mut calls = Calls::start(postgres).await?;
                for (role, password) in &roles.passwords {
                    calls.set(role, password).await?;
                }
                (Keeper::Calls(Box::new(calls)), Duration::ZERO)
            }
        };
        roles.check(postgres).await?;
        Ok((Self { roles, keeper }, time))
    }

    /// Whether anything tells the keeper of a change.
    pub fn is_told(&self, side: Side) -> bool {
        !matches!((&self.keeper, side), (Keeper::ProviderSql, Side::Defaults))
    }

    /// Changes one password; the time is until PostgreSQL has it.
    pub async fn change_one(&mut self, plane: &Plane, postgres: &Postgres, side: Side) -> Result<Duration> {
        let (role, password) = self.roles.change_one();
        let is_nudged = matches!((&self.keeper, side), (Keeper::ProviderSql, Side::Best));
        let nudge = async || {
            if is_nudged { plane.nudge(&object(SQL_API, "Role", &role, Json::Null)).await } else { Ok(()) }
        };
        if let Keeper::Tofu(tofu) = &self.keeper {
            tofu.declare(&self.roles)?;
        }
        let change = async {
            match &mut self.keeper {
                Keeper::Marline | Keeper::ProviderSql => plane.set_password(&role, &password).await?,
                Keeper::Tofu(tofu) if side == Side::Best => tofu.apply_only(&role).await?,
                Keeper::Tofu(tofu) => tofu.apply().await.map(drop)?,
                Keeper::Calls(calls) => calls.set(&role, &password).await?,
            }
            nudge().await
        };
        // A nudge that comes before its cache has the Secret is lost.
        let insist = async {
            loop {
                sleep(Duration::from_millis(250)).await;
                nudge().await?;
            }
        };
        tokio::select! {
            times = time_change(postgres, &role, &password, change) => Ok(times?.0),
            failure = insist => failure,
        }
    }
}

/// Starts `peer`, with a config for `postgres`.
pub async fn start_provider_sql(plane: &Plane, postgres: &Postgres, peer: &Contender) -> Result<Running> {
    peer.install(plane).await?;
    let (mut login, settings) = (secret("provider-sql", postgres.admin_password()), postgres.credentials());
    let data = &mut login["stringData"];
    (data["username"], data["endpoint"]) = (settings["username"].clone(), settings["host"].clone());
    data["port"] = postgres.port().to_string().into();
    plane.apply(&login).await?;
    let credentials =
        json!({"source": "PostgreSQLConnectionSecret", "connectionSecretRef": {"name": "provider-sql"}});
    let spec = json!({"sslMode": "disable", "credentials": credentials});
    plane.apply(&object(SQL_API, "ProviderConfig", "default", spec)).await?;
    peer.start(plane).await
}

fn sql_role(name: &str) -> Json {
    json!({
        "forProvider": {"privileges": {"login": true}, "passwordSecretRef": {"name": name, "key": "password"}},
        "providerConfigRef": {"kind": "ProviderConfig", "name": "default"},
        // It tells a new password by comparing it with the one here.
        "writeConnectionSecretToRef": {"name": format!("{name}-connection")},
    })
}
